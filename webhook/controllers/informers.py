"""All that a replica knows of the cluster, and whether that is up to date."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

from webhook.admission.attribution import attribute, parents
from webhook.admission.context import Context
from webhook.capacity.capacity_blocks import read_node_class
from webhook.cluster import controls
from webhook.cluster.api import Api, Object
from webhook.cluster.reflector import Reflector
from webhook.cluster.stores import DictStore, Key
from webhook.controllers.devices import follow_devices
from webhook.controllers.index import NodeStore, PodStore
from webhook.controllers.integrations import Integrations
from webhook.controllers.namespaces import Namespaces
from webhook.controllers.workloads import Known, OnChange, Workloads, WorkloadStore
from webhook.fit.movable import Movable, WorkloadName
from webhook.scheduler.cache import storage
from webhook.scheduler.cache.budgets import read_budget
from webhook.scheduler.cache.cache import Cache
from webhook.scheduler.cache.controls import Control
from webhook.workloads.native_groups import NativeGroup
from webhook.workloads.quotas import ResourceQuota, read_resource_quota

T = TypeVar("T")

_TICK_SECONDS = 0.1


class Features(NamedTuple):
    """Each needs rights of its own."""

    resource_claims: bool = True
    capacity_blocks: bool = True


_EVERYTHING = Features()


class Informers:
    def __init__(
        self,
        api: Api,
        context: Context,
        cache: Cache,
        on_workload: OnChange = lambda old, new: None,
        gangs: Reflector | None = None,
        features: Features = _EVERYTHING,
        webhook_configuration: str = "closeranks",
    ) -> None:
        self.changed = asyncio.Event()
        self.behind = True
        """Whether a watch that scheduling rests on is stale."""
        # What a leader must know of its predecessor's decisions, and of people's.
        self._decisions = [gangs, self._follow_controls(api)] if gangs else []
        self.workloads = Workloads(
            api, context, self._workload_changed, self._movable_changed, cache.attribution_changed
        )
        self.context = context
        self.cache = cache
        self._on_workload = on_workload
        self._integrations = Integrations(api, context, cache, self._native_group_changed)
        self._fleet = cache.fleet
        self._fleet.stale = True
        self._edited_namespaces: set[str] = set()
        self._namespaces = Namespaces(api, webhook_configuration, self._edited_namespaces.add)
        context.namespaces = cache.namespaces = self._namespaces.objects
        context.is_enabled = cache.is_enabled = self._namespaces.is_enabled
        cache.shares = lambda: context.policies.shares
        cache.attribute = partial(attribute, context=context)
        cache.parents = partial(parents, context=context)
        self._pods = PodStore(context, cache, self.changed.set)
        self.pod_runs = self._pods.runs
        self.bound_elsewhere = self._pods.bound_elsewhere
        self._index = [
            Reflector(api, "/api/v1/nodes", NodeStore(cache, self.changed.set)),
            Reflector(api, "/api/v1/pods", self._pods),
        ]
        self._needed = [self._namespaces.reflector, *self._index]
        self._storage = self._follow_storage(api)
        self._devices = (
            follow_devices(api, cache, self.changed.set) if features.resource_claims else []
        )
        blocks = [self._follow_node_classes(api)] if features.capacity_blocks else []
        self._optional = [
            self._namespaces.configuration,
            *self._storage,
            *self._devices,
            *blocks,
            *self._follow_limits(api),
            *self._decisions,
        ]

    @property
    def age_seconds(self) -> float:
        return max(reflector.age_seconds for reflector in self._index)

    def not_synced(self) -> str | None:
        """What has never been listed. Only nodes, pods and namespaces can't be done without."""
        lacking = [r for r in self._needed if not r.synced]
        lacking += [r for r in self._optional if not (r.synced or r.error)]
        if lacking:
            return f"waiting for the first list of {lacking[0].path.rpartition('/')[2]}"
        if not self._integrations.tried:
            return "waiting for the first list of queues, runtimes and PodGroups"
        return None if self.workloads.tried else "waiting for the first list of workloads"

    def hurry(self) -> None:
        for reflector in (
            *self._needed,
            *self.workloads.reflectors,
            *self._devices,
            *self._decisions,
        ):
            reflector.hurry()

    def have_reached(self, moment: float) -> bool:
        return all(reflector.current_at >= moment for reflector in self._relied_on())

    def check_freshness(self) -> None:
        # A kind that policy has just added is not behind during its first list.
        self.behind = any(r.stale and (r.synced or r.error) for r in self._relied_on())
        stale = any(reflector.stale for reflector in self._index)
        if stale != self._fleet.stale:
            self._fleet.stale = stale
            self.changed.set()
        has_groups = self._integrations.has_native_groups
        self.cache.native_groups = self.context.native_groups if has_groups else None
        self.cache.volumes.known = all(r.synced for r in self._storage)
        known = bool(self._devices) and all(r.found and not r.refused for r in self._devices)
        if known != self._fleet.devices.known:
            self._fleet.devices.known = known
            self.cache.claims_changed()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            # What a pod or a workload may ask for depends on its namespace.
            first = self._namespaces.reflector, self._namespaces.configuration
            for reflector in first:
                tasks.create_task(reflector.run(), name=reflector.path)
            while not all(r.synced or r.error for r in first):  # noqa: ASYNC110 (no one event)
                await asyncio.sleep(0.005)
            self._edited_namespaces.clear()
            for reflector in (r for r in (*self._needed, *self._optional) if r not in first):
                tasks.create_task(reflector.run(), name=reflector.path)
            tasks.create_task(self.workloads.run(), name="workloads")
            tasks.create_task(self._integrations.run(), name="integrations")
            tasks.create_task(self._follow_policies(), name="policies")
            while True:
                self.check_freshness()
                await asyncio.sleep(_TICK_SECONDS)

    async def _follow_policies(self) -> None:
        """A gang follows the policies, and the labels of its namespace, which they match."""
        policies = self.context.policies
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            edited = set(self._edited_namespaces)
            self._edited_namespaces.clear()
            is_reloaded, policies = policies is not self.context.policies, self.context.policies
            for namespace in edited:
                self.cache.attribution_changed(namespace)
            if is_reloaded or edited:
                self.changed.set()  # a window may have gone
                stores: list[PodStore | WorkloadStore] = [self._pods, *self.workloads.stores]
                for store in stores:
                    for _ in store.reread(self._namespaces.objects if is_reloaded else edited):
                        await asyncio.sleep(0)

    def _relied_on(self) -> list[Reflector]:
        """One kind's broken conversion webhook, or a missing right, must not stop all gangs."""
        others = (*self.workloads.reflectors, *self._devices, *self._decisions)
        return [*self._needed, *(reflector for reflector in others if not reflector.refused)]

    def _follow_controls(self, api: Api) -> Reflector:
        def changed(key: Key, old: Control | None, new: Control | None) -> None:
            self.cache.put_control(*key, new)
            self.changed.set()

        store = DictStore(controls.from_object, changed)
        return Reflector(api, controls.controls_path(), store, optional=True)

    def _follow_storage(self, api: Api) -> list[Reflector]:
        def changed(*_: object) -> None:
            self.cache.storage_changed()
            self.changed.set()

        def follow(path: str, read: Callable[[Object], T | None]) -> dict[Key, T]:
            store = DictStore(read, changed)
            reflectors.append(Reflector(api, path, store))
            return store.objects

        def limits_changed(key: Key, _: object, new: dict[str, int] | None) -> None:
            self.cache.put_attach_limits(key[1], new)
            self.changed.set()

        reflectors: list[Reflector] = []
        known, group = self.cache.volumes, "/apis/storage.k8s.io/v1"
        known.claims = follow("/api/v1/persistentvolumeclaims", storage.read_claim)
        known.volumes = follow("/api/v1/persistentvolumes", storage.read_volume)
        known.late_classes = follow(f"{group}/storageclasses", storage.read_late_class)
        known.reporting_drivers = follow(f"{group}/csidrivers", storage.read_reporting_driver)
        known.capacities = follow(f"{group}/csistoragecapacities", storage.read_capacity)
        limits = DictStore(storage.read_attach_limits, limits_changed)
        return [*reflectors, Reflector(api, f"{group}/csinodes", limits)]

    def _follow_node_classes(self, api: Api) -> Reflector:
        def changed(*_: object) -> None:
            self._fleet.table.version += 1
            self.changed.set()

        store = DictStore(read_node_class, changed)
        self._fleet.capacity_blocks.by_node_class = store.objects
        return Reflector(api, "/apis/karpenter.k8s.aws/v1/ec2nodeclasses", store, optional=True)

    def _follow_limits(self, api: Api) -> list[Reflector]:
        """Disruption budgets, quotas, and the ConfigMap by which Cluster Autoscaler is known."""

        def quota_changed(key: Key, old: ResourceQuota | None, new: ResourceQuota | None) -> None:
            self.cache.put_quota(*key, new)
            self.changed.set()

        def autoscaler_changed(key: Key, old: bool | None, new: bool | None) -> None:
            self.cache.has_cluster_autoscaler = bool(new)
            self.changed.set()

        self.context.quotas = self.cache.quotas
        budgets = DictStore(read_budget)
        self.cache.budgets = budgets.objects
        return [
            Reflector(api, "/apis/policy/v1/poddisruptionbudgets", budgets),
            Reflector(api, "/api/v1/resourcequotas", DictStore(read_resource_quota, quota_changed)),
            Reflector(
                api,
                "/api/v1/namespaces/kube-system/configmaps",
                DictStore(bool, autoscaler_changed),
                params={"fieldSelector": "metadata.name=cluster-autoscaler-status"},
            ),
        ]

    def _native_group_changed(
        self, key: Key, old: NativeGroup | None, new: NativeGroup | None
    ) -> None:
        self.cache.native_group_changed(*key)
        self.changed.set()
        if any(group and group.binds for group in (old, new)):
            self._edited_namespaces.add(key[0])

    def _movable_changed(self, name: WorkloadName, movable: Movable | None) -> None:
        self.cache.put_movable(name, movable)
        self.changed.set()

    def _workload_changed(self, old: Known | None, new: Known | None) -> None:
        self.cache.change_owner(old.owner if old else None, new.owner if new else None)
        self._on_workload(old, new)
        if old and not new and self.context.picks:
            self.context.picks.forget(old.label)
        self.changed.set()
