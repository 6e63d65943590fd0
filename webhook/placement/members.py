"""What the placer keeps of a gang's pod."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from functools import lru_cache
from sys import intern
from typing import NamedTuple

from webhook import keys
from webhook.capacity.records import Footprint
from webhook.fit.gang_spec import GangSpec, read_gang_spec
from webhook.workloads.affinity import PodTerm, read_pod_terms
from webhook.workloads.kinds import Kinds
from webhook.workloads.objects import Json, annotations, dig, labels, mapping, sequence
from webhook.workloads.selectors import Selector, matches
from webhook.workloads.shape import PodShape, shape_of

_INDEX_DIGITS = 6  # a longer number is more likely a hash


class GangKey(NamedTuple):
    namespace: str
    label: str
    run: str = ""
    revision: str = ""


class Reference(NamedTuple):
    """An object in the gang's namespace."""

    api_version: str
    kind: str
    name: str
    uid: str


class State(Enum):
    GATED = auto()
    RELEASED = auto()  # by us, or because it got past the pod webhook
    BOUND = auto()
    LEAVING = auto()  # terminating, and still on its node


@dataclass(frozen=True, slots=True)
class Needs:
    """Kept only until the pod is bound."""

    shape: PodShape
    node_affinity: Json
    may_preempt: bool = True
    other_gates: tuple[str, ...] = ()
    shuns: tuple[Selector, ...] = ()  # pods with which it may not share a node
    follows: tuple[Selector, ...] = ()  # pods near which its owner's own affinity keeps it
    nominated: str = ""  # the node that the scheduler is clearing for it
    complaint: str = ""  # why the scheduler can't place it


@dataclass(slots=True)
class Member:
    uid: str
    name: str
    gang: GangKey
    terms: GangSpec
    state: State
    footprint: Footprint
    since: float = field(compare=False)
    needs: Needs | None = None
    node: str = ""  # where it is bound, or else the host that its annotation names
    partition: int | None = None
    controller: Reference | None = None
    claims: tuple[str, ...] = ()
    # Apart, so that a gang's pods can share the first and all gangs the second.
    labels: Mapping[str, str] = field(default_factory=dict)
    indexes: Mapping[str, str] = field(default_factory=dict)

    @property
    def reference(self) -> Reference:
        return Reference("v1", "Pod", self.name, self.uid)

    def matches(self, selector: Selector) -> bool:
        return matches(selector, {**self.labels, **self.indexes})


def read_member(pod: Json, footprint: Footprint, kinds: Kinds, now: float) -> Member | None:
    """None for a pod that is in no gated gang, or will never hold room again."""
    metadata, spec, own = mapping(pod, "metadata"), mapping(pod, "spec"), labels(pod)
    notes = annotations(pod)
    terms = read_gang_spec(notes.get(keys.PLACEMENT, ""))
    state = _state(pod)
    if terms is None or state is None or keys.GANG not in own:
        return None
    kind = kinds.by_resource.get(terms.kind)
    instance = (own.get(kind.run_label, ""), own.get(kind.revision_label, "")) if kind else ()
    indexes = {key: value for key, value in own.items() if _is_index(value)}
    shared = {k: v for k, v in own.items() if k not in indexes and v != metadata["name"]}
    partition = notes.get(keys.PARTITION, "")
    claims = (dig(v, "persistentVolumeClaim", "claimName") for v in sequence(spec, "volumes"))
    return Member(
        uid=metadata["uid"],
        name=metadata["name"],
        gang=_shared_key(metadata["namespace"], own[keys.GANG], *instance),
        terms=terms,
        state=state,
        footprint=footprint,
        since=_created(metadata, now),
        needs=None if spec.get("nodeName") else _needs(pod),
        node=intern(spec.get("nodeName") or notes.get(keys.HOST, "")),
        partition=int(partition) if _is_index(partition) else None,
        controller=_controller(metadata),
        claims=tuple(filter(None, claims)),
        labels=_shared_labels(tuple(shared.items())),
        indexes=_shared_labels(tuple(indexes.items())),
    )


def _state(pod: Json) -> State | None:
    bound = dig(pod, "spec", "nodeName")
    if dig(pod, "status", "phase") in ("Succeeded", "Failed"):
        return None
    if dig(pod, "metadata", "deletionTimestamp"):
        return State.LEAVING if bound else None
    if bound:
        return State.BOUND
    return State.GATED if keys.GANG in _gates(pod) else State.RELEASED


def _needs(pod: Json) -> Needs:
    complaints = (
        condition.get("message") or condition["reason"]
        for condition in sequence(pod, "status", "conditions")
        if condition.get("type") == "PodScheduled" and condition.get("reason") == "Unschedulable"
    )
    terms = read_pod_terms(pod)
    return Needs(
        shape=shape_of(pod, is_template=False),
        node_affinity=mapping(pod, "spec", "affinity", "nodeAffinity"),
        may_preempt=dig(pod, "spec", "preemptionPolicy") != "Never",
        other_gates=tuple(gate for gate in _gates(pod) if gate != keys.GANG),
        shuns=_required_selectors(terms.anti_affinity),
        follows=_followed(terms.affinity),
        nominated=dig(pod, "status", "nominatedNodeName") or "",
        complaint=next(complaints, ""),
    )


def _followed(affinity: tuple[PodTerm, ...]) -> tuple[Selector, ...]:
    """The scheduler counts only pods that match every term, so ours rules out other gangs'."""
    selectors = _required_selectors(affinity)
    joint = tuple(requirement for selector in selectors for requirement in selector)
    is_open = selectors and all(requirement.key != keys.GANG for requirement in joint)
    return (joint,) if is_open else ()


def _required_selectors(terms: tuple[PodTerm, ...]) -> tuple[Selector, ...]:
    return tuple(term.selector for term in terms if term.required and term.selector is not None)


def _gates(pod: Json) -> list[str]:
    return [gate["name"] for gate in sequence(pod, "spec", "schedulingGates")]


def _created(metadata: Json, now: float) -> float:
    """The API server keeps whole seconds. When we saw the pod tells the rest."""
    stamp = metadata.get("creationTimestamp")
    second = datetime.fromisoformat(stamp).timestamp() if stamp else now
    return min(now, second + 1)


def _controller(metadata: Json) -> Reference | None:
    for owner in sequence(metadata, "ownerReferences"):
        if owner.get("controller"):
            return _shared_reference(*(owner[f] for f in ("apiVersion", "kind", "name", "uid")))
    return None


def _is_index(value: str) -> bool:
    return len(value) <= _INDEX_DIGITS and value.isascii() and value.isdigit()


_shared_key = lru_cache(maxsize=4096)(GangKey)
_shared_reference = lru_cache(maxsize=4096)(Reference)


@lru_cache(maxsize=4096)
def _shared_labels(items: tuple[tuple[str, str], ...]) -> Mapping[str, str]:
    return {intern(key): value for key, value in items}
