"""What the scheduler keeps of a gang's pod."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from functools import lru_cache
from sys import intern
from typing import NamedTuple

from webhook import keys
from webhook.capacity.records import Footprint, PodTraits
from webhook.fit.gang_spec import GangSpec, read_gang_spec
from webhook.workloads.affinity import (
    RequiredSpread,
    RequiredTerm,
    required_spreads,
    required_terms,
)
from webhook.workloads.claims import PodResourceClaim, pod_resource_claims
from webhook.workloads.kinds import Kinds
from webhook.workloads.native_groups import group_name
from webhook.workloads.objects import Json, annotations, dig, labels, mapping, sequence
from webhook.workloads.quotas import scopes_of
from webhook.workloads.reference import Reference
from webhook.workloads.shape import PodShape, shape_of

_INDEX_DIGITS = 6  # a longer number is more likely a hash


class GangKey(NamedTuple):
    namespace: str
    label: str
    run: str = ""
    revision: str = ""


class State(Enum):
    GATED = auto()
    RELEASED = auto()  # by us, or because it got past the pod webhook
    BOUND = auto()
    TERMINATING = auto()  # and still on its node


class PodClaim(NamedTuple):
    name: str
    is_ephemeral: bool = False


@dataclass(frozen=True, slots=True)
class Constraints:
    """Kept only until the pod is bound."""

    shape: PodShape
    node_affinity: Json
    affinity: tuple[RequiredTerm, ...] = ()
    anti_affinity: tuple[RequiredTerm, ...] = ()
    spreads: tuple[RequiredSpread, ...] = ()
    other_gates: tuple[str, ...] = ()
    native_group: str = ""  # the name of its PodGroup
    may_preempt: bool = True
    scheduler_name: str = ""
    quota_scopes: tuple[tuple[str, str], ...] = ()
    nominated: str = ""  # the node that kube-scheduler is clearing for it
    refusal: str = ""  # why kube-scheduler can't place it


@dataclass(slots=True)
class PodInfo:
    uid: str
    name: str
    gang: GangKey
    spec: GangSpec  # as admission wrote it
    state: State
    footprint: Footprint
    since: float = field(compare=False)
    constraints: Constraints | None = None
    node: str = ""  # where it is bound, or else the host that its annotation names
    partition: int | None = None
    controller: Reference | None = None
    submitter: str = ""
    claims: tuple[PodClaim, ...] = ()
    device_claims: tuple[PodResourceClaim, ...] = ()
    awaits_kubelet: bool = False  # it is bound, and its kubelet may yet reject it
    # Apart, so that a gang's pods can share the first and all gangs the second.
    shared_labels: Mapping[str, str] = field(default_factory=dict)
    indexes: Mapping[str, str] = field(default_factory=dict)

    @property
    def reference(self) -> Reference:
        return Reference("v1", "Pod", self.name, self.uid)

    @property
    def labels(self) -> dict[str, str]:
        return {**self.shared_labels, **self.indexes}

    @property
    def is_bound(self) -> bool:
        return self.constraints is None


def read_pod(pod: Json, traits: PodTraits, kinds: Kinds, now: float) -> PodInfo | None:
    """None for a pod that is in no gated gang, or will never hold room again."""
    metadata, spec, own = mapping(pod, "metadata"), mapping(pod, "spec"), labels(pod)
    notes = annotations(pod)
    gang_spec, state = read_gang_spec(notes.get(keys.PLACEMENT, "")), _state(pod)
    if gang_spec is None or state is None or keys.GANG not in own:
        return None
    if gang_spec.independent and state is not State.GATED:  # as an earlier release marked it
        return None
    kind = kinds.by_resource.get(gang_spec.kind)
    instance = (own.get(kind.run_label, ""), own.get(kind.revision_label, "")) if kind else ()
    indexes = {key: value for key, value in own.items() if _is_index(value)}
    shared = {k: v for k, v in own.items() if k not in indexes and v != metadata["name"]}
    partition = notes.get(keys.PARTITION, "")
    return PodInfo(
        uid=metadata["uid"],
        name=metadata["name"],
        gang=_shared_key(metadata["namespace"], own[keys.GANG], *instance),
        spec=gang_spec,
        state=state,
        footprint=traits.footprint,
        since=_created(metadata, now),
        constraints=None if spec.get("nodeName") else read_constraints(pod, traits),
        node=intern(spec.get("nodeName") or notes.get(keys.HOST, "")),
        partition=int(partition) if _is_index(partition) else None,
        controller=_shared_reference(*traits.owner) if traits.owner else None,
        submitter=traits.submitter,
        claims=tuple(_claims(pod)),
        device_claims=pod_resource_claims(pod),
        awaits_kubelet=state is State.BOUND and _is_new_to_its_kubelet(mapping(pod, "status")),
        shared_labels=_shared_labels(tuple(shared.items())),
        indexes=_shared_labels(tuple(indexes.items())),
    )


def _state(pod: Json) -> State | None:
    bound = dig(pod, "spec", "nodeName")
    if dig(pod, "status", "phase") in ("Succeeded", "Failed"):
        return None
    if dig(pod, "metadata", "deletionTimestamp"):
        return State.TERMINATING if bound else None
    if bound:
        return State.BOUND
    return State.GATED if keys.GANG in _gates(pod) else State.RELEASED


def _is_new_to_its_kubelet(status: Json) -> bool:
    return status.get("phase") == "Pending" and not status.get("startTime")


def read_constraints(pod: Json, traits: PodTraits) -> Constraints:
    spec = mapping(pod, "spec")
    refusals = (
        condition.get("message") or condition["reason"]
        for condition in sequence(pod, "status", "conditions")
        if condition.get("type") == "PodScheduled"
        and condition.get("reason") not in (None, "SchedulingGated")
    )
    return Constraints(
        shape=shape_of(pod, is_template=False)._replace(worths=traits.footprint.worths),
        node_affinity=mapping(spec, "affinity", "nodeAffinity"),
        affinity=required_terms(spec, "podAffinity"),
        anti_affinity=traits.anti_affinity,
        spreads=required_spreads(pod),
        other_gates=tuple(gate for gate in _gates(pod) if gate != keys.GANG),
        native_group=group_name(spec),
        may_preempt=spec.get("preemptionPolicy") != "Never",
        scheduler_name=spec.get("schedulerName") or keys.DEFAULT_SCHEDULER,
        quota_scopes=scopes_of(pod),
        nominated=dig(pod, "status", "nominatedNodeName") or "",
        refusal=next(refusals, ""),
    )


def _claims(pod: Json) -> Iterator[PodClaim]:
    for volume in sequence(pod, "spec", "volumes"):
        if name := dig(volume, "persistentVolumeClaim", "claimName"):
            yield PodClaim(name)
        elif volume.get("ephemeral"):
            yield PodClaim(f"{pod['metadata']['name']}-{volume['name']}", is_ephemeral=True)


def _gates(pod: Json) -> list[str]:
    return [gate["name"] for gate in sequence(pod, "spec", "schedulingGates")]


def _created(metadata: Json, now: float) -> float:
    """The API server keeps whole seconds. When we saw the pod tells the rest."""
    stamp = metadata.get("creationTimestamp")
    second = datetime.fromisoformat(stamp).timestamp() if stamp else now
    return min(now, second + 1)


def _is_index(value: str) -> bool:
    return len(value) <= _INDEX_DIGITS and value.isascii() and value.isdigit()


_shared_key = lru_cache(maxsize=4096)(GangKey)
_shared_reference = lru_cache(maxsize=4096)(Reference)


@lru_cache(maxsize=4096)
def _shared_labels(items: tuple[tuple[str, str], ...]) -> Mapping[str, str]:
    return {intern(key): value for key, value in items}
