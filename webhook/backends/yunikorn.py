"""Apache YuniKorn. It has no topology, and reserves room with placeholder pods."""

import re

import msgspec

from webhook import keys
from webhook.backends.base import Backend, Order, names_scheduler, needs_a_name
from webhook.workloads.affinity import read_pod_terms
from webhook.workloads.objects import Json, labels, mapping
from webhook.workloads.resources import POD_SLOTS
from webhook.workloads.workload import Role, Workload, label_value

_PREFIX = "yunikorn.apache.org/"
_GROUPS, _APP, _QUEUE = (_PREFIX + name for name in ("task-groups", "app-id", "queue"))
# The labels that YuniKorn also reads for each, but only after its own.
_OLDER = {_APP: ("applicationId", "spark-app-selector"), _QUEUE: ("queue",)}
_RAY_GROUPS = {"head": "headgroup", "submitter": "submittergroup"}


def _is_named_by(workload: Workload) -> bool:
    return names_scheduler(workload, "yunikorn") or _is_kuberays(workload)


def _is_kuberays(workload: Workload) -> bool:
    """Whether KubeRay hands it to YuniKorn, which it does by these labels."""
    return workload.kind.group == "ray.io" and not workload.labels.keys().isdisjoint((_APP, _QUEUE))


def _obstacle(workload: Workload) -> str | None:
    if (
        any(_GROUPS in role.annotations for role in workload.roles)
        or _GROUPS in workload.annotations
    ):
        return "its own task groups would put the placeholders elsewhere than the pods"
    if _is_kuberays(workload):
        return None
    if workload.kind.kind in ("LeaderWorkerSet", "TrainJob", "RayService"):
        return f"one application id can't be tied to each gang of a {workload.kind.kind}"
    return needs_a_name(workload)


def _translate(order: Order) -> None:
    """Runs after our affinity is in the templates, since the placeholders must repeat it."""
    editor = order.editor
    order.no_partitions("only the closeranks gate can pin each of them")
    if _is_kuberays(order.workload):
        _replace_kuberays_groups(order)
        return
    order.schedule_with("yunikorn")
    groups = [_task_group(order, role, _name(role)) for role in order.roles if role.count]
    # Application ids are the same for all namespaces.
    app_id = label_value(f"{order.namespace}.{order.workload.gang_label}")
    for role in order.roles:
        for key, value in ((_APP, app_id), (_QUEUE, order.settings.queue)):
            has_own = key in role.annotations or not role.labels.keys().isdisjoint(_OLDER[key])
            if value and not has_own:
                editor.label(role, key, value)
        if role.count:
            editor.annotate(role, _PREFIX + "task-group-name", _name(role))
            editor.annotate(role, _GROUPS, msgspec.json.encode(groups).decode())


def _replace_kuberays_groups(order: Order) -> None:
    """Its own repeat our affinity without our label, so their placeholders would match nothing."""
    if "ray.io/gang-scheduling-enabled" in order.workload.labels:
        groups = [
            _task_group(order, role, _RAY_GROUPS.get(role.name) or role.name.partition("/")[2])
            for role in order.workload.roles
            if role.count
        ]
        order.editor.annotate(None, _GROUPS, msgspec.json.encode(groups).decode())


def _name(role: Role) -> str:
    return re.sub("[^a-z0-9]+", "-", role.name.lower()).strip("-")


def _task_group(order: Order, role: Role, name: str) -> Json:
    template = order.editor.draft.get(role.path)
    spec = mapping(template, "spec")
    copied = ("nodeSelector", "tolerations", "affinity", "topologySpreadConstraints")
    return {
        "name": name,
        "minMember": role.count,
        "minResource": {
            resource: f"{needed}m" if resource == "cpu" else str(needed)
            for resource, needed in role.shape.requests
            if resource != POD_SLOTS
        },
        "labels": _selected_labels(role, template),
        **{field: spec[field] for field in copied if spec.get(field)},
    }


def _selected_labels(role: Role, template: Json) -> Json:
    """Only those that its terms look for: a Service must not find a placeholder by the rest."""
    terms = read_pod_terms(template).all
    wanted = {keys.GANG, *(r.key for term in terms for r in term.selector or ())}
    known = role.given_labels | labels(template)
    return {key: known[key] for key in sorted(wanted) if known.get(key) is not None}


YUNIKORN = Backend(
    *("yunikorn", False, _is_named_by, _translate, _obstacle),
    scheduler="yunikorn",
    title="YuniKorn",
)
