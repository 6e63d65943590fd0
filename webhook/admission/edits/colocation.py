"""The affinity that keeps a gang together, and its domain. Both work without closeranks."""

from collections.abc import Iterator
from itertools import product

from webhook import keys
from webhook.admission.findings import Finding, warning
from webhook.admission.gangs import own_network_term
from webhook.admission.plan import Plan
from webhook.admission.subject import Subject
from webhook.fit.search import selecting
from webhook.workloads.affinity import NODE_PREFERENCES, terms_path
from webhook.workloads.journal import Editor
from webhook.workloads.kinds.pods import POD
from webhook.workloads.objects import Json, dig, sequence
from webhook.workloads.workload import Role

WEIGHT = 100


def add_affinity(subject: Subject, editor: Editor, roles: list[Role], plan: Plan) -> None:
    workload = subject.workload
    peers: Json = {"labelSelector": {"matchLabels": {keys.GANG: workload.gang_label}}}
    if instance := workload.kind.instance_labels:
        peers["matchLabelKeys"] = instance
    for role in roles:
        if own_network_term(role, subject.policies.levels):
            continue
        if plan.required_key:
            term = {**peers, "topologyKey": plan.required_key}
            editor.add(role, terms_path("podAffinity", required=True), term)
        if plan.required_key != plan.key:
            term = {"weight": WEIGHT, "podAffinityTerm": {**peers, "topologyKey": plan.key}}
            editor.add(role, terms_path("podAffinity", required=False), term)


def correct_key(editor: Editor, roles: list[Role], plan: Plan) -> None:
    for role in roles:
        for term in role.terms.affinity:
            if term.key == plan.wrong_key:
                editor.set(role, (*term.path, "topologyKey"), plan.key)


def add_domain(
    subject: Subject, editor: Editor, roles: list[Role], plan: Plan, *, hard: bool
) -> Iterator[Finding]:
    fleet, demand, domain = subject.context.fleet, plan.demand, plan.domain
    if not (fleet and demand and domain):
        return
    if hard and (reason := _why_no_hard_pin(subject, roles)):
        yield warning("unchecked-pin", f"The domain is only preferred: {reason}.", remedy="")
        hard = False
    if hard:
        # It must leave room for widening.
        bound = domain.up_to(domain.pool.depth_of(plan.required_key or plan.key) or 0)
        for role, requirement in product(roles, selecting(fleet, demand, bound)):
            editor.require(role, requirement)
        if bound == domain:
            return
    preference = {"matchExpressions": [r.expression() for r in selecting(fleet, demand, domain)]}
    for role in roles:
        editor.add(role, NODE_PREFERENCES, {"weight": WEIGHT, "preference": preference})


def _why_no_hard_pin(subject: Subject, roles: list[Role]) -> str | None:
    if subject.workload.kind is POD:
        return "each Pod of a group is admitted on its own"
    claims = any(
        dig(v, "persistentVolumeClaim") for r in roles for v in sequence(r.spec, "volumes")
    )
    if claims or dig(subject.workload.object, "spec", "volumeClaimTemplates"):
        return "its volumes may be in another zone, and are read only when its pods are released"
    return None
