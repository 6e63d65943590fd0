"""A Control as the API server knows it."""

from datetime import datetime

import msgspec

from webhook.cluster.api import Object
from webhook.cluster.gangs import GROUP, VERSION, collection_path
from webhook.scheduler.cache.controls import Control, ControlStatus, Spec

KIND, PLURAL = "Control", "controls"
LONGEST_REASON = 256

SUMMARY = (
    "A Control holds, resumes or requeues a workload, or puts it first in the queue. "
    "`closeranks hold`, `resume`, `requeue` and `top` write it. Deleting a hold lifts it."
)
DESCRIPTIONS = {
    "spec": "What is asked for, and by whom.",
    "spec.workload": "The workload that it is about.",
    "spec.workload.apiVersion": "The workload's API group and version.",
    "spec.workload.kind": "The workload's kind.",
    "spec.workload.name": "The workload's name, in the Control's namespace.",
    "spec.workload.uid": "The workload's UID.",
    "spec.action": "Hold, Resume, Requeue or Top.",
    "spec.user": "Who asked, as the API server names them.",
    "spec.administrator": "They may create Controls in every namespace, so no tenant may undo it.",
    "spec.reason": "What the workload's owner is told.",
    "status": "The answer of closeranks.",
    "status.accepted": "Whether it was carried out.",
    "status.message": "What was done, or why not.",
}
COLUMNS = [
    {"name": name, "type": "string", "jsonPath": f".spec.{path}"}
    for name, path in (
        ("Action", "action"),
        ("Kind", "workload.kind"),
        ("Workload", "workload.name"),
        ("User", "user"),
        ("Reason", "reason"),
    )
]


def controls_path(namespace: str | None = None, name: str = "") -> str:
    return collection_path(PLURAL, namespace) + (name and f"/{name}")


def to_object(spec: Spec) -> Object:
    """Its name is generated, so that a tenant can't take it first."""
    metadata = {
        "generateName": f"{spec.action.lower()}-{spec.workload.name[:48].rstrip('.-')}-",
        "ownerReferences": [msgspec.to_builtins(spec.workload)],
    }
    typed = {"apiVersion": f"{GROUP}/{VERSION}", "kind": KIND}
    return typed | {"metadata": metadata, "spec": msgspec.to_builtins(spec)}


def from_object(obj: Object) -> Control | None:
    """None for one that this version doesn't understand."""
    try:
        spec = msgspec.convert(obj.get("spec"), Spec)
        status = msgspec.convert(obj.get("status"), ControlStatus | None)
    except msgspec.ValidationError:
        return None
    spec = msgspec.structs.replace(spec, user=spec.user[:253], reason=spec.reason[:LONGEST_REASON])
    metadata = obj["metadata"]
    created = datetime.fromisoformat(metadata["creationTimestamp"]).timestamp()
    return Control(metadata["namespace"], metadata["name"], created, spec, status)
