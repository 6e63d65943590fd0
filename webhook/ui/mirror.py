"""The nodes, pods, Gangs and Controls that the user may read, kept up to date by watches."""

import asyncio
import time
from collections.abc import Callable, Iterator
from functools import lru_cache
from sys import intern
from typing import NamedTuple

import msgspec

from webhook import keys
from webhook.capacity.devices import claims
from webhook.capacity.records import Lifetime, PodTraits, pod_record
from webhook.cluster import controls
from webhook.cluster.api import Api, ApiError, Object
from webhook.cluster.gangs import from_object, gangs_path
from webhook.cluster.reflector import Reflector
from webhook.cluster.snapshot import ABOUT_DEVICES
from webhook.cluster.stores import DictStore
from webhook.errors import InputError
from webhook.views.pages.elements import stamp
from webhook.workloads.objects import dig, labels, mapping, sequence


class OtherPod(NamedTuple):
    """One that is in no gang and has no accelerator. Most are, and only a search for room needs
    them, so each is read once."""

    uid: str
    name: str
    node: str
    traits: PodTraits
    lifetime: Lifetime


_Kept = bytes | OtherPod  # any other object is kept encoded, which is small


class Mirror:
    def __init__(self, api: Api) -> None:
        self.namespace: str | None = None  # None if it has the whole cluster's pods, and its nodes
        self.gangs = DictStore(from_object)
        self.controls = DictStore(controls.from_object)
        self.notes: list[str] = []
        self._api = api
        self._stores: list[DictStore[_Kept]] = []
        self._reflectors: list[Reflector] = []

    async def choose(self, namespace: str | None) -> None:
        """The whole cluster if it may be read, and else one namespace. Raises ApiError."""
        whole = not namespace and await self._may_list("/api/v1/nodes", "/api/v1/pods")
        self.namespace = own = None if whole else namespace or self._api.namespace
        if own:
            why = "as you asked" if namespace else "since you may not list nodes and all pods"
            self.notes.append(f"Only the namespace {own!r} is shown, {why}.")
        else:
            self._follow("v1", "Node", "/api/v1/nodes", _node)
            await self._follow_devices()
        pods = f"/api/v1/namespaces/{own}/pods" if own else "/api/v1/pods"
        if not await self._may_list(pods):
            raise InputError(
                f"you may not list pods in the namespace {own!r}. Name your own with --namespace."
            )
        self._follow("v1", "Pod", pods, _pod)
        if await self._may_list(gangs_path(own)):
            self._reflectors.append(Reflector(self._api, gangs_path(own), self.gangs))
        else:
            remedy = "That takes the Gang CRD, and `list` on Gangs"
            self.notes.append(f"No Gang can be read, so no queue or kept room is shown. {remedy}.")
        if await self._may_list(path := controls.controls_path(own)):
            self._reflectors.append(Reflector(self._api, path, self.controls))
        else:
            self.notes.append("No Control can be read, so only holds of waiting work are shown.")

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for reflector in self._reflectors:
                tasks.create_task(reflector.run())

    async def filled(self) -> None:
        """Raises InputError."""
        for reflector in self._reflectors:
            while not reflector.synced:
                if reflector.error:
                    raise InputError(f"the cluster can't be read: {reflector.error}")
                await asyncio.sleep(0.05)

    @property
    def lost(self) -> str:
        if not (behind := [each for each in self._reflectors if each.error or each.stale]):
            return ""
        seen_at = stamp(time.time() - max(each.age_seconds for each in behind))
        cause = next((each.error for each in behind if each.error), "its watches are silent")
        return f"Lost the cluster. This is how it was at {seen_at}. Trying again, after: {cause}"

    def objects(self) -> Iterator[Object]:
        """As of this call, less the other pods. They may be iterated in another thread."""
        return map(msgspec.json.decode, [each for each in self._kept() if isinstance(each, bytes)])

    def other_pods(self) -> list[OtherPod]:
        return [each for each in self._kept() if isinstance(each, OtherPod)]

    def _kept(self) -> Iterator[_Kept]:
        return (each for store in self._stores for each in store.objects.values())

    async def _follow_devices(self) -> None:
        for version in (f"{claims.GROUP}/{each}" for each in claims.VERSIONS):
            paths = {kind: f"/apis/{version}/{plural}" for kind, plural in ABOUT_DEVICES.items()}
            if await self._may_list(*paths.values()):
                for kind, path in paths.items():
                    self._follow(version, kind, path, msgspec.json.encode)
                return

    def _follow(
        self, version: str, kind: str, path: str, keep: Callable[[Object], _Kept | None]
    ) -> None:
        store = DictStore(lambda obj: keep(obj | {"apiVersion": version, "kind": kind}))
        self._stores.append(store)
        self._reflectors.append(Reflector(self._api, path, store))

    async def _may_list(self, *paths: str) -> bool:
        try:
            for path in paths:
                await self._api.get(path, limit=1)
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            return False
        return True


def _node(node: Object) -> _Kept:
    return msgspec.json.encode(node | {"status": mapping(node, "status") | {"images": None}})


def _pod(pod: Object) -> _Kept | None:
    if dig(pod, "status", "phase") in ("Succeeded", "Failed"):
        return None
    containers = (*sequence(pod, "spec", "containers"), *sequence(pod, "spec", "initContainers"))
    is_extended = any("/" in name for c in containers for name in mapping(c, "resources", "limits"))
    if is_extended or keys.GANG in labels(pod) or dig(pod, "spec", "resourceClaims"):
        return msgspec.json.encode(pod)
    record = pod_record(pod)
    if not record.node:
        return None
    uid, name = record.metadata.uid, record.metadata.name
    return OtherPod(uid, name, intern(record.node), _shared(record.traits), record.lifetime)


@lru_cache(maxsize=16_384)
def _shared(traits: PodTraits) -> PodTraits:
    return traits
