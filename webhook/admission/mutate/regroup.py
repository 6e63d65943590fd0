"""Makes it safe to evict a gang's pods in order to place them again."""

from webhook.admission.plan.regroup import IGNORE_EVICTIONS
from webhook.workloads.journal import Editor
from webhook.workloads.kinds.batch import MOST_INDEXES
from webhook.workloads.objects import Path, mapping, sequence
from webhook.workloads.workload import Role, Workload

_DEFAULT_BACKOFF_LIMIT = 6
_UNLIMITED = 2**31 - 1


def allow_evictions(workload: Workload, roles: list[Role], editor: Editor) -> None:
    for role in () if workload.kind.replaces_evicted_pods else roles:
        job = role.path[:-1]
        rules = sequence(workload.object, *job, "podFailurePolicy", "rules")
        if rules[:1] != [IGNORE_EVICTIONS]:
            # First, since an evicted pod also has an exit code that another rule may match.
            editor.set(None, (*job, "podFailurePolicy", "rules"), [IGNORE_EVICTIONS, *rules])
        editor.set(None, (*job, "podReplacementPolicy"), "Failed")  # the API server insists
        _back_off_by_index(workload, job, editor)


def _back_off_by_index(workload: Workload, job: Path, editor: Editor) -> None:
    """Ignored failures still double the Job's one delay: four evictions idle the gang for 80 s,
    and seven for ten minutes. With a limit per index, each index has a delay of its own."""
    spec = mapping(workload.object, *job)
    indexes = spec.get("completions") if spec.get("completionMode") == "Indexed" else None
    # Above that many, the API server wants maxFailedIndexes too.
    if isinstance(indexes, int) and indexes <= MOST_INDEXES and "backoffLimitPerIndex" not in spec:
        # Its default would become unlimited.
        editor.default(None, (*job, "backoffLimit"), _DEFAULT_BACKOFF_LIMIT)
        editor.set(None, (*job, "backoffLimitPerIndex"), _UNLIMITED)
