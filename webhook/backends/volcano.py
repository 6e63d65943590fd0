"""Volcano, which names levels by tier: 1 is the narrowest."""

from webhook import keys
from webhook.backends.base import Backend, Order, names_scheduler
from webhook.workloads.kinds.volcano import VOLCANO_JOB
from webhook.workloads.objects import Json, dig
from webhook.workloads.workload import Role, Workload

_MIN_MEMBER = "scheduling.volcano.sh/group-min-member"
_GROUP_NAME = "scheduling.k8s.io/group-name"
_MODE = "volcano.sh/network-topology-mode"
_RAY_QUEUE = "volcano.sh/queue-name"
_TIER = "volcano.sh/network-topology-highest-tier"


def _is_named_by(workload: Workload) -> bool:
    if workload.kind is VOLCANO_JOB:
        return dig(workload.object, "spec", "schedulerName") in (None, "volcano")
    own = workload.labels
    on_ray = workload.kind.group == "ray.io" and _RAY_QUEUE in own
    on_ray = on_ray or own.get("ray.io/scheduler-name") == "volcano"
    return on_ray or _MODE in own or names_scheduler(workload, "volcano")


def _states_level(workload: Workload) -> bool:
    return (
        bool(dig(workload.object, "spec", "networkTopology"))
        or _MODE in workload.labels
        or any(_MODE in role.annotations for role in workload.roles)
    )


def _obstacle(workload: Workload) -> str | None:
    kind = workload.kind
    if kind is VOLCANO_JOB:
        return None if _is_named_by(workload) else "its spec.schedulerName names another scheduler"
    if any(_GROUP_NAME in role.annotations for role in workload.roles):
        return "it has a PodGroup of its own, which must name the level"
    if kind.group in ("batch", "apps", "ray.io", "kubeflow.org"):
        return None
    return f"only its operator, or a PodGroup of your own, can make a {kind.kind} a Volcano gang"


def _loses_level(workload: Workload) -> bool:
    return workload.kind.group == "kubeflow.org"


def _topology(order: Order, key: str, *, hard: bool = True) -> Json:
    if hard and (key not in order.levels or key == keys.HOSTNAME):
        order.warnings.append(f"Volcano has no tier for {key}, so the level is only preferred.")
        hard = False
    if not hard:
        return {"mode": "soft"}
    return {"mode": "hard", "highestTierAllowed": len(order.levels) - order.levels.index(key)}


def _translate(order: Order) -> None:
    topology = _topology(order, order.required_key, hard=bool(order.required_key))
    if order.workload.kind is VOLCANO_JOB:
        asked = _translate_volcano_job(order, topology)
    elif order.workload.kind.group == "ray.io":
        asked = _translate_ray(order, topology)
    else:
        asked = _translate_pods(order, topology)
    if asked and (tier := topology.get("highestTierAllowed")):
        order.warnings.append(
            f"Volcano places this gang, and needs its network-topology-aware plugin and "
            f"HyperNodes whose tier {tier} is {order.required_key}."
        )


def _translate_volcano_job(order: Order, topology: Json) -> bool:
    # The API server has filled in `default` by now.
    if order.settings.queue and dig(order.workload.object, "spec", "queue") in (None, "default"):
        order.editor.set(None, ("spec", "queue"), order.settings.queue)
    for role in order.roles if order.partition_size else ():
        if role.count % order.partition_size:
            order.no_partitions(f"Volcano counts by task, and they don't divide {role.name!r}")
            continue
        policy = _partition_policy(order, role)
        if order.min_partitions and len(order.roles) == 1:
            policy["minPartitions"] = order.min_partitions
            least = order.min_partitions * order.partition_size
            order.editor.set(None, (*role.path[:-1], "minAvailable"), least)
            if order.workload.minimum:  # the Job's own would still wait for them all
                others = sum(each.count for each in order.workload.roles) - role.count
                needed = min(order.workload.minimum, least + others)
                order.editor.set(None, ("spec", "minAvailable"), needed)
        else:
            order.ask_for_all_partitions("Volcano counts them task by task")
        order.editor.default(None, (*role.path[:-1], "partitionPolicy"), policy)
    if not order.key:
        return False
    order.editor.set(None, ("spec", "networkTopology"), topology)
    return True


def _partition_policy(order: Order, role: Role) -> Json:
    # Some versions take 0 to need no pod at all, and none allows another number beside a minimum.
    least = dig(order.workload.object, *role.path[:-1], "minAvailable")
    total = role.count // order.partition_size
    return {
        "totalPartitions": total,
        "partitionSize": order.partition_size,
        "minPartitions": total if least in (None, role.count) else 0,
        "networkTopology": _topology(order, order.partition_key, hard=bool(order.required_key)),
    }


def _translate_ray(order: Order, topology: Json) -> bool:
    """KubeRay makes the PodGroup, from labels on the object."""
    order.no_partitions("KubeRay passes none to Volcano")
    if order.key and not _is_named_by(order.workload):
        order.warnings.append("It starts as a gang only if KubeRay has --batch-scheduler=volcano.")
    if order.settings.queue:
        order.editor.label(None, _RAY_QUEUE, order.settings.queue)
    if not order.key:
        return False
    order.editor.label(None, _MODE, topology["mode"])
    if tier := topology.get("highestTierAllowed"):
        order.editor.label(None, f"{_TIER}-allowed", str(tier))
    return True


def _translate_pods(order: Order, topology: Json) -> bool:
    """Volcano's controller makes the PodGroup, from the pod's annotations and its owner's."""
    order.schedule_with("volcano")
    order.no_partitions("Volcano has them only for its own Job")
    if _loses_level(order.workload):
        if order.settings.queue:
            queue = ("spec", "runPolicy", "schedulingPolicy", "queue")
            order.editor.default(None, queue, order.settings.queue)
        return False
    role = order.roles[0]
    order.create_all_pods_at_once("Volcano")
    order.editor.annotate(None, _MIN_MEMBER, str(order.size))
    if order.settings.queue:
        order.editor.annotate(role, "scheduling.volcano.sh/queue-name", order.settings.queue)
    if not order.key:
        return False
    order.editor.annotate(role, _MODE, topology["mode"])
    if tier := topology.get("highestTierAllowed"):
        order.editor.annotate(role, _TIER, str(tier))
    return True


VOLCANO = Backend(
    "volcano",
    True,
    _is_named_by,
    _translate,
    _obstacle,
    size_annotation=_MIN_MEMBER,
    states_level=_states_level,
    waits_for_all=lambda workload: workload.kind.group in ("batch", "apps"),
    confines_all_roles=True,
    loses_level=_loses_level,
    scheduler="volcano",
    title="Volcano",
)
