"""Nodes and the room on them, one array for each column.

Invariants:
- `free` is `allocatable` less every footprint taken, and may be negative.
- A name keeps its slot while the node exists or anything is taken on it, because a pod can be
  seen before its node and can outlive it.
- `version` changes with anything that decides where a pod could ever run, and with what health
  and windows rest on. Changes of free room, readiness and cordons go to the change log instead.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from webhook.capacity.arrays import Counts, Ids, Mask, grown
from webhook.capacity.conditions import Conditions
from webhook.capacity.images import Images
from webhook.capacity.labels import Column, LabelColumns
from webhook.capacity.records import Footprint, NodeRecord
from webhook.workloads.resources import Amounts
from webhook.workloads.selectors import NODE_NAME, Taint

_FIRST_CAPACITY = 64
_LONGEST_LOG = 8192  # a reader that is further behind does better to start over


@lru_cache(maxsize=256)
def _shared(amounts: tuple[tuple[str, int], ...]) -> Amounts:
    return dict(amounts)


class NodeTable:
    def __init__(self) -> None:
        self.capacity = _FIRST_CAPACITY
        self.version = 0
        self.cursor = 0  # how many changes have been logged
        self.slots: dict[str, int] = {}
        self.names: list[str] = []
        self.labels = LabelColumns(self.capacity)
        self.images = Images()
        self.conditions = Conditions(self.capacity)
        self.capacity_ends: dict[int, str] = {}  # by slot: its annotation
        self.present: Mask = np.zeros(self.capacity, bool)
        self.ready: Mask = np.zeros(self.capacity, bool)
        self.cordoned: Mask = np.zeros(self.capacity, bool)
        self.usable: Mask = np.zeros(self.capacity, bool)  # ready, and not cordoned
        self.usable_despite_cordon: Mask = np.zeros(self.capacity, bool)  # ready, and not leaving
        self.open_to_tolerations: list[int] = []  # the slots that only a cordon closes, in order
        self.taint_ids: Ids = np.zeros(self.capacity, np.int32)
        self.relabelled: Ids = np.zeros(
            self.capacity, np.int64
        )  # the version of its last such change
        self.taint_sets: dict[frozenset[Taint], int] = {frozenset(): 0}
        self.allocatable: defaultdict[str, Counts] = defaultdict(self._column)
        self.sizes = Column(self.capacity)  # nodes with the same allocatable have the same id
        self.free: defaultdict[str, Counts] = defaultdict(self._column)
        self.ports: dict[str, Counter[int]] = {}  # sparse, since any number can be a port
        self._own: dict[int, Amounts] = {}  # by slot: the allocatable of each node's status
        self._served: dict[int, Amounts] = {}
        self._tenants: list[int] = []
        self._spare: list[int] = []
        self._log: list[int] = []

    def put(self, node: NodeRecord) -> None:
        allocatable = _shared(tuple(node.allocatable.items()))  # first, since it can raise
        slot = self._slot(node.metadata.name)
        self._own[slot] = allocatable
        labels = {**(node.metadata.labels or {}), NODE_NAME: node.metadata.name}
        taint_id = self._taint_id(node.taints)
        if relabelled := self.labels.replace(slot, labels):
            self.relabelled[slot] = self.version + 1
        if self._resize(slot, allocatable) or relabelled or self.taint_ids[slot] != taint_id:
            self.version += 1
        notes, ends = node.metadata.annotations, self.capacity_ends.pop(slot, "")
        if notes and notes.capacity_ends:
            self.capacity_ends[slot] = notes.capacity_ends
        if self.conditions.put(slot, node) or ends != self.capacity_ends.get(slot, ""):
            self.version += 1
        self.present[slot] = True
        self.taint_ids[slot] = taint_id
        self.images.put(slot, node.large_images)
        self._set_state(slot, node.ready, node.cordoned, node.leaving)

    def remove(self, name: str) -> None:
        slot = self.slots.get(name)
        if slot is not None and self.present[slot]:
            self.version += 1
            self.present[slot] = False
            self.taint_ids[slot] = 0
            self.labels.replace(slot, {})
            self.images.put(slot, frozenset())
            self.conditions.remove(slot)
            self.capacity_ends.pop(slot, None)
            self.relabelled[slot] = self.version
            self._resize(slot, {})
            del self._own[slot]
            self._set_state(slot, ready=False, cordoned=False, leaving=False)
            self._retire(slot)

    def take(self, name: str, footprint: Footprint) -> int:
        slot = self._slot(name)
        self._account(slot, footprint, 1)
        return slot

    def give_back(self, slot: int, footprint: Footprint) -> None:
        self._account(slot, footprint, -1)
        self._retire(slot)

    def drop_unused(self, resources: Iterable[str]) -> None:
        """Resource names come and go without end, and their columns must go with them."""
        for resource in resources:
            has = self.allocatable.get(resource)
            if (has is None or not has.any()) and not self.free[resource].any():
                del self.free[resource]
                self.allocatable.pop(resource, None)

    def serve(self, slot: int, resources: dict[str, int]) -> None:
        """Extended resources that a node has through a DeviceClass, and not in its status."""
        before = self._served.pop(slot, {})
        if resources:
            self._served[slot] = resources
        if resources != before and self.present[slot]:
            self._resize(slot, self._own[slot])
            self.version += 1

    def reporting_none_of(self, resources: Iterable[str]) -> Mask:
        """A kubelet goes on listing a resource, as 0, while its device plugin is away."""
        found = np.zeros(self.capacity, bool)
        for resource in resources:
            found[[slot for slot, own in self._own.items() if own.get(resource) == 0]] = True
        return found

    def touch(self, slot: int) -> None:
        self._log.append(slot)
        self.cursor += 1
        if len(self._log) > _LONGEST_LOG:
            del self._log[: _LONGEST_LOG // 2]

    def changed_since(self, cursor: int) -> list[int] | None:
        """The slots whose room has changed, or None if the log no longer reaches that far."""
        first = len(self._log) - (self.cursor - cursor)
        return self._log[first:] if first >= 0 else None

    def _account(self, slot: int, footprint: Footprint, sign: int) -> None:
        for resource, needed in footprint.requests:
            self.free[resource][slot] -= sign * needed
        for port in footprint.ports:
            holders = self.ports.setdefault(port, Counter())
            holders[slot] += sign
            if not holders[slot]:
                del holders[slot]
            if not holders:
                del self.ports[port]
        self._tenants[slot] += sign
        self.touch(slot)

    def _resize(self, slot: int, allocatable: dict[str, int]) -> bool:
        changed = False
        if allocatable and (served := self._served.get(slot)):
            allocatable = allocatable | {r: n for r, n in served.items() if not allocatable.get(r)}
        for resource in {*self.allocatable, *allocatable}:
            if growth := allocatable.get(resource, 0) - self.allocatable[resource].item(slot):
                self.allocatable[resource][slot] += growth
                self.free[resource][slot] += growth
                changed = True
        if changed:
            self.sizes.assign(slot, repr(sorted(allocatable.items())) if allocatable else None)
            self.drop_unused(self.allocatable.keys() - allocatable.keys())
        return changed

    def _set_state(self, slot: int, ready: bool, cordoned: bool, leaving: bool) -> None:
        before = self.ready[slot], self.cordoned[slot], self.usable_despite_cordon[slot]
        if before != (ready, cordoned, ready and not leaving):
            self.ready[slot], self.cordoned[slot] = ready, cordoned
            self.usable[slot] = ready and not cordoned
            self.usable_despite_cordon[slot] = ready and not leaving
            if cordoned or before[1]:
                only_cordoned = self.cordoned & self.usable_despite_cordon
                self.open_to_tolerations = np.flatnonzero(only_cordoned).tolist()
            self.touch(slot)

    def _taint_id(self, taints: frozenset[Taint]) -> int:
        if taints not in self.taint_sets and len(self.taint_sets) > self.capacity:
            # Autoscalers put the time in a taint's value, so old sets must be dropped.
            in_use, renumbered = np.unique(np.append(0, self.taint_ids), return_inverse=True)
            sets = list(self.taint_sets)
            self.taint_sets = {sets[old]: new for new, old in enumerate(in_use)}
            self.taint_ids = renumbered[1:].astype(np.int32)
        return self.taint_sets.setdefault(taints, len(self.taint_sets))

    def _slot(self, name: str) -> int:
        slot = self.slots.get(name)
        if slot is None:
            if not self._spare:
                self._add_slot()
            slot = self.slots[name] = self._spare.pop()
            self.names[slot] = name
        return slot

    def _retire(self, slot: int) -> None:
        if not self._tenants[slot] and not self.present[slot]:
            del self.slots[self.names[slot]]
            self._spare.append(slot)

    def _add_slot(self) -> None:
        self._spare.append(len(self.names))
        self.names.append("")
        self._tenants.append(0)
        if len(self.names) <= self.capacity:
            return
        self.capacity += self.capacity // 4
        self.version += 1
        self.labels.grow(self.capacity)
        self.conditions.grow(self.capacity)
        self.sizes.ids = grown(self.sizes.ids, self.capacity)
        states = ("present", "ready", "cordoned", "usable", "usable_despite_cordon")
        for flag in (*states, "taint_ids", "relabelled"):
            setattr(self, flag, grown(getattr(self, flag), self.capacity))
        for amounts in (self.allocatable, self.free):
            amounts.update({name: grown(column, self.capacity) for name, column in amounts.items()})

    def _column(self) -> Counts:
        return np.zeros(self.capacity, np.int64)
