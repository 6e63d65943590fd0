"""The nodes that a health agent has marked as unwell, though they may still be Ready."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple

import numpy as np

from webhook.capacity.arrays import Ids, Mask
from webhook.capacity.table import NodeTable
from webhook.topology.families import INSTANCE_TYPE_KEYS
from webhook.workloads.selectors import Requirement

UNWELL = "a health agent's report"  # which rules out some nodes


class Sign(NamedTuple):
    """A condition or a label that means a node is unwell. `*` stands for any text."""

    is_label: bool
    key: str  # a condition's type, or a label's key
    values: tuple[str, ...]


class Mark(NamedTuple):
    """A sign, as some nodes show it."""

    is_label: bool
    key: str
    value: str
    nodes: Mask

    def __str__(self) -> str:
        return f"{self.key}={self.value}"


def on_most_of_a_pool(table: NodeTable, nodes: Mask) -> Mask:
    """Those of `nodes` that are more than half of their instance type, and not just one."""
    column = next(filter(None, map(table.labels.columns.get, INSTANCE_TYPE_KEYS)), table.sizes)
    sizes, marked = (np.bincount(column.ids, each) for each in (table.present, nodes))
    found: Mask = nodes & ((marked > 1) & (2 * marked > sizes))[column.ids]
    return found


class Health:
    """Good for one version of the table."""

    def __init__(self, table: NodeTable, signs: tuple[Sign, ...]) -> None:
        self._table = table
        self.marks = [mark for sign in signs for mark in _marks(table, sign)]
        marked, believed = np.zeros((2, table.capacity), bool)
        for mark in self.marks:
            marked |= mark.nodes
            believed |= mark.nodes & ~on_most_of_a_pool(table, mark.nodes)
        # So many faults at once are less likely than one of the agent that reports them.
        self.unwell: Mask = believed & ~on_most_of_a_pool(table, believed) if self.marks else marked
        self.ignored: Mask = marked & ~self.unwell
        self.slots: Ids = np.flatnonzero(self.unwell)

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset([self._table.names[slot] for slot in self.slots.tolist()])

    def marks_on(self, slot: int) -> list[Mark]:
        return list({str(mark): mark for mark in self.marks if mark.nodes[slot]}.values())

    def cause(self, node: str) -> str:
        return ", ".join(map(str, self.marks_on(self._table.slots[node])))


def _marks(table: NodeTable, sign: Sign) -> Iterator[Mark]:
    columns = (table.labels if sign.is_label else table.conditions.statuses).columns
    keys = [key for key in columns if fnmatchcase(key, sign.key)] if "*" in sign.key else [sign.key]
    for key in sorted(columns.keys() & keys):
        for value in sorted(columns[key].id_of):
            if any(fnmatchcase(value, pattern) for pattern in sign.values):
                nodes = columns[key].meeting(Requirement(key, "In", (value,)))
                yield Mark(sign.is_label, key, value, nodes)
