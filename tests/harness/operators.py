"""Plays the operators: the children, labels, owners and order of creation that each one gives.

Child Jobs and StatefulSets are left to the real controllers. Nothing here uses our adapters.
"""

from collections.abc import Callable, Iterator
from copy import deepcopy

from tests.builders import template
from tests.harness.client import Client, Object, Objects

JOB_SET, LWS = "jobset.sigs.k8s.io/", "leaderworkerset.sigs.k8s.io/"
KUBEFLOW, RAY, VOLCANO = "training.kubeflow.org/", "ray.io/", "volcano.sh/"
_REVISION = LWS + "template-revision-hash"
# Admission trusts an owner reference only from an account that could be an operator's.
_AS_AN_OPERATOR = {
    "Impersonate-User": "system:serviceaccount:operators:manager",
    "Impersonate-Group": "system:masters",
}


class Operators:
    def __init__(self, cluster: Client, namespace: str) -> None:
        self.sent: dict[tuple[str, str], Object] = {}
        self.stored: dict[tuple[str, str], Object] = {}
        self.warnings: list[str] = []
        self._cluster = cluster
        self._namespace = namespace

    def reconcile(self, owner: Object) -> Objects:
        """Creates what is due under a stored object. Returns the pods that there were before."""
        pods = self._cluster.list("Pod", self._namespace)
        self._create_children(owner, pods)
        return pods

    def relabel(self, child: Object) -> Object:
        """A routine update."""
        return self._patch(child, {"metadata": {"labels": {"seen": "again"}}})

    def restart(self, kind: str) -> None:
        """Deletes the children of that kind. The next `reconcile` makes them again."""
        for key in [key for key in self.stored if key[0] == kind]:
            self._cluster.delete(self.stored.pop(key))

    def surge(self, leader_worker_set: Object) -> None:
        """Begins a rolling update, by adding a group of a new revision and keeping the old ones."""
        leaders = self.stored["StatefulSet", _name(leader_worker_set)]
        groups = leaders["spec"]["replicas"]
        spec = {
            "replicas": groups + 1,
            "updateStrategy": {"rollingUpdate": {"partition": groups}},
            "template": {"metadata": {"labels": {_REVISION: "7c4b6d8f5"}}},
        }
        self._patch(leaders, {"spec": spec})

    def _patch(self, child: Object, changes: Object) -> Object:
        headers = _AS_AN_OPERATOR | {"Content-Type": "application/merge-patch+json"}
        return self._cluster.request("PATCH", self._cluster.path(child), changes, headers)

    def _create_children(self, owner: Object, pods: Objects) -> None:
        operator = _OPERATORS.get((owner["apiVersion"].split("/")[0], owner["kind"]))
        for child in operator(owner, pods) if operator else ():
            key = (child["kind"], child["metadata"]["name"])
            if key not in self.stored:
                collection = self._cluster.path(child, namespace=self._namespace).rpartition("/")[0]
                self.sent[key] = child
                self.stored[key] = self._cluster.request("POST", collection, child, _AS_AN_OPERATOR)
                self.warnings += self._cluster.warnings
            self._create_children(self.stored[key], pods)


def _child(owner: Object, api_version: str, kind: str, name: str, body: Object) -> Object:
    reference = {field: owner[field] for field in ("apiVersion", "kind")}
    reference |= {field: owner["metadata"][field] for field in ("name", "uid")}
    own = {"name": name, "ownerReferences": [reference | {"controller": True}]}
    metadata = body.get("metadata", {}) | own
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": body["spec"]}


def _labelled(holder: Object, prefix: str, labels: dict[str, object]) -> Object:
    copy = deepcopy(holder)
    added = {prefix + key: str(value) for key, value in labels.items()}
    copy.setdefault("metadata", {}).setdefault("labels", {}).update(added)
    return copy


def _pod(owner: Object, suffix: str, body: Object) -> Object:
    return _child(owner, "v1", "Pod", f"{_name(owner)}-{suffix}", body)


def _single_job(owner: Object, name: str, pod: Object) -> Object:
    pod = pod | {"spec": pod["spec"] | {"restartPolicy": "Never"}}
    body = {"metadata": {"labels": {"app": _name(owner)}}, "spec": {"template": pod}}
    return _child(owner, "batch/v1", "Job", name, body)


def _name(obj: Object) -> str:
    return str(obj["metadata"]["name"])


def _count(pods: Objects, key: str, value: str, *phases: str) -> int:
    mine = (pod for pod in pods if pod["metadata"].get("labels", {}).get(key) == value)
    return sum(pod["status"]["phase"] in phases for pod in mine)


def _job_set(owner: Object, pods: Objects) -> Iterator[Object]:
    jobs = {job["name"]: job for job in owner["spec"]["replicatedJobs"]}

    def is_met(need: Object) -> bool:
        job = jobs[need["name"]]
        size = job.get("replicas", 1) * job["template"]["spec"].get("parallelism", 1)
        phases = ("Succeeded", "Running") if need["status"] == "Ready" else ("Succeeded",)
        return _count(pods, JOB_SET + "replicatedjob-name", job["name"], *phases) == size

    for role, job in jobs.items():
        due = all(map(is_met, job.get("dependsOn", ())))
        for index in range(job.get("replicas", 1) if due else 0):
            labels = {
                "jobset-name": _name(owner),
                "jobset-uid": owner["metadata"]["uid"],
                "replicatedjob-name": role,
                "job-index": index,
                "restart-attempt": owner.get("status", {}).get("restarts", 0),
            }
            body = _labelled(job["template"], JOB_SET, labels)
            body["spec"]["template"] = _labelled(body["spec"]["template"], JOB_SET, labels)
            yield _child(owner, "batch/v1", "Job", f"{_name(owner)}-{role}-{index}", body)


def _leader_worker_set(owner: Object, pods: Objects) -> Iterator[Object]:
    """The labels that differ from pod to pod come from `lws_webhook`."""
    spec, group = owner["spec"], owner["spec"]["leaderWorkerTemplate"]

    def stateful_set(parent: Object, pod: Object, labels: Object, **fields: object) -> Object:
        labels = labels | {"name": _name(owner)}
        revision = parent["metadata"].get("labels", {}).get(_REVISION, "5d8f7c9b6")
        fields |= {
            "serviceName": _name(owner),
            "podManagementPolicy": "Parallel",
            "selector": {"matchLabels": {LWS + key: value for key, value in labels.items()}},
            "template": _labelled(pod, LWS, labels | {"template-revision-hash": revision}),
        }
        return _child(parent, "apps/v1", "StatefulSet", _name(parent), {"spec": fields})

    first = group.get("leaderTemplate") or group["workerTemplate"]
    yield stateful_set(owner, first, {"worker-index": "0"}, replicas=spec["replicas"])
    for pod in pods:
        labels = pod["metadata"].get("labels", {})
        is_leader = labels.get(LWS + "worker-index") == "0"
        waits = spec.get("startupPolicy") == "LeaderReady" and pod["status"]["phase"] != "Running"
        if is_leader and not waits:
            shared = {key: labels[LWS + key] for key in ("group-index", "group-key")}
            rest = {"replicas": group["size"] - 1, "ordinals": {"start": 1}}
            yield stateful_set(pod, group["workerTemplate"], shared, **rest)


def _pytorch_job(owner: Object, pods: Objects) -> Iterator[Object]:
    for role, spec in owner["spec"]["pytorchReplicaSpecs"].items():
        for index in range(spec["replicas"]):
            labels = {
                "job-name": _name(owner),
                "operator-name": "pytorchjob-controller",
                "replica-type": role.lower(),
                "replica-index": index,
            }
            body = _labelled(spec["template"], KUBEFLOW, labels)
            yield _pod(owner, f"{role.lower()}-{index}", body)


def _mpi_job(owner: Object, pods: Objects) -> Iterator[Object]:
    spec = owner["spec"]
    launcher, workers = (spec["mpiReplicaSpecs"][role] for role in ("Launcher", "Worker"))
    shared = {"job-name": _name(owner), "operator-name": "mpi-operator"}
    launcher_works = spec.get("runLauncherAsWorker", False)  # and then takes index 0
    for index in range(workers["replicas"]):
        labels = shared | {"job-role": "worker", "replica-index": index + launcher_works}
        yield _pod(owner, f"worker-{index}", _labelled(workers["template"], KUBEFLOW, labels))
    are_ready = _count(pods, KUBEFLOW + "job-role", "worker", "Running") == workers["replicas"]
    if are_ready or spec.get("launcherCreationPolicy") != "WaitForWorkersReady":
        labels = (
            shared | {"job-role": "launcher"} | ({"replica-index": 0} if launcher_works else {})
        )
        pod = _labelled(launcher["template"], KUBEFLOW, labels)
        yield _single_job(owner, f"{_name(owner)}-launcher", pod)


def _train_job(owner: Object, pods: Objects) -> Iterator[Object]:
    """Its runtime has the Job `node`, of four pods with eight GPUs each. In the runtime `mpi`, the
    last of them is a launcher, which starts once the others are ready."""
    trainer, pod = owner["spec"].get("trainer", {}), template(restartPolicy="Never")
    if "resourcesPerNode" in trainer:
        pod["spec"]["containers"][0]["resources"] = trainer["resourcesPerNode"]

    def replicated(name: str, size: int, **fields: object) -> Object:
        spec = {"parallelism": size, "completions": size, "completionMode": "Indexed"}
        return {"name": name, "template": {"spec": spec | {"template": pod}}, **fields}

    is_mpi = owner["spec"]["runtimeRef"]["name"] == "mpi"
    launcher = replicated("launcher", 1, dependsOn=[{"name": "node", "status": "Ready"}])
    jobs = [replicated("node", trainer.get("numNodes", 4) - is_mpi), *[launcher] * is_mpi]
    body = {"spec": {"replicatedJobs": jobs}}
    for patch in owner["spec"].get("runtimePatches", ()):
        body = _merged(body, patch["trainingRuntimeSpec"]["template"])
    yield _child(owner, "jobset.x-k8s.io/v1alpha2", "JobSet", _name(owner), body)


def _merged(base: Object, patch: Object) -> Object:
    merged = dict(base)
    for key, value in patch.items():
        if key == "replicatedJobs":
            by_name = {job["name"]: job for job in value}
            merged[key] = [_merged(job, by_name.get(job["name"], {})) for job in base[key]]
        else:
            merged[key] = _merged(base.get(key, {}), value) if isinstance(value, dict) else value
    return merged


def _ray_cluster(owner: Object, pods: Objects) -> Iterator[Object]:
    def pod(group: Object, node_type: str, name: str, index: int) -> Object:
        labels = {"cluster": _name(owner), "node-type": node_type, "group": name}
        return _pod(owner, f"{name}-{index}", _labelled(group["template"], RAY, labels))

    yield pod(owner["spec"]["headGroupSpec"], "head", "headgroup", 0)
    for group in owner["spec"]["workerGroupSpecs"]:
        for index in range(group["replicas"] * group.get("numOfHosts", 1)):
            yield pod(group, "worker", group["groupName"], index)


def _cluster_of(owner: Object, field: str) -> Object:
    copied = {key: owner["metadata"].get(key, {}) for key in ("labels", "annotations")}
    body = {"metadata": copied, "spec": owner["spec"][field]}
    return _child(owner, "ray.io/v1", "RayCluster", f"{_name(owner)}-x7k2p", body)


def _ray_job(owner: Object, pods: Objects) -> Iterator[Object]:
    yield (cluster := _cluster_of(owner, "rayClusterSpec"))
    size = len(list(_ray_cluster(owner | {"spec": cluster["spec"]}, pods)))
    if _count(pods, RAY + "cluster", _name(cluster), "Running") == size:
        submitter = owner["spec"].get("submitterPodTemplate") or template(gpus=0)
        yield _single_job(owner, _name(owner), submitter)


def _ray_service(owner: Object, pods: Objects) -> Iterator[Object]:
    yield _cluster_of(owner, "rayClusterConfig")


def _volcano_job(owner: Object, pods: Objects) -> Iterator[Object]:
    tasks = {task["name"]: task for task in owner["spec"]["tasks"]}

    def runs(name: str) -> bool:
        return bool(_count(pods, VOLCANO + "task-spec", name, "Running") == tasks[name]["replicas"])

    for name, task in tasks.items():
        due = all(map(runs, task.get("dependsOn", {}).get("name", ())))
        for index in range(task["replicas"] if due else 0):
            labels = {"job-name": _name(owner), "task-spec": name, "task-index": index}
            body = _labelled(task["template"], VOLCANO, labels)
            body["spec"].setdefault("schedulerName", owner["spec"].get("schedulerName", "volcano"))
            yield _pod(owner, f"{name}-{index}", body)


def _sweep(owner: Object, pods: Objects) -> Iterator[Object]:
    """A kind of our own making, which only a policy file describes."""
    for name, pool in owner["spec"]["pools"].items():
        for index in range(pool["size"]):
            labels = {"run": owner["metadata"]["uid"], "rank": index}
            yield _pod(owner, f"{name}-{index}", _labelled(pool["pod"], "example.com/", labels))


_OPERATORS: dict[tuple[str, str], Callable[[Object, Objects], Iterator[Object]]] = {
    ("jobset.x-k8s.io", "JobSet"): _job_set,
    ("leaderworkerset.x-k8s.io", "LeaderWorkerSet"): _leader_worker_set,
    ("kubeflow.org", "PyTorchJob"): _pytorch_job,
    ("kubeflow.org", "MPIJob"): _mpi_job,
    ("trainer.kubeflow.org", "TrainJob"): _train_job,
    ("ray.io", "RayCluster"): _ray_cluster,
    ("ray.io", "RayJob"): _ray_job,
    ("ray.io", "RayService"): _ray_service,
    ("batch.volcano.sh", "Job"): _volcano_job,
    ("example.com", "Sweep"): _sweep,
}
