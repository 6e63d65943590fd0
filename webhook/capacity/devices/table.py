"""The devices on each node, and which of them are allocated.

Invariants:
- A node's devices are numbered through the current slices of its pools, in order.
- A device is taken while a claim has it, unless every pod of that claim has left its node. The
  claim is about to lose it then, and a preemptor must not look for more victims meanwhile.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from webhook.capacity.arrays import Bits, Counts, Ids, grown
from webhook.capacity.devices.claims import ResourceClaim
from webhook.capacity.devices.selectors import Uncountable, selected
from webhook.capacity.devices.slices import PoolId, Slice
from webhook.capacity.records import Footprint
from webhook.capacity.table import NodeTable

_NOTHING = Footprint(())  # keeps a node's slot for slices that come before it, or outlive it


class Holding(NamedTuple):
    """What a pod has through its claims. A shared claim counts for its first pod."""

    devices: int
    accelerators: int
    extended: int  # accelerators that it asked for as resources, whose names may count already


NO_HOLDING = Holding(0, 0, 0)


class NodeSlice(NamedTuple):
    devices: Slice
    offset: int
    is_complete: bool  # whether all the slices of its pool are there


@dataclass(slots=True)
class _Node:
    slot: int
    pools: tuple[PoolId, ...] = ()
    slices: tuple[NodeSlice, ...] = ()
    accelerators: int = 0
    holders: tuple[str, ...] = ()
    left: frozenset[str] = frozenset()  # pods that have gone, and that some claim still names


@dataclass(slots=True)
class _Pool:
    slices: dict[str, Slice] = field(default_factory=dict)  # by name, of any generation
    current: tuple[Slice, ...] = ()
    claims: dict[Hashable, ResourceClaim] = field(default_factory=dict)


class DeviceTable:
    def __init__(self, table: NodeTable) -> None:
        self.known = False  # whether slices can be seen at all
        self.nodes: dict[str, _Node] = {}
        self.shared: dict[PoolId, list[Slice]] = {}  # the slices that belong to no one node
        self.holdings: dict[str, Holding] = {}  # by pod
        self.on_holding: Callable[[str], None] = lambda uid: None
        self.clock = self.slices_clock = 0
        # By slot: the clock at the last change of a node's slices, and at that of anything.
        self._slices_changed_at: Ids = np.zeros(0, int)
        self._changed_at: Ids = np.zeros(0, int)
        self._counts = np.zeros(0, [("total", int), ("taken", int)])  # of accelerators
        self._taken: Bits = np.zeros(0, object)
        self._table = table
        self._pools: dict[PoolId, _Pool] = {}
        self._pool_of: dict[str, PoolId] = {}  # by slice
        self._served: Mapping[str, tuple[str, ...]] = {}

    @property
    def taken(self) -> Bits:
        """By slot."""
        if len(self._taken) < (capacity := self._table.capacity):
            for name in ("_taken", "_counts", "_changed_at", "_slices_changed_at"):
                setattr(self, name, grown(getattr(self, name), capacity))
        return self._taken

    @property
    def slice_names(self) -> set[str]:
        return set(self._pool_of)

    def accelerators(self) -> tuple[Counts, Counts]:
        """By slot: all, and those that are taken."""
        counts = self._counts[: len(self.taken)]
        return counts["total"], counts["taken"]

    def changed_since(self, clock: int) -> Iterator[tuple[int, bool]]:
        """Each slot, and whether its slices have changed."""
        slots = (self._changed_at > clock).nonzero()[0]
        return zip(slots.tolist(), (self._slices_changed_at[slots] > clock).tolist(), strict=True)

    def slices_at(self, slot: int) -> tuple[NodeSlice, ...]:
        node = self.nodes.get(self._table.names[slot])
        return node.slices if node and node.slot == slot else ()

    def put_slice(self, name: str, new: Slice | None) -> None:
        if (old := self._pool_of.pop(name, None)) is not None:
            del self._pools[old].slices[name]
        if new:
            self._pool_of[name] = new.pool
            self._pools.setdefault(new.pool, _Pool()).slices[name] = new
        for pool in filter(None, {old, new.pool if new else None}):
            self._settle(pool)

    def change_claim(
        self, key: Hashable, old: ResourceClaim | None, new: ResourceClaim | None
    ) -> None:
        before, after = ({p for p, _ in each.devices} if each else set() for each in (old, new))
        for pool in before - after:
            del self._pools[pool].claims[key]
        for pool in after if new else ():
            self._pools.setdefault(pool, _Pool()).claims[key] = new  # type: ignore[assignment]
        pools = before | after
        for name in {each.node for pool in pools for each in self._pools[pool].current} - {""}:
            self._count_taken(self.nodes[name])
        for pool in before - after:
            self._drop_if_unused(pool)

    def pod_left(self, name: str, uid: str) -> None:
        node = self.nodes.get(name)
        if node and any(uid in claim.consumers for claim in self._claims(node)):
            node.left |= {uid}
            self._count_taken(node)

    def name_of_pod(self, name: str, uid: str) -> str | None:
        """If it has devices on this node."""
        claims = self._claims(self.nodes[name]) if uid in self.holdings else ()
        named = (c.consumer_names[c.consumers.index(uid)] for c in claims if uid in c.consumers)
        return next(named, None)

    def serve(self, selectors: Mapping[str, tuple[str, ...]]) -> None:
        """By extended resource, the selectors of the class that serves it."""
        if selectors != self._served:
            self._served = selectors
            for node in self.nodes.values():
                self._serve(node)

    def _settle(self, pool_id: PoolId) -> None:
        pool = self._pools[pool_id]
        newest = max((each.generation for each in pool.slices.values()), default=0)
        current = tuple(s for _, s in sorted(pool.slices.items()) if s.generation == newest)
        names = [name for each in current for name in each.names]
        before, pool.current = pool.current, current if len(set(names)) == len(names) else ()
        self._drop_if_unused(pool_id)
        if before == pool.current:
            return
        self._table.version += 1
        self.slices_clock = self.clock = self.clock + 1
        self.shared.pop(pool_id, None)
        if shared := [each for each in pool.current if not each.node]:
            self.shared[pool_id] = shared
        now = {each.node for each in pool.current}
        for name in now.union(each.node for each in before) - {""}:
            if name not in self.nodes:
                self.nodes[name] = _Node(self._table.take(name, _NOTHING))
            node = self.nodes[name]
            node.pools = tuple(
                sorted({*node.pools} - {pool_id} | ({pool_id} if name in now else set()))
            )
            self._number(name, node)

    def _number(self, name: str, node: _Node) -> None:
        slices, offset, accelerators, second_forms = [], 0, 0, 0
        for pool in (self._pools[each] for each in node.pools):
            for each in (own for own in pool.current if own.node == name):
                slices.append(NodeSlice(each, offset, len(pool.current) >= each.pool_size))
                own, seconds = each.accelerators()
                accelerators |= own << offset
                second_forms |= seconds << offset
                offset += len(each.names)
        node.slices, node.accelerators = tuple(slices), accelerators
        self._count_taken(node)
        self._slices_changed_at[node.slot] = self.clock
        self._counts["total"][node.slot] = (
            accelerators & ~second_forms or accelerators
        ).bit_count()
        self._serve(node)
        if not slices:
            del self.nodes[name]
            self._table.give_back(node.slot, _NOTHING)

    def _count_taken(self, node: _Node) -> None:
        taken, named = 0, set[str]()
        held: dict[str, Holding] = {}
        for each, offset, _ in node.slices:
            for claim in self._pools[each.pool].claims.values():
                own = (name for pool, names in claim.devices if pool == each.pool for name in names)
                devices = sum({1 << offset + each.names.index(n) for n in own if n in each.names})
                named.update(claim.consumers)
                holder = next((uid for uid in claim.consumers if uid not in node.left), None)
                taken |= devices if holder or not claim.consumers else 0
                if holder and devices:
                    more = (devices & node.accelerators).bit_count()
                    has = held.get(holder, NO_HOLDING)
                    held[holder] = Holding(
                        has.devices | devices,
                        has.accelerators + more * (not claim.is_extended),
                        has.extended + more * claim.is_extended,
                    )
        self.taken[node.slot] = taken
        self.clock += 1
        self._changed_at[node.slot] = self.clock
        self._counts["taken"][node.slot] = (taken & node.accelerators).bit_count()
        self._table.touch(node.slot)
        before, node.holders, node.left = node.holders, tuple(held), node.left & named
        for uid in {*before, *held}:
            old = self.holdings.pop(uid, None)
            if uid in held:
                self.holdings[uid] = held[uid]
            if old != held.get(uid):
                self.on_holding(uid)

    def _serve(self, node: _Node) -> None:
        counts: Counter[str] = Counter()
        for resource, selectors in self._served.items():
            with suppress(Uncountable):  # which is said to each pod that asks for it
                counts[resource] = sum(
                    selected(selectors, s.devices).bit_count() for s in node.slices
                )
        self._table.serve(node.slot, dict(+counts))

    def _claims(self, node: _Node) -> Iterator[ResourceClaim]:
        return (claim for pool in node.pools for claim in self._pools[pool].claims.values())

    def _drop_if_unused(self, pool_id: PoolId) -> None:
        if not (self._pools[pool_id].slices or self._pools[pool_id].claims):
            del self._pools[pool_id]
