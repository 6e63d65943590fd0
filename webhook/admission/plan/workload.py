"""A workload's plan: first which nodes its pods may use, then how its gang lies on them."""

from copy import copy

from webhook.admission.findings import Finding
from webhook.admission.gangs import is_serving, working_roles
from webhook.admission.plan.gang import plan_gang
from webhook.admission.plan.model import Plan
from webhook.admission.plan.pin import plan_pin
from webhook.admission.plan.reservation import plan_reservation
from webhook.admission.plan.serving import across_zones, one_per_node, unmet_spreads
from webhook.admission.plan.single import plan_single
from webhook.admission.plan.tiers import plan_tiers
from webhook.admission.subject import Subject
from webhook.policy.placement import PlacementPolicy
from webhook.workloads.selectors import Toleration
from webhook.workloads.workload import Role


def plan_workload(subject: Subject, *, place: bool = True) -> Plan:
    """With `place` false, only the workload's hardware tier is seen to."""
    workload, annotations, policy = subject.workload, subject.annotations, subject.policy
    if annotations.skip or workload.kind.template == "checked" or not workload.roles:
        return Plan()
    findings: list[Finding] = []
    tiers = plan_tiers(subject, findings) if subject.tiers else ()
    if policy is None or not place:
        return Plan(tiers, findings=tuple(findings))

    gang_roles = subject.gang
    reservation = annotations.reservation or _reservation_by_policy(subject, policy)
    nodes = Plan(tiers, audit_only=policy.spec.mode == "audit")
    if reservation or annotations.pin or annotations.serving:
        serving = tuple(working_roles(workload)) if annotations.serving else ()
        nodes = nodes._replace(
            requirements=(
                *(plan_reservation(subject, reservation, findings) if reservation else ()),
                *(plan_pin(subject) if annotations.pin else ()),
            ),
            serving=serving,
            one_per_node=one_per_node(subject, policy, serving),
            across_zones=across_zones(subject, serving),
        )
    if subject.context.fresh_fleet and is_serving(workload, annotations):
        for role in working_roles(workload):
            findings += unmet_spreads(subject, nodes, role, _narrowed(role, nodes).shape)
    if not gang_roles:
        return nodes._replace(single=plan_single(subject, policy), findings=tuple(findings))
    roles = [_narrowed(role, nodes) for role in gang_roles]
    colocation, gang = plan_gang(subject, policy, roles, findings)
    return nodes._replace(colocation=colocation, gang=gang, findings=tuple(findings))


def _reservation_by_policy(subject: Subject, policy: PlacementPolicy) -> str | None:
    reservation, roles = policy.spec.domain.reservation, subject.workload.roles
    applies = reservation and (subject.gang or any(role.shape.wants_network for role in roles))
    return reservation if applies else None


def _narrowed(role: Role, plan: Plan) -> Role:
    """A working role, with the shape that its pods will have under the plan."""
    if not (plan.tiers or plan.requirements or plan.one_per_node):
        return role
    narrowed, shape = copy(role), role.shape.requiring(*plan.requirements)
    for tier in plan.tiers:
        if tier.role is role:
            shape = shape.requiring(*tier.requirements)
            shape = shape.tolerating(Toleration.read(tier.toleration)) if tier.toleration else shape
    narrowed.shape = shape._replace(per_node=1) if role in plan.one_per_node else shape
    return narrowed
