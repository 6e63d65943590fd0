"""Objects that ask for accelerators where no adapter looks, such as those of an unknown kind."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from msgspec.structs import replace

from webhook import keys
from webhook.admission.annotations import read_annotations
from webhook.admission.context import Context
from webhook.admission.decide import review
from webhook.admission.findings import Finding, warning
from webhook.admission.request import Request
from webhook.workloads.accelerators import Worths, is_accelerator
from webhook.workloads.kinds.trainer import TRAIN_JOB
from webhook.workloads.objects import Json, Path, annotations, api_group, dotted, labels, mapping

_MOST_PODS = 16


def unread_findings(request: Request, context: Context) -> Iterator[Finding]:
    obj, policies = request.object, context.policies
    if api_group(obj) in (TRAIN_JOB.group, keys.PREFIX[:-1]):
        return  # a TrainJob and its runtime are read together, and a PolicyTest holds inputs
    maps = list(_maps({field: obj[field] for field in obj if field not in ("metadata", "status")}))
    asking = {path: name for path, fields in maps for name in _devices(fields, policies.worths)}
    if not asking:
        return
    workload = policies.kinds.read(obj)
    if workload and any(_is_in((*r.path, "spec"), asking) for r in workload.roles):
        return
    if "not-read" not in read_annotations(annotations(obj), policies.levels).ignored:
        yield _warning(*next(iter(asking.items())), is_known=workload is not None)
    specs = (at for at, fields in maps if isinstance(fields.get("containers"), list))
    for at in islice((at for at in specs if not workload and _is_in(at, asking)), _MOST_PODS):
        for found in review(replace(request, object=_pod(obj, at)), context).denials:
            yield replace(found, message=f"Its pods would be denied: {found.message}", path=at)


def _warning(path: Path, name: str, *, is_known: bool) -> Finding:
    if is_known:
        message = f"It asks for {name} at {dotted(path)}, which is in none of its containers."
        return warning("not-read", message, path, "Check the indentation, and each field's name.")
    message = (
        f"It asks for {name}, but closeranks doesn't know this kind. It gets no gang and no "
        "domain, and policies judge its pods one by one."
    )
    return warning("not-read", message, path)


def _is_in(spec: Path, paths: Iterable[Path]) -> bool:
    """Whether one is of that pod spec, or of one of its containers."""
    lists = (*spec, "containers"), (*spec, "initContainers")
    return any(path == spec or path[:-1] in lists for path in paths)


def _maps(value: Any, path: Path = ()) -> Iterator[tuple[Path, Json]]:
    if isinstance(value, dict):
        yield path, value
    if isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _maps(inner, (*path, step))


def _devices(fields: Json, worths: Worths) -> Iterator[str]:
    """What a container or a pod spec asks for. Some operators call any GPU `gpu`."""
    if fields.get("resourceClaims") and "containers" in fields:
        yield "devices by claim"
    if resources := mapping(fields, "resources"):
        amounts = mapping(resources, "limits") | mapping(resources, "requests")
        for name, amount in amounts.items():
            if (is_accelerator(name, worths) or name == "gpu") and str(amount) != "0":
                yield name


def _pod(obj: Json, spec: Path) -> Json:
    """Operators copy labels down from any level, so the pod is given them all."""
    given: Json = {}
    for depth in range(len(spec)):
        holder = mapping(obj, *spec[:depth])
        given |= labels(holder) | mapping(holder, "labels")
    metadata = mapping(obj, "metadata") | {"labels": given}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": mapping(obj, *spec)}
