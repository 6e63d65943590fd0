"""Volcano's Job."""

from webhook.workloads.objects import Json, dig, mapping, sequence
from webhook.workloads.workload import Kind, Workload, count_of, few_enough, role_at

_ENDINGS = ("Aborting", "Aborted", "Completing", "Completed", "Terminating", "Terminated", "Failed")


def _job(kind: Kind, obj: Json) -> Workload:
    roles = [
        role_at(
            obj,
            str(task.get("name") or index),
            ("spec", "tasks", index, "template"),
            count_of(task.get("replicas"), 0),
            after=tuple(few_enough(map(str, sequence(task, "dependsOn", "name")))),
            rank_labels=(("volcano.sh/task-index", 1),),
        )
        for index, task in enumerate(few_enough(map(mapping, sequence(obj, "spec", "tasks"))))
    ]
    direct = {role.name: frozenset(role.after) for role in roles}
    for role in roles:
        role.after = _reachable(role.after, direct)
        if phases := mapping(obj, "status", "taskStatusCount", role.name, "phase"):
            # A pod that has ended stays, unless a policy deletes it to start it again.
            ended = sum(count_of(phases.get(phase), 0) for phase in ("Succeeded", "Failed"))
            role.left = max(role.count - ended, 0)
    return Workload(
        kind,
        obj,
        roles,
        minimum=count_of(dig(obj, "spec", "minAvailable"), 0) or None,
        idle=dig(obj, "status", "state", "phase") in _ENDINGS,
    )


def _reachable(first: tuple[str, ...], direct: dict[str, frozenset[str]]) -> tuple[str, ...]:
    """A task also waits for all that its dependencies wait for."""
    found, due = set(first), list(first)
    while due:
        new = direct.get(due.pop(), frozenset()) - found
        found |= new
        due += new
    return tuple(sorted(found))


VOLCANO_JOB = Kind(
    *("batch.volcano.sh", "v1alpha1", "Job", "jobs", _job),
    run_label="volcano.sh/job-name",
    prefix="vcjob",
    name_labels=("volcano.sh/job-name",),
    role_labels=("volcano.sh/task-spec",),
    makes=("Pod",),
)
KINDS = (VOLCANO_JOB,)
