"""A domain with a host for each pod, and the node affinity that makes kube-scheduler agree."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from webhook import keys
from webhook.capacity.arrays import Ids
from webhook.capacity.fleet import Fleet
from webhook.capacity.layout import Domain
from webhook.fit.packing import pack
from webhook.fit.request import TopologyRequest
from webhook.fit.search import selecting
from webhook.fit.snapshot import Snapshot
from webhook.workloads.selectors import NODE_NAME, Requirement


class Assignment(NamedTuple):
    request: TopologyRequest
    domain: Domain
    hosts: list[str]  # in rank order


@dataclass(frozen=True, slots=True)
class PodAssignment:
    host: str
    required: tuple[Requirement, ...]
    preferred: Requirement
    partition: int | None = None


def first_assignment(
    snapshot: Snapshot, request: TopologyRequest, domains: Iterable[Domain]
) -> Assignment | None:
    for domain in domains:
        if hosts := pack(snapshot, request, domain):
            return Assignment(request, domain, hosts)
    return None


def on_first_nodes(
    snapshot: Snapshot, request: TopologyRequest, domain: Domain, slots: Ids
) -> list[str] | None:
    """Hosts among as few of the first of `slots` as will do."""

    def hosts(nodes: int) -> list[str] | None:
        among = np.zeros(len(snapshot.usable), bool)
        among[slots[:nodes]] = True
        return pack(snapshot.only(among), request, domain)

    fewest = -(
        -request.pod_sets[0].pods
        // max(snapshot.fleet.ceiling(request.pod_sets[0].shape).most_per_node, 1)
    )
    return hosts(fewest) or hosts(
        bisect_left(range(len(slots)), True, fewest, key=lambda nodes: bool(hosts(nodes)))
    )


def pod_assignments(
    fleet: Fleet, assignment: Assignment, partitions: Iterable[int | None], levels: Iterable[str]
) -> Iterator[PodAssignment]:
    """Each pod prefers its host, and requires the domain around that host at each of `levels`."""
    request, domain, hosts = assignment
    pool = domain.pool
    depths = sorted({pool.depth_of(level) or 0 for level in levels})
    positions = {slot: domain.start + offset for offset, slot in enumerate(domain.slots.tolist())}
    required: dict[Domain, tuple[Requirement, ...]] = {}
    for host, partition in zip(hosts, partitions, strict=True):
        inner = pool.domain_at(positions[fleet.table.slots[host]], max(depths, default=0))
        if inner not in required:
            outer = (each for depth in depths[:-1] for each in inner.up_to(depth).requirements())
            required[inner] = tuple(
                dict.fromkeys([*outer, *(selecting(fleet, request, inner) if depths else ())])
            )
        label = fleet.label(host, keys.HOSTNAME)
        preferred = Requirement(keys.HOSTNAME if label else NODE_NAME, "In", (label or host,))
        yield PodAssignment(host, required[inner], preferred, partition)
