"""A TrainJob's runtime, and the JobSet that Trainer makes of the two.

Admission notes on the TrainJob what its runtime says about placement. Trainer too goes by the
runtime as it was at first, and all later readers then need only the TrainJob.
"""

import msgspec

from webhook import keys
from webhook.workloads.objects import Json, Path, annotations, dig, labels, mapping, sequence
from webhook.workloads.workload import count_of

GROUP, VERSION = "trainer.kubeflow.org", "v1alpha1"
PLURALS = {
    "ClusterTrainingRuntime": "clustertrainingruntimes",
    "TrainingRuntime": "trainingruntimes",
}
PATCHED_JOBS: Path = ("trainingRuntimeSpec", "template", "spec", "replicatedJobs")
POD_TEMPLATE: Path = ("template", "spec", "template")
NODE = "node"  # Trainer's name for the training container, and in MPI for the workers' Job

_STEP = "trainer.kubeflow.org/trainjob-ancestor-step"
_POD_FIELDS = (
    *("nodeSelector", "affinity", "tolerations", "topologySpreadConstraints", "schedulerName"),
    *("priorityClassName", "runtimeClassName", "hostNetwork", "resourceClaims", "resources"),
)
_CONTAINER_FIELDS = ("name", "resources", "ports", "restartPolicy")
# By these, the pods join the PodGroup that Trainer makes for a runtime's podGroupPolicy.
_POD_GROUPS = {
    "coscheduling": ("labels", "scheduling.x-k8s.io/pod-group"),
    "volcano": ("annotations", "scheduling.k8s.io/group-name"),
}


def runtime_key(train_job: Json, namespace: str) -> tuple[str, str]:
    reference = mapping(train_job, "spec", "runtimeRef")
    is_local = reference.get("kind") == "TrainingRuntime"
    return namespace if is_local else "", str(reference.get("name"))


def summary(runtime: Json) -> str:
    """The value of the annotation: no image, command or environment."""
    spec = mapping(runtime, "spec")
    job_set = mapping(spec, "template", "spec")
    jobs = [_job_summary(mapping(job), spec) for job in sequence(job_set, "replicatedJobs")]
    kept = _only(job_set, "startupPolicy") | _only(spec, "mlPolicy") | {"replicatedJobs": jobs}
    return msgspec.json.encode(kept, order="sorted").decode()


def _job_summary(job: Json, runtime: Json) -> Json:
    pod = mapping(job, *POD_TEMPLATE)
    metadata = {"labels": labels(pod), "annotations": annotations(pod)}
    for scheduler in _POD_GROUPS.keys() & mapping(runtime, "podGroupPolicy"):
        field, key = _POD_GROUPS[scheduler]
        metadata[field] = metadata[field] | {key: "trainer"}
    spec = _only(mapping(pod, "spec"), *_POD_FIELDS)
    for field in ("containers", "initContainers"):
        if containers := sequence(pod, "spec", field):
            spec[field] = [_only(mapping(each), *_CONTAINER_FIELDS) for each in containers]
    volumes = map(mapping, sequence(pod, "spec", "volumes"))
    if claims := [each for each in volumes if _only(each, "persistentVolumeClaim", "ephemeral")]:
        spec["volumes"] = claims
    return _only(job, "name", "replicas", "dependsOn") | {
        "isTrainer": labels(mapping(job, "template")).get(_STEP) == "trainer",
        "parallelism": dig(job, "template", "spec", "parallelism"),
        "pod": {"metadata": _only(metadata, *metadata), "spec": spec},
    }


def noted_runtime(train_job: Json) -> Json | None:
    try:
        return msgspec.json.decode(annotations(train_job).get(keys.RUNTIME, ""), type=Json)
    except (ValueError, TypeError, RecursionError):
        return None


def job_set_of(train_job: Json, runtime: Json) -> Json:
    """As far as placement goes."""
    patches = sequence(train_job, "spec", "runtimePatches")
    jobs = []
    for job in map(mapping, sequence(runtime, "replicatedJobs")):
        pods, has_resources = _size(job, mapping(train_job, "spec", "trainer"), runtime)
        pod = mapping(job, "pod")
        for patch in (entry for each in patches for entry in sequence(each, *PATCHED_JOBS)):
            if dig(patch, "name") == job.get("name"):
                pod = _patched(pod, mapping(patch, *POD_TEMPLATE))
        if has_resources:
            pod = _with_resources(pod, mapping(train_job, "spec", "trainer", "resourcesPerNode"))
        replicas = 1 if job.get("isTrainer") else job.get("replicas")
        spec = {"parallelism": pods, "completions": pods, "template": pod}
        jobs.append(job | {"replicas": replicas, "template": {"spec": spec}})
    return {
        "spec": {"replicatedJobs": jobs, "startupPolicy": runtime.get("startupPolicy")},
        "status": {"replicatedJobsStatus": dig(train_job, "status", "jobsStatus")},
    }


def _size(job: Json, trainer: Json, runtime: Json) -> tuple[int, bool]:
    """Its pods, and whether they get the TrainJob's resourcesPerNode."""
    policy, nodes = mapping(runtime, "mlPolicy"), trainer.get("numNodes")
    is_mpi = "mpi" in policy
    if job.get("isTrainer"):
        own = count_of(policy.get("numNodes") if policy else job.get("parallelism"))
        return own if is_mpi else count_of(nodes, own), bool(policy)
    pods = count_of(job.get("parallelism"))
    if not is_mpi or job.get("name") != NODE:
        return pods, False
    launcher_works = dig(policy, "mpi", "runLauncherAsNode") is True
    return pods if nodes is None else max(count_of(nodes) - launcher_works, 1), launcher_works


def _with_resources(pod: Json, resources: Json) -> Json:
    containers = [
        _patched(each, {"resources": resources}) if each.get("name") == NODE else each
        for each in map(mapping, sequence(pod, "spec", "containers"))
    ]
    return pod | {"spec": mapping(pod, "spec") | {"containers": containers}}


def _patched(base: Json, patch: Json) -> Json:
    """A strategic merge: maps merge, and of the lists that count here only volumes do."""
    merged = dict(base)
    for field, value in patch.items():
        if isinstance(value, dict):
            merged[field] = _patched(mapping(base, field), value)
        elif field == "volumes":
            merged[field] = [*sequence(base, field), *sequence(value)]
        elif field not in ("containers", "initContainers") and value is not None:
            merged[field] = value
    return merged


def _only(holder: Json, *fields: str) -> Json:
    return {field: holder[field] for field in fields if holder.get(field)}
