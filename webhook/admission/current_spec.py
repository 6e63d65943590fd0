"""What a stored gang's annotations and the policies ask for now, which the scheduler follows."""

from msgspec.structs import replace

from webhook.admission.context import Context
from webhook.admission.findings import Severity
from webhook.admission.gating import stored_spec
from webhook.admission.native import why_not_ours
from webhook.admission.owned_pod import read_owned
from webhook.admission.plan.regroup import evictions_are_safe
from webhook.admission.plan.requested_spec import is_independent, own_term, requested_spec
from webhook.admission.plan.single import plan_single, single_pods
from webhook.admission.request import Request
from webhook.admission.stored import StoredSubject
from webhook.admission.validate.partitions import partition_faults
from webhook.fit.gang_spec import GangSpec, without_grants
from webhook.workloads.kinds.pods import POD
from webhook.workloads.workload import Workload


def current_spec(workload: Workload, namespace: str, context: Context) -> GangSpec | None:
    """None if nobody asks for it to be held any longer, or ever did.

    It doesn't depend on the nodes, so its levels are names or keys, as they were asked for. Its
    `role` is the first that is gated.
    """
    stored = {role.name: spec for role in workload.roles if (spec := stored_spec(role.template))}
    if not stored or not context.is_enabled(namespace):
        return None
    if (first := next(iter(stored.values()))).single:
        return _of_single(workload, first, namespace, context)
    subject = StoredSubject(workload, namespace, context)
    policy, written = subject.policy, subject.workload
    if subject.annotations.skip or policy is None:
        return None
    if first.independent or is_independent(subject, policy):
        return None
    if policy.spec.mode == "audit" or policy.spec.gang.backend == "none":
        return None
    roles = [role for role in written.roles if role.name in stored]
    if why_not_ours(subject, roles):
        return None
    faults = (*subject.annotations.faults, *partition_faults(subject))
    if not roles or any(fault.severity is Severity.ERROR for fault in faults):
        return _granted(first, requested_spec(subject, policy, roles or workload.roles, None))
    # One that has shrunk to a single pod may grow again.
    if sum(role.count for role in roles) > 1 and not subject.gang:
        return None
    gated = [role for role in workload.roles if role.name in stored]
    levels = context.policies.levels
    # Admission may have corrected its key, so the term is read as it is stored.
    with_own = {role.name for role in roles if own_term([role], levels)}
    own = own_term([role for role in gated if role.name in with_own], levels)
    spec = requested_spec(subject, policy, roles, own)
    return replace(spec, regroup=spec.regroup and evictions_are_safe(workload, gated))


def _of_single(
    workload: Workload, stored: GangSpec, namespace: str, context: Context
) -> GangSpec | None:
    if workload.kind is POD:
        single = read_owned(workload, Request(workload.object, namespace), context)
        if single and single.is_owner_unseen:
            return _granted(stored, single.turn.spec)
        if single is None:
            return None
        setting = single_pods(single.subject, single.policy)
        behind_a_gang = stored.behind_a_gang and setting == "pack"
        is_held = setting == "queue" or stored.despite_pack or behind_a_gang
        return replace(single.turn.spec, behind_a_gang=behind_a_gang) if is_held else None
    subject = StoredSubject(workload, namespace, context)
    policy = subject.policy
    if subject.annotations.skip or policy is None or policy.spec.mode == "audit":
        return None
    plan = plan_single(subject, policy)
    return plan.spec if plan else None


def _granted(stored: GangSpec, requested: GangSpec) -> GangSpec:
    """What the annotation says, with no more than the policy gives."""
    return replace(
        without_grants(stored),
        min_runtime=requested.min_runtime,
        movable=requested.movable,
        provisioning=requested.provisioning,
        spare_nodes=requested.spare_nodes,
        regroup=stored.regroup and requested.regroup,
        size=requested.size,
    )
