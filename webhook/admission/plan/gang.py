"""All that a gang gets: who starts it, its affinity and domain, and the scheduler's spec."""

from functools import partial

from msgspec.structs import replace

from webhook import keys
from webhook.admission.findings import Finding, ignored, info, warning
from webhook.admission.native import why_not_ours
from webhook.admission.plan.backend import choose_backend
from webhook.admission.plan.colocation import plan_colocation
from webhook.admission.plan.level import LevelResolver
from webhook.admission.plan.model import Colocation, GangPlan
from webhook.admission.plan.regroup import why_no_evictions
from webhook.admission.plan.requested_spec import binding_term, own_term, requested_spec
from webhook.admission.subject import Subject
from webhook.backends.choice import exclusive_placement
from webhook.capacity.layout import Domain
from webhook.fit.cliques import in_one_clique
from webhook.fit.gang_spec import GangSpec
from webhook.fit.search import selecting
from webhook.policy.placement import PlacementPolicy
from webhook.topology.levels import BOTTOM
from webhook.workloads.kinds.pods import POD
from webhook.workloads.objects import dig, sequence
from webhook.workloads.selectors import Requirement
from webhook.workloads.workload import Role


def plan_gang(
    subject: Subject, policy: PlacementPolicy, roles: list[Role], findings: list[Finding]
) -> tuple[Colocation, GangPlan | None]:
    """Adds what it has to say to `findings`."""
    workload, annotations = subject.workload, subject.annotations
    if annotation := exclusive_placement(workload):
        findings.append(info("left-alone", f"Its operator places it, by {annotation}."))
        return Colocation(), None
    if why := why_not_ours(subject, roles) or _lacks_its_key(subject):
        findings.append(info("left-alone", f"kube-scheduler places it: {why}."))
        return Colocation(), None
    if name := subject.unseen_group:
        message = f"Its PodGroup {name[:253]!r} has not been seen. It is read when its pods wait."
        findings.append(info("assumed", message))
    backend, notes, stay_out = choose_backend(subject, policy.spec.gang, roles)
    findings += notes
    if stay_out:
        return Colocation(), None

    own = binding_term(subject, own_term(roles, subject.policies.levels))
    requested = requested_spec(subject, policy, roles, own)
    resolver = LevelResolver(subject, roles, requested, own)
    if (fleet := subject.context.fleet) and not (backend and backend.has_topology):
        requested = in_one_clique(fleet, requested, partial(resolver.request, BOTTOM, BOTTOM))
        if requested is not resolver.spec:
            resolver = LevelResolver(subject, roles, requested, own)
    if backend and backend.states_level(workload):
        reason = f"it already gives {backend.title} a level"
        findings += ignored(annotations.settings, reason, keys.LEVEL, keys.PARTITION_SIZE)
        colocation = Colocation()
    else:
        colocation = plan_colocation(resolver, backend)
        findings += colocation.findings
    if not (colocation.key or backend):
        return colocation, None

    # Each of several replicas gets its own domain, when it is released.
    domain = colocation.domain if workload.gangs == 1 else None
    domain = domain and domain.up_to(domain.pool.depth_of(colocation.key) or 0)
    pin = "none" if annotations.pin else policy.spec.domain.pin
    if domain and pin == "required" and (why := _why_no_required_domain(subject, roles)):
        findings.append(warning("unchecked-pin", f"The domain is only preferred: {why}.", (), ""))
        pin = "preferred"
    required, preferred = _node_affinity(subject, colocation, domain, pin)
    is_delegated = backend is not None and backend.has_topology
    is_gated = colocation.can_be_gated and not is_delegated and policy.spec.gang.backend != "none"
    return colocation, GangPlan(
        policy,
        roles,
        backend,
        colocation,
        has_affinity=bool(colocation.key) and not is_delegated,
        domain=domain,
        required_nodes=required,
        preferred_nodes=preferred,
        spec=_stored_spec(subject, roles, requested, colocation) if is_gated else None,
    )


def _lacks_its_key(subject: Subject) -> str | None:
    """No other level may stand in for a native group's."""
    fleet, key = subject.context.fresh_fleet, subject.native_group.key
    return (
        f"no node has its group's key, {key}"
        if fleet and key and not fleet.has_label(key)
        else None
    )


def _node_affinity(
    subject: Subject, colocation: Colocation, domain: Domain | None, pin: str
) -> tuple[list[Requirement], list[Requirement]]:
    """What is required and what is preferred, to keep the pods in `domain`."""
    fleet, request = subject.context.fleet, colocation.topology_request
    if not (fleet and request and domain) or pin == "none":
        return [], []
    if pin == "preferred":
        return [], selecting(fleet, request, domain)
    # It must leave room for widening.
    bound = domain.up_to(domain.pool.depth_of(colocation.required_key or colocation.key) or 0)
    preferred = [] if bound == domain else selecting(fleet, request, domain)
    return selecting(fleet, request, bound), preferred


def _why_no_required_domain(subject: Subject, roles: list[Role]) -> str | None:
    if subject.workload.kind is POD:
        return "each Pod of a group is admitted on its own"
    volumes = (volume for role in roles for volume in sequence(role.spec, "volumes"))
    claims = any(dig(v, "persistentVolumeClaim") or dig(v, "ephemeral") for v in volumes)
    if claims or dig(subject.workload.object, "spec", "volumeClaimTemplates"):
        return "its volumes may be in another zone, and are read only when its pods are released"
    for role in roles:
        if role.spec.get("runtimeClassName"):
            return "its RuntimeClass may select other nodes, and shows only in its pods"
        if any(term.required and not role.is_selected_by(term) for term in role.terms.parting):
            return "it keeps apart from other pods, which are counted only when it is released"
    return None


def _stored_spec(
    subject: Subject, roles: list[Role], requested: GangSpec, colocation: Colocation
) -> GangSpec:
    """The requested one, with a label key for each level."""
    key, required_key = colocation.key, colocation.required_key
    partition_key = colocation.key_of(requested.partition_level) if requested.partition_size else ""
    by_role = (partition_key or key) if subject.annotations.serving else ""
    return replace(
        requested,
        level=key,
        widen_to=None if required_key == key else required_key,
        widen_after=requested.widen_after if required_key not in ("", key) else 0,
        regroup=requested.regroup and not why_no_evictions(subject.workload, roles),
        partition_size=requested.partition_size if partition_key else 0,
        partition_level=partition_key,
        spread_level=_spread_key(subject, colocation) or by_role,
    )


def _spread_key(subject: Subject, colocation: Colocation) -> str:
    if not (level := subject.annotations.spread_level):
        return ""
    everywhere = (each for h in subject.policies.levels.hierarchies for each in h.levels)
    named = (each.key for each in everywhere if level in (each.name, each.key))
    return colocation.key_of(level) or next(named, "")
