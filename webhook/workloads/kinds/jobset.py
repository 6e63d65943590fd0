"""JobSet: all its replicated Jobs are one gang."""

from webhook.workloads.kinds.batch import (
    COMPLETION_INDEX,
    JOB_NAME_LABELS,
    SUSPEND,
    is_work_queue,
    job_size,
)
from webhook.workloads.objects import Json, dig, has_condition, mapping, sequence
from webhook.workloads.workload import Kind, Role, Workload, count_of, few_enough, role_at

_ENDINGS = ("Completed", "Failed")


def _job_set(kind: Kind, obj: Json) -> Workload:
    in_order = dig(obj, "spec", "startupPolicy", "startupPolicyOrder") == "InOrder"
    jobs = few_enough(map(mapping, sequence(obj, "spec", "replicatedJobs")))
    succeeded = {
        str(dig(status, "name")): count_of(dig(status, "succeeded"), 0)
        for status in sequence(obj, "status", "replicatedJobsStatus")
    }
    roles: list[Role] = []
    for index, job in enumerate(jobs):
        size = job_size(mapping(job, "template", "spec"))
        name, replicas = str(job.get("name")), count_of(job.get("replicas"))
        needs = {str(dig(other, "name")) for other in sequence(job, "dependsOn")}
        completed = {
            str(dig(other, "name"))
            for other in sequence(job, "dependsOn")
            if dig(other, "status") == "Complete"
        }
        earlier = roles[-1:] if in_order else [role for role in roles if role.name in needs]
        roles.append(
            role_at(
                obj,
                name,
                ("spec", "replicatedJobs", index, "template", "spec", "template"),
                replicas * size,
                left=max(replicas - succeeded.get(name, 0), 0) * size,
                after=tuple({each: 0 for role in earlier for each in (*role.after, role.name)}),
                after_end_of=tuple(sorted(completed.union(*(r.after_end_of for r in earlier)))),
                rank_labels=(("jobset.sigs.k8s.io/job-index", size), (COMPLETION_INDEX, 1)),
            )
        )
    has_ended = bool(dig(obj, "status", "terminalState")) or has_condition(obj, *_ENDINGS)
    return Workload(
        kind,
        obj,
        roles,
        work_queue=all(is_work_queue(mapping(job, "template", "spec")) for job in jobs),
        idle=dig(obj, *SUSPEND) is True or has_ended,
        suspend_path=SUSPEND,
    )


JOB_SET = Kind(
    *("jobset.x-k8s.io", "v1alpha2", "JobSet", "jobsets", _job_set),
    run_label="jobset.sigs.k8s.io/jobset-uid",
    name_labels=("jobset.sigs.k8s.io/jobset-name",),
    role_labels=("jobset.sigs.k8s.io/replicatedjob-name", *JOB_NAME_LABELS),
    makes=("Job",),
)
KINDS = (JOB_SET,)
