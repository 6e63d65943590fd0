"""Which nodes form a pool, and their order in it: by path, and then by name."""

from bisect import bisect_left
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from webhook.capacity.arrays import Ids
from webhook.capacity.table import NodeTable
from webhook.topology.families import INSTANCE_TYPE_KEYS
from webhook.topology.levels import Level, Levels
from webhook.workloads.selectors import NODE_NAME, Requirement

PoolKey = tuple[tuple[Level, ...], Requirement | None]  # its levels and its instance type


class Members(NamedTuple):
    slots: Ids
    starts: list[Ids]  # by depth: where each domain begins, then the pool's size


class Pooling(NamedTuple):
    """As a workload sees the nodes when it asks for `level`."""

    table: NodeTable
    levels: Levels
    level: str
    by_type: bool

    def afresh(self) -> dict[PoolKey, Members]:
        columns, ranks, pools = self.table.labels.columns, dict[str, Ids](), {}
        for pool, slots in self._groups().items():
            keys = _order_keys(pool)
            ranks |= {key: columns[key].ranks() for key in keys if key not in ranks}
            order = np.lexsort([ranks[key][slots] for key in reversed(keys)])
            pools[pool] = self._members(pool, slots[order])
        return _in_order(pools)

    def after(
        self, before: dict[PoolKey, Members], moved: Collection[int]
    ) -> dict[PoolKey, Members]:
        """The same, where only these few nodes have come, gone or been relabelled."""
        is_moved = np.zeros(self.table.capacity, bool)
        is_moved[list(moved)] = True
        leaving = {pool: is_moved[members.slots] for pool, members in before.items()}
        changed = {pool: before[pool].slots[~gone] for pool, gone in leaving.items() if gone.any()}
        for slot in filter(self.table.present.item, moved):
            pool = self._pool_of(slot)
            slots = changed.get(
                pool, before[pool].slots if pool in before else np.zeros(0, np.intp)
            )
            at = self._place_of(slot, slots, _order_keys(pool))
            changed[pool] = np.concatenate((slots[:at], [slot], slots[at:]))
        kept = {pool: members for pool, members in before.items() if pool not in changed}
        return _in_order(
            kept | {p: self._members(p, slots) for p, slots in changed.items() if len(slots)}
        )

    def _place_of(self, slot: int, slots: Ids, keys: Iterable[str]) -> int:
        columns = [self.table.labels.columns[key] for key in keys]

        def path(each: int) -> list[str]:
            return [column.value(each) or "" for column in columns]

        return bisect_left(range(len(slots)), path(slot), key=lambda at: path(slots.item(at)))

    def _members(self, pool: PoolKey, slots: Ids) -> Members:
        begins = np.zeros(len(slots) + 1, bool)
        begins[0] = begins[-1] = True
        starts = [begins.nonzero()[0]]
        for level in pool[0]:
            values = self.table.labels.columns[level.key].ids.take(slots)
            begins[1:-1] |= values[1:] != values[:-1]
            starts.append(begins.nonzero()[0])
        return Members(slots, starts)

    def _pool_of(self, slot: int) -> PoolKey:
        labels = self.table.labels.of(slot)
        types = [Requirement(k, "In", (labels[k],)) for k in INSTANCE_TYPE_KEYS if k in labels]
        return self.levels.of_node(labels, self.level), types[0] if self.by_type and types else None

    def _groups(self) -> dict[PoolKey, Ids]:
        """Nodes that agree in all that decides a pool are asked about once, through one of them."""
        labels, hierarchies = self.table.labels, self.levels.hierarchies
        present = np.flatnonzero(self.table.present)
        level_keys = {each.key for hierarchy in hierarchies for each in hierarchy.levels}
        type_keys = INSTANCE_TYPE_KEYS if self.by_type else ()
        traits: list[Ids] = [
            *(
                (labels.meeting(Requirement(key, "Exists")) & ~labels.meeting(_blank(key))).view(
                    "i1"
                )
                for key in level_keys & labels.columns.keys()
            ),
            *(labels.selecting(h.selector).view("i1") for h in hierarchies if h.selector),
            *(labels.columns[key].ids for key in type_keys if key in labels.columns),
        ]
        kinds = np.zeros(len(present), np.int64)
        for trait in traits:
            if len(present) and kinds.max() > 2**31:
                kinds = np.unique(kinds, return_inverse=True)[1]
            kinds = kinds * (int(trait.max()) + 1) + trait[present]
        groups: dict[PoolKey, list[Ids]] = {}
        for kind in np.unique(kinds):
            slots = present[kinds == kind]
            groups.setdefault(self._pool_of(slots.item(0)), []).append(slots)
        return {pool: np.concatenate(parts) for pool, parts in groups.items()}


def _order_keys(pool: PoolKey) -> list[str]:
    return [*(each.key for each in pool[0]), NODE_NAME]


def _in_order(pools: dict[PoolKey, Members]) -> dict[PoolKey, Members]:
    def order(
        item: tuple[PoolKey, Members],
    ) -> tuple[list[str], Requirement | tuple[()], list[str]]:
        levels, instance_type = item[0]
        return [each.key for each in levels], instance_type or (), [each.name for each in levels]

    return dict(sorted(pools.items(), key=order))


def _blank(key: str) -> Requirement:
    return Requirement(key, "In", ("",))
