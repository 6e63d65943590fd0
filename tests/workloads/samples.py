"""One workload of every kind. With the default size, each has four pods that ask for GPUs."""

from functools import partial

from tests.builders import GPU, deployment, job, metadata, stateful_set, template


def _custom(api_version, kind, spec, name, settings):
    head = {"apiVersion": api_version, "kind": kind, "metadata": metadata(name, None, settings)}
    return {**head, "spec": spec}


def replicated_job(name, pods, *, replicas=1, **pod):
    return {
        "name": name,
        "replicas": replicas,
        "template": {"spec": job(name, pods, **pod)["spec"]},
    }


def job_set(name="train", pods=4, *, settings=None, spec=None, **pod):
    jobs = [replicated_job("driver", 1, gpus=0), replicated_job("workers", pods, **pod)]
    fields = {"replicatedJobs": jobs, **(spec or {})}
    return _custom("jobset.x-k8s.io/v1alpha2", "JobSet", fields, name, settings)


def leader_worker_set(name="train", pods=4, *, settings=None, spec=None, **pod):
    group = {"size": pods, "leaderTemplate": template(**pod), "workerTemplate": template(**pod)}
    fields = {"replicas": 1, "leaderWorkerTemplate": group, **(spec or {})}
    return _custom("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", fields, name, settings)


def pytorch_job(name="train", pods=4, *, settings=None, spec=None, **pod):
    roles = {
        "Master": {"replicas": 1, "template": template(**pod)},
        "Worker": {"replicas": pods - 1, "template": template(**pod)},
    }
    fields = {"pytorchReplicaSpecs": roles, **(spec or {})}
    return _custom("kubeflow.org/v1", "PyTorchJob", fields, name, settings)


def mpi_job(name="train", pods=4, *, settings=None, spec=None, **pod):
    roles = {
        "Launcher": {"replicas": 1, "template": template(gpus=0)},
        "Worker": {"replicas": pods, "template": template(**pod)},
    }
    fields = {"mpiReplicaSpecs": roles, **(spec or {})}
    return _custom("kubeflow.org/v2beta1", "MPIJob", fields, name, settings)


def train_job(name="train", pods=4, *, settings=None, spec=None):
    trainer = {"numNodes": pods, "resourcesPerNode": {"limits": {GPU: "8"}}}
    fields = {"runtimeRef": {"name": "torch"}, "trainer": trainer, **(spec or {})}
    return _custom("trainer.kubeflow.org/v1alpha1", "TrainJob", fields, name, settings)


def runtime(name="torch", kind="ClusterTrainingRuntime", *, job="node", mpi=False, **pod):
    """With `mpi`, a launcher that works as one of the nodes starts once the others are ready."""

    def replicated(name, **fields):
        spec = {"containers": [{"name": "node", "image": "trainer:1"}], **pod}
        return {"name": name, "template": {"spec": {"template": {"spec": spec}}}, **fields}

    jobs, policy = [replicated(job)], {"numNodes": 1, "torch": {}}
    if mpi:
        jobs.append(replicated("launcher", dependsOn=[{"name": job, "status": "Ready"}]))
        policy = {"numNodes": 1, "mpi": {"runLauncherAsNode": True}}
    step = {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}
    jobs[-1]["template"]["metadata"] = {"labels": step}
    fields = {"mlPolicy": policy, "template": {"spec": {"replicatedJobs": jobs}}}
    return _custom("trainer.kubeflow.org/v1alpha1", kind, fields, name, None)


def runtime_patch(**pod_spec):
    jobs = [{"name": "node", "template": {"spec": {"template": {"spec": pod_spec}}}}]
    runtime = {"template": {"spec": {"replicatedJobs": jobs}}}
    return {"manager": "example.com/team", "trainingRuntimeSpec": runtime}


def _ray(pods, pod):
    workers = {"groupName": "gpu", "replicas": pods, "template": template(**pod)}
    return {"headGroupSpec": {"template": template(gpus=0)}, "workerGroupSpecs": [workers]}


def ray_cluster(name="train", pods=4, *, settings=None, spec=None, **pod):
    return _custom("ray.io/v1", "RayCluster", _ray(pods, pod) | (spec or {}), name, settings)


def ray_job(name="train", pods=4, *, settings=None, spec=None, **pod):
    fields = {"rayClusterSpec": _ray(pods, pod), "shutdownAfterJobFinishes": True, **(spec or {})}
    return _custom("ray.io/v1", "RayJob", fields, name, settings)


def ray_service(name="train", pods=4, *, settings=None, spec=None, **pod):
    fields = {"rayClusterConfig": _ray(pods, pod), **(spec or {})}
    return _custom("ray.io/v1", "RayService", fields, name, settings)


def volcano_job(name="train", pods=4, *, settings=None, spec=None, **pod):
    fields = {"tasks": [{"name": "workers", "replicas": pods, "template": template(**pod)}]}
    return _custom("batch.volcano.sh/v1alpha1", "Job", fields | (spec or {}), name, settings)


def grouped_pod(name="train", pods=4, *, settings=None, member=0, **pod):
    built = template(**pod)
    fields = metadata(
        f"{name}-{member}", None, {"group": name, "group-size": pods, **(settings or {})}
    )
    fields |= built.get("metadata", {})
    return {"apiVersion": "v1", "kind": "Pod", "metadata": fields, "spec": built["spec"]}


def cron_job(name="train", pods=4, *, settings=None, **pod):
    fields = {"schedule": "0 3 * * *", "jobTemplate": {"spec": job(name, pods, **pod)["spec"]}}
    return _custom("batch/v1", "CronJob", fields, name, settings)


SAMPLES = {
    "Job": job,
    "Deployment": partial(deployment, subdomain="train"),  # which makes it a gang
    "StatefulSet": stateful_set,
    "Pod": grouped_pod,
    "JobSet": job_set,
    "LeaderWorkerSet": leader_worker_set,
    "PyTorchJob": pytorch_job,
    "MPIJob": mpi_job,
    "TrainJob": train_job,
    "RayCluster": ray_cluster,
    "RayJob": ray_job,
    "RayService": ray_service,
    "VolcanoJob": volcano_job,
}
