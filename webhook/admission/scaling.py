"""`kubectl scale` and autoscalers write a Scale, which is judged as the update that it means."""

import msgspec
from msgspec.structs import replace

from webhook.admission.context import Context
from webhook.admission.request import Request
from webhook.workloads.draft import Draft
from webhook.workloads.objects import dig, name_of

_REPLICAS = ("spec", "replicas")


def as_update(request: Request, context: Context) -> Request | None:
    """None if the workload has no accelerators, since only those that have are kept in memory."""
    stored = context.workloads.get(request.scale_of, {})
    if not (encoded := stored.get((request.namespace, name_of(request.object)))):
        return None
    workload = msgspec.json.decode(encoded)
    new, old = Draft(workload), Draft(workload)
    new.put(_REPLICAS, dig(request.object, *_REPLICAS) or 0)
    old.put(_REPLICAS, dig(request.old_object, *_REPLICAS) or 0)
    return replace(request, object=new.object, old_object=old.object, scale_of="")
