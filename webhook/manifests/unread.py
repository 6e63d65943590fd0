"""Objects that ask for accelerators where no adapter looks, such as those of an unknown kind."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from webhook import keys
from webhook.admission.annotations import read_annotations
from webhook.admission.context import Context
from webhook.admission.decide import review
from webhook.admission.findings import Finding, warning
from webhook.admission.request import Request
from webhook.workloads.kinds.trainer import TRAIN_JOB
from webhook.workloads.objects import Json, Path, annotations, api_group, dotted, labels, mapping
from webhook.workloads.resources import is_accelerator

_MOST_PODS = 16


def unread_findings(request: Request, context: Context) -> Iterator[Finding]:
    obj = request.object
    workload = context.policies.kinds.read(obj)
    if api_group(obj) in (TRAIN_JOB.group, keys.PREFIX[:-1]) or (
        workload and any(role.is_equipped or role.claims_devices for role in workload.roles)
    ):
        return  # a TrainJob and its runtime are read together, and a PolicyTest holds inputs
    maps = list(_maps({field: obj[field] for field in obj if field not in ("metadata", "status")}))
    asking = [(path, name) for path, fields in maps for name in _devices(fields)]
    if not asking:
        return
    path, name = asking[0]
    if "not-read" not in read_annotations(annotations(obj), context.policies.levels).ignored:
        if workload:
            message = f"It asks for {name} at {dotted(path)}, which is in none of its containers."
            yield warning(
                "not-read", message, path, "Check the indentation, and each field's name."
            )
        else:
            message = (
                f"It asks for {name}, but closeranks doesn't know this kind. It gets no gang and "
                "no domain, and policies judge its pods one by one."
            )
            yield warning("not-read", message, path)
    specs = [at for at, fields in maps if isinstance(fields.get("containers"), list)]
    equipped = [at for at in specs if any(path[: len(at)] == at for path, _ in asking)]
    for at in () if workload else equipped[:_MOST_PODS]:
        for found in review(replace(request, object=_pod(obj, at)), context).denials:
            yield replace(found, message=f"Its pods would be denied: {found.message}", path=at)


def _maps(value: Any, path: Path = ()) -> Iterator[tuple[Path, Json]]:
    if isinstance(value, dict):
        yield path, value
    if isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _maps(inner, (*path, step))


def _devices(fields: Json) -> Iterator[str]:
    """What a container or a pod spec asks for. Some operators call any GPU `gpu`."""
    if fields.get("resourceClaims") and "containers" in fields:
        yield "devices by claim"
    if resources := mapping(fields, "resources"):
        amounts = mapping(resources, "limits") | mapping(resources, "requests")
        for name, amount in amounts.items():
            if (is_accelerator(name) or name == "gpu") and str(amount) != "0":
                yield name


def _pod(obj: Json, spec: Path) -> Json:
    """Operators copy labels down from any level, so the pod is given them all."""
    given: Json = {}
    for depth in range(len(spec)):
        holder = mapping(obj, *spec[:depth])
        given |= labels(holder) | mapping(holder, "labels")
    metadata = mapping(obj, "metadata") | {"labels": given}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": mapping(obj, *spec)}
