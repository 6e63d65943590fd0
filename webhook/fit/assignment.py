"""A domain with a host for each pod, and the node affinity that makes kube-scheduler agree."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from webhook import keys
from webhook.capacity.fleet import Fleet
from webhook.capacity.layout import Domain
from webhook.fit.packing import pack
from webhook.fit.request import TopologyRequest
from webhook.fit.search import selecting
from webhook.fit.snapshot import Snapshot
from webhook.topology.levels import BOTTOM
from webhook.workloads.selectors import NODE_NAME, Requirement

# A node's name in a pod costs the API server about as much as this many nodes cost kube-scheduler.
NODES_FOR_A_NAME = 50
_MOST_NAMES = 64  # which add 13 kB to a pod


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
    domain: str = ""  # the host's, at the gang's own level


def first_assignment(
    snapshot: Snapshot, request: TopologyRequest, domains: Iterable[Domain]
) -> Assignment | None:
    for domain in domains:
        if hosts := pack(snapshot, request, domain):
            return Assignment(request, domain, hosts)
    return None


def tightest_node(snapshot: Snapshot, request: TopologyRequest) -> Assignment | None:
    """For one pod: the domain with the fewest idle nodes, and there the node with least to spare.

    The domain comes first, so that single pods gather in few and the others drain for gangs.
    """
    table, layout = snapshot.fleet.table, snapshot.fleet.layout(request.tree)
    shape, scarce = request.pod_sets[0].shape, request.scarce_resource
    if not len(slots := np.flatnonzero(fits := snapshot.by_node(shape))):
        return None
    free, size = snapshot.amounts[scarce], table.allocatable[scarce]
    if shape.devices:
        free, size = fits, snapshot.fleet.ceiling(shape).could
    if len(slots) > 1:
        is_idle = (free > 0) & (free == size)
        idle = np.append(layout.sums(is_idle * snapshot.usable), 0)
        in_use = np.append(layout.sums((free < size) * 1), 0)
        cells = layout.cells_of[slots]
        leaves = cells[np.arange(len(slots)), (cells < layout.size).sum(axis=1) - 1]
        is_whole = (in_use[leaves] == 0) & (idle[leaves] > 0)
        # The last key counts most.
        keys = *idle[cells].T, free[slots], idle[leaves], is_whole
        slots = slots[np.lexsort(keys)]
    host = table.names[slots.item(0)]
    if (place := layout.locate(host)) is None:
        return None
    pool, position = place
    return Assignment(request, pool.domain_at(position, pool.depth_of(BOTTOM) or 0), [host])


def pod_assignments(
    fleet: Fleet, assignment: Assignment, partitions: Iterable[int | None], levels: Iterable[str]
) -> Iterator[PodAssignment]:
    """Each pod prefers its host, and requires the domain around that host at each of `levels`."""
    request, domain, hosts = assignment
    pool = domain.pool
    depths = sorted({pool.depth_of(level) or 0 for level in levels})
    own = domain.up_to(pool.depth_of(request.level) or 0)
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
        yield PodAssignment(host, required[inner], preferred, partition, own.value)


def with_node_names(fleet: Fleet, required: tuple[Requirement, ...]) -> tuple[Requirement, ...]:
    """Adds the names of the nodes that meet `required` now, if those are a small part of the fleet.

    kube-scheduler tests a label on every node of the cluster, but it looks a name up.
    """
    table = fleet.table
    most = min(len(table.slots) // NODES_FOR_A_NAME, _MOST_NAMES)
    if not (required and most):
        return required
    slots = np.flatnonzero(table.labels.selecting(required))
    if not 0 < len(slots) <= most:
        return required
    names = sorted(table.names[slot] for slot in slots)
    return *required, Requirement(NODE_NAME, "In", tuple(names))
