"""What every pairing of a kind and a backend is put through."""

import json
import subprocess
import time
from contextlib import contextmanager

import pytest

from tests.builders import GPU, job, leaves, node, pod, policy
from tests.harness import ControlPlane, wait_for
from tests.harness.chart import Installed
from tests.harness.closeranks import COMMAND
from tests.harness.gangs import create_all, domains, is_live, ours, uids
from tests.harness.launching import launched, why_not
from tests.harness.stage import Stage
from tests.operators.workloads import TOLERANT
from webhook.workloads.kinds import Kinds

OPERATORS = dict.fromkeys(
    ("jobset", "lws", "trainer", "training-operator", "mpi-operator", "kuberay"), ()
)
NO_LEAF = "needs 4 x p5.48xlarge in one layer-3 domain"
TAINT = {"key": GPU, "effect": "NoSchedule"}
NODES = [
    *leaves({"a": 3, "b": 4, "c": 1}, taints=[TAINT]),
    node("cpu", gpus=0, instance_type="m5.large"),
]
NODES[-1]["status"]["allocatable"]["ephemeral-storage"] = "1Ti"  # for an MPIJob v1's launcher
QUIET_SECONDS = 3  # several cycles of any of the schedulers


@contextmanager
def real_cluster(projects, **gang):
    """With closeranks under its chart's RBAC. `gang` are the settings of its one policy."""
    if reason := why_not(*projects):
        pytest.skip(f"NOT TESTED: {reason}")
    files = {"site.yaml": json.dumps(policy(gang=gang))} if gang else {}
    values = {"replicas": 1, "policies": {"files": files}}
    with ControlPlane() as cluster, launched(cluster, projects) as running:
        create_all(cluster, NODES)
        with Installed(cluster, **values) as closeranks:
            yield cluster, closeranks, running


@contextmanager
def one_life(cluster, closeranks, running):
    errors = len(closeranks.errors())
    life = Life(cluster, closeranks, cluster.create_namespace())
    try:
        yield life
    finally:
        print(cluster.kubectl("get", "pods,gangs,events", "-n", life.namespace, "-owide").stdout)
        print(life.workload and cluster.get(life.workload).get("status"))
        for project in running.values():
            for process in project.processes:
                lines = [each for each in process.output.splitlines() if life.namespace in each]
                print(process.log.name, *(each[:400] for each in lines[-6:]), sep="\n")
                process.check()  # An operator that has died explains any failure.
        cluster.erase(lambda key: any(f"/{name}" in key for name in life.namespaces))
        closeranks.await_free(8 * 8)
    assert not closeranks.errors()[errors:]


class Life(Stage):
    """Only leaf b can hold the gang."""

    def __init__(self, *fields):
        super().__init__(*fields)
        self.namespaces, self.workload = [self.namespace], None

    def elsewhere(self, obj):
        self.namespaces.append(self.cluster.create_namespace())
        return self.cluster.create(obj, self.namespaces[-1])

    def pods(self, namespace=None):
        """The live ones that have GPUs."""
        return [
            each
            for each in self.cluster.list("Pod", namespace or self.namespace)
            if is_live(each) and GPU in each["spec"]["containers"][0]["resources"].get("limits", {})
        ]

    def running(self, namespace=None):
        return [each for each in self.pods(namespace) if each["status"]["phase"] == "Running"]

    def await_whole(self, size=4, *, without=(), timeout=60):
        def whole():
            pods = self.running()
            return len(pods) == len(self.pods()) == size and not uids(pods) & uids(without) and pods

        pods = wait_for(whole, f"{size} running pods", timeout)
        assert domains(self.cluster, pods) == {"b"}
        return pods

    def explain(self, workload):
        kind = Kinds().of(workload)
        name = f"{kind.resource}/{workload['metadata']['name']}"
        flags = f"--kubeconfig={self.cluster.kubeconfig}", f"--namespace={self.namespace}"
        return subprocess.check_output([*COMMAND, "explain", name, *flags], text=True)

    def submit(self, workload):
        """Without closeranks too, these two can be applied again only server-side."""
        flags = ["--server-side"] * (workload["kind"] in ("JobSet", "TrainJob"))
        self.sent, self.workload = workload, self.apply(workload, *flags)
        return self.workload

    def waits_and_starts(self, workload, saying):
        """On a fleet with room for all of its pods, but not in one leaf."""
        blocker = pod("blocker", on="b-00", **TOLERANT)
        del blocker["metadata"]["namespace"]
        blocker = self.elsewhere(blocker)
        self.closeranks.await_free(7 * 8)
        self.submit(workload)
        time.sleep(QUIET_SECONDS)
        deadline = time.monotonic() + 40
        while saying not in (said := self.explain(workload)):
            assert time.monotonic() < deadline, said
        print(said)
        assert not self.running()
        self.cluster.delete(blocker)
        self.await_whole()

    def stays_as_it_is(self):
        """When it is applied again, and when it is left alone."""
        pods, stored = uids(self.running()), self.cluster.get(self.workload)
        kept = ours(self.submit(self.sent))
        assert all(kept.get(k) == v for k, v in ours(stored).items() if "schedulingGates" not in k)
        time.sleep(1)
        generations = self._generations()
        time.sleep(QUIET_SECONDS)
        assert (self._generations(), uids(self.running())) == (generations, pods)

    def heals_before_a_rival(self, rival=None, namespace=None, *, or_after=False):
        rival = rival or job("rival", 4, **TOLERANT)
        rival = self.cluster.create(rival, namespace) if namespace else self.elsewhere(rival)
        time.sleep(1)
        lost = max(self.running(), key=lambda each: each["metadata"]["name"])
        self.cluster.delete(lost, gracePeriodSeconds=0)
        theirs = rival["metadata"]["namespace"]
        wait_for(lambda: 4 in (len(self.running()), len(self.running(theirs))), "one to be whole")
        assert or_after or not self.running(theirs)
        self.cluster.delete(rival)
        self.await_whole(without=[lost], timeout=180)

    def is_suspended_and_resumed(self, suspend=None):
        path = Kinds().read(self.workload).suspend_path
        if not (suspend or path):
            return
        suspend = suspend or (lambda value: self._set(path, value))
        before = self.running()
        suspend(True)
        wait_for(lambda: not uids(self.pods()) & uids(before), "its pods to go")
        wait_for(lambda: not self.running(), "it to stop")
        time.sleep(2)  # Kubeflow's and KubeRay's operators refuse a resume until they have stopped
        suspend(False)
        self.await_whole(without=before)

    def scales(self):
        """Down, where a lost pod is still replaced, and up again."""
        if self.workload["kind"] == "LeaderWorkerSet":
            self._set(("spec", "replicas"), 0)
            wait_for(lambda: not self.pods(), "its pods to go")
            self._set(("spec", "replicas"), 1)
            self.await_whole()
        elif paths := _size_paths(self.workload):
            self._resize(paths, -1)
            lost = max(self.await_whole(3), key=lambda each: each["metadata"]["name"])
            self.cluster.delete(lost, gracePeriodSeconds=0)
            self.await_whole(3, without=[lost])
            self._resize(paths, +1)
            self.await_whole()

    def _set(self, path, value):
        for step in reversed(path):
            value = {step: value}
        self.cluster.patch(self.workload, value)

    def _resize(self, paths, by):
        stored, operations = self.cluster.get(self.workload), []
        for path in paths:
            value = stored
            for step in path:
                value = value[step]
            operations.append(_operation(path, value + by))
        self.cluster.patch(self.workload, operations)

    def _generations(self):
        kinds = {Kinds().of(self.workload).resource, "jobs.batch", "statefulsets.apps"}
        kinds |= {"jobsets"} if self.workload["kind"] == "TrainJob" else set()
        kinds |= {"rayclusters"} if self.workload["kind"].startswith("Ray") else set()
        return {
            (kind, each["metadata"]["uid"]): each["metadata"].get("generation")
            for kind in kinds
            for each in self.cluster.list(kind, self.namespace)
        }


def _operation(path, value):
    return {"op": "add", "path": "/" + "/".join(map(str, path)), "value": value}


def _size_paths(workload):
    """The fields that change together when it is scaled. None if it can't be."""
    ray = [("workerGroupSpecs", 0, field) for field in ("replicas", "minReplicas")]
    volcano = [("tasks", 0, "replicas"), ("tasks", 0, "minAvailable"), ("minAvailable",)]
    paths = {
        "Job": volcano
        if "volcano" in workload["apiVersion"]
        else [("parallelism",), ("completions",)],
        "Deployment": [("replicas",)],
        "StatefulSet": [("replicas",)],
        "PyTorchJob": [("pytorchReplicaSpecs", "Worker", "replicas")],
        "MPIJob": [("mpiReplicaSpecs", "Worker", "replicas")],
        "RayCluster": ray,
    }
    return [("spec", *path) for path in paths.get(workload["kind"], ())]
