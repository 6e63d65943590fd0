"""PodGroups, for the gang schedulers that need one made for them. Each goes with its workload."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from webhook.backends.choice import BACKENDS
from webhook.cluster.api import Api, ApiError, Object
from webhook.cluster.events import post_event
from webhook.cluster.faults import contained
from webhook.cluster.reflector import Reflector
from webhook.cluster.stores import DictStore, Key
from webhook.workloads.objects import mapping, sequence
from webhook.workloads.workload import Workload

_RETRY_SECONDS = 5


class PodGroup(NamedTuple):
    api_version: str
    namespace: str
    name: str
    spec: Object
    owner: Object  # an owner reference

    @property
    def key(self) -> Key:
        return self.namespace, self.name


def pod_group_for(workload: Workload) -> PodGroup | None:
    obj = workload.object
    metadata = obj["metadata"]
    wanted = next(
        filter(None, (backend.pod_group(workload) for backend in BACKENDS.values())), None
    )
    if wanted is None or metadata.get("deletionTimestamp"):
        return None
    owner = {
        "apiVersion": obj["apiVersion"],
        "kind": obj["kind"],
        "name": metadata["name"],
        "uid": metadata["uid"],
        "controller": True,
    }
    return PodGroup(wanted[0], metadata["namespace"], workload.gang_label, wanted[1], owner)


class PodGroups:
    def __init__(self, api: Api, is_leader: Callable[[], bool]) -> None:
        self._api = api
        self._writes = api.lane()
        self._is_leader = is_leader
        self._wanted: dict[str, PodGroup] = {}  # by the workload's uid, as are the next two
        self._due: set[str] = set()
        self._complaints: dict[str, str] = {}
        self._stored: dict[str, DictStore[str]] = {}  # by API version: each PodGroup's uid
        self._changed = asyncio.Event()

    def change(self, old: PodGroup | None, new: PodGroup | None) -> None:
        if old and old != new:
            self._wanted.pop(old.owner["uid"], None)
            self._complaints.pop(old.owner["uid"], None)
        if new and old != new:
            self._wanted[new.owner["uid"]] = new
            self._make_due(new.owner["uid"])

    async def run(self) -> None:
        async with asyncio.TaskGroup() as watches:
            while True:
                self._changed.clear()
                # Whatever falls due during a write is thus written again.
                due, self._due = self._due, set()
                for uid in [uid for uid in self._wanted if uid in due]:
                    if (group := self._wanted.get(uid)) and not await self._settle(group, watches):
                        self._due.add(uid)
                with suppress(TimeoutError):
                    async with asyncio.timeout(_RETRY_SECONDS if self._due else None):
                        await self._changed.wait()

    async def _settle(self, group: PodGroup, watches: asyncio.TaskGroup) -> bool:
        if group.api_version not in self._stored:
            watches.create_task(self._follow(group.api_version).run())
        # Until the watch has seen it, its deletion could go unseen too.
        is_seen = group.key in self._stored[group.api_version].objects
        with contained("can't reconcile a PodGroup", *group.key):
            return self._is_leader() and await self._ensure(group) and is_seen
        return False

    def _make_due(self, uid: str) -> None:
        self._due.add(uid)
        self._changed.set()

    def _follow(self, api_version: str) -> Reflector:
        store = DictStore(lambda obj: obj["metadata"]["uid"], self._note_loss)
        self._stored[api_version] = store
        return Reflector(self._api, f"/apis/{api_version}/podgroups", store, optional=True)

    def _note_loss(self, key: Key, old: str | None, new: str | None) -> None:
        for uid, group in self._wanted.items() if old else ():
            if group.key == key:
                self._make_due(uid)

    async def _ensure(self, group: PodGroup) -> bool:
        try:
            complaint = await self._write(group)
        except ApiError as error:
            complaint = (
                f"{group.api_version} is not installed" if error.status == 404 else str(error)
            )
        uid = group.owner["uid"]
        if complaint is None:
            self._complaints.pop(uid, None)
        elif self._complaints.get(uid) != complaint and self._is_leader():
            message = f"Its scheduler waits for the PodGroup {group.name}, but {complaint}."
            regarding = {**group.owner, "namespace": group.namespace}
            if await post_event(
                self._writes, regarding, reason="Stuck", message=message, warning=True
            ):
                self._complaints[uid] = complaint
        return complaint is None

    async def _write(self, group: PodGroup) -> str | None:
        collection = f"/apis/{group.api_version}/namespaces/{group.namespace}/podgroups"
        try:
            stored = await self._writes.get(f"{collection}/{group.name}")
        except ApiError as error:
            if error.status != 404:
                raise
            metadata = {"name": group.name, "ownerReferences": [group.owner]}
            body = {"apiVersion": group.api_version, "kind": "PodGroup", "metadata": metadata}
            await self._writes.create(collection, {**body, "spec": group.spec})
            return None
        owners = sequence(stored, "metadata", "ownerReferences")
        if all(owner["uid"] != group.owner["uid"] for owner in owners):
            return "one of that name belongs to something else"
        if changes := _changes(mapping(stored, "spec"), group.spec):
            await self._writes.patch(f"{collection}/{group.name}", {"spec": changes})
        return None


def _changes(stored: Object, wanted: Object) -> Object:
    """A merge patch that replaces each of our fields whole, and leaves the others."""
    return {
        field: dict.fromkeys(mapping(stored, field)) | value if isinstance(value, dict) else value
        for field, value in wanted.items()
        if stored.get(field) != value
    }
