"""The made-up cluster's own account of nodes, workloads and pods, apart from the index."""

from dataclasses import dataclass, field
from typing import Any

from tests import builders
from tests.builders import GPU, LAYER_2, LAYER_3, Json
from webhook import keys
from webhook.fit.gang_spec import GangSpec
from webhook.placement.actions import Pin

NODE_GPUS = 8


@dataclass(eq=False)
class Node:
    name: str
    leaf: str
    spine: str
    cordoned: bool = False
    tainted: bool = False
    gpus: int = NODE_GPUS

    def label(self, key: str) -> str:
        return {LAYER_3: self.leaf, LAYER_2: self.spine}.get(key, "")

    def manifest(self) -> Json:
        labels = {builders.LAYER_1: "core", LAYER_2: self.spine, LAYER_3: self.leaf}
        taints = [{"key": "example.com/repair", "effect": "NoSchedule"}] * self.tainted
        return builders.node(
            self.name, labels, gpus=self.gpus, taints=taints, cordoned=self.cordoned
        )


@dataclass(eq=False)
class Workload:
    """An Indexed Job, or with `staged` a StatefulSet. It ends `seconds` after it is first whole."""

    name: str
    size: int
    gpus: int = NODE_GPUS
    seconds: float = float("inf")
    priority: int = 0
    staged: bool = False
    quota: int | None = None  # the most pods that may exist
    replace_after: float = 1
    terms: dict[str, Any] = field(default_factory=dict)  # fields of Terms
    affinity: list[Json] = field(default_factory=list)  # required podAffinity terms
    pods: dict[int, "Pod"] = field(default_factory=dict)  # by rank
    created_at: float = 0
    whole_at: float | None = None
    finished: bool = False

    @property
    def stated_terms(self) -> GangSpec:
        kind = "statefulsets.apps" if self.staged else "jobs.batch"
        return GangSpec(**{"kind": kind, "role": "pods", "level": LAYER_3, **self.terms})

    def template(self) -> Json:
        built = builders.template(gpus=self.gpus, labels={keys.GANG: self.name, "app": "train"})
        built["metadata"]["annotations"] = {keys.PLACEMENT: self.stated_terms.encode()}
        return built

    def manifest(self) -> Json:
        built = (builders.stateful_set if self.staged else builders.job)(self.name, self.size)
        built["metadata"] |= {"namespace": "default", "uid": self.name}
        built["spec"]["template"] = self.template()
        return built


@dataclass(eq=False)
class Pod:
    uid: str
    workload: Workload | None  # None for one that was bound with no say of ours
    rank: int = 0
    gpus: int = NODE_GPUS
    created_at: float = 0
    gated: bool = True
    pin: Pin | None = None
    node: str = ""
    unschedulable: bool = False

    def manifest(self) -> Json:
        metadata: Json = {"name": self.uid, "namespace": "default", "uid": self.uid}
        spec: Json = {"containers": [{"resources": {"limits": {GPU: str(self.gpus)}}}]}
        status: Json = {}
        if workload := self.workload:
            metadata |= workload.template()["metadata"]
            index = "apps.kubernetes.io/pod-index" if workload.staged else _COMPLETION_INDEX
            metadata["labels"] |= {index: str(self.rank), _RUN: workload.name}
            spec |= {"priority": workload.priority, "preemptionPolicy": "Never"}
        if self.gated:
            spec["schedulingGates"] = [{"name": keys.GANG}]
        if self.pin:
            metadata["annotations"][keys.HOST] = self.pin.host
            terms = [{"matchExpressions": [each.expression() for each in self.pin.required]}]
            spec["affinity"] = {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": terms}}}
        if workload and workload.affinity:
            spec.setdefault("affinity", {})["podAffinity"] = {_REQUIRED: workload.affinity}
        if self.node:
            spec["nodeName"] = self.node
        elif self.unschedulable:
            status["conditions"] = [{"type": "PodScheduled", "reason": "Unschedulable"}]
        return {"metadata": metadata, "spec": spec, "status": status}


_COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"
_RUN = "batch.kubernetes.io/controller-uid"
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
