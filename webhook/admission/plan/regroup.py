"""Whether a gang's pods can be evicted in order to place them again."""

from webhook.workloads.kinds.batch import JOB
from webhook.workloads.kinds.jobset import JOB_SET
from webhook.workloads.objects import sequence
from webhook.workloads.workload import Role, Workload

IGNORE_EVICTIONS = {
    "action": "Ignore",
    "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}],
}


def why_no_evictions(workload: Workload, roles: list[Role]) -> str | None:
    """None if they are safe, or can be made so."""
    if workload.kind.replaces_evicted_pods:
        return None
    if workload.kind not in (JOB, JOB_SET):
        return f"an eviction may count as a failure of a {workload.kind.kind}"
    if any(role.spec.get("restartPolicy") != "Never" for role in roles):
        return "evictions use up backoffLimit unless restartPolicy is Never"
    return None


def evictions_are_safe(workload: Workload, roles: list[Role]) -> bool:
    """Whether the workload, as it is, replaces an evicted pod and counts no failure."""
    return workload.kind.replaces_evicted_pods or all(
        sequence(workload.object, *role.path[:-1], "podFailurePolicy", "rules")[:1]
        == [IGNORE_EVICTIONS]
        for role in roles
    )
