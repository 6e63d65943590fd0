"""Makes it safe to evict a gang's pods in order to place them again."""

from webhook.workloads.journal import Editor
from webhook.workloads.kinds.batch import JOB
from webhook.workloads.kinds.jobset import JOB_SET
from webhook.workloads.objects import Path, mapping, sequence
from webhook.workloads.workload import Role, Workload

_IGNORE_EVICTIONS = {
    "action": "Ignore",
    "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}],
}
_DEFAULT_BACKOFF_LIMIT = 6
_UNLIMITED = 2**31 - 1
_MOST_INDEXES = 100_000  # above this the API server wants maxFailedIndexes too


def evictions_are_safe(workload: Workload, roles: list[Role]) -> bool:
    """Whether the workload, as it is, replaces an evicted pod and counts no failure."""
    return workload.kind.replaces_evicted_pods or all(
        sequence(workload.object, *role.path[:-1], "podFailurePolicy", "rules")[:1]
        == [_IGNORE_EVICTIONS]
        for role in roles
    )


def allow_evictions(workload: Workload, roles: list[Role], editor: Editor) -> str | None:
    """Returns why that can't be done, if so."""
    if workload.kind.replaces_evicted_pods:
        return None
    if workload.kind not in (JOB, JOB_SET):
        return f"an eviction may count as a failure of a {workload.kind.kind}"
    if any(role.spec.get("restartPolicy") != "Never" for role in roles):
        return "evictions use up backoffLimit unless restartPolicy is Never"
    for role in roles:
        job = role.path[:-1]
        rules = sequence(workload.object, *job, "podFailurePolicy", "rules")
        if rules[:1] != [_IGNORE_EVICTIONS]:
            # First, since an evicted pod also has an exit code that another rule may match.
            editor.set(None, (*job, "podFailurePolicy", "rules"), [_IGNORE_EVICTIONS, *rules])
        editor.set(None, (*job, "podReplacementPolicy"), "Failed")  # the API server insists
        _back_off_by_index(workload, job, editor)
    return None


def _back_off_by_index(workload: Workload, job: Path, editor: Editor) -> None:
    """Ignored failures still double the Job's one delay: four evictions idle the gang for 80 s,
    and seven for ten minutes. With a limit per index, each index has a delay of its own."""
    spec = mapping(workload.object, *job)
    indexes = spec.get("completions") if spec.get("completionMode") == "Indexed" else None
    if isinstance(indexes, int) and indexes <= _MOST_INDEXES and "backoffLimitPerIndex" not in spec:
        # Its default would become unlimited.
        editor.default(None, (*job, "backoffLimit"), _DEFAULT_BACKOFF_LIMIT)
        editor.set(None, (*job, "backoffLimitPerIndex"), _UNLIMITED)
