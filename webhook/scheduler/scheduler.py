"""The scheduler, for one term of leading. The cache and the time go in, and operations come out.

A step does three things, each for as long as `out_of_time` allows: it syncs the gangs that have
changed, it goes on with a cycle, and it reports.
"""

import math
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass

from webhook.scheduler.actions.requeue import resume_at
from webhook.scheduler.cache.cache import Cache, Changes
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.cycle import Cycle
from webhook.scheduler.forecast import Forecast
from webhook.scheduler.gangs import Gangs
from webhook.scheduler.operations import Evict, Operation, Release
from webhook.scheduler.queue import QueueOrder
from webhook.scheduler.recovery import restore
from webhook.scheduler.reporter import POSITIONS, Reporter
from webhook.scheduler.session import Session
from webhook.scheduler.status import Gang, Reason

RESERVE_AFTER_SECONDS = 300.0
_RELABEL_SECONDS = 2.0  # nodes are relabelled one at a time
_EVICTION_RETRY_SECONDS = 60.0
_LONGEST_RETRY_SECONDS = 30.0

# Gives a function that says when a slice of work, begun now, has taken long enough.
Timer = Callable[[], Callable[[], bool]]


@dataclass(frozen=True, slots=True)
class Options:
    reserve_after_seconds: float = RESERVE_AFTER_SECONDS
    queue_order: QueueOrder = "fair"
    held_keys: Callable[[], Collection[str]] = tuple  # levels whose nodes are being relabelled
    reports: bool = True  # Events on waits, and Gang objects


class Scheduler:
    def __init__(self, cache: Cache, options: Options, stored: Iterable[Gang], now: float) -> None:
        self.gangs = Gangs(cache, options.queue_order, options.held_keys)
        self._cache = cache
        self._options = options
        self._changes = cache.changes = Changes(dict.fromkeys(cache.gangs))
        self._session = Session(self.gangs, self._changes, options.reserve_after_seconds)
        self.reporter = Reporter(self._session)
        self._cycle: Cycle | None = None
        self._cycled: object = None  # what the last cycle saw
        self._outdated: dict[GangKey, None] = {}  # by a change that is seldom of consequence
        self._nodes_version = cache.fleet.table.version
        self._nodes_settle_at = math.inf
        self._pauses = self._current_pauses()
        self._stored, self._began_at = deque(stored), now  # what the last leader left
        self.gangs.found_running = {
            key for key, pods in cache.gangs.items() if any(p.is_bound for p in pods.values())
        }

    def resign(self) -> None:
        self._cache.changes = None

    @property
    def next_step_at(self) -> float:
        changes, table = self._changes, self._cache.fleet.table
        has_news = changes.gangs or changes.workloads or changes.quotas or changes.claims
        if (
            has_news
            or changes.supply
            or self._stored
            or self._outdated
            or self._cycle
            or self._cycle_is_due()
            or self._pauses != self._current_pauses()
        ):
            return 0
        if table.version != self._nodes_version:
            return 0
        reports_at = self.reporter.next_at if self._options.reports else math.inf
        session = self._session
        return min(session.timers.next_at, self._nodes_settle_at, resume_at(session), reports_at)

    @property
    def can_wait(self) -> bool:
        """Whether gangs are only gathering, or being bound, so that a step would change nothing."""
        if (
            self.gangs.queue.gangs
            or self.gangs.provisioning
            or self._cycle
            or self._outdated
            or self._stored
        ):
            return False
        return all(map(self._is_under_way, self._changes.gangs))

    def _is_under_way(self, key: GangKey) -> bool:
        gang, pods = self.gangs.infos.get(key), self._cache.gangs.get(key, {})
        if gang is None or not pods:
            return not pods
        has_gathered = len(pods) >= gang.wanted > len(gang.placed)
        return not has_gathered and not all(pod.is_bound for pod in pods.values())

    def step(self, now: float, timer: Timer = lambda: bool) -> list[Operation]:
        session = self._session
        session.now = now
        if self._stored and not self._take_over(timer()):
            return []
        self._notice_changes(now)
        if self._sync(self._changes.gangs, timer()):
            self._schedule(timer())
            out_of_time = timer()
            if self._options.reports:
                self.reporter.report(out_of_time, skip=self._changes.gangs)
            self._sync(self._outdated, out_of_time)
        operations, session.operations = session.operations, []
        return operations

    def waiting_since(self) -> Iterator[float]:
        """For each gang that has a pod at the gate."""
        return (gang.queued_at for gang in self.gangs.infos.values() if gang.waiting)

    def expected_start(self, key: GangKey) -> float:
        """For a caller that has turned reports off. Infinite if it can't be told."""
        forecast = Forecast(self._session, POSITIONS)
        for _ in forecast.run() if key in forecast.starts else ():
            if forecast.starts[key] < math.inf:
                break
        return forecast.starts.get(key, math.inf)

    def kinds_without_owner(self) -> set[str]:
        """Of the gangs that have been synced since this was last asked."""
        kinds, self.gangs.unknown_kinds = self.gangs.unknown_kinds, set()
        return kinds

    def release_failed(self, release: Release, error: str, now: float) -> None:
        state = self.gangs.states.get(release.pod.gang)
        assumed = state.assumed.get(release.pod.uid) if state else None
        if assumed and not assumed.landed:
            assumed.error = error
            assumed.retry_at = now + min(0.2 + (now - assumed.since) / 2, _LONGEST_RETRY_SECONDS)
            self._changes.gangs[release.pod.gang] = None

    def eviction_failed(self, eviction: Evict, error: str, now: float) -> None:
        key, ledger = eviction.gang, self.gangs.ledger
        if state := self.gangs.states.get(key):
            entries = ledger.of(key).items()
            ledger.update(key, {n: r for n, r in entries if r.reason is not Reason.REPLACEMENT})
            state.evicting, state.eviction_obstacle = frozenset(), error
            state.next_eviction = now + _EVICTION_RETRY_SECONDS
            self._changes.gangs[key] = None

    def _take_over(self, out_of_time: Callable[[], bool]) -> bool:
        """Returns whether it has ended. Nothing is decided until all reserved room is known."""
        while self._stored:
            state, entries = restore(self._stored.popleft(), self._cache, self._began_at)
            if state.key not in self.gangs.states or entries:
                self.gangs.add(state)
                self.gangs.ledger.put(state.key, entries)
                self._changes.gangs[state.key] = None
            if out_of_time():
                break
        return not self._stored

    def _notice_changes(self, now: float) -> None:
        changes, gangs, table = self._changes, self.gangs, self._cache.fleet.table
        changes.gangs.update(dict.fromkeys(self._session.timers.due(now)))
        if changes.workloads:
            self._cycled = None  # one may be due to be resumed
            changes.gangs.update(
                {key: None for u in changes.workloads for key in gangs.of_workload(u)}
            )
            changes.gangs.update(dict.fromkeys(gangs.ownerless))
            changes.workloads.clear()
        while changes.quotas:
            changes.gangs.update(dict.fromkeys(gangs.short.get(changes.quotas.pop(), ())))
        if changes.supply:
            changes.supply, self._cycled = False, None
            changes.gangs.update(
                {key: None for key, g in gangs.provisioning.items() if g.state.ordered}
            )
        if changes.claims:
            changes.claims = False
            waiting = (gang for gang in gangs.infos.values() if gang.waiting)
            claiming = (gang.key for gang in waiting if gang.has_claims)
            self._outdated.update(dict.fromkeys(claiming))
        if table.version != self._nodes_version:
            self._nodes_version = table.version
            self._nodes_settle_at = min(self._nodes_settle_at, now + _RELABEL_SECONDS)
            changes.gangs.update(dict.fromkeys(self._session.unsettled))
        if now >= self._nodes_settle_at or self._pauses != self._current_pauses():
            self._nodes_settle_at, self._pauses = math.inf, self._current_pauses()
            self._outdated.update(dict.fromkeys(gangs.infos))
        if now >= resume_at(self._session):
            self._cycled = None

    def _sync(self, keys: dict[GangKey, None], out_of_time: Callable[[], bool]) -> bool:
        """Returns whether none is left."""
        session = self._session
        while keys:
            del keys[key := next(iter(keys))]
            with session.guarding(key):
                session.sync(key)
            if (
                key in self.gangs.queue.gangs
                or key in self.gangs.short.get(key.namespace, ())
                or key in session.unsettled
                or key in self.gangs.provisioning
                or session.holds
                or self._cache.owners.requeued
            ):
                self._cycled = None
            if out_of_time():
                break
        return not keys

    def _schedule(self, out_of_time: Callable[[], bool]) -> None:
        fleet, session = self._cache.fleet, self._session
        if self._cycle and (fleet.stale or self._cycle.version != fleet.table.version):
            self._cycle = None
        if self._cycle is None and self._cycle_is_due():
            self._cycle, self._cycled = Cycle(session), self._room_version()
        if self._cycle and self._cycle.run(out_of_time):
            self._cycle = None
        if self._cycle is None:
            # Only now is it known that they have to wait.
            if self._options.reports:
                self.reporter.note(session.synced)
            session.synced.clear()

    def _cycle_is_due(self) -> bool:
        session = self._session
        has_work = self.gangs.queue.gangs or session.unsettled or self._cache.owners.requeued
        is_current = not self._cache.fleet.stale
        return (
            bool(has_work or self.gangs.short or session.resumed_at or session.holds)
            and is_current
            and self._cycled != self._room_version()
        )

    def _room_version(self) -> object:
        table = self._cache.fleet.table
        return table.version, table.cursor, self.gangs.ledger.version

    def _current_pauses(self) -> object:
        return self._cache.fleet.stale, self._cache.has_autoscaler, self._options.held_keys()
