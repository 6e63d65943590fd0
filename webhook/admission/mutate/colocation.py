"""The affinity that keeps a gang together, and its domain. Both work without closeranks."""

from webhook import keys
from webhook.admission.gangs import own_network_term
from webhook.admission.plan.model import GangPlan
from webhook.admission.subject import Subject
from webhook.workloads.affinity import NODE_PREFERENCES, terms_path
from webhook.workloads.draft import Draft
from webhook.workloads.journal import Edit, Editor, rewrite_edits
from webhook.workloads.objects import Json

_WEIGHT = 100
REQUIRED_PEERS = terms_path("podAffinity", required=True)
PREFERRED_PEERS = terms_path("podAffinity", required=False)


def add_affinity(subject: Subject, gang: GangPlan, editor: Editor) -> None:
    workload, key, required_key = (
        subject.workload,
        gang.colocation.key,
        gang.colocation.required_key,
    )
    if subject.native_group.key or subject.unseen_group:
        required_key = ""  # with required podAffinity, kube-scheduler may miss a group's placement
    peers: Json = {"labelSelector": {"matchLabels": {keys.GANG: workload.gang_label}}}
    if instance := workload.kind.instance_labels:
        peers["matchLabelKeys"] = instance
    preference = {"matchExpressions": [each.expression() for each in gang.preferred_nodes]}
    for role in gang.roles:
        if not own_network_term(role, subject.policies.levels):
            if required_key:
                editor.add(role, REQUIRED_PEERS, {**peers, "topologyKey": required_key})
            if required_key != key:
                editor.add(role, PREFERRED_PEERS, _preferred({**peers, "topologyKey": key}))
        for requirement in gang.required_nodes:
            editor.require(role, requirement)
        if gang.preferred_nodes:
            editor.add(role, NODE_PREFERENCES, {"weight": _WEIGHT, "preference": preference})


def correct_key(gang: GangPlan, editor: Editor, wrong: str, right: str) -> None:
    for role in gang.roles:
        for term in role.terms.affinity:
            if term.key == wrong:
                editor.set(role, (*term.path, "topologyKey"), right)


def prefer_our_affinity(pod: Draft) -> None:
    """Turns the required term that the pod's journal calls ours into a preferred one."""

    def as_preferred(edit: Edit) -> Edit:
        is_required = edit.op == "add" and edit.path == REQUIRED_PEERS
        return Edit("add", _preferred(edit.value), PREFERRED_PEERS) if is_required else edit

    rewrite_edits(pod, as_preferred)


def _preferred(term: Json) -> Json:
    return {"weight": _WEIGHT, "podAffinityTerm": term}
