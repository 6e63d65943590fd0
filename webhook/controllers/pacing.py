"""A work queue that holds each key once, and for a while, so that a burst of changes is one job."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator

from webhook.cluster.stores import Key


class PacedQueue:
    def __init__(self, *, workers: int, delay_seconds: float = 0, rest_seconds: float = 0) -> None:
        self._workers = workers
        self._delay_seconds = delay_seconds
        self._rest_seconds = rest_seconds
        self._due: dict[Key, float] = {}  # earliest first, as all wait equally long
        self._added = asyncio.Event()

    def __iter__(self) -> Iterator[Key]:
        return iter(self._due)

    def add(self, key: Key) -> None:
        self._due.setdefault(key, time.monotonic() + self._delay_seconds)
        self._added.set()

    def discard(self, key: Key) -> None:
        self._due.pop(key, None)

    async def run(self, work: Callable[[Key], Awaitable[None]]) -> None:
        async def worker() -> None:
            while True:
                await work(await self._next())
                await asyncio.sleep(self._rest_seconds)

        async with asyncio.TaskGroup() as tasks:
            for _ in range(self._workers):
                tasks.create_task(worker())

    async def _next(self) -> Key:
        while True:
            while not self._due:
                self._added.clear()
                await self._added.wait()
            key, due = next(iter(self._due.items()))
            if (early := due - time.monotonic()) <= 0:
                del self._due[key]
                return key
            await asyncio.sleep(early)
