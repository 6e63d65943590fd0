"""What enforcing would change for a workload, and whether its pods run scattered today."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from webhook import keys
from webhook.admission.findings import Finding, info, warning
from webhook.admission.gating import stored_spec
from webhook.admission.plan.model import Plan
from webhook.admission.plan.requested_spec import is_independent
from webhook.admission.room import open_room
from webhook.admission.subject import Subject
from webhook.admission.validate.gang import gang_summary
from webhook.capacity.arrays import Ids
from webhook.capacity.fleet import Fleet
from webhook.capacity.records import PodTraits
from webhook.capacity.summary import bottom_domains
from webhook.fit.search import find
from webhook.workloads.kinds.apps import DEPLOYMENT
from webhook.workloads.objects import dig
from webhook.workloads.workload import Workload

OUTCOMES = {"would-be-gang": "gang", "would-wait": "wait", "would-be-denied": "denied"}


def would_be_placed(subject: Subject, plan: Plan) -> Iterator[Finding]:
    if (gang := plan.gang) is None or gang.colocation.independent:
        return
    summary = gang_summary(subject, gang)
    yield info("would-be-gang", f"It would be {summary[0].lower()}{summary[1:]}")
    fleet, request, spec = subject.context.fresh_fleet, gang.colocation.topology_request, gang.spec
    if fleet is None or spec is None or spec.start_when_full:
        return
    room = open_room(subject, fleet)
    room = room._replace(snapshot=room.snapshot.without(_own_pods(subject, fleet)))
    if request is None:
        yield info("would-wait", "It would wait while nodes are asked for.")
    elif not (subject.workload.idle or find(room.snapshot, request)):
        yield info("would-wait", f"It would wait: it {room.shortfall(request)}.")


def would_be_denied(findings: list[Finding]) -> Iterator[Finding]:
    if rules := sorted({each.rule for each in findings if each.would_deny}):
        yield info("would-be-denied", f"It would be denied by {', '.join(rules)}.")


def outdated_term(subject: Subject, stored: Workload) -> Iterator[Finding]:
    """Earlier releases gave independent workloads a required term, and no upgrade rolls one."""
    role, policy = stored.roles[0] if stored.roles else None, subject.policy
    if role is None or policy is None or not role.in_gang:
        return
    spec = stored_spec(role.template)
    if not ((spec and spec.independent) or is_independent(subject, policy)):
        return
    for term in role.terms.affinity:
        if term.required and any(each.key == keys.GANG for each in term.selector or ()):
            message = (
                "Its pods are independent, but its template still has the required podAffinity "
                "that closeranks once added. While closeranks is down or removed, new pods can "
                "run in one domain only."
            )
            remedy = None if stored.kind is DEPLOYMENT else "Its next run won't have the term."
            yield warning("outdated-term", message, (*role.path, *term.path), remedy)


def scattered(subject: Subject) -> Iterator[Finding]:
    fleet, run_label = subject.context.fresh_fleet, subject.workload.kind.run_label
    if fleet is None or not subject.gang or not len(rows := _own_pods(subject, fleet)):
        return
    domains, by_run = bottom_domains(fleet), defaultdict(set)
    for row in rows.tolist():
        traits, domain = fleet.pods.traits(row), domains.item(fleet.pods.slots.item(row))
        if traits.footprint.accelerators and domain >= 0:
            by_run[dict(traits.labels).get(run_label)].add(domain)
    widest = max(by_run.values(), key=len, default=set())
    if len(widest) > 1 and (level := fleet.layout().domain(min(widest)).level):
        yield info("scattered", f"Its pods run in {len(widest)} {level.name} domains.")


def _own_pods(subject: Subject, fleet: Fleet) -> Ids:
    workload = subject.workload
    if not (uid := dig(workload.object, "metadata", "uid")) or subject.is_new:
        return np.zeros(0, np.intp)
    named = {(key, workload.name) for key in workload.kind.name_labels}

    def is_own(pod: PodTraits) -> bool:
        if pod.owner and workload.kind is DEPLOYMENT:
            return (
                pod.owner[1] == "ReplicaSet" and pod.owner.name.rpartition("-")[0] == workload.name
            )
        return bool(pod.owner and (pod.owner.uid == uid or not named.isdisjoint(pod.labels)))

    return fleet.pods.matching(subject.namespace.__eq__, is_own)
