"""Keeps room for the gangs that have waited too long, so that smaller ones can't starve them.

Kept room stands idle, so its cost is bounded. Few gangs have any, none is kept behind a pod that
may never end, work that ends in time may use it, and a gang has it only while it is likely to
stand idle for no longer than the gang's wait has earned.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from webhook.capacity.arrays import Floats, Ids, Mask
from webhook.capacity.fleet import Fleet
from webhook.capacity.layout import Pool
from webhook.fit.assignment import Assignment
from webhook.fit.avoiding import apart_from
from webhook.fit.request import TopologyRequest
from webhook.fit.search import pools_for
from webhook.fit.snapshot import Snapshot
from webhook.fit.victims import Candidates, cheapest_vacancy
from webhook.scheduler import config
from webhook.scheduler.actions.release import keep_turn
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.filters.nodes import closed_at
from webhook.scheduler.forecast.occupancy import Drain
from webhook.scheduler.forecast.timeline import Timeline
from webhook.scheduler.gang.gathering import next_ranks
from webhook.scheduler.gang.info import GangInfo
from webhook.scheduler.placement import Placement
from webhook.scheduler.session import Session
from webhook.scheduler.shares.standing import Tier
from webhook.scheduler.status import Reason
from webhook.wording import counted, some_of

_MOST_SINGLE_PODS = 1  # with kept room, of those that compete for the same nodes
_MOST_FAILURES = 8
_POD_COST = 0.001  # beside one that may never end


class _Plan(NamedTuple):
    assignment: Assignment
    in_the_way: Ids
    ready_at: float  # when all that is in the way has ended, which may be never


def reserve(session: Session) -> Iterator[None]:
    gangs, fleet = session.gangs, session.cache.fleet
    waiting = yield from gangs.queue.waiting_since(
        session.now - gangs.options.reserve_after_seconds, config.MOST_GANGS_WITH_KEPT_ROOM
    )
    planner, failures = _Planner(session), 0
    kept = [key for key in session.ledger.holders(Reason.QUEUED) if _is_preempting(session, key)]
    taken: dict[bool, list[Ids]] = {False: [], True: []}  # the kept nodes of gangs, and of singles
    too_many: set[tuple[bool, TopologyRequest]] = set()  # have room kept, wherever it could run
    for key in waiting:
        yield
        if key in kept or (queued := gangs.queue.gangs.get(key)) is None:
            continue
        gang, single = queued.gang, queued.gang.spec.single
        if (single, queued.request) in too_many:
            continue
        with session.guarding(key):
            most = _MOST_SINGLE_PODS if single else config.MOST_GANGS_WITH_KEPT_ROOM
            if not (pools := _with_fewer(most, taken[single], fleet, queued.request)):
                too_many.add((single, queued.request))
            if not (pools and gang.waits_for_room) or gang.spec.behind_a_gang:
                continue
            if planner.keep(gang, pools, kept):
                taken[single].append(session.ledger.usage(Reason.QUEUED, [key]).slots)
                kept.append(key)
            elif (failures := failures + 1) == _MOST_FAILURES:
                break
    for key in session.ledger.holders(Reason.QUEUED) - set(kept):
        gangs.give_back_kept_room(key)
        session.synced[key] = None


def _with_fewer(most: int, rooms: list[Ids], fleet: Fleet, request: TopologyRequest) -> list[Pool]:
    """Its pools in which fewer of these rooms have a node that it could use."""
    layout, pools = pools_for(fleet, request)
    could = fleet.ceiling(request.pod_sets[0].shape).could
    shared = (slots[could[slots] > 0] for slots in rooms)
    places = [layout.locate(fleet.table.names[slots.item(0)]) for slots in shared if len(slots)]
    taken = [place[0] for place in places if place]
    return [pool for pool in pools if taken.count(pool) < most]


def _is_preempting(session: Session, key: GangKey) -> bool:
    return key in session.gangs.queue.gangs and session.gangs.states[key].turn.preempting


class _Planner:
    def __init__(self, session: Session) -> None:
        self._session = session
        fleet = session.cache.fleet
        self._nodes = fleet.table.version, fleet.table.usable.tobytes()
        self._pods = fleet.pods.generation, session.gangs.pods.version

    @cached_property
    def _drain(self) -> Drain:
        return self._session.gangs.drain(self._session.now)

    @cached_property
    def _seconds_left(self) -> Floats:
        """Run times have a long tail, so a pod with no limit is likely to run as long again."""
        drain, now = self._drain, self._session.now
        guess = np.maximum(now - drain.starts, config.LEAST_GUESS_SECONDS)
        left: Floats = np.where(drain.ends < math.inf, np.maximum(drain.ends - now, 1), guess)
        return left

    def keep(self, gang: GangInfo, pools: list[Pool], ahead: list[GangKey]) -> bool:
        """Returns whether room is kept for it. A plan stands until what it rests on changes."""
        attempt = self._session.attempt(gang.key)
        if attempt.planned_on != self._basis(gang, pools, ahead):
            self._plan_afresh(gang, pools, ahead)
            attempt.planned_on = self._basis(gang, pools, ahead)
        return gang.key in self._session.ledger.holders(Reason.QUEUED)

    def _basis(self, gang: GangInfo, pools: list[Pool], ahead: list[GangKey]) -> object:
        ledger, teams = self._session.ledger, self._session.gangs.teams
        rooms = [ledger.of(key) for key in ahead]
        if teams is None or teams.tier(gang) is not Tier.BORROWING:
            return self._nodes, self._pods, gang, pools, rooms
        # Any owner may take a borrower's kept room, so it isn't worth a search at every change.
        hosts = {entry.host for entry in ledger.of(gang.key).values()}
        rivals = [room for room in rooms if any(each.host in hosts for each in room.values())]
        return self._nodes, self._session.now // config.REPLAN_SECONDS, gang, pools, rivals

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
        if placement.fits(room) and (free := placement.on(room)):
            self._keep(placement, free, now, now + config.REPLAN_SECONDS)
            return
        if plan := self._plan(placement, room):
            spare = self._idle_seconds_to_spare(placement, plan)
            # With no event, the balance shifts no faster than time passes.
            replan_at = now + max(abs(spare), config.REPLAN_SECONDS)
            if self._is_in_sight(plan):
                spare, replan_at = 0, plan.ready_at + config.REPLAN_SECONDS
            if spare >= 0:
                ends = self._drain.ends[plan.in_the_way]
                needed_at = ends[ends < math.inf].max(initial=-math.inf).item()
                self._keep(placement, plan.assignment, needed_at, replan_at)
                gang.has_passed(needed_at + config.OVERDUE_SECONDS, now)
                return
            gang.has_passed(min(replan_at, plan.ready_at - config.FORECAST_WINDOW_SECONDS + 1), now)
        session.gangs.give_back_kept_room(gang.key)
        why = self._too_costly(plan) if plan else self._behind_endless_pods(placement, room)
        attempt.why_no_room_is_kept = why
        if why != before:
            session.synced[gang.key] = None

    def _keep(self, placement: Placement, room: Assignment, needed_at: float, until: float) -> None:
        session, gang = self._session, placement.gang
        gang.has_passed(until, session.now)
        if session.now < (stored := self._kept_until(gang)):
            until = stored  # each change is a write
        session.apply(gang, gang.state.turn._replace(needed_at=needed_at))
        keep_turn(session, gang, placement.ranks, room.hosts, until)

    def _kept_until(self, gang: GangInfo) -> float:
        entries = self._session.ledger.of(gang.key).values()
        return next((each.until for each in entries if each.reason is Reason.QUEUED), -math.inf)

    def _plan(self, placement: Placement, room: Snapshot) -> _Plan | None:
        """Not where a window will have closed to the gang by the time that the room is free."""
        while plan := self._plan_in(placement, room):
            closed = closed_at(placement.gang, plan.ready_at)
            if {room.fleet.table.names[slot] for slot in closed}.isdisjoint(plan.assignment.hosts):
                break
            room = apart_from(room, closed)
        return plan

    def _plan_in(self, placement: Placement, room: Snapshot) -> _Plan | None:
        """The soonest by the time limits, or where they don't tell, the least to drain."""
        drain, gang = self._drain, placement.gang
        may_end = drain.apart_from(gang) & ~drain.is_endless
        has_limit = drain.ends[may_end] < math.inf
        soonest = self._soonest(placement, room, may_end) if has_limit.any() else None
        if soonest and (has_limit.all() or self._is_in_sight(soonest)):
            return soonest
        least = self._cheapest(placement, room, may_end, self._seconds_left)
        return soonest if soonest and least and least.ready_at < math.inf else least

    def _soonest(self, placement: Placement, room: Snapshot, may_end: Mask) -> _Plan | None:
        drain, guess = self._drain, placement.gang.state.turn.needed_at
        found = Timeline(drain.usage, drain.ends, may_end).earliest(room, placement.fits, guess)
        if not (found and (assignment := placement.on(found[1]))):
            return None
        slots = np.array([room.fleet.table.slots[host] for host in assignment.hosts])
        is_there = drain.usage.is_on(slots, len(room.usable))
        in_the_way = np.flatnonzero(is_there & may_end & (drain.ends <= found[0]))
        return _Plan(assignment, in_the_way, found[0])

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

    def _is_in_sight(self, plan: _Plan) -> bool:
        return plan.ready_at <= self._session.now + config.FORECAST_WINDOW_SECONDS

    def _idle_seconds_to_spare(self, placement: Placement, plan: _Plan) -> float:
        """What a gang may leave idle grows with its wait, so it can't starve."""
        gang, left = placement.gang, self._seconds_left[plan.in_the_way]
        wanted = sum(pods * shape.accelerators for shape, pods in placement.request.pod_sets)
        in_use = self._drain.usage.accelerators[plan.in_the_way] @ left
        idle_seconds = left.max(initial=0) - in_use / max(wanted, 1)  # of each accelerator
        share = config.IDLE_SHARE_BY_LIMITS if plan.ready_at < math.inf else config.IDLE_SHARE
        earned = config.IDLE_SECONDS + share * (self._session.now - gang.queued_at)
        # Room that is given back has drained in vain, and the last pods to go are the oldest.
        return float(earned * (2 if self._kept_until(gang) > -math.inf else 1) - idle_seconds)

    def _too_costly(self, plan: _Plan) -> str:
        behind = self._described(plan.in_the_way)
        return f"no room is kept for it yet, since that would stand idle too long behind {behind}"

    def _behind_endless_pods(self, placement: Placement, room: Snapshot) -> str:
        """Names the fewest pods that would have to go for room to be kept."""
        drain, gang = self._drain, placement.gang
        if not drain.is_endless.any():
            return ""
        plan = self._cheapest(placement, room, drain.apart_from(gang), drain.is_endless + _POD_COST)
        if plan is None or not len(pods := plan.in_the_way[drain.is_endless[plan.in_the_way]]):
            return ""
        return (
            f"no room is kept for it, since it would wait behind {self._described(pods)}, which "
            "may never end (restartPolicy Always, and no time limit)"
        )

    def _described(self, pods: Ids) -> str:
        names = self._session.cache.fleet.table.names
        nodes = sorted({names[slot] for slot in self._drain.usage.slots[pods].tolist()})
        return f"{counted(len(pods), 'pod')} on {some_of(nodes)}"
