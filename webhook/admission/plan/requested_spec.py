"""What a workload and its policy ask for, whatever the nodes are."""

import math

from webhook.admission.gangs import own_network_term, strictest
from webhook.admission.native import native_term
from webhook.admission.subject import Subject
from webhook.admission.time_limit import time_limit
from webhook.backends.choice import BACKENDS
from webhook.fit.gang_spec import ANYWHERE, GangSpec, Provisioning
from webhook.policy.placement import PlacementPolicy, ProvisioningSettings
from webhook.topology.levels import BOTTOM, Levels
from webhook.workloads.affinity import PodTerm
from webhook.workloads.kinds.apps import DEPLOYMENT
from webhook.workloads.kinds.batch import JOB
from webhook.workloads.kinds.pods import POD
from webhook.workloads.workload import Role


def own_term(roles: list[Role], levels: Levels) -> PodTerm | None:
    """The podAffinity of their own that sets the gang's level and strength."""
    terms = [t for role in roles if role.terms.affinity and (t := own_network_term(role, levels))]
    return strictest(terms, levels) if terms else None


def binding_term(subject: Subject, own: PodTerm | None) -> PodTerm | None:
    """The stricter of their own podAffinity and the key of their native group."""
    if (native := native_term(subject)) and own:
        return strictest([native, own], subject.policies.levels)
    return native or own


def requested_spec(
    subject: Subject, policy: PlacementPolicy, roles: list[Role], own: PodTerm | None
) -> GangSpec:
    """For the first of `roles`. Its levels are as they were written: names or keys."""
    annotations, kind = subject.annotations, subject.workload.kind
    colocate, domain = policy.spec.colocate, policy.spec.domain
    own = binding_term(subject, own)
    level = own.key if own else annotations.level or colocate.level
    widen_to = None
    if own:
        widen_to = None if own.required else ANYWHERE
    elif colocate.strength == "preferred" or domain.when_full == "start":
        widen_to = ANYWHERE
    elif colocate.widen_to and subject.policies.levels.may_contain(colocate.widen_to, level):
        widen_to = colocate.widen_to
    partition_level = (annotations.partition_level or BOTTOM) if annotations.partition_size else ""
    independent = is_independent(subject, policy)
    # The pods of the others are not held when there is no room, and an autoscaler sees them.
    waits = not (independent or domain.when_full == "start")
    limit, fewest = time_limit(subject.workload, roles, policy), _min_partitions(subject)
    return GangSpec(
        kind=kind.resource,
        role=roles[0].name,
        level=level,
        widen_to=widen_to,
        widen_after=colocate.widen_after if widen_to else 0,
        level_is_default=own is None and not asks_for_a_level(subject, policy),
        start_when_full=domain.when_full == "start",
        strategy=domain.strategy,
        regroup=policy.spec.gang.on_failure == "regroup",
        partition_size=annotations.partition_size,
        partition_level=partition_level,
        min_partitions=fewest if fewest and _may_start_in_part(subject, policy) else 0,
        spread_level=annotations.spread_level
        or ((partition_level or level) if annotations.serving else ""),
        size=roles[0].count if kind is POD else 0,
        independent=independent,
        spare_nodes=domain.spare_nodes,
        time_limit=limit,
        min_runtime=policy.spec.gang.min_runtime,
        movable=annotations.is_movable(policy),
        provisioning=_provisioning(policy.spec.provisioning) if waits else None,
        disruptable=not policy.spec.provisioning.protects(ends=bool(limit) or not kind.endless),
    )


def _min_partitions(subject: Subject) -> int:
    """kube-scheduler would bind none of fewer pods than their native group needs."""
    asked, size = subject.annotations.min_partitions, subject.annotations.partition_size
    return max(asked, math.ceil(subject.native_group.min_count / size)) if asked and size else asked


def _may_start_in_part(subject: Subject, policy: PlacementPolicy) -> bool:
    """Its PodGroup makes a batch scheduler wait for all the pods, whatever the gate releases."""
    backend = subject.named_backend or BACKENDS.get(policy.spec.gang.backend)
    return not (backend and backend.scheduler)


def _provisioning(given: ProvisioningSettings) -> Provisioning | None:
    if given.method == "none":
        return None
    return Provisioning(
        given.method, given.when_busy_after, given.max_nodes, given.timeout, given.class_name
    )


def asks_for_a_level(subject: Subject, policy: PlacementPolicy) -> bool:
    """By an annotation, or by a policy of the user's."""
    asked = subject.annotations
    is_annotated = asked.level or asked.partition_size or asked.spread_level
    return bool(is_annotated) or policy.name in subject.policies.strict_placements


def is_independent(subject: Subject, policy: PlacementPolicy) -> bool:
    """Nobody asked for a gang, and nothing shows that its pods talk to each other."""
    workload, policies = subject.workload, subject.policies
    if workload.kind is not DEPLOYMENT and workload.kind is not JOB:
        return False
    if subject.annotations.opts_in or policy.name in policies.strict_placements:
        return False
    if subject.native_group.binds:
        return False
    role = workload.roles[0]
    if own_network_term(role, policies.levels) or not _may_start_in_part(subject, policy):
        return False
    # A claim that can't be read may be for any number of accelerators, and so may a `${VAR}`.
    is_known = not (role.claims.unknown_accelerators or role.unreadable)
    at_most_one = is_known and role.shape.accelerators + role.claims.shared_accelerators <= 1
    return (workload.kind is DEPLOYMENT or at_most_one) and not (
        role.spec.get("subdomain")
        or role.spec.get("hostNetwork")
        or role.shape.has_fabric
        or any(each.key in policies.levels.network_keys for each in role.shape.requirements())
    )
