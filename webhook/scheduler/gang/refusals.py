"""A start that is refused. kube-scheduler and the API server have the last word."""

import hashlib
from collections.abc import Collection

from webhook.scheduler import config
from webhook.scheduler.cache.pods import PodInfo
from webhook.scheduler.gang.accounting import awaits_victims, released_until
from webhook.scheduler.gang.info import GangInfo
from webhook.scheduler.gang.state import Refusal
from webhook.wording import period


def why_refused(gang: GangInfo, pod: PodInfo, now: float) -> str | None:
    """Why a pod that we sent to a host is not going to be bound."""
    assumed, constraints = gang.assumed[pod.uid], pod.constraints
    if not assumed.landed:
        is_final = assumed.is_denied or gang.has_passed(released_until(gang, pod), now)
        why = f"the API server refuses to release pod {pod.name}: {assumed.error}"
        return why if assumed.assignment and assumed.error and is_final else None
    if not (constraints and pod.node):
        return None
    is_late = gang.has_passed(released_until(gang, pod), now)
    if gang.cache.volumes.is_binding(pod):
        return f"a volume of pod {pod.name} has not been provisioned" if is_late else None
    if not constraints.refusal:
        if not gang.has_passed(assumed.since + config.UNSCHEDULED_SECONDS, now):
            return None
        return (
            f"no scheduler named {constraints.scheduler_name!r} has looked at pod {pod.name} "
            f"in {period(config.UNSCHEDULED_SECONDS)}. Check its schedulerName, and that scheduler"
        )
    if awaits_victims(gang, pod):
        why = f"the node that was being cleared for pod {pod.name} has not come free"
        return why if is_late else None
    why = f"{constraints.scheduler_name} refuses pod {pod.name}: {constraints.refusal}"
    return why if gang.has_passed(assumed.since + config.STUCK_SECONDS, now) else None


def refusal_of(
    gang: GangInfo, message: str, nodes: Collection[str], *, is_explained: bool, now: float
) -> Refusal:
    """Other nodes are tried at once, and these only after a back-off. No nodes stands for all."""
    refused, before = frozenset(nodes), gang.state.refusal
    if refused and before and now < before.until + config.STUCK_SECONDS:
        refused |= before.nodes
    back_off = config.FIRST_BACK_OFF_SECONDS * 2 ** min(gang.state.requeues, 8)
    until = now + min(back_off, config.LONGEST_BACK_OFF_SECONDS)
    return Refusal(message, refused, until, "" if is_explained else _digest(gang, refused))


def still_stands(gang: GangInfo) -> bool:
    """Whether it was refused for a cause that we can't see, and nothing has changed since."""
    refusal = gang.state.refusal
    return bool(refusal and refusal.digest and refusal.digest == _digest(gang, refusal.nodes))


def _digest(gang: GangInfo, nodes: Collection[str]) -> str:
    """Of the nodes that refused it, or else of the last sign of life from its scheduler."""
    table, seen = gang.cache.fleet.table, gang.cache.fleet.pods.schedulers
    slots = [table.slots[node] for node in sorted(nodes) if gang.cache.exists(node)]
    taints = list(table.taint_sets)
    facts: list[object] = [gang.wanted]
    for slot in slots:
        labels = ((key, table.labels.value(slot, key)) for key in sorted(table.labels.columns))
        sizes = ((name, column.item(slot)) for name, column in sorted(table.allocatable.items()))
        facts += [each for each in (*labels, *sizes) if each[1]]
        facts.append(sorted(taints[table.taint_ids.item(slot)]))
    if not nodes:
        pods = gang.cache.gangs.get(gang.key, {}).values()
        names = {pod.constraints.scheduler_name for pod in pods if pod.constraints}
        facts += [seen.get(name) for name in sorted(names)]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]
