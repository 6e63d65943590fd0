"""Up to when a watch is known to have delivered every change.

An event proves nothing by arriving, as it may be minutes old. Three things do:
- a list is current as of its start;
- a watch that the server ends on time with no change in it had none to deliver;
- a watch that reaches the version which a consistent read gave is current as of that read.

The second takes the API server's word. A watch cache that has stopped altogether looks quiet.
"""

import asyncio
import logging
import math
import time
from collections import deque

import msgspec

from webhook.cluster.api import Api, ApiError

log = logging.getLogger(__name__)

_MOST_TARGETS = 64  # one a second at most, so the oldest would prove nothing of use


class Metadata(msgspec.Struct, rename={"version": "resourceVersion"}):
    version: str
    name: str = ""
    namespace: str = ""


class Freshness:
    def __init__(self, api: Api, path: str) -> None:
        self.current_at = -math.inf
        self.example: Metadata | None = None
        """Any object that the collection has held."""
        self.targets: deque[tuple[float, str]] = deque(maxlen=_MOST_TARGETS)
        """When each read began, and the version that it gave, until the watch reaches that."""
        self._api = api
        self.path = path
        self._asked = asyncio.Event()
        self._last_failure: int | None = None

    def set_target(self) -> None:
        """Asks for a consistent read, which the watch doesn't wait for."""
        self._asked.set()

    async def run(self) -> None:
        while True:
            await self._asked.wait()
            self._asked.clear()
            if self.example:
                await self._read_version(self.example)

    async def _read_version(self, example: Metadata) -> None:
        """A list of one name costs the server one key, however large the collection is."""
        selector = f"metadata.name={example.name}"
        if example.namespace:
            selector += f",metadata.namespace={example.namespace}"
        started_at = time.monotonic()
        try:
            page = await self._api.lane().get(self.path, fieldSelector=selector, limit=1)
        except ApiError as error:
            if error.status != self._last_failure:
                log.warning("can't tell how far behind the watch of %s is: %s", self.path, error)
            self._last_failure = error.status
            return
        self._last_failure = None
        if version := page.get("metadata", {}).get("resourceVersion"):
            self.targets.append((started_at, version))

    def note_reached(self, version: str) -> None:
        while self.targets and _order(self.targets[0][1]) <= _order(version):
            self.note_current(as_of=self.targets[0][0])

    def note_current(self, as_of: float) -> None:
        self.current_at = max(self.current_at, as_of)
        while self.targets and self.targets[0][0] <= as_of:
            self.targets.popleft()


def _order(version: str) -> tuple[int, str]:
    """The versions of one collection are decimal numbers that only grow."""
    return len(version), version
