"""What `singlePods` means for an accelerator pod that is in no gang."""

from webhook.admission.gangs import uncountable, working_roles
from webhook.admission.native import is_in_a_native_gang
from webhook.admission.plan.model import SinglePlan
from webhook.admission.subject import Subject
from webhook.admission.time_limit import time_limit
from webhook.backends.choice import exclusive_placement
from webhook.fit.gang_spec import ANYWHERE, GangSpec
from webhook.policy.placement import PlacementPolicy
from webhook.workloads.kinds.batch import JOB
from webhook.workloads.kinds.jobset import JOB_SET
from webhook.workloads.kinds.pods import POD
from webhook.workloads.workload import Role, Workload


def single_pods(subject: Subject, policy: PlacementPolicy) -> str:
    """Only a pod that takes its turn can be held to a share's limit, or get its room back."""
    setting = policy.spec.single_pods
    return "queue" if setting == "pack" and subject.policies.shares else setting


def plan_single(subject: Subject, policy: PlacementPolicy) -> SinglePlan | None:
    """For a workload that is one pod for all its life. The pods of others queue by themselves."""
    workload = subject.workload
    if single_pods(subject, policy) != "queue" or workload.kind not in (JOB, JOB_SET, POD):
        return None
    role, *others = working_roles(workload) or workload.roles
    if others or role.count != 1 or workload.work_queue or subject.annotations.serving:
        return None
    if why_not_placed(subject, role) or why_not_queued(subject, role):
        return None
    limit = time_limit(workload, [role], policy)
    movable = subject.annotations.is_movable(policy)
    return SinglePlan(policy, role, single_spec(workload, role, policy, limit, movable=movable))


def single_spec(
    workload: Workload,
    role: Role,
    policy: PlacementPolicy,
    limit: float,
    most_per_node: int = 0,
    *,
    movable: bool,
) -> GangSpec:
    return GangSpec(
        kind=workload.kind.resource,
        role=role.name,
        level=ANYWHERE,
        size=1 if workload.kind is POD else 0,
        time_limit=limit,
        min_runtime=policy.spec.gang.min_runtime,
        movable=movable,
        single=True,
        most_per_node=most_per_node,
    )


def why_not_placed(subject: Subject, role: Role) -> str | None:
    """Why it is neither packed nor queued."""
    if not role.shape.accelerators:
        return "it asks for no accelerator"
    if role.spec.get("nodeName"):
        return "it names its node"
    if (scheduler := role.spec.get("schedulerName")) not in (None, "", "default-scheduler"):
        return f"it names the scheduler {scheduler!r}"
    if annotation := exclusive_placement(subject.workload):
        return f"its operator places it, by {annotation}"
    return None


def why_not_queued(subject: Subject, role: Role) -> str | None:
    if backend := subject.named_backend:
        return f"{backend.title} gives it its turn"
    if is_in_a_native_gang(subject, role):
        return "kube-scheduler starts it together with its group"
    return uncountable(role, [role], subject.policies.levels)
