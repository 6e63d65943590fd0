"""Takes our edits out of an object."""

from webhook import keys
from webhook.admission.annotations import DECISION
from webhook.admission.gating import GATE, GATES
from webhook.workloads.affinity import read_pod_terms
from webhook.workloads.draft import Draft
from webhook.workloads.journal import Journal, clear_room
from webhook.workloads.objects import (
    Json,
    Path,
    annotation_path,
    annotations,
    labels,
    mapping,
    sequence,
)
from webhook.workloads.workload import Role, Workload

_MARKS = frozenset({keys.INJECTED, keys.PLACEMENT, *DECISION})


def journals(workload: Workload) -> dict[Path, Journal]:
    scopes = {(): workload.object} | {role.path: role.template for role in workload.roles}
    return {scope: found for scope, holder in scopes.items() if (found := Journal.read(holder))}


def without_edits(workload: Workload, old: Workload | None = None) -> Workload:
    """The workload as its owner wrote it."""
    if old is None and not _has_a_key_of_ours(workload):
        return workload
    found = journals(workload)
    for role, before in pairs(workload, old) if old else ():
        # The journal alone may have been dropped, as by an edit of all annotations.
        if role.path not in found and role.in_gang and (journal := Journal.read(before.template)):
            found[role.path] = journal
    draft = Draft(workload.object)
    for scope, journal in found.items():
        journal.undo(draft, scope)
    for role in workload.roles:
        remove_gang_marks(draft, role.path)
        clear_room(draft, role)
    for key in DECISION:
        if key in workload.annotations:
            draft.remove(annotation_path(key))
    if draft.object is workload.object:
        return workload
    return workload.kind.read(workload.kind, draft.object)


def _has_a_key_of_ours(workload: Workload) -> bool:
    for role in workload.roles:
        if role.scaffold is not None or role.in_gang or not _MARKS.isdisjoint(role.annotations):
            return True
    return not _MARKS.isdisjoint(workload.annotations)


def remove_gang_marks(draft: Draft, scope: Path) -> None:
    """Without a journal too: they may be copied or forged, and would bind the wrong pods."""
    template = mapping(draft.object, *scope)
    if keys.PLACEMENT in annotations(template):
        draft.remove((*scope, *annotation_path(keys.PLACEMENT)))
    if keys.GANG not in labels(template):
        return
    draft.remove((*scope, "metadata", "labels", keys.GANG))
    for term in reversed(read_pod_terms(template).all):
        if any(requirement.key == keys.GANG for requirement in term.selector or ()):
            weighted = term.path[-1] == "podAffinityTerm"
            draft.remove(scope + (term.path[:-1] if weighted else term.path))


def without_stray_gates(obj: Json, workload: Workload) -> Json:
    """Only a Pod that the scheduler will see may keep our gate. Nothing would lift any other."""
    draft = Draft(obj)
    for role in workload.roles:
        gates = sequence(obj, *role.path, *GATES)
        if GATE in gates and (role.path or keys.PLACEMENT not in annotations(obj)):
            draft.remove((*role.path, *GATES, gates.index(GATE)))
    return draft.object


def pairs(workload: Workload, old: Workload) -> list[tuple[Role, Role]]:
    earlier = {role.name: role for role in old.roles}
    return [(role, earlier[role.name]) for role in workload.roles if role.name in earlier]


def cleaned(template: Json) -> Json:
    """One template, without the edits in its journal."""
    draft = Draft(template)
    if journal := Journal.read(template):
        journal.undo(draft, ())
    return draft.object
