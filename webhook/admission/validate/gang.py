"""What a plan does for a gang, and which of the things that were asked for it doesn't."""

from collections.abc import Iterator

from webhook import keys
from webhook.admission.findings import Finding, change, ignored, warning
from webhook.admission.gangs import working_roles
from webhook.admission.plan.model import GangPlan, Plan
from webhook.admission.plan.regroup import why_no_evictions
from webhook.admission.plan.requested_spec import own_term
from webhook.admission.subject import Subject
from webhook.admission.validate.rollout import blocked_rollout
from webhook.backends.base import Backend
from webhook.fit.gang_spec import GangSpec
from webhook.policy.catalogue import RULES
from webhook.topology.levels import BOTTOM, depth_of
from webhook.wording import counted
from webhook.workloads.claims import CHANNEL_CLASS
from webhook.workloads.kinds.batch import CRON_JOB
from webhook.workloads.kinds.lws import LEADER_WORKER_SET
from webhook.workloads.kinds.trainer import TRAIN_JOB

_OF_A_GANG = (keys.LEVEL, keys.PARTITION_SIZE, keys.SPREAD_LEVEL)


def gang_findings(subject: Subject, plan: Plan) -> Iterator[Finding]:
    settings, gang = subject.annotations.settings, plan.gang
    if settings and not subject.annotations.skip and (reason := _why_no_gang(subject)):
        yield from ignored(settings, reason, *_OF_A_GANG)
    if plan.single:
        name = plan.single.policy.name
        yield change("placed", f"Its pod takes its turn as a gang of one (policy {name}).")
    if gang is None:
        return
    colocation = gang.colocation
    if gang.spec:
        yield from _gate_limits(subject, gang, gang.spec)
    elif gang.backend and gang.backend.has_topology:
        yield from _backend_limits(subject, gang, gang.backend)
    elif subject.context.fleet:
        yield from ignored(settings, "the gang is not gated", *_OF_A_GANG[1:])
    if level := subject.annotations.level:
        is_overruled = colocation.key and colocation.key_of(level) != colocation.key
        if is_overruled and own_term(gang.roles, subject.policies.levels):
            yield from ignored(settings, "its own podAffinity sets the level", keys.LEVEL)
        elif is_overruled and subject.native_group.key:
            yield from ignored(settings, "its schedulingConstraints set the level", keys.LEVEL)
        yield from _roles_left_out(subject, gang)
    yield from _missing_compute_domains(subject, gang)
    yield change("placed", gang_summary(subject, gang))
    if colocation.independent:
        message = "Its pods are independent: each starts as soon as a node has room for it."
        yield change("independent", message, remedy=RULES["independent"].remedy)


def _why_no_gang(subject: Subject) -> str | None:
    workload = subject.workload
    if workload.kind is TRAIN_JOB and not workload.roles:
        return None  # its JobSet is given the annotations
    if workload.kind.template == "checked" and workload.kind is not CRON_JOB:
        return f"a {workload.kind.kind} is never placed"
    pods = sum(role.count for role in working_roles(workload))
    if pods < 2 and not subject.gang:
        return f"its gang would have {counted(pods, 'pod')}, and a gang has at least 2"
    return None


def _roles_left_out(subject: Subject, gang: GangPlan) -> Iterator[Finding]:
    names = {role.name for role in gang.roles}
    # A launcher that has no pods is no loss.
    for role in working_roles(subject.workload) if subject.workload.kind.scales else ():
        if role.name not in names and not role.coordinator:
            message = f"{keys.LEVEL} has no effect on {role.name!r}, which is scaled to zero."
            yield warning("ignored-setting", message, role.path, "Create it with a replica.")


def _backend_limits(subject: Subject, gang: GangPlan, backend: Backend) -> Iterator[Finding]:
    settings = subject.annotations.settings
    partition_key = gang.colocation.key_of(subject.annotations.partition_level or BOTTOM)
    if not (partition_key or backend.states_level(subject.workload)):
        reason = "its nodes are not known to have that level"
        yield from ignored(settings, reason, keys.PARTITION_SIZE)
    yield from ignored(settings, "only the closeranks gate keeps groups apart", keys.SPREAD_LEVEL)
    if gang.policy.spec.gang.on_failure == "regroup":
        yield _not_regrouped(f"{backend.title} schedules it")


def _gate_limits(subject: Subject, gang: GangPlan, spec: GangSpec) -> Iterator[Finding]:
    regroups = gang.policy.spec.gang.on_failure == "regroup"
    if regroups and (reason := why_no_evictions(subject.workload, gang.roles)):
        yield _not_regrouped(reason)
    if gang.backend and subject.annotations.min_partitions and not spec.min_partitions:
        reason = f"{gang.backend.title} schedules it"
        yield from ignored(subject.annotations.settings, reason, keys.MIN_PARTITIONS)
    if spec.spread_level and spec.partition_level:
        levels, name = gang.colocation.levels, subject.policies.levels.name
        depth = depth_of(spec.spread_level, levels)
        if depth is None or depth <= (depth_of(spec.level, levels) or 0):
            message = (
                f"Its partitions can't be kept apart at {name(spec.spread_level)}: the whole gang "
                f"shares one {name(spec.level)} domain."
            )
            remedy = f"Set {keys.LEVEL} to a level above {name(spec.spread_level)}."
            yield warning("serving-spread", message, remedy=remedy)
    elif spec.spread_level and subject.workload.kind is not LEADER_WORKER_SET:
        reason = "it has neither partitions nor replica groups"
        yield from ignored(subject.annotations.settings, reason, keys.SPREAD_LEVEL)
    if blocked := blocked_rollout(subject, gang.colocation):
        yield blocked


def _not_regrouped(reason: str) -> Finding:
    return warning("backend", f"It will not be regrouped: {reason}.", remedy="")


def _missing_compute_domains(subject: Subject, gang: GangPlan) -> Iterator[Finding]:
    table, family = subject.policies.families, gang.colocation.family
    for role in gang.roles:
        found = table.ultra_servers & ({family} if family else table.selected_by(role.shape))
        requests = role.shape.devices.requests if role.shape.devices else ()
        has_channel = any(each.device_class == CHANNEL_CLASS for each in requests)
        if found and not (has_channel or role.claims.missing):
            message = f"On {min(found)}, NVLink between nodes needs a ComputeDomain claim."
            yield warning("no-compute-domain", message, role.path)


def gang_summary(subject: Subject, gang: GangPlan) -> str:
    gangs, colocation = subject.workload.gangs, gang.colocation
    text = f"{'A gang' if gangs == 1 else f'{gangs} gangs'} of {counted(gang.size, 'pod')}"
    if colocation.independent:
        text = counted(gang.size, "independent pod")
    if colocation.key:
        strength = "required" if colocation.required_key == colocation.key else "preferred"
        text += f", {strength} on {colocation.key}"
    if domain := gang.domain.value if gang.domain else subject.annotations.pin:
        text += f", in {domain}"
    if gang.backend:
        text += f", through {gang.backend.title}"
    return f"{text} (policy {gang.policy.name})."
