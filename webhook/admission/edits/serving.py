"""Serving replicas keep apart, so that one failure takes few of them."""

from collections.abc import Iterator

import numpy as np

from webhook import keys
from webhook.admission.findings import Finding, warning
from webhook.admission.gangs import working_roles
from webhook.admission.subject import Subject
from webhook.capacity.fleet import Fleet
from webhook.wording import counted
from webhook.workloads.affinity import SPREADS, terms_path
from webhook.workloads.journal import Editor
from webhook.workloads.kinds.trainer import TRAIN_JOB
from webhook.workloads.objects import Json, mapping
from webhook.workloads.workload import Role, Workload


def keep_apart(subject: Subject, editor: Editor) -> None:
    workload = subject.workload
    for role in working_roles(workload):
        peers = _peers(workload, role, editor)
        if not any(t.key == keys.HOSTNAME for t in role.terms.anti_affinity):
            path = terms_path("podAntiAffinity", required=True)
            editor.add(role, path, {**peers, "topologyKey": keys.HOSTNAME})
        # A gang lies in one zone, and the placer spreads its groups. A runtime patch takes none.
        if subject.gang or workload.kind is TRAIN_JOB:
            continue
        if not any(term.key == keys.ZONE for term in role.terms.spreads):
            spread = {"maxSkew": 1, "topologyKey": keys.ZONE, "whenUnsatisfiable": "ScheduleAnyway"}
            editor.add(role, SPREADS, {**spread, "labelSelector": peers["labelSelector"]})


def _peers(workload: Workload, role: Role, editor: Editor) -> Json:
    selector = mapping(workload.object, "spec", "selector") if workload.kind.group == "apps" else {}
    if not selector:
        editor.label(role, keys.GANG, workload.gang_label)
        selector = {"matchLabels": {keys.GANG: workload.gang_label}}
    # Old pods must not keep a new revision off their nodes, or a rollout could never finish.
    revision = workload.kind.revision_label
    return {"labelSelector": selector, **({"matchLabelKeys": [revision]} if revision else {})}


def unmet_spreads(workload: Workload, fleet: Fleet, *, zones_too: bool) -> Iterator[Finding]:
    """A spread over one zone blocks nothing, so an ordinary application isn't told of it."""
    for role in working_roles(workload):
        replicas = role.count * workload.gangs
        if replicas < 2:
            continue
        nodes = np.flatnonzero(fleet.room(role.shape).could)
        for term in role.terms.anti_affinity:
            apart = term.required and term.key == keys.HOSTNAME and role.is_selected_by(term)
            if apart and len(nodes) < replicas:
                able = f"only {counted(len(nodes), 'node')}" if len(nodes) else "no node"
                yield warning(
                    "serving-spread",
                    f"Its {replicas} replicas need a node each, but {able} can run them.",
                    (*role.path, *term.path),
                    "Add nodes, or lower the replicas.",
                )
        column = fleet.table.labels.columns.get(keys.ZONE)
        zones = np.count_nonzero(np.unique(column.ids[nodes])) if column else 0
        for term in role.terms.spreads if zones_too else ():
            if term.key == keys.ZONE and zones < 2 and len(nodes):
                message = (
                    f"It spreads over zones, but its nodes are in {counted(int(zones), 'zone')}."
                )
                yield warning("serving-spread", message, (*role.path, *term.path), "Add a zone.")
