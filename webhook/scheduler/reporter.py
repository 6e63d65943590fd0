"""Keeps each gang's Gang object and its Events up to date, in the time that scheduling leaves."""

import math
from collections.abc import Callable, Container, Iterable

from msgspec.structs import replace

from webhook.scheduler import events
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.deadlines import STUCK_SECONDS
from webhook.scheduler.diagnosis import diagnose
from webhook.scheduler.diagnosis.model import Diagnosis
from webhook.scheduler.expected_starts import ExpectedStarts
from webhook.scheduler.gang import GangInfo, hosts_of
from webhook.scheduler.gathering import SETTLE_SECONDS
from webhook.scheduler.operations import DeleteGang, PutGang
from webhook.scheduler.recovery import hosts_by_rank, nodes_requested, reserved_room
from webhook.scheduler.session import Session
from webhook.scheduler.status import (
    Gang,
    LastEvent,
    Phase,
    Spec,
    Status,
    WorkloadReference,
    timestamp,
)
from webhook.scheduler.timers import Timers

POSITIONS = 100  # a queue that moves up by one costs as many writes
_LOOK_AGAIN_SECONDS = 30.0
_TELL_AFTER_SECONDS = 1.0  # a shorter wait is not worth an Event
_NO_ESTIMATE = " Its start can't be estimated, since work in its way has no time limit."


class Reporter:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._gangs = session.gangs
        self._due: dict[GangKey, None] = {}
        self._timers = Timers()
        self._positions: dict[GangKey, int] = {}
        self._positions_at = math.inf
        self._starts = ExpectedStarts(session, POSITIONS)

    @property
    def next_at(self) -> float:
        if self._due:
            return 0
        return min(self._timers.next_at, self._positions_at, self._starts.next_at)

    def note(self, keys: Iterable[GangKey]) -> None:
        self._due.update(dict.fromkeys(keys))
        if self._gangs.queue.gangs or self._positions:
            self._positions_at = min(
                self._positions_at, self._session.now + _TELL_AFTER_SECONDS / 2
            )

    def report(self, out_of_time: Callable[[], bool], skip: Container[GangKey]) -> None:
        """Those in `skip` are about to be synced, and will be noted again."""
        session = self._session
        self._due.update(dict.fromkeys(self._timers.due(session.now)))
        if session.now >= self._positions_at:
            self._number_the_queue()
        while self._due:
            del self._due[key := next(iter(self._due))]
            if (gang := self._gangs.infos.get(key)) and key not in skip:
                with session.guarding(key):
                    self._report(gang)
            if out_of_time():
                return
        self._due = dict.fromkeys(self._starts.advance(out_of_time))

    def record(self, key: GangKey) -> Gang | None:
        """As it is now, for a write that must land before something else may happen."""
        gang = self._gangs.infos.get(key)
        if gang is None:
            return None
        recorded, diagnosis = gang.state.recorded, diagnose(self._gangs, gang, self._session.now)
        return self._object(gang, diagnosis, recorded.status.last_event if recorded else None)

    def _report(self, gang: GangInfo) -> None:
        session, state, now = self._session, gang.state, self._session.now
        diagnosis = diagnose(self._gangs, gang, now)
        told = state.recorded.status.last_event if state.recorded else None
        is_brief = gang.waiting and now < gang.waiting_since + _TELL_AFTER_SECONDS
        if diagnosis.phase is Phase.RUNNING and not diagnosis.reason:
            told = None
        elif diagnosis.reason and not is_brief:
            since = min(gang.queued_at, now)
            if events.is_news(told, diagnosis.reason, diagnosis.message, since, timestamp(now)):
                told = LastEvent(
                    reason=diagnosis.reason, message=diagnosis.message, time=timestamp(now)
                )
                session.tell(gang, diagnosis.reason, diagnosis.message)
        self._put(gang, self._object(gang, diagnosis, told))
        if diagnosis.phase is not Phase.RUNNING:
            moments = (
                *(gang.waiting_since + wait for wait in (_TELL_AFTER_SECONDS, STUCK_SECONDS)),
                state.lost_at + SETTLE_SECONDS,
                now + (_LOOK_AGAIN_SECONDS if diagnosis.reason else STUCK_SECONDS / 2),
            )
            self._timers.set(gang.key, min(moment for moment in moments if moment > now))

    def _number_the_queue(self) -> None:
        first = self._gangs.queue.first(POSITIONS)
        before, self._positions = self._positions, {g.key: n for n, g in enumerate(first, 1)}
        self._positions_at = math.inf
        self._starts.outdate()
        for key, _ in before.items() ^ self._positions.items():
            if (gang := self._gangs.infos.get(key)) and (recorded := gang.state.recorded):
                status = replace(recorded.status, position=self._position(key))
                self._put(gang, replace(recorded, status=status))

    def _position(self, key: GangKey) -> int | None:
        return self._positions.get(key) if key in self._gangs.queue.gangs else None

    def _put(self, gang: GangInfo, new: Gang) -> None:
        old, gang.state.recorded = gang.state.recorded, new
        if old == new:
            return
        if old and old.spec.workload != new.spec.workload and new.spec.workload.kind != "Pod":
            self._session.operations.append(DeleteGang(old.namespace, old.spec))
        urgent = new.status.reservations != (old.status.reservations if old else ())
        self._session.operations.append(PutGang(new, urgent))

    def _object(self, gang: GangInfo, diagnosis: Diagnosis, told: LastEvent | None) -> Gang:
        state, key, workload = gang.state, gang.key, gang.workload
        hosts = hosts_of(gang.placed)
        is_waiting = gang.waiting or (state.start_time is None and state.queued_at < math.inf)
        spec = Spec(
            workload=WorkloadReference(**workload._asdict()),
            size=gang.owner.size if gang.owner else gang.wanted,
            label=key.label,
            run=key.run,
            revision=key.revision,
        )
        domains = {gang.cache.fleet.label(host, state.topology_key) for host in hosts}
        start = self._starts.by_gang.get(key) if key in self._gangs.queue.gangs else None
        is_unknown = start == math.inf and diagnosis.phase not in (Phase.STUCK, Phase.PROVISIONING)
        status = Status(
            phase=diagnosis.phase,
            message=diagnosis.message + (_NO_ESTIMATE if is_unknown else ""),
            domain=(domains.pop() or "") if len(domains) == 1 else "",
            topology_key=state.topology_key,
            position=self._position(key),
            expected_start=timestamp(start) if start and start < math.inf else None,
            priority=gang.priority,
            waiting_pods=len(gang.waiting),
            waiting_since=timestamp(gang.queued_at) if is_waiting else None,
            start_time=None if state.start_time is None else timestamp(state.start_time),
            hosts=hosts_by_rank(gang),
            owed=tuple(sorted(state.owed)) if state.knows_losses else (),
            reservations=tuple(reserved_room(self._session.ledger.of(key))),
            requeues=state.requeues,
            preempting=state.preempting,
            backfilled=state.backfilled,
            overran=state.overran,
            node_request=nodes_requested(state),
            last_event=told,
        )
        return Gang(namespace=key.namespace, spec=spec, status=status)
