"""What only some clusters have: Kueue's queues, Trainer's runtimes and Kubernetes' PodGroups."""

import asyncio
from collections import ChainMap
from collections.abc import Callable
from typing import Any

from webhook.admission.context import Context
from webhook.backends import kueue_queues
from webhook.cluster.api import Api, Object
from webhook.cluster.reflector import Reflector
from webhook.cluster.stores import DictStore, Key
from webhook.scheduler.cache.cache import Cache
from webhook.workloads import native_groups
from webhook.workloads.kinds import trainer_runtime
from webhook.workloads.native_groups import NativeGroup

_TICK_SECONDS = 0.1

OnGroup = Callable[[Key, NativeGroup | None, NativeGroup | None], None]


def _is_absent(reflector: Reflector) -> bool:
    return reflector.synced and not reflector.found


class _Watch:
    """Of one kind, at the first of its versions that is served."""

    def __init__(
        self,
        api: Api,
        paths: list[str],
        read: Callable[[Object], Any],
        on_change: Callable[[Key, Any, Any], None] | None = None,
    ) -> None:
        stores = [DictStore(read, on_change) for _ in paths]
        self.objects: ChainMap[Key, Any] = ChainMap(*(store.objects for store in stores))
        self._reflectors = [
            Reflector(api, path, store, optional=True)
            for path, store in zip(paths, stores, strict=True)
        ]

    @property
    def in_use(self) -> list[Reflector]:
        """Not more than is needed: each version costs the operator a conversion of every change."""
        served = next((n for n, each in enumerate(self._reflectors) if not _is_absent(each)), None)
        return self._reflectors if served is None else self._reflectors[: served + 1]


class Integrations:
    """An operator that isn't installed has no objects."""

    def __init__(self, api: Api, context: Context, cache: Cache, on_group: OnGroup) -> None:
        self._context = context
        roots = [f"/apis/{kueue_queues.GROUP}/{version}" for version in kueue_queues.VERSIONS]
        self._kueue = {
            kind: _Watch(api, [f"{root}/{plural}" for root in roots], read)
            for kind, (plural, read) in kueue_queues.READERS.items()
        }
        self._queues = kueue_queues.KueueQueues({k: w.objects for k, w in self._kueue.items()})
        root = f"/apis/{trainer_runtime.GROUP}/{trainer_runtime.VERSION}"
        self._runtimes = [
            _Watch(api, [f"{root}/{plural}"], trainer_runtime.summary)
            for plural in trainer_runtime.PLURALS.values()
        ]
        paths = [f"/apis/{native_groups.GROUP}/{each}/podgroups" for each in native_groups.VERSIONS]
        self._groups = groups = _Watch(api, paths, native_groups.read_pod_group, on_group)
        context.native_groups = groups.objects
        preempted = _Watch(
            api,
            [f"{root}/workloads" for root in roots],
            kueue_queues.preemptor_of,
            lambda _, old, new: cache.change_kueue_preemptor(old, new),
        )
        self._watches = [*self._kueue.values(), *self._runtimes, groups, preempted]
        context.runtimes = ChainMap(*(watch.objects for watch in self._runtimes))
        self.tried = False
        """Whether each kind has been listed, or has been refused."""

    @property
    def has_native_groups(self) -> bool:
        """Whether the cluster has PodGroups, and we may read them."""
        served = self._groups.in_use[-1]
        return served.found and not served.refused

    async def run(self) -> None:
        running: dict[Reflector, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as tasks:
            while True:
                wanted = {reflector for watch in self._watches for reflector in watch.in_use}
                for reflector in wanted - running.keys():
                    running[reflector] = tasks.create_task(reflector.run(), name=reflector.path)
                for reflector in running.keys() - wanted:
                    running.pop(reflector).cancel()
                is_known = all(watch.in_use[-1].synced for watch in self._kueue.values())
                self._context.kueue = self._queues if is_known else None
                self._context.has_trainer = not _is_absent(self._runtimes[0].in_use[-1])
                self.tried = self.tried or all(each.synced or each.error for each in wanted)
                await asyncio.sleep(_TICK_SECONDS)
