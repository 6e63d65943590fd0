"""A ready-made sink, for collections small enough to decode whole."""

from collections.abc import Callable
from typing import Generic, TypeVar

import msgspec

from webhook.cluster.api import Object
from webhook.cluster.faults import contained

T = TypeVar("T")
Key = tuple[str, str]
"""Namespace and name. The namespace of a cluster-scoped object is ""."""

_decode = msgspec.json.Decoder(Object).decode


class DictStore(Generic[T]):
    """Holds in `objects` what `keep` makes of each object, unless that is None.

    `on_change(key, old, new)` runs after each change to `objects`, with None for absent. An update
    that leaves the kept value equal is no change. The items of a list of a built-in kind come
    without `kind` and `apiVersion`, so `keep` must not rely on those.
    """

    def __init__(
        self,
        keep: Callable[[Object], T | None],
        on_change: Callable[[Key, T | None, T | None], None] | None = None,
    ) -> None:
        self.objects: dict[Key, T] = {}
        self._keep = keep
        self._on_change = on_change
        self._unseen: set[Key] = set()

    def begin_list(self) -> None:
        self._unseen = set(self.objects)

    def upsert(self, raw: bytes | msgspec.Raw) -> None:
        obj = _decode(raw)
        obj["metadata"].pop("managedFields", None)
        key = _key(obj)
        self._unseen.discard(key)
        self._set(key, self._keep(obj))

    def delete(self, raw: bytes | msgspec.Raw) -> None:
        self._set(_key(_decode(raw)), None)

    def end_list(self) -> None:
        while self._unseen:
            with contained("can't forget an object that has gone", *(key := self._unseen.pop())):
                self._set(key, None)

    def _set(self, key: Key, new: T | None) -> None:
        old = self.objects.get(key)
        if new is None:
            self.objects.pop(key, None)
        else:
            self.objects[key] = new
        if self._on_change and old != new:
            self._on_change(key, old, new)


def _key(obj: Object) -> Key:
    return obj["metadata"].get("namespace", ""), obj["metadata"]["name"]
