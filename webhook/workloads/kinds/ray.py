"""RayCluster, and the RayJob and RayService that describe one."""

from webhook.workloads.kinds.batch import SUSPEND
from webhook.workloads.objects import Json, Path, dig, mapping, sequence
from webhook.workloads.workload import (
    LARGEST_COUNT,
    Kind,
    Role,
    Workload,
    count_of,
    few_enough,
    role_at,
)

_CLUSTER_SPECS: dict[str, Path] = {
    "RayCluster": ("spec",),
    "RayJob": ("spec", "rayClusterSpec"),
    "RayService": ("spec", "rayClusterConfig"),
}


def _read(kind: Kind, obj: Json) -> Workload:
    cluster = _CLUSTER_SPECS[kind.kind]
    roles: list[Role] = []
    if dig(obj, *cluster, "headGroupSpec"):
        head = (*cluster, "headGroupSpec", "template")
        roles.append(role_at(obj, "head", head, 1, coordinator=True))
    for index, group in enumerate(
        few_enough(map(mapping, sequence(obj, *cluster, "workerGroupSpecs")))
    ):
        path = (*cluster, "workerGroupSpecs", index, "template")
        name = f"workers/{group.get('groupName')}"
        roles.append(role_at(obj, name, path, _pods(group), grows_to=_most_pods(group)))
    if dig(obj, "spec", "submitterPodTemplate"):
        submitter = ("spec", "submitterPodTemplate")
        roles.append(role_at(obj, "submitter", submitter, 0, coordinator=True))
    # Without this a RayJob's cluster outlives it, and KubeRay refuses to suspend it.
    shuts_down = dig(obj, "spec", "shutdownAfterJobFinishes") is True
    has_ended = shuts_down and dig(obj, "status", "jobDeploymentStatus") in ("Complete", "Failed")
    return Workload(
        kind,
        obj,
        roles,
        idle=dig(obj, *SUSPEND) is True or has_ended,
        suspend_path=SUSPEND if shuts_down or kind.kind == "RayCluster" else (),
    )


def _pods(group: Json) -> int:
    if group.get("suspend") is True:
        return 0
    replicas = max(count_of(group.get("replicas"), 0), count_of(group.get("minReplicas"), 0))
    replicas = min(replicas, count_of(group.get("maxReplicas"), replicas))
    return replicas * count_of(group.get("numOfHosts"))


def _most_pods(group: Json) -> int:
    """The CRD's default for maxReplicas is the largest number, which says nothing."""
    most = count_of(group.get("maxReplicas"), 0) * count_of(group.get("numOfHosts"))
    return 0 if most >= LARGEST_COUNT or group.get("suspend") is True else most


_CLUSTER = "ray.io/cluster"


def _kind(kind: str, *makes: str) -> Kind:
    return Kind(
        *("ray.io", "v1", kind, f"{kind.lower()}s", _read),
        template="rolled" if kind == "RayService" else "kept",
        run_label=_CLUSTER,
        scales=True,
        endless=kind != "RayJob",
        replaces_evicted_pods=True,
        name_labels=(_CLUSTER,) if kind == "RayCluster" else (),  # the others generate a name
        role_labels=("ray.io/group", "ray.io/node-type"),
        makes=makes,
    )


KINDS = (
    _kind("RayCluster", "Pod", "Job"),
    _kind("RayJob", "RayCluster", "Job"),
    _kind("RayService", "RayCluster"),
)
