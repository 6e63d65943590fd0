"""Keeps the Gang objects as the scheduler last described them, with as few writes as will do.

The CRD has no status subresource, so that a spec and its status are one write.
"""

import asyncio
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from weakref import WeakValueDictionary

import msgspec

from webhook.cluster.api import Api, ApiError, Object
from webhook.cluster.faults import log_fault
from webhook.cluster.gangs import from_object, gang_name, gangs_path, to_object
from webhook.cluster.reflector import Reflector
from webhook.cluster.stores import DictStore, Key
from webhook.controllers.pacing import PacedQueue
from webhook.fit.movable import NewHost
from webhook.scheduler.status import Gang, Spec, StoredVictim

log = logging.getLogger(__name__)

# Long enough for a gang that starts at once to be bound first, and to be written only as running.
_DELAY_SECONDS = 1
_PROGRESS_WRITES_PER_SECOND = 20
_LONGEST_RETRY_SECONDS = 30
_LONGEST_REMAKE_SECONDS = 600

# A Gang is held encoded: that is small, quick to compare, and no work for the garbage collector.
_encode = msgspec.msgpack.Encoder(order="deterministic").encode
_decode = msgspec.msgpack.Decoder(Gang).decode
_ABSENT, _UNKNOWN = b"", b"?"  # no Gang encodes to either


@dataclass(slots=True)
class _Entry:
    wanted: bytes
    owner_uid: str
    assumed: bytes | None = None  # what our last write left, until the watch shows it
    failures: int = 0  # in a row
    losses: int = 0  # deletions by others, under this owner
    backoff: asyncio.TimerHandle | None = None


class _Store(DictStore[bytes]):
    def __init__(
        self,
        on_change: Callable[[Key, bytes | None, bytes | None], None],
        on_list: Callable[[], None],
    ) -> None:
        super().__init__(_compact, on_change)
        self._on_list = on_list

    def end_list(self) -> None:
        super().end_list()
        self._on_list()


class GangObjects:
    """`may_write` is asked right before each call."""

    def __init__(self, api: Api, may_write: Callable[[], bool]) -> None:
        self._api = api.lane()
        self._may_write = may_write
        self._store = _Store(self._observed, self._listed)
        self.reflector = Reflector(api, gangs_path(), self._store, optional=True)
        self._entries: dict[Key, _Entry] = {}
        self._locks: WeakValueDictionary[Key, asyncio.Lock] = WeakValueDictionary()
        self._urgent = PacedQueue(workers=4)
        self._ordinary = PacedQueue(workers=2, delay_seconds=_DELAY_SECONDS)
        self._progress = PacedQueue(
            workers=1, delay_seconds=_DELAY_SECONDS, rest_seconds=1 / _PROGRESS_WRITES_PER_SECOND
        )
        self._queues = (self._urgent, self._ordinary, self._progress)
        self.new_hosts: dict[str, list[NewHost]] = {}
        """The places of moved work, by its controller's digest."""
        self._evictions: dict[Key, tuple[StoredVictim, ...]] = {}
        self.unnominated: dict[Key, int] = {}
        """The priority of each preemptor whose room no nomination keeps."""
        self._said_missing = False
        self._failures = 0

    def stored(self) -> Iterator[Gang]:
        return (_decode(each) for each in list(self._store.objects.values()) if each != _UNKNOWN)

    def put(self, gang: Gang, *, urgent: bool = False) -> None:
        self._enqueue(self._want(gang.namespace, gang.spec, _encode(gang)), urgent=urgent)

    def delete(self, namespace: str, spec: Spec) -> None:
        self._enqueue(self._want(namespace, spec, _ABSENT))

    def clear(self) -> None:
        for key in list(self._entries):
            self._dequeue(key)
        self._entries.clear()

    async def write(self, gang: Gang) -> None:
        """Returns once it is stored, or at once if there is no CRD. Raises ApiError."""
        await self._sync(self._want(gang.namespace, gang.spec, _encode(gang)))

    async def flush(self) -> None:
        """Tries each write once, the most pressing first, and waits for those on their way."""
        retries = (key for key, entry in self._entries.items() if entry.failures)
        keys = [*self._urgent, *self._locks, *self._ordinary, *retries, *self._progress]
        remaining = iter(dict.fromkeys(keys))

        async def worker() -> None:
            for key in remaining:
                await self._try(key)

        await asyncio.gather(*(worker() for _ in range(8)))

    async def run(self) -> None:
        """Writes. Whoever runs the informers runs `reflector`."""
        async with asyncio.TaskGroup() as tasks:
            for queue in self._queues:
                tasks.create_task(queue.run(self._try))

    def _want(self, namespace: str, spec: Spec, wanted: bytes) -> Key:
        key, owner_uid = (namespace, gang_name(spec)), spec.workload.uid
        entry = self._entries.setdefault(key, _Entry(wanted, owner_uid))
        if entry.owner_uid != owner_uid or wanted == _ABSENT:
            self._dequeue(key)
            entry.owner_uid, entry.losses = owner_uid, 0
        entry.wanted = wanted
        return key

    def _current(self, key: Key, entry: _Entry) -> bytes:
        return self._store.objects.get(key, _ABSENT) if entry.assumed is None else entry.assumed

    def _enqueue(self, key: Key, *, urgent: bool = False) -> None:
        entry = self._entries[key]
        current = self._current(key, entry)
        if entry.wanted == _ABSENT and (current == _ABSENT or not self.reflector.found):
            if key not in self._locks:  # or the write on its way may yet fail
                self._dequeue(key)
                del self._entries[key]
        elif entry.wanted == current or not self.reflector.found:
            self._dequeue(key)
        elif urgent:
            self._urgent.add(key)
        elif entry.backoff is None:
            is_progress = _essence(current) == _essence(entry.wanted)
            (self._progress if is_progress else self._ordinary).add(key)

    def _dequeue(self, key: Key) -> None:
        for queue in self._queues:
            queue.discard(key)
        if (entry := self._entries[key]).backoff:
            entry.backoff.cancel()
            entry.backoff = None

    def _back_off(self, key: Key, seconds: float) -> None:
        def resume() -> None:
            self._dequeue(key)
            self._enqueue(key)

        self._dequeue(key)
        self._entries[key].backoff = asyncio.get_running_loop().call_later(seconds, resume)

    def _observed(self, key: Key, old: bytes | None, new: bytes | None) -> None:
        if key in self._evictions or (new and b"victims" in new):
            self._note_eviction(key, new)
        if (entry := self._entries.get(key)) is None:
            return
        if new is None or new == entry.assumed:
            entry.assumed = None
        if new is None and entry.wanted != _ABSENT:
            # If its owner is gone, the garbage collector deletes it as often as it is made.
            self._back_off(key, min(4 ** min(entry.losses, 8) - 1, _LONGEST_REMAKE_SECONDS))
            entry.losses += 1
        else:
            self._enqueue(key)

    def _note_eviction(self, key: Key, encoded: bytes | None) -> None:
        self._evictions.pop(key, None)
        self.unnominated.pop(key, None)
        status = _decode(encoded).status if encoded and encoded != _UNKNOWN else None
        if status and status.eviction:
            self._evictions[key] = status.eviction.victims
            if status.eviction.keeps_suspended:
                self.unnominated[key] = status.priority
        self.new_hosts.clear()
        for victim in (each for victims in self._evictions.values() for each in victims):
            for digest in victim.controllers:
                hosts = (NewHost(each.host, each.priority) for each in victim.places)
                self.new_hosts.setdefault(digest, []).extend(hosts)

    def _listed(self) -> None:
        if self.reflector.found:
            for key, entry in list(self._entries.items()):
                if key not in self._locks:
                    entry.assumed = None
                self._enqueue(key)
        elif not self._said_missing:
            log.warning(
                "the Gang CRD is not installed, so reserved room is lost with the leader, and "
                "`queue` shows nothing: run `closeranks crds | kubectl apply -f -`"
            )
        self._said_missing = not self.reflector.found

    async def _try(self, key: Key) -> None:
        try:
            await self._sync(key)
        except ApiError as error:
            self._failures += 1
            if self._may_write() and self._failures.bit_count() == 1:  # the 1st, 2nd, 4th, 8th...
                fields = {"namespace": key[0], "gang": key[1], "error": str(error)}
                log.warning("can't write a Gang yet", extra=fields)
        except Exception as error:
            log_fault("can't write a Gang", *key, error)

    async def _sync(self, key: Key) -> None:
        async with self._locks.setdefault(key, asyncio.Lock()):
            if (entry := self._entries.get(key)) is None or not self.reflector.found:
                return
            current = self._current(key, entry)
            self._dequeue(key)
            if entry.wanted != current:
                entry.assumed = entry.wanted
                try:
                    await self._send(key, entry.wanted, exists=current != _ABSENT)
                except (ApiError, asyncio.CancelledError):
                    entry.assumed, entry.failures = _UNKNOWN, entry.failures + 1
                    if self._entries.get(key) is entry:
                        seconds = min(2 ** min(entry.failures, 8) / 4, _LONGEST_RETRY_SECONDS)
                        self._back_off(key, seconds)
                    raise
                entry.failures = 0
            if (
                self._entries.get(key) is entry
                and entry.wanted == self._current(key, entry) == _ABSENT
            ):
                self._dequeue(key)
                del self._entries[key]

    async def _send(self, key: Key, wanted: bytes, *, exists: bool) -> None:
        """One call, or two if `exists` is wrong."""
        try:
            await self._call(key, wanted, exists=exists)
        except ApiError as error:
            if error.status != (404 if exists else 409):
                raise
            if wanted != _ABSENT:
                await self._call(key, wanted, exists=not exists)

    async def _call(self, key: Key, wanted: bytes, *, exists: bool) -> None:
        if not self._may_write():
            raise ApiError(0, "NotLeader", "this replica no longer leads")
        collection = gangs_path(key[0])
        if wanted == _ABSENT:
            await self._api.delete(f"{collection}/{key[1]}")
        elif exists:
            await self._api.patch(f"{collection}/{key[1]}", _overwrite(_decode(wanted)), "json")
        else:
            await self._api.create(collection, to_object(_decode(wanted)))


def _compact(obj: Object) -> bytes:
    return _encode(gang) if (gang := from_object(obj)) else _UNKNOWN


def _essence(encoded: bytes) -> Gang | bytes:
    """All but what changes whenever the queue moves."""
    if encoded in (_ABSENT, _UNKNOWN):
        return encoded
    gang = _decode(encoded)
    status = msgspec.structs.replace(
        gang.status, position=None, message="", expected_start=None, last_event=None
    )
    return msgspec.structs.replace(gang, status=status)


def _overwrite(gang: Gang) -> list[Object]:
    """Unlike a PUT it needs no version, and unlike an apply it is taken by an older CRD."""
    obj = to_object(gang)
    fields = {
        "/metadata/ownerReferences": obj["metadata"]["ownerReferences"],
        "/spec": obj["spec"],
        "/status": obj["status"],
    }
    return [{"op": "add", "path": path, "value": value} for path, value in fields.items()]
