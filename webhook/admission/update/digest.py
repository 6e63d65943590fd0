"""Whether an object already carries the decision that it would get."""

import hashlib

import msgspec

from webhook import keys
from webhook.admission.gating import stored_spec
from webhook.admission.mutate.hint import hinted_nodes
from webhook.admission.plan.backend import kueue_for
from webhook.admission.subject import Subject
from webhook.admission.update.undo import journals
from webhook.backends.choice import exclusive_placement
from webhook.backends.kueue import KUEUE
from webhook.workloads.draft import Draft
from webhook.workloads.shape import PodShape
from webhook.workloads.workload import Role, Workload

_DEVICES = PodShape._fields.index("devices")


def digest(subject: Subject) -> str:
    """Of all that a decision rests on, except capacity."""
    workload, backend = subject.workload, subject.named_backend
    inputs = (
        subject.policies.revision,
        [each.name for each in (*subject.placements[:1], *subject.tiers)],
        subject.gang_id,
        subject.annotations.settings,
        (workload.gangs, workload.work_queue, exclusive_placement(workload)),
        backend and (backend.name, backend.states_level(workload)),
        [_traits(role) for role in workload.roles],
        *_kueue_traits(subject),
    )
    return hashlib.blake2b(msgspec.json.encode(inputs), digest_size=6).hexdigest()


def _kueue_traits(subject: Subject) -> tuple[object, ...]:
    is_asked_for = subject.policy and subject.policy.spec.gang.backend == KUEUE.name
    if subject.context.kueue is None or not (is_asked_for or subject.named_backend is KUEUE):
        return ()
    kueue = kueue_for(subject, subject.gang)
    return kueue.has_topology, sorted(kueue.known_keys or ())


def _traits(role: Role) -> tuple[object, ...]:
    # Its devices follow the cluster's classes, and are read again at release. What comes after them
    # follows from the other inputs.
    terms, shape = role.terms.all, role.shape[:_DEVICES]
    return role.count, shape, role.claims_devices, role.one_by_one, role.after, terms


def still_holds(subject: Subject, sent: Workload) -> bool:
    """A second pass over our own output changes nothing, even if capacity has changed since."""
    specs = (stored_spec(role.template) for role in sent.roles)
    if any(spec and spec.independent for spec in specs) or not _is_intact(sent, digest(subject)):
        return False
    fleet = subject.context.fresh_fleet
    # Unless it was made for other nodes, and leaves its pods none of these.
    return fleet is None or not any(
        _is_placed(role)
        and not fleet.room(role.shape).most_per_node
        and fleet.room(own.shape).most_per_node
        for role, own in zip(sent.roles, subject.workload.roles, strict=False)
    )


def _is_intact(workload: Workload, inputs: str) -> bool:
    """Whether it carries a whole decision that was made for the same inputs."""
    found = journals(workload)
    draft = Draft(workload.object)
    for scope, journal in found.items():
        journal.apply(draft, scope)
    is_placed = any(map(_is_placed, workload.roles))
    return (
        bool(found)
        and all(journal.inputs == inputs for journal in found.values())
        and draft.object == workload.object
        and is_placed == (keys.GANG_SIZE in workload.annotations)
    )


def _is_placed(role: Role) -> bool:
    return role.in_gang or hinted_nodes(role.template) is not None
