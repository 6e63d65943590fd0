"""PyTorchJob and MPIJob."""

from collections.abc import Callable

from webhook.workloads.objects import Json, dig, has_condition, mapping
from webhook.workloads.workload import Kind, Workload, count_of, few_enough, role_at

_LABEL = "training.kubeflow.org/"
_SUSPEND = ("spec", "runPolicy", "suspend")
_ENDINGS = ("Succeeded", "Failed")


def _read(kind: Kind, obj: Json, field: str) -> Workload:
    specs = mapping(obj, "spec", field)
    roles = [
        role_at(
            obj,
            name,
            ("spec", field, name, "template"),
            count_of(dig(specs, name, "replicas")),
            coordinator=name == "Launcher",
            rank_labels=((_LABEL + "replica-index", 1),),
        )
        for name in few_enough(sorted(specs))  # Launcher and Master come before Worker
    ]
    for role in roles:
        if status := mapping(obj, "status", "replicaStatuses", role.name):
            role.left = max(role.count - count_of(status.get("succeeded"), 0), 0)
    minimum = dig(obj, "spec", "runPolicy", "schedulingPolicy", "minAvailable")
    minimum = minimum or dig(obj, "spec", "elasticPolicy", "minReplicas")
    has_ended = bool(dig(obj, "status", "completionTime")) or has_condition(obj, *_ENDINGS)
    return Workload(
        kind,
        obj,
        roles,
        minimum=count_of(minimum, 0) or None,
        idle=dig(obj, *_SUSPEND) is True or has_ended,
        suspend_path=_SUSPEND,
    )


def _pytorch_job(kind: Kind, obj: Json) -> Workload:
    workload = _read(kind, obj, "pytorchReplicaSpecs")
    for role in workload.roles:
        if role.name == "Worker":
            role.grows_to = count_of(dig(obj, "spec", "elasticPolicy", "maxReplicas"), 0)
    return workload


def _mpi_job(kind: Kind, obj: Json) -> Workload:
    workload = _read(kind, obj, "mpiReplicaSpecs")
    # Before v2beta1 the operator always creates the launcher last.
    waits = dig(obj, "spec", "launcherCreationPolicy") == "WaitForWorkersReady"
    for role in workload.roles:
        if role.coordinator and (waits or obj.get("apiVersion") != "kubeflow.org/v2beta1"):
            role.after = ("Worker",)
        if not role.coordinator and dig(obj, "spec", "runLauncherAsWorker") is True:
            role.first_index = 1  # the launcher has index 0
    return workload


def _kind(kind: str, read: Callable[[Kind, Json], Workload], version: str, *others: str) -> Kind:
    return Kind(
        *("kubeflow.org", version, kind, f"{kind.lower()}s", read),
        run_label=_LABEL + "job-name",
        name_labels=(_LABEL + "job-name",),
        role_labels=(_LABEL + "replica-type", _LABEL + "job-role", _LABEL + "operator-name"),
        other_versions=others,
        makes=("Pod", "Job"),
    )


PYTORCH_JOB = _kind("PyTorchJob", _pytorch_job, "v1")
MPI_JOB = _kind("MPIJob", _mpi_job, "v2beta1", "v1")  # mpi-operator's, and Training Operator's
KINDS = (PYTORCH_JOB, MPI_JOB)
