"""A backend's own reason for a wait, from the object in which it keeps the gang."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from webhook.backends import kueue_queues
from webhook.workloads.objects import Json, annotations, dig, labels, mapping, name_of, sequence
from webhook.workloads.workload import Workload

_GROUP_ANNOTATIONS = ("scheduling.k8s.io/group-name", "pod-group-name")


class Source(NamedTuple):
    title: str
    group: str
    versions: tuple[str, ...]
    plural: str
    complaints: Callable[[Json], Iterable[object]]  # from its status


def _of_kueue(status: Json) -> Iterator[object]:
    conditions = {dig(each, "type"): mapping(each) for each in sequence(status, "conditions")}
    holding = {kind for kind, each in conditions.items() if each.get("status") == "True"}
    if holding & {"Admitted", "Finished"}:
        return
    if "Evicted" in holding:
        yield conditions["Evicted"].get("message")
    if "QuotaReserved" not in holding:
        yield dig(conditions, "QuotaReserved", "message")
    for check in sequence(status, "admissionChecks"):
        if dig(check, "state") != "Ready":
            yield f"admission check {dig(check, 'name')} is {dig(check, 'state')}"


def _of_volcano(status: Json) -> list[object]:
    is_waiting = status.get("phase") in ("Pending", "Inqueue", "Unknown")
    conditions = sequence(status, "conditions") if is_waiting else ()
    return [dig(each, "message") for each in conditions if dig(each, "type") == "Unschedulable"]


def _of_kai(status: Json) -> list[object]:
    return [dig(each, "message") for each in sequence(status, "schedulingConditions")[-1:]]


# Coscheduling and YuniKorn say it on the pods alone.
SOURCES = (
    Source("Kueue", kueue_queues.GROUP, kueue_queues.VERSIONS, "workloads", _of_kueue),
    Source("Volcano", "scheduling.volcano.sh", ("v1beta1",), "podgroups", _of_volcano),
    Source("KAI", "scheduling.run.ai", ("v2alpha2",), "podgroups", _of_kai),
)


def reasons(source: Source, objects: list[Json], workload: Workload, pods: list[Json]) -> list[str]:
    """`objects` are all of that kind in its namespace."""
    uids = {dig(each, "metadata", "uid") for each in (workload.object, *pods)}
    names = {
        (labels(pod) | annotations(pod)).get(key) for pod in pods for key in _GROUP_ANNOTATIONS
    }
    said = (
        f"{source.title} says: {' '.join(str(complaint).split()).rstrip('.')}."
        for obj in objects
        if name_of(obj) in names
        or any(dig(owner, "uid") in uids for owner in sequence(obj, "metadata", "ownerReferences"))
        for complaint in source.complaints(mapping(obj, "status"))
        if complaint
    )
    return list(dict.fromkeys(said))
