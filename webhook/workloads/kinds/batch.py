"""Job and CronJob."""

import re

from webhook.workloads.objects import Json, Path, has_condition, mapping
from webhook.workloads.workload import Kind, Role, Workload, count_of, role_at

COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"
TRACKING_FINALIZER = "batch.kubernetes.io/job-tracking"
SUSPEND: Path = ("spec", "suspend")
MOST_INDEXES = 100_000  # the API server's limit on an Indexed Job's parallelism
_INDEX_RANGE = re.compile(r"([0-9]{1,10})(?:-([0-9]{1,10}))?")
_ENDINGS = ("Complete", "Failed", "FailureTarget", "SuccessCriteriaMet")


def job_size(spec: Json) -> int:
    parallelism = count_of(spec.get("parallelism"))
    return min(parallelism, count_of(spec.get("completions"), parallelism))


def is_work_queue(spec: Json) -> bool:
    return count_of(spec.get("completions"), 0) > count_of(spec.get("parallelism"))


def _job(kind: Kind, obj: Json) -> Workload:
    spec = mapping(obj, "spec")
    ranks = ((COMPLETION_INDEX, 1),)
    role = role_at(obj, "pods", ("spec", "template"), job_size(spec), rank_labels=ranks)
    if status := mapping(obj, "status"):
        _read_progress(role, spec, status)
    return Workload(
        kind,
        obj,
        [role],
        work_queue=is_work_queue(spec),
        idle=spec.get("suspend") is True or (bool(status) and has_condition(obj, *_ENDINGS)),
        suspend_path=SUSPEND,
    )


def _read_progress(role: Role, spec: Json, status: Json) -> None:
    succeeded = count_of(status.get("succeeded"), 0)
    if spec.get("completions") is None:
        # After its first success, such a Job creates no more pods.
        role.left = count_of(status.get("active"), 0) if succeeded else role.count
        return
    failed = _index_ranges(status.get("failedIndexes"))
    role.left = max(count_of(spec["completions"]) - succeeded - sum(map(len, failed)), 0)
    limit = min(role.count, MOST_INDEXES)
    role.over = frozenset(
        index
        for indexes in (*_index_ranges(status.get("completedIndexes")), *failed)
        for index in range(indexes.start, min(indexes.stop, limit))
    )


def _index_ranges(text: object) -> list[range]:
    """From `1,3-5`. They rise, so no index is listed twice."""
    ranges: list[range] = []
    for first, last in _INDEX_RANGE.findall(text) if isinstance(text, str) else ():
        start = max(int(first), ranges[-1].stop if ranges else 0)
        if indexes := range(start, int(last or first) + 1):
            ranges.append(indexes)
    return ranges


def _cron_job(kind: Kind, obj: Json) -> Workload:
    path = ("spec", "jobTemplate", "spec")
    spec = mapping(obj, *path)
    role = role_at(obj, "pods", (*path, "template"), job_size(spec))
    return Workload(kind, obj, [role], work_queue=is_work_queue(spec))


JOB_NAME_LABELS = ("batch.kubernetes.io/job-name", "job-name")
JOB = Kind(
    *("batch", "v1", "Job", "jobs", _job),
    run_label="batch.kubernetes.io/controller-uid",
    name_labels=JOB_NAME_LABELS,
    makes=("Pod",),
)
# Each Job that it makes is placed on the day, so its template never holds a domain.
CRON_JOB = Kind("batch", "v1", "CronJob", "cronjobs", _cron_job, "checked", makes=("Job",))
KINDS = (JOB, CRON_JOB)
