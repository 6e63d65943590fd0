"""A scenario's nodes and namespace on a control plane: doing its steps, and looking at them."""

import threading
from collections import Counter
from contextlib import suppress
from typing import get_args

from tests.builders import ZONE
from tests.differential import manifests
from tests.differential.harm import Harm, Record
from tests.differential.scenarios import GPUS, Change, Node, Scenario, Step, Workload
from tests.differential.state import Disk, Pod, State
from tests.harness import ControlPlane, Object, Refused, wait_for
from tests.harness.gangs import is_gated
from tests.harness.storage import bind_claim

_BAD_NEWS = ("Waiting", "Stuck", "Degraded")
# A node is mended after so many, or a ReplicaSet that has no other room would make pods for ever.
_MOST_REJECTIONS = 16


class Side:
    """Watches tell it of its objects through `saw_pod`, `saw_job` and `saw_volume`."""

    def __init__(self, cluster: ControlPlane, scenario: Scenario, *, enabled: bool) -> None:
        self.name = f"s{scenario.seed}{'with' if enabled else 'without'}"
        self._cluster = cluster
        self._scenario = scenario
        self._enabled = enabled
        self._lock = threading.RLock()
        self._workloads: dict[str, Workload] = {}
        self._pods: dict[str, Pod] = {}  # by uid
        self._daemons: dict[str, str] = {}  # hosts, by uid
        self._disks: dict[str, Disk] = {}
        self._failed: set[str] = set()
        self._cordoned: list[str] = []
        self._without_gpus: list[str] = []
        self._rejecting: list[str] = []
        self._rejected: set[str] = set()
        self._record = Record(Step("create", ()), self.state(), {})

    def build(self) -> None:
        cluster, scenario, name = self._cluster, self._scenario, self.name
        cluster.create_namespace(name, enabled=self._enabled)
        for each in manifests.surroundings(scenario, name):
            cluster.create(each, name)
        if "shared" in scenario.storages:
            bind_claim(cluster, name, "shared", ZONE, f"{name}-z", "ReadWriteMany")
        if scenario.quota:
            wait_for(lambda: cluster.get("ResourceQuota", "gpus", name)["status"], "the quota")
        if any(each.avoids_lone_pod or each.avoided_by_lone_pod for each in scenario.workloads):
            cluster.create(manifests.lone_pod(scenario, name))

    def do(self, step: Step) -> None:
        with self._lock:
            before = self.state()
            self._workloads = self._workloads | {each.name: each for each in step.workloads}
            self._record = Record(step, before, self._workloads)
        if step.verb not in get_args(Change):
            self._strike(step, self._target(step, before))
            return
        for workload in step.workloads:
            for obj in manifests.objects(workload, self.name):
                self._change(step, workload, obj)

    def state(self) -> State:
        with self._lock:
            return State(
                self._workloads,
                frozenset(self._pods.values()),
                tuple(sorted(self._disks.values())),
                closed=frozenset(self._cordoned + self._without_gpus),
                daemons=frozenset(self._daemons.values()),
                rejecting=frozenset(self._rejecting),
                failed=frozenset(self._failed),
            )

    def harms(self) -> list[Harm]:
        """Since the last step began."""
        with self._lock:
            return list(self._record.harms(self._scenario, self.state()))

    def saw_pod(self, change: str, pod: Object) -> None:
        uid, app = pod["metadata"]["uid"], pod["metadata"]["labels"]["app"]
        is_over = change == "DELETED" or pod["status"]["phase"] not in ("Pending", "Running")
        with self._lock:
            if app == "daemon":
                self._daemons[uid] = "" if is_over else self._host(pod)
            elif app in self._workloads:
                old = self._pods.pop(uid, None)
                if not is_over:
                    self._pods[uid] = self._pod(pod, old)
                self._record.saw(old, self._pods.get(uid))
        if pod["status"].get("reason") == "UnexpectedAdmissionError":
            self._rejected.add(uid)
            if len(self._rejected) >= _MOST_REJECTIONS:
                self._cluster.kubelet.rejecting.discard(pod["spec"]["nodeName"])

    def saw_job(self, _: str, job: Object) -> None:
        if any(each["type"] == "Failed" for each in job["status"].get("conditions", ())):
            with self._lock:
                self._failed.add(job["metadata"]["name"])

    def saw_volume(self, change: str, volume: Object) -> None:
        [term] = volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"]
        [reach] = term["matchExpressions"][0]["values"]
        name, claim = volume["metadata"]["name"], volume["spec"].get("claimRef", {}).get("name", "")
        with self._lock:
            self._disks[name] = Disk(reach.removeprefix(f"{self.name}-"), claim)
            if change == "DELETED":
                del self._disks[name]

    def is_told(self, workload: Workload) -> bool:
        """Whether an Event has said why it waits, and its Gang, if it has one, still does."""

        def is_its(reference: Object) -> bool:
            return bool(reference["name"].partition("-")[0] == workload.name)

        gangs = self._cluster.list("Gang", self.name)
        statuses = [gang["status"] for gang in gangs if is_its(gang["spec"]["workload"])]
        events = self._cluster.list("Event", self.name, fieldSelector="source=closeranks")
        said = [
            event["message"]
            for event in events
            if event["reason"] in _BAD_NEWS and is_its(event["involvedObject"])
        ]
        if said and statuses:
            said = [each.get("message", "") for each in statuses if each["phase"] in _BAD_NEWS]
        return any(said)

    def history(self) -> list[str]:
        reasons = ("FailedCreate", "FailedScheduling", "Preempted")
        events = Counter(
            f"{e['involvedObject']['name']} {e['reason']}: {e['message'][:400]}"
            for e in self._cluster.list("Event", self.name)
            if e["reason"] in reasons or e["source"].get("component") == "closeranks"
        )
        stored = (
            o for kind in ("Gang", "ResourceQuota") for o in self._cluster.list(kind, self.name)
        )
        return [*events, *(f"{each['metadata']['name']}: {each.get('status')}" for each in stored)]

    def _change(self, step: Step, workload: Workload, obj: Object) -> None:
        cluster = self._cluster
        match step.verb:
            case "create":
                cluster.create(obj)
            case "delete":
                cluster.delete(obj)
            case "scale":
                cluster.patch(obj, {"spec": {"replicas": workload.pods}}, subresource="scale")
            case "roll":
                path = "/spec/template/spec/containers/0/image"
                image = manifests.image(workload)
                cluster.patch(obj, [{"op": "replace", "path": path, "value": image}])
            case "suspend" | "resume":
                cluster.patch(obj, {"spec": {"suspend": not workload.active}})
            case "finish":
                if sum(pod.is_ready for pod in self.state().pods_of(workload)) == workload.pods:
                    own = cluster.list("Pod", self.name, labelSelector=f"app={workload.name}")
                    cluster.kubelet.finish(p for p in own if p["status"]["phase"] == "Running")
                else:
                    cluster.delete(obj)  # its owner gives up on it

    def _target(self, step: Step, state: State) -> Node:
        """Each side is struck where its own pods are, or else in the tightest leaf."""
        nodes = self._scenario.nodes
        hosts = [pod.host for each in step.workloads for pod in state.pods_of(each) if pod.host]
        sizes = Counter(node.leaf for node in nodes)
        return min(nodes, key=lambda node: (node.host not in hosts[:1], sizes[node.leaf]))

    def _strike(self, step: Step, node: Node) -> None:
        match step.verb:
            case "drain":
                self._cordoned.append(node.host)
                self._cordon(node.host, cordoned=True)
                self._evict_from(node.host)
            case "uncordon":
                self._cordon(self._cordoned.pop(), cordoned=False)
            case "reject":
                self._rejecting.append(node.host)
                self._cluster.kubelet.rejecting.add(f"{self.name}-{node.host}")
                self._evict_from(node.host)
            case "lose GPUs" | "lose all GPUs":
                nodes = [node] if step.verb == "lose GPUs" else self._scenario.nodes
                self._without_gpus = [each.host for each in nodes]
                self._report_gpus(0)
            case "regain GPUs":
                self._report_gpus(GPUS)
                self._without_gpus = []
            case "add a DaemonSet":
                self._cluster.create(manifests.daemon_set(self.name, node.leaf))

    def _evict_from(self, host: str) -> None:
        """As `kubectl drain` does, which leaves bare pods, and those that a budget protects."""
        for pod in sorted(self.state().pods):
            if pod.host != host or pod.ending or self._workloads[pod.workload].kind == "Pods":
                continue
            metadata = {"name": pod.name}
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata}
            path = self._cluster.path("Pod", pod.name, self.name, "eviction")
            with suppress(Refused):
                self._cluster.request("POST", path, eviction)
                self._record.drained.add(pod)
                wait_for(lambda pod=pod: pod not in self.state().pods, "the eviction")  # type: ignore[misc]

    def _cordon(self, host: str, *, cordoned: bool) -> None:
        self._cluster.patch("Node", {"spec": {"unschedulable": cordoned}}, f"{self.name}-{host}")

    def _report_gpus(self, count: int) -> None:
        for host in self._without_gpus:
            self._cluster.kubelet.report_accelerators(f"{self.name}-{host}", count)

    def _host(self, pod: Object) -> str:
        return str(pod["spec"].get("nodeName", "")).removeprefix(f"{self.name}-")

    def _pod(self, pod: Object, old: Pod | None) -> Pod:
        metadata, host = pod["metadata"], self._host(pod)
        conditions, version = pod["status"].get("conditions", []), int(metadata["resourceVersion"])
        nominated = pod["status"].get("nominatedNodeName", "")
        return Pod(
            name=metadata["name"],
            workload=metadata["labels"]["app"],
            revision=int(pod["spec"]["containers"][0]["image"].partition(":")[2]),
            host=host,
            running=pod["status"]["phase"] == "Running",
            ending="deletionTimestamp" in metadata,
            gated=is_gated(pod),
            refused=any(each.get("reason") == "Unschedulable" for each in conditions),
            nominated="" if is_gated(pod) else nominated.removeprefix(f"{self.name}-"),
            created_at=old.created_at if old else version,
            bound_at=old.bound_at if old and old.host else version * bool(host),
        )
