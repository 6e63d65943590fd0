"""The cluster as the watches last showed it. It holds facts only, and no decision of ours."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from webhook import keys
from webhook.capacity.devices.claims import Key, ResourceClaim
from webhook.capacity.fleet import Fleet
from webhook.capacity.records import NodeRecord, PodRecord
from webhook.fit.gang_spec import GangSpec
from webhook.fit.movable import Movable, WorkloadName
from webhook.policy.shares import Attribution, Share
from webhook.scheduler.cache.budgets import Budget
from webhook.scheduler.cache.controls import Control
from webhook.scheduler.cache.gated_gangs import GatedGangs
from webhook.scheduler.cache.owners import Owner, Owners
from webhook.scheduler.cache.pods import GangKey, PodInfo
from webhook.scheduler.cache.volumes import Volumes
from webhook.workloads.native_groups import NativeGroups
from webhook.workloads.objects import Json
from webhook.workloads.quotas import ResourceQuota
from webhook.workloads.shape import PodShape

_KARPENTER_POOL = "karpenter.sh/nodepool"


@dataclass(slots=True)
class Changes:
    """What the leader has yet to look at."""

    gangs: dict[GangKey, None] = field(default_factory=dict)  # a set that keeps its order
    workloads: set[str] = field(default_factory=set)  # by uid
    succeeded: set[str] = field(default_factory=set)  # pods, which need no replacement
    quotas: set[str] = field(default_factory=set)  # by namespace
    movable: set[WorkloadName] = field(default_factory=set)
    namespaces: set[str] = field(default_factory=set)  # whose work may be in other shares now
    supply: bool = False  # of nodes: an answer to a request
    claims: bool = False  # on volumes or devices, or what they rest on


class Answer(NamedTuple):
    """What has gone wrong with a request for nodes."""

    problem: str
    is_final: bool


class Cache:
    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet
        self.namespaces: Mapping[str, Json] = {}
        self.is_enabled: Callable[[str], bool] = lambda namespace: True
        self.shares: Callable[[], tuple[Share, ...]] = tuple
        self.attribute: Callable[[Json, str], Attribution] = lambda pod, namespace: Attribution()
        self.parents: Callable[[Json, str], Iterable[Json]] = lambda pod, namespace: ()
        self.pods: dict[str, PodInfo] = {}
        self.gangs: dict[GangKey, dict[str, PodInfo]] = {}
        self._gated = GatedGangs(fleet)
        self.owners = Owners()
        self.movable: dict[WorkloadName, Movable] = {}
        self.volumes = Volumes()
        self.budgets: Mapping[tuple[str, str], Budget] = {}  # by namespace and name
        self.quotas: dict[str, dict[str, ResourceQuota]] = {}  # likewise
        self.kueue_preemptors: Counter[str] = Counter()  # by uid: how many it has preempted
        self.native_groups: NativeGroups | None = None  # None where they can't be read
        self.controls: dict[str, dict[str, Control]] = {}  # likewise
        self.has_cluster_autoscaler = False
        self.node_uids: dict[str, str] = {}  # by name
        self.node_requests: dict[str, Answer] = {}  # by name
        self.own_namespace = ""  # which has the placeholders
        # A bare Pod is its own workload. This is `Owner.spec` for those that are gated.
        self.bare_specs: dict[str, GangSpec | None] = {}
        self.changes: Changes | None = None  # noted only while this replica leads

    @property
    def has_autoscaler(self) -> bool:
        return self.has_cluster_autoscaler or self.fleet.has_label(_KARPENTER_POOL)

    def has_rival(self, shape: PodShape, priority: int) -> bool:
        """Whether such a single pod may be held for a gang. An autoscaler would not see it then."""
        return self._gated.compete_with(shape, priority) and not self.has_autoscaler

    def has_scheduler(self, name: str) -> bool:
        return name == keys.DEFAULT_SCHEDULER or name in self.fleet.pods.schedulers

    def put_pod(self, pod: PodInfo) -> None:
        old = self.pods.get(pod.uid)
        if old == pod:
            return
        if old and old.gang != pod.gang:
            self.remove_pod(pod.uid)
        elif old:
            pod.since = old.since
        self._gated.change(self.pods.get(pod.uid), pod)
        self.pods[pod.uid] = self.gangs.setdefault(pod.gang, {})[pod.uid] = pod
        self._changed(pod.gang)

    def remove_pod(self, uid: str, *, succeeded: bool = False) -> None:
        pod = self.pods.pop(uid, None)
        if pod is None:
            return
        self._gated.change(pod, None)
        self.bare_specs.pop(uid, None)
        del self.gangs[pod.gang][uid]
        if not self.gangs[pod.gang]:
            del self.gangs[pod.gang]
        if succeeded and self.changes:
            self.changes.succeeded.add(uid)
        self._changed(pod.gang)

    def put_bare_spec(self, pod: PodInfo, spec: GangSpec | None) -> None:
        self.bare_specs[pod.uid] = spec
        self._changed(pod.gang)

    def change_owner(self, old: Owner | None, new: Owner | None) -> None:
        if old:
            self.owners.remove(old)
        if new:
            self.owners.put(new)
        if self.changes:
            self.changes.workloads.update(owner.reference.uid for owner in (old, new) if owner)

    def change_kueue_preemptor(self, old: str | None, new: str | None) -> None:
        """Of one of Kueue's Workloads."""
        self.kueue_preemptors += Counter(filter(None, [new]))
        self.kueue_preemptors -= Counter(filter(None, [old]))
        if new and self.changes:
            self.changes.workloads.add(new)

    def put_movable(self, name: WorkloadName, movable: Movable | None) -> None:
        if self.movable.pop(name, None) != movable and self.changes:
            self.changes.movable.add(name)
        if movable:
            self.movable[name] = movable

    def put_node(self, node: NodeRecord) -> None:
        was_ready = self.is_ready(node.metadata.name)
        self.fleet.table.put(node)
        if was_ready != node.ready:
            self._node_changed(node.metadata.name)
        self.node_uids[node.metadata.name] = node.metadata.uid

    def remove_node(self, name: str) -> None:
        self._node_changed(name)
        self.node_uids.pop(name, None)
        self.fleet.table.remove(name)

    def answer_node_request(self, name: str, answer: Answer | None) -> bool:
        """Returns whether that is news."""
        is_news = self.node_requests.pop(name, None) != answer
        if answer:
            self.node_requests[name] = answer
        if is_news:
            self.supply_changed()
        return is_news

    def attribution_changed(self, namespace: str) -> None:
        if self.changes and self.shares():
            self.changes.namespaces.add(namespace)

    def supply_changed(self) -> None:
        if self.changes:
            self.changes.supply = True

    def put_quota(self, namespace: str, name: str, quota: ResourceQuota | None) -> None:
        others = {n: each for n, each in self.quotas.pop(namespace, {}).items() if n != name}
        if quotas := others | ({name: quota} if quota else {}):
            self.quotas[namespace] = quotas
        if self.changes:
            self.changes.quotas.add(namespace)

    def native_group_changed(self, namespace: str, name: str) -> None:
        for key in (key for key in self.gangs if key.namespace == namespace):
            constraints = filter(None, (pod.constraints for pod in self.gangs[key].values()))
            if any(each.native_group == name for each in constraints):
                self._changed(key)

    def put_control(self, namespace: str, name: str, control: Control | None) -> None:
        controls = self.controls.setdefault(namespace, {})
        old = controls.pop(name, None)
        if control:
            controls[name] = control
        elif not controls:
            del self.controls[namespace]
        if self.changes and (old and old.spec) != (control and control.spec):
            self.changes.gangs.update(
                {key: None for key in self.gangs if key.namespace == namespace}
            )

    def put_claim_user(self, uid: str, pod: PodRecord | None = None) -> None:
        if pod and (node := pod.node):
            is_freed = self.volumes.put_user(uid, pod.metadata.namespace, node, pod.claims)
        else:
            is_freed = self.volumes.put_user(uid, "", "", ())
        if is_freed:
            self.storage_changed()

    def put_attach_limits(self, node: str, limits: Mapping[str, int] | None) -> None:
        self.volumes.attachments.put_limits(node, limits or {})
        self.claims_changed()

    def storage_changed(self) -> None:
        self.volumes.changed()
        self.claims_changed()

    def claims_changed(self) -> None:
        if self.changes:
            self.changes.claims = True

    def change_device_claim(
        self, key: Key, old: ResourceClaim | None, new: ResourceClaim | None
    ) -> None:
        self.fleet.devices.change_claim(key, old, new)
        for claim in filter(None, (old, new)):
            for pod in filter(None, map(self.pods.get, (claim.pod, *claim.consumers))):
                self._changed(pod.gang)
            if not claim.pod:  # any pod may name it
                self.claims_changed()

    def has_its_devices(self, pod: PodInfo) -> bool:
        """Whether the index counts them, because all its claims are reserved for it."""
        known = self.fleet.claims.claims
        claims = (known.get((pod.gang.namespace, each.claim)) for each in pod.device_claims)
        return all(claim and pod.uid in claim.consumers for claim in claims)

    def is_ready(self, node: str) -> bool:
        slot = self.fleet.table.slots.get(node)
        return slot is not None and self.fleet.table.ready.item(slot)

    def exists(self, node: str) -> bool:
        slot = self.fleet.table.slots.get(node)
        return slot is not None and self.fleet.table.present.item(slot)

    def keys_in_use(self) -> set[str]:
        specs = {next(iter(pods.values())).spec for pods in self.gangs.values()}
        levels = ((s.level, s.broadest_level, s.partition_level, s.spread_level) for s in specs)
        return {key for keys in levels for key in keys if key}

    def _node_changed(self, name: str) -> None:
        table, bound = self.fleet.table, self.fleet.pods
        if self.changes and name in table.slots:
            for row in bound.on(np.arange(table.capacity) == table.slots[name]).tolist():
                if pod := self.pods.get(bound.uids[row]):
                    self._changed(pod.gang)

    def _changed(self, key: GangKey) -> None:
        if self.changes:
            self.changes.gangs[key] = None
