"""A gang of one: the label and the spec that get its pod gated, and no affinity."""

from webhook import keys
from webhook.admission.plan.model import SinglePlan
from webhook.workloads.journal import Editor
from webhook.workloads.objects import annotation_path
from webhook.workloads.workload import Workload


def add_single(workload: Workload, single: SinglePlan, editor: Editor) -> None:
    editor.set(single.role, ("metadata", "labels", keys.GANG), workload.gang_label)
    editor.set(single.role, annotation_path(keys.PLACEMENT), single.spec.encode())
    editor.draft.put(annotation_path(keys.GANG_SIZE), "1")
    editor.draft.put(annotation_path(keys.POLICY), single.policy.name)
