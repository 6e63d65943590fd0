"""The one decision function, behind the webhook, `mutate`, `lint` and `test`."""

import math

from msgspec.structs import replace

from webhook import keys
from webhook.admission.annotations import DECISION
from webhook.admission.audit import OUTCOMES, scattered, would_be_denied, would_be_placed
from webhook.admission.context import Context
from webhook.admission.findings import Finding, Severity
from webhook.admission.limits import read_within_limits
from webhook.admission.mutate.workload import mutate
from webhook.admission.owners import checked_owner, was_placed_above
from webhook.admission.plan.model import GangPlan
from webhook.admission.plan.workload import plan_workload
from webhook.admission.request import Decision, Request
from webhook.admission.requeued import guarding_requeued
from webhook.admission.runtimes import reading_runtimes
from webhook.admission.scaling import as_update
from webhook.admission.subject import Subject
from webhook.admission.update.digest import still_holds
from webhook.admission.update.new_roles import with_new_roles_placed
from webhook.admission.update.restore import is_rolling, restored, with_fixed_fields
from webhook.admission.update.undo import without_edits, without_stray_gates
from webhook.admission.validate.gang import gang_findings
from webhook.admission.validate.not_rolled import not_rolled
from webhook.admission.validate.verdict import refuse, request_faults, validate
from webhook.workloads.kinds.batch import CRON_JOB
from webhook.workloads.kinds.pods import POD
from webhook.workloads.objects import Json, annotations
from webhook.workloads.workload import Workload

_LONGEST_AUDIT_VALUE = 317  # a label key. Anything longer isn't ours.
_AUDITED = [(key, key.removeprefix(keys.PREFIX)) for key in DECISION]


@guarding_requeued
@reading_runtimes
def decide(request: Request, context: Context) -> Decision:
    """The object as it should be stored, and what there is to say about it."""
    kinds = context.policies.kinds
    if (kind := kinds.of(request.object)) is None:
        return Decision(request.object)
    workload, refusal = read_within_limits(kind, request.object, request.most_bytes)
    if refusal:
        return _refuse(request, context, workload, refusal)
    old = kinds.read(request.old_object) if request.old_object else None
    if was_placed_above(workload, kinds) or (old and workload.kind is POD):
        return review(request, context)
    if old and not is_rolling(kept := restored(workload, old), old):
        return _keep(request, context, with_new_roles_placed(request, context, kept, old), old)
    return _decide_anew(request, context, workload, old)


@reading_runtimes
def review(request: Request, context: Context) -> Decision:
    """The verdict alone, on an object that is about to be stored as it is, or already has been."""
    if request.scale_of:
        update = as_update(request, context)
        return Decision(request.object, tuple(review(update, context).denials) if update else ())
    kinds = context.policies.kinds
    owner = checked_owner(request, kinds)
    if owner not in (None, CRON_JOB) or (kind := kinds.of(request.object)) is None:
        return Decision(request.object)
    workload, refusal = read_within_limits(kind, request.object, request.most_bytes)
    if refusal:
        return _refuse(request, context, workload, refusal)
    subject = Subject(request, context, workload)
    return _decision(request.object, validate(subject, request.object, request_faults(subject)))


def _refuse(request: Request, context: Context, workload: Workload, refusal: Finding) -> Decision:
    old = request.old_object
    stands = old is not None and read_within_limits(workload.kind, old)[1] == refusal
    return _decision(
        request.object, refuse(Subject(request, context, workload), refusal, stands=stands)
    )


def _keep(request: Request, context: Context, workload: Workload, old: Workload) -> Decision:
    stored = request.object if workload.object == request.object else workload.object
    if checked_owner(request, context.policies.kinds):
        return Decision(stored)
    subject = Subject(request, context, workload)
    found = (*request_faults(subject), *not_rolled(subject, old))
    findings = validate(subject, stored, found)
    if subject.policy and subject.policy.spec.mode == "audit":
        findings += scattered(subject)
    return _decision(stored, findings)


def _decide_anew(
    request: Request, context: Context, sent: Workload, old: Workload | None
) -> Decision:
    """Read, plan, mutate, validate."""
    subject = Subject(request, context, without_edits(sent, old))
    faults = request_faults(subject)
    had_edits = subject.workload is not sent
    is_decided = had_edits and old is None and still_holds(subject, sent)

    plan = plan_workload(subject, place=Severity.ERROR not in [f.severity for f in faults])

    mutated, unwritten = mutate(subject, plan)
    if old:
        mutated = with_fixed_fields(mutated, request.object, old)
    stored = without_stray_gates(request.object if is_decided else mutated, sent)
    stored = request.object if stored == request.object else stored

    found = [*faults, *plan.findings, *unwritten, *gang_findings(subject, plan)]
    findings = validate(subject, stored, _unchanged(found) if is_decided else found)
    if plan.audit_only:
        findings += (*would_be_placed(subject, plan), *scattered(subject))
    if (had_edits or subject.annotations.pin) and not subject.budget.ran_out:
        # A journal can be forged, and our own edits can leave a pin too little room.
        denials = review(replace(request, object=stored, most_bytes=math.inf), context).denials
        said = {(each.rule, each.message) for each in findings}
        findings += [each for each in denials if (each.rule, each.message) not in said]
    decision = _decision(stored, findings)
    if decision.denials:
        return Decision(request.object, tuple(_unchanged(findings)))
    if plan.gang and not (plan.audit_only or is_decided or stored is request.object):
        _note_pick(subject, plan.gang)
    return decision


def _unchanged(findings: list[Finding]) -> list[Finding]:
    return [found for found in findings if not found.is_change]


def _note_pick(subject: Subject, gang: GangPlan) -> None:
    context, request = subject.context, gang.colocation.topology_request
    if subject.request.dry_run or subject.workload.idle:
        return
    if context.fleet and context.picks and gang.domain and request:
        if subject.is_unique:
            context.picks.forget(subject.gang_id)
        context.picks.note(subject.gang_id, context.fleet, request, gang.domain, context.clock())


def _decision(stored: Json, findings: list[Finding]) -> Decision:
    notes = annotations(stored)
    audit = {name: str(notes[key])[:_LONGEST_AUDIT_VALUE] for key, name in _AUDITED if key in notes}
    if all(found.is_change for found in findings):
        return Decision(stored, tuple(findings), audit)
    findings = [*findings, *would_be_denied(findings)]
    previews = {f.rule: f.message for f in findings if f.rule in OUTCOMES or f.rule == "scattered"}
    if rules := sorted({f.rule for f in findings if not f.is_change} - previews.keys()):
        audit["findings"] = ",".join(rules)
    audit |= previews
    return Decision(stored, tuple(findings), audit)
