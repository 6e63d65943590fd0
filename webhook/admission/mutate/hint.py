"""An independent workload's hint: its pods prefer each other's domain, and the one we picked.

It does without the gang label, which would make one victim of all its pods.
"""

from webhook import keys
from webhook.admission.mutate.colocation import PREFERRED_PEERS, REQUIRED_PEERS
from webhook.admission.plan.model import GangPlan
from webhook.admission.update.undo import remove_gang_marks
from webhook.workloads.affinity import NODE_PREFERENCES
from webhook.workloads.draft import Draft
from webhook.workloads.journal import Edit, Editor, Journal, rewrite_edits
from webhook.workloads.kinds.apps import DEPLOYMENT
from webhook.workloads.kinds.batch import JOB
from webhook.workloads.objects import Json, Path, annotation_path, dig, labels, mapping
from webhook.workloads.selectors import Requirement, Selector, label_selector, node_term
from webhook.workloads.workload import Workload

# kube-scheduler scales scores up to the best node's, so this is felt in full where it is alone,
# and yields to the owner's own preferences and to packing.
_WEIGHT = 1
_INSTANCE_LABELS = (DEPLOYMENT.revision_label, JOB.run_label)
_GANG_MARKS = (("metadata", "labels", keys.GANG), annotation_path(keys.PLACEMENT))


def add_hint(workload: Workload, gang: GangPlan, editor: Editor) -> None:
    [role] = gang.roles
    editor.add(role, PREFERRED_PEERS, _near(_peers(workload), gang.colocation.key))
    for requirement in gang.required_nodes:
        editor.require(role, requirement)
    if expressions := [each.expression() for each in gang.preferred_nodes]:
        preference = {"matchExpressions": expressions}
        editor.add(role, NODE_PREFERENCES, {"weight": _WEIGHT, "preference": preference})


def with_only_a_hint(pod: Json) -> Json:
    """A pod whose template was stored as a gang's, as it would be from a template of today."""
    instance = {key: value for key, value in labels(pod).items() if key in _INSTANCE_LABELS}
    peers = {"labelSelector": {"matchLabels": instance}}

    def as_hint(edit: Edit) -> Edit | None:
        if edit.path in (REQUIRED_PEERS, PREFERRED_PEERS):
            term = mapping(edit.value, "podAffinityTerm") or mapping(edit.value)
            key = str(term.get("topologyKey"))
            return Edit("add", _near(peers, key), PREFERRED_PEERS) if instance else None
        if edit.path == NODE_PREFERENCES:
            return Edit("add", mapping(edit.value) | {"weight": _WEIGHT}, edit.path)
        return None if edit.path in _GANG_MARKS else edit

    draft = Draft(pod)
    rewrite_edits(draft, as_hint)
    remove_gang_marks(draft, ())
    return draft.object


def hinted_nodes(pod: Json) -> Selector | None:
    """The domain that was picked for it: empty if none was, and None for a pod with no hint."""
    journal = None if keys.GANG in labels(pod) else Journal.read(pod)
    ours = {edit.path: edit.value for edit in journal.edits} if journal else {}
    if ours.keys().isdisjoint((PREFERRED_PEERS, NODE_PREFERENCES)):
        return None
    return node_term(dig(ours.get(NODE_PREFERENCES), "preference"))


def without_pod_preference(pod: Json) -> Json:
    return _without(pod, PREFERRED_PEERS)


def without_preferences(pod: Json) -> Json:
    """Those that it has from its template, a gang's too."""
    return _without(pod, PREFERRED_PEERS, NODE_PREFERENCES)


def _without(pod: Json, *paths: Path) -> Json:
    draft = Draft(pod)
    rewrite_edits(draft, lambda edit: None if edit.path in paths else edit)
    return draft.object


def _peers(workload: Workload) -> Json:
    kind, spec = workload.kind, mapping(workload.object, "spec")
    selector = mapping(spec, "selector")
    if kind is JOB and not spec.get("manualSelector"):  # its selector has yet to be generated
        selector = {"matchExpressions": [Requirement(kind.name_labels[0], "Exists").expression()]}
    # The API server refuses a key that is in both.
    selected = {requirement.key for requirement in label_selector(selector)}
    instance = [key for key in kind.instance_labels if key not in selected]
    return {"labelSelector": selector, **({"matchLabelKeys": instance} if instance else {})}


def _near(peers: Json, key: str) -> Json:
    return {"weight": _WEIGHT, "podAffinityTerm": {**peers, "topologyKey": key}}
