"""Finding the domain for a request. Admission and the scheduler both pick this way."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from webhook.capacity.arrays import Counts, Ids, Mask
from webhook.capacity.fleet import Fleet
from webhook.capacity.layout import Domain, Layout, Pool
from webhook.fit.packing import pack
from webhook.fit.request import TopologyRequest
from webhook.fit.snapshot import Snapshot
from webhook.topology.levels import BOTTOM
from webhook.workloads.selectors import Requirement

# A score is one int64: siblings nearby, too few spare nodes, free room, then size. Lowest wins.
_FIELD = 2**26
_TRIED = 2**62
# The roles and partitions that are packed in vain at one level, before only the roomiest is tried.
_MOST_PACKING = 200


def pools_for(fleet: Fleet, request: TopologyRequest) -> tuple[Layout, list[Pool]]:
    """The pools in which every pod_set could run.

    A gang stays on one instance type, unless its own roles ask for different ones.
    """
    if len(request.pod_sets) == 1:
        layout = fleet.layout(request.tree, by_type=not request.mixes_types)
        return layout, fleet.ceiling(request.pod_sets[0].shape).over(layout)[1]
    ceilings = [fleet.ceiling(pod_set.shape) for pod_set in request.pod_sets]
    for by_type in (not request.mixes_types, False):
        layout = fleet.layout(request.tree, by_type=by_type)
        each = [ceiling.over(layout)[1] for ceiling in ceilings]
        pools = [pool for pool in each[0] if all(pool in own for own in each)]
        if pools or not all(each):
            break
    return layout, pools


def find(
    snapshot: Snapshot, request: TopologyRequest, within: Domain | None = None
) -> Domain | None:
    """The best domain at the narrowest depth that has one."""
    return next(fitting(snapshot, request, within), None)


def fitting(
    snapshot: Snapshot, request: TopologyRequest, within: Domain | None = None
) -> Iterator[Domain]:
    """Domains that hold the request, best first."""
    layout, pools = pools_for(snapshot.fleet, request)
    (shape, pods), *others = request.pod_sets
    free = snapshot.by_cell(shape, layout)
    holds = free >= pods
    for other in others:
        holds &= snapshot.by_cell(other.shape, layout) >= other.pods
    if others:
        holds &= _has_enough_in_all(snapshot, request, layout)
    tightest_first = request.strategy == "best-fit"

    for tier in _tiers_inside(within, request, pools) if within else layout.tiers(request.span):
        cells = tier[holds[tier]]
        if not len(cells):
            continue
        total = snapshot.fleet.ceiling(shape).over(layout)[0]
        # Of two equally tight domains take the smaller, so that large ones stay whole.
        scores = free[cells] * (_FIELD if tightest_first else -_FIELD) + total[cells]
        if request.spare_nodes:
            spare = request.spare_nodes * snapshot.fleet.ceiling(shape).most_per_node
            scores += (free[cells] < pods + spare) * _FIELD**2
        if request.siblings and not request.partition_level:
            scores += _crowding(snapshot.fleet, request, layout.first_slots[cells]) * 2 * _FIELD**2
        tries = _MOST_PACKING // (len(request.pod_sets) + len(request.groups))
        for _ in range(len(cells)):
            best = scores.argmin() if tries > 0 else (free[cells] * (scores < _TRIED)).argmax()
            domain = layout.domain(cells.item(best))
            if request.simple or pack(snapshot, request, domain):
                yield domain
            elif (tries := tries - 1) < 0:
                break
            scores[best] = _TRIED


def _has_enough_in_all(snapshot: Snapshot, request: TopologyRequest, layout: Layout) -> Mask:
    """By cell. Each role may fit alone where they don't together, and packing is slow to tell."""
    scarce = request.scarce_resource
    needed = sum(pods * dict(shape.requests).get(scarce, 0) for shape, pods in request.pod_sets)
    amounts = snapshot.amounts.get(scarce, np.zeros(len(snapshot.usable), np.int64))
    return layout.sums(amounts.clip(0, needed)) >= needed


def _tiers_inside(within: Domain, request: TopologyRequest, pools: list[Pool]) -> Iterator[Ids]:
    for depth in within.pool.depths(request.span) if within.pool in pools else ():
        if depth >= within.depth:
            numbers = within.below(depth)
            yield np.arange(numbers.start, numbers.stop) + within.pool.cells[depth].start


def _crowding(fleet: Fleet, request: TopologyRequest, slots: Ids) -> Counts:
    """For each of these nodes, the sibling gangs that share its value at the spread level."""
    column = fleet.table.labels.columns.get(request.spread_level)
    if column is None:
        return np.zeros(len(slots), np.int64)
    crowd = np.zeros(len(column.values), np.int64)
    for value, gangs in Counter(
        fleet.label(n, request.spread_level) for n in request.siblings
    ).items():
        if value is not None:
            crowd[column.id_of[value]] = min(gangs, 500)
    return crowd[column.ids[slots]]


def selecting(fleet: Fleet, request: TopologyRequest, domain: Domain) -> list[Requirement]:
    """What keeps the request's pods in a domain, and on one instance type where it has several."""
    instance_type = domain.pool.type_requirement
    others = (pool for pool in pools_for(fleet, request)[1] if pool is not domain.pool)
    if instance_type and any(pool.holds(domain) for pool in others):
        return [*domain.requirements(), instance_type]
    return domain.requirements()


def common_domain(layout: Layout, nodes: list[str]) -> Domain | None:
    """The narrowest domain that holds those of `nodes` that still exist, in the first's pool."""
    places = [place for node in nodes if (place := layout.locate(node))]
    if not places:
        return None
    pool = places[0][0]
    positions = [position for other, position in places if other is pool]
    first, last = min(positions), max(positions)
    around_first = (pool.domain_at(first, depth) for depth in range(len(pool.levels), -1, -1))
    return next(domain for domain in around_first if last < domain.stop)


def domains_of(fleet: Fleet, node: str) -> tuple[str, ...]:
    """From the top down. Empty for a node that has no topology, or has gone."""
    domain = common_domain(fleet.layout(), [node])
    return domain.up_to(domain.pool.depth_of(BOTTOM) or 0).path if domain else ()


def named(fleet: Fleet, request: TopologyRequest, key: str, value: str) -> Iterator[Domain]:
    """The domains with this label in the request's pools."""
    if not fleet.has_label(key, value):
        return
    column = fleet.table.labels.columns[key]
    layout, pools = pools_for(fleet, request)
    for pool in pools:
        if depth := pool.depth_of(key):
            values = column.ids[layout.first_slots[pool.cells[depth]]]
            for number in np.flatnonzero(values == column.id_of[value]).tolist():
                yield Domain(pool, depth, number)


def could_hold(fleet: Fleet, request: TopologyRequest, level: str) -> Mask:
    """The nodes whose domain at `level` would have room for the request, were it idle."""
    layout, pools = pools_for(fleet, request)
    enough = np.logical_and.reduce(
        [fleet.ceiling(shape).over(layout)[0] >= pods for shape, pods in request.pod_sets]
    )
    nodes = np.zeros(fleet.table.capacity, bool)
    for pool in pools:
        if (depth := pool.depth_of(level)) is not None:
            nodes[pool.slots] = enough[layout.cells_of[pool.slots, depth]]
    return nodes
