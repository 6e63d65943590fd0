"""Node labels as columns of interned ids."""

from collections.abc import Container, Mapping

import numpy as np

from webhook.capacity.arrays import Ids, Mask, grown
from webhook.workloads.selectors import Requirement

ABSENT = 0


class Column:
    """The id of each node's value, as for a label. Ids of values that are gone are reused."""

    def __init__(self, capacity: int) -> None:
        self.ids: Ids = np.zeros(capacity, np.int32)
        self.values: list[str | None] = [None]
        self.id_of: dict[str, int] = {}
        self._uses = [0]
        self._spare: list[int] = []

    def value(self, slot: int) -> str | None:
        return self.values[self.ids.item(slot)]

    def assign(self, slot: int, value: str | None) -> None:
        old = self.ids.item(slot)
        new = ABSENT if value is None else self.id_of.get(value) or self._add(value)
        self.ids[slot] = new
        self._uses[new] += 1
        self._uses[old] -= 1
        if old != ABSENT and not self._uses[old]:
            del self.id_of[self.values[old] or ""]
            self.values[old] = None
            self._spare.append(old)

    def meeting(self, requirement: Requirement) -> Mask:
        if requirement.operator in ("Gt", "Lt"):
            accepted = np.array([requirement.accepts(value) for value in self.values])
        else:
            # The other operators treat alike all the values that they don't list.
            accepted = np.full(len(self.values), requirement.operator in ("NotIn", "Exists"))
            accepted[ABSENT] = requirement.accepts(None)
            for value in requirement.values:
                if value in self.id_of:
                    accepted[self.id_of[value]] = requirement.accepts(value)
        return accepted.take(self.ids)

    def examples(self) -> Ids:
        """For each id in use, a slot that has it."""
        slots = np.zeros(len(self.values), np.intp)
        slots[self.ids] = np.arange(len(self.ids))
        return slots

    def ranks(self) -> Ids:
        """Each node's place in the order of values, which unlike an id owes nothing to history."""
        ranks = np.zeros(len(self.values), np.int32)
        ranks[[self.id_of[value] for value in sorted(self.id_of)]] = range(1, len(self.id_of) + 1)
        return ranks[self.ids]

    def _add(self, value: str) -> int:
        if not self._spare:
            self._spare.append(len(self.values))
            self.values.append(None)
            self._uses.append(0)
        new = self.id_of[value] = self._spare.pop()
        self.values[new] = value
        return new


class LabelColumns:
    def __init__(self, capacity: int) -> None:
        self.columns: dict[str, Column] = {}
        self._capacity = capacity
        self._keys: dict[int, tuple[str, ...]] = {}  # by slot
        self._key_sets: dict[tuple[str, ...], tuple[str, ...]] = {}

    def grow(self, capacity: int) -> None:
        self._capacity = capacity
        for column in self.columns.values():
            column.ids = grown(column.ids, capacity)

    def value(self, slot: int, key: str) -> str | None:
        column = self.columns.get(key)
        return column.value(slot) if column else None

    def of(self, slot: int, only: Container[str] | None = None) -> dict[str, str]:
        columns, keys = self.columns, self._keys.get(slot, ())
        return {key: columns[key].value(slot) or "" for key in keys if only is None or key in only}

    def replace(self, slot: int, labels: Mapping[str, str]) -> bool:
        """Whether anything changed."""
        old = self.of(slot)
        if old == labels:
            return False
        for key in old.keys() - labels.keys():
            self.columns[key].assign(slot, None)
            if not self.columns[key].id_of:
                del self.columns[key]
        for key, value in labels.items():
            if key not in self.columns:
                self.columns[key] = Column(self._capacity)
            self.columns[key].assign(slot, value)
        if len(self._key_sets) > len(self._keys):
            self._key_sets.clear()  # it only saves memory, and must not hoard it
        keys = tuple(labels)
        self._keys[slot] = self._key_sets.setdefault(keys, keys)
        return True

    def meeting(self, requirement: Requirement) -> Mask:
        column = self.columns.get(requirement.key)
        if column is None:
            return np.full(self._capacity, requirement.accepts(None))
        return column.meeting(requirement)

    def selecting(self, selector: tuple[Requirement, ...]) -> Mask:
        selected = np.ones(self._capacity, bool)
        for requirement in selector:
            selected &= self.meeting(requirement)
        return selected
