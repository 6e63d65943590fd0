"""The pod webhook: a gang's pods wait behind a scheduling gate until they are released."""

import secrets

from webhook import keys
from webhook.admission.context import Context
from webhook.admission.findings import warning
from webhook.admission.mutate.colocation import prefer_our_affinity
from webhook.admission.request import Decision, Request
from webhook.backends.kueue import is_placed_by_kueue
from webhook.fit.gang_spec import GangSpec, read_gang_spec
from webhook.workloads.draft import Draft
from webhook.workloads.kinds.pods import POD
from webhook.workloads.objects import Json, annotation_path, annotations, dig, labels, sequence
from webhook.workloads.workload import label_value

GATE = {"name": keys.GANG}
GATES = ("spec", "schedulingGates")


def stored_spec(template: Json) -> GangSpec | None:
    text = annotations(template).get(keys.PLACEMENT)
    return read_gang_spec(text) if isinstance(text, str) else None


def gate(request: Request, context: Context, *, has_leader: bool = True) -> Decision:
    pod = request.object
    if request.operation != "CREATE" or keys.GANG not in labels(pod):
        return Decision(pod)
    draft = Draft(pod)
    # Only the scheduler may say these, and a copied pod still has them.
    draft.remove(annotation_path(keys.HOST))
    draft.remove(annotation_path(keys.DOMAINS))
    draft.remove(annotation_path(keys.PARTITION))
    spec = stored_spec(pod)
    # The API server refuses a gate on a bound pod.
    if spec is None or dig(pod, "spec", "nodeName"):
        return Decision(draft.object)
    gates, findings = sequence(pod, *GATES), []
    if is_placed_by_kueue(pod) and GATE not in gates:  # its queue has come to have a Topology
        draft.remove(annotation_path(keys.PLACEMENT))
        prefer_our_affinity(draft)
        return Decision(draft.object)
    if spec.single and spec.size:
        _label_apart(draft)
    if context.fresh_fleet is None or not has_leader:
        why = (
            "closeranks' view of the cluster is stale" if has_leader else "closeranks has no leader"
        )
        message = f"{why}, so this pod starts without waiting for its gang."
        findings.append(warning("not-counted", message, remedy="Tell the platform team."))
    elif GATE not in gates:
        draft.put(GATES, gates := [*gates, GATE])
    # The gate replaces the affinity, which could not be changed later and would tie the pod down.
    if GATE in gates:
        prefer_our_affinity(draft)
    return Decision(draft.object, tuple(findings))


def _label_apart(pod: Draft) -> None:
    """The pods of one generateName, or of a group, would else be taken for one gang."""
    read = POD.read(POD, pod.object)
    is_shared = read.group or not pod.get(("metadata", "name"))
    if is_shared and read.labels[keys.GANG] == (shared := read.gang_label):
        own = label_value(f"{shared[:52]}-{secrets.token_hex(5)}")
        pod.put(("metadata", "labels", keys.GANG), own)
