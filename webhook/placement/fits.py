"""A domain with a host for each pod, and the pins that make the scheduler agree."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from webhook import keys
from webhook.capacity.arrays import Ids, Mask
from webhook.capacity.fleet import Fleet
from webhook.capacity.layout import Domain
from webhook.fit.packing import pack
from webhook.fit.request import TopologyRequest
from webhook.fit.search import selecting
from webhook.fit.snapshot import Relieved, Snapshot
from webhook.placement.actions import Pin
from webhook.topology.levels import BOTTOM
from webhook.workloads.resources import is_accelerator
from webhook.workloads.selectors import NODE_NAME, Requirement


class Fit(NamedTuple):
    demand: TopologyRequest
    domain: Domain
    hosts: list[str]  # in rank order
    preempts: bool = False


def first_fit(snapshot: Snapshot, demand: TopologyRequest, domains: Iterable[Domain]) -> Fit | None:
    for domain in domains:
        if hosts := pack(snapshot, demand, domain):
            return Fit(demand, domain, hosts)
    return None


def relief(fleet: Fleet, priority: int | None) -> Relieved | None:
    """The fleet as a gang that may preempt sees it, if that is any different."""
    snapshot = None if priority is None else Relieved(fleet, priority)
    return snapshot if snapshot and snapshot.relief else None


def preempting_fit(
    relieved: Relieved, demand: TopologyRequest, domains: Iterable[Domain]
) -> Fit | None:
    """Free room first, and victims on as few nodes as will do."""
    fleet = relieved.fleet
    if whole := first_fit(relieved, demand, domains):
        hosts = on_fewest_nodes(
            fleet, demand, whole.domain, lambda among: Relieved(fleet, relieved.priority, among)
        )
        return Fit(demand, whole.domain, hosts or whole.hosts, preempts=True)
    return None


def on_fewest_nodes(
    fleet: Fleet,
    demand: TopologyRequest,
    domain: Domain,
    emptied: Callable[[Mask], Snapshot],
    favourites: Collection[str] = (),
) -> list[str] | None:
    """Hosts for the demand, when as few of the domain's nodes as it takes are `emptied`."""
    slots = _freest_first(fleet, demand, domain, favourites)

    def hosts(nodes: int) -> list[str] | None:
        among = np.zeros(fleet.table.capacity, bool)
        among[slots[:nodes]] = True
        return pack(emptied(among), demand, domain)

    return hosts(bisect_left(range(len(slots)), True, key=lambda nodes: bool(hosts(nodes))))


def scarce_resource(demand: TopologyRequest) -> str:
    names = [name for name, _ in demand.pod_sets[0].shape.requests]
    return next(filter(is_accelerator, names), "cpu" if "cpu" in names else names[0])


def _freest_first(
    fleet: Fleet, demand: TopologyRequest, domain: Domain, favourites: Collection[str]
) -> Ids:
    table = fleet.table
    slots = domain.slots[table.usable[domain.slots]]
    favoured = np.isin(slots, [table.slots[name] for name in favourites if name in table.slots])
    return slots[np.lexsort([~favoured, -table.free[scarce_resource(demand)][slots]])]


def pins(fleet: Fleet, fit: Fit, partitions: Iterable[int | None]) -> Iterator[Pin]:
    """Each pod is bound to the narrowest domain around its host, or the scheduler, which only
    samples a large cluster's nodes, would scatter a wide gang over all of its domain."""
    demand, domain, pool = fit.demand, fit.domain, fit.domain.pool
    depth = max(domain.depth, *(pool.depth_of(n) or 0 for n in (BOTTOM, demand.partition_level)))
    outer = domain.up_to(pool.depth_of(demand.level) or 0).requirements()
    positions = {slot: domain.start + offset for offset, slot in enumerate(domain.slots.tolist())}
    required: dict[Domain, tuple[Requirement, ...]] = {}
    for host, partition in zip(fit.hosts, partitions, strict=True):
        inner = pool.domain_at(positions[fleet.table.slots[host]], depth)
        if inner not in required:
            required[inner] = tuple(dict.fromkeys([*outer, *selecting(fleet, demand, inner)]))
        label = fleet.label(host, keys.HOSTNAME)
        preferred = Requirement(keys.HOSTNAME if label else NODE_NAME, "In", (label or host,))
        yield Pin(host, required[inner], preferred, partition)
