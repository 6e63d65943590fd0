"""Follows the workloads that admission has made gangs of, of every kind that policy knows."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from webhook import keys
from webhook.cluster.api import Api, Object
from webhook.cluster.reflector import Reflector
from webhook.cluster.stores import DictStore
from webhook.controllers.pod_groups import PodGroup, pod_group_for
from webhook.placement.owners import Owner, read_owner
from webhook.workloads.kinds import Kinds
from webhook.workloads.kinds.pods import POD
from webhook.workloads.objects import annotations
from webhook.workloads.workload import Kind


class Known(NamedTuple):
    label: tuple[str, str]  # its namespace and gang label
    owner: Owner | None  # if its pods are gated
    pod_group: PodGroup | None


OnChange = Callable[[Known | None, Known | None], None]


class _Metadata(msgspec.Struct):
    name: str
    namespace: str = ""
    annotations: dict[str, msgspec.Raw] | None = None


class _Head(msgspec.Struct):
    metadata: _Metadata


_decode_head = msgspec.json.Decoder(_Head).decode


class WorkloadStore(DictStore[Known]):
    def __init__(self, kind: Kind, on_change: OnChange) -> None:
        super().__init__(lambda obj: read_known(kind, obj), lambda _, old, new: on_change(old, new))

    def upsert(self, raw: bytes | msgspec.Raw) -> None:
        # Most workloads are not gangs, and are not worth decoding whole.
        metadata = _decode_head(raw).metadata
        is_gang = keys.GANG_SIZE in (metadata.annotations or ())
        if is_gang or (metadata.namespace, metadata.name) in self.objects:
            super().upsert(raw)


def read_known(kind: Kind, obj: Object) -> Known | None:
    if keys.GANG_SIZE not in annotations(obj):
        return None
    typed = {"apiVersion": f"{kind.group}/{kind.version}", "kind": kind.kind}
    workload = kind.read(kind, obj | typed)
    owner = read_owner(workload)
    label = owner.label if owner else workload.gang_label
    return Known((obj["metadata"]["namespace"], label), owner, pod_group_for(workload))


def gang_kinds(kinds: Kinds) -> list[Kind]:
    return [k for k in kinds.by_resource.values() if k.template != "checked" and k is not POD]


class _Watch(NamedTuple):
    kind: Kind
    store: WorkloadStore
    reflector: Reflector
    task: asyncio.Task[None]


class Workloads:
    """A kind that isn't installed, or that we may not list, just has no workloads."""

    def __init__(self, api: Api, kinds: Callable[[], Kinds], on_change: OnChange) -> None:
        self._api = api
        self._kinds = kinds
        self._on_change = on_change
        self._watches: dict[str, _Watch] = {}

    @property
    def reflectors(self) -> list[Reflector]:
        return [watch.reflector for watch in self._watches.values()]

    @property
    def tried(self) -> bool:
        """Whether each kind has been listed, or has been refused."""
        return bool(self._watches) and all(r.synced or r.error for r in self.reflectors)

    def look_again(self, resource: str) -> None:
        """Its CRD may have been installed since the last look."""
        watch = self._watches.get(resource)
        if watch and not watch.reflector.error:
            watch.reflector.nudge()

    async def run(self) -> None:
        followed = None
        try:
            while True:
                if followed is not (kinds := self._kinds()):
                    followed = kinds
                    self._follow({kind.resource: kind for kind in gang_kinds(kinds)})
                await asyncio.sleep(1)
        finally:
            for watch in self._watches.values():
                watch.task.cancel()

    def _follow(self, kinds: dict[str, Kind]) -> None:
        for resource, watch in list(self._watches.items()):
            if kinds.get(resource) != watch.kind:
                self._watches.pop(resource).task.cancel()
                for known in watch.store.objects.values():
                    self._on_change(known, None)
        for resource in kinds.keys() - self._watches.keys():
            kind = kinds[resource]
            store = WorkloadStore(kind, self._on_change)
            reflector = Reflector(self._api, kind.url(), store, optional=True)
            task = asyncio.create_task(reflector.run(), name=resource)
            self._watches[resource] = _Watch(kind, store, reflector, task)
