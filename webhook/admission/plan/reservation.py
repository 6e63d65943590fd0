"""Capacity Blocks and reservations, whose labels depend on what launched the node."""

from collections.abc import Iterator

from webhook import keys
from webhook.admission.findings import Finding, warning
from webhook.admission.subject import Subject
from webhook.workloads.selectors import Requirement

_RESERVED = Requirement("karpenter.sh/capacity-type", "In", ("reserved",))
# A node group's nodes don't carry their reservation's id.
_CAPACITY_BLOCK = Requirement("eks.amazonaws.com/capacityType", "In", ("CAPACITY_BLOCK",))
_ID_KEYS = {
    "auto-mode": "eks.amazonaws.com/capacity-reservation-id",
    "karpenter": "karpenter.k8s.aws/capacity-reservation-id",
}
# Labels that give a provisioner away. Auto Mode is built on Karpenter, so it comes first.
_SIGNS = {
    "auto-mode": ("eks.amazonaws.com/instance-family", "eks.amazonaws.com/instance-category"),
    "karpenter": ("karpenter.k8s.aws/instance-family", "karpenter.sh/nodepool"),
    "node-group": ("eks.amazonaws.com/nodegroup", _CAPACITY_BLOCK.key),
}


def plan_reservation(
    subject: Subject, reservation: str, findings: list[Finding]
) -> list[Requirement]:
    """Adds what it has to say to `findings`."""
    named, _, identifier = reservation.rpartition(":")
    provisioner = "node-group" if identifier == "capacity-block" else named
    provisioner = provisioner or _provisioner(subject, identifier)
    if provisioner == "node-group":
        requirements = [_CAPACITY_BLOCK]
    else:
        key = _ID_KEYS[provisioner or "karpenter"]
        requirements = [_RESERVED, Requirement(key, "In", (identifier,))]
    findings += _doubts(subject, provisioner, identifier, requirements[-1])
    return requirements


def _doubts(
    subject: Subject, provisioner: str, identifier: str, last: Requirement
) -> Iterator[Finding]:
    fleet = subject.context.fresh_fleet
    if not provisioner:
        yield warning(
            "reservation", f"Nothing shows what launches {identifier}; Karpenter is assumed."
        )
    elif provisioner == "node-group" and identifier != "capacity-block":
        message = f"A node group's nodes don't name {identifier}, so any Capacity Block matches."
        yield warning("reservation", message, remedy=f"Choose its domain with {keys.PIN}.")
    if provisioner and fleet and not fleet.has_label(last.key, last.values[0]):
        remedy = "The pods will wait for one."
        yield warning("reservation", f"No node has {last.key}={last.values[0]} yet.", remedy=remedy)


def _provisioner(subject: Subject, identifier: str) -> str:
    """From the reservation's own nodes, the workload's selectors, or the other nodes."""
    fleet = subject.context.fleet
    if fleet:
        for provisioner, key in _ID_KEYS.items():
            if fleet.has_label(key, identifier):
                return provisioner
    selected = {r.key for role in subject.workload.roles for r in role.shape.requirements()}
    for provisioner, signs in _SIGNS.items():
        if selected.intersection(signs):
            return provisioner
    if fleet is None:
        return ""
    if fleet.has_label(_CAPACITY_BLOCK.key, _CAPACITY_BLOCK.values[0]):
        return "node-group"
    return next((name for name, signs in _SIGNS.items() if any(map(fleet.has_label, signs))), "")
