"""The fleet's accelerators, by instance type. A node with no such label has the empty type."""

import numpy as np

from webhook.capacity.arrays import Ids, Mask
from webhook.capacity.fleet import Fleet
from webhook.capacity.summary import accelerators
from webhook.topology.families import INSTANCE_TYPE_KEYS
from webhook.workloads.shape import PodShape


class Hardware:
    """It is good until the next change of a node."""

    def __init__(self, fleet: Fleet) -> None:
        table, numbers = fleet.table, {"": 0}
        self.version = table.version
        self._fleet = fleet
        self._numbers: Ids = np.zeros(table.capacity, np.intp)
        for column in filter(None, map(table.labels.columns.get, INSTANCE_TYPE_KEYS[::-1])):
            own = np.array([numbers.setdefault(each or "", len(numbers)) for each in column.values])
            self._numbers = np.where(column.ids > 0, own[column.ids], self._numbers)
        self._names = list(numbers)
        sums = np.bincount(self._numbers, accelerators(fleet)[0], len(numbers))
        self.accelerators = {
            name: int(n) for name, n in sorted(zip(numbers, sums, strict=True)) if n
        }
        self._by_shape: dict[PodShape, tuple[str, ...]] = {}

    def type_at(self, slot: int) -> str:
        return self._names[self._numbers.item(slot)] if slot < len(self._numbers) else ""

    def types_for(self, shape: PodShape) -> tuple[str, ...]:
        """Those with a node that could hold such a pod."""
        if (types := self._by_shape.get(shape)) is None:
            numbers = np.unique(self._numbers[self._fleet.ceiling(shape).could > 0])
            types = self._by_shape[shape] = tuple(sorted(self._names[n] for n in numbers.tolist()))
        return types

    def nodes(self, types: tuple[str, ...]) -> Mask:
        return np.array([name in types for name in self._names])[self._numbers]

    def changed_since(self, earlier: "Hardware") -> Mask:
        """The nodes that have another type now."""
        known = len(earlier._numbers)
        same = [self._names.index(n) if n in self._names else -1 for n in earlier._names]
        changed: Mask = self._numbers > 0
        changed[:known] = self._numbers[:known] != np.array(same)[earlier._numbers]
        return changed
