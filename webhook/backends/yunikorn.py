"""Apache YuniKorn, for its queues. The gate starts the gang.

Its own gangs can't be kept in one domain. It heeds no preference, so under podAffinity the first
placeholder takes any free node, and the others then wait beside it, even in a domain too small.
"""

from webhook.backends.base import Backend, Order, names_scheduler
from webhook.workloads.workload import Workload, label_value

_PREFIX = "yunikorn.apache.org/"
_GROUPS, _APP, _QUEUE = (_PREFIX + name for name in ("task-groups", "app-id", "queue"))
# The labels that YuniKorn also reads for each, but only after its own.
_OLDER = {_APP: ("applicationId", "spark-app-selector"), _QUEUE: ("queue",)}


def _is_named_by(workload: Workload) -> bool:
    return names_scheduler(workload, "yunikorn") or _is_kuberays(workload)


def _is_kuberays(workload: Workload) -> bool:
    """Whether KubeRay hands it to YuniKorn, which it does by these labels."""
    return workload.kind.group == "ray.io" and not workload.labels.keys().isdisjoint((_APP, _QUEUE))


def _obstacle(workload: Workload) -> str | None:
    holders = workload.annotations, *(role.annotations for role in workload.roles)
    if any(_GROUPS in each for each in holders):
        return "its own task groups would put the placeholders elsewhere than the pods"
    if workload.kind.kind == "TrainJob" and not _is_named_by(workload):
        return "only its runtime can name a scheduler"
    return None


def _translate(order: Order) -> None:
    if _is_kuberays(order.workload):
        _leave_the_gang_out_of_kuberays_groups(order)
        return
    order.schedule_with("yunikorn")
    # Application ids are the same for all namespaces.
    app_id = label_value(f"{order.namespace}.{order.workload.gang_label}")
    for role in order.roles:
        for key, value in ((_APP, app_id), (_QUEUE, order.settings.queue)):
            has_own = key in role.annotations or not role.labels.keys().isdisjoint(_OLDER[key])
            if value and not has_own:
                order.editor.label(role, key, value)


def _leave_the_gang_out_of_kuberays_groups(order: Order) -> None:
    """KubeRay's own repeat our affinity without our label, and would match nothing."""
    if "ray.io/gang-scheduling-enabled" in order.workload.labels:
        order.editor.annotate(None, _GROUPS, "[]")


YUNIKORN = Backend(
    *("yunikorn", False, _is_named_by, _translate, _obstacle),
    scheduler="yunikorn",
    title="YuniKorn",
)
