"""Deployment and StatefulSet, and the other built-in controllers, which are only checked."""

from webhook.workloads.objects import Json, dig
from webhook.workloads.workload import Kind, Workload, count_of, role_at


def _replicated(kind: Kind, obj: Json) -> Workload:
    replicas = count_of(dig(obj, "spec", "replicas"))
    return Workload(kind, obj, [role_at(obj, "pods", ("spec", "template"), replicas)])


def _stateful_set(kind: Kind, obj: Json) -> Workload:
    workload = _replicated(kind, obj)
    role = workload.roles[0]
    role.one_by_one = dig(obj, "spec", "podManagementPolicy") != "Parallel"
    role.rank_labels = (("apps.kubernetes.io/pod-index", 1),)
    role.first_index = count_of(dig(obj, "spec", "ordinals", "start"), 0)
    return workload


DEPLOYMENT = Kind(
    *("apps", "v1", "Deployment", "deployments", _replicated),
    template="rolled",
    revision_label="pod-template-hash",
    rolls_in_steps=True,
    scales=True,
    endless=True,
    replaces_evicted_pods=True,
    makes=("ReplicaSet",),
)
STATEFUL_SET = Kind(
    *("apps", "v1", "StatefulSet", "statefulsets", _stateful_set),
    template="rolled",
    revision_label="controller-revision-hash",
    rolls_in_steps=True,
    scales=True,
    endless=True,
    replaces_evicted_pods=True,
    makes=("Pod",),
)


def _checked(group: str, kind: str) -> Kind:
    return Kind(group, "v1", kind, f"{kind.lower()}s", _replicated, "checked", makes=("Pod",))


DAEMON_SET = _checked("apps", "DaemonSet")
# Changing a Deployment's ReplicaSet makes its controller create new ones without end.
REPLICA_SET = _checked("apps", "ReplicaSet")
KINDS = (
    DEPLOYMENT,
    STATEFUL_SET,
    DAEMON_SET,
    REPLICA_SET,
    _checked("", "ReplicationController"),
)
