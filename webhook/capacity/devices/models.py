"""Nodes whose devices look the same to a claim are of one model, and are counted as one."""

from collections.abc import Hashable
from functools import lru_cache
from itertools import chain

import numpy as np

from webhook.capacity.arrays import Ids, grown
from webhook.capacity.devices.slices import Column, Field
from webhook.capacity.devices.table import DeviceTable, NodeSlice


def agreeing(slices: tuple[NodeSlice, ...], field: Field) -> tuple[int, ...]:
    """The sets of devices that have the same value."""
    return _agreeing(*[each.devices.column(field) for each in slices])


@lru_cache(maxsize=256)
def _agreeing(*columns: Column) -> tuple[int, ...]:
    groups: dict[Hashable, int] = {}
    for number, value in enumerate(chain(*columns)):
        if value is not None:
            groups[value] = groups.get(value, 0) | 1 << number
    return tuple(groups.values())


class Models:
    """For the claims that read these `names`, and match on these `fields`.

    A state is a model, and the devices that are taken. Numbers are good until `epoch` changes.
    """

    def __init__(
        self, table: DeviceTable, names: frozenset[str] | None, fields: tuple[Field, ...]
    ) -> None:
        self.epoch = 0
        self._table, self._names, self._fields = table, names, fields
        self._start_over()

    def _start_over(self) -> None:
        self.epoch += 1
        self.examples: list[tuple[NodeSlice, ...]] = [()]  # by model
        self.states = [(0, 0)]
        self.of_node: Ids = np.zeros(0, np.int32)
        self.state_of_node: Ids = np.zeros(0, np.int32)
        self._state_numbers = {(0, 0): 0}
        self._model_numbers: dict[Hashable, int] = {}
        self._read: dict[tuple[Field, ...], list[int]] = {}
        self._clock = 0

    def refresh(self) -> None:
        table, taken = self._table, self._table.taken
        if len(self.states) + len(self.examples) > 8 * len(taken):  # most are out of use
            self._start_over()
        if len(self.of_node) < len(taken):
            self.of_node = grown(self.of_node, len(taken))
            self.state_of_node = grown(self.state_of_node, len(taken))
        if self._clock == table.clock:
            return
        for slot, has_new_slices in table.changed_since(self._clock):
            if has_new_slices:
                self.of_node[slot] = self._model(table.slices_at(slot))
            state = self.of_node.item(slot), taken[slot]
            if state not in self._state_numbers:
                self._state_numbers[state] = len(self.states)
                self.states.append(state)
            self.state_of_node[slot] = self._state_numbers[state]
        self._clock = table.clock

    def _model(self, slices: tuple[NodeSlice, ...]) -> int:
        key = (*map(self._looks, slices), *(agreeing(slices, field) for field in self._fields))
        if key not in self._model_numbers:
            self._model_numbers[key] = len(self.examples)
            self.examples.append(slices)
        return self._model_numbers[key]

    def _looks(self, placed: NodeSlice) -> Hashable:
        devices, names = placed.devices, self._names
        if (read := self._read.get(devices.fields)) is None:
            read = [n for n, each in enumerate(devices.fields) if names is None or each[2] in names]
            self._read[devices.fields] = read
        columns = tuple([(devices.fields[n], devices.columns[n]) for n in read])
        return devices.driver, placed.is_complete, devices.taints, devices.unsupported, columns
