"""Domains that a workload names itself."""

import re
from collections.abc import Iterator

from webhook import keys
from webhook.admission.findings import Finding, error, warning
from webhook.admission.gangs import working_roles
from webhook.admission.plan.pin import pin_requirement
from webhook.admission.subject import Subject
from webhook.admission.update.undo import cleaned
from webhook.fit.diagnosis import shortfall
from webhook.fit.gang_spec import ANYWHERE
from webhook.fit.request import PodSet, TopologyRequest
from webhook.fit.search import find
from webhook.fit.snapshot import IdleSnapshot
from webhook.policy.catalogue import RULES
from webhook.topology.levels import BOTTOM
from webhook.workloads.affinity import NODE_TERMS
from webhook.workloads.objects import Json, Path, annotation_path, dig, mapping, sequence
from webhook.workloads.selectors import Requirement, Toleration, node_term

_NETWORK_NODE_ID = re.compile(r"nn-[0-9a-z]+")


def pin_faults(subject: Subject) -> Iterator[Finding]:
    pin, fleet = subject.annotations.pin, subject.context.fresh_fleet
    if not pin or subject.annotations.skip:
        return
    path = annotation_path(keys.PIN)
    if fleet is None:
        yield warning(
            "unchecked-pin",
            f"The pin {pin!r} is required, but was not checked against the nodes.",
            path,
        )
        return
    requirement = pin_requirement(subject, fleet)
    if requirement is None:
        yield error("invalid-pin", f"No node is in a domain named {pin!r}.", path)
        return
    # A tier's toleration is yet to be added.
    allowed = tuple(Toleration(t.taint.key, "Equal", *t.taint[1:]) for t in subject.tiers)
    pod_sets = tuple(
        PodSet(role.shape.requiring(requirement).tolerating(*allowed), pods)
        for role in working_roles(subject.workload)
        if (pods := role.count * subject.workload.gangs)
    )
    if pod_sets and not find(
        IdleSnapshot(fleet), TopologyRequest((pod_sets,), BOTTOM, ANYWHERE, BOTTOM)
    ):
        request = TopologyRequest((pod_sets,), requirement.key, requirement.key, requirement.key)
        why = shortfall(IdleSnapshot(fleet), request).replace("the largest", "this one")
        # The numbers stay out of the message, or scaling down would be a new violation.
        remedy = f"It {why}. {RULES['invalid-pin'].remedy}"
        yield error("invalid-pin", f"Domain {pin!r} can never hold this workload.", path, remedy)


def named_domains(subject: Subject) -> Iterator[Finding]:
    fleet, network_keys = subject.context.fresh_fleet, subject.policies.levels.network_keys
    for role in subject.workload.roles:
        if not role.shape.choices and network_keys.isdisjoint(mapping(role.spec, "nodeSelector")):
            continue
        for path, requirement in _required_labels(role.template):
            if requirement.key not in network_keys:
                continue
            where = (*role.path, *path)
            values = requirement.values
            if fleet and not any("$" in v or fleet.has_label(requirement.key, v) for v in values):
                yield warning(
                    "lost-domain", f"No node is in {' or '.join(map(repr, values))}.", where
                )
            ids = sorted(filter(_NETWORK_NODE_ID.fullmatch, values))
            if ids and any(requirement == r for _, r in _required_labels(cleaned(role.template))):
                for value in ids:
                    yield warning("hardcoded-domain", f"The id {value} is hardcoded.", where)


def _required_labels(template: Json) -> Iterator[tuple[Path, Requirement]]:
    for key, value in mapping(template, "spec", "nodeSelector").items():
        yield ("spec", "nodeSelector", key), Requirement(key, "In", (str(value),))
    if dig(template, "spec", "affinity"):
        for index, term in enumerate(sequence(template, *NODE_TERMS)):
            for position, requirement in enumerate(node_term(term)):
                if requirement.operator == "In":
                    yield (*NODE_TERMS, index, "matchExpressions", position), requirement
