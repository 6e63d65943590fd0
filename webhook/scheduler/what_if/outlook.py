"""Whether a probe would start now, for how long, and else when.

It asks what a gang's turn in a cycle asks, in the same order.
"""

import math
from collections.abc import Generator
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from webhook.fit.assignment import Assignment
from webhook.fit.diagnosis import described, shortfall
from webhook.fit.gang_spec import ANYWHERE
from webhook.fit.search import find
from webhook.fit.snapshot import IdleSnapshot, Snapshot
from webhook.scheduler import config
from webhook.scheduler.actions.move import worthwhile_move
from webhook.scheduler.actions.preempt import occupancy
from webhook.scheduler.eviction.choice import Choice, among
from webhook.scheduler.forecast.limits import backfill_limit
from webhook.scheduler.forecast.starts import Forecast
from webhook.scheduler.gang.default_level import EventualRoom, widened
from webhook.scheduler.gang.info import GangInfo
from webhook.scheduler.placement import Placement
from webhook.scheduler.queue.displacing import displacements
from webhook.scheduler.quotas import held, quotas_of
from webhook.scheduler.reporter import POSITIONS
from webhook.scheduler.session import Session
from webhook.scheduler.status import EvictionReason
from webhook.scheduler.what_if.probe import Probe, as_a_gang, in_the_queue
from webhook.scheduler.what_if.query import Reason

_MINUTES = range(1, 30 * 24 * 60 + 1)  # the limits that are tried
_STARTS = (Reason.FREE, Reason.BACKFILL, Reason.MOVE, Reason.RECLAIM, Reason.PREEMPTION)
_ONLY_ROOM_HELPS = (Reason.NO_ROOM, Reason.KEPT_ROOM)


class Verdict(NamedTuple):
    reason: Reason
    message: str

    @property
    def starts_now(self) -> bool:
        return self.reason in _STARTS


_SCATTERED = "There is room, but its pods would be left to kube-scheduler, and may be far apart."
_MOVES = Verdict(Reason.MOVE, "It starts once movable work has been moved out of its way.")
_PREEMPTS = Verdict(Reason.PREEMPTION, "It starts once work of a lower priority has been stopped.")
_RECLAIMS = Verdict(
    Reason.RECLAIM, "It is within its share, and starts once borrowed room has been taken back."
)


class Outlook:
    """Its generators yield wherever the scheduler may take a step."""

    def __init__(self, session: Session, probe: Probe, now: float) -> None:
        self._session, self._gangs = session, session.gangs
        self._probe, self._now = probe, now
        self._gang = as_a_gang(probe, session.gangs, now)

    def verdict(self) -> Verdict:
        gang = self._gang
        if gang.fits_nowhere:
            request = replace(gang.request(gang.waiting, self._now), broadest=ANYWHERE)
            lack = shortfall(IdleSnapshot(gang.cache.fleet), request)
            return Verdict(Reason.NEVER_FITS, f"It {lack}.")
        if quota := _quota_in_the_way(gang):
            return Verdict(Reason.QUOTA, quota)
        with in_the_queue(gang, self._session, self._now):
            if self._is_over_its_limit(gang):
                return Verdict(Reason.SHARE_LIMIT, "It would take its share over its limit.")
            return self._in_free_room(gang) or self._in_others_room(gang) or self._why_not(gang)

    def longest_limit(self, verdict: Verdict) -> Generator[None, None, int | None]:
        """In seconds: the longest time limit with which it starts in free room now. None if any
        limit will do, or none."""
        longest = self._probe.max_runtime
        if verdict.reason not in (Reason.FREE, Reason.BACKFILL, *_ONLY_ROOM_HELPS):
            return None
        yield
        if self._lacks_room_for(_MINUTES[0]):
            return None
        yield
        if self._lacks_room_for(_MINUTES[-1]):
            low, high = _MINUTES[0], _MINUTES[-1]
            while high - low > 1:
                yield
                middle = (low + high) // 2
                low, high = (low, middle) if self._lacks_room_for(middle) else (middle, high)
            longest = min(longest, low * 60)
        return int(longest) if longest < math.inf else None

    def expected_start(self, verdict: Verdict) -> Generator[None, None, tuple[int | None, float]]:
        """Its place in the queue, and its start, which is infinite where time limits don't tell."""
        if verdict.reason not in _ONLY_ROOM_HELPS:
            return None, self._now if verdict.starts_now else math.inf
        gang, table = self._once_it_has_waited(), self._gangs.cache.fleet.table
        while True:
            with in_the_queue(gang, self._session, self._now):
                forecast = Forecast(self._session, POSITIONS)
            if gang.key not in forecast.starts:
                return None, math.inf
            for _ in forecast.run():
                if forecast.starts[gang.key] < math.inf:
                    break
                yield
                if forecast.version != table.version:
                    break
            if forecast.version == table.version:
                break
        start = forecast.starts[gang.key]
        if self._now < gang.widens_at < start:
            later = replace(gang, spec=msgspec.structs.replace(gang.spec, widen_after=0))
            with in_the_queue(later, self._session, self._now):
                start = gang.widens_at if self._in_free_room(later) else start
        position = list(forecast.starts).index(gang.key) + 1
        return position if self._probe.is_gated else None, start

    def _once_it_has_waited(self) -> GangInfo:
        """A gang gives up the packaged default's level when no such domain will ever come free."""
        gang, wait = self._gang, config.ENDLESS_WAIT_SECONDS
        eventual = EventualRoom(gang.cache.fleet, self._gangs.pods)
        later = widened(gang, eventual, self._now + wait)
        if not later.why_widened:
            return gang
        return replace(gang, spec=msgspec.structs.replace(later.spec, widen_after=wait))

    def _lacks_room_for(self, minutes: int) -> bool:
        spec = msgspec.structs.replace(self._gang.spec, time_limit=minutes * 60)
        gang = replace(self._gang, spec=spec)
        with in_the_queue(gang, self._session, self._now):
            return self._in_free_room(gang) is None

    def _is_over_its_limit(self, gang: GangInfo) -> bool:
        teams = self._gangs.teams if self._probe.is_gated else None
        return teams is not None and teams.within_limit(gang, gang.waiting)[0] < gang.wanted

    def _in_free_room(self, gang: GangInfo) -> Verdict | None:
        gangs = self._gangs
        if self._probe.is_gated:
            if found := self._place(gang, gangs.snapshot(gang)):
                return Verdict(Reason.FREE, f"There is room{_where(gang, found)}.")
            ahead, end = gangs.queue.ahead_of(gang), self._now + backfill_limit(gang)
            sooner = [key for key in ahead if gangs.states[key].turn.needed_at < end]
            if sooner != ahead and self._place(gang, gangs.snapshot(gang, sooner)):
                message = "It may borrow room that is kept for a gang, as it ends in time."
                return Verdict(Reason.BACKFILL, message)
        if gang.waits_for_room:
            return None
        if self._place(_anywhere(gang), gangs.ledger.snapshot()) is None:
            return None
        return Verdict(Reason.FREE, "There is room." if gang.spec.single else _SCATTERED)

    def _in_others_room(self, gang: GangInfo) -> Verdict | None:
        session, now = self._session, self._now
        if gang.waits_for_room and not gang.spec.single and worthwhile_move(session, gang):
            return _MOVES
        if not gang.waits_for_room and not (self._probe.is_gated and self._gangs.teams):
            return self._by_kube_scheduler(gang)
        for reason, rows, overriding, nodes, choose in displacements(self._gangs, gang):
            room = self._gangs.snapshot(gang, overriding=overriding, nodes=nodes)
            pods, placement = occupancy(session, gang, rows, overriding), self._placement(gang)
            preempts = reason is EvictionReason.PREEMPTION
            allowed = np.isin(pods.rows, rows)
            if preempts:
                allowed &= pods.priorities < gang.priority
            protected = among(pods, session.evictions.denied(now), placement)
            choice = choose(
                placement, room, pods, allowed, protected, last_resort=preempts, now=now
            )
            if isinstance(choice, Choice) and (choice.taken or choice.protected):
                return _PREEMPTS if preempts else _RECLAIMS
        return None

    def _by_kube_scheduler(self, gang: GangInfo) -> Verdict | None:
        """It preempts for a pod that has no gate, whatever the victims are."""
        lower = gang.cache.fleet.pods.below(gang.priority)
        room = self._gangs.ledger.snapshot().without(lower)
        return _PREEMPTS if gang.may_preempt and self._place(_anywhere(gang), room) else None

    def _why_not(self, gang: GangInfo) -> Verdict:
        free, placement = self._gangs.ledger.snapshot(), self._placement(gang)
        if placement.fits(free):
            return Verdict(
                Reason.KEPT_ROOM, "The free room is kept for a gang that is ahead of it."
            )
        lack = shortfall(placement.allowed(free), placement.request)
        # A window's name may be that of the team that it is for.
        is_closed_out = find(free, placement.request) is not None
        closed = "; other free nodes are unwell, or closed by a window" * is_closed_out
        return Verdict(Reason.NO_ROOM, f"It {lack}{closed}.")

    def _place(self, gang: GangInfo, room: Snapshot) -> Assignment | None:
        teams = self._gangs.teams if self._probe.is_gated else None
        nodes = teams.within_limit(gang, gang.waiting)[1] if teams else None
        return self._placement(gang).on(room if nodes is None else room.only(nodes))

    def _placement(self, gang: GangInfo) -> Placement:
        return Placement(gang, gang.waiting, self._gangs.ledger, self._now)


def _anywhere(gang: GangInfo) -> GangInfo:
    return replace(gang, spec=msgspec.structs.replace(gang.spec, level=ANYWHERE, widen_to=None))


def _where(gang: GangInfo, found: Assignment) -> str:
    home = found.domain.up_to(found.domain.pool.depth_of(gang.spec.level) or 0)
    return f" in {described(home)}" if home.level else ""


def _quota_in_the_way(gang: GangInfo) -> str:
    for quota in quotas_of(gang):
        needed = held(quota, gang)
        for limit in quota.limits:
            if 0 < needed[limit.resource] > (left := limit.amount - limit.used):
                return (
                    f"The ResourceQuota {quota.name} has {max(left, 0)} of its {limit.written} "
                    f"{limit.name} left, and it needs {needed[limit.resource]}."
                )
    return ""
