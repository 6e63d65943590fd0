"""The coscheduling plugin of scheduler-plugins. It has no topology, and makes no PodGroup."""

from webhook.backends.base import Backend, Order, least_pods, names_scheduler, needs_a_name
from webhook.workloads.objects import Json
from webhook.workloads.workload import Workload

_POD_GROUP = "scheduling.x-k8s.io/pod-group"
_SCHEDULER = "scheduler-plugins-scheduler"


def _has_group(workload: Workload) -> bool:
    return any(_POD_GROUP in role.labels for role in workload.roles)


def _is_named_by(workload: Workload) -> bool:
    return _has_group(workload) or names_scheduler(workload, _SCHEDULER)


def _obstacle(workload: Workload) -> str | None:
    if _has_group(workload):
        return None
    if workload.kind.kind in ("LeaderWorkerSet", "TrainJob", "RayService", "Pod"):
        return f"one PodGroup can't be tied to each gang of a {workload.kind.kind}"
    return needs_a_name(workload)


def _translate(order: Order) -> None:
    if _has_group(order.workload):
        return
    order.schedule_with(_SCHEDULER)
    order.create_all_pods_at_once("coscheduling")
    for role in order.roles:
        order.editor.label(role, _POD_GROUP, order.workload.gang_label)


def _pod_group(workload: Workload) -> tuple[str, Json] | None:
    name = workload.gang_label
    roles = [r for r in workload.roles if r.in_gang and r.labels.get(_POD_GROUP) == name]
    if not roles:
        return None
    return "scheduling.x-k8s.io/v1alpha1", {"minMember": least_pods(workload, roles)}


COSCHEDULING = Backend(
    *("coscheduling", False, _is_named_by, _translate, _obstacle, _pod_group),
    waits_for_all=lambda workload: not _has_group(workload),
    scheduler=_SCHEDULER,
    title="coscheduling",
)
