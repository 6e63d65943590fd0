"""A role that is added to a gang, such as a Ray worker group, joins it."""

from webhook.admission.context import Context
from webhook.admission.mutate.workload import mutate
from webhook.admission.plan.workload import plan_workload
from webhook.admission.request import Request
from webhook.admission.subject import Subject
from webhook.admission.update.restore import resized
from webhook.admission.update.undo import without_edits
from webhook.workloads.draft import Draft
from webhook.workloads.objects import mapping
from webhook.workloads.workload import Workload


def with_new_roles_placed(
    request: Request, context: Context, workload: Workload, old: Workload
) -> Workload:
    """The other templates stay to the letter, or KubeRay would replace a RayService's cluster."""
    earlier = {role.name for role in old.roles}
    added = [role for role in workload.roles if role.name not in earlier]
    if not added or not any(role.in_gang for role in old.roles):
        return workload
    subject = Subject(request, context, without_edits(workload))
    decided, _ = mutate(subject, plan_workload(subject))
    draft = Draft(workload.object)
    for role in added:
        draft.put(role.path, mapping(decided, *role.path))
    return resized(workload.kind.read(workload.kind, draft.object))
