"""What an update that leaves the pod templates as they are does, and doesn't do."""

from collections.abc import Iterator

from webhook import keys
from webhook.admission.current_spec import current_spec
from webhook.admission.findings import Finding, warning
from webhook.admission.gangs import placed_roles, working_roles
from webhook.admission.plan.requested_spec import is_independent
from webhook.admission.subject import Subject
from webhook.admission.update.restore import changed_settings
from webhook.workloads.workload import Workload

_IN_THE_TEMPLATE = (keys.PIN, keys.RESERVATION, keys.ROLE)
_CREATE_ANEW = "Create it anew."


def not_rolled(subject: Subject, old: Workload) -> Iterator[Finding]:
    workload, kind = subject.workload, subject.workload.kind
    changed = changed_settings(workload, old)
    if changed and _scheduler_follows(subject, old):
        message = "The change applies to pods that wait or are yet to come. Those that run stay."
        yield warning("not-rolled", message, remedy="")
        for key in (key for key in _IN_THE_TEMPLATE if key in changed):
            message = f"A {kind.kind} keeps the {key} that it was created with."
            yield warning("not-rolled", message, remedy=_CREATE_ANEW)
    elif changed or (_has_become_a_gang(subject, old) and _asks_in_vain(subject)):
        message = f"A {kind.kind} keeps the placement that it was created with."
        yield warning("not-rolled", message, remedy=_CREATE_ANEW)
    elif kind.template == "rolled" and _has_become_a_gang(subject, old):
        message = "It is now a gang, and will be placed as one from its next rollout."
        yield warning("not-rolled", message, remedy="Run `kubectl rollout restart`.")


def _scheduler_follows(subject: Subject, old: Workload) -> bool:
    where = subject.namespace, subject.context
    return current_spec(subject.workload, *where) != current_spec(old, *where)


def _asks_in_vain(subject: Subject) -> bool:
    return subject.workload.kind.template == "kept" and subject.annotations.opts_in


def _has_become_a_gang(subject: Subject, old: Workload) -> bool:
    was_single = sum(role.count for role in working_roles(old)) < 2
    has_grown = was_single or len(subject.workload.roles) > len(old.roles)
    if not has_grown or placed_roles(old) or subject.annotations.skip or not subject.gang:
        return False
    return not (subject.policy and is_independent(subject, subject.policy))
