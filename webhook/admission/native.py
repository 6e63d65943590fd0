"""What a workload asks of kube-scheduler's own gang scheduling, which our plan must agree with."""

from webhook.admission.subject import Subject
from webhook.workloads.affinity import PodTerm
from webhook.workloads.kinds.batch import job_size
from webhook.workloads.native_groups import NO_GROUP, group_name, group_of
from webhook.workloads.objects import mapping
from webhook.workloads.workload import Role


def native_term(subject: Subject) -> PodTerm | None:
    """A group's key says what a required podAffinity to its own pods would."""
    key = subject.native_group.key
    return PodTerm(key, required=True, selector=(), path=()) if key else None


def why_not_ours(subject: Subject, gang: list[Role]) -> str | None:
    """Releasing part of a group, or sending its pods to two domains, would hang it. So we place a
    group only where it is our gang."""
    group, workload = subject.native_group, subject.workload
    if not group.binds:
        return None
    if group.has_parent:
        return "its PodGroup is part of a CompositePodGroup"
    known = subject.namespace, subject.context.native_groups
    bound = [r for r in workload.roles if group_of(workload, r, *known) != NO_GROUP and r.count]
    if group.min_count > sum(role.count for role in bound):
        return f"its group needs {group.min_count} pods, and it has fewer"
    if not group.key:
        return None
    if group.key not in subject.policies.levels.known:
        return f"its group's key, {group.key[:317]!r}, is a level of no Topology"
    if workload.gangs > 1 or workload.kind.template == "rolled":
        return "its group's domain would bind other replicas or revisions too"
    if {role.name for role in bound} != {role.name for role in gang} or _has_several(
        subject, bound
    ):
        return "its groups are not the same pods as its gang"
    return None


def is_in_a_native_gang(subject: Subject, pod: Role) -> bool:
    """Or may be. Such a pod must not wait for a turn of its own."""
    if subject.native_group.binds or pod.spec.get("workloadRef"):  # as Kubernetes 1.35 says it
        return True
    if not (name := group_name(pod.spec)):
        return False
    group = subject.context.native_groups.get((subject.namespace, name))
    # The Job controller gives every Job a group, and the Job has already said what is in it.
    is_told = subject.workload.kind.group == "batch" and not subject.unseen_group
    return group.binds if group else not is_told


def _has_several(subject: Subject, roles: list[Role]) -> bool:
    """Each Job of a JobSet has a group of its own."""
    names = {group_name(role.spec) for role in roles}
    if "" not in names:
        return len(names) > 1
    job = mapping(subject.workload.object, *roles[0].path[:-1])
    return len(roles) > 1 or roles[0].count > job_size(job)
