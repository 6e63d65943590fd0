"""The one word for where a stored workload stands, and the reason where that needs one."""

from collections import Counter
from collections.abc import Iterable

from webhook.admission.gangs import placed_roles
from webhook.explain.model import Condition, State
from webhook.explain.pods import UNSCHEDULED, state_of
from webhook.scheduler.status import Gang, Phase
from webhook.workloads.objects import Json, dig, sequence
from webhook.workloads.workload import Workload

# As condition types, and as the phases of the kinds that have no such conditions.
_ENDINGS: dict[str, Condition] = {
    **dict.fromkeys(("Failed", "FailureTarget", "Aborted", "Terminated"), "failed"),
    **dict.fromkeys(("Complete", "Completed", "Succeeded", "SuccessCriteriaMet"), "succeeded"),
}
_PHASE_FIELDS = (("state", "phase"), ("jobDeploymentStatus",))  # Volcano's and RayJob's


def condition_of(workload: Workload) -> tuple[Condition | None, list[str]]:
    """By the workload's own word: failed pods may yet be replaced."""
    status = dig(workload.object, "status")
    reported = [each for each in sequence(status, "conditions") if each.get("status") == "True"]
    reported += [{"type": dig(status, *path)} for path in _PHASE_FIELDS]
    for each in reversed(reported):
        if (ending := _ENDINGS.get(str(each.get("type")))) == "failed":
            cause = each.get("message") or each.get("reason") or dig(status, "message")
            return ending, [f"It has failed: {cause.rstrip('.')}." if cause else "It has failed."]
        if ending:
            return ending, []
    if workload.idle:
        return "suspended", ["It is suspended, and joins the queue when it is resumed."]
    return None, []


def state_of_workload(
    workload: Workload, pods: list[Json], gangs: Iterable[Gang]
) -> tuple[State, list[str]]:
    states, phases = Counter(map(state_of, pods)), {gang.status.phase for gang in gangs}
    if states.keys() & UNSCHEDULED:
        return "waiting", []
    if bound := states["running"] + states["starting"]:
        lack = _lack(workload, bound, states["succeeded"])
        if Phase.STUCK in phases:
            return "stuck", lack
        return "degraded" if lack or Phase.DEGRADED in phases else "placed", lack
    if states.keys() == {"succeeded"} or dig(workload.object, "status", "completionTime"):
        return "finished", []
    if not (workload.gangs and any(role.count for role in placed_roles(workload))):
        return "no-pods", ["It is scaled to zero."]
    if states["terminating"]:
        return "no-pods", ["All of its pods are terminating."]
    return "no-pods", ["Its controller has no pod of it now. Look for a quota in the Events."]


def _lack(workload: Workload, bound: int, succeeded: int) -> list[str]:
    roles = placed_roles(workload)
    size = sum(role.count for role in roles)
    left = sum(role.count if role.left is None else min(role.count, role.left) for role in roles)
    wanted = min(left * workload.gangs, size * workload.gangs - succeeded)
    return [f"It has {bound} of its {wanted} pods."] if bound < wanted else []
