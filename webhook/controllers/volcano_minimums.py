"""Volcano sets a PodGroup's minimum once. After a scale-down, no lost pod would be replaced."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from webhook.backends.volcano import VOLCANO
from webhook.cluster.api import Api, ApiError, Object
from webhook.cluster.faults import contained
from webhook.cluster.reflector import Reflector
from webhook.cluster.stores import DictStore, Key
from webhook.workloads.journal import Journal
from webhook.workloads.objects import annotation_path, dig, mapping, sequence
from webhook.workloads.quantity import amount
from webhook.workloads.workload import Workload

log = logging.getLogger(__name__)

_API = "/apis/scheduling.volcano.sh/v1beta1"
_RETRY_SECONDS = 5

Owner = tuple[str, str, str]  # a namespace, a kind and a name


class Minimum(NamedTuple):
    owner: Owner
    pods: int


def minimum_for(workload: Workload) -> Minimum | None:
    """None unless it was admission that gave Volcano the minimum."""
    journal, path = Journal.read(workload.object), annotation_path(VOLCANO.size_annotation)
    is_ours = journal and any(edit.path == path for edit in journal.edits)
    if not is_ours or not (pods := sum(role.count for role in workload.roles)):
        return None
    namespace = workload.object["metadata"]["namespace"]
    return Minimum((namespace, workload.kind.kind, workload.name), pods)


class _Stored(NamedTuple):
    owner: Owner
    pods: int
    resources: Object


def _read(group: Object) -> _Stored | None:
    owners = sequence(group, "metadata", "ownerReferences")
    if not owners or not (pods := dig(group, "spec", "minMember")):
        return None
    kind, name = owners[0]["kind"], owners[0]["name"]
    if kind == "ReplicaSet":
        kind, name = "Deployment", name.rpartition("-")[0]
    owner = group["metadata"]["namespace"], kind, name
    return _Stored(owner, pods, mapping(group, "spec", "minResources"))


class VolcanoMinimums:
    def __init__(self, api: Api, is_leader: Callable[[], bool]) -> None:
        self._writes = api.lane()
        self._is_leader = is_leader
        self._wanted: dict[Owner, int] = {}
        self._changed = asyncio.Event()
        self._stored = DictStore(_read, lambda *_: self._changed.set())
        self._reflector = Reflector(api, f"{_API}/podgroups", self._stored, optional=True)

    def change(self, old: Minimum | None, new: Minimum | None) -> None:
        if old and old != new:
            self._wanted.pop(old.owner, None)
        if new and old != new:
            self._wanted[new.owner] = new.pods
            self._changed.set()

    async def run(self) -> None:
        await self._changed.wait()  # most clusters have no Volcano to watch
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._reflector.run())
            while True:
                self._changed.clear()
                for key, stored in list(self._stored.objects.items()):
                    pods = self._wanted.get(stored.owner, stored.pods)
                    if pods != stored.pods and self._is_leader():
                        with contained("can't resize a PodGroup", *key):
                            await self._resize(key, stored, pods)
                with suppress(TimeoutError):
                    async with asyncio.timeout(_RETRY_SECONDS):
                        await self._changed.wait()

    async def _resize(self, key: Key, stored: _Stored, pods: int) -> None:
        resources = {
            name: f"{amount(name, str(total)) * pods // stored.pods}{'m' * (name == 'cpu')}"
            for name, total in stored.resources.items()
        }
        spec = {"minMember": pods, "minResources": resources}
        try:
            await self._writes.patch(
                f"{_API}/namespaces/{key[0]}/podgroups/{key[1]}", {"spec": spec}
            )
        except ApiError as error:
            log.warning("can't resize the PodGroup %s/%s: %s", *key, error)
