"""The workloads that may yet make accelerator pods, for the pod webhook to look their owners up."""

import re
from collections.abc import Callable
from functools import partial

import msgspec

from webhook.cluster.api import Object
from webhook.cluster.stores import DictStore, Key
from webhook.workloads.objects import dig
from webhook.workloads.workload import Kind

# Any extended resource, since a later edit of the policies may count it as one.
_MAY_NAME_AN_ACCELERATOR = re.compile(rb'"(limits|requests)":\s*\{[^}/]*/|resourceClaims')
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class _Name(msgspec.Struct):
    name: str
    namespace: str = ""


class _Head(msgspec.Struct):
    metadata: _Name


_decode_head = msgspec.json.Decoder(_Head).decode


class PodOwnerStore(DictStore[bytes]):
    """Holds them encoded, which is small and no work for the garbage collector."""

    def __init__(
        self, kind: Kind, on_change: Callable[[Key, bytes | None, bytes | None], None]
    ) -> None:
        super().__init__(partial(_compact, kind), on_change)

    def upsert(self, raw: bytes | msgspec.Raw) -> None:
        if _MAY_NAME_AN_ACCELERATOR.search(memoryview(raw)):
            super().upsert(raw)
        elif self.objects:
            metadata = _decode_head(raw).metadata
            self._set((metadata.namespace, metadata.name), None)


def _compact(kind: Kind, obj: Object) -> bytes | None:
    if dig(obj, "status", "completionTime"):
        return None
    obj.pop("status", None)
    (obj["metadata"].get("annotations") or {}).pop(_LAST_APPLIED, None)
    return msgspec.json.encode(
        obj | {"apiVersion": f"{kind.group}/{kind.version}", "kind": kind.kind}
    )
