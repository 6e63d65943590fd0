"""A domain kept for a gang that has waited too long, so that smaller ones can't starve it.

Each pass lifts all reservations, and makes them again at each gang's own turn. So they keep room
only from gangs that come later.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from webhook.capacity.fleet import Fleet
from webhook.capacity.layout import Domain
from webhook.capacity.records import Footprint
from webhook.fit.diagnosis import described
from webhook.fit.request import TopologyRequest
from webhook.fit.search import common_domain, find, fitting, pools_for
from webhook.fit.snapshot import Drained, Snapshot
from webhook.placement.fits import on_fewest_nodes, scarce_resource
from webhook.placement.members import GangKey
from webhook.placement.standing import Turn

# A domain that stops draining may hold a pod that never ends, so another is tried. The patience
# doubles each time, so that long jobs can't keep a gang moving for ever.
_FIRST_PATIENCE_SECONDS = 3600.0


@dataclass(slots=True)
class _Reservation:
    hosts: list[str] = field(default_factory=list)
    footprints: list[Footprint] = field(default_factory=list)
    depth: int = 0
    where: str = ""
    most_free: int = -1
    drained_at: float = 0
    patience_seconds: float = _FIRST_PATIENCE_SECONDS


class Reservations:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._known: dict[GangKey, _Reservation] = {}
        self._in_force: dict[Turn, str] = {}  # with the instance type that each is on

    def __bool__(self) -> bool:
        return bool(self._in_force)

    def kept_for(self, turn: Turn) -> str | None:
        return self._known[turn.key].where if turn in self._in_force else None

    def any_before(self, turn: Turn) -> bool:
        return any(other < turn for other in self._in_force)

    def lift(self) -> None:
        while self._in_force:
            self._give_back(self._in_force.popitem()[0].key)

    @contextmanager
    def as_at(self, turn: Turn) -> Iterator[None]:
        """The fleet as a gang sees it at its turn."""
        later = [other.key for other in self._in_force if other >= turn]
        for key in later:
            self._give_back(key)
        try:
            yield
        finally:
            for key in later:
                self._take(key)

    def forget(self, key: GangKey) -> None:
        for turn in [turn for turn in self._in_force if turn.key == key]:
            del self._in_force[turn]
            self._give_back(key)
        self._known.pop(key, None)

    def keep(self, turn: Turn, demand: TopologyRequest, now: float) -> bool:
        """False if no domain could hold the gang, however long it drained."""
        fleet, key, priority = self._fleet, turn.key, -turn.minus_priority
        # One for each instance type, or a long queue would idle the whole fleet.
        among = fleet.table.usable.copy()
        taken = [
            p for p in pools_for(fleet, demand)[1] if p.instance_type in self._in_force.values()
        ]
        for pool in taken:
            among[pool.slots] = False
        kept = self._known.setdefault(key, _Reservation())
        domain = self._choose(kept, Drained(fleet, among), demand, now)
        if domain is None:
            return bool(taken)
        hosts = on_fewest_nodes(fleet, demand, domain, lambda m: Drained(fleet, m), kept.hosts)
        if hosts is None:
            return False
        slots = [fleet.table.slots[host] for host in set(hosts)]
        free = int(fleet.table.free[scarce_resource(demand)][slots].sum())
        if free > kept.most_free:
            kept.most_free, kept.drained_at = free, now
        kept.hosts, kept.depth, kept.where = hosts, domain.depth, described(domain)
        shapes = (shape for group in demand.groups for shape, pods in group for _ in range(pods))
        kept.footprints = [Footprint(shape.requests, shape.ports, priority) for shape in shapes]
        self._take(key)
        self._in_force[turn] = domain.pool.instance_type
        return True

    def _choose(
        self, kept: _Reservation, drained: Drained, demand: TopologyRequest, now: float
    ) -> Domain | None:
        fleet = self._fleet
        before = common_domain(pools_for(fleet, demand)[0], kept.hosts)
        same = find(drained, demand, before.up_to(kept.depth)) if before else None
        if same and now - kept.drained_at < kept.patience_seconds:
            return same
        if same:
            kept.patience_seconds *= 2
        kept.most_free = -1
        freest_first = fitting(drained, demand, rank_by=Snapshot(fleet))
        return next((domain for domain in freest_first if domain != same), same)

    def _take(self, key: GangKey) -> None:
        kept = self._known[key]
        for index, claim in enumerate(zip(kept.hosts, kept.footprints, strict=True)):
            self._fleet.promise((key, index), *claim)

    def _give_back(self, key: GangKey) -> None:
        for index in range(len(self._known[key].hosts)):
            self._fleet.withdraw((key, index))
