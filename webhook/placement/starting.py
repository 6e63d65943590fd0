"""Room for a gang that has no pod out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from webhook.capacity.fleet import Fleet
from webhook.capacity.layout import Domain
from webhook.fit.gang_spec import ANYWHERE
from webhook.fit.request import PodSet, TopologyRequest
from webhook.fit.search import fitting, pools_for
from webhook.fit.snapshot import Snapshot
from webhook.placement.fits import Fit, first_fit, preempting_fit, relief
from webhook.placement.standing import Seat, Standing, in_rank_order
from webhook.workloads.selectors import Requirement


class Start(NamedTuple):
    seats: Sequence[Seat]
    fit: Fit


def whole(standing: Standing) -> list[Seat]:
    return in_rank_order(standing.waiting, standing.expected)


def least(standing: Standing) -> list[Seat]:
    """The seats that must all have room before any pod is released."""
    terms, owner = standing.terms, standing.owner
    seats = whole(standing) if standing.staged else standing.waiting
    enough = terms.min_partitions * terms.partition_size or (owner.minimum if owner else 0)
    if terms.partition_size:
        enough += -enough % terms.partition_size
    first = seats[:enough] if enough else seats
    return first if any(seat.member for seat in first) else seats


def least_demand(standing: Standing, now: float) -> TopologyRequest:
    """Part of a gang starts only where the rest could join it one day, if there is such a place."""
    everyone, needed = whole(standing), least(standing)
    demand = standing.demand(needed, now)
    limit = standing.terms.limit
    if len(needed) == len(everyone) or limit == ANYWHERE:
        return demand
    roomy = tuple(
        sorted(set(_large_enough(standing.world.fleet, standing.demand(everyone, now), limit)))
    )
    if not roomy:
        return demand
    inside = Requirement(limit, "In", roomy)
    groups = tuple(
        tuple(PodSet(shape.requiring(inside), pods) for shape, pods in group)
        for group in demand.groups
    )
    return replace(demand, groups=groups)


def find_start(standing: Standing, now: float) -> Start | None:
    """Room for all of the gang if there is, then for the least of it, then by preemption."""
    fleet = standing.world.fleet
    everyone, needed = whole(standing), least(standing)
    full = standing.surrounded(standing.demand(everyone, now))
    bounds = confines(fleet, full, standing.anchors(), standing.terms.limit)
    snapshot = Snapshot(fleet)
    if fit := _best_fit(snapshot, full, bounds, _hint(standing)):
        return Start(everyone, fit)
    demand = full
    if len(needed) < len(everyone):
        demand = standing.surrounded(least_demand(standing, now))
        if fit := first_fit(snapshot, demand, _fitting(snapshot, demand, bounds)):
            return Start(needed, fit)
    if relieved := relief(fleet, standing.preempts_below):
        domains = _fitting(relieved, demand, bounds, rank_by=snapshot)
        if fit := preempting_fit(relieved, demand, domains):
            return Start(needed, fit)
    return None


def find_in_place(standing: Standing, now: float) -> Start | None:
    """Room for a new revision around the old ones, counting with the room that those give up."""
    fleet = standing.world.fleet
    old = [member for gang in standing.revisions for member in gang.members.values()]
    nodes = [member.node for member in old if member.needs is None]
    seats, uids = whole(standing), [member.uid for member in old]
    demand = standing.surrounded(standing.demand(seats, now), ignoring=uids)
    bounds = confines(fleet, demand, nodes, demand.broadest)
    if not bounds:
        return None
    with fleet.without(uids):
        fit = _best_fit(Snapshot(fleet), demand, bounds, "")
    return Start(seats, fit) if fit else None


def confines(
    fleet: Fleet, demand: TopologyRequest, nodes: list[str], level: str
) -> list[Domain] | None:
    """The domains at `level` around these nodes, or None if there is no node to stay near."""
    values = {value for node in nodes if (value := fleet.label(node, level))}
    if not values:
        return None
    return [domain for value in sorted(values) for domain in _named(fleet, demand, level, value)]


def _hint(standing: Standing) -> str:
    """The domain that is held for it, or else the one on its workload."""
    fleet, owner = standing.world.fleet, standing.owner
    for hold in standing.gang.holds:
        return fleet.label(hold.node, standing.terms.level) or ""
    return owner.domain if owner and owner.has_one_gang else ""


def _best_fit(
    snapshot: Snapshot, demand: TopologyRequest, bounds: list[Domain] | None, hint: str
) -> Fit | None:
    best = next(_fitting(snapshot, demand, bounds), None)
    if best is None:
        return None
    hinted = _named(snapshot.fleet, demand, demand.level, hint) if bounds is None else ()
    as_narrow = (d for d in _fitting(snapshot, demand, list(hinted)) if d.depth >= best.depth)
    return first_fit(snapshot, demand, chain(islice(as_narrow, 1), [best]))


def _fitting(
    snapshot: Snapshot,
    demand: TopologyRequest,
    bounds: list[Domain] | None,
    rank_by: Snapshot | None = None,
) -> Iterator[Domain]:
    for within in [None] if bounds is None else bounds:
        yield from fitting(snapshot, demand, within, rank_by)


def _large_enough(fleet: Fleet, demand: TopologyRequest, key: str) -> Iterator[str]:
    layout, pools = pools_for(fleet, demand)
    enough = np.logical_and.reduce(
        [fleet.room(shape).tally(layout).total >= pods for shape, pods in demand.pod_sets]
    )
    for pool in pools:
        if depth := pool.depth_of(key):
            for number in np.flatnonzero(enough[pool.cells[depth]]).tolist():
                yield Domain(pool, depth, number).value


def _named(fleet: Fleet, demand: TopologyRequest, key: str, value: str) -> Iterator[Domain]:
    if not fleet.has_label(key, value):
        return
    column = fleet.table.labels.columns[key]
    layout, pools = pools_for(fleet, demand)
    for pool in pools:
        if depth := pool.depth_of(key):
            values = column.ids[layout.first_slots[pool.cells[depth]]]
            for number in np.flatnonzero(values == column.id_of[value]).tolist():
                yield Domain(pool, depth, number)
