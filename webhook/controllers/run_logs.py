"""Keeps the RunLogs, for one term of leading. Only their sizes are held in memory."""

import asyncio
import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from webhook.cluster.api import Api, ApiError, Object, if_installed
from webhook.cluster.faults import contained
from webhook.cluster.gangs import collection_path
from webhook.cluster.run_logs import (
    PLURAL,
    RunLog,
    from_object,
    read_run_logs,
    run_log_name,
    to_object,
)
from webhook.runs.pods import KEEP_SECONDS, PodRun, PodRuns
from webhook.runs.record import Run
from webhook.runs.recorder import Recorder
from webhook.runs.views import described
from webhook.scheduler.recent_use import RecentUse, accounts

log = logging.getLogger(__name__)

RETENTION_SECONDS = 90 * 86_400
MOST_BYTES = 64 * 2**20  # of all namespaces together. etcd's default quota is 32 times that.
RUNS_PER_LOG = 250  # about 15 kB, which each addition sends again
_RUNS_PER_WRITE = 125
_MOST_ROUNDS = 16  # of writes between two looks at the bounds
_MOST_DELETIONS = 20  # between two looks at the runs that have ended
_PAUSE_SECONDS = 2.0
_REST_SECONDS = 0.1  # after each write
_GIVE_UP_SECONDS = KEEP_SECONDS / 3  # on a namespace that refuses its RunLog
_SLICE_SECONDS = 0.002


class _Size(NamedTuple):
    size: int
    written: float


@dataclass(slots=True)
class _Namespace:
    recorder: Recorder
    logs: dict[int, _Size] = field(default_factory=dict)  # by number, oldest first
    number: int = 0  # of the one that grows
    pruned_until: float = -math.inf
    # Sent unchanged until it is known to be stored, which makes a second try harmless.
    batch: list[tuple[Run, list[PodRun]]] = field(default_factory=list)
    refused_since: float = math.inf


class RunLogs:
    def __init__(
        self,
        api: Api,
        pods: PodRuns,
        is_enabled: Callable[[str], bool],
        most_bytes: int = MOST_BYTES,
    ) -> None:
        self._api = api.lane()
        self._pods = pods
        self._is_enabled = is_enabled
        self._most_bytes = most_bytes
        self._namespaces: dict[str, _Namespace] = {}
        self._has_crd = True
        self._failures = 0
        self._writing = asyncio.Lock()
        self._is_ready = False
        self._rest_at = 0.0

    async def run(self, unwatched_since: float, on_past: Callable[[RecentUse], None]) -> None:
        """`on_past` is given all use before this call."""
        began_at = time.time()
        try:
            while not self._is_ready:
                try:
                    on_past(await self.take_over(unwatched_since, began_at))
                except ApiError as error:
                    self._warn("can't read the RunLogs yet", error)
                    await asyncio.sleep(_PAUSE_SECONDS * min(self._failures, 15))
            while True:
                await asyncio.sleep(_PAUSE_SECONDS)
                await self.flush(_REST_SECONDS)
                try:
                    await self.prune(time.time())
                except ApiError as error:
                    self._warn("can't delete an old RunLog yet", error)
        finally:
            self._pods.changed = None

    async def take_over(self, unwatched_since: float, now: float) -> RecentUse:
        self._pods.changed, self._namespaces, past = {}, {}, RecentUse()
        found = defaultdict[str, list[PodRun]](list)
        for pod in list(self._pods.by_uid.values()):
            self._pods.complete(pod)
            found[pod.traits.namespace].append(pod)
            await self._rest()

        async def finish(name: str) -> None:
            pods, known = found.pop(name, []), self._namespaces[name]
            pruned_until = max(known.pruned_until, now - RETENTION_SECONDS)
            recorder = known.recorder
            for _ in recorder.take_over(unwatched_since=unwatched_since, pruned_until=pruned_until):
                await self._rest()
            for run in recorder.not_stored_as_ended(pods):
                _charge(past, name, run, now)
                await self._rest()

        current = ""
        try:
            async for run_log in read_run_logs(self._api, None):
                if run_log.namespace != current:
                    if current:
                        await finish(current)
                    current = run_log.namespace
                    pruned_until = run_log.created if run_log.number else -math.inf
                    recorder = Recorder(found.get(current, ()))
                    self._namespaces[current] = _Namespace(recorder, pruned_until=pruned_until)
                for run in self._read(run_log):
                    _charge(past, current, run, now)
                await self._rest()
        except ApiError as error:
            if error.status != 404:
                raise
            self._has_crd = False
            log.warning(
                "the RunLog CRD is not installed, so runs are only logged: "
                "run `closeranks crds | kubectl apply -f -`"
            )
        if current:
            await finish(current)
        for name in [name for name in found if self._is_enabled(name)]:
            # With no CRD, nothing says which finished pods an earlier leader has logged.
            pruned_until = -math.inf if self._has_crd else unwatched_since
            self._namespaces[name] = _Namespace(Recorder(found[name]), pruned_until=pruned_until)
            await finish(name)
        self._is_ready = True
        return past

    async def flush(self, rest_seconds: float = 0) -> None:
        """Namespaces take turns, so that one's burst holds up no other's."""
        async with self._writing:
            failed = set[str]()
            for _ in range(_MOST_ROUNDS):
                if not (self._is_ready and (names := await self._due(failed))):
                    return
                for name in names:
                    failed.add(name)
                    with contained("can't record runs", name, ""):
                        if await self._store(name, self._namespaces[name]):
                            failed.remove(name)
                    await asyncio.sleep(rest_seconds)

    async def prune(self, now: float) -> None:
        """By size, the namespace that takes most loses its oldest."""
        for _ in range(_MOST_DELETIONS):
            if (victim := self._oldest_too_many(now)) is None:
                return
            name, known = victim
            number = next(iter(known.logs))
            # What still runs is first stored again.
            pods = (pod for pod in self._pods.by_uid.values() if 0 <= pod.saved_in <= number)
            running = [pod for pod in pods if pod.traits.namespace == name and not pod.outcome]
            for pod in running:
                known.recorder.note(pod)
            if running or known.number == number:
                known.number = max(known.number, number + 1)
                await self.flush(_REST_SECONDS)
                if known.batch or any(pod.saved_in <= number for pod in running):
                    return
            with if_installed():
                await self._api.delete(_path(name, number))
            del known.logs[number]
            await asyncio.sleep(_REST_SECONDS)

    def _oldest_too_many(self, now: float) -> tuple[str, _Namespace] | None:
        sizes = {}
        for name, known in self._namespaces.items():
            if known.logs and next(iter(known.logs.values())).written < now - RETENTION_SECONDS:
                return name, known
            sizes[name] = sum(each.size for each in known.logs.values())
        if sum(sizes.values()) <= self._most_bytes:
            return None
        name = max(sizes, key=sizes.__getitem__)
        return (name, self._namespaces[name]) if len(self._namespaces[name].logs) > 1 else None

    def _read(self, run_log: RunLog) -> Iterator[Run]:
        """Gives those that have ended."""
        known, spec = self._namespaces[run_log.namespace], run_log.spec
        known.number = run_log.number
        known.logs[known.number] = _Size(len(spec.data), spec.written.timestamp())
        try:
            runs = run_log.runs()
        except ValueError as error:
            fields = {"namespace": run_log.namespace, "object": run_log.name, "error": str(error)}
            log.warning("can't read a RunLog", extra=fields)
            return
        for run in runs:
            known.recorder.read(run, run_log.number)
        yield from (run for run in runs if run.outcome)

    async def _due(self, but: Iterable[str]) -> list[str]:
        changed, self._pods.changed = self._pods.changed or {}, {}
        for pod in sorted(changed.values(), key=lambda each: each.start):
            name = pod.traits.namespace
            if name not in self._namespaces and self._is_enabled(name):
                self._namespaces[name] = _Namespace(Recorder())
            if known := self._namespaces.get(name):
                self._pods.complete(pod)
                known.recorder.note(pod)
            await self._rest()
        waiting = (
            name for name, known in self._namespaces.items() if known.batch or known.recorder
        )
        return [name for name in waiting if name not in but]

    async def _store(self, name: str, known: _Namespace) -> bool:
        """Returns whether to go on with this namespace now."""
        known.batch = known.batch or known.recorder.take(_RUNS_PER_WRITE)
        runs, is_stored = [run for run, _ in known.batch], True
        try:
            await self._append(name, known, runs)
            known.refused_since = math.inf
        except ApiError as error:
            if error.status in (403, 404, 413, 422):
                known.refused_since = min(known.refused_since, time.monotonic())
            is_for_good = error.status == 404 or "being terminated" in error.message
            if not is_for_good:
                self._warn("can't write a RunLog yet", error, name)
                if time.monotonic() < known.refused_since + _GIVE_UP_SECONDS:
                    return False
            is_stored = False
        for run, pods in known.batch:
            for pod in pods:
                pod.saved_in = known.number
            if run.outcome:
                log.info("run", extra={"run": described(name, run), "stored": is_stored})
            await self._rest()
        known.batch = []
        return True

    async def _append(self, name: str, known: _Namespace, new: list[Run]) -> None:
        while True:
            stored: Object | None = None
            with if_installed():
                stored = await self._api.get(_path(name, known.number))
            earlier = _runs_of(stored) if stored else []
            runs = {run.id: run for run in (*(earlier or ()), *new)}
            if earlier is not None and len(runs) <= RUNS_PER_LOG:
                break
            known.number += 1
        obj = to_object(name, known.number, list(runs.values()), now := time.time())
        if stored:
            obj["metadata"]["resourceVersion"] = stored["metadata"]["resourceVersion"]
            await self._api.patch(_path(name, known.number), obj)
        else:
            await self._api.create(collection_path(PLURAL, name), obj)
        known.logs[known.number] = _Size(len(obj["spec"]["data"]), now)

    async def _rest(self) -> None:
        """Reviews get at least half of the time."""
        if time.perf_counter() >= self._rest_at:
            await asyncio.sleep(_SLICE_SECONDS)
            self._rest_at = time.perf_counter() + _SLICE_SECONDS

    def _warn(self, message: str, error: ApiError, namespace: str = "") -> None:
        self._failures += 1
        if self._failures.bit_count() == 1:
            log.warning(message, extra={"namespace": namespace, "error": str(error)})


def _path(namespace: str, number: int) -> str:
    return f"{collection_path(PLURAL, namespace)}/{run_log_name(number)}"


def _runs_of(stored: Object) -> list[Run] | None:
    """None for one that must be left as it is."""
    try:
        return run_log.runs() if (run_log := from_object(stored)) else None
    except ValueError:
        return None


def _charge(use: RecentUse, namespace: str, run: Run, until: float) -> None:
    for span in run.spans(-math.inf, until):
        for account in accounts(run.share, namespace, run.user, run.instance_type):
            use.add(account, *span)
