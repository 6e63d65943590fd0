"""The made-up cluster's own account of nodes, workloads and pods, apart from the index."""

import math
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

from tests import builders, devices
from tests.builders import GPU, LAYER_2, LAYER_3, Json
from tests.harness.storage import mounting
from webhook import keys
from webhook.controllers.releasing import required_terms
from webhook.fit.assignment import PodAssignment
from webhook.fit.gang_spec import GangSpec
from webhook.policy.loading import load_policies
from webhook.scheduler.status import timestamp
from webhook.workloads.selectors import NODE_NAME
from webhook.workloads.workload import Workload as ReadWorkload

NODE_GPUS = 8
WORKLOAD_LABEL = "example.com/workload"

policies = cache(load_policies)

_RESOURCES = {
    "Job": "jobs.batch",
    "StatefulSet": "statefulsets.apps",
    "Deployment": "deployments.apps",
}
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


@dataclass(eq=False)
class Node:
    name: str
    leaf: str
    spine: str
    cordoned: bool = False
    tainted: bool = False
    ready: bool = True
    gpus: int = NODE_GPUS
    instance_type: str = "p5.48xlarge"
    # kube-scheduler binds nothing here, or not the workload so named, and we can't see why.
    refuses: bool | str = False

    def label(self, key: str) -> str:
        network = {LAYER_3: self.leaf, LAYER_2: self.spine, builders.LAYER_1: "core"}
        return {**network, keys.HOSTNAME: self.name, NODE_NAME: self.name}.get(key, "")

    def manifest(self, dra: bool = False) -> Json:
        labels = {builders.LAYER_1: "core", LAYER_2: self.spine, LAYER_3: self.leaf}
        taints = [{"key": "example.com/repair", "effect": "NoSchedule"}] * self.tainted
        return builders.node(
            self.name,
            labels,
            gpus=0 if dra else self.gpus,
            instance_type=self.instance_type,
            taints=taints,
            cordoned=self.cordoned,
            ready=self.ready,
        )


@dataclass(eq=False)
class Workload:
    """It ends once it has been at work for `seconds` on end. A StatefulSet is `OrderedReady`.

    One that is not `gated` is no gang: its pods go straight to kube-scheduler, and each pod of such
    a Job ends by itself.
    """

    name: str
    size: int
    gpus: int = NODE_GPUS
    seconds: float = math.inf
    priority: int = 0
    preempts: bool = False
    kind: Literal["Job", "StatefulSet", "Deployment"] = "Job"
    namespace: str = "default"
    quota: int | None = None  # the most pods that may exist
    replace_after: float = 1
    restarts: bool = False  # the loss of one pod has all made again, as in a JobSet
    max_surge: int = 1
    max_unavailable: int = 1
    spec: dict[str, Any] = field(default_factory=dict)  # fields of GangSpec
    affinity: list[Json] = field(default_factory=list)  # required podAffinity terms
    scheduler: str = keys.DEFAULT_SCHEDULER  # no other exists
    native_group: str = ""  # the PodGroup that its pods name
    scheduled: bool = True  # false while kube-scheduler is away
    gated: bool = True
    budgets: tuple[int, ...] = ()  # the maxUnavailable of each disruption budget over its pods
    volume: str = ""  # the only leaf from which its volume can be reached

    has_claims: bool = False  # on its GPUs
    annotations: dict[str, str] = field(default_factory=dict)
    succeeded: set[int] = field(default_factory=set)  # ranks
    revision: int = 0
    suspended: bool = False
    suspensions: int = 0
    requeued: bool = False
    pods: dict[int, "Pod"] = field(default_factory=dict)  # not terminating; by rank, if it has them
    failures: int = 0  # that a Job would count against its backoffLimit
    created_at: float = 0
    whole_at: float | None = None  # the first time
    finished: bool = False
    finished_at: float = math.inf

    @property
    def staged(self) -> bool:
        return self.kind == "StatefulSet"

    @property
    def gang_spec(self) -> GangSpec:
        usual: dict[str, Any] = {"kind": _RESOURCES[self.kind], "role": "pods", "level": LAYER_3}
        return GangSpec(**usual | self.spec)

    @property
    def run(self) -> tuple[int, int]:
        """It changes whenever all its pods are made again."""
        return self.revision, self.suspensions

    @property
    def is_whole(self) -> bool:
        current = [pod for pod in self.pods.values() if pod.node and pod.revision == self.revision]
        return len(current) == len(self.pods) == self.size

    @property
    def is_a_sweep(self) -> bool:
        return self.kind == "Job" and not self.gated

    def may_use(self, node: Node) -> bool:
        is_open = node.ready and not (node.cordoned or node.tainted)
        return is_open and self.volume in ("", node.leaf)

    def template(self) -> Json:
        labels = {WORKLOAD_LABEL: self.name, "app": "train"}
        gpus = devices.claiming(self.name) if self.has_claims else {"gpus": self.gpus}
        built = builders.template(labels=labels, **gpus)
        built["metadata"]["annotations"] = {}
        if self.gated:
            built["metadata"]["labels"][keys.GANG] = self.name
            built["metadata"]["annotations"][keys.PLACEMENT] = self.gang_spec.encode()
        return built

    def read(self) -> ReadWorkload:
        """With the status that a write would find."""
        read = policies().kinds.read(self.manifest() | {"status": {"active": len(self.pods)}})
        assert read
        return read

    def manifest(self) -> Json:
        build = {"Job": builders.job, "StatefulSet": builders.stateful_set}.get(self.kind)
        built = (build or builders.deployment)(self.name, self.size)  # type: ignore[operator]
        built["metadata"] |= {"namespace": self.namespace, "uid": self.name}
        built["metadata"]["annotations"] = self.annotations | (
            {keys.REQUEUED: "true"} if self.requeued else {}
        )
        built["spec"] |= {"template": self.template(), "suspend": self.suspended}
        return dict(built)


@dataclass(eq=False)
class Pod:
    uid: str
    workload: Workload | None  # None for one that was bound with no say of ours
    rank: int = 0
    gpus: int = NODE_GPUS
    created_at: float = 0
    revision: int = 0
    gated: bool = True
    assignment: PodAssignment | None = None
    node: str = ""
    unschedulable: bool = False
    nominated: str = ""
    places: list[str] = field(default_factory=list)  # that admission found reserved for it
    held: bool = False  # a single pod that admission has gated, as it races a preemptor
    bound_at: float = 0
    deleted_at: float | None = None  # when its grace period ends
    restarts: bool = False  # its restartPolicy is Always
    has_claim: bool = False  # on its GPUs
    devices: list[int] = field(default_factory=list)  # that the claim is allocated

    @property
    def namespace(self) -> str:
        return self.workload.namespace if self.workload else "default"

    @property
    def terminating(self) -> bool:
        return self.deleted_at is not None

    @property
    def priority(self) -> int:
        return self.workload.priority if self.workload else 0

    def manifest(self) -> Json:
        metadata: Json = {"name": self.uid, "namespace": "default", "uid": self.uid}
        spec: Json = {"containers": [{"resources": {"limits": {GPU: str(self.gpus)}}}]}
        status: Json = {}
        if self.has_claim:
            template = self.workload.name if self.workload else "any"
            spec = {
                "containers": [{}],
                "resourceClaims": devices.claiming(template)["resourceClaims"],
            }
            status["resourceClaimStatuses"] = [{"name": template, "resourceClaimName": self.uid}]
        if workload := self.workload:
            metadata["ownerReferences"] = [self.controller(workload)]
            spec["volumes"] = [mounting(workload.name)] if workload.volume else []
            metadata |= workload.template()["metadata"] | {"namespace": workload.namespace}
            metadata["labels"] |= self._given_labels(workload)
            metadata["annotations"] |= {keys.MOVED: "true"} if self.places else {}
            spec["priority"], spec["schedulerName"] = workload.priority, workload.scheduler
            spec["preemptionPolicy"] = "PreemptLowerPriority" if workload.preempts else "Never"
        spec["restartPolicy"] = "Always" if self.restarts else "Never"
        if self.gated:
            spec["schedulingGates"] = [{"name": keys.GANG}]
        if self.assignment:
            metadata["annotations"][keys.HOST] = self.assignment.host
            if self.assignment.partition is not None:
                metadata["annotations"][keys.PARTITION] = str(self.assignment.partition)
            if self.assignment.required:
                terms = required_terms(self.assignment, [])
                spec["affinity"] = {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": terms}}}
        if workload and workload.native_group:
            spec["schedulingGroup"] = {"podGroupName": workload.native_group}
        if workload and workload.affinity:
            spec.setdefault("affinity", {})["podAffinity"] = {_REQUIRED: workload.affinity}
        if self.deleted_at is not None:
            metadata["deletionTimestamp"] = timestamp(self.deleted_at).isoformat()
        if self.node:
            spec["nodeName"], status["startTime"] = self.node, timestamp(self.bound_at).isoformat()
        elif self.unschedulable:
            status["conditions"] = [{"type": "PodScheduled", "reason": "Unschedulable"}]
        if self.nominated and not self.node:
            status["nominatedNodeName"] = self.nominated
        return {"metadata": metadata, "spec": spec, "status": status}

    def controller(self, workload: Workload) -> Json:
        kind, name = workload.kind, workload.name
        own = {"apiVersion": "batch/v1" if kind == "Job" else "apps/v1", "controller": True}
        if kind == "Deployment":
            name = f"{name}-rev-{self.revision}"
        return own | {"kind": kind.replace("Deployment", "ReplicaSet"), "name": name, "uid": name}

    def _given_labels(self, workload: Workload) -> Json:
        rank, revision = str(self.rank), f"rev-{self.revision}"
        if workload.kind == "Job":
            run = {"batch.kubernetes.io/controller-uid": workload.name}
            return {"batch.kubernetes.io/job-completion-index": rank, **run}
        if workload.kind == "StatefulSet":
            return {"apps.kubernetes.io/pod-index": rank, "controller-revision-hash": revision}
        return {"pod-template-hash": revision}
