"""Carries out the scheduler's operations, for one term of leading."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress

from webhook.admission.context import Context
from webhook.cluster.api import Api, ApiError
from webhook.cluster.events import post_event
from webhook.cluster.faults import contained
from webhook.controllers.evicting import attach, is_denial, over_budget, resume, stop_victim
from webhook.controllers.gangs import GangObjects
from webhook.controllers.pending_pods import PendingPods
from webhook.controllers.provisioning.controller import Provisioner
from webhook.controllers.releasing import nominate, release_patch, ungate
from webhook.scheduler.operations import (
    Annotate,
    Attach,
    Event,
    Evict,
    EvictionFailure,
    Nominate,
    Release,
    Resume,
)
from webhook.scheduler.scheduler import Scheduler
from webhook.scheduler.status import EvictionReason

log = logging.getLogger(__name__)

_WRITES_AT_ONCE = 16
_REPORTS_AT_ONCE = 4
_MOST_QUEUED = 10_000  # Events and annotations, while the API server takes none
_ATTEMPTS = 6
_WATCH_SECONDS = 0.5  # for every replica to see the eviction, before it admits a replacement

_Write = Release | Evict | Nominate | Resume | Attach
_Report = Annotate | Event


class Writer:
    """Pods never wait behind Events. `may_write` is asked right before each call."""

    def __init__(
        self,
        api: Api,
        scheduler: Scheduler,
        gangs: GangObjects,
        provisioner: Provisioner,
        context: Context,
        may_write: Callable[[], bool],
        wake: Callable[[], None],
    ) -> None:
        self.pending_pods = PendingPods(api, context, self.put)
        self._api = api.lane()
        self._scheduler = scheduler
        self._gangs = gangs
        self._provisioner = provisioner
        self._may_write = may_write
        self._wake = wake
        self._writes: asyncio.Queue[_Write] = asyncio.Queue()
        self._reports: asyncio.Queue[tuple[_Report, int]] = asyncio.Queue()

    def put(self, operation: _Write | _Report, attempt: int = 1) -> None:
        if isinstance(operation, _Write):
            self._writes.put_nowait(operation)
            return
        if isinstance(operation, Event) and attempt == 1:
            subject = {"namespace": operation.namespace, "kind": operation.regarding.kind}
            fields = {"object": operation.regarding.name, "reason": operation.reason}
            log.info("gang", extra={**subject, **fields, "detail": operation.message})
        if self._reports.qsize() < _MOST_QUEUED:
            self._reports.put_nowait((operation, attempt))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(_WRITES_AT_ONCE):
                tasks.create_task(self._make_writes())
            for _ in range(_REPORTS_AT_ONCE):
                tasks.create_task(self._send_reports())

    async def flush(self) -> None:
        await self._writes.join()
        await self._reports.join()

    async def _make_writes(self) -> None:
        while True:
            write = await self._writes.get()
            try:
                with contained("can't carry out a decision", *_subject(write).values()):
                    if self._may_write():
                        await self._write(write)
            finally:
                self._writes.task_done()

    async def _write(self, write: _Write) -> None:
        if isinstance(write, Release):
            await self._release(write)
        elif isinstance(write, Evict):
            failure = EvictionFailure("closeranks met a bug, and its log has more", is_denied=True)
            try:
                self._scheduler.evicted(write, await self._evict(write), time.time())
            except Exception:
                self._scheduler.evicted(write, failure, time.time())
                raise
            finally:
                self._wake()
        else:
            await self._try(write)

    async def _release(self, release: Release) -> None:
        pod, host = release.pod, release.assignment.host if release.assignment else ""
        try:
            if release.vacates and host:
                await self._provisioner.vacate(host)
            if nomination := release.nomination:
                await nominate(self._api, pod, nomination.host)
            patch = release_patch(release, self._scheduler.gangs)
            await ungate(self._api, pod.gang.namespace, pod.name, patch)
        except ApiError as error:
            log.warning("can't release a pod yet", extra=_subject(release) | {"error": str(error)})
            is_denied = is_denial(error) and error.status < 500
            self._scheduler.release_failed(release, error.message, is_denied, time.time())
            self._wake()

    async def _try(self, write: Nominate | Resume | Attach) -> None:
        """The scheduler asks again until the watch shows it."""
        try:
            if isinstance(write, Nominate):
                await nominate(self._api, write.pod, write.host)
            elif isinstance(write, Attach):
                await attach(self._api, write)
            else:
                own = write.owner
                await resume(self._api, own.kind, own.namespace, own.reference, own.suspend_path)
        except ApiError as error:
            what = "nominate a pod" if isinstance(write, Nominate) else "resume a workload"
            log.warning(f"can't {what} yet", extra=_subject(write) | {"error": str(error)})

    async def _evict(self, evict: Evict) -> EvictionFailure | None:
        api, stop, has_begun = self._api, None, False
        try:
            if not (records := self._scheduler.records(evict)):
                return None
            await self._gangs.write(records[0])
            for record in records[1:]:
                with suppress(ApiError):  # it is tried again, and must not shield its workload
                    await self._gangs.write(record)
            if evict.reason is EvictionReason.MOVE or evict.devices:
                await asyncio.sleep(_WATCH_SECONDS)
            if exceeded := await over_budget(api, evict.later or evict.stops):
                return EvictionFailure(exceeded[1], is_denied=True, stop=exceeded[0])
            for release in evict.releases:
                pod, patch = release.pod, release_patch(release, self._scheduler.gangs)
                await ungate(api, pod.gang.namespace, pod.name, patch, dry_run=True)
            for stop in (*evict.stops, *evict.later):
                await stop_victim(api, stop, dry_run=True)
            stop = None
            if evict.devices:
                await self.pending_pods.keep_from(evict.devices)
            if not self._scheduler.is_wanted(evict):
                return None
            await asyncio.gather(*(nominate(api, n.pod, n.host) for n in evict.nominations))
            has_begun, event = True, None
            for stop in evict.stops:
                if await stop_victim(api, stop, dry_run=False):
                    self.put(stop.event)
                    event = evict.event
            if event:
                self.put(event)
        except ApiError as error:
            log.warning("can't evict yet", extra=_subject(evict) | {"error": str(error)})
            return EvictionFailure(error.message.rstrip("."), is_denial(error), stop, has_begun)
        return None

    async def _send_reports(self) -> None:
        while True:
            report, attempt = await self._reports.get()
            try:
                with contained("can't report on a gang", *_subject(report).values()):
                    if self._may_write() and not await self._send(report) and attempt < _ATTEMPTS:
                        loop = asyncio.get_running_loop()
                        loop.call_later(2**attempt, self.put, report, attempt + 1)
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


def _subject(operation: _Write | _Report) -> dict[str, str]:
    match operation:
        case Release(pod) | Nominate(pod):
            return {"namespace": pod.gang.namespace, "pod": pod.name}
        case Attach(namespace, reference):
            return {"namespace": namespace, "pod": reference.name}
        case Evict(key):
            return {"namespace": key.namespace, "gang": key.label}
        case Resume(owner) | Annotate(owner):
            return {"namespace": owner.namespace, "object": owner.reference.name}
        case Event(namespace, regarding):
            return {"namespace": namespace, "object": regarding.name}
