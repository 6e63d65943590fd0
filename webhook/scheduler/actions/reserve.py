"""Keeps room for the gangs that have waited too long, so that smaller ones can't starve them.

Kept room stands idle, so its cost is bounded. Few gangs have any, none is kept behind a pod that
may never end, work that ends in time may use it, and it is given back if it stops draining.
"""

import math
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from webhook.capacity.arrays import Floats, Ids, Mask
from webhook.capacity.layout import Pool
from webhook.fit.assignment import Assignment
from webhook.fit.search import pools_for
from webhook.fit.snapshot import Snapshot
from webhook.fit.victims import Candidates, cheapest_vacancy
from webhook.scheduler.actions.release import keep_turn
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.gang import GangInfo
from webhook.scheduler.gathering import next_ranks
from webhook.scheduler.limits import OVERDUE_SECONDS
from webhook.scheduler.occupancy import Drain
from webhook.scheduler.placement import Placement
from webhook.scheduler.session import Session
from webhook.scheduler.state import Blocked
from webhook.scheduler.status import Reason
from webhook.scheduler.timeline import Timeline

# On each instance type. On public traces, more idled the fleet and made nobody's wait shorter.
_MOST_GANGS, _MOST_SINGLE_PODS = 2, 1
_MOST_FAILURES = 8
_PATIENCE_SECONDS = 3600.0  # with no progress; or half of its wait so far, so that it can't starve
_WINDOW_SECONDS = 86_400.0  # a limit that is further off says little, as in Slurm's bf_window
_POD_COST = 0.001  # beside its accelerators


class _Plan(NamedTuple):
    assignment: Assignment
    in_the_way: Ids
    ready_at: float  # when all that is in the way has ended, which may be never


def reserve(session: Session) -> Iterator[None]:
    gangs, fleet = session.gangs, session.cache.fleet
    starving = gangs.queue.waiting_since(session.now - session.reserve_after_seconds, _MOST_GANGS)
    planner, failures = _Planner(session), 0
    kept = [key for key in session.ledger.holders(Reason.QUEUED) if _is_preempting(session, key)]
    counts: Counter[tuple[Pool, bool]] = Counter()
    for key in starving:
        yield
        if key in kept or (queued := gangs.queue.gangs.get(key)) is None:
            continue
        gang, single = queued.gang, queued.gang.spec.single
        with session.guarding(key):
            most = _MOST_SINGLE_PODS if single else _MOST_GANGS
            pools = [p for p in pools_for(fleet, queued.request)[1] if counts[p, single] < most]
            if not (pools and gang.waits_for_room):
                continue
            if planner.keep(gang, pools, kept):
                hosts = (e.host for e in session.ledger.of(key).values())
                place = pools_for(fleet, queued.request)[0].locate(next(hosts))
                counts[place[0] if place else pools[0], single] += 1
                kept.append(key)
            elif (failures := failures + 1) == _MOST_FAILURES:
                break
    for key in session.ledger.holders(Reason.QUEUED) - set(kept):
        gangs.give_back_kept_room(key)
        session.synced[key] = None


def _is_preempting(session: Session, key: GangKey) -> bool:
    return key in session.gangs.queue.gangs and session.gangs.states[key].preempting


class _Planner:
    def __init__(self, session: Session) -> None:
        self._session = session
        fleet = session.cache.fleet
        nodes = fleet.table.version, fleet.table.usable.tobytes()
        self._basis = nodes, fleet.pods.generation, session.gangs.pods.version

    @cached_property
    def _drain(self) -> Drain:
        return self._session.gangs.drain(self._session.now)

    @cached_property
    def _costs(self) -> Floats:
        return self._drain.usage.accelerators + _POD_COST

    def keep(self, gang: GangInfo, pools: list[Pool], ahead: list[GangKey]) -> bool:
        """Returns whether room is kept for it. A plan stands until what it rests on changes."""
        ledger, state = self._session.ledger, gang.state
        basis = self._basis, gang, pools, [ledger.of(key) for key in ahead]
        if state.planned_on != basis:
            self._plan_afresh(gang, pools, ahead)
            state.planned_on = basis
        return gang.key in ledger.holders(Reason.QUEUED)

    def _plan_afresh(self, gang: GangInfo, pools: list[Pool], ahead: list[GangKey]) -> None:
        session, state, now = self._session, gang.state, self._session.now
        placement = Placement(gang, next_ranks(gang, now), session.ledger, now, beside=gang.placed)
        room = session.ledger.snapshot((gang.key, *gang.revisions), ahead)
        if len(pools) < len(pools_for(room.fleet, placement.request)[1]):
            nodes = np.zeros(len(room.usable), bool)
            nodes[np.concatenate([pool.slots for pool in pools])] = True
            room = room.only(nodes)
        before, state.blocked = state.blocked, None
        if free := placement.on(room):
            state.needed_at = now
            keep_turn(session, gang, placement.ranks, free.hosts, now + _PATIENCE_SECONDS)
            return
        while (plan := self._plan(placement, room)) and now >= (until := self._until(gang, plan)):
            stalled = self._drain.serials[plan.in_the_way]
            state.stalled = state.stalled.union(stalled[stalled > 0].tolist())
            session.gangs.give_back_kept_room(gang.key)
        if plan:
            ends = self._drain.ends[plan.in_the_way]
            state.needed_at = ends[ends < math.inf].max(initial=-math.inf).item()
            keep_turn(session, gang, placement.ranks, plan.assignment.hosts, until)
            if now < (overdue_at := state.needed_at + OVERDUE_SECONDS):
                session.timers.set(gang.key, overdue_at)
            return
        session.gangs.give_back_kept_room(gang.key)
        state.blocked = self._blocked(placement, room)
        if state.blocked != before:
            session.synced[gang.key] = None

    def _plan(self, placement: Placement, room: Snapshot) -> _Plan | None:
        """The soonest by the time limits, or where they don't tell, the least to drain."""
        drain, gang = self._drain, placement.gang
        counted = drain.apart_from(gang) & ~drain.is_endless & ~self._stalled(gang)
        timeline, soonest = Timeline(drain.usage, drain.ends, counted), None
        if found := timeline.earliest(room, placement.fits, gang.state.needed_at):
            ready_at, later = found
            if assignment := placement.on(later):
                slots = np.array([room.fleet.table.slots[host] for host in assignment.hosts])
                is_there = drain.usage.is_on(slots, len(room.usable))
                in_the_way = np.flatnonzero(is_there & counted & (drain.ends <= ready_at))
                soonest = _Plan(assignment, in_the_way, ready_at)
        if soonest and soonest.ready_at <= self._session.now + _WINDOW_SECONDS:
            return soonest
        least = self._cheapest(placement, room, counted, self._costs)
        return soonest if soonest and least and least.ready_at < math.inf else least

    def _cheapest(
        self, placement: Placement, room: Snapshot, counted: Mask, costs: Floats
    ) -> _Plan | None:
        pods = np.flatnonzero(counted)
        candidates = Candidates(self._drain.usage.among(pods), pods, costs)
        found = cheapest_vacancy(
            placement.allowed(room), placement.request, candidates, placement.bounds
        )
        if found is None:
            return None
        in_the_way = np.array(found.groups, int)
        return _Plan(found.assignment, in_the_way, self._drain.ends[in_the_way].max(initial=0))

    def _stalled(self, gang: GangInfo) -> Mask:
        """The pods that it has waited for in vain, until their ends come into sight."""
        drain, state = self._drain, gang.state
        if not state.stalled:
            return np.zeros(len(drain.ends), bool)
        is_stalled = np.isin(drain.serials, list(state.stalled))
        state.stalled = frozenset(drain.serials[is_stalled].tolist())
        is_far = drain.ends > self._session.now + _WINDOW_SECONDS
        if (next_end := drain.ends[is_stalled & is_far].min(initial=math.inf).item()) < math.inf:
            self._session.timers.set(gang.key, next_end - _WINDOW_SECONDS + 1)
        return is_stalled & is_far

    def _until(self, gang: GangInfo, plan: _Plan) -> float:
        """When the room is given back, unless less is in the way by then."""
        state, now = gang.state, self._session.now
        entries = self._session.ledger.of(gang.key).values()
        until = next((each.until for each in entries if each.reason is Reason.QUEUED), None)
        cost = self._costs[plan.in_the_way].sum()
        if plan.ready_at <= now + _WINDOW_SECONDS:
            state.least_in_the_way = cost
            return plan.ready_at + _PATIENCE_SECONDS if len(plan.in_the_way) else now + 1
        if until is not None and cost >= state.least_in_the_way:
            return until
        state.least_in_the_way = cost
        return now + max(_PATIENCE_SECONDS, (now - gang.queued_at) / 2)

    def _blocked(self, placement: Placement, room: Snapshot) -> Blocked | None:
        """The fewest such pods that would have to go for room to be kept."""
        drain, gang = self._drain, placement.gang
        is_blocking = drain.is_endless | self._stalled(gang)
        if not is_blocking.any():
            return None
        plan = self._cheapest(placement, room, drain.apart_from(gang), is_blocking + _POD_COST)
        if plan is None or not len(pods := plan.in_the_way[is_blocking[plan.in_the_way]]):
            return None
        nodes = sorted({room.fleet.table.names[slot] for slot in drain.usage.slots[pods].tolist()})
        return Blocked(len(pods), tuple(nodes), bool(drain.is_endless[pods].all()))
