"""Carries out the scheduler's operations, for one term of leading."""

import asyncio
import logging
import time
from collections.abc import Callable

from webhook.cluster.api import Api, ApiError
from webhook.cluster.events import post_event
from webhook.controllers.evicting import budget_in_the_way, evict, remove_unreachable, set_suspended
from webhook.controllers.gangs import GangObjects
from webhook.controllers.provisioning.controller import Provisioner
from webhook.controllers.releasing import release_patch, ungate
from webhook.scheduler.operations import Annotate, Event, Evict, EvictPod, Release, Resume
from webhook.scheduler.scheduler import Scheduler

log = logging.getLogger(__name__)

_MOVES_AT_ONCE = 16
_REPORTS_AT_ONCE = 4
_MOST_QUEUED = 10_000  # Events and annotations, while the API server takes none
_ATTEMPTS = 6

_Move = Release | Evict | EvictPod | Resume
_Report = Annotate | Event


class Writer:
    """Pods never wait behind Events. `may_write` is asked right before each call."""

    def __init__(
        self,
        api: Api,
        scheduler: Scheduler,
        gangs: GangObjects,
        provisioner: Provisioner,
        may_write: Callable[[], bool],
        wake: Callable[[], None],
    ) -> None:
        self._api = api.lane()
        self._scheduler = scheduler
        self._gangs = gangs
        self._provisioner = provisioner
        self._may_write = may_write
        self._wake = wake
        self._moves: asyncio.Queue[_Move] = asyncio.Queue()
        self._reports: asyncio.Queue[tuple[_Report, int]] = asyncio.Queue()

    def put(self, operation: _Move | _Report, attempt: int = 1) -> None:
        if isinstance(operation, _Move):
            self._moves.put_nowait(operation)
            return
        if isinstance(operation, Event) and attempt == 1:
            subject = {"namespace": operation.namespace, "kind": operation.regarding.kind}
            fields = {"object": operation.regarding.name, "reason": operation.reason}
            log.info("gang", extra={**subject, **fields, "detail": operation.message})
        if self._reports.qsize() < _MOST_QUEUED:
            self._reports.put_nowait((operation, attempt))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(_MOVES_AT_ONCE):
                tasks.create_task(self._make_moves())
            for _ in range(_REPORTS_AT_ONCE):
                tasks.create_task(self._send_reports())

    async def flush(self) -> None:
        await self._moves.join()
        await self._reports.join()

    async def _make_moves(self) -> None:
        while True:
            move = await self._moves.get()
            try:
                if self._may_write():
                    await self._move(move)
            finally:
                self._moves.task_done()

    async def _move(self, move: _Move) -> None:
        if isinstance(move, Release):
            await self._release(move)
        elif isinstance(move, Resume):
            await self._resume(move)
        elif isinstance(move, EvictPod):
            await self._evict_pod(move.event)
        elif error := await self._evict(move):
            self._scheduler.eviction_failed(move, error, time.time())
            self._wake()

    async def _release(self, release: Release) -> None:
        pod = release.pod
        try:
            if release.vacates and release.assignment:
                await self._provisioner.vacate(release.assignment.host)
            await ungate(self._api, pod.gang.namespace, pod.name, release_patch(release))
        except ApiError as error:
            fields = {"namespace": pod.gang.namespace, "pod": pod.name}
            log.warning("can't release a pod yet", extra={**fields, "error": str(error)})
            self._scheduler.release_failed(release, error.message, time.time())
            self._wake()

    async def _resume(self, resume: Resume) -> None:
        """The scheduler asks again for as long as it is suspended."""
        try:
            await set_suspended(self._api, resume.owner, False)
        except ApiError as error:
            fields = {"namespace": resume.owner.namespace, "object": resume.owner.reference.name}
            log.warning("can't resume a workload yet", extra={**fields, "error": str(error)})

    async def _evict_pod(self, event: Event) -> None:
        """If this fails, the gang that it was to help goes on waiting, and is tried again."""
        try:
            await evict(self._api, event.namespace, event.regarding)
            self.put(event)
        except ApiError as error:
            fields = {"namespace": event.namespace, "pod": event.regarding.name}
            log.warning("can't evict a pod", extra={**fields, "error": str(error)})

    async def _send_reports(self) -> None:
        while True:
            report, attempt = await self._reports.get()
            try:
                if self._may_write() and not await self._send(report) and attempt < _ATTEMPTS:
                    asyncio.get_running_loop().call_later(2**attempt, self.put, report, attempt + 1)
            finally:
                self._reports.task_done()

    async def _send(self, report: _Report) -> bool:
        """False if it is worth trying again."""
        return await (self._post(report) if isinstance(report, Event) else self._annotate(report))

    async def _post(self, event: Event) -> bool:
        regarding = dict(zip(("apiVersion", "kind", "name", "uid"), event.regarding, strict=True))
        regarding["namespace"] = event.namespace
        return await post_event(
            self._api,
            regarding,
            reason=event.reason,
            message=event.message,
            warning=event.warning,
        )

    async def _annotate(self, operation: Annotate) -> bool:
        owner = operation.owner
        metadata = {"uid": owner.reference.uid, "annotations": dict(operation.annotations)}
        path = f"{owner.kind.url(owner.namespace)}/{owner.reference.name}"
        try:
            await self._api.patch(path, {"metadata": metadata})
        except ApiError as error:
            if error.status != 404:
                log.warning("can't annotate a workload", extra={"path": path, "error": str(error)})
            return 400 <= error.status < 429
        return True

    async def _evict(self, eviction: Evict) -> str | None:
        """Returns what stopped it."""
        reachable = [pod for pod in eviction.pods if pod not in eviction.unreachable]
        try:
            if reachable and (reason := await budget_in_the_way(self._api, reachable)):
                return reason
            # A successor must know whose the room is, and where these pods were to go.
            if eviction.preemptor:
                claim = self._scheduler.reporter.record(eviction.preemptor)
                if not (claim and claim.status.preempting):
                    return "its room is no longer needed"
                await self._gangs.write(claim)
            if record := self._scheduler.reporter.record(eviction.gang):
                await self._gangs.write(record)
            self.put(eviction.event)
            if eviction.suspend:
                await set_suspended(self._api, eviction.suspend, True)
            for pod in () if eviction.suspend else reachable:
                await evict(self._api, pod.gang.namespace, pod.reference)
            for pod in eviction.unreachable:
                await remove_unreachable(self._api, pod)
        except ApiError as error:
            return f"an eviction failed: {error.message.rstrip('.')}"
        return None
