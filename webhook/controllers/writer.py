"""Carries out the placer's actions, for one term of leading."""

import asyncio
import logging
import time
from collections.abc import Callable

from webhook.cluster.api import Api, ApiError
from webhook.cluster.events import post_event
from webhook.controllers.evicting import budget_in_the_way, evict
from webhook.controllers.releasing import release_patch, ungate
from webhook.placement.actions import Annotate, Evict, Notice, Release
from webhook.placement.placer import Placer

log = logging.getLogger(__name__)

_MOVES_AT_ONCE = 16
_ERRANDS_AT_ONCE = 4
_MOST_QUEUED = 10_000  # Events and annotations, while the API server takes none
_ATTEMPTS = 6

_Move = Release | Evict
_Errand = Annotate | Notice


class Writer:
    """Pods never wait behind Events. `may_write` is asked right before each call."""

    def __init__(
        self, api: Api, placer: Placer, may_write: Callable[[], bool], wake: Callable[[], None]
    ) -> None:
        self._api = api.lane()
        self._placer = placer
        self._may_write = may_write
        self._wake = wake
        self._moves: asyncio.Queue[_Move] = asyncio.Queue()
        self._errands: asyncio.Queue[tuple[_Errand, int]] = asyncio.Queue()

    def put(self, action: _Move | _Errand, attempt: int = 1) -> None:
        if isinstance(action, Release | Evict):
            self._moves.put_nowait(action)
        elif self._errands.qsize() < _MOST_QUEUED:
            self._errands.put_nowait((action, attempt))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(_MOVES_AT_ONCE):
                tasks.create_task(self._make_moves())
            for _ in range(_ERRANDS_AT_ONCE):
                tasks.create_task(self._run_errands())

    async def flush(self) -> None:
        await self._moves.join()
        await self._errands.join()

    async def _make_moves(self) -> None:
        while True:
            move = await self._moves.get()
            try:
                if self._may_write():
                    await (self._regroup(move) if isinstance(move, Evict) else self._release(move))
            finally:
                self._moves.task_done()

    async def _release(self, release: Release) -> None:
        member = release.member
        try:
            await ungate(self._api, member.gang.namespace, member.name, release_patch(release))
        except ApiError as error:
            fields = {"namespace": member.gang.namespace, "pod": member.name}
            log.warning("can't release a pod yet", extra={**fields, "error": str(error)})
            self._placer.release_failed(release, error.message, time.time())
            self._wake()

    async def _regroup(self, eviction: Evict) -> None:
        if reason := await self._evict(eviction):
            self._placer.eviction_failed(eviction, reason, time.time())
            self._wake()

    async def _run_errands(self) -> None:
        while True:
            errand, attempt = await self._errands.get()
            try:
                if self._may_write() and not await self._run(errand) and attempt < _ATTEMPTS:
                    asyncio.get_running_loop().call_later(2**attempt, self.put, errand, attempt + 1)
            finally:
                self._errands.task_done()

    async def _run(self, errand: _Errand) -> bool:
        """False if it is worth trying again."""
        return await (self._post(errand) if isinstance(errand, Notice) else self._annotate(errand))

    async def _post(self, notice: Notice) -> bool:
        regarding = dict(zip(("apiVersion", "kind", "name", "uid"), notice.regarding, strict=True))
        regarding["namespace"] = notice.namespace
        return await post_event(
            self._api,
            regarding,
            reason=notice.reason,
            message=notice.message,
            warning=notice.warning,
        )

    async def _annotate(self, action: Annotate) -> bool:
        owner = action.owner
        metadata = {"uid": owner.reference.uid, "annotations": dict(action.annotations)}
        path = f"{owner.kind.url(owner.namespace)}/{owner.reference.name}"
        try:
            await self._api.patch(path, {"metadata": metadata})
        except ApiError as error:
            if error.status != 404:
                log.warning("can't annotate a workload", extra={"path": path, "error": str(error)})
            return 400 <= error.status < 429
        return True

    async def _evict(self, action: Evict) -> str | None:
        """Returns what stopped it."""
        try:
            if reason := await budget_in_the_way(self._api, action.members):
                return reason
            self.put(action.notice)
            for member in action.members:
                if self._may_write():
                    await evict(self._api, member)
        except ApiError as error:
            return f"an eviction failed: {error.message.rstrip('.')}"
        return None
