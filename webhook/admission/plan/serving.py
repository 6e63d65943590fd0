"""Serving replicas keep apart, so that one failure takes few of them."""

import math
from collections.abc import Iterator

import numpy as np

from webhook import keys
from webhook.admission.findings import Finding, warning
from webhook.admission.gangs import working_roles
from webhook.admission.plan.model import Plan
from webhook.admission.subject import Subject
from webhook.policy.placement import PlacementPolicy
from webhook.wording import counted
from webhook.workloads.affinity import SPREADS, terms_path
from webhook.workloads.kinds.trainer import TRAIN_JOB
from webhook.workloads.shape import PodShape
from webhook.workloads.workload import Role


def most_per_node(subject: Subject) -> int:
    """Of a service's replicas, so that one node's failure leaves it up. 0 for any other work."""
    workload = subject.workload
    replicas = sum(role.count for role in working_roles(workload)) * workload.gangs
    is_a_service = workload.kind.endless or subject.annotations.serving
    return math.ceil(replicas / 2) if is_a_service and replicas > 1 else 0


def one_per_node(
    subject: Subject, policy: PlacementPolicy, serving: tuple[Role, ...]
) -> tuple[Role, ...]:
    # A node each would leave gangs no whole one, so replicas with accelerators are packed.
    if policy.spec.single_pods != "ignore" and not subject.gang:
        serving = tuple(role for role in serving if not role.shape.accelerators)
    return tuple(r for r in serving if all(t.key != keys.HOSTNAME for t in r.terms.anti_affinity))


def across_zones(subject: Subject, serving: tuple[Role, ...]) -> tuple[Role, ...]:
    # A gang lies in one zone, and the scheduler spreads its groups. A runtime patch takes none.
    if not serving or subject.gang or subject.workload.kind is TRAIN_JOB:
        return ()
    return tuple(r for r in serving if all(t.key != keys.ZONE for t in r.terms.spreads))


def unmet_spreads(subject: Subject, plan: Plan, role: Role, shape: PodShape) -> Iterator[Finding]:
    """Of the role's own terms, and of those that the plan adds."""
    fleet, replicas = subject.context.fleet, role.count * subject.workload.gangs
    if fleet is None or replicas < 2:
        return
    nodes = np.flatnonzero(fleet.room(shape).could)
    required = [term for term in role.terms.anti_affinity if term.required]
    apart = [t.path for t in required if t.key == keys.HOSTNAME and role.is_selected_by(t)]
    if role in plan.one_per_node:
        apart.append((*terms_path("podAntiAffinity", required=True), len(required)))
    for path in apart if len(nodes) < replicas else ():
        able = f"only {counted(len(nodes), 'node')}" if len(nodes) else "no node"
        message = f"Its {replicas} replicas need a node each, but {able} can run them."
        remedy = "Add nodes, or lower the replicas."
        yield warning("serving-spread", message, (*role.path, *path), remedy)
    # A spread over one zone blocks nothing, so an ordinary application isn't told of it.
    if not (subject.annotations.serving or subject.tiers):
        return
    spreads = [term.path for term in role.terms.spreads if term.key == keys.ZONE]
    if role in plan.across_zones:
        spreads.append((*SPREADS, len(role.terms.spreads)))
    column = fleet.table.labels.columns.get(keys.ZONE)
    zones = int(np.count_nonzero(np.unique(column.ids[nodes]))) if column else 0
    for path in spreads if zones < 2 and len(nodes) else ():
        message = f"It spreads over zones, but its nodes are in {counted(zones, 'zone')}."
        yield warning("serving-spread", message, (*role.path, *path), "Add a zone.")
