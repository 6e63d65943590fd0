"""Room for more pods of a gang that already has a place."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from webhook.capacity.layout import Domain, Layout, Pool
from webhook.fit.request import TopologyRequest
from webhook.fit.search import common_domain
from webhook.fit.snapshot import Snapshot
from webhook.placement.fits import Fit, first_fit, preempting_fit, relief
from webhook.placement.standing import Seat, Standing, in_rank_order


def units(standing: Standing) -> Iterator[list[Seat]]:
    """What may be released by itself: a pod, or all of a partition that has no pod out yet.

    New partitions come last, or they could take the only room that a begun one can use.
    """
    begun = {standing.partition(seat.rank) for seat in standing.present} | {None}
    yield from ([seat] for seat in standing.waiting if standing.partition(seat.rank) in begun)
    for partition, seats in groupby(standing.waiting, lambda seat: standing.partition(seat.rank)):
        if partition not in begun:
            yield list(seats)


def lacking(standing: Standing, unit: Sequence[Seat]) -> list[Seat]:
    """The pods of a unit's partition that don't exist yet."""
    partition = standing.partition(unit[0].rank)
    return [] if partition is None else standing.expected_by_partition.get(partition, [])


class Joiner:
    """`beside` are the seats that stay where they are."""

    def __init__(self, standing: Standing, beside: Sequence[Seat], now: float) -> None:
        self._standing = standing
        self._fleet = standing.world.fleet
        self._beside = beside
        self._now = now
        self._planned = [hold for hold in standing.gang.holds if hold.planned]
        self._anchors = standing.nodes(beside) + [hold.node for hold in self._planned]
        self._around: dict[tuple[Layout, int | None], list[Domain]] = {}

    def fit(self, unit: Sequence[Seat], *, preempt: bool = True) -> Fit | None:
        """The hosts are those of `unit`, though room is found for all of a new partition."""
        seats, demand, domains = self.options(unit)
        snapshot = Snapshot(self._fleet)
        fit = self._on_held_hosts(seats, demand, domains) or first_fit(snapshot, demand, domains)
        below = self._standing.preempts_below if preempt else None
        if fit is None and (relieved := relief(self._fleet, below)):
            fit = preempting_fit(relieved, demand, domains)
        if fit is None:
            return None
        host_of = {seat.rank: host for seat, host in zip(seats, fit.hosts, strict=True)}
        return fit._replace(hosts=[host_of[seat.rank] for seat in unit])

    def options(self, unit: Sequence[Seat]) -> tuple[Sequence[Seat], TopologyRequest, list[Domain]]:
        """The seats to find room for, their demand, and where it may go, narrowest first."""
        standing = self._standing
        partition = standing.partition(unit[0].rank)
        mates = [] if partition is None else self._partition_nodes(partition)
        seats = unit if mates else in_rank_order(unit, lacking(standing, unit))
        demand = standing.surrounded(standing.demand(seats, self._now))
        layout = self._layout(demand)
        key = (layout, partition if mates else None)
        if key not in self._around:
            self._around[key] = self._domains(layout, demand, mates)
        return seats, demand, self._around[key]

    def _partition_nodes(self, partition: int) -> list[str]:
        of = self._standing.partition
        here = self._standing.nodes(seat for seat in self._beside if of(seat.rank) == partition)
        return here or [hold.node for hold in self._planned if of(hold.rank) == partition]

    def _layout(self, demand: TopologyRequest) -> Layout:
        """One instance type, unless the pod can't run on the type that the others have."""
        layout = self._fleet.layout(demand.tree)
        pools = {place[0] for place in map(layout.locate, self._anchors) if place}
        for shape, _ in demand.pod_sets:
            pools.intersection_update(self._fleet.room(shape).tally(layout).pools)
        return layout if pools else self._fleet.layout(demand.tree, by_type=False)

    def _domains(self, layout: Layout, demand: TopologyRequest, mates: list[str]) -> list[Domain]:
        positions: dict[Pool, list[int]] = {}
        for pool, position in filter(None, map(layout.locate, mates or self._anchors)):
            positions.setdefault(pool, []).append(position)
        crowd: Counter[Domain] = Counter()
        for pool, found in positions.items():
            broadest = (
                pool.depth_of(demand.partition_level)
                if mates
                else self._reach(layout, pool, demand)
            )
            if broadest is None:
                continue
            # A partition that keeps apart from the others must see all of the gang's domain.
            spreads = demand.spread_level and demand.partition_level and not mates
            for depth in range(broadest, (broadest if spreads else len(pool.levels)) + 1):
                numbers = np.searchsorted(pool.starts[depth], found, "right") - 1
                crowd.update(Domain(pool, depth, number) for number in numbers.tolist())
        return sorted(crowd, key=lambda domain: (-domain.depth, -crowd[domain], domain.number))

    def _reach(self, layout: Layout, pool: Pool, demand: TopologyRequest) -> int | None:
        """As broad as it may go now, or has gone already, within what its affinity allows."""
        limit, allowed = pool.depth_of(self._standing.terms.limit), pool.depth_of(demand.broadest)
        if limit is None or allowed is None:
            return limit
        so_far = common_domain(layout, self._anchors)
        return max(limit, min(allowed, so_far.depth)) if so_far else allowed

    def _on_held_hosts(
        self, seats: Sequence[Seat], demand: TopologyRequest, domains: list[Domain]
    ) -> Fit | None:
        """A pod's own old host, or the one that keeps it between its neighbouring ranks."""
        held = next((h.node for h in self._standing.gang.holds if h.rank == seats[0].rank), "")
        slot = self._fleet.table.slots.get(held)
        if len(seats) > 1 or slot is None or held in demand.avoid:
            return None
        home = next((domain for domain in domains if slot in domain.slots), None)
        has_room = self._fleet.room(demand.pod_sets[0].shape).fits[slot]
        return Fit(demand, home, [held]) if home and has_room else None
