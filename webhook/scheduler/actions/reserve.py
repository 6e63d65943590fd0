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
from webhook.scheduler import config
from webhook.scheduler.actions.release import keep_turn
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.forecast.occupancy import Drain
from webhook.scheduler.forecast.timeline import Timeline
from webhook.scheduler.gang.gathering import next_ranks
from webhook.scheduler.gang.info import GangInfo
from webhook.scheduler.placement import Placement
from webhook.scheduler.session import Session
from webhook.scheduler.status import Reason
from webhook.wording import counted, some_of

# On each instance type. On public traces, more idled the fleet and made nobody's wait shorter.
_MOST_GANGS, _MOST_SINGLE_PODS = 2, 1
_MOST_FAILURES = 8
_POD_COST = 0.001  # beside its accelerators


class _Plan(NamedTuple):
    assignment: Assignment
    in_the_way: Ids
    ready_at: float  # when all that is in the way has ended, which may be never


def reserve(session: Session) -> Iterator[None]:
    gangs, fleet = session.gangs, session.cache.fleet
    waiting = gangs.queue.waiting_since(
        session.now - gangs.options.reserve_after_seconds, _MOST_GANGS
    )
    planner, failures = _Planner(session), 0
    kept = [key for key in session.ledger.holders(Reason.QUEUED) if _is_preempting(session, key)]
    counts: Counter[tuple[Pool, bool]] = Counter()
    for key in waiting:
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
    return key in session.gangs.queue.gangs and session.gangs.states[key].turn.preempting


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
        ledger, attempt = self._session.ledger, self._session.attempt(gang.key)
        basis = self._basis, gang, pools, [ledger.of(key) for key in ahead]
        if attempt.planned_on != basis:
            self._plan_afresh(gang, pools, ahead)
            attempt.planned_on = basis
        return gang.key in ledger.holders(Reason.QUEUED)

    def _plan_afresh(self, gang: GangInfo, pools: list[Pool], ahead: list[GangKey]) -> None:
        session, now = self._session, self._session.now
        placement = Placement(gang, next_ranks(gang, now), session.ledger, now, beside=gang.placed)
        room = session.ledger.snapshot((gang.key, *gang.revisions), ahead)
        if len(pools) < len(pools_for(room.fleet, placement.request)[1]):
            nodes = np.zeros(len(room.usable), bool)
            nodes[np.concatenate([pool.slots for pool in pools])] = True
            room = room.only(nodes)
        attempt = session.attempt(gang.key)
        before, attempt.why_no_room_is_kept = attempt.why_no_room_is_kept, ""
        if free := placement.on(room):
            session.apply(gang, gang.state.turn._replace(needed_at=now))
            keep_turn(session, gang, placement.ranks, free.hosts, now + config.DRAIN_SECONDS)
            return
        while plan := self._plan(placement, room):
            if now < (until := self._until(gang, plan)):
                break
            slots = self._drain.usage.slots[plan.in_the_way].tolist()
            timeouts = {room.fleet.table.names[slot]: now for slot in slots}
            turn = gang.state.turn
            session.apply(gang, turn._replace(drain_timeouts={**turn.drain_timeouts, **timeouts}))
            session.gangs.give_back_kept_room(gang.key)
        if plan:
            ends = self._drain.ends[plan.in_the_way]
            needed_at = ends[ends < math.inf].max(initial=-math.inf).item()
            session.apply(gang, gang.state.turn._replace(needed_at=needed_at))
            keep_turn(session, gang, placement.ranks, plan.assignment.hosts, until)
            gang.has_passed(needed_at + config.OVERDUE_SECONDS, now)
            return
        session.gangs.give_back_kept_room(gang.key)
        attempt.why_no_room_is_kept = self._why_not(placement, room)
        if attempt.why_no_room_is_kept != before:
            session.synced[gang.key] = None

    def _plan(self, placement: Placement, room: Snapshot) -> _Plan | None:
        """The soonest by the time limits, or where they don't tell, the least to drain."""
        drain, gang = self._drain, placement.gang
        may_end = drain.apart_from(gang) & ~drain.is_endless & ~self._timed_out(gang)
        timeline, soonest = Timeline(drain.usage, drain.ends, may_end), None
        if found := timeline.earliest(room, placement.fits, gang.state.turn.needed_at):
            ready_at, later = found
            if assignment := placement.on(later):
                slots = np.array([room.fleet.table.slots[host] for host in assignment.hosts])
                is_there = drain.usage.is_on(slots, len(room.usable))
                in_the_way = np.flatnonzero(is_there & may_end & (drain.ends <= ready_at))
                soonest = _Plan(assignment, in_the_way, ready_at)
        if soonest and soonest.ready_at <= self._session.now + config.FORECAST_WINDOW_SECONDS:
            return soonest
        least = self._cheapest(placement, room, may_end, self._costs)
        return soonest if soonest and least and least.ready_at < math.inf else least

    def _cheapest(
        self, placement: Placement, room: Snapshot, may_end: Mask, costs: Floats
    ) -> _Plan | None:
        pods = np.flatnonzero(may_end)
        candidates = Candidates(self._drain.usage.among(pods), pods, costs)
        found = cheapest_vacancy(
            placement.allowed(room), placement.request, candidates, placement.bounds
        )
        if found is None:
            return None
        in_the_way = np.array(found.groups, int)
        return _Plan(found.assignment, in_the_way, self._drain.ends[in_the_way].max(initial=0))

    def _timed_out(self, gang: GangInfo) -> Mask:
        """The pods that it has waited for in vain, until their ends come into sight."""
        drain, turn, now = self._drain, gang.state.turn, self._session.now
        if not turn.drain_timeouts:
            return np.zeros(len(drain.ends), bool)
        table = self._session.cache.fleet.table
        timeouts = np.full(table.capacity, -math.inf)
        for node in turn.drain_timeouts.keys() & table.slots.keys():
            timeouts[table.slots[node]] = turn.drain_timeouts[node]
        is_far = drain.ends > now + config.FORECAST_WINDOW_SECONDS
        timed_out: Mask = (drain.starts <= timeouts[drain.usage.slots]) & is_far
        nodes = {table.names[slot] for slot in drain.usage.slots[timed_out].tolist()}
        if len(nodes) < len(turn.drain_timeouts):
            remaining = {node: turn.drain_timeouts[node] for node in nodes}
            self._session.apply(gang, turn._replace(drain_timeouts=remaining))
        next_end = drain.ends[timed_out].min(initial=math.inf).item()
        gang.has_passed(next_end - config.FORECAST_WINDOW_SECONDS + 1, now)
        return timed_out

    def _until(self, gang: GangInfo, plan: _Plan) -> float:
        """When the room is given back, unless less is in the way by then."""
        turn, now = gang.state.turn, self._session.now
        entries = self._session.ledger.of(gang.key).values()
        until = next((each.until for each in entries if each.reason is Reason.QUEUED), None)
        cost = self._costs[plan.in_the_way].sum().item()
        is_in_sight = plan.ready_at <= now + config.FORECAST_WINDOW_SECONDS
        if not is_in_sight and until is not None and cost >= turn.least_in_the_way:
            return until
        self._session.apply(gang, turn._replace(least_in_the_way=cost))
        if is_in_sight:
            return plan.ready_at + config.DRAIN_SECONDS if len(plan.in_the_way) else now + 1
        # Half of its wait so far, so that it can't starve.
        return now + max(config.DRAIN_SECONDS, (now - gang.queued_at) / 2)

    def _why_not(self, placement: Placement, room: Snapshot) -> str:
        """Names the fewest pods that would have to go for room to be kept."""
        drain, gang = self._drain, placement.gang
        is_blocking = drain.is_endless | self._timed_out(gang)
        if not is_blocking.any():
            return ""
        plan = self._cheapest(placement, room, drain.apart_from(gang), is_blocking + _POD_COST)
        if plan is None or not len(pods := plan.in_the_way[is_blocking[plan.in_the_way]]):
            return ""
        nodes = sorted({room.fleet.table.names[slot] for slot in drain.usage.slots[pods].tolist()})
        why = "it has already waited for in vain"
        if drain.is_endless[pods].all():
            why = "may never end (restartPolicy Always, and no time limit)"
        return (
            "no room is kept for it, since it would wait behind "
            f"{counted(len(pods), 'pod')} on {some_of(nodes)}, which {why}"
        )
