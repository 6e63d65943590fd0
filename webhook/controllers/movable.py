"""Tells the scheduler's cache which workloads may be moved."""

from collections.abc import Callable, Container, Iterator, Mapping

import msgspec

from webhook import keys
from webhook.admission.context import Context
from webhook.admission.moves import read_movable
from webhook.cluster.faults import contained
from webhook.cluster.stores import Key
from webhook.fit.movable import Movable, WorkloadName
from webhook.workloads.objects import annotations, labels
from webhook.workloads.workload import Kind

OnMovable = Callable[[WorkloadName, Movable | None], None]

_ANNOTATION = keys.MOVABLE.encode()


class MovableWorkloads:
    """Of one kind. A workload is decoded only if it or some policy speaks of moving."""

    def __init__(self, kind: Kind, context: Context, on_change: OnMovable) -> None:
        self._kind = kind
        self._context = context
        self._on_change = on_change
        self._inputs: dict[Key, int] = {}

    def changed(self, key: Key, old: bytes | None, new: bytes | None) -> None:
        name, placements = (key[0], self._kind.kind, key[1]), self._context.policies.placements
        if not (new and (_ANNOTATION in new or any(p.spec.gang.movable for p in placements))):
            if self._inputs.pop(key, None) is not None:
                self._on_change(name, None)
            return
        obj, movable = msgspec.json.decode(new), None
        # Most changes are of its status, which no policy is asked about again.
        parts = obj["metadata"]["uid"], obj.get("spec"), labels(obj), annotations(obj)
        if self._inputs.get(key) != (inputs := hash(msgspec.json.encode(parts))):
            self._inputs[key] = inputs
            with contained(f"can't tell whether a {self._kind.kind} is movable", *key):
                movable = read_movable(self._kind.read(self._kind, obj), key[0], self._context)
            self._on_change(name, movable)

    def reread(self, workloads: Mapping[Key, bytes], namespaces: Container[str]) -> Iterator[None]:
        """Asks the policies again, and yields after each workload that was or may be movable."""
        for key in [key for key in workloads if key[0] in namespaces]:
            if key in self._inputs:
                self._inputs[key] = 0
            self.changed(key, None, workloads.get(key))
            if key in self._inputs:
                yield
