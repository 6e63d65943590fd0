"""Kueue: with its topology-aware scheduling, or for quota alone."""

from dataclasses import replace

from webhook.backends.base import Backend, Order, is_custom
from webhook.workloads.kinds.apps import DEPLOYMENT
from webhook.workloads.kinds.pods import POD
from webhook.workloads.objects import Json, dig, sequence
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


def is_placed_by_kueue(pod: Json) -> bool:
    """A pod that has yet to be admitted has both gates, whatever its queue."""
    gates = {dig(gate, "name") for gate in sequence(pod, "spec", "schedulingGates")}
    return _PREFIX + "topology" in gates and _PREFIX + "admission" not in gates


def queue_of(workload: Workload, by_policy: str | None) -> str:
    return str(workload.labels.get(_QUEUE) or by_policy or "default")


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
    if not order.key or not (key := _nearest_level(order, order.key)):
        return
    # Kueue takes one level. Its preference widens by itself, which is the nearest to widenTo.
    strength = "required" if order.required_key == order.key else "preferred"
    for role in order.roles:
        order.editor.annotate(role, f"{_PREFIX}podset-{strength}-topology", key)
    if order.known_keys is None:
        order.warnings.append(
            f"Kueue's queues can't be seen, so this one is assumed to have a Topology with {key}. "
            "Kueue will hold the gang if it hasn't."
        )
    if order.required_key and strength == "preferred":
        order.warnings.append("Kueue has no widenTo, so it may widen to any level.")
    if len(order.roles) > 1:
        _group_roles(order)
    elif order.partition_size and (inner := _nearest_level(order, order.partition_key)):
        role = order.roles[0]
        order.editor.annotate(role, _PREFIX + "podset-slice-required-topology", inner)
        order.editor.annotate(role, _PREFIX + "podset-slice-size", str(order.partition_size))
        order.ask_for_all_partitions("Kueue has no minimum of slices")


def _nearest_level(order: Order, key: str) -> str:
    """Kueue never admits a workload that names a level that its Topology lacks."""
    if order.known_keys is None or key in order.known_keys:
        return key
    above = order.levels[: order.levels.index(key)] if key in order.levels else order.levels
    nearest = next((each for each in reversed(above) if each in order.known_keys), "")
    outcome = f"{nearest} is used" if nearest else "Kueue is given no level"
    order.warnings.append(f"Its queue's Topology has no {key}, so {outcome}.")
    return nearest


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
KUEUE_FOR_QUOTA = replace(
    KUEUE,
    has_topology=False,
    # Whatever is in its queue already, the gate can start.
    obstacle=lambda workload: None if _is_named_by(workload) else _obstacle(workload),
)
