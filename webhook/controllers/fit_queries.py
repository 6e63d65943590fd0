"""Answers FitQueries. While nobody asks, that costs the leader one idle watch.

Any tenant can ask, so there is one answer at a time, namespaces take turns, and answering gets a
fifth of the leader's time at most.
"""

import asyncio
import logging
import time
from contextlib import suppress

import msgspec

from webhook.admission.context import Context
from webhook.cluster.api import Api, ApiError, if_installed
from webhook.cluster.faults import log_fault
from webhook.cluster.fit_queries import FitQuery, from_object, queries_path
from webhook.cluster.reflector import Reflector
from webhook.cluster.stores import DictStore, Key
from webhook.controllers.fit_answers import Steps, answer
from webhook.controllers.probes import Probes
from webhook.errors import InputError
from webhook.scheduler.scheduler import Scheduler
from webhook.scheduler.what_if.query import FitQueryStatus, Spec

log = logging.getLogger(__name__)

_SLICE_SECONDS = 0.002
_RESTS = 4  # for each unit of work
_LONGEST_SECONDS = 25  # for one answer, which the command outwaits
_SETTLE_SECONDS = 1  # for the scheduler to place what has just come, or to use room just freed
_KEEP_SECONDS = 60  # an answer whose command was interrupted


class FitQueries:
    """For one term of leading."""

    def __init__(self, api: Api, scheduler: Scheduler, context: Context) -> None:
        self._api = api.lane()
        self._scheduler = scheduler
        self._context = context
        self._store = DictStore(from_object, self._changed)
        self._has_news = asyncio.Event()
        self._unanswered: dict[str, dict[str, Spec | str]] = {}  # by namespace, in turn, and name
        self._delete_at: dict[Key, float] = {}  # the soonest first

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(
                Reflector(self._api, queries_path(), self._store, optional=True).run()
            )
            while True:
                self._has_news.clear()
                key, delete_at = next(iter(self._delete_at.items()), (None, None))
                if key and delete_at and delete_at <= time.monotonic():
                    await self._delete(key)
                if self._unanswered:
                    await self._answer_the_next()
                    continue
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(next(iter(self._delete_at.values()), None)):
                        await self._has_news.wait()

    def _changed(self, key: Key, old: FitQuery | None, new: FitQuery | None) -> None:
        namespace, name = key
        own = self._unanswered.setdefault(namespace, {})
        own.pop(name, None)
        self._delete_at.pop(key, None)
        if new and new.is_answered:
            self._delete_at[key] = time.monotonic() + _KEEP_SECONDS
        elif new:
            own[name] = new.spec
        if not own:
            del self._unanswered[namespace]
        self._has_news.set()

    async def _answer_the_next(self) -> None:
        own = self._unanswered[namespace := next(iter(self._unanswered))]
        asked = own.pop(name := next(iter(own)))
        if not own:
            del self._unanswered[namespace]
        self._delete_at[namespace, name] = time.monotonic() + _KEEP_SECONDS
        status = await self._status(asked, namespace, name)
        if namespace in self._unanswered:
            self._unanswered[namespace] = self._unanswered.pop(namespace)
        try:
            with if_installed():
                patch = {"status": msgspec.to_builtins(status)}
                await self._api.patch(queries_path(namespace, name), patch)
        except ApiError as error:
            fields = {"namespace": namespace, "object": name, "error": str(error)}
            log.warning("can't answer a FitQuery", extra=fields)

    async def _status(self, asked: Spec | str, namespace: str, name: str) -> FitQueryStatus:
        if isinstance(asked, str):
            return FitQueryStatus(error=asked)
        scheduler = self._scheduler
        try:
            async with asyncio.timeout(_LONGEST_SECONDS):
                await self._settled()
                if (fleet := scheduler.gangs.cache.fleet).stale:
                    return FitQueryStatus(error="closeranks can't see the cluster's current state.")
                probes = Probes(asked, namespace, self._context, fleet)
                return await _in_slices(answer(asked, probes, scheduler, time.time))
        except InputError as error:
            return FitQueryStatus(error=str(error))
        except TimeoutError:
            return FitQueryStatus(
                error="closeranks is too busy to work that out. Ask about one size."
            )
        except Exception as error:
            log_fault("can't answer a FitQuery", namespace, name, error)
            return FitQueryStatus(error="closeranks met a bug. Its log has more.")

    async def _settled(self) -> None:
        scheduler, until = self._scheduler, time.monotonic() + _SETTLE_SECONDS
        while not scheduler.has_taken_over or (  # noqa: ASYNC110 (no one event)
            scheduler.next_step_at <= time.time() and time.monotonic() < until
        ):
            await asyncio.sleep(0.02)

    async def _delete(self, key: Key) -> None:
        del self._delete_at[key]
        try:
            with if_installed():
                await self._api.delete(queries_path(*key))
        except ApiError:
            self._delete_at[key] = time.monotonic() + _KEEP_SECONDS


async def _in_slices(steps: Steps[FitQueryStatus]) -> FitQueryStatus:
    while True:
        began = time.perf_counter()
        try:
            while (worked := time.perf_counter() - began) < _SLICE_SECONDS:
                next(steps)
        except StopIteration as end:
            status: FitQueryStatus = end.value
            return status
        await asyncio.sleep(_RESTS * worked)
