"""From the objects of dynamic resource allocation to the index and the scheduler's cache."""

from collections.abc import Callable
from contextlib import suppress

import msgspec

from webhook.capacity.devices import claims
from webhook.capacity.devices.selectors import Uncountable, names_read
from webhook.capacity.devices.slices import read_slice
from webhook.cluster.api import Api
from webhook.cluster.reflector import Reflector, Store
from webhook.cluster.stores import DictStore, Key
from webhook.scheduler.cache.cache import Cache

Raw = bytes | msgspec.Raw


class SliceStore:
    def __init__(self, cache: Cache, on_change: Callable[[], None]) -> None:
        self._table = cache.fleet.devices
        self._on_change = on_change
        self._unseen: set[str] = set()

    def begin_list(self) -> None:
        self._unseen = self._table.slice_names

    def upsert(self, raw: Raw) -> None:
        obj = msgspec.json.decode(raw)
        self._unseen.discard(name := obj["metadata"]["name"])
        self._table.put_slice(name, read_slice(obj))
        self._on_change()

    def delete(self, raw: Raw) -> None:
        self._table.put_slice(msgspec.json.decode(raw)["metadata"]["name"], None)
        self._on_change()

    def end_list(self) -> None:
        while self._unseen:
            self._table.put_slice(self._unseen.pop(), None)
        self._on_change()


def follow_devices(api: Api, cache: Cache, on_change: Callable[[], None]) -> list[Reflector]:
    """A cluster without the API has none of these objects."""
    fleet = cache.fleet

    def template_changed(*_: object) -> None:
        cache.claims_changed()
        on_change()

    def class_changed(
        key: Key, old: claims.DeviceClass | None, new: claims.DeviceClass | None
    ) -> None:
        with suppress(Uncountable):  # which is said to each pod that asks for it
            names_read(new.selectors if new else ())  # so that no review waits for the parser
        fleet.serve_extended_resources()
        template_changed()

    def claim_changed(
        key: Key, old: claims.ResourceClaim | None, new: claims.ResourceClaim | None
    ) -> None:
        cache.change_device_claim(key, old, new)
        on_change()

    classes = DictStore(claims.read_class, class_changed)
    templates = DictStore(claims.read_template, template_changed)
    made = DictStore(claims.read_claim, claim_changed)
    fleet.claims = claims.Claims(classes.objects, templates.objects, made.objects)

    def follow(plural: str, store: Store) -> Reflector:
        newest, *older = (f"/apis/{claims.GROUP}/{each}/{plural}" for each in claims.VERSIONS)
        return Reflector(api, newest, store, optional=True, older=older)

    return [
        follow("resourceslices", SliceStore(cache, on_change)),
        follow("deviceclasses", classes),
        follow("resourceclaimtemplates", templates),
        follow("resourceclaims", made),
    ]
