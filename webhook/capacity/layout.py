"""The fleet as trees of domains.

A pool is the nodes that share their levels and their instance type. Its nodes are sorted by path,
so every domain is a run of them. Depth 0 is the whole pool, and depth N its Nth level. Each domain
has a cell, its place in the flat arrays that hold a number for every domain.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

import numpy as np

from webhook.capacity.arrays import Counts, Ids
from webhook.capacity.pools import Members, PoolKey
from webhook.capacity.table import NodeTable
from webhook.topology.levels import BOTTOM, Level, depth_of
from webhook.workloads.selectors import Requirement


class Span(NamedTuple):
    """The levels that a gang may take."""

    level: str  # its own
    broadest: str
    gathers: bool  # whether it tries those below its own first, down to the bottom


class Pool:
    def __init__(self, table: NodeTable, key: PoolKey, members: Members, first_cell: int) -> None:
        self.table = table
        self.levels, self.type_requirement = key
        self.instance_type = key[1].values[0] if key[1] else ""
        self.slots, self.starts = members
        self.cells: list[slice] = []  # by depth
        for starts in self.starts:
            self.cells.append(slice(first_cell, first_cell := first_cell + len(starts) - 1))
        self._depths: dict[str, int | None] = {"": 0}
        self._value_ids: dict[str, set[int]] = {}
        self._reuses_ids = {0: False}

    def depth_of(self, level: str) -> int | None:
        """None if the pool lacks the level. The empty name stands for the whole pool."""
        if level not in self._depths:
            index = depth_of(level, self.levels)
            self._depths[level] = None if index is None else index + 1
        return self._depths[level]

    def depths(self, span: Span) -> range:
        """Narrowest first."""
        own, broadest = self.depth_of(span.level), self.depth_of(span.broadest)
        if broadest is None or (own is None and span.broadest):
            return range(0)
        narrowest = max(own or 0, (self.depth_of(BOTTOM) or 0) if span.gathers else 0)
        return range(narrowest, min(broadest, narrowest) - 1, -1)

    def domain_at(self, position: int, depth: int) -> "Domain":
        return Domain(self, depth, int(self.starts[depth].searchsorted(position, "right")) - 1)

    def holds(self, domain: "Domain") -> bool:
        """Whether any of its nodes has the value of a domain, which may be another pool's."""
        if domain.level is None:
            return True
        key = domain.level.key
        column = self.table.labels.columns[key]
        if key not in self._value_ids:
            self._value_ids[key] = set(np.unique(column.ids[self.slots]).tolist())
        return column.id_of[domain.value] in self._value_ids[key]

    def reuses_ids(self, depth: int) -> bool:
        """Whether one of its values at this depth also stands under another parent, in any pool."""
        if depth not in self._reuses_ids:
            *parents, own = (self.table.labels.columns[each.key] for each in self.levels[:depth])
            example = np.full(len(own.values), -1)  # one of our nodes, for each value
            example[own.ids[self.slots]] = self.slots
            namesakes = np.flatnonzero(example[own.ids] >= 0)
            examples = example[own.ids[namesakes]]
            differ = ((parent.ids[namesakes] != parent.ids[examples]).any() for parent in parents)
            self._reuses_ids[depth] = any(differ)
        return self._reuses_ids[depth]


class Domain(NamedTuple):
    pool: Pool
    depth: int
    number: int

    @property
    def start(self) -> int:
        return self.pool.starts[self.depth].item(self.number)

    @property
    def stop(self) -> int:
        return self.pool.starts[self.depth].item(self.number + 1)

    @property
    def slots(self) -> Ids:
        return self.pool.slots[self.start : self.stop]

    @property
    def cell(self) -> int:
        return int(self.pool.cells[self.depth].start) + self.number

    @property
    def level(self) -> Level | None:
        return self.pool.levels[self.depth - 1] if self.depth else None

    @property
    def value(self) -> str:
        return self._label(self.level.key) if self.level else ""

    @property
    def path(self) -> tuple[str, ...]:
        return tuple(self._label(level.key) for level in self.pool.levels[: self.depth])

    def up_to(self, depth: int) -> "Domain":
        return self if depth >= self.depth else self.pool.domain_at(self.start, depth)

    def below(self, depth: int) -> range:
        """The numbers of the domains inside this one at a greater depth."""
        return range(*self.pool.starts[depth].searchsorted((self.start, self.stop)))

    def requirements(self) -> list[Requirement]:
        """What selects this domain: its value, and its parents' where values repeat."""
        first = 0 if self.pool.reuses_ids(self.depth) else self.depth - 1
        levels = self.pool.levels[first : self.depth] if self.depth else ()
        return [Requirement(level.key, "In", (self._label(level.key),)) for level in levels]

    def _label(self, key: str) -> str:
        return self.pool.table.labels.value(self.pool.slots.item(self.start), key) or ""


class Layout:
    """The pools that a workload sees when it asks for `level`."""

    def __init__(self, table: NodeTable, members: dict[PoolKey, Members]) -> None:
        self.table = table
        self.pools: list[Pool] = []
        self.size = 0  # of cells
        for key, own in members.items():
            self.pools.append(Pool(table, key, own, self.size))
            self.size = self.pools[-1].cells[-1].stop
        self._rows = [(pool, depth) for pool in self.pools for depth in range(len(pool.cells))]
        self._row_starts = [pool.cells[depth].start for pool, depth in self._rows]
        self._tiers: dict[Span, list[Ids]] = {}

    def domain(self, cell: int) -> Domain:
        row = bisect_right(self._row_starts, cell) - 1
        return Domain(*self._rows[row], cell - self._row_starts[row])

    def tiers(self, span: Span) -> list[Ids]:
        """The cells that compete with each other, narrowest first.

        Pools compete at the same height above their own bottom. No domain at all comes last.
        """
        if span not in self._tiers:
            by_height: defaultdict[float, list[Ids]] = defaultdict(list)
            for pool in self.pools:
                for height, depth in enumerate(pool.depths(span)):
                    cells = np.arange(pool.cells[depth].start, pool.cells[depth].stop)
                    by_height[height if depth else math.inf].append(cells)
            self._tiers[span] = [np.concatenate(by_height[each]) for each in sorted(by_height)]
        return self._tiers[span]

    @cached_property
    def first_slots(self) -> Ids:
        """For each cell, one of its nodes."""
        return np.concatenate([p.slots[starts[:-1]] for p in self.pools for starts in p.starts])

    @cached_property
    def cells_of(self) -> Ids:
        """For each slot, the cells of the domains that hold it, padded with a spare cell."""
        height = max((len(pool.cells) for pool in self.pools), default=1)
        cells = np.full((self.table.capacity, height), self.size, np.intp)
        for pool in self.pools:
            for depth, span in enumerate(pool.cells):
                numbers = np.arange(span.start, span.stop)
                cells[pool.slots, depth] = np.repeat(numbers, np.diff(pool.starts[depth]))
        return cells

    def sums(self, per_node: Counts) -> Counts:
        """A number for every cell, from one for every slot."""
        slots, leaf_starts, first_leaves, leaves_after = self._runs
        before = np.zeros(len(leaf_starts) + 1, np.int64)
        np.add.reduceat(per_node.take(slots), leaf_starts, dtype=np.int64).cumsum(out=before[1:])
        return before.take(leaves_after) - before.take(first_leaves)

    @cached_property
    def _runs(self) -> tuple[Ids, Ids, Ids, Ids]:
        """All slots in a row, where each leaf starts in it, and each cell's run of leaves."""
        none, spare = np.zeros(0, np.intp), np.zeros(1, np.intp)
        leaves, starts, stops, offset = [none], [], [], 0
        for pool in self.pools:
            leaves.append(pool.starts[-1][:-1] + offset)
            starts += [each[:-1] + offset for each in pool.starts]
            stops += [each[1:] + offset for each in pool.starts]
            offset += len(pool.slots)
        leaf_starts = np.concatenate(leaves)
        return (
            np.concatenate([none, *(pool.slots for pool in self.pools)]),
            leaf_starts,
            leaf_starts.searchsorted(np.concatenate([*starts, spare])),
            leaf_starts.searchsorted(np.concatenate([*stops, spare])),
        )

    def locate(self, node: str) -> tuple[Pool, int] | None:
        """A node's pool, and its position there."""
        slot = self.table.slots.get(node)
        pools, positions = self._places
        if slot is None or pools[slot] < 0:
            return None
        return self.pools[pools.item(slot)], positions.item(slot)

    @cached_property
    def _places(self) -> tuple[Ids, Ids]:
        pools, positions = np.full((2, self.table.capacity), -1, np.int32)
        for number, pool in enumerate(self.pools):
            pools[pool.slots], positions[pool.slots] = number, np.arange(len(pool.slots))
        return pools, positions
