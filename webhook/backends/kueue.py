"""Kueue, with its topology-aware scheduling."""

from webhook.backends.base import Backend, Order, is_custom
from webhook.workloads.kinds.apps import DEPLOYMENT
from webhook.workloads.kinds.pods import POD
from webhook.workloads.workload import Workload

_PREFIX = "kueue.x-k8s.io/"
_QUEUE = _PREFIX + "queue-name"
_TOPOLOGIES = [
    f"{_PREFIX}podset-{how}-topology" for how in ("required", "preferred", "unconstrained")
]


def _states_level(workload: Workload) -> bool:
    return any(key in role.annotations for role in workload.roles for key in _TOPOLOGIES)


def _is_named_by(workload: Workload) -> bool:
    return _QUEUE in workload.labels or _states_level(workload)


def _obstacle(workload: Workload) -> str | None:
    if workload.kind is DEPLOYMENT:
        return "Kueue admits each pod of a Deployment on its own"
    if workload.kind.group == "batch.volcano.sh":
        return "Kueue doesn't manage Volcano Jobs"
    if _is_named_by(workload):
        return None
    if is_custom(workload):
        return f"Kueue is not known to manage a {workload.kind.kind}"
    if workload.kind.kind == "RayJob" and not workload.suspend_path:
        return "Kueue refuses a RayJob without shutdownAfterJobFinishes"
    return None


def _translate(order: Order) -> None:
    _enqueue(order)
    if order.workload.kind is POD:
        # Without these, Kueue admits each Pod on its own.
        order.editor.label(None, _PREFIX + "pod-group-name", order.workload.gang_label)
        order.editor.annotate(None, _PREFIX + "pod-group-total-count", str(order.size))
    if not order.key:
        return
    # Kueue takes one level. Its preference widens by itself, which is the nearest to widenTo.
    strength = "required" if order.required_key == order.key else "preferred"
    for role in order.roles:
        order.editor.annotate(role, f"{_PREFIX}podset-{strength}-topology", order.key)
    order.warnings.append(
        f"Kueue places this gang, and will hold it unless its flavor's Topology has {order.key}."
    )
    if order.required_key and strength == "preferred":
        order.warnings.append("Kueue has no widenTo, so it may widen to any level.")
    if len(order.roles) > 1:
        _group_roles(order)
    elif order.partition_size:
        role = order.roles[0]
        order.editor.annotate(role, _PREFIX + "podset-slice-required-topology", order.partition_key)
        order.editor.annotate(role, _PREFIX + "podset-slice-size", str(order.partition_size))
        order.ask_for_all_partitions("Kueue has no minimum of slices")


def _enqueue(order: Order) -> None:
    if _QUEUE in order.workload.labels:
        return
    if not order.settings.queue:
        order.warnings.append(f"It names no Kueue queue. Add the label {_QUEUE}.")
        return
    order.editor.label(None, _QUEUE, order.settings.queue)
    if path := order.workload.suspend_path:
        order.editor.start(path, True)
    if order.kind == "PyTorchJob":
        order.warnings.append(
            "It stays suspended unless Kueue's PyTorchJob integration, off by default, is on."
        )


def _group_roles(order: Order) -> None:
    if len(order.roles) == 2 and any(role.count == 1 for role in order.roles):
        for role in order.roles:
            order.editor.annotate(role, _PREFIX + "podset-group-name", "gang")
    else:
        order.warnings.append(
            "Kueue puts each role in a domain of its own: it joins only one leader to its workers."
        )
    order.no_partitions("Kueue can't slice a gang of several roles")


KUEUE = Backend(
    *("kueue", True, _is_named_by, _translate, _obstacle),
    states_level=_states_level,
    needs_known_level=True,
    title="Kueue",
)
