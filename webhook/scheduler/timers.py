"""When each gang must next be looked at, if nothing else happens to it."""

import heapq
import math
from collections.abc import Iterator

from webhook.scheduler.cache.pods import GangKey


class Timers:
    def __init__(self) -> None:
        self._heap: list[tuple[float, GangKey]] = []
        self._earliest: dict[GangKey, float] = {}
        self._now = -math.inf

    @property
    def next_at(self) -> float:
        return self._heap[0][0] if self._heap else math.inf

    def set(self, key: GangKey, at: float) -> None:
        """Only the earliest counts: each look at a gang sets its timers again."""
        if self._now < at < self._earliest.get(key, math.inf):
            self._earliest[key] = at
            heapq.heappush(self._heap, (at, key))

    def due(self, now: float) -> Iterator[GangKey]:
        self._now = now
        while self.next_at <= now:
            at, key = heapq.heappop(self._heap)
            if self._earliest.get(key) == at:
                del self._earliest[key]
                yield key
