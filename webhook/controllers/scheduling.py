"""Runs the scheduler for as long as this replica leads."""

import asyncio
import gc
import logging
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from webhook.cluster.api import Api
from webhook.cluster.lease import Election
from webhook.controllers.controls import Controls
from webhook.controllers.fit_queries import FitQueries
from webhook.controllers.gangs import GangObjects
from webhook.controllers.informers import Informers
from webhook.controllers.max_runtime import MaxRuntimes
from webhook.controllers.provisioning.controller import Provisioner
from webhook.controllers.provisioning.objects import PlaceholderSettings
from webhook.controllers.run_logs import RunLogs
from webhook.controllers.writer import Writer
from webhook.scheduler.config import Options
from webhook.scheduler.operations import (
    DeleteGang,
    Fault,
    Operation,
    PutGang,
    RequestNodes,
    Started,
    WithdrawNodeRequest,
)
from webhook.scheduler.scheduler import Scheduler
from webhook.scheduler.shares.usage import ShareUsage

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.1  # leading begins and ends by the clock, with no event
_SLICE_SECONDS = 0.002  # a step has three, and reviews wait while it runs
_SHORTEST_REST_SECONDS = 0.002
_COLLECT_AFTER_SECONDS = 0.05  # of steps, which make some ten thousand objects in that time
_HANDOVER_SECONDS = 2


def time_slice(clock: Callable[[], float] = time.perf_counter) -> Callable[[], bool]:
    ends_at = clock() + _SLICE_SECONDS
    return lambda: clock() >= ends_at


class YoungObjects:
    """Python collects them once more have been made than freed. The scheduler replaces its objects
    one for one, so they would pile up, and then take tens of milliseconds to walk."""

    def __init__(self) -> None:
        self._seconds = 0.0

    def collect_after(self, step_seconds: float) -> None:
        self._seconds += step_seconds
        if self._seconds >= _COLLECT_AFTER_SECONDS:
            self._seconds = 0
            # A full collection that is nearly due would else fall inside a step, and add to it.
            gc.collect(2 if gc.get_count()[2] >= gc.get_threshold()[2] // 2 else 1)


async def _apart(work: Awaitable[None]) -> None:
    """For work that gangs can start without."""
    try:
        await work
    except Exception:
        log.exception("a controller failed, and is off until the next change of leader")


class Scheduling:
    def __init__(
        self,
        api: Api,
        informers: Informers,
        gangs: GangObjects,
        election: Election,
        options: Options,
        placeholders: PlaceholderSettings,
        on_start: Callable[[Started], None],
    ) -> None:
        self._api = api
        self._informers = informers
        self._gangs = gangs
        self._election = election
        self._options = options
        self._placeholders = placeholders
        self._on_start = on_start
        self._scheduler: Scheduler | None = None
        self._writer: Writer | None = None
        self._run_logs: RunLogs | None = None
        self._stopping = False
        self._stepped_at = 0.0
        self._young = YoungObjects()

    def waiting_since(self) -> list[float]:
        """For each gang that has a pod at the gate. Only the leader counts them."""
        return list(self._scheduler.waiting_since()) if self._scheduler else []

    def shares(self) -> list[ShareUsage] | None:
        """Only the leader counts them."""
        return self._scheduler.shares() if self._scheduler else None

    async def run(self) -> None:
        while True:
            if self._election.is_leader:
                try:
                    await self._lead(self._election.term)
                except Exception:
                    log.exception("the scheduler failed, and starts afresh")
                    await asyncio.sleep(1)
            await asyncio.sleep(_IDLE_SECONDS)

    async def hand_over(self) -> None:
        """Finishes the writes that have begun, so that a successor finds no gang half out."""
        self._stopping = True
        if self._writer and self._run_logs:
            with suppress(TimeoutError):
                async with asyncio.timeout(_HANDOVER_SECONDS):
                    await asyncio.gather(
                        self._writer.flush(), self._gangs.flush(), self._run_logs.flush()
                    )
        await self._election.resign()

    async def _lead(self, term: int) -> None:
        def is_leading() -> bool:
            return self._election.is_leader and self._election.term == term

        cache, changed = self._informers.cache, self._informers.changed
        scheduler = Scheduler(cache, self._options, self._gangs.stored(), time.time())
        provisioner = Provisioner(self._api, cache, self._placeholders, changed.set)
        context, pod_runs = self._informers.context, self._informers.pod_runs
        writer = Writer(
            self._api, scheduler, self._gangs, provisioner, context, is_leading, changed.set
        )
        pod_runs.why_stopped = scheduler.why_stopped
        run_logs = RunLogs(self._api, pod_runs, cache.is_enabled)
        self._scheduler, self._writer, self._run_logs = scheduler, writer, run_logs
        try:
            async with asyncio.TaskGroup() as tasks:
                extras = (
                    run_logs.run(self._election.last_led_at, scheduler.gangs.recent_use.include),
                    Controls(self._api, scheduler, writer.put).run(),
                    FitQueries(self._api, scheduler, context).run(),
                    self._informers.bound_elsewhere.put_right(self._api.lane()),
                    writer.pending_pods.run(),
                    MaxRuntimes(self._api, context, pod_runs, writer.put).run(),
                )
                parts = writer.run(), provisioner.run(), *map(_apart, extras)
                running = [tasks.create_task(part) for part in parts]
                while is_leading():
                    changed.clear()
                    if (due_in := self._due_at(scheduler) - time.time()) <= 0:
                        await self._step(scheduler, writer, provisioner)
                        continue
                    with suppress(TimeoutError):
                        async with asyncio.timeout(min(due_in, _IDLE_SECONDS)):
                            await changed.wait()
                for task in running:
                    task.cancel()
        finally:
            self._scheduler = self._writer = self._run_logs = None
            pod_runs.why_stopped = lambda uid: ""
            self._gangs.clear()
            scheduler.resign()

    def _due_at(self, scheduler: Scheduler) -> float:
        """News that releases nothing is taken in batches, which leaves a start more of the CPU."""
        if self._stopping:
            return math.inf
        not_before = self._stepped_at + _IDLE_SECONDS if scheduler.can_wait else 0
        return max(scheduler.next_step_at, not_before)

    async def _step(self, scheduler: Scheduler, writer: Writer, provisioner: Provisioner) -> None:
        """It then rests for as long, which leaves reviews and watches half of the time."""
        self._informers.check_freshness()
        began, self._stepped_at = time.perf_counter(), time.time()
        for operation in scheduler.step(self._stepped_at, time_slice):
            self._carry_out(operation, writer, provisioner)
        for resource in scheduler.kinds_without_owner():
            self._informers.workloads.look_again(resource)
        await asyncio.sleep(max(seconds := time.perf_counter() - began, _SHORTEST_REST_SECONDS))
        self._young.collect_after(seconds)
        await asyncio.sleep(0)

    def _carry_out(self, operation: Operation, writer: Writer, provisioner: Provisioner) -> None:
        match operation:
            case PutGang(gang, urgent):
                self._gangs.put(gang, urgent=urgent)
            case DeleteGang(namespace, spec):
                self._gangs.delete(namespace, spec)
            case RequestNodes(request):
                provisioner.put(request)
            case WithdrawNodeRequest(name):
                provisioner.withdraw(name)
            case Started():
                self._on_start(operation)
            case Fault(key, error):
                log.error(
                    "left a gang to kube-scheduler after a fault",
                    exc_info=error,
                    extra=key._asdict(),
                )
            case _:
                writer.put(operation)
