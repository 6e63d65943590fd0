"""A scenario's nodes and namespace on a control plane: doing its steps, and looking at them."""

from contextlib import suppress
from typing import NamedTuple

from tests.builders import ZONE
from tests.differential import manifests
from tests.differential.scenarios import Scenario, Step, Workload
from tests.differential.state import Disk, Pod, State
from tests.harness import ControlPlane, Object, Refused, wait_for
from tests.harness.gangs import is_gated, is_live
from tests.harness.storage import bind_claim
from tests.harness.watching import Watch

_BAD_NEWS = ("Waiting", "Stuck", "Degraded")


class Watches(NamedTuple):
    pods: Watch
    volumes: Watch


class Side:
    def __init__(
        self, cluster: ControlPlane, watches: Watches, scenario: Scenario, *, enabled: bool
    ) -> None:
        self.name = f"s{scenario.seed}{'with' if enabled else 'without'}"
        self._cluster = cluster
        self._watches = watches
        self._scenario = scenario
        self._enabled = enabled
        self._workloads: dict[str, Workload] = {}
        self._cordoned: frozenset[str] = frozenset()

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

    def erase(self) -> None:
        self._cluster.erase(lambda key: self.name in key.replace("-", "/").split("/"))

    def do(self, step: Step, host: str) -> None:
        """`host` is the node to drain."""
        for workload in step.workloads:
            self._workloads[workload.name] = workload
            for obj in manifests.objects(workload, self.name):
                self._change(step, workload, obj)
        if step.verb == "drain":
            self._drain(host)
        if step.verb == "uncordon":
            self._cordon(*self._cordoned, cordoned=False)

    def state(self) -> State:
        volumes = list(self._watches.volumes.objects.values())
        own = (each for each in volumes if each["metadata"]["name"].startswith(f"{self.name}-"))
        return State(
            dict(self._workloads),
            frozenset(map(self._pod, self._pods())),
            tuple(sorted(map(self._disk, own))),
            self._cordoned,
        )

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
        events = self._cluster.list("Event", self.name, fieldSelector="source=closeranks")
        events += self._cluster.list("Event", self.name, fieldSelector="reason=FailedCreate")
        stored = (
            o for kind in ("Gang", "ResourceQuota") for o in self._cluster.list(kind, self.name)
        )
        return [
            *(f"{e['involvedObject']['name']} {e['reason']}: {e['message']}" for e in events),
            *(f"{each['metadata']['name']}: {each.get('status')}" for each in stored),
        ]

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
                own = [p for p in self._pods() if p["metadata"]["labels"]["app"] == workload.name]
                if [pod["status"]["phase"] for pod in own] == ["Running"] * workload.pods:
                    cluster.kubelet.finish(own)
                else:
                    cluster.delete(obj)  # its owner gives up on it

    def _drain(self, host: str) -> None:
        """As kubectl does, which leaves bare pods."""
        self._cordon(host, cordoned=True)
        for pod in filter(is_live, self._pods()):
            if self._pod(pod).host == host and pod["metadata"].get("ownerReferences"):
                metadata = {"name": pod["metadata"]["name"]}
                eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata}
                path = self._cluster.path("Pod", metadata["name"], self.name, "eviction")
                with suppress(Refused):
                    self._cluster.request("POST", path, eviction)
                wait_for(lambda pod=pod: pod not in self._pods(), "the eviction")  # type: ignore[misc]

    def _cordon(self, host: str, *, cordoned: bool) -> None:
        self._cluster.patch("Node", {"spec": {"unschedulable": cordoned}}, f"{self.name}-{host}")
        self._cordoned = frozenset([host] * cordoned)

    def _pods(self) -> list[Object]:
        return [
            pod
            for pod in self._watches.pods.within(self.name)
            if pod["status"]["phase"] in ("Pending", "Running")
            and pod["metadata"]["labels"]["app"] in self._workloads
        ]

    def _pod(self, pod: Object) -> Pod:
        metadata, spec = pod["metadata"], pod["spec"]
        conditions = pod["status"].get("conditions", [])
        return Pod(
            name=metadata["name"],
            workload=metadata["labels"]["app"],
            revision=int(spec["containers"][0]["image"].partition(":")[2]),
            host=spec.get("nodeName", "").removeprefix(f"{self.name}-"),
            running=pod["status"]["phase"] == "Running",
            ending="deletionTimestamp" in metadata,
            gated=is_gated(pod),
            refused=any(each.get("reason") == "Unschedulable" for each in conditions),
        )

    def _disk(self, volume: Object) -> Disk:
        [term] = volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"]
        [reach] = term["matchExpressions"][0]["values"]
        claim = volume["spec"].get("claimRef", {}).get("name", "")
        return Disk(reach.removeprefix(f"{self.name}-"), claim)
