"""Who starts a gang: the backend that the workload or its policy names, or else the gate."""

from typing import NamedTuple

from webhook.admission.findings import Finding, warning
from webhook.admission.subject import Subject
from webhook.backends.base import Backend
from webhook.backends.choice import BACKENDS
from webhook.backends.kueue import KUEUE
from webhook.policy.placement import GangSettings
from webhook.workloads.kinds.apps import STATEFUL_SET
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
    obstacle = backend.obstacle(subject.workload) or _too_late(subject, backend, roles)
    if backend is not named:
        obstacle = obstacle or _other_scheduler(subject, backend, settings)
    if obstacle is None:
        return Choice(backend, tuple(notes))
    outcome = "It is left alone." if backend is named else "The closeranks gate is used instead."
    message = f"closeranks can't make it a {backend.title} gang: {obstacle}."
    return Choice(None, (*notes, warning("backend", message, remedy=outcome)), backend is named)


def _too_late(subject: Subject, backend: Backend, roles: list[Role]) -> str | None:
    """Pods that come too late to be waited for, or a change that comes too late to be made."""
    workload, old_object = subject.workload, subject.request.old_object
    old = subject.policies.kinds.read(old_object) if old_object else None
    if old and backend is KUEUE and not (KUEUE.is_named_by(old) or KUEUE.is_named_by(workload)):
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
