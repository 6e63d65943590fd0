"""Kubernetes' own gangs: a Job's `spec.scheduling`, and the PodGroups of scheduling.k8s.io.

We read them and never write them. kube-scheduler binds none of a group's pods unless `min_count`
can be bound, all with one value of its key.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from webhook.workloads.kinds.batch import job_size
from webhook.workloads.objects import Json, api_group, dig, mapping, name_of
from webhook.workloads.workload import Role, Workload

GROUP = "scheduling.k8s.io"
VERSIONS = ("v1", "v1beta1", "v1alpha3", "v1alpha2")  # each release drops the last one's alpha


class NativeGroup(NamedTuple):
    key: str = ""  # a node label
    min_count: int = 0  # 0 under the `basic` policy, which is no gang
    has_parent: bool = False  # a CompositePodGroup, which starts it together with other groups

    @property
    def binds(self) -> bool:
        return bool(self.key or self.min_count > 1 or self.has_parent)


NO_GROUP = NativeGroup()
NativeGroups = Mapping[tuple[str, str], NativeGroup]  # by namespace and name


def read_group(spec: Json, *, default_count: int = 1) -> NativeGroup:
    """From a PodGroup's `spec` or a Job's `spec.scheduling`, which have the same fields."""
    gang = dig(spec, "schedulingPolicy", "gang")
    count = str(dig(gang, "minCount"))
    is_stated = count.isascii() and count.isdigit() and len(count) <= 10
    return NativeGroup(
        key=str(dig(spec, "schedulingConstraints", "topology", 0, "key") or ""),
        min_count=0 if gang is None else int(count) if is_stated else default_count,
        has_parent=bool(spec.get("parentCompositePodGroupName")),
    )


def read_pod_group(obj: Json) -> NativeGroup:
    return read_group(mapping(obj, "spec"))


def group_name(pod_spec: Json) -> str:
    return str(dig(pod_spec, "schedulingGroup", "podGroupName") or "")


def group_of(
    workload: Workload, role: Role, namespace: str, known: NativeGroups
) -> NativeGroup | None:
    """None if its pods name a PodGroup that has not been seen."""
    job = mapping(workload.object, *role.path[:-1]) if role.path else {}
    if "scheduling" in job and (scheduling := mapping(job, "scheduling")):
        return read_group(scheduling, default_count=job_size(job))
    if "schedulingGroup" in role.spec and (name := group_name(role.spec)):
        return known.get((namespace, name))
    return NO_GROUP


def groups_among(objects: Iterable[Json], namespace: str) -> NativeGroups:
    return {
        (dig(obj, "metadata", "namespace") or namespace, name_of(obj)): read_pod_group(obj)
        for obj in objects
        if (api_group(obj), obj["kind"]) == (GROUP, "PodGroup")
    }
