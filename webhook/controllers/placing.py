"""Runs the placer for as long as this replica holds the Lease."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress

from webhook.cluster.api import Api
from webhook.cluster.lease import Election
from webhook.controllers.informers import Informers
from webhook.controllers.writer import Writer
from webhook.placement.actions import Action, Fault, Notice, Started
from webhook.placement.placer import Placer

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.1  # leading begins and ends by the clock, with no event
_SHORTEST_REST_SECONDS = 0.002
_REST_PER_WORK = 2  # so that passes take at most a third of the time that reviews need too
_HANDOVER_SECONDS = 2


class Placing:
    def __init__(
        self,
        api: Api,
        placer: Placer,
        informers: Informers,
        election: Election,
        on_start: Callable[[Started], None],
    ) -> None:
        self._api = api
        self._placer = placer
        self._informers = informers
        self._election = election
        self._on_start = on_start
        self._writer: Writer | None = None
        self._stopping = False

    async def run(self) -> None:
        while True:
            if self._election.is_leader:
                try:
                    await self._lead(self._election.term)
                except Exception:
                    log.exception("the placer failed, and starts afresh")
                    await asyncio.sleep(1)
            await asyncio.sleep(_IDLE_SECONDS)

    async def hand_over(self) -> None:
        """Finishes the releases that have begun, so that a successor finds no gang half out."""
        self._stopping = True
        if self._writer:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._writer.flush(), _HANDOVER_SECONDS)
        await self._election.resign()

    async def _lead(self, term: int) -> None:
        def is_leading() -> bool:
            return self._election.is_leader and self._election.term == term

        placer, changed = self._placer, self._informers.changed
        writer = self._writer = Writer(self._api, placer, is_leading, changed.set)
        placer.lead(time.time())
        try:
            async with asyncio.TaskGroup() as tasks:
                writing = tasks.create_task(writer.run(), name="writer")
                while is_leading():
                    changed.clear()
                    await self._step(writer)
                    with suppress(TimeoutError):
                        async with asyncio.timeout(self._seconds_to_wait()):
                            await changed.wait()
                writing.cancel()
        finally:
            self._writer = None
            placer.resign()

    def _seconds_to_wait(self) -> float:
        due_in = _IDLE_SECONDS if self._stopping else self._placer.next_step_at - time.time()
        return min(max(due_in, 0), _IDLE_SECONDS)

    async def _step(self, writer: Writer) -> None:
        began = time.perf_counter()
        self._informers.check_freshness()
        if not self._stopping and time.time() >= self._placer.next_step_at:
            for resource in self._placer.kinds_without_owner():
                self._informers.workloads.look_again(resource)
            for action in self._placer.step(time.time()):
                self._carry_out(action, writer)
        worked = time.perf_counter() - began
        await asyncio.sleep(max(worked * _REST_PER_WORK, _SHORTEST_REST_SECONDS))

    def _carry_out(self, action: Action, writer: Writer) -> None:
        if isinstance(action, Started):
            self._on_start(action)
        elif isinstance(action, Fault):
            log.error(
                "let a gang go after a fault", exc_info=action.error, extra=action.gang._asdict()
            )
        else:
            writer.put(action)
        if isinstance(action, Notice):
            subject = {"namespace": action.namespace, "kind": action.regarding.kind}
            fields = {"object": action.regarding.name, "reason": action.reason}
            log.info("gang", extra={**subject, **fields, "detail": action.message})
