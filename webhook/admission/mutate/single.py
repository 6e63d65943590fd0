"""What `singlePods` writes: preferred nodes for `pack`, and a gang of one for `queue`."""

from webhook import keys
from webhook.admission.plan.model import SinglePlan
from webhook.admission.plan.packing import Packing
from webhook.workloads.affinity import NODE_PREFERENCES, SPREADS
from webhook.workloads.draft import Draft
from webhook.workloads.journal import Editor
from webhook.workloads.objects import Json, annotation_path, sequence
from webhook.workloads.selectors import Requirement
from webhook.workloads.workload import Workload

# kube-scheduler gives the best node that fits 200 points for node affinity, and the others their
# share. So with each weight near half of the last, the best tier that has room leads by more than
# the 87 points that an idle node gains over one that is seven eighths full.
_TIER_WEIGHTS = (100, 55, 30, 16, 8, 4, 1)
# A spread takes up to 100 points off a node of the first tier, which must still lead.
_TIER_WEIGHTS_WITH_SPREAD = (100, 16, 8, 4, 2, 1, 1)
# A node that has the pod's image gains up to 100 points more, so the tiers before it lead by 187.
_WEIGHTS_WITHOUT_IMAGE, _WEIGHTS_WITH_IMAGE = (550, 300), (16, 8, 4, 1)
_MOST_WEIGHT = 100  # of one term
# Every node and every pod meets it. It tells our terms from the owner's, in a pod that is copied.
_OURS = Requirement(keys.PACKED, "DoesNotExist").expression()


def add_single(workload: Workload, single: SinglePlan, editor: Editor) -> None:
    """The label and the spec that get its pod gated, and no affinity."""
    editor.set(single.role, ("metadata", "labels", keys.GANG), workload.gang_label)
    editor.set(single.role, annotation_path(keys.PLACEMENT), single.spec.encode())
    editor.draft.put(annotation_path(keys.GANG_SIZE), "1")
    editor.draft.put(annotation_path(keys.POLICY), single.policy.name)


def add_packing(pod: Draft, packing: Packing) -> None:
    weights: tuple[int, ...] = _TIER_WEIGHTS_WITH_SPREAD if packing.spread else _TIER_WEIGHTS
    if leading := packing.tiers_without_image:
        weights = *_WEIGHTS_WITHOUT_IMAGE[-leading:], *_WEIGHTS_WITH_IMAGE
    weighted = [
        *zip(weights, packing.tiers, strict=False),
        *((1, each) for each in (packing.domains, packing.elsewhere) if each),
    ]
    terms = [
        {
            "weight": min(left, _MOST_WEIGHT),
            "preference": {"matchExpressions": [nodes.expression(), _OURS]},
        }
        for weight, nodes in weighted
        for left in range(weight, 0, -_MOST_WEIGHT)
    ]
    if terms:
        pod.put(NODE_PREFERENCES, [*sequence(pod.get(NODE_PREFERENCES)), *terms])
    if spread := packing.spread:
        constraint = {
            "maxSkew": spread.max_skew,
            "topologyKey": keys.HOSTNAME,
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": {"matchLabels": spread.labels, "matchExpressions": [_OURS]},
        }
        pod.put(SPREADS, [*sequence(pod.get(SPREADS)), constraint])


def without_packing(pod: Json) -> Json:
    draft = Draft(pod)
    for path, selector in ((NODE_PREFERENCES, "preference"), (SPREADS, "labelSelector")):
        for index, term in reversed(list(enumerate(sequence(pod, *path)))):
            if _OURS in sequence(term, selector, "matchExpressions"):
                draft.remove((*path, index))
    return draft.object
