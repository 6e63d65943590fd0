"""An update gets the earlier decision back, unless it replaces the pods anyway."""

from webhook import keys
from webhook.admission.annotations import DECISION, PLACEMENT_SETTINGS
from webhook.admission.gangs import placed_roles
from webhook.admission.update.undo import cleaned, pairs
from webhook.backends.choice import BACKENDS
from webhook.workloads.draft import Draft
from webhook.workloads.journal import Journal, make_room
from webhook.workloads.kinds.batch import CRON_JOB
from webhook.workloads.objects import (
    Json,
    Path,
    annotation_path,
    dig,
)
from webhook.workloads.workload import Role, Workload

_SIZE_ANNOTATIONS = {annotation_path(b.size_annotation) for b in BACKENDS.values()}
# A backend may need it set, and the API server refuses any later change.
_POD_MANAGEMENT: Path = ("spec", "podManagementPolicy")


def is_rolling(workload: Workload, old: Workload) -> bool:
    """Whether an update replaces the pods anyway, or its owner asks for a new decision."""
    if dig(workload.object, "metadata", "deletionTimestamp"):
        return False
    if workload.kind is CRON_JOB:
        return True
    # A role that is added at the end replaces no pod.
    templates = [role.template for role in workload.roles[: len(old.roles)]]
    return workload.kind.template == "rolled" and (
        bool(changed_settings(workload, old)) or templates != [role.template for role in old.roles]
    )


def changed_settings(workload: Workload, old: Workload) -> list[str]:
    now, before = workload.annotations, old.annotations
    return [key for key in PLACEMENT_SETTINGS if now.get(key) != before.get(key)]


def restored(workload: Workload, old: Workload) -> Workload:
    """An update with the decision that `old` carries, whichever parts of it the client dropped."""
    draft = Draft(workload.object)
    for role, before in pairs(workload, old):
        if role.template != before.template and (journal := Journal.read(before.template)):
            _restore_template(draft, role, before, journal)
    if journal := Journal.read(old.object):
        journal.apply(draft, ())
        # Whoever changes such a field on purpose leaves the journal in place.
        for edit in journal.edits if Journal.read(workload.object) is None else ():
            if edit.op == "start" and dig(old.object, *edit.path) == edit.value:
                draft.put(edit.path, edit.value)
    for key in DECISION:
        # A value that is there may be the scheduler's.
        if key in old.annotations and key not in workload.annotations:
            draft.put(annotation_path(key), old.annotations[key])
    if draft.object is not workload.object:
        workload = workload.kind.read(workload.kind, draft.object)
    return resized(workload)


def with_fixed_fields(obj: Json, incoming: Json, old: Workload) -> Json:
    """Keeps a new decision from changing a field that its owner didn't."""
    journal = Journal.read(old.object)
    ours = journal is not None and any(edit.path == _POD_MANAGEMENT for edit in journal.edits)
    before = dig(old.object, *_POD_MANAGEMENT)
    draft = Draft(obj)
    if before is not None and (ours or dig(incoming, *_POD_MANAGEMENT) == before):
        draft.put(_POD_MANAGEMENT, before)
    return draft.object


def _restore_template(draft: Draft, role: Role, before: Role, journal: Journal) -> None:
    scope = make_room(draft, role)
    if cleaned(role.template) == cleaned(before.template):
        draft.put(scope, before.template)  # to the letter, whatever the order of its lists
        return
    if (own := Journal.read(role.template)) and own != journal:
        own.undo(draft, scope)
    journal.apply(draft, scope)


def resized(workload: Workload) -> Workload:
    """The size is in no template, so following a change of replicas rolls nothing."""
    was = workload.annotations.get(keys.GANG_SIZE)
    roles = placed_roles(workload)
    size = str(sum(role.count for role in roles))
    if was in (None, size) or not roles:
        return workload
    draft = Draft(workload.object)
    draft.put(annotation_path(keys.GANG_SIZE), size)
    if journal := Journal.read(workload.object):
        journal.revise(draft, _SIZE_ANNOTATIONS, size)
    return workload.kind.read(workload.kind, draft.object)
