"""The start that each of the first gangs in the queue is told to expect."""

import math
from collections.abc import Callable, Iterator

from webhook.scheduler import config
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.forecast.starts import Forecast
from webhook.scheduler.session import Session


class ExpectedStarts:
    def __init__(self, session: Session, size: int) -> None:
        self.by_gang: dict[GangKey, float] = {}  # infinite where time limits don't tell
        self.next_at = math.inf
        self._session, self._size = session, size
        self._forecast: Forecast | None = None
        self._steps: Iterator[None] = iter(())
        self._not_before = -math.inf
        self._is_outdated = False

    def outdate(self) -> None:
        self._is_outdated = True
        self.next_at = min(self.next_at, self._not_before)

    def advance(self, out_of_time: Callable[[], bool]) -> list[GangKey]:
        """Goes on with a forecast. At its end, returns the gangs whose start has moved."""
        now, table = self._session.now, self._session.cache.fleet.table
        if now < self.next_at:
            return []
        if self._forecast is None or self._forecast.version != table.version:
            self._forecast, self._is_outdated = Forecast(self._session, self._size), False
            self._steps, self._not_before = (
                self._forecast.run(),
                now + config.FORECAST_PAUSE_SECONDS,
            )
        for _ in self._steps:
            self._not_before += config.FORECAST_PAUSE_PER_STEP_SECONDS
            if out_of_time():
                return []
        starts, self._forecast = self._forecast.starts, None
        before, self.by_gang = self.by_gang, {}
        for key, start in starts.items():
            told = before.get(key, -math.inf)
            least = max(
                config.LEAST_MOVE_SECONDS, config.LEAST_MOVE_SHARE * (min(start, told) - now)
            )
            self.by_gang[key] = told if abs(start - told) < least else start
        overdue_at = min(starts.values(), default=math.inf) + config.OVERDUE_SECONDS
        self.next_at = self._not_before if self._is_outdated else overdue_at
        return list({key: None for key, _ in before.items() ^ self.by_gang.items()})
