"""Sends a workload to the hardware tier that is meant for it."""

from webhook.admission.findings import Finding, change, warning
from webhook.admission.gangs import working_roles
from webhook.admission.plan.model import TierAssignment
from webhook.admission.subject import Subject
from webhook.policy.tiers import HardwareTier
from webhook.workloads.objects import sequence
from webhook.workloads.selectors import Requirement, Toleration, equalities


def plan_tiers(subject: Subject, findings: list[Finding]) -> tuple[TierAssignment, ...]:
    """A workload that several tiers allow goes to the one that it selects, or else the first."""
    tiers = [tier for tier in subject.tiers if tier.spec.mode != "audit"]
    assignments = []
    for role in working_roles(subject.workload) if tiers else ():
        selected = set(role.shape.requirements())
        tier = next((t for t in tiers if selected.issuperset(_labels(t))), tiers[0])
        toleration = {"key": tier.taint.key, "operator": "Equal", "value": tier.taint.value}
        if not tier.taint.value:
            toleration = {"key": tier.taint.key, "operator": "Exists"}
        toleration["effect"] = tier.taint.effect
        own = map(Toleration.read, sequence(role.spec, "tolerations"))
        tolerates = any(each.tolerates(tier.taint) for each in own)
        missing = tuple(each for each in _labels(tier) if each not in role.shape.selector)
        assignments.append(TierAssignment(role, None if tolerates else toleration, missing))
        message = f"Sent to tier {tier.name}, tolerating {tier.spelled_taint}."
        findings.append(change("placed", message, role.path))
        if fleet := subject.context.fresh_fleet:
            shape = role.shape.requiring(*_labels(tier)).tolerating(Toleration.read(toleration))
            if not fleet.room(shape).could.any():
                message = f"No node of tier {tier.name} can run its pods."
                findings.append(
                    warning("tier-nodes", message, role.path, "They will wait for one.")
                )
    return tuple(assignments)


def _labels(tier: HardwareTier) -> tuple[Requirement, ...]:
    return equalities(tier.spec.node_labels)
