"""A gang's level, its strength and its domain: the table in docs/placement.md."""

from collections.abc import Iterator

from webhook.admission.findings import Finding, error, warning
from webhook.admission.gangs import conflict, uncountable
from webhook.admission.native import native_term
from webhook.admission.plan.level import LevelResolver, ResolvedLevel, Weakness
from webhook.admission.plan.model import Colocation
from webhook.admission.plan.real_pods import real_pods_may_fit
from webhook.admission.room import open_room
from webhook.admission.subject import Subject
from webhook.backends.base import Backend
from webhook.capacity.fleet import Fleet
from webhook.fit.gang_spec import ANYWHERE
from webhook.fit.search import find
from webhook.topology.levels import BOTTOM, Level, depth_of
from webhook.wording import period

_LOOSEN = "Make that term preferred, or remove it and let closeranks add one."
_BROADEN = "Shrink the gang, or give its schedulingConstraints a broader key."
_SUPPLY = "Create it, or for a dry run, give it among the inputs."
_FOLLOW = "`closeranks queue` shows its turn."
_STALE = (
    "It gets no domain, as closeranks' view of the cluster is stale. Pods that are created "
    "before it is current again start one by one."
)


def plan_colocation(resolver: LevelResolver, backend: Backend | None) -> Colocation:
    subject, own = resolver.subject, resolver.own
    resolved, fleet = resolver.resolve(), subject.context.fleet
    if not resolved.levels:
        message = f"{', '.join(resolved.families)} nodes report no network topology."
        asked = subject.annotations.opts_in or own
        return Colocation(findings=(warning("no-topology", message),) if asked else ())

    key = resolved.levels[depth_of(resolved.level, resolved.levels) or 0].key
    corrected = (own.key, key) if own and resolved.corrected else None
    clash, uncounted = _obstacles(resolver)
    weakness = clash or resolved.weakness
    is_fixed = own is not None and own.required
    # What fits now is the business of a backend that picks the domain.
    placing = backend if backend and backend.has_topology else None
    doubt = resolved.weakness.reason if resolved.weakness and resolved.is_guess else ""
    if placing and placing.needs_known_level and weakness and doubt and not is_fixed:
        message = f"{placing.title} is given no level: {doubt}."
        found = warning("weakened-affinity", message, remedy=weakness.remedy)
        return Colocation(corrected=corrected, findings=(found,))

    if resolver.spec.independent and not placing:
        return _hint(resolver, resolved, key, is_countable=not (clash or uncounted))

    is_stale = fleet is not None and fleet.stale
    missing = _missing_claim(resolver)
    is_counted = not (clash or uncounted or missing or is_stale)
    findings = list(_level_findings(resolver, resolved, key, clash))
    provisions = bool(fleet and resolver.spec.provisioning) and not (clash or uncounted or placing)
    is_in_doubt = bool(weakness) and not (clash or uncounted or placing) and _may_yet_fit(resolver)
    if weakness and provisions:
        message = f"The gang will wait while nodes are asked for: {weakness.reason}."
        findings.append(warning("no-room", message, remedy=""))
    elif weakness and own and own == native_term(subject):
        message = f"kube-scheduler may leave its group Pending: {weakness.reason}."
        findings.append(warning("weakened-affinity", message, remedy=_BROADEN))
    elif weakness:
        findings.append(_weakened(weakness, is_fixed=is_fixed, is_gated=is_in_doubt))
    if not (clash or placing):
        if uncounted:
            message = f"It gets no domain, and its pods start one by one: {uncounted}."
            findings.append(warning("not-counted", message))
        elif is_stale:
            findings.append(warning("not-counted", _STALE))
        elif missing:
            findings.append(missing)
        elif fleet and resolved.request and resolved.domain is None:
            findings += _wait_findings(resolver, fleet, resolved.level)
    # Without a gate, its first pod would tie the rest to a domain that may be too small.
    only_preferred = (weakness and not is_fixed) or (uncounted and resolver.spec.level_is_default)
    widest = ANYWHERE if only_preferred else resolver.spec.widen_to
    # An index that has yet to be filled says nothing, and the scheduler will look again.
    may_fit = provisions or resolved.request or (fleet and is_stale and not fleet.table.slots)
    return Colocation(
        resolved.levels,
        key,
        required_key=_required_key(resolved.levels, key, widest),
        domain=resolved.domain if is_counted and not placing else None,
        topology_request=resolved.request if is_counted else None,
        can_be_gated=bool(may_fit or is_in_doubt) and not (clash or uncounted),
        family=resolved.families[0] if resolved.families else "",
        corrected=corrected,
        doubt=doubt,
        findings=tuple(findings),
    )


def _hint(
    resolver: LevelResolver, resolved: ResolvedLevel, key: str, *, is_countable: bool
) -> Colocation:
    """Nothing is required of independent pods, so there is no weaker outcome to warn of."""
    subject, missing = resolver.subject, _missing_claim(resolver)
    fleet = subject.context.fresh_fleet if is_countable and not missing else None
    findings = [missing] if missing else []
    if fleet and resolved.request and resolved.domain is None and _denies_when_full(subject):
        findings += _wait_findings(resolver, fleet, resolved.level)
    return Colocation(
        resolved.levels,
        key,
        domain=resolved.domain if fleet else None,
        topology_request=resolved.request if fleet else None,
        independent=True,
        family=resolved.families[0] if resolved.families else "",
        doubt=resolved.weakness.reason if resolved.weakness and resolved.is_guess else "",
        findings=tuple(findings),
    )


def _may_yet_fit(resolver: LevelResolver) -> bool:
    fleet = resolver.subject.context.fleet
    return fleet is not None and real_pods_may_fit(fleet, resolver.request(BOTTOM, BOTTOM))


def _missing_claim(resolver: LevelResolver) -> Finding | None:
    missing = next((role.claims.missing for role in resolver.roles if role.claims.missing), "")
    message = f"It gets no domain yet, and its pods can't run: {missing}."
    return warning("not-counted", message, remedy=_SUPPLY) if missing else None


def _denies_when_full(subject: Subject) -> bool:
    return subject.policy is not None and subject.policy.spec.domain.when_full == "deny"


def _obstacles(resolver: LevelResolver) -> tuple[Weakness | None, str | None]:
    """Of the first role that has either: what clashes with our affinity, or can't be counted."""
    levels, fleet = resolver.subject.policies.levels, resolver.subject.context.fleet
    for role in resolver.roles:
        if reason := conflict(role, levels):
            return Weakness(reason, "Remove that constraint."), None
        if (fleet or role.claims_devices) and (reason := uncountable(role, resolver.roles, levels)):
            return None, reason
    return None, None


def _required_key(levels: tuple[Level, ...], key: str, widest: str | None) -> str:
    if widest == ANYWHERE:
        return ANYWHERE
    depth = depth_of(widest, levels) if widest else None
    return levels[depth].key if depth is not None and depth < (depth_of(key, levels) or 0) else key


def _level_findings(
    resolver: LevelResolver, resolved: ResolvedLevel, key: str, clash: Weakness | None
) -> Iterator[Finding]:
    annotations, levels = resolver.subject.annotations, resolved.levels
    if resolved.corrected:
        asked = resolver.subject.policies.levels.name(resolver.spec.level)
        bottom = levels[depth_of(BOTTOM, levels) or 0]
        message = f"Its nodes have no {asked}, so {bottom.name} is used."
        remedy = None if resolver.own else "Ask for the level bottom."
        yield warning("corrected-key", message, remedy=remedy)
    # Without a broader level of its own, a gang in partitions is as narrow as it can be.
    if resolved.too_large and not clash and (annotations.level or not annotations.partition_size):
        name = levels[depth_of(key, levels) or 0].name
        yield warning("wider-level", f"It is widened to {name}: it {resolved.too_large}.")


def _weakened(weakness: Weakness, *, is_fixed: bool, is_gated: bool) -> Finding:
    if is_fixed:
        message = f"Its own required podAffinity may leave pods Pending: {weakness.reason}."
        return warning("weakened-affinity", message, remedy=_LOOSEN)
    message = f"The affinity is only preferred: {weakness.reason}."
    if is_gated:
        message += " If its pods turn out to fit, they still start as a gang."
    return warning("weakened-affinity", message, remedy=weakness.remedy)


def _wait_findings(resolver: LevelResolver, fleet: Fleet, level: str) -> Iterator[Finding]:
    subject, spec = resolver.subject, resolver.spec
    # On an update its own old pods are in the way, and will make room.
    if subject.workload.idle or subject.request.old_object is not None:
        return
    at_once = spec.widen_to is not None and not spec.widen_after
    request = resolver.request(level, (spec.widen_to or ANYWHERE) if at_once else level)
    room = open_room(subject, fleet)
    if at_once and (spec.start_when_full or find(room.snapshot, request)):
        return
    why = room.shortfall(request)
    # To deny a bare Pod whose fellows are in would leave those waiting for it.
    is_latecomer = subject.workload.group and subject.context.has_pods(subject.gang_id)
    if _denies_when_full(subject) and not is_latecomer:
        yield error("no-room", f"There is no room now: it {why}.")
        return
    # Whom it may stop is for the scheduler to say, which knows the priorities and the shares' use.
    has_priority = any(role.spec.get("priorityClassName") for role in resolver.roles)
    unless = ", unless it can preempt other work" if has_priority or subject.policies.shares else ""
    yield warning("no-room", f"The gang will wait{unless}: it {why}.", remedy=_FOLLOW)
    if path := subject.workload.deadline_path:
        deadline = period(subject.workload.deadline_seconds)
        message = f"Its {path[-1]} ({deadline}) counts the wait too, so it may fail unstarted."
        yield warning("deadline", message, path)
