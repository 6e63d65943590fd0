"""From the checks' findings to a verdict: modes, exceptions, and what was already so."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from webhook.admission.findings import Finding, Severity, error, in_mode
from webhook.admission.owners import checked_owner
from webhook.admission.subject import Subject
from webhook.admission.validate.misplaced import misplaced_settings
from webhook.admission.validate.partitions import partition_faults
from webhook.admission.validate.pins import named_domains, pin_faults
from webhook.admission.validate.quota import over_quota
from webhook.admission.validate.rules import broken_rules
from webhook.admission.validate.spread import network_spreads
from webhook.admission.validate.tiers import trespasses
from webhook.policy.match import Mode
from webhook.workloads.kinds.batch import CRON_JOB
from webhook.workloads.objects import Json
from webhook.workloads.workload import Kind, Workload

_TOO_COSTLY = "The policies' expressions cost more on it than one review may spend."
_GROWS = "It broke this rule already, so it may be edited and shrunk, but may not grow."


def request_faults(subject: Subject) -> list[Finding]:
    """A workload with one of these is not placed, even where it is let through."""
    obj = subject.request.object
    faults = [*subject.annotations.faults, *network_spreads(subject, obj)]
    if subject.annotations.settings:
        faults += (*partition_faults(subject), *pin_faults(subject))
    return faults


def validate(subject: Subject, stored: Json, found: Iterable[Finding]) -> list[Finding]:
    """`found` so far, and what the policies say of the object that would be stored."""
    if owner := checked_owner(subject.request, subject.policies.kinds):
        return _settled(subject, _violations_of_child(subject, stored, found, owner))
    return _settled(subject, _violations(subject, stored, found))


def _violations_of_child(
    subject: Subject, stored: Json, found: Iterable[Finding], owner: Kind
) -> list[Finding]:
    """Its owner was let in, so only rules for its own kind, which never saw the owner, deny it."""
    audit = subject.policy and subject.policy.spec.mode == "audit"
    findings = list(in_mode("audit" if audit else "warn", found))
    names = {owner.kind, f"{owner.kind}.{owner.group}"}
    for policy in subject.placements if owner is CRON_JOB else ():
        if policy.spec.match.kinds and names.isdisjoint(policy.spec.match.kinds):
            findings += broken_rules(subject, stored, policy)
    return findings


def _settled(subject: Subject, findings: list[Finding]) -> list[Finding]:
    if subject.request.old_object is not None and any(map(_denies, findings)):
        findings = list(_less_standing(subject, subject.request.old_object, findings))
    if subject.policies.exceptions:
        findings = [_excused(subject, each) for each in findings]
    return [
        found
        for found in dict.fromkeys((*findings, *subject.faults))
        if found.severity is not Severity.WARNING or found.rule not in subject.annotations.ignored
    ]


def refuse(subject: Subject, refusal: Finding, *, stands: bool) -> list[Finding]:
    """For a workload that is not checked at all, as strictly as anything would have been."""
    if stands:
        return [replace(refusal, severity=Severity.INFO)]
    return [_excused(subject, each) for each in in_mode(_strictest_mode(subject), [refusal])]


def _strictest_mode(subject: Subject) -> Mode:
    placements, tiers = subject.policies.placements, subject.policies.tiers
    # One whose `when` was cut short might have matched.
    checking = [p for p in placements if p in subject.placements or subject.budget.ran_out]
    modes = {p.spec.mode for p in subject.placements[:1]} | {tier.spec.mode for tier in tiers}
    modes.update(rule.mode or p.spec.mode for p in checking for rule in p.spec.rules)
    return "enforce" if "enforce" in modes else "warn" if "warn" in modes else "audit"


def _violations(subject: Subject, stored: Json, found: Iterable[Finding]) -> list[Finding]:
    findings: list[Finding] = []
    if subject.policy:
        advice = *named_domains(subject), *misplaced_settings(subject), *over_quota(subject, stored)
        findings += in_mode(subject.policy.spec.mode, (*found, *advice))
    for tier in subject.policies.tiers:
        findings += in_mode(tier.spec.mode, trespasses(subject, stored, tier))
    for policy in subject.placements:
        if policy.spec.rules:
            findings += broken_rules(subject, stored, policy)
    if subject.budget.ran_out:
        findings += in_mode(_strictest_mode(subject), [error("too-costly", _TOO_COSTLY)])
    return findings


def _less_standing(
    subject: Subject, old_object: Json, findings: list[Finding]
) -> Iterator[Finding]:
    """An update that adds no violation must pass, or finalizers could never be removed."""
    standing, grows = set[tuple[str, str]](), False
    if old := subject.policies.kinds.read(old_object):
        before = Subject(replace(subject.request, object=old_object), subject.context, old)
        standing.update(map(_identity, _violations(before, old_object, request_faults(before))))
        grows = any(map(int.__gt__, _size(subject.workload), _size(old)))
    for found in findings:
        if not (_denies(found) and _identity(found) in standing):
            yield found
        elif grows:
            yield replace(found, remedy=f"{found.remedy} {_GROWS}".strip())
        else:
            yield replace(found, severity=Severity.INFO)


def _size(workload: Workload) -> tuple[int, int]:
    """Its pods, and their accelerators."""
    pods = [(workload.gangs * role.count, role.shape.accelerators) for role in workload.roles]
    return sum(count for count, _ in pods), sum(count * each for count, each in pods)


def _identity(found: Finding) -> tuple[str, str]:
    return found.rule, found.message


def _denies(found: Finding) -> bool:
    return found.severity is Severity.ERROR


def _excused(subject: Subject, found: Finding) -> Finding:
    is_harmless = found.severity is Severity.INFO and not found.would_deny
    for exception in () if is_harmless else subject.policies.exceptions:
        spec = exception.spec
        if spec.rule != found.rule or not subject.matches(spec.match, exception.name):
            continue
        if subject.context.clock() < spec.expires.timestamp():
            note = f"Excepted by {exception.name} until {spec.expires:%Y-%m-%d}: {spec.reason}"
            return replace(found, severity=Severity.INFO, remedy=note, would_deny=False)
        note = f"The exception {exception.name} ran out on {spec.expires:%Y-%m-%d}."
        found = replace(found, remedy=f"{found.remedy} {note}".strip())
    return found
