"""Keeps each gang's Gang object and its Events up to date, in the time that scheduling leaves."""

import math
from collections.abc import Callable, Container, Iterable

from msgspec.structs import replace

from webhook.scheduler import config, events
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.diagnosis import diagnose
from webhook.scheduler.diagnosis.model import Diagnosis
from webhook.scheduler.forecast.expected_starts import ExpectedStarts
from webhook.scheduler.gang.info import GangInfo, hosts_of
from webhook.scheduler.gang.record import to_status
from webhook.scheduler.operations import DeleteGang, PutGang
from webhook.scheduler.session import Session
from webhook.scheduler.status import (
    Gang,
    LastEvent,
    Phase,
    Spec,
    WorkloadReference,
    timestamp,
)
from webhook.scheduler.timers import Timers
from webhook.wording import period

POSITIONS = 100  # a queue that moves up by one costs as many writes
_NO_ESTIMATE = " Its start can't be estimated, since what is in its way has no time limit."


class Reporter:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._gangs = session.gangs
        self._recorded = session.recorded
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
                self._positions_at, self._session.now + config.TELL_AFTER_SECONDS / 2
            )

    def report(self, out_of_time: Callable[[], bool], skip: Container[GangKey]) -> None:
        """Those in `skip` are about to be synced, and will be noted again."""
        session = self._session
        if due := list(self._timers.due(session.now)):
            self.note(due)  # the queue's order also changes with time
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
        recorded, diagnosis = self._recorded.get(key), diagnose(self._session, gang)
        told = recorded.status.last_event if recorded else None
        self._recorded[key] = self._object(gang, diagnosis, told)
        return self._recorded[key]

    def _report(self, gang: GangInfo) -> None:
        session, recorded, now = self._session, self._recorded.get(gang.key), self._session.now
        diagnosis = diagnose(session, gang)
        told = recorded.status.last_event if recorded else None
        is_brief = gang.waiting and now < gang.waiting_since + config.TELL_AFTER_SECONDS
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
                *(
                    gang.waiting_since + wait
                    for wait in (config.TELL_AFTER_SECONDS, config.STUCK_SECONDS)
                ),
                gang.state.pods.lost_at + config.SETTLE_SECONDS,
                now
                + (config.DIAGNOSE_AGAIN_SECONDS if diagnosis.reason else config.STUCK_SECONDS / 2),
            )
            self._timers.set(gang.key, min(moment for moment in moments if moment > now))

    def _number_the_queue(self) -> None:
        first = self._gangs.queue.first(POSITIONS)
        before, self._positions = self._positions, {g.key: n for n, g in enumerate(first, 1)}
        self._positions_at = math.inf
        self._starts.outdate()
        for key, _ in before.items() ^ self._positions.items():
            if (gang := self._gangs.infos.get(key)) and (recorded := self._recorded.get(key)):
                status = replace(recorded.status, position=self._position(key))
                self._put(gang, replace(recorded, status=status))

    def _position(self, key: GangKey) -> int | None:
        return self._positions.get(key) if key in self._gangs.queue.gangs else None

    def _put(self, gang: GangInfo, new: Gang) -> None:
        old, self._recorded[gang.key] = self._recorded.get(gang.key), new
        if old == new:
            return
        if old and old.spec.workload != new.spec.workload and new.spec.workload.kind != "Pod":
            self._session.operations.append(DeleteGang(old.namespace, old.spec))
        urgent = _promises(new) != (_promises(old) if old else ((), None))
        self._session.operations.append(PutGang(new, urgent))

    def _object(self, gang: GangInfo, diagnosis: Diagnosis, told: LastEvent | None) -> Gang:
        key, workload, run = gang.key, gang.workload, gang.state.run
        spec = Spec(
            workload=WorkloadReference(**workload._asdict()),
            size=gang.owner.size if gang.owner else gang.wanted,
            label=key.label,
            run=key.run,
            revision=key.revision,
        )
        domains = {
            gang.cache.fleet.label(host, run.topology_key) for host in hosts_of(gang.placed) if run
        }
        start = self._starts.by_gang.get(key) if key in self._gangs.queue.gangs else None
        is_unknown = start == math.inf and diagnosis.phase not in (Phase.STUCK, Phase.PROVISIONING)
        first_since = self._gangs.queue.first_since.get(key, math.inf)
        status = replace(
            to_status(gang, self._session.ledger.of(key), first_since, diagnosis.phase),
            message=diagnosis.message + (_NO_ESTIMATE if is_unknown else ""),
            domain=(domains.pop() or "") if len(domains) == 1 else "",
            position=self._position(key),
            expected_start=timestamp(start) if start and start < math.inf else None,
            accelerators=_accelerators(gang),
            time_limit=period(gang.spec.time_limit) if gang.spec.time_limit else "",
            last_event=told,
        )
        return Gang(namespace=key.namespace, spec=spec, status=status)


def _accelerators(gang: GangInfo) -> int:
    """Only the index knows what a bound pod's claims were given."""
    pods, total = gang.cache.fleet.pods, 0
    for rank in (*gang.placed, *gang.waiting):
        row = pods.rows.get(rank.pod.uid) if rank.pod else None
        total += (gang.footprint(rank) if row is None else pods.traits(row).footprint).accelerators
    return total


def _promises(gang: Gang) -> object:
    """What a new leader would act wrongly on, were it out of date."""
    return gang.status.reservations, gang.status.eviction
