"""One replica's cache, behind a watch that is late but in order."""

import math
from collections import deque
from functools import partial
from typing import Any

import msgspec

from tests.builders import Json
from tests.simulation.model import policies
from webhook import keys
from webhook.admission.attribution import attribute
from webhook.admission.context import Context
from webhook.admission.moves import read_movable
from webhook.capacity.devices import claims
from webhook.capacity.devices.slices import read_slice
from webhook.capacity.fleet import Fleet
from webhook.capacity.records import NodeRecord, pod_record
from webhook.cluster import controls
from webhook.fit.gang_spec import GangSpec
from webhook.policy.policy_set import PolicySet
from webhook.scheduler.cache import storage
from webhook.scheduler.cache.budgets import read_budget
from webhook.scheduler.cache.cache import Cache
from webhook.scheduler.cache.owners import read_owner
from webhook.scheduler.cache.pods import read_pod
from webhook.workloads.quotas import read_resource_quota

Key = tuple[str, str]  # a namespace, or "", and a name


class Replica:
    def __init__(self) -> None:
        self.cache = Cache(Fleet(policies().levels))
        self.cache.volumes.known = self.cache.fleet.devices.known = True
        self.context = Context(policies())
        self.cache.shares = lambda: self.context.policies.shares
        self.cache.attribute = partial(attribute, context=self.context)
        self.lag = 0.0  # beyond the usual
        self.watched_until = 0.0  # when the last event that is on its way arrives
        self.unseen: deque[float] = deque()  # when each of those happened

    @property
    def blind_since(self) -> float:
        """It has seen all that happened before then."""
        return self.unseen[0] if self.unseen else math.inf

    def follow(self, policy_set: PolicySet) -> None:
        self.context.policies = policy_set
        self.cache.fleet.follow(policy_set)

    def see_node(self, name: str, manifest: Json | None) -> None:
        if manifest is None:
            self.cache.remove_node(name)
        else:
            self.cache.put_node(msgspec.convert(manifest, NodeRecord))

    def see_workload(self, uid: str, manifest: Json | None, spec: GangSpec | None) -> None:
        workload = policies().kinds.read(manifest) if manifest else None
        owner = read_owner(workload, spec) if workload else None
        if workload:
            key = workload.object["metadata"]["namespace"], workload.name
            stored = self.context.workloads.get(workload.kind.resource, {})
            encoded = msgspec.json.encode(manifest)
            self.context.workloads[workload.kind.resource] = _with(stored, key, encoded)
        if owner != (old := self.cache.owners.by_uid.get(uid)):
            self.cache.change_owner(old, owner)
        for name in [name for name in self.cache.movable if name[2] == uid]:
            self.cache.put_movable(name, None)
        if workload and keys.MOVABLE in workload.annotations:
            namespace = workload.object["metadata"]["namespace"]
            movable = read_movable(workload, namespace, Context(policies()))
            self.cache.put_movable((namespace, workload.kind.kind, uid), movable)

    def see_pod(self, manifest: Json, created_at: float) -> None:
        record, bound = pod_record(manifest), self.cache.fleet.pods
        bound.put(record)
        self.cache.put_claim_user(record.metadata.uid, record)
        if pod := read_pod(manifest, bound.counted(record.traits), policies().kinds, created_at):
            self.cache.put_pod(pod)

    def see_end(self, uid: str, succeeded: bool) -> None:
        self.cache.fleet.pods.remove(uid)
        self.cache.put_claim_user(uid)
        self.cache.remove_pod(uid, succeeded=succeeded)

    def see_object(self, kind: str, key: Key, obj: Json | None) -> None:
        """Of any other kind. Only a ResourceClaim or a Control is ever deleted."""
        cache, known = self.cache, self.cache.fleet.claims
        if kind == "ResourceClaim":
            old, new = known.claims.pop(key, None), claims.read_claim(obj) if obj else None
            known.claims.update({key: new} if new else {})
            cache.change_device_claim(key, old, new)
            return
        if kind == "Control":
            cache.put_control(*key, controls.from_object(obj) if obj else None)
            return
        assert obj
        match kind:
            case "ResourceQuota":
                cache.put_quota(*key, read_resource_quota(obj))
            case "PodDisruptionBudget":
                cache.budgets = _with(cache.budgets, key, read_budget(obj))
            case "PersistentVolume":
                cache.volumes.volumes = _with(cache.volumes.volumes, key, storage.read_volume(obj))
                cache.storage_changed()
            case "PersistentVolumeClaim":
                cache.volumes.claims = _with(cache.volumes.claims, key, storage.read_claim(obj))
                cache.storage_changed()
            case "CSINode":
                cache.put_attach_limits(key[1], storage.read_attach_limits(obj))
            case "ResourceSlice":
                cache.fleet.devices.put_slice(key[1], read_slice(obj))
            case "DeviceClass" | "ResourceClaimTemplate":
                known.add(obj, key[0])
                cache.fleet.serve_extended_resources()
                cache.claims_changed()
            case _:
                raise ValueError(f"no watch shows a {kind}")


def _with(objects: Any, key: Key, value: object) -> Any:
    return {**objects, key: value}
