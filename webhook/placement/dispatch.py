"""Turns room that has been found into promises, releases and news."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from webhook import keys
from webhook.capacity.layout import Domain
from webhook.fit.diagnosis import described
from webhook.placement import holds, notices
from webhook.placement.actions import Action, Annotate, Evict, Fault, Notice, Started
from webhook.placement.fits import Fit, pins
from webhook.placement.joining import Joiner
from webhook.placement.members import GangKey, State
from webhook.placement.notices import notice
from webhook.placement.phases import ready_units
from webhook.placement.regrouping import find_move
from webhook.placement.standing import Seat, Standing, World
from webhook.placement.starting import Start, find_in_place, find_start
from webhook.wording import counted
from webhook.workloads.shape import PodShape


class Dispatch:
    """One pass. Each method that places pods returns whether it did."""

    def __init__(self, world: World, now: float) -> None:
        self.actions: list[Action] = []
        self.moved: set[GangKey] = set()  # gangs whose Standing no longer holds
        self.failed: set[GangKey] = set()
        self._roster = world.roster
        self._promises = world.promises
        self._fleet = world.fleet
        self._now = now

    @contextmanager
    def guarding(self, key: GangKey) -> Iterator[None]:
        """One gang that we can't handle must hold up neither itself nor any other."""
        try:
            yield
        except Exception as error:
            self.actions.append(Fault(key, error))
            self.failed.add(key)
            gang = self._roster.gangs.get(key)
            for member in gang.members.values() if gang else ():
                if member.state is State.GATED and not self._promises.get(member.uid):
                    self.actions.append(self._promises.make(member, PodShape(), None, self._now))
                    why = "Left to the scheduler, after a fault that is in closeranks' log."
                    self.actions.append(
                        Notice(key.namespace, member.reference, notices.UNPINNED, why, warning=True)
                    )

    def start(self, standing: Standing) -> bool:
        gang = standing.gang
        with self._promises.holds_lifted(gang):
            found = find_start(standing, self._now)
            if found is None:
                return False
            planned = list(zip(found.seats, found.fit.hosts, strict=True))
            here = [(seat, host) for seat, host in planned if seat.member]
            # Pods that a quota keeps from existing get no room.
            later = [(seat, host) for seat, host in planned if not seat.member and standing.staged]
            self._release(
                standing, [s for s, _ in here], found.fit._replace(hosts=[h for _, h in here])
            )
            gang.moving = False
            gang.holds = holds.planned_holds(
                standing, (seat for seat, _ in later), (host for _, host in later), self._now
            )
        self._announce(standing, found, len(here), len(later))
        return True

    def roll_in_place(self, standing: Standing) -> bool:
        """The pods that exist must fit now. The others will take the old revision's room."""
        gang = standing.gang
        with self._promises.holds_lifted(gang, *standing.revisions):
            found = find_in_place(standing, self._now)
            if found is None:
                return False
            gang.holds = holds.planned_holds(standing, found.seats, found.fit.hosts, self._now)
            before = len(self.actions)
            placed = self._join(standing, len(found.seats), preempt=False)
            if len(placed) < len(standing.waiting):
                for member in standing.waiting_members:
                    self._promises.drop(member.uid)
                del self.actions[before:]
                gang.holds = []
                return False
        self._announce(standing, found, len(placed), len(found.seats) - len(placed))
        return True

    def join(self, standing: Standing, up_to: int) -> bool:
        """Releases what fits beside the pods that are out, until `up_to` pods are."""
        gang = standing.gang
        with self._promises.holds_lifted(gang, *standing.revisions):
            placed = self._join(standing, up_to, preempt=True)
        if not placed:
            return False
        self.moved.add(gang.key)
        gang.planned = max(gang.planned, len(standing.present) + len(placed))
        widest = _around({fit.domain for _, fit in placed})
        pods = counted(len(placed), "pod")
        if widest.depth < (widest.pool.depth_of(gang.terms.level) or 0) and not gang.split_at:
            self._tell(standing, notices.WIDENED, f"{pods} joined it in {described(widest)}.")
            self._record(standing, widest.level.key if widest.level else "", widest.value)
        elif not standing.staged:
            self._tell(standing, notices.PLACED, f"{pods} joined it in {described(widest)}.")
        gang.split_at = None
        return True

    def release_unpinned(self, standing: Standing, why: str) -> None:
        for seat in standing.waiting:
            if seat.member:
                shape = standing.shape(seat)
                self.actions.append(self._promises.make(seat.member, shape, None, self._now))
        self.moved.add(standing.gang.key)
        pods = counted(len(standing.waiting), "pod")
        self._tell(standing, notices.UNPINNED, f"Left {pods} to the scheduler: {why}.")

    def regroup(self, standing: Standing, stuck: Seat) -> bool:
        gang = standing.gang
        with self._promises.holds_lifted(gang):
            move = find_move(standing, stuck, self._now)
            if move is None:
                return False
            gang.moving = True
            gang.holds = holds.planned_holds(standing, move.seats, move.fit.hosts, self._now)
        gang.evicting = {member.uid for member in move.evicted}
        gang.planned = max(
            gang.planned, len(standing.present) - len(move.evicted) + len(move.seats)
        )
        message = (
            f"A replacement pod has no room beside the others. Evicting "
            f"{counted(len(move.evicted), 'pod')} to move {move.what} within "
            f"{described(move.fit.domain)}."
        )
        news = notice(standing, notices.REGROUPING, message)
        self.actions.append(Evict(gang.key, move.evicted, news))
        self.moved.add(gang.key)
        return True

    def _join(self, standing: Standing, up_to: int, *, preempt: bool) -> list[tuple[Seat, Fit]]:
        placed: list[tuple[Seat, Fit]] = []
        joiner = Joiner(standing, standing.present, self._now)
        hopeless = set()
        for unit in ready_units(standing, self._now):
            kind = (standing.partition(unit[0].rank), *map(standing.shape, unit))
            if kind in hopeless or len(standing.present) + len(placed) + len(unit) > up_to:
                continue
            if fit := joiner.fit(unit, preempt=preempt):
                self._release(standing, unit, fit)
                for seat, host in zip(unit, fit.hosts, strict=True):
                    standing.gang.holds = holds.after_taking(standing, seat, host, self._now)
                    placed.append((seat, fit))
            else:
                hopeless.add(kind)
        return placed

    def _release(self, standing: Standing, seats: Sequence[Seat], fit: Fit) -> None:
        partitions = (standing.partition(seat.rank) for seat in seats)
        for seat, pin in zip(seats, pins(self._fleet, fit, partitions), strict=True):
            if seat.member:
                shape = standing.shape(seat)
                self.actions.append(self._promises.make(seat.member, shape, pin, self._now))

    def _announce(self, standing: Standing, start: Start, released: int, held: int) -> None:
        gang, domain = standing.gang, start.fit.domain
        gang.planned, gang.split_at = released + held, None
        self.moved.update([gang.key, *(other.key for other in standing.revisions)])
        waited = max(self._now - standing.since, 0)
        self.actions.append(Started(gang.key, waited))
        own_depth = domain.pool.depth_of(gang.terms.level) or 0
        message = f"Released {counted(released, 'pod')} into {described(domain)}"
        message += f", after {waited:.0f} s" if waited >= 1 else ""
        message += f"; room is kept for {held} more" if held else ""
        message += "; the scheduler will preempt pods of lower priority" * start.fit.preempts
        self._tell(
            standing, notices.WIDENED if domain.depth < own_depth else notices.PLACED, f"{message}."
        )
        if not standing.staged and (absent := standing.wanted - len(standing.waiting)) > 0:
            message = (
                f"It was started without {absent} of its {standing.wanted} pods, which "
                f"{'was' if absent == 1 else 'were'} never created. "
                "Look for a quota, or another refusal, in its controller's Events."
            )
            self._tell(standing, notices.INCOMPLETE, message)
        home = domain.up_to(own_depth)
        self._record(standing, home.level.key if home.level else "", home.value)

    def _record(self, standing: Standing, key: str, domain: str) -> None:
        owner = standing.owner
        if owner and owner.has_one_gang and (key or owner.key, domain) != (owner.key, owner.domain):
            notes = {keys.TOPOLOGY_KEY: key or owner.key, keys.DOMAIN: domain}
            self.actions.append(Annotate(owner, notes))

    def _tell(self, standing: Standing, reason: str, message: str) -> None:
        self.actions.append(notice(standing, reason, message))


def _around(domains: set[Domain]) -> Domain:
    """The narrowest domain that holds them all. If they are in several pools, the broadest one."""
    first = min(domains, key=lambda domain: (domain.depth, domain.value))
    broader = (first.up_to(depth) for depth in range(first.depth, -1, -1))
    return next((b for b in broader if all(d.up_to(b.depth) == b for d in domains)), first)
