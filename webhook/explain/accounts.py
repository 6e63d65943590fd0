"""The whole account of one workload, whether it is a manifest or is stored in a cluster."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from webhook import keys
from webhook.admission.context import Context
from webhook.admission.decide import decide
from webhook.admission.findings import Finding, Severity
from webhook.admission.gangs import is_only_hinted, placed_roles
from webhook.admission.owners import was_placed_above
from webhook.admission.plan.model import Colocation
from webhook.admission.plan.workload import plan_workload
from webhook.admission.request import Request
from webhook.admission.runtimes import with_runtime
from webhook.admission.subject import Subject
from webhook.admission.update.undo import without_edits
from webhook.backends.choice import named_backend
from webhook.capacity.fleet import Fleet
from webhook.explain.choices import domain_choice, gang_spec_of, level_choice, why_no_gang
from webhook.explain.in_the_way import Instance, in_the_fleet, in_the_namespace
from webhook.explain.model import Event, Explanation, GangReport, InTheWay, Remark, RoleSummary
from webhook.explain.pods import gang_reports, own_gangs, state_of
from webhook.explain.state import condition_of, state_of_workload
from webhook.manifests.defaults import as_received
from webhook.manifests.dry_run import take_in
from webhook.manifests.templates import allowing_placeholders
from webhook.policy.policy_set import PolicySet
from webhook.scheduler.gang.record import key_of
from webhook.scheduler.status import Gang, Status
from webhook.views.gangs import GangPods
from webhook.workloads.objects import Json, dig, labels
from webhook.workloads.workload import Workload

_EVENTS_SHOWN = 5
_GATED = "SchedulingGated"
_REASONS_TO_STAY_OUT = ("left-alone", "no-topology", "backend")


@dataclass(slots=True)
class Evidence:
    """What was read of a cluster, about one workload."""

    workload: Workload
    namespace: Json | None = None
    pods: list[Json] = field(default_factory=list)  # its own, finished ones too
    events: list[Json] = field(default_factory=list)
    fleet: Fleet | None = None  # for this account alone, which takes the workload's pods out of it
    gang_pods: GangPods | None = None  # which has seen the fleet's pods
    neighbours: list[Json] = field(default_factory=list)  # its namespace's pods, failing the fleet
    gangs: dict[str, Gang] | None = None  # with its label, by name; None if they can't be read
    integrations: list[Json] = field(default_factory=list)  # Kueue's queues, and runtimes
    reasons: list[str] = field(default_factory=list)  # its backend's, for a wait
    notes: list[str] = field(default_factory=list)


def explain_manifest(workload: Workload, namespace: str, context: Context) -> Explanation:
    """What admission would do, were the workload created now."""
    kind, request = workload.kind, Request(as_received(workload.object, namespace), namespace)
    decision = decide(request, context)
    findings = list(allowing_placeholders(decision.findings, workload.object))
    written = without_edits(kind.read(kind, with_runtime(request, context)))
    subject = Subject(request, context, written)
    placed = kind.read(kind, decision.object)
    account = Explanation(kind.kind, namespace, workload.name, "admitted")
    if any(found.severity is Severity.ERROR for found in findings):
        account.state = "denied"
    elif was_placed_above(workload, context.policies.kinds):
        account.state, account.why = (
            "left-alone",
            ["Its owner places it. Explain the owner instead."],
        )
    elif keys.GANG_SIZE in placed.annotations:
        _describe_gang(account, subject, placed, plan_workload(subject).colocation)
        if not (context.fleet or account.backend):
            account.backend = None
    else:
        account.state = "left-alone"
        account.why = _why_left_alone(subject, findings) or ["Its nodes have no network topology."]
    _add_findings(account, findings)
    return account


def explain_evidence(evidence: Evidence, policies: PolicySet) -> Explanation:
    context = Context(policies, evidence.fleet)
    take_in(context, [*filter(None, [evidence.namespace]), *evidence.integrations], "")
    return explain_stored(evidence, context)


def explain_stored(evidence: Evidence, context: Context) -> Explanation:
    placed, fleet = evidence.workload, evidence.fleet
    namespace = placed.object["metadata"]["namespace"]
    written = without_edits(placed)
    subject = Subject(Request(written.object, namespace), context, written)
    account = Explanation(placed.kind.kind, namespace, placed.name, "left-alone")
    account.events, account.notes = _events(evidence.events), list(evidence.notes)
    if keys.GANG_SIZE not in placed.annotations:
        account.why = _why_left_alone(subject, decide(subject.request, context).findings)
        account.why = [*(account.why or _why_unseen(subject, evidence)), *evidence.reasons]
        return account
    policy = placed.annotations.get(keys.POLICY)
    has_policy = subject.policy is not None and subject.policy.name == policy
    if not has_policy:
        account.notes.append(f"To see why the policy {policy!r} chose this, give --policies.")
    gangs = own_gangs(placed, evidence.pods, evidence.gangs or {})
    in_the_way = _in_the_way(evidence, gangs.values(), context)
    seen = evidence.gang_pods
    moves = seen.adviser.advise(fleet, gangs.values()) if fleet and seen else {}
    if fleet:
        for pod in evidence.pods:
            fleet.pods.remove(pod["metadata"]["uid"])
    plan = plan_workload(subject).colocation if fleet and has_policy else None
    status = _newest(gangs.values())
    _describe_gang(account, subject, placed, plan, status, _settled_key(status, evidence.pods))
    _add_findings(account, (f for f in (plan.findings if plan else ()) if f.rule != "no-room"))
    ours = _events([event for event in evidence.events if _is_ours(event)])
    last_event = ours[-1].message if ours else ""
    account.gangs = gang_reports(placed, evidence.pods, gangs, fleet, last_event, in_the_way)
    for report in account.gangs:
        report.move = moves.get(key_of(gangs[report.status.name])) if report.status else None
    account.state, why = state_of_workload(placed, evidence.pods, gangs.values())
    account.condition, cause = condition_of(placed)
    account.why = cause if account.condition else why
    if evidence.reasons and account.state not in ("placed", "finished"):
        waits = " ".join(wait for gang in account.gangs for wait in gang.waits)
        new = [
            each for each in evidence.reasons if each.partition(": ")[2].rstrip(".") not in waits
        ]
        account.why = [*account.why, *new] if evidence.pods else new
    if evidence.gangs is not None and any(map(_awaits_its_gang, account.gangs)):
        account.notes.append(
            "It has no Gang yet. If none comes in seconds, check that closeranks is running."
        )
    return account


def _in_the_way(
    evidence: Evidence, gangs: Iterable[Gang], context: Context
) -> dict[Instance, InTheWay]:
    if fleet := evidence.fleet:
        limits = evidence.gang_pods.time_limits() if evidence.gang_pods else {}
        return in_the_fleet(evidence.workload, evidence.pods, gangs, fleet, limits, context)
    return in_the_namespace(gangs, evidence.neighbours, context.policies)


def _awaits_its_gang(report: GangReport) -> bool:
    return report.status is None and "gated" in report.pods


def _newest(gangs: Iterable[Gang]) -> Status | None:
    """The one that the workload's present spec speaks of. One that has not started is newest."""
    statuses = (gang.status for gang in gangs)
    return max(statuses, key=lambda s: (not s.start_time, s.start_time or 0), default=None)


def _settled_key(status: Status | None, pods: list[Json]) -> str | None:
    if status:
        return status.topology_key if status.start_time else None
    return "" if any(state_of(pod) != "gated" for pod in pods) else None


def _describe_gang(
    account: Explanation,
    subject: Subject,
    placed: Workload,
    plan: Colocation | None,
    status: Status | None = None,
    settled_key: str | None = None,
) -> None:
    backend = named_backend(placed)
    account.policy = placed.annotations.get(keys.POLICY, "")
    account.backend = "gate" if gang_spec_of(placed) else backend.title if backend else ""
    account.independent = is_only_hinted(placed) or bool(plan and plan.independent)
    account.roles = [RoleSummary(role.name, role.count, role.in_gang) for role in placed.roles]
    account.gang_size = sum(role.count for role in placed_roles(placed))
    account.level = level_choice(subject, placed, plan, settled_key)
    if account.level and account.level.strength != "delegated":
        account.domain = domain_choice(subject, placed, plan, status, account.level.key)


def _why_left_alone(subject: Subject, findings: Iterable[Finding]) -> list[str]:
    if reason := why_no_gang(subject):
        return [reason]
    return [found.text for found in findings if found.rule in _REASONS_TO_STAY_OUT]


def _why_unseen(subject: Subject, evidence: Evidence) -> list[str]:
    """For a stored workload that the policies take for a gang."""
    if evidence.namespace and labels(evidence.namespace).get(keys.ENABLED) != "true":
        return [f"Its namespace lacks the label {keys.ENABLED}=true, so admission may not see it."]
    plan = plan_workload(subject).colocation
    if plan and not plan.key:
        return ["Its nodes have no network topology."]
    remedy = "Restart its rollout" if subject.workload.kind.template == "rolled" else "Recreate it"
    return [
        "It would be a gang today. When it was admitted it was smaller, or closeranks was down or "
        f"had other policies. {remedy} to have it placed."
    ]


def _is_ours(event: Json) -> bool:
    return bool(dig(event, "source", "component") == "closeranks")


def _events(events: list[Json]) -> list[Event]:
    """Ours, and other controllers' warnings, which tell of pods that couldn't be created."""
    found = [
        Event(
            event.get("lastTimestamp") or event["metadata"]["creationTimestamp"],
            event.get("reason", ""),
            event.get("message", ""),
        )
        for event in events
        # Kubeflow's operators report each pod at our gate as an error.
        if _is_ours(event) or (event.get("type") == "Warning" and event.get("reason") != _GATED)
    ]
    return sorted(found, key=lambda event: event.time)[-_EVENTS_SHOWN:]


def _add_findings(account: Explanation, findings: Iterable[Finding]) -> None:
    said = {*account.why, *(account.level.why if account.level else ())}
    account.findings = [
        Remark(found.rule, found.severity.value, found.text)
        for found in findings
        if found.rule != "placed" and found.text not in said
    ]
