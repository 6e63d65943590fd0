"""From a PolicyTest's cases to requests, and from admission's decisions to outcomes."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from webhook import keys
from webhook.admission.attribution import shares_of
from webhook.admission.context import Context
from webhook.admission.decide import decide
from webhook.admission.findings import Finding
from webhook.admission.request import Request
from webhook.admission.validate.fleet import check_fleet
from webhook.capacity.fleet import Fleet
from webhook.capacity.snapshot import add_object, load_snapshot
from webhook.documents import Document, read_file
from webhook.errors import InputError
from webhook.manifests.defaults import as_received, as_written
from webhook.manifests.dry_run import namespaces_among
from webhook.manifests.inputs import is_object
from webhook.manifests.malformed import malformed
from webhook.manifests.report import Note
from webhook.manifests.testing.expectations import unmet, wrong_share
from webhook.policy.files import fault, policy_documents, validated
from webhook.policy.loading import KINDS, TEST_KIND
from webhook.policy.policy_set import PolicySet
from webhook.policy.policy_tests import Case, NodeGroup, PolicyTest
from webhook.workloads.objects import Json, dig, dotted
from webhook.workloads.objects import Path as FieldPath

_AMPLE = {"cpu": "192", "memory": "2Ti", "pods": "110"}


class CaseResult(NamedTuple):
    name: str
    failures: list[Note]
    findings: tuple[Finding, ...]


def run_tests(folder: Path, policies: PolicySet) -> Iterator[CaseResult | InputError]:
    """A test that can't be run gives its error, and hides no other."""
    for document in policy_documents(folder, KINDS):
        if document.value.get("kind") != TEST_KIND:
            continue
        try:
            test = validated(document, PolicyTest)
            for index, case in enumerate(test.spec.cases):
                run = _Run(test.spec.given(case), index, document, policies)
                yield run.outcome(f"{test.name}: {case.name}")
        except InputError as error:
            yield error


class _Run:
    def __init__(self, case: Case, index: int, document: Document, policies: PolicySet) -> None:
        self._case = case
        self._path = ("spec", "cases", index)
        self._document = document
        self._policies = policies

    def outcome(self, name: str) -> CaseResult:
        case = self._case
        written = _merged(self._object("input", case.input), case.patch)
        if not (workload := self._policies.kinds.read(written)):
            what = f"{written.get('kind')} of {written.get('apiVersion')}"
            reason = f"admission never sees a {what}; a WorkloadKind would describe it"
            return CaseResult(name, [self._note(self._field("input"), reason)], ())
        for path, reason in malformed(workload):
            raise fault(self._document, self._field("input"), f"{dotted(path)}: {reason}")
        request = self._request(written)
        context = self._context(request.namespace)
        decision = decide(request, context)
        decision = replace(decision, object=as_written(decision.object, written))
        of_nodes = check_fleet(context)
        misses = (
            *unmet(case.expect, written, decision, of_nodes),
            *wrong_share(case.expect, shares_of(written, request.namespace, context)),
        )
        failures = [self._note((*self._path, "expect", *path), reason) for path, reason in misses]
        return CaseResult(name, failures, (*decision.findings, *of_nodes))

    def _request(self, written: Json) -> Request:
        case = self._case
        namespace = str(dig(written, "metadata", "namespace") or case.namespace)
        user = case.user.model_dump(mode="json")
        request = Request(as_received(written, namespace), namespace, user=user)
        if case.old_object is None:
            return request
        old = as_received(self._object("oldObject", case.old_object), namespace)
        return replace(request, operation="UPDATE", old_object=old)

    def _context(self, namespace: str) -> Context:
        metadata = {"name": namespace, "labels": self._case.namespace_labels}
        stored = namespaces_among([{"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}])
        now = self._case.now.timestamp() if self._case.now else time.time()
        return Context(self._policies, self._fleet(), stored, clock=lambda: now)

    def _object(self, field: str, source: str | Json | None) -> Json:
        if isinstance(source, str):
            values = [document.value for document in read_file(self._file(field, source))]
            if len(values) != 1:
                reason = f"{source} should hold one object, and holds {len(values)}"
                raise fault(self._document, self._field(field), reason)
            source = values[0]
        if not isinstance(source, dict) or not is_object(source):
            raise fault(self._document, self._field(field), "needs an apiVersion and a kind")
        return source

    def _fleet(self) -> Fleet | None:
        nodes = self._case.nodes
        if nodes is None:
            return None
        if isinstance(nodes, str):
            return load_snapshot(self._file("nodes", nodes), self._policies)
        fleet = Fleet.under(self._policies)
        for index, group in enumerate(nodes):
            try:
                for number in range(group.count):
                    add_object(fleet, _node(f"node-{index}-{number}", group))
            except ValueError as error:
                raise fault(self._document, (*self._field("nodes"), index), str(error)) from None
        return fleet

    def _file(self, field: str, name: str) -> Path:
        path = Path(self._document.source).parent / name
        if not path.is_file():
            raise fault(self._document, self._field(field), f"there is no file {path}")
        return path

    def _field(self, name: str) -> FieldPath:
        """Where the case's value was written: in the case, or beside `cases`."""
        own = name in dig(self._document.value, *self._path)
        return (*self._path, name) if own else ("spec", name)

    def _note(self, path: FieldPath, reason: str) -> Note:
        return Note(self._document.source, self._document.line_of(path), reason)


def _node(name: str, group: NodeGroup) -> Json:
    return {
        "kind": "Node",
        "metadata": {"name": name, "labels": {keys.HOSTNAME: name} | group.labels},
        "spec": {"taints": [taint.model_dump() for taint in group.taints]},
        "status": {
            "allocatable": _AMPLE | {key: str(value) for key, value in group.allocatable.items()},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


def _merged(value: Any, patch: Json) -> Json:
    """RFC 7386."""
    merged = dict(value) if isinstance(value, dict) else {}
    for key, change in patch.items():
        if change is None:
            merged.pop(key, None)
        else:
            merged[key] = _merged(merged.get(key), change) if isinstance(change, dict) else change
    return merged
