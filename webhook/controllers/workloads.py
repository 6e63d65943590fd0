"""Follows the workloads that admission has made gangs of, of every kind that policy knows."""

import asyncio
from collections import ChainMap
from collections.abc import Callable, Container, Iterator
from typing import NamedTuple

import msgspec

from webhook import keys
from webhook.admission.context import Context
from webhook.admission.current_spec import current_spec
from webhook.admission.requeued import is_marked_by_us
from webhook.cluster.api import Api, Object
from webhook.cluster.faults import contained
from webhook.cluster.reflector import Reflector
from webhook.cluster.stores import DictStore, Key
from webhook.controllers.movable import MovableWorkloads, OnMovable
from webhook.controllers.pod_groups import PodGroup, pod_group_for
from webhook.controllers.pod_owners import PodOwnerStore
from webhook.controllers.volcano_minimums import Minimum, minimum_for
from webhook.fit.gang_spec import GangSpec
from webhook.scheduler.cache.owners import Owner, read_owner
from webhook.workloads.kinds import Kinds
from webhook.workloads.kinds.pods import POD
from webhook.workloads.objects import annotations, labels
from webhook.workloads.workload import Kind


class Known(NamedTuple):
    label: tuple[str, str]  # its namespace and gang label
    owner: Owner | None  # if its pods are gated
    pod_group: PodGroup | None
    volcano_minimum: Minimum | None


OnChange = Callable[[Known | None, Known | None], None]
OnRelabel = Callable[[str], None]  # with the namespace, since a share may match by label


class _Metadata(msgspec.Struct):
    name: str
    namespace: str = ""
    labels: dict[str, str] | None = None
    annotations: dict[str, msgspec.Raw] | None = None


class _Head(msgspec.Struct):
    metadata: _Metadata


class _Stored(NamedTuple):
    encoded: bytes
    inputs: int
    spec: GangSpec | None


_OURS = frozenset({keys.GANG_SIZE, keys.REQUEUED})  # a gang, or a Job that we must resume
_encode = msgspec.json.Encoder().encode
_decode_head = msgspec.json.Decoder(_Head).decode


class WorkloadStore(DictStore[Known]):
    def __init__(
        self,
        kind: Kind,
        context: Context,
        on_change: OnChange,
        on_movable: OnMovable = lambda name, movable: None,
        on_relabel: OnRelabel = lambda namespace: None,
    ) -> None:
        super().__init__(self._read, self._changed)
        self._kind = kind
        self._context = context
        self._on_workload = on_change
        self._stored: dict[Key, _Stored] = {}
        self._movable = MovableWorkloads(kind, context, on_movable)
        self._pod_owners = PodOwnerStore(kind, self._pod_owner_changed)
        self._on_relabel = on_relabel

    @property
    def pod_owners(self) -> dict[Key, bytes]:
        return self._pod_owners.objects

    def begin_list(self) -> None:
        super().begin_list()
        self._pod_owners.begin_list()

    def end_list(self) -> None:
        super().end_list()
        self._pod_owners.end_list()

    def delete(self, raw: bytes | msgspec.Raw) -> None:
        super().delete(raw)
        self._pod_owners.delete(raw)

    def upsert(self, raw: bytes | msgspec.Raw) -> None:
        self._pod_owners.upsert(raw)
        # Most workloads are not gangs, and are not worth decoding whole.
        metadata = _decode_head(raw).metadata
        notes = metadata.annotations or ()
        # Admission doesn't guard the annotation there, and we may have suspended it all the same.
        is_unguarded = keys.REQUEUED in notes and not self._context.is_enabled(metadata.namespace)
        if is_unguarded and not is_marked_by_us(msgspec.json.decode(raw)):
            super().delete(raw)
        elif not _OURS.isdisjoint(notes) or (metadata.namespace, metadata.name) in self.objects:
            super().upsert(raw)

    def reread(self, namespaces: Container[str]) -> Iterator[None]:
        """Asks the policies again, and yields after each workload."""
        yield from self._movable.reread(self.pod_owners, namespaces)
        for key in [key for key in self._stored if key[0] in namespaces]:
            if stored := self._stored.pop(key, None):
                with contained(f"can't apply the policies to a {self._kind.kind}", *key):
                    self._set(key, self._read(msgspec.json.decode(stored.encoded)))
                yield

    def _read(self, obj: Object) -> Known | None:
        if _OURS.isdisjoint(annotations(obj)):
            return None
        kind, metadata = self._kind, obj["metadata"]
        typed = {"apiVersion": f"{kind.group}/{kind.version}", "kind": kind.kind}
        workload, key = kind.read(kind, obj | typed), (metadata["namespace"], metadata["name"])
        # Most changes are of its status, which no policy is asked about again.
        inputs = hash(_encode((metadata["uid"], obj.get("spec"), labels(obj), annotations(obj))))
        before = self._stored.get(key)
        is_same = before is not None and before.inputs == inputs
        spec = before.spec if before and is_same else current_spec(workload, key[0], self._context)
        owner = read_owner(workload, spec)
        self._stored.pop(key, None)
        if owner and owner.wanted:  # one that is idle is read again when it wakes
            self._stored[key] = _Stored(_encode(obj), inputs, spec)
        label = owner.label if owner else workload.gang_label
        return Known((key[0], label), owner, pod_group_for(workload), minimum_for(workload))

    def _pod_owner_changed(self, key: Key, old: bytes | None, new: bytes | None) -> None:
        self._movable.changed(key, old, new)
        if old and new and self._context.policies.shares:
            before, after = (_decode_head(each).metadata.labels for each in (old, new))
            if before != after:
                self._on_relabel(key[0])

    def _changed(self, key: Key, old: Known | None, new: Known | None) -> None:
        if new is None:
            self._stored.pop(key, None)
        self._on_workload(old, new)


def gang_kinds(kinds: Kinds) -> list[Kind]:
    return [k for k in kinds.by_resource.values() if k.template != "checked" and k is not POD]


class _Watch(NamedTuple):
    store: WorkloadStore
    reflector: Reflector
    task: asyncio.Task[None]


class Workloads:
    """A kind that isn't installed, or that we may not list, just has no workloads."""

    def __init__(
        self,
        api: Api,
        context: Context,
        on_change: OnChange,
        on_movable: OnMovable,
        on_relabel: OnRelabel,
    ) -> None:
        self._api = api
        self._context = context
        self._on_change = on_change
        self._on_movable = on_movable
        self._on_relabel = on_relabel
        self._watches: dict[Kind, _Watch] = {}

    @property
    def reflectors(self) -> list[Reflector]:
        return [watch.reflector for watch in self._watches.values()]

    @property
    def stores(self) -> list[WorkloadStore]:
        return [watch.store for watch in self._watches.values()]

    @property
    def tried(self) -> bool:
        """Whether each kind has been listed, or has been refused."""
        return bool(self._watches) and all(r.synced or r.error for r in self.reflectors)

    def look_again(self, resource: str) -> None:
        """Its CRD may have been installed since the last look."""
        for kind, watch in self._watches.items():
            if kind.resource == resource and not watch.reflector.error:
                watch.reflector.nudge()

    async def run(self) -> None:
        followed = None
        try:
            while True:
                if followed is not (kinds := self._context.policies.kinds):
                    followed = kinds
                    self._follow([served for kind in gang_kinds(kinds) for served in kind.versions])
                await asyncio.sleep(1)
        finally:
            for watch in self._watches.values():
                watch.task.cancel()

    def _follow(self, kinds: list[Kind]) -> None:
        for kind in [kind for kind in self._watches if kind not in kinds]:
            watch = self._watches.pop(kind)
            watch.task.cancel()
            watch.store.begin_list()
            watch.store.end_list()
        owners: dict[str, list[dict[Key, bytes]]] = {}
        for kind in kinds:
            if kind not in self._watches:
                store = WorkloadStore(
                    kind, self._context, self._on_change, self._on_movable, self._on_relabel
                )
                reflector = Reflector(self._api, kind.url(), store, optional=True)
                task = asyncio.create_task(reflector.run(), name=kind.resource)
                self._watches[kind] = _Watch(store, reflector, task)
            owners.setdefault(kind.resource, []).append(self._watches[kind].store.pod_owners)
        self._context.workloads = {name: ChainMap(*each) for name, each in owners.items()}
