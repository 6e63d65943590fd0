"""A gang's label, its affinity or its backend's keys, and the record of the decision."""

from msgspec.structs import replace

from webhook import keys
from webhook.admission.findings import Finding, warning
from webhook.admission.mutate.colocation import add_affinity, correct_key
from webhook.admission.mutate.hint import add_hint
from webhook.admission.mutate.regroup import allow_evictions
from webhook.admission.plan.model import GangPlan
from webhook.admission.subject import Subject
from webhook.backends.base import Backend, Order
from webhook.topology.levels import BOTTOM
from webhook.workloads.journal import Editor
from webhook.workloads.objects import annotation_path, annotations


def add_gang(subject: Subject, gang: GangPlan, editor: Editor) -> list[Finding]:
    """Returns the backend's warnings."""
    findings = []
    if gang.colocation.corrected:
        correct_key(gang, editor, *gang.colocation.corrected)
    if gang.colocation.independent:
        add_hint(subject.workload, gang, editor)
    else:
        for role in gang.roles:
            editor.set(role, ("metadata", "labels", keys.GANG), subject.workload.gang_label)
        if gang.has_affinity:
            add_affinity(subject, gang, editor)
    if gang.backend:
        order = _order(subject, gang, gang.backend, editor)
        gang.backend.translate(order)
        findings = [warning("backend", message, remedy="") for message in order.warnings]
    if spec := gang.spec:
        if spec.regroup:
            allow_evictions(subject.workload, gang.roles, editor)
        for role in gang.roles:
            own = spec if role.name == spec.role else replace(spec, role=role.name)
            editor.set(role, annotation_path(keys.PLACEMENT), own.encode())
    decision = {
        keys.GANG_SIZE: str(gang.size),
        keys.TOPOLOGY_KEY: gang.colocation.key,
        keys.DOMAIN: gang.domain.value if gang.domain else subject.annotations.pin,
        keys.POLICY: gang.policy.name,
    }
    notes = annotations(editor.draft.object) | {k: v for k, v in decision.items() if v}
    editor.draft.put(("metadata", "annotations"), notes)
    return findings


def _order(subject: Subject, gang: GangPlan, backend: Backend, editor: Editor) -> Order:
    asked, colocation = subject.annotations, gang.colocation
    partition_key = colocation.key_of(asked.partition_level or BOTTOM) * backend.has_topology
    return Order(
        subject.workload,
        gang.roles,
        gang.policy.spec.gang,
        editor,
        levels=[level.key for level in colocation.levels if not level.on_request],
        key=colocation.key if backend.has_topology else "",
        required_key=colocation.required_key,
        partition_size=asked.partition_size if partition_key else 0,
        partition_key=partition_key,
        min_partitions=asked.min_partitions,
        namespace=subject.namespace,
        known_keys=backend.known_keys,
        confines_all_roles=backend.confines_all_roles,
    )
