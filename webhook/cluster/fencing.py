"""Keeps a leader's writes inside its Lease. lease.py says why that is safe."""

import asyncio
import math
import time
from collections.abc import Callable

from webhook.cluster.api import WRITE_SECONDS, ApiError, Object, Write

_SLOW_FOR_SECONDS = 300
_POLL_SECONDS = 0.05


class Fence:
    """`deadline` is by when a write must have landed. `term` is None unless this replica leads."""

    def __init__(
        self, term: Callable[[], int | None], deadline: Callable[[], float], usual_seconds: float
    ) -> None:
        self._term = term
        self._deadline = deadline
        self._usual_seconds = usual_seconds
        self._in_flight: dict[asyncio.Task[Object], float] = {}
        self._in_doubt_until = -math.inf
        self._slow_until = -math.inf

    @property
    def in_flight_seconds(self) -> float:
        """For how long a write that was sent may still land."""
        return max(0, max([self._in_doubt_until, *self._in_flight.values()]) - time.monotonic())

    @property
    def writes_are_slow(self) -> bool:
        return time.monotonic() < self._slow_until

    async def send(self, write: Write) -> Object:
        """A write that ran out of Lease is sent once more, when the Lease allows its full time."""
        term, deadline = self._term(), self._deadline()
        is_cut_short = deadline < time.monotonic() + WRITE_SECONDS
        try:
            return await self._attempt(write, term)
        except ApiError:
            if term is None or not is_cut_short or time.monotonic() < deadline - _POLL_SECONDS:
                raise
        self._slow_until = time.monotonic() + _SLOW_FOR_SECONDS
        await until(
            lambda: self._term() != term or self._deadline() > time.monotonic() + WRITE_SECONDS
        )
        return await self._attempt(write, term)

    async def _attempt(self, write: Write, term: int | None) -> Object:
        if term is None or term != self._term():
            raise ApiError(0, "NotLeader", "this replica no longer leads")
        started_at = time.monotonic()
        seconds = min(self._deadline() - started_at, WRITE_SECONDS)
        task = asyncio.create_task(write(seconds))
        self._in_flight[task] = started_at + seconds
        task.add_done_callback(lambda _: self._settle(task, started_at))
        # Its answer is what lets a successor start early, so it outlives a caller that gives up.
        return await asyncio.shield(task)

    def _settle(self, task: asyncio.Task[Object], started_at: float) -> None:
        deadline, now = self._in_flight.pop(task), time.monotonic()
        if task.cancelled() or _may_yet_land(task.exception()):
            self._in_doubt_until = max(self._in_doubt_until, deadline)
        if now - started_at > self._usual_seconds:
            self._slow_until = now + _SLOW_FOR_SECONDS


async def until(condition: Callable[[], object]) -> None:
    """For what changes by the clock, with no event."""
    while not condition():  # noqa: ASYNC110
        await asyncio.sleep(_POLL_SECONDS)


def _may_yet_land(error: BaseException | None) -> bool:
    """A 5xx may come from a load balancer that gave up on a call that goes on."""
    is_refusal = isinstance(error, ApiError) and 400 <= error.status < 500
    return error is not None and not is_refusal
