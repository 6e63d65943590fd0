"""A workload of each kind that its real operator accepts, with four pods that each fill a node."""

from copy import deepcopy
from functools import partial

from tests.builders import GPU, deployment, job, stateful_set
from tests.harness.gangs import STRICT
from tests.workloads import samples

TOLERANT = {"tolerations": [{"key": GPU, "operator": "Exists"}]}


def _each_template(obj, change):
    if isinstance(obj, dict) and "containers" in obj.get("spec", {}):
        change(obj["spec"])
    elif isinstance(obj, dict | list):
        for inner in obj.values() if isinstance(obj, dict) else obj:
            _each_template(inner, change)
    return obj


def pytorch_job(**traits):
    built = samples.pytorch_job(**TOLERANT, **traits)
    return _each_template(built, lambda spec: spec["containers"][0].update(name="pytorch"))


def mpi_job_v1(**traits):
    built = samples.mpi_job(**TOLERANT, **traits) | {"apiVersion": "kubeflow.org/v1"}
    # Or a worker that is scaled away, and so killed, fails the job.
    built["spec"]["mpiReplicaSpecs"]["Worker"]["restartPolicy"] = "ExitCode"
    return built


def train_job(runtime="torch-distributed", **traits):
    built = samples.train_job(spec={"runtimeRef": {"name": runtime}}, **traits)
    patch = samples.runtime_patch(**TOLERANT)
    jobs = patch["trainingRuntimeSpec"]["template"]["spec"]["replicatedJobs"]
    if runtime in ("deepspeed-distributed", "mlx-distributed"):
        jobs.append(jobs[0] | {"name": "launcher"})
    built["spec"]["runtimePatches"] = [patch]
    return built


def ray(build, **traits):
    built = build(**TOLERANT, **traits)
    spec = built["spec"]
    cluster = spec.get("rayClusterSpec") or spec.get("rayClusterConfig") or spec
    [workers] = cluster["workerGroupSpecs"]
    workers |= {"minReplicas": workers["replicas"], "maxReplicas": 8}
    for group in (cluster["headGroupSpec"], workers):
        group["rayStartParams"] = {}  # which Kueue's webhook would else set to null
    return built


def volcano_job(launcher=False, **traits):
    built = samples.volcano_job(**TOLERANT, **traits)
    if launcher:
        cpu_only = {"name": "launcher", "replicas": 1, "template": samples.template(gpus=0)}
        built["spec"]["tasks"].append(cpu_only)
    for task in built["spec"]["tasks"]:  # Volcano's defaults, without which it refuses a re-apply
        task |= {"minAvailable": task["replicas"], "maxRetry": 3}
    return built


def scheduled_by(workload, scheduler):
    return _each_template(deepcopy(workload), lambda spec: spec.update(schedulerName=scheduler))


_RECREATE = {"strategy": {"type": "Recreate"}}
KINDS = {
    "Job": partial(job, **TOLERANT),
    "Deployment": partial(deployment, settings=STRICT, spec=_RECREATE, **TOLERANT),
    "StatefulSet": partial(stateful_set, **TOLERANT),
    "JobSet": partial(samples.job_set, **TOLERANT),
    "LeaderWorkerSet": partial(samples.leader_worker_set, **TOLERANT),
    "PyTorchJob": pytorch_job,
    "MPIJob": partial(samples.mpi_job, **TOLERANT),
    "TrainJob": train_job,
    "RayCluster": partial(ray, samples.ray_cluster),
    "RayJob": partial(ray, samples.ray_job, spec={"entrypoint": "python train.py"}),
    "RayService": partial(ray, samples.ray_service),
}
