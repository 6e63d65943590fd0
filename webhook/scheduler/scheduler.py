"""The scheduler, for one term of leading. The cache and the time go in, and operations come out.

A step does three things, each for as long as `out_of_time` allows: it syncs the gangs that have
changed, it goes on with a cycle, and it reports. If the cycle uses up its time, the next step
reports in its place, so that a review never waits for the longest pieces of both.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator

from webhook.policy.shares import Share
from webhook.scheduler import config
from webhook.scheduler.actions.requeue import requeue
from webhook.scheduler.cache.cache import Cache, Changes
from webhook.scheduler.cache.controls import Control
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.config import Options
from webhook.scheduler.cycle import Cycle
from webhook.scheduler.forecast.starts import Forecast
from webhook.scheduler.gang.gangs import Gangs
from webhook.scheduler.gang.info import GangInfo
from webhook.scheduler.gang.record import from_gang, key_of
from webhook.scheduler.operations import Evict, EvictionFailure, Nominate, Operation, Release
from webhook.scheduler.reporter import POSITIONS, Reporter
from webhook.scheduler.session import Session
from webhook.scheduler.shares.usage import ShareUsage
from webhook.scheduler.status import Gang
from webhook.scheduler.what_if.outlook import Outlook
from webhook.scheduler.what_if.probe import Probe

# Gives a function that says when a slice of work, begun now, has taken long enough.
Timer = Callable[[], Callable[[], bool]]


class Scheduler:
    def __init__(self, cache: Cache, options: Options, stored: Iterable[Gang], now: float) -> None:
        self.gangs = Gangs(cache, options)
        self.has_taken_over = False  # and has read every gang once
        self._cache = cache
        self._options = options
        self._changes = cache.changes = Changes(dict.fromkeys(cache.gangs))
        self._session = Session(self.gangs, self._changes)
        self.reporter = Reporter(self._session)
        self._cycle: Cycle | None = None
        self._cycled_on: object = None  # the room that the last cycle saw
        self._has_news = True  # other than of room, since the last cycle began
        self._has_only_scheduled = False  # in the last step, for lack of time
        self._outdated: dict[GangKey, None] = {}  # by a change that is seldom of consequence
        self._nodes_version = cache.fleet.table.version
        self._nodes_settle_at = math.inf
        self._review_at = math.inf  # of the gangs whose level is only the default's
        self._pauses = self._current_pauses()
        self._shares: tuple[Share, ...] = ()
        self._stored, self._began_at = deque(stored), now  # what the last leader left
        self._look_at_nodes(now)

    def resign(self) -> None:
        self._cache.changes = None
        if self.gangs.teams:
            self.gangs.teams.bound.close(self._session.now)

    @property
    def next_step_at(self) -> float:
        changes, table = self._changes, self._cache.fleet.table
        has_news = changes.gangs or changes.workloads or changes.quotas or changes.claims
        if (
            has_news
            or changes.supply
            or changes.movable
            or self._has_shares_to_count()
            or self._stored
            or self._outdated
            or self._session.synced
            or self._cycle
            or self._cycle_is_due()
            or self._pauses != self._current_pauses()
        ):
            return 0
        if table.version != self._nodes_version:
            return 0
        reports_at = self.reporter.next_at if self._options.reports else math.inf
        resume_at = self._session.evictions.resume_at
        if not self._cache.fleet.stale:
            resume_at = min(resume_at, self._session.vacate_at)
        return min(
            self.gangs.timers.next_at, self._nodes_settle_at, self._review_at, resume_at, reports_at
        )

    @property
    def can_wait(self) -> bool:
        """Whether gangs are only gathering, or being bound, so that a step would change nothing."""
        if (
            self.gangs.queue.gangs
            or self.gangs.provisioning
            or self.gangs.evictions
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
        has_counted = self._count_shares(timer())
        if has_counted and self._sync(self._changes.gangs, timer()):
            self.has_taken_over = True
            if self._has_only_scheduled:
                self._has_only_scheduled = False
            else:
                self._schedule(out_of_time := timer())
                self._has_only_scheduled = out_of_time()
            if not self._has_only_scheduled:
                self._report(timer())
        operations, session.operations = session.operations, []
        return _without_outdated_nominations(operations)

    def waiting_since(self) -> Iterator[float]:
        """For each gang that has a pod at the gate."""
        return (gang.queued_at for gang in self.gangs.infos.values() if gang.waiting)

    def shares(self) -> list[ShareUsage] | None:
        """None until this leader has counted them."""
        if self._stored or self._cache.shares() != self._shares:
            return None
        if (teams := self.gangs.teams) is None:
            return []
        return teams.usage() if teams.has_counted else None

    def expected_start(self, key: GangKey) -> float:
        """For a caller that has turned reports off. Infinite if it can't be told."""
        forecast = Forecast(self._session, POSITIONS)
        for _ in forecast.run() if key in forecast.starts else ():
            if forecast.starts[key] < math.inf:
                break
        return forecast.starts.get(key, math.inf)

    def outlook(self, probe: Probe, now: float) -> Outlook:
        self._session.now = now
        return Outlook(self._session, probe, now)

    def kinds_without_owner(self) -> set[str]:
        """Of the gangs that have been synced since this was last asked."""
        kinds, self.gangs.unknown_kinds = self.gangs.unknown_kinds, set()
        return kinds

    def requeue(self, gangs: list[GangInfo], control: Control, now: float) -> str | None:
        """Returns why not."""
        self._session.now = now
        current = list(filter(None, (self._session.sync(gang.key) for gang in gangs)))
        self._session.sync_later(*(gang.key for gang in gangs))
        return requeue(self._session, current, control)

    def why_it_is_not_evicted(self, key: GangKey) -> str:
        return self._session.attempt(key).why_it_is_not_evicted if key in self.gangs.states else ""

    def why_stopped(self, pod: str) -> str:
        return eviction.reason.value if (eviction := self.gangs.evicted.get(pod)) else ""

    def release_failed(self, release: Release, error: str, is_denied: bool, now: float) -> None:
        if (key := release.pod.gang) in self.gangs.states:
            self.gangs.assumed(key).fail(release.pod.uid, error, is_denied, now)
            self._session.sync_later(key)

    def is_wanted(self, evict: Evict) -> bool:
        return self._session.evictions.is_wanted(evict)

    def records(self, evict: Evict) -> list[Gang]:
        """The Gangs to store before it is sent, as they are now. None if it isn't wanted now."""
        evictions, key = self._session.evictions, evict.beneficiary
        if not self.is_wanted(evict):
            return []
        keys = dict.fromkeys([key, *evictions.gangs_of(self.gangs.evictions[key])])
        return list(filter(None, map(self.reporter.record, keys)))

    def evicted(self, evict: Evict, failure: EvictionFailure | None, now: float) -> None:
        session, key = self._session, evict.beneficiary
        session.sync_later(key, *session.evictions.gangs_of(self.gangs.evictions.get(key)))
        session.evictions.finish(evict, failure, now)
        if failure and key in self.gangs.states:
            attempt = session.attempt(key)
            attempt.why_it_is_not_evicted = failure.error
            attempt.preempt_again_at = now if failure.is_denied else now + config.RESEND_SECONDS
            attempt.evict_again_at = attempt.preempt_again_at

    def _take_over(self, out_of_time: Callable[[], bool]) -> bool:
        """Returns whether it has ended. Nothing is decided until all reserved room is known."""
        while self._stored:
            stored = self._stored.popleft()
            with self._session.guarding(key_of(stored)):
                self._restore(stored)
            if out_of_time():
                break
        return not self._stored

    def _restore(self, stored: Gang) -> None:
        state, entries, first_since = from_gang(stored, self._cache, self._began_at)
        if (key := state.key) not in self.gangs.states or entries:
            self.gangs.restore(state)
            self.gangs.ledger.put(key, entries)
            self._session.recorded[key] = stored
            self._session.sync_later(key)
            if first_since < math.inf:
                self.gangs.queue.first_since[key] = first_since

    def _notice_changes(self, now: float) -> None:
        changes, gangs, table = self._changes, self.gangs, self._cache.fleet.table
        changes.gangs.update(dict.fromkeys(gangs.timers.due(now)))
        if changes.workloads:
            self._has_news = True  # one may be due to be resumed
            changes.gangs.update(
                {key: None for u in changes.workloads for key in gangs.of_workload(u)}
            )
            changes.gangs.update(dict.fromkeys(gangs.ownerless))
            changes.workloads.clear()
        if changes.movable:
            gangs.movable.forget(changes.movable)
            changes.movable.clear()
            self._look_at_nodes(now + config.VACATE_AGAIN_SECONDS)
            self._has_news = True
        while changes.quotas:
            changes.gangs.update(dict.fromkeys(gangs.incomplete.get(changes.quotas.pop(), ())))
        if changes.supply:
            changes.supply, self._has_news = False, True
            changes.gangs.update(
                {key: None for key, g in gangs.provisioning.items() if g.state.node_requests.open}
            )
        if changes.claims:
            changes.claims = False
            waiting = (gang for gang in gangs.infos.values() if gang.waiting)
            claiming = (gang.key for gang in waiting if gang.has_claims)
            self._outdated.update(dict.fromkeys(claiming))
        if table.version != self._nodes_version:
            self._nodes_version = table.version
            self._look_at_nodes(now + config.RELABEL_SECONDS)
            self._nodes_settle_at = min(self._nodes_settle_at, now + config.RELABEL_SECONDS)
            changes.gangs.update(dict.fromkeys(self._session.to_repair))
        if now >= self._nodes_settle_at or self._pauses != self._current_pauses():
            self._nodes_settle_at, self._pauses = math.inf, self._current_pauses()
            self._outdated.update(dict.fromkeys(gangs.infos))
        if now >= self._review_at:
            self._review_at = math.inf
            queued = (each.gang for each in gangs.queue.gangs.values())
            self._outdated.update({each.key: None for each in queued if each.spec.level_is_default})
        if self._review_at == math.inf and gangs.queue.gangs and gangs.eventual_room.is_limited:
            self._review_at = now + config.REVIEW_SECONDS
        if now >= self._session.evictions.resume_at:
            self._has_news = True

    def _look_at_nodes(self, moment: float) -> None:
        session, fleet = self._session, self._cache.fleet
        if session.first_seen or fleet.windows or len(fleet.health.slots):
            session.vacate_at = min(session.vacate_at, moment)

    def _has_shares_to_count(self) -> bool:
        teams, is_edited = self.gangs.teams, self._cache.shares() is not self._shares
        return is_edited or bool(self._changes.namespaces or (teams and teams.bound.is_behind))

    def _count_shares(self, out_of_time: Callable[[], bool]) -> bool:
        """Returns whether every bound pod is counted in its share."""
        gangs, changes, now = self.gangs, self._changes, self._session.now
        earlier, self._shares = self._shares, self._cache.shares()
        if earlier is not self._shares and earlier != self._shares:
            gangs.follow_shares(now)
            changes.gangs.update(dict.fromkeys(gangs.infos))
            self._cycle = None
        namespaces, changes.namespaces = changes.namespaces, set()
        if gangs.teams is None:
            return True
        if namespaces:
            gangs.teams.bound.outdate(
                self._cache.fleet.pods.matching(namespaces.__contains__, bool)
            )
            changes.gangs.update({key: None for key in gangs.infos if key.namespace in namespaces})
        self._has_news |= gangs.teams.bound.is_behind
        return gangs.teams.catch_up(now, out_of_time)

    def _sync(self, keys: dict[GangKey, None], out_of_time: Callable[[], bool]) -> bool:
        """Returns whether none is left."""
        session = self._session
        while keys:
            del keys[key := next(iter(keys))]
            with session.guarding(key):
                session.sync(key)
            if (
                key in self.gangs.queue.gangs
                or key in self.gangs.incomplete.get(key.namespace, ())
                or key in session.to_repair
                or key in self.gangs.provisioning
                or key in session.overrunning
                or self._cache.fleet.pods.detached
                or self._cache.owners.requeued
            ):
                self._has_news = True
            if out_of_time():
                break
        return not keys

    def _schedule(self, out_of_time: Callable[[], bool]) -> None:
        fleet, session = self._cache.fleet, self._session
        if self._cycle and (fleet.stale or self._cycle.version != fleet.table.version):
            self._cycle = None
        if self._cycle is None and self._cycle_is_due():
            self._cycle, self._cycled_on = Cycle(session), self._room_version()
            self._has_news = False
        has_news = self._cycle or session.synced
        if self._cycle and self._cycle.run(out_of_time):
            self._cycle = None
        if has_news and self._cycle is None:
            # Only now is it known that they have to wait.
            if self._options.reports:
                self.reporter.note(session.synced)
            session.synced.clear()

    def _report(self, out_of_time: Callable[[], bool]) -> None:
        if self._options.reports:
            self.reporter.report(out_of_time, skip=self._changes.gangs)
        self._sync(self._outdated, out_of_time)

    def _cycle_is_due(self) -> bool:
        session, gangs = self._session, self.gangs
        has_work = (
            gangs.queue.gangs
            or gangs.incomplete
            or session.to_repair
            or session.overrunning
            or gangs.moves
            or self._cache.fleet.pods.detached
            or self._cache.owners.requeued
            or session.evictions.resume_at < math.inf
        )
        is_new = self._has_news or self._cycled_on != self._room_version()
        is_due = (has_work and is_new) or session.now >= session.vacate_at
        return bool(is_due) and not self._cache.fleet.stale

    def _room_version(self) -> object:
        table = self._cache.fleet.table
        return table.version, table.cursor, self.gangs.ledger.version

    def _current_pauses(self) -> object:
        return self._cache.fleet.stale, self._cache.has_autoscaler, self._options.held_keys()


def _without_outdated_nominations(operations: list[Operation]) -> list[Operation]:
    """Writes that are sent together may land in any order."""
    last = {each.pod.uid: each for each in operations if isinstance(each, Nominate)}
    return [op for op in operations if not isinstance(op, Nominate) or last[op.pod.uid] is op]
