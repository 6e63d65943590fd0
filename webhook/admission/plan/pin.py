"""The domain that a workload's owner names."""

from webhook.admission.gangs import working_roles
from webhook.admission.subject import Subject
from webhook.capacity.fleet import Fleet
from webhook.topology.levels import BOTTOM, depth_of
from webhook.workloads.selectors import Requirement


def pin_requirement(subject: Subject, fleet: Fleet) -> Requirement | None:
    """The pin at the narrowest level at which a node has its value."""
    pin = subject.annotations.pin
    for hierarchy in subject.policies.levels.hierarchies:
        for level in reversed(hierarchy.levels):
            if fleet.has_label(level.key, pin):
                return Requirement(level.key, "In", (pin,))
    return None


def plan_pin(subject: Subject) -> tuple[Requirement, ...]:
    fleet = subject.context.fleet
    requirement = (pin_requirement(subject, fleet) if fleet else None) or _guessed(subject)
    return (requirement,) if requirement else ()


def _guessed(subject: Subject) -> Requirement | None:
    """With no nodes to look at, the pin is taken to be at the workload's own level."""
    families = subject.policies.families
    roles = working_roles(subject.workload)
    selected = sorted({family for role in roles for family in families.selected_by(role.shape)})
    for levels in (
        families.common_levels(selected),
        families.common_levels(families.levels),
        *(hierarchy.levels for hierarchy in subject.policies.levels.hierarchies),
    ):
        if (depth := depth_of(subject.annotations.level or BOTTOM, levels)) is not None:
            return Requirement(levels[depth].key, "In", (subject.annotations.pin,))
    return None
