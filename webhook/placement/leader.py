"""One term of leading: the passes that decide who is released, and who is told what.

A pass gives room in this order:
1. to released pods that have lost their host;
2. to replacements, and to new revisions in their predecessor's place;
3. to the queue, in which a starving gang has a domain kept for it at its turn.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import replace

from webhook import keys
from webhook.placement import holds, notices
from webhook.placement.actions import Action, Annotate
from webhook.placement.dispatch import Dispatch
from webhook.placement.giving_up import why_waiting_is_useless
from webhook.placement.members import GangKey, State
from webhook.placement.notices import Repeats, notice
from webhook.placement.phases import STUCK_SECONDS, Phase, gathered_at, phase_of, ready_units
from webhook.placement.queue import Ask, Queue
from webhook.placement.regrouping import stuck_seat
from webhook.placement.reservations import Reservations
from webhook.placement.splits import split_keys, split_message
from webhook.placement.standing import Standing, World
from webhook.placement.starting import least_demand
from webhook.placement.timers import Timers
from webhook.placement.waits import Wait, why_waiting

_LOOK_AGAIN_SECONDS = 30.0
_TELL_AFTER_SECONDS = 1.0  # a shorter wait is not worth an Event
_SURVEY_SECONDS = 2.0  # nodes are relabelled one at a time
_REGROUP_SECONDS = 300.0  # between two of one gang
_ANY_REGROUP_SECONDS = 5.0  # between any two
_MOST_STARTS = 8  # in one pass, as reviews wait while it runs


class Leader:
    def __init__(
        self, world: World, reserve_after_seconds: float, held_keys: Callable[[], Collection[str]]
    ) -> None:
        self.changed: set[GangKey] = set(world.roster.gangs)
        self.timers = Timers()
        self.waiting: dict[GangKey, float] = {}  # since when
        self.reservations = Reservations(world.fleet)
        self._world = world
        self._reserve_after_seconds = reserve_after_seconds
        self._held_keys = held_keys
        self._queue = Queue()
        self._repeats = Repeats()
        self._first: dict[GangKey, Standing] = {}  # those that don't queue
        self._untold: dict[GangKey, tuple[Standing, Phase]] = {}
        self._seen: tuple[int, int] | None = None  # the fleet, when a pass last ran to its end
        self._version = world.fleet.table.version
        self._survey_at = math.inf
        self._next_regroup = 0.0
        self._pauses: tuple[bool, Collection[str]] = (False, ())

    @property
    def next_step_at(self) -> float:
        fleet = self._world.fleet
        has_news = self._seen != (fleet.table.version, fleet.table.cursor) and not fleet.stale
        if self.changed or has_news or self._pauses != (fleet.stale, self._held_keys()):
            return 0
        return min(self.timers.next_at, self._survey_at)

    def step(self, now: float) -> list[Action]:
        dispatch = Dispatch(self._world, now)
        self._notice_the_world(now)
        surveying = now >= self._survey_at
        if surveying:
            self._survey_at = math.inf
            self.changed.update(self._world.roster.gangs)
        self.changed.update(self.timers.due(now))
        while self.changed:
            with dispatch.guarding(key := self.changed.pop()):
                self._review(key, dispatch, now, surveying=surveying)
        fleet = self._world.fleet
        if fleet.stale or self._give_room(dispatch, now):
            for key in self._untold.keys() - dispatch.moved:
                with dispatch.guarding(key):
                    self._follow_up(*self._untold[key], dispatch, now)
            self._untold.clear()
            self._seen = (fleet.table.version, fleet.table.cursor)
        for key in dispatch.moved:
            self._repeats.forget(key)
        for key in dispatch.failed:
            self._unfile(key)
            self._seen = None  # those behind it have not had their turn
        self.changed |= dispatch.moved - dispatch.failed
        return dispatch.actions

    def why(self, standing: Standing, phase: Phase, now: float) -> Wait | None:
        if standing.waiting and (pause := self._pause(standing)):
            return Wait(notices.WAITING, f"The gang is held: {pause}.")
        return why_waiting(standing, phase, self.reservations, now)

    def _notice_the_world(self, now: float) -> None:
        fleet = self._world.fleet
        if self._version != fleet.table.version:
            self._version = fleet.table.version
            self._survey_at = min(self._survey_at, now + _SURVEY_SECONDS)
        if self._pauses != (pauses := (fleet.stale, self._held_keys())):
            self._pauses = pauses
            self.changed.update(self.waiting)

    def _pause(self, standing: Standing) -> str | None:
        stale, held = self._pauses
        if stale:
            return "closeranks can't see the cluster's current state"
        if standing.terms.level in held or standing.terms.limit in held:
            return "the nodes are being relabelled for a change of levels"
        return None

    def _review(self, key: GangKey, dispatch: Dispatch, now: float, *, surveying: bool) -> None:
        """Files a gang that has changed under what it now waits for."""
        self._unfile(key)
        self._seen = None
        gang = self._world.roster.gangs.get(key)
        if gang is None:
            self.reservations.forget(key)
            self._repeats.forget(key)
            return
        dispatch.actions += self._world.promises.tend(gang, now)
        if not gang.moving:  # an eviction that hasn't landed by now never will
            gang.evicting = {u for u in gang.evicting if gang.members[u].state is State.LEAVING}
        standing = Standing(self._world, gang)
        self._keep_books(standing, dispatch, now, surveying=surveying)
        phase = phase_of(standing, now)
        if phase is not Phase.STARTING:
            self.reservations.forget(key)
        if standing.waiting:
            self.waiting[key] = standing.since
        if standing.waiting or standing.unbound:
            self._untold[key] = (standing, phase)
            self._set_timers(standing, now)
        else:
            self._repeats.forget(key)
        if not self._pause(standing):
            self._file(standing, phase, now)

    def _unfile(self, key: GangKey) -> None:
        self._queue.remove(key)
        for filed in (self._first, self._untold, self.waiting):
            filed.pop(key, None)

    def _keep_books(
        self, standing: Standing, dispatch: Dispatch, now: float, *, surveying: bool
    ) -> None:
        gang, owner, out = standing.gang, standing.owner, len(standing.present)
        # One that started under another leader had room for all of it.
        planned = min(gang.planned or standing.wanted, standing.wanted)
        gang.planned = max(planned, out) if out or gang.moving else 0
        self._world.promises.set_holds(gang, holds.still_needed(standing, now))
        gang.moving = gang.moving and bool(gang.holds)
        for hold in gang.holds:
            self.timers.set(gang.key, hold.expires)
        if gang.split_at is None or surveying:
            before, gang.split_at = gang.split_at, split_keys(standing)
            for key in sorted(gang.split_at - before)[:1] if before is not None else ():
                dispatch.actions.append(
                    notice(standing, notices.SPLIT, split_message(standing, key))
                )
        # `kubectl scale` goes through a subresource, which admission doesn't see.
        if owner and owner.stated_size not in ("", str(owner.size)):
            dispatch.actions.append(Annotate(owner, {keys.GANG_SIZE: str(owner.size)}))
            self._world.owners.put(replace(owner, stated_size=str(owner.size)))

    def _set_timers(self, standing: Standing, now: float) -> None:
        found = (self._world.promises.get(member.uid) for member in standing.unbound)
        promises = [promise for promise in found if promise]
        moments = (
            now + _LOOK_AGAIN_SECONDS,
            gathered_at(standing),
            standing.widens_at(),
            standing.gang.next_regroup,
            *(standing.since + s for s in (_TELL_AFTER_SECONDS, STUCK_SECONDS)),
            standing.since + self._reserve_after_seconds,
            *(promise.made + STUCK_SECONDS for promise in promises),
            *(promise.retry_at or 0 for promise in promises),
        )
        self.timers.set(standing.gang.key, min(moment for moment in moments if moment > now))

    def _file(self, standing: Standing, phase: Phase, now: float) -> None:
        gang = standing.gang
        if phase is Phase.STARTING:
            if gang.moving or any(other.planned for other in standing.revisions):
                self._first[gang.key] = standing
            demand = least_demand(standing, now)
            is_tied = bool(standing.leaving) or any(needs.follows for needs in standing.needs)
            self._queue.put(
                Ask.of(standing, demand, free_to_roam=not (is_tied and standing.anchors()))
            )
        elif phase is Phase.JOINING:
            if len(standing.present) < gang.planned:
                self._first[gang.key] = standing
            if len(standing.present) + len(standing.waiting) > gang.planned:
                demand = standing.demand(ready_units(standing, now)[0], now)
                self._queue.put(Ask.of(standing, demand, free_to_roam=False))

    def _give_room(self, dispatch: Dispatch, now: float) -> bool:
        """False if it stopped before the end of the queue."""
        table = self._world.fleet.table
        if self._seen == (table.version, table.cursor):
            return True
        self.reservations.lift()
        self._world.promises.rehome(now)
        for standing in sorted(self._first.values(), key=lambda s: (-s.priority, s.since)):
            with dispatch.guarding(standing.gang.key):
                self._go_first(standing, dispatch)
        if dispatch.moved:
            self._seen = None
            return False  # some of them may have more pods to place, which must come first too
        for ask, starves in self._queue.turns(self._world.fleet, now - self._reserve_after_seconds):
            with dispatch.guarding(ask.key):
                self._take_turn(ask, dispatch, now, starves=starves)
            if len(dispatch.moved) >= _MOST_STARTS:
                self._seen = None
                return False
        return True

    def _go_first(self, standing: Standing, dispatch: Dispatch) -> None:
        if standing.present:
            dispatch.join(standing, standing.gang.planned)
        elif standing.gang.moving:
            dispatch.start(standing)
        else:
            dispatch.roll_in_place(standing)

    def _take_turn(self, ask: Ask, dispatch: Dispatch, now: float, *, starves: bool) -> None:
        standing = ask.standing
        everyone = len(standing.gang.members)
        if dispatch.join(standing, everyone) if standing.present else dispatch.start(standing):
            self._queue.remove(ask.key)
            self.reservations.forget(ask.key)
        elif starves:
            demand = standing.surrounded(ask.demand)
            if not self.reservations.keep(ask.turn, demand, now):
                self._queue.cannot_reserve(ask)

    def _follow_up(self, standing: Standing, phase: Phase, dispatch: Dispatch, now: float) -> None:
        """For a gang that the pass could not help."""
        key = standing.gang.key
        if not self._pause(standing):
            if why := why_waiting_is_useless(standing, phase, now):
                dispatch.release_unpinned(standing, why)
                return
            if self._regroup(standing, phase, dispatch, now):
                return
        if standing.waiting and now < standing.since + _TELL_AFTER_SECONDS:
            return
        if wait := self.why(standing, phase, now):
            news = notice(standing, *wait)
            if self._repeats.is_news(key, news, now):
                dispatch.actions.append(news)

    def _regroup(self, standing: Standing, phase: Phase, dispatch: Dispatch, now: float) -> bool:
        gang = standing.gang
        stuck = stuck_seat(standing, phase, now) if gang.terms.regroup else None
        if stuck is None or now < gang.next_regroup:
            return False
        if now < self._next_regroup:
            self.timers.set(gang.key, self._next_regroup)
            return False
        if not dispatch.regroup(standing, stuck):
            gang.regroup_obstacle = "no other domain has room either"
            return False
        gang.regroup_obstacle = f"it is moved at most once in {_REGROUP_SECONDS:g} s"
        gang.next_regroup, self._next_regroup = now + _REGROUP_SECONDS, now + _ANY_REGROUP_SECONDS
        return True
