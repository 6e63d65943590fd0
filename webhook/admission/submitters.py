"""Who submitted a workload. The API server says so, and whatever the object says is replaced."""

from webhook import keys
from webhook.admission.attribution import parents
from webhook.admission.context import Context
from webhook.admission.limits import read_within_limits
from webhook.admission.owners import checked_owner
from webhook.admission.request import Decision, Request
from webhook.admission.subject import Subject
from webhook.workloads.accelerators import requested_accelerators
from webhook.workloads.draft import Draft
from webhook.workloads.kinds.batch import CRON_JOB
from webhook.workloads.kinds.pods import POD
from webhook.workloads.objects import Json, annotation_path, annotations

_LONGEST_NAME = 253


def with_submitter(decision: Decision, request: Request, context: Context) -> Decision:
    obj, submitter = decision.object, _submitter(decision.object, request, context)
    if decision.denials or annotations(obj).get(keys.SUBMITTER) == (submitter or None):
        return decision
    draft = Draft(obj)
    if submitter:
        draft.put(annotation_path(keys.SUBMITTER), submitter)
    else:
        draft.remove(annotation_path(keys.SUBMITTER))
    return Decision(draft.object, decision.findings, decision.audit)


def _submitter(obj: Json, request: Request, context: Context) -> str:
    old = request.old_object
    kept = str(annotations(old).get(keys.SUBMITTER, "")) if old else ""
    if owner := checked_owner(request, context.policies.kinds):
        # If the watches have yet to show its parent, `attribute` finds that later.
        stated = (annotations(each) for each in parents(obj, request.namespace, context))
        name = kept or next(filter(None, (each.get(keys.SUBMITTER) for each in stated)), "")
        # An operator may undo what is added to a child, for ever. A child needs none of its own.
        may_add = owner is CRON_JOB or obj.get("kind") == POD.kind
        return name if may_add or annotations(obj).get(keys.SUBMITTER) == name else ""
    if kept:
        return kept
    # An edit of a workload that is older than closeranks doesn't make it the editor's.
    if old and _is_accounted_for(old, request, context):
        return ""
    name = str(request.user.get("username", ""))[:_LONGEST_NAME]
    return name if name and _is_accounted_for(obj, request, context) else ""


def _is_accounted_for(obj: Json, request: Request, context: Context) -> bool:
    """Work with no accelerator is never changed, nor is any under `skip` or in audit mode."""
    if keys.GANG_SIZE in annotations(obj):
        return True
    if (kind := context.policies.kinds.of(obj)) is None:
        return False
    workload, refusal = read_within_limits(kind, obj)
    worths = context.policies.worths
    if refusal or not any(
        role.claims_devices or requested_accelerators(role.shape.requests, worths)
        for role in workload.roles
    ):
        return False
    subject = Subject(request, context, workload)
    policy = subject.policy
    return policy is not None and policy.spec.mode != "audit" and not subject.annotations.skip
