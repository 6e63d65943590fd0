"""NVIDIA's KAI scheduler."""

from webhook.backends.base import Backend, Order, is_custom, names_scheduler, needs_a_name
from webhook.workloads.kinds.apps import DEPLOYMENT
from webhook.workloads.kinds.batch import CRON_JOB, JOB, job_size
from webhook.workloads.kinds.jobset import JOB_SET
from webhook.workloads.kinds.trainer import TRAIN_JOB
from webhook.workloads.objects import Json, Path, dig, mapping, sequence
from webhook.workloads.workload import Role, Workload

_PREFIX = "kai.scheduler/"
_SCHEDULER = "kai-scheduler"
_QUEUE = _PREFIX + "queue"
_MIN_MEMBER = _PREFIX + "batch-min-member"
_TOPOLOGY = _PREFIX + "topology"
_REQUIRED = _PREFIX + "topology-required-placement"
_PREFERRED = _PREFIX + "topology-preferred-placement"
_POD_GROUP = "pod-group-name"
_CONSTRAINTS = {
    "topology": _TOPOLOGY,
    "requiredTopologyLevel": _REQUIRED,
    "preferredTopologyLevel": _PREFERRED,
}


def _is_named_by(workload: Workload) -> bool:
    return _QUEUE in workload.labels or names_scheduler(workload, _SCHEDULER)


def _states_level(workload: Workload) -> bool:
    return _REQUIRED in workload.annotations or _PREFERRED in workload.annotations


def _obstacle(workload: Workload) -> str | None:
    if workload.kind is TRAIN_JOB and not _is_named_by(workload):
        return "only its runtime can name a scheduler"
    is_in_order = dig(workload.object, "spec", "startupPolicy", "startupPolicyOrder") == "InOrder"
    is_staged = any(role.after for role in workload.roles) and not is_in_order
    if workload.kind in (JOB_SET, TRAIN_JOB) and is_staged:
        return "KAI waits for all of its Jobs at once, and some depend on others"
    if any(_POD_GROUP in role.annotations for role in workload.roles):
        return "it has a PodGroup of its own, which must name the level"
    if workload.kind.kind == "Pod" or is_custom(workload):
        return f"KAI needs a PodGroup of your own for a {workload.kind.kind}"
    return needs_a_name(workload) if _needs_our_group(workload) else None


def _needs_our_group(workload: Workload) -> bool:
    """KAI's own grouper makes no gang of a Deployment, a StatefulSet or a CronJob's Job."""
    owners = sequence(workload.object, "metadata", "ownerReferences")
    return workload.kind.group == "apps" or any(dig(o, "kind") == CRON_JOB.kind for o in owners)


def _translate(order: Order) -> None:
    workload, editor = order.workload, order.editor
    if workload.kind is not TRAIN_JOB:
        order.schedule_with(_SCHEDULER)
    if order.settings.queue and not _label(workload, _QUEUE):
        editor.label(None, _QUEUE, order.settings.queue)
    _ask_for_topology(order)
    if _needs_our_group(workload):
        order.create_all_pods_at_once("KAI")
        editor.annotate(order.roles[0], _PREFIX + "skip-podgrouper", "true")
        editor.annotate(order.roles[0], _POD_GROUP, workload.gang_label)
    elif workload.kind is JOB:
        editor.annotate(None, _MIN_MEMBER, str(order.size))
    elif workload.kind is JOB_SET:
        for role in order.roles:
            job = role.path[:-2]
            pods = job_size(mapping(workload.object, *job, "spec"))
            editor.default(None, (*job, "metadata", "annotations", _MIN_MEMBER), str(pods))
    if order.kind == "PyTorchJob" and len(order.roles) > 1:
        order.no_partitions("KAI's segments leave out the Master, and so hold other ranks")
    elif order.partition_size and order.kind in ("PyTorchJob", "LeaderWorkerSet"):
        workers = order.roles[-1]
        editor.annotate(workers, _PREFIX + "segment-size", str(order.partition_size))
        editor.annotate(
            workers, _PREFIX + "segment-topology-required-placement", order.partition_key
        )
        order.ask_for_all_partitions("KAI is given no minimum")
    else:
        order.no_partitions("KAI has them only for PyTorchJob and LeaderWorkerSet")


def _ask_for_topology(order: Order) -> None:
    if not order.key:
        return
    topology = order.workload.annotations.get(_TOPOLOGY) or order.settings.topology
    if not topology:
        order.warnings.append(
            f"KAI ignores the level until {_TOPOLOGY}, or the policy's gang.topology, names its "
            "Topology."
        )
    notes = {
        _REQUIRED: order.required_key,
        _PREFERRED: order.key if order.key != order.required_key else "",
        _TOPOLOGY: topology,
    }
    # On a role, a level with no Topology is an error.
    is_for_role = topology and not order.confines_all_roles
    holder = _holder_of_level(order.workload, order.roles[0]) if is_for_role else ()
    for key, value in notes.items():
        if value:
            order.editor.default(None, (*holder, "metadata", "annotations", key), value)


def _holder_of_level(workload: Workload, role: Role) -> Path:
    """Where KAI reads a level for this role alone. Empty if it reads none."""
    if workload.kind.group == "ray.io":
        return role.path
    is_one_job = dig(workload.object, *role.path[:-3], "replicas") in (None, 1)
    return role.path[:-2] if workload.kind is JOB_SET and is_one_job else ()


def _label(workload: Workload, key: str) -> str | None:
    holders = (workload.labels, *(role.labels for role in workload.roles))
    return next(filter(None, (holder.get(key) for holder in holders)), None)


def _pod_group(workload: Workload) -> tuple[str, Json] | None:
    members = (role for role in workload.roles if role.in_gang)
    roles = [r for r in members if r.annotations.get(_POD_GROUP) == workload.gang_label]
    if not roles:
        return None
    notes = workload.annotations if _TOPOLOGY in workload.annotations else {}
    spec = {
        "minMember": max(sum(role.count for role in roles), 1),
        "queue": _label(workload, _QUEUE) or "default-queue",
        # As KAI's grouper would. Without a class, even a protected workload could be preempted.
        "priorityClassName": _label(workload, "priorityClassName")
        or roles[0].spec.get("priorityClassName")
        or ("inference" if workload.kind is DEPLOYMENT else "train"),
        "preemptibility": _label(workload, _PREFIX + "preemptibility"),
        # Even if empty, so that it replaces an earlier one.
        "topologyConstraint": {f: notes[key] for f, key in _CONSTRAINTS.items() if key in notes},
    }
    return "scheduling.run.ai/v2alpha2", {k: v for k, v in spec.items() if v is not None}


KAI = Backend(
    *("kai", True, _is_named_by, _translate, _obstacle, _pod_group, _MIN_MEMBER, _states_level),
    waits_for_all=_needs_our_group,
    confines_all_roles=True,
    takes_level_of_role=lambda workload, role: bool(_holder_of_level(workload, role)),
    needs_known_level=True,
    scheduler=_SCHEDULER,
    title="KAI",
)
