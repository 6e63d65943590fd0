"""Lists a collection, then watches it, for ever, and knows whether it is up to date."""

import asyncio
import logging
import math
import random
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal, Protocol, runtime_checkable

import msgspec

from webhook.cluster.api import Api, ApiError, ApiStatus, Param
from webhook.cluster.faults import log_fault
from webhook.cluster.framing import LineSplitter
from webhook.cluster.freshness import Freshness, Metadata
from webhook.cluster.pages import Page

log = logging.getLogger(__name__)

# A review needs about three turns of the event loop, and waits for one slice of our work at each.
_SHORTEST_SLICE_SECONDS, _LONGEST_SLICE_SECONDS = 0.0001, 0.005
_PAGE_SIZE = 200  # Two pages are in memory at once, and a node takes 15 kB.
_LIST_SILENCE_SECONDS = 60  # The API server gives up on a list after as long.


class Store(Protocol):
    """Receives objects as JSON. `raw` shares a larger buffer: decode it, don't keep it.

    A list is `begin_list`, an `upsert` for each object, then `end_list`, at which the sink drops
    whatever it was not shown. A list that fails is followed by another `begin_list`.
    """

    def begin_list(self) -> None: ...

    def upsert(self, raw: bytes | msgspec.Raw) -> None: ...

    def delete(self, raw: bytes | msgspec.Raw) -> None: ...

    def end_list(self) -> None: ...


@runtime_checkable
class RecordStore(Store, Protocol):
    """One that mostly needs a few fields of an object, and so is given a list's in one pass."""

    record_type: Any

    def put(self, record: Any, raw: Callable[[], msgspec.Raw]) -> None: ...


class _Event(msgspec.Struct):
    type: Literal["ADDED", "MODIFIED", "DELETED", "BOOKMARK", "ERROR"]
    object: msgspec.Raw


class _Versioned(msgspec.Struct):
    metadata: Metadata


_decode_event = msgspec.json.Decoder(_Event).decode
_decode_versioned = msgspec.json.Decoder(_Versioned).decode


class Reflector:
    """Mirrors `path` into `sink`. With `optional`, a kind that isn't installed counts as empty.
    `older` are the same collection at other API versions, for a cluster that lacks `path`.

    Silence can mean a quiet cluster or a dead connection, and bookmarks are not promised. So each
    watch asks the server to end it after a third of `stale_after_seconds`: its end is a chance to
    prove that nothing was missed, and the next watch resumes on the same connection.
    """

    def __init__(
        self,
        api: Api,
        path: str,
        store: Store,
        *,
        params: Mapping[str, Param] | None = None,
        optional: bool = False,
        older: Sequence[str] = (),
        stale_after_seconds: float = 30,
    ) -> None:
        self.path = path
        self.synced = False
        """Whether the sink has ever held a whole list."""
        self.found = False
        """Whether the kind was installed at the last list."""
        self.error: str | None = None
        """Why the last attempt failed, until one succeeds."""
        self._api = api
        self._paths = path, *older
        self._store = store
        self._params = dict(params or {})
        self._optional = optional
        self._stale_after_seconds = stale_after_seconds
        self._version: str | None = None  # Where the next watch resumes. None calls for a list.
        self._latest: msgspec.Raw | None = None  # The object of this watch's last event.
        self._changed: msgspec.Raw | None = None  # The same, bookmarks aside.
        self._freshness = Freshness(api, path)
        self._hurried_at = -math.inf
        self._watch_limit: asyncio.Timeout | None = None
        self._last_status = 0
        self._failures = 0
        self._slice_ends_at = 0.0
        self._nudged = asyncio.Event()

    @property
    def current_at(self) -> float:
        """The store has every change that was made before this `time.monotonic()`."""
        return self._freshness.current_at

    @property
    def age_seconds(self) -> float:
        """Infinite before the first list."""
        return time.monotonic() - self.current_at

    @property
    def stale(self) -> bool:
        return self.age_seconds > self._stale_after_seconds

    @property
    def refused(self) -> bool:
        """Whether it is stale because the API server answers with errors."""
        return self.stale and bool(self.error and self._last_status)

    def hurry(self) -> None:
        """Brings `current_at` past the present, within a second if the watch keeps up."""
        self._hurried_at = time.monotonic()
        self.nudge()
        if self._watch_limit and not self._watch_limit.expired():
            self._watch_limit.reschedule(0)

    def nudge(self) -> None:
        """Cuts short the wait before the next attempt."""
        self._nudged.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._freshness.run())
            await self._follow()

    async def _follow(self) -> None:
        while True:
            self._nudged.clear()
            try:
                if self._version is not None:
                    await self._watch()
                elif not await self._list():
                    await self._rest(self._stale_after_seconds / 2)
            except Exception as error:
                await self._rest(self._note_failure(error))

    async def _list(self) -> bool:
        """Returns whether the collection exists."""
        started_at = time.monotonic()
        self._store.begin_list()
        for path in self._paths:
            self.path = self._freshness.path = path
            try:
                version = await self._read_pages()
                break
            except ApiError as error:
                if not (self._optional and error.status == 404):
                    raise
                version = None
                self._store.begin_list()  # The kind may have gone between two pages.
        self.found = version is not None
        self._store.end_list()
        self._version = version
        self._freshness.note_current(as_of=started_at)
        self.synced, self.error = True, None
        return self.found

    async def _read_pages(self) -> str:
        """The API server works on the next page while this one is taken in."""
        store, fetching = self._store, asyncio.create_task(self._read_page(None))
        item_type = store.record_type if isinstance(store, RecordStore) else msgspec.Raw
        try:
            while (page := Page(await fetching, item_type)).next_page:
                fetching = asyncio.create_task(self._read_page(page.next_page))
                await asyncio.sleep(0)
                await self._upsert_all(page)
                del page  # the next then reuses its memory, which the processor still has cached
        finally:
            if not fetching.cancel():
                fetching.exception()
        await self._upsert_all(page)
        return page.version

    async def _read_page(self, token: str | None) -> bytes:
        params = {"limit": _PAGE_SIZE, "continue": token, **self._params}
        silence = min(_LIST_SILENCE_SECONDS, self._stale_after_seconds * 2)
        async with self._api.stream(self.path, params, silence_seconds=silence) as chunks:
            return b"".join([chunk async for chunk in chunks])

    async def _upsert_all(self, page: Page) -> None:
        store: Any = self._store
        for number, item in enumerate(page.items):
            try:
                if isinstance(item, msgspec.Raw):
                    store.upsert(item)
                else:
                    store.put(item, partial(page.raw, number))
            except Exception as error:
                self._note_skipped(page.raw(number), error)
            if time.monotonic() > self._slice_ends_at:
                await self._give_way()

    async def _watch(self) -> None:
        usual = max(1, int(self._stale_after_seconds / 3))
        # When in doubt, a short watch brings the proof sooner.
        in_doubt = self._failures or self.age_seconds > usual or self.current_at < self._hurried_at
        seconds = 1 if in_doubt else usual
        started_at = time.monotonic()
        self._freshness.set_target()
        try:
            async with asyncio.timeout(None) as self._watch_limit:
                await self._read_events(seconds, silence=seconds + max(2, usual / 2))
        except TimeoutError:
            return  # hurried
        finally:
            self._watch_limit = None
            changed, self._changed = self._changed, None
            self._note_version()
            if changed is not None:
                self._freshness.example = _decode_versioned(changed).metadata
        if changed is None:
            if time.monotonic() - started_at < seconds * 0.9:
                raise ApiError(0, "WatchClosed", "the watch ended early, with nothing in it")
            self._note_working()
            # We may be reading its end late.
            self._freshness.note_current(as_of=started_at + seconds * 0.9)

    async def _read_events(self, seconds: int, silence: float) -> None:
        params = {
            **self._params,
            "watch": True,
            "resourceVersion": self._version,
            "allowWatchBookmarks": True,
            "timeoutSeconds": seconds,
        }
        lines = LineSplitter()
        async with self._api.stream(self.path, params, silence_seconds=silence) as chunks:
            async for chunk in chunks:
                for line in lines.feed(chunk):
                    self.apply(line)
                    if time.monotonic() > self._slice_ends_at:
                        await self._give_way()
                if self._freshness.targets:
                    self._note_version()
        lines.finish()

    def apply(self, line: bytes) -> None:
        """One line of a watch."""
        event = _decode_event(line)
        if event.type == "ERROR":
            status = msgspec.json.decode(event.object, type=ApiStatus)
            if status.code != 429:
                self._version = self._latest = None  # The same watch would meet the same error.
            raise ApiError(status.code, status.reason, status.message)
        if event.type != "BOOKMARK":
            receive = self._store.delete if event.type == "DELETED" else self._store.upsert
            try:
                receive(event.object)
            except Exception as error:
                self._note_skipped(event.object, error)
            self._changed = event.object
        self._latest = event.object
        self._note_working()

    def _note_version(self) -> None:
        """Finding a version takes a scan of the whole object, and only the last one is needed."""
        latest, self._latest = self._latest, None
        if latest is not None:
            self._version = None  # in case it has none
            self._version = _decode_versioned(latest).metadata.version
        if self._version is not None:
            self._freshness.note_reached(self._version)

    def _note_skipped(self, raw: msgspec.Raw, error: Exception) -> None:
        """One odd object must not blind us to all the others."""
        whose = _decode_versioned(raw).metadata
        log_fault(f"skipped an object of {self.path}", whose.namespace, whose.name, error)

    def _note_working(self) -> None:
        if self.error:
            log.info("following %s again", self.path)
        self._failures, self.error = 0, None

    def _note_failure(self, error: Exception) -> float:
        """Returns how long to wait."""
        if not isinstance(error, ApiError):
            if not isinstance(error, ValueError):
                log.error("unexpected error while following %s", self.path, exc_info=error)
            error = ApiError(0, "BadResponse", str(error))
        if error.status in (404, 410) or "Too large resource version" in error.message:
            self._version = None
        if str(error) != self.error:
            level = logging.INFO if error.status == 410 else logging.WARNING
            log.log(level, "can't follow %s, and will try again: %s", self.path, error)
        self.error, self._last_status = str(error), error.status
        # Only a working watch resets this. Were a list enough, endless 410s would be a list storm.
        self._failures += 1
        longest = self._stale_after_seconds / 10
        backoff = min(0.05 * 2.0 ** min(self._failures, 16), longest) * random.uniform(0.5, 1)
        return max(backoff, min(error.retry_after or 0, self._stale_after_seconds / 3))

    async def _rest(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._nudged.wait()

    async def _give_way(self) -> None:
        """Then takes nearly as long as the others did, so that many reviews can't starve it."""
        paused_at = time.monotonic()
        await asyncio.sleep(0)
        now = time.monotonic()
        # No review is sent to a replica that has yet to list the cluster.
        share = (now - paused_at) * 0.75 if self.synced else _LONGEST_SLICE_SECONDS
        self._slice_ends_at = now + min(max(share, _SHORTEST_SLICE_SECONDS), _LONGEST_SLICE_SECONDS)
