"""Fields that we read, written so that the API server would refuse them.

Admission never sees such a workload, and reads what it can't make sense of as absent. In a file,
that would give advice about another workload than the one that was meant.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from webhook.documents import Document
from webhook.manifests.report import Note
from webhook.manifests.templates import PLACEHOLDER
from webhook.policy.files import suggestion
from webhook.workloads.affinity import PREFERRED, REQUIRED
from webhook.workloads.kinds import BUILT_IN, Kinds
from webhook.workloads.objects import Path, dig, dotted
from webhook.workloads.quantity import parse_quantity
from webhook.workloads.workload import LARGEST_COUNT, Workload

Fault: TypeAlias = tuple[Path, str]
# A map of fields, where `*` is any other; a list of one kind of entry; or a check of one value.
_Form: TypeAlias = "dict[str, _Form] | list[_Form] | Callable[[Any], str | None]"


def _text(value: Any) -> str | None:
    return "should be one value" if isinstance(value, dict | list) else None


def _count(value: Any) -> str | None:
    digits = re.fullmatch(r"([0-9]{1,10})(\.0)?", str(value))
    if digits and int(digits[1]) <= LARGEST_COUNT:
        return None
    return f"{_shown(value)} should be a whole number from 0 to {LARGEST_COUNT:,}"


def _quantity(value: Any) -> str | None:
    try:
        return "may not be negative" if parse_quantity(str(value)) < 0 else None
    except ValueError as cause:
        if unit := re.fullmatch(r"([0-9.]+) *([KMGTPE])(i?)b?", str(value).strip(), re.IGNORECASE):
            return f"{_shown(value)} is not a quantity; did you mean {unit[1]}{unit[2].upper()}i?"
        return f"{_shown(value)} is {cause}"


def _shown(value: Any) -> str:
    return repr(value)[:64]


def _belongs_under(field: str) -> _Form:
    return lambda _: f"belongs under {field}"


def _selector(*lists: str) -> dict[str, _Form]:
    return dict.fromkeys(lists, [{"key": _text, "operator": _text, "values": [_text]}])  # noqa: RUF024


_TEXTS: _Form = {"*": _text}
_QUANTITIES: _Form = {"*": _quantity}
_RESOURCES: dict[str, _Form] = {"limits": _QUANTITIES, "requests": _QUANTITIES, "claims": [{}]}
_CONTAINER: _Form = {
    "resources": _RESOURCES,
    "ports": [{"containerPort": _count, "hostPort": _count}],
    "limits": _belongs_under("resources"),
    "requests": _belongs_under("resources"),
}
_LABEL_SELECTOR: _Form = {"matchLabels": _TEXTS, **_selector("matchExpressions")}
_NODE_TERM: _Form = _selector("matchExpressions", "matchFields")
_POD_TERM: _Form = {"labelSelector": _LABEL_SELECTOR, "topologyKey": _text}
_POD_AFFINITY: _Form = {REQUIRED: [_POD_TERM], PREFERRED: [{"podAffinityTerm": _POD_TERM}]}
_AFFINITY: dict[str, _Form] = {
    "nodeAffinity": {
        REQUIRED: {"nodeSelectorTerms": [_NODE_TERM]},
        PREFERRED: [{"preference": _NODE_TERM}],
    },
    "podAffinity": _POD_AFFINITY,
    "podAntiAffinity": _POD_AFFINITY,
}
_METADATA: _Form = {"labels": _TEXTS, "annotations": _TEXTS}
_TEMPLATE: _Form = {
    "metadata": _METADATA,
    "spec": {
        "containers": [_CONTAINER],
        "initContainers": [_CONTAINER],
        "resources": _RESOURCES,
        "overhead": _QUANTITIES,
        "resourceClaims": [{}],
        "volumes": [{}],
        "nodeSelector": _TEXTS,
        "tolerations": [{}],
        "affinity": _AFFINITY,
        "topologySpreadConstraints": [_POD_TERM],
        "schedulingGates": [{}],
    },
}
_CLOSED = (_RESOURCES, _AFFINITY)  # whose fields have been the same for many releases
_COUNTS = ("replicas", "parallelism", "completions", "size", "minReplicas", "numOfHosts")
_TRAINER: _Form = {"numNodes": _count, "resourcesPerNode": _RESOURCES}


def malformed_notes(document: Document, kinds: Kinds) -> list[Note]:
    if (workload := kinds.read(document.value)) is None:
        return []
    subject = f"{workload.kind.kind}/{workload.name}"
    return [
        Note(document.source, document.line_of(path), f"{subject}: {dotted(path)}: {reason}")
        for path, reason in malformed(workload)
    ]


def malformed(workload: Workload) -> list[Fault]:
    """What is missing is no fault, since a file may be a kustomize patch."""
    obj = workload.object
    forms: dict[Path, _Form] = {("metadata",): _METADATA}
    for role in workload.roles:
        for depth, step in enumerate(role.path):
            if isinstance(step, str):
                forms[role.path[:depth]] = {}
                if workload.kind in BUILT_IN:
                    forms |= {(*role.path[:depth], name): _count for name in _COUNTS if depth}
        forms[role.path] = _TEMPLATE
    if workload.kind.kind == "TrainJob":
        forms["spec", "trainer"] = _TRAINER
    found = (
        fault for path, form in forms.items() for fault in _faults(dig(obj, *path), form, path)
    )
    return list(dict.fromkeys(found))


def _faults(value: Any, form: _Form, path: Path) -> Iterator[Fault]:
    if value is None or (isinstance(value, str) and PLACEHOLDER.search(value)):
        return
    if callable(form):
        if reason := form(value):
            yield path, reason
    elif isinstance(form, list):
        if not isinstance(value, list):
            yield path, "should be a list, with a - before each entry"
            return
        for index, entry in enumerate(value):
            yield from _faults(entry, form[0], (*path, index))
    elif not isinstance(value, dict):
        yield path, "should be a map of fields"
    else:
        for field, inner in value.items():
            if field.startswith("$"):  # a placeholder, or a directive of a patch
                continue
            if (known := form.get(field, form.get("*"))) is not None:
                yield from _faults(inner, known, (*path, field))
            elif any(form is each for each in _CLOSED):
                yield (*path, field), "unknown field" + suggestion(field[:64], form)
