"""The pod webhook: a gang's pods wait behind a scheduling gate until the placer releases them."""

from webhook import keys
from webhook.admission.context import Context
from webhook.admission.findings import warning
from webhook.admission.request import Decision, Request
from webhook.admission.wishes import annotation_path
from webhook.fit.gang_spec import read_gang_spec
from webhook.workloads.draft import Draft
from webhook.workloads.objects import annotations, dig, labels, sequence

GATE = {"name": keys.GANG}
GATES = ("spec", "schedulingGates")


def gate(request: Request, context: Context, *, has_placer: bool = True) -> Decision:
    pod = request.object
    if request.operation != "CREATE" or keys.GANG not in labels(pod):
        return Decision(pod)
    draft = Draft(pod)
    # Only the placer may say these, and a copied pod still has them.
    draft.remove(annotation_path(keys.HOST))
    draft.remove(annotation_path(keys.PARTITION))
    terms = annotations(pod).get(keys.PLACEMENT)
    # The API server refuses a gate on a bound pod.
    if not (isinstance(terms, str) and read_gang_spec(terms)) or dig(pod, "spec", "nodeName"):
        return Decision(draft.object)
    if context.fresh_fleet is None or not has_placer:
        why = "The capacity index is stale" if has_placer else "No replica holds the Lease"
        message = f"{why}, so this pod is not held for its gang."
        return Decision(draft.object, (warning("not-counted", message, remedy=""),))
    if GATE not in (gates := sequence(pod, *GATES)):
        draft.put(GATES, [*gates, GATE])
    return Decision(draft.object)
