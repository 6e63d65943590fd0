"""The room that there will be, if all that has a time limit ends by it."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator

import numpy as np

from webhook.capacity.arrays import Floats, Mask
from webhook.capacity.usage import Usage
from webhook.fit.snapshot import Snapshot


class Timeline:
    def __init__(self, usage: Usage, ends: Floats, counted: Mask) -> None:
        pods = np.flatnonzero(counted & (ends < math.inf))
        pods = pods[np.argsort(ends[pods], kind="stable")]
        self._usage, ends = usage.among(pods), ends[pods]
        self._stops = np.flatnonzero(np.diff(ends, append=math.inf)) + 1
        self._moments: list[float] = ends[self._stops - 1].tolist()

    def earliest(
        self, room: Snapshot, fits: Callable[[Snapshot], bool], guess: float
    ) -> tuple[float, Snapshot] | None:
        """The first end after which `fits` holds. That seldom moves, so `guess` is tried first."""
        rooms: dict[int, Snapshot] = {}

        def fits_after(index: int) -> bool:
            rooms[index] = room.freeing(self._usage.among(slice(self._stops[index])))
            return fits(rooms[index])

        low, high = 0, len(self._moments)
        guessed = min(bisect_left(self._moments, guess), high - 1)
        for index in (guessed, guessed - 1):
            if low <= index < high:
                low, high = (low, index) if fits_after(index) else (index + 1, high)
        first = bisect_left(range(high), True, low, key=fits_after)
        return (self._moments[first], rooms[first]) if first < len(self._moments) else None

    def endings(self, most: int) -> Iterator[tuple[float, Usage]]:
        """What ends at each moment. If there are too many, some are put off to the next."""
        count, start = len(self._moments), 0
        for index in np.unique(np.linspace(count - 1, 0, min(most, count)).astype(int)).tolist():
            yield self._moments[index], self._usage.among(slice(start, start := self._stops[index]))
