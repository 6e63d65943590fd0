"""The few fields of a Node or a Pod that the index reads. Decoding skips all the rest."""

import math
from datetime import datetime
from functools import cached_property, lru_cache
from sys import intern
from typing import Any, NamedTuple, TypedDict

import msgspec
from msgspec.structs import replace

from webhook import keys
from webhook.workloads.accelerators import Worths, requested_accelerators
from webhook.workloads.affinity import RequiredTerm, required_terms
from webhook.workloads.claims import DeviceNeeds
from webhook.workloads.objects import Json
from webhook.workloads.ports import host_ports
from webhook.workloads.quantity import amount
from webhook.workloads.reference import Reference
from webhook.workloads.resources import POD_SLOTS, pod_requests
from webhook.workloads.selectors import CORDON, Taint
from webhook.workloads.workload import LONGEST_LIMIT_SECONDS

# These and the cordon's only repeat a node's state, which passes.
_UNREADY_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
# A node that an autoscaler is removing takes no new gang, whatever the gang tolerates.
_LEAVING_TAINTS = ("karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler")
_STATE_TAINTS = frozenset({CORDON.key, *_UNREADY_TAINTS})
# kube-scheduler gives a node a point for every 10 MB of a pod's images that it has, above 23 MB.
_LARGE_IMAGE_BYTES = 50 * 2**20
_MOST_SPECS = 8192  # a large cluster has thousands of workloads, and each takes 1.5 kB here
# The priority given to DaemonSet and static pods, whose room never comes free.
RESIDENT = 2**31
# Each pod of a workload has its own value of these, and would else need traits of its own.
_PER_POD_LABELS = frozenset(
    {
        "apps.kubernetes.io/pod-index",
        "batch.kubernetes.io/job-completion-index",
        "leaderworkerset.sigs.k8s.io/worker-index",
        "statefulset.kubernetes.io/pod-name",
        "training.kubeflow.org/replica-index",
        "volcano.sh/task-index",
    }
)


class _Record(msgspec.Struct, rename="camel", gc=False):
    pass


class _Owner(_Record):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool | None = None


class Metadata(_Record):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    labels: dict[str, str] | None = None
    owner_references: list[_Owner] | None = None


class _PodAnnotations(_Record):
    limit_seconds: str = msgspec.field(default="", name=keys.LIMIT_SECONDS)
    placement: str = msgspec.field(default="", name=keys.PLACEMENT)
    moved: str = msgspec.field(default="", name=keys.MOVED)
    submitter: str = msgspec.field(default="", name=keys.SUBMITTER)
    host: str = msgspec.field(default="", name=keys.HOST)
    domains: str = msgspec.field(default="", name=keys.DOMAINS)
    partition: str = msgspec.field(default="", name=keys.PARTITION)


class _PodMetadata(Metadata):
    annotations: _PodAnnotations | None = None
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None  # the end of its grace period
    deletion_grace_period_seconds: int | None = None

    @property
    def controller(self) -> Reference | None:
        for each in self.owner_references or ():
            if each.controller:
                return Reference(each.api_version, each.kind, each.name, each.uid)
        return None


class _Taint(_Record):
    key: str = ""
    value: str | None = None
    effect: str = ""


class _Condition(_Record):
    type: str = ""
    status: str = ""
    reason: str | None = None
    last_transition_time: datetime | None = None


class _NodeSpec(_Record):
    unschedulable: bool | None = None
    taints: list[_Taint] | None = None


class _Image(_Record):
    names: list[str] | None = None
    size_bytes: int = 0


class _NodeStatus(_Record):
    images: list[_Image] | None = None
    allocatable: dict[str, str | int | float] | None = None
    conditions: list[_Condition] | None = None


class _NodeAnnotations(_Record):
    capacity_ends: str = msgspec.field(default="", name=keys.CAPACITY_ENDS)


class _NodeMetadata(Metadata):
    annotations: _NodeAnnotations | None = None
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None


class NodeRecord(_Record):
    metadata: _NodeMetadata
    spec: _NodeSpec = msgspec.field(default_factory=_NodeSpec)
    status: _NodeStatus = msgspec.field(default_factory=_NodeStatus)

    @property
    def ready(self) -> bool:
        """A made-up snapshot may leave the conditions out."""
        states = [each.status for each in self.status.conditions or () if each.type == "Ready"]
        tainted = any(taint.key in _UNREADY_TAINTS for taint in self.spec.taints or ())
        return not tainted and all(state == "True" for state in states)

    @property
    def cordoned(self) -> bool:
        """The taint outlasts the field for a moment, and the scheduler heeds both."""
        tainted = any(taint.key == CORDON.key for taint in self.spec.taints or ())
        return tainted or bool(self.spec.unschedulable) or self.leaving

    @property
    def leaving(self) -> bool:
        tainted = any(taint.key in _LEAVING_TAINTS for taint in self.spec.taints or ())
        return tainted or bool(self.metadata.deletion_timestamp)

    @property
    def large_images(self) -> frozenset[str]:
        large = (each for each in self.status.images or () if each.size_bytes > _LARGE_IMAGE_BYTES)
        return frozenset([name for each in large for name in each.names or ()])

    @property
    def taints(self) -> frozenset[Taint]:
        return frozenset(
            Taint(taint.key, taint.value or "", taint.effect)
            for taint in self.spec.taints or ()
            if taint.effect != "PreferNoSchedule" and taint.key not in _STATE_TAINTS
        )

    @property
    def allocatable(self) -> dict[str, int]:
        amounts = {}
        for name, quantity in (self.status.allocatable or {}).items():
            try:
                amounts[name] = amount(name, str(quantity))
            except ValueError as error:
                raise ValueError(f"allocatable {name[:253]!r} is {error}") from None
        return amounts


# What the pods of a workload have in common stays raw, and is read once for them all.
_NULL = msgspec.Raw(b"null")


class _Container(_Record):
    name: str = ""
    resources: msgspec.Raw = _NULL
    ports: msgspec.Raw = _NULL
    restart_policy: str | None = None


class _ContainerStatus(_Record):
    name: str = ""
    resources: msgspec.Raw = _NULL
    allocated_resources: msgspec.Raw = _NULL


class _Affinity(_Record):
    pod_anti_affinity: msgspec.Raw = _NULL


class _Volume(_Record):
    name: str = ""
    persistent_volume_claim: dict[str, Any] | None = None
    ephemeral: dict[str, Any] | None = None


class _PodSpec(TypedDict, total=False):
    nodeName: str | None
    schedulerName: str | None
    priority: int | None
    nodeSelector: msgspec.Raw
    tolerations: msgspec.Raw
    affinity: _Affinity | None
    hostNetwork: bool | None
    containers: list[_Container] | None
    initContainers: list[_Container] | None
    resources: msgspec.Raw
    overhead: msgspec.Raw
    volumes: list[_Volume] | None
    restartPolicy: str | None
    activeDeadlineSeconds: int | None
    resourceClaims: Any


class _PodStatus(TypedDict, total=False):
    phase: str
    reason: str | None
    startTime: datetime | None
    conditions: list[_Condition] | None
    containerStatuses: list[_ContainerStatus] | None
    initContainerStatuses: list[_ContainerStatus] | None
    resourceClaimStatuses: Any


class _Resources(_Record):
    requests: dict[str, Any] | None = None
    limits: dict[str, Any] | None = None


class _Sized(_Record):
    """A pod, its spec or status, or a container: wherever there may be resources."""

    resources: _Resources | None = None
    spec: "_Sized | None" = None
    status: "_Sized | None" = None
    containers: "list[_Sized] | None" = None
    init_containers: "list[_Sized] | None" = None
    container_statuses: "list[_Sized] | None" = None
    init_container_statuses: "list[_Sized] | None" = None


_PER_POD_FIELDS: _PodSpec = {"nodeName": None, "volumes": None, "resourceClaims": None}


class Footprint(msgspec.Struct, frozen=True, cache_hash=True, dict=True):
    """What one pod takes from its node."""

    requests: tuple[tuple[str, int], ...] = ((POD_SLOTS, 1),)
    ports: tuple[str, ...] = ()
    priority: int = 0
    devices: DeviceNeeds | None = None  # that have yet to be allocated to it
    allocated_accelerators: int = 0
    worths: Worths = ()

    @cached_property
    def accelerators(self) -> int:
        claimed = self.devices.accelerators if self.devices else self.allocated_accelerators
        return requested_accelerators(self.requests, self.worths) + claimed

    def counted(self, allocated: int, worths: Worths) -> "Footprint":
        return _shared(replace(self, allocated_accelerators=allocated, worths=worths))


class PodTraits(NamedTuple):
    """What the bound pods of one workload have in common."""

    namespace: str
    labels: tuple[tuple[str, str], ...]
    owner: Reference | None
    footprint: Footprint
    anti_affinity: tuple[RequiredTerm, ...]
    node_choice: bytes = b"{}"  # JSON: its nodeSelector and tolerations
    submitter: str = ""  # empty if the pod webhook had yet to see its workload

    @property
    def gang(self) -> str:
        return dict(self.labels).get(keys.GANG, "")


class Lifetime(NamedTuple):
    """In seconds. What is not known, or has not happened, is infinity."""

    start: float
    limit: float
    deletion: float
    restarts: bool  # whenever it ends
    is_unready: bool
    is_ready: bool  # a pod that has yet to run is neither
    was_moved: bool


class PodRecord(_Record):
    """It has all that the scheduler and the run records read of a pod that holds a node."""

    metadata: _PodMetadata
    spec: _PodSpec = {}
    status: _PodStatus = {}

    @property
    def node(self) -> str | None:
        """The node on which it holds room. A terminating pod still does."""
        finished = self.status.get("phase") in ("Succeeded", "Failed")
        return None if finished else self.spec.get("nodeName")

    @property
    def claims(self) -> list[str]:
        names = []
        for volume in self.spec.get("volumes") or ():
            if source := volume.persistent_volume_claim:
                names.append(source["claimName"])
            elif volume.ephemeral:
                names.append(f"{self.metadata.name}-{volume.name}")
        return names

    @property
    def lifetime(self) -> Lifetime:
        start, deletion = self.status.get("startTime"), self.metadata.deletion_timestamp
        limit = self.spec.get("activeDeadlineSeconds") or math.inf
        notes = self.metadata.annotations
        # A gang's limit is in its spec, and may have changed since its pods were told.
        if notes and notes.limit_seconds.isdecimal() and not notes.placement:
            limit = min(limit, min(float(notes.limit_seconds), LONGEST_LIMIT_SECONDS) or math.inf)
        is_unready = False
        for each in self.status.get("conditions") or ():
            if each.type == "Ready" and each.status != "True":
                is_unready = True
        return Lifetime(
            start.timestamp() if start else math.inf,
            limit,
            deletion.timestamp() if deletion else math.inf,
            self.spec.get("restartPolicy") == "Always",
            is_unready,
            self.status.get("phase") == "Running" and not is_unready,
            bool(notes and notes.moved),
        )

    @property
    def traits(self) -> PodTraits:
        metadata = self.metadata
        owner, labels, notes = metadata.controller, metadata.labels or {}, metadata.annotations
        resident = owner is not None and owner.kind in ("DaemonSet", "Node")
        shared = {"spec": self.spec | _PER_POD_FIELDS, "status": self._resize_status}
        if not _PER_POD_LABELS.isdisjoint(labels):
            labels = {key: value for key, value in labels.items() if key not in _PER_POD_LABELS}
        return PodTraits(
            metadata.namespace,
            tuple(labels.items()),
            owner,
            *_read_spec(_encode(shared), resident),
            intern(notes.submitter) if notes else "",
        )

    @property
    def _resize_status(self) -> dict[str, object]:
        status = self.status
        return {
            "containerStatuses": status.get("containerStatuses"),
            "initContainerStatuses": status.get("initContainerStatuses"),
            "conditions": [
                {"type": each.type, "reason": each.reason}
                for each in status.get("conditions") or ()
                if each.type == "PodResizePending"
            ],
        }


@lru_cache(maxsize=_MOST_SPECS)
def _read_spec(encoded: bytes, resident: bool) -> tuple[Footprint, tuple[RequiredTerm, ...], bytes]:
    """The pods of one workload differ in nothing that is read here, so one reading serves all."""
    _check_types(encoded)
    spec, status = msgspec.json.decode(encoded).values()
    requests = tuple(sorted(pod_requests(spec, status).items()))
    priority = RESIDENT if resident else spec.get("priority") or 0
    footprint = _shared(Footprint(requests, host_ports(spec), priority))
    choice = {name: spec[name] for name in ("nodeSelector", "tolerations") if spec.get(name)}
    return footprint, required_terms(spec, "podAntiAffinity"), _encode(choice)


@lru_cache(maxsize=_MOST_SPECS)
def _shared(footprint: Footprint) -> Footprint:
    return footprint


_encode = msgspec.json.Encoder().encode
decode_node = msgspec.json.Decoder(NodeRecord).decode
decode_pod = msgspec.json.Decoder(PodRecord).decode
_check_types = msgspec.json.Decoder(_Sized).decode


def pod_record(pod: Json) -> PodRecord:
    return decode_pod(_encode(pod))
