"""Who starts a gang: the backend that the workload or its policy names, or else the gate."""

from dataclasses import replace
from typing import NamedTuple

from webhook.admission.findings import Finding, warning
from webhook.admission.subject import Subject
from webhook.backends.base import Backend
from webhook.backends.choice import BACKENDS
from webhook.backends.kueue import KUEUE, KUEUE_FOR_QUOTA, queue_of
from webhook.policy.placement import GangSettings
from webhook.workloads.kinds.apps import STATEFUL_SET
from webhook.workloads.kinds.trainer import TRAIN_JOB
from webhook.workloads.workload import Role


class Choice(NamedTuple):
    backend: Backend | None = None
    findings: tuple[Finding, ...] = ()
    stay_out: bool = False


def choose_backend(subject: Subject, settings: GangSettings, roles: list[Role]) -> Choice:
    named = subject.named_backend
    backend, notes = BACKENDS.get(settings.backend), []
    if settings.backend == "auto" or (named and named.states_level(subject.workload)):
        backend = named
    elif named and backend and named is not backend:
        message = f"It names {named.title}, which is used in place of {backend.title}."
        notes.append(warning("backend", message, remedy=""))
        backend = named
    if backend is None:
        return Choice()
    is_named = backend is named
    if backend is KUEUE:
        backend = kueue_for(subject, roles)
    obstacle = backend.obstacle(subject.workload) or _too_late(subject, backend, roles)
    if not is_named:
        obstacle = obstacle or _other_scheduler(subject, backend, settings)
    if obstacle is None:
        return Choice(_able_to_place(subject, backend, roles, notes), tuple(notes))
    outcome = "It is left alone." if is_named else "The closeranks gate is used instead."
    message = f"closeranks can't make it a {backend.title} gang: {obstacle}."
    return Choice(None, (*notes, warning("backend", message, remedy=outcome)), is_named)


def kueue_for(subject: Subject, roles: list[Role]) -> Backend:
    """Kueue places a gang only where its queue has a Topology."""
    queues, workload = subject.context.kueue, subject.workload
    if queues is None or KUEUE.states_level(workload):
        return KUEUE
    queue = queue_of(workload, subject.policy.spec.gang.queue if subject.policy else None)
    levels = queues.topology_levels(subject.namespace, queue, (role.shape for role in roles))
    return KUEUE_FOR_QUOTA if levels is None else replace(KUEUE, known_keys=levels)


def _able_to_place(
    subject: Subject, backend: Backend, roles: list[Role], notes: list[Finding]
) -> Backend:
    """The backend, less its topology where a level would be lost, or would hang the workload."""
    workload = subject.workload
    if backend.loses_level(workload):
        return replace(backend, has_topology=False)
    is_ours_to_give = backend.confines_all_roles and not backend.states_level(workload)
    if not is_ours_to_give or not (outsider := _kept_off_its_nodes(subject, roles)):
        return backend
    is_one_piece = len(roles) == 1 and not subject.annotations.partition_size
    if is_one_piece and backend.takes_level_of_role(workload, roles[0]):
        return replace(backend, confines_all_roles=False)
    message = (
        f"{backend.title} would keep {outsider.name!r} in the gang's domain too, where it may have "
        "no node, so the closeranks gate picks the domain."
    )
    notes.append(warning("backend", message, remedy=""))
    return replace(backend, has_topology=False)


def _kept_off_its_nodes(subject: Subject, roles: list[Role]) -> Role | None:
    """A role outside the gang that isn't known to fit on the gang's nodes."""
    fleet, names = subject.context.fresh_fleet, {role.name for role in roles}
    for role in (each for each in subject.workload.roles if each.count and each.name not in names):
        if fleet is None:
            return role
        ours = fleet.room(roles[0].shape).could
        if not ours.any() or not fleet.room(role.shape).could[ours > 0].all():
            return role
    return None


def _too_late(subject: Subject, backend: Backend, roles: list[Role]) -> str | None:
    """Pods that come too late to be waited for, or a change that comes too late to be made."""
    workload, old_object = subject.workload, subject.request.old_object
    old = subject.policies.kinds.read(old_object) if old_object else None
    is_kueue = backend.name == KUEUE.name
    if is_kueue and subject.policies.kinds.owner(workload.object) is TRAIN_JOB:
        return "Kueue admits its TrainJob, whose runtime closeranks could not read"
    if old and is_kueue and not (KUEUE.is_named_by(old) or KUEUE.is_named_by(workload)):
        return "Kueue refuses a queue for a workload that already runs"
    if not backend.waits_for_all(workload):
        return None
    if workload.kind is STATEFUL_SET:
        if old and old.roles[0].one_by_one:
            return "its pods are created one by one, and podManagementPolicy can't be changed"
        return None
    names = {role.name for role in roles}
    if any(role.one_by_one or names.intersection(role.after) for role in roles):
        return f"its pods are created in stages, but {backend.title} waits for all of them"
    return None


def _other_scheduler(subject: Subject, backend: Backend, settings: GangSettings) -> str | None:
    fine = (None, "default-scheduler", backend.scheduler, settings.scheduler_name)
    for role in subject.workload.roles if backend.scheduler else ():
        if (name := role.spec.get("schedulerName")) not in fine:
            return f"it names the scheduler {name!r}"
    return None
