"""Virtual time."""

import heapq
import math
import random
from collections.abc import Callable
from itertools import count


class Agenda:
    """`lag` is the longest that a write, a watch event or a binding takes."""

    def __init__(self, chance: random.Random, lag: float) -> None:
        self.now = 0.0
        self.in_flight = 0  # writes, watch events and bindings
        self._chance = chance
        self._lag = lag
        self._events: list[tuple[float, int, Callable[[], object]]] = []
        self._order = count()

    @property
    def next_at(self) -> float:
        return self._events[0][0] if self._events else math.inf

    def run_next(self) -> None:
        heapq.heappop(self._events)[2]()

    def delay(self) -> float:
        return self._chance.uniform(0, self._lag)

    def after(self, seconds: float, event: Callable[[], object]) -> None:
        heapq.heappush(self._events, (self.now + seconds, next(self._order), event))

    def soon(self, event: Callable[[], object], at: float | None = None) -> None:
        def land() -> None:
            self.in_flight -= 1
            event()

        self.in_flight += 1
        at = self.now + self.delay() if at is None else at
        heapq.heappush(self._events, (at, next(self._order), land))
