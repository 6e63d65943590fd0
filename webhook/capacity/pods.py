"""Bound pods, one array for each column. A row is good until its pod changes or goes.

The pods of one workload share their traits, so a question about pods is asked once for each
workload, and its answer is spread over the rows.
"""

import math
from collections import Counter
from collections.abc import Callable, Container, Iterable
from itertools import count

import numpy as np

from webhook import keys
from webhook.capacity.arrays import Bits, Counts, Ids, Mask, grown
from webhook.capacity.devices.table import NO_HOLDING, DeviceTable, Holding
from webhook.capacity.records import RESIDENT, Footprint, Lifetime, PodRecord, PodTraits
from webhook.capacity.table import NodeTable
from webhook.capacity.usage import Usage
from webhook.workloads.accelerators import Worths, requested_accelerators

_FIRST_CAPACITY = 64
_NO_POD = PodTraits("", (), None, Footprint((), (), RESIDENT), ())  # stands in a spare row
# A Lifetime, after a number that tells a row's pod from those that had the row before.
_LIFETIME = np.dtype(
    [
        ("serial", int),
        ("start", float),
        ("limit", float),
        ("deletion", float),
        ("restarts", bool),
        ("is_unready", bool),
        ("is_ready", bool),
        ("was_moved", bool),
    ]
)


class PodTable:
    def __init__(self, nodes: NodeTable, devices: DeviceTable) -> None:
        self.rows: dict[str, int] = {}  # by uid
        self.uids: list[str] = []
        self.slots: Ids = np.zeros(_FIRST_CAPACITY, np.int32)
        self.priorities: Counts = np.full(_FIRST_CAPACITY, RESIDENT, np.int64)
        self.lifetimes = np.zeros(_FIRST_CAPACITY, _LIFETIME)
        self.generation = 0  # changes when accelerators come free, or go to a pod in no gang
        self.with_anti_affinity: dict[PodTraits, int] = {}  # with the id of each
        self.detached: dict[PodTraits, int] = {}  # from their ReplicaSets, for a move
        self.accelerators: Counter[str] = Counter()  # by namespace
        self.accelerators_by_node: dict[str, Counter[int]] = {}  # likewise
        self.changes: Counter[str] = Counter()  # a number that differs after each change of those
        self.changed_rows: set[int] | None = None  # noted only while shares are counted
        self.worths: Worths = ()
        self.schedulers: dict[str, float] = {}  # by name: the latest start of a pod that it bound
        self._names: dict[str, str] = {}  # by uid
        self._nodes = nodes
        self._devices = devices
        devices.on_holding = self._count_again
        self._held: Bits = np.zeros(_FIRST_CAPACITY, object)
        self._serials = count(1)
        self._spare_rows: list[int] = []
        self._trait_ids: Ids = np.zeros(_FIRST_CAPACITY, np.int32)
        self._has_accelerators: Mask = np.zeros(_FIRST_CAPACITY, bool)
        self._traits = [_NO_POD]
        self._uses = [0]
        self._spare_ids: list[int] = []
        self._by_namespace: dict[str, dict[PodTraits, int]] = {}

    def put(self, pod: PodRecord) -> None:
        uid = pod.metadata.uid
        if node := pod.node:
            traits, lifetime = pod.traits, pod.lifetime
            if self.put_bound(uid, node, traits, lifetime):
                self._names[uid] = pod.metadata.name
            scheduler = pod.spec.get("schedulerName") or keys.DEFAULT_SCHEDULER
            start = lifetime.start if lifetime.start < math.inf else 0
            if start > self.schedulers.get(scheduler, -1):
                self.schedulers[scheduler] = start
        else:
            self.remove(uid)

    def remove(self, uid: str) -> None:
        if (row := self.rows.get(uid)) is not None:
            node = self.node(row)
            self._drop(uid, row)
            self._names.pop(uid, None)
            self._devices.pod_left(node, uid)

    def count_by(self, worths: Worths) -> None:
        self.worths = worths
        for uid in list(self.rows):
            self._count_again(uid)

    def counted(self, traits: PodTraits, holding: Holding = NO_HOLDING) -> PodTraits:
        """With its accelerators as policy counts them, and those that its claims have."""
        footprint, allocated = traits.footprint, holding.accelerators
        if holding.extended:
            by_name = requested_accelerators(footprint.requests, self.worths)
            allocated += max(holding.extended - by_name, 0)
        if (allocated, self.worths) == (footprint.allocated_accelerators, footprint.worths):
            return traits
        return traits._replace(footprint=footprint.counted(allocated, self.worths))

    def traits(self, row: int) -> PodTraits:
        return self._traits[self._trait_ids.item(row)]

    def node(self, row: int) -> str:
        return self._nodes.names[self.slots.item(row)]

    def name(self, row: int) -> str:
        """Empty for a pod with no accelerator: there are too many of those to keep their names."""
        uid = self.uids[row]
        return self._names.get(uid) or self._devices.name_of_pod(self.node(row), uid) or ""

    def is_ending(self, row: int) -> bool:
        return bool(self.lifetimes["deletion"][row] < math.inf)

    def is_unready(self, uid: str) -> bool:
        return uid in self.rows and bool(self.lifetimes["is_unready"][self.rows[uid]])

    def is_ready(self, row: int) -> bool:
        return bool(self.lifetimes["is_ready"][row])

    def is_alone(self, row: int) -> bool:
        """It is in no gang, and no other bound pod is like it."""
        return self._uses[self._trait_ids.item(row)] == 1 and not self.traits(row).gang

    def rows_of(self, uids: Iterable[str]) -> Ids:
        """Of those that are bound."""
        return np.fromiter({self.rows[uid] for uid in uids if uid in self.rows}, np.intp)

    def on(self, nodes: Mask) -> Ids:
        return np.flatnonzero(nodes[self.slots] & (self._trait_ids > 0))

    def below(self, priority: int) -> Ids:
        return np.flatnonzero(self.priorities < priority)

    def having(self, trait_ids: Iterable[int]) -> Ids:
        wanted = np.zeros(len(self._traits), bool)
        wanted[list(trait_ids)] = True
        return np.flatnonzero(wanted[self._trait_ids])

    def with_accelerators(self) -> Ids:
        return np.flatnonzero(self._has_accelerators)

    def matching(
        self, in_namespace: Callable[[str], bool], accepts: Callable[[PodTraits], bool]
    ) -> Ids:
        namespaces = (ids for name, ids in self._by_namespace.items() if in_namespace(name))
        return self.having(i for ids in namespaces for traits, i in ids.items() if accepts(traits))

    def by_controller(self, accepts: Callable[[PodTraits], bool]) -> tuple[Ids, Ids]:
        """The rows of such pods as have one, DaemonSets aside, and a number for each one's."""
        numbers: dict[str, int] = {}
        by_trait = [
            numbers.setdefault(each.owner.uid, len(numbers))
            if each.owner and each.footprint.priority < RESIDENT and accepts(each)
            else -1
            for each in self._traits
        ]
        by_row = np.array(by_trait)[self._trait_ids]
        return np.flatnonzero(by_row >= 0), by_row[by_row >= 0]

    def staying(self, controllers: Container[str]) -> dict[str, list[int]]:
        """The rows of these controllers' pods that are not ending, by the controller's uid."""
        found: dict[str, list[int]] = {}
        ids = (i for i, t in enumerate(self._traits) if t.owner and t.owner.uid in controllers)
        for row in self.having(ids).tolist():
            if (owner := self.traits(row).owner) and not self.is_ending(row):
                found.setdefault(owner.uid, []).append(row)
        return found

    def usage(self, rows: Ids) -> Usage:
        trait_ids = self._trait_ids[rows]
        distinct = np.flatnonzero(np.bincount(trait_ids))
        # Many workloads have one footprint, and as a rule share the object too.
        footprints = [self._traits[each].footprint for each in distinct.tolist()]
        identities = np.fromiter(map(id, footprints), int, len(footprints))
        _, firsts, numbers = np.unique(identities, return_index=True, return_inverse=True)
        by_trait = np.zeros(len(self._traits), int)
        by_trait[distinct] = numbers
        shared = [footprints[first] for first in firsts.tolist()]
        devices = self._held[rows] if self._devices.holdings else None
        return Usage(shared, by_trait[trait_ids], self.slots[rows], devices)

    def put_bound(self, uid: str, node: str, traits: PodTraits, lifetime: Lifetime) -> int:
        """Returns its accelerators."""
        holding = self._devices.holdings.get(uid, NO_HOLDING)
        traits = self.counted(traits, holding)
        row, accelerators = self.rows.get(uid), traits.footprint.accelerators
        serial = next(self._serials) if row is None else self.lifetimes.item(row)[0]
        if row is None or (self.node(row), self.traits(row)) != (node, traits):
            if row is not None:
                self._drop(uid, row)
            row = self.rows[uid] = self._spare_rows.pop() if self._spare_rows else self._add_row()
            self.uids[row] = uid
            self.slots[row] = slot = self._nodes.take(node, traits.footprint)
            self.priorities[row] = traits.footprint.priority
            self._trait_ids[row] = self._intern(traits)
            if accelerators:
                self._has_accelerators[row] = True
                self._count(traits.namespace, slot, accelerators)
                self.generation += not traits.gang
                self._note_change(row)
        elif lifetime.deletion != self.lifetimes["deletion"][row]:
            self._nodes.touch(self.slots.item(row))  # its room is now coming free
            self._note_change(row)
        self.lifetimes[row], self._held[row] = (serial, *lifetime), holding.devices
        return accelerators

    def _drop(self, uid: str, row: int) -> None:
        del self.rows[uid]
        traits = self.traits(row)
        self._nodes.give_back(self.slots.item(row), traits.footprint)
        if accelerators := traits.footprint.accelerators:
            self._has_accelerators[row] = False
            self._count(traits.namespace, self.slots.item(row), -accelerators)
            self.generation += 1
            self._note_change(row)
        self._release(self._trait_ids.item(row))
        self.uids[row] = ""
        self.priorities[row], self._trait_ids[row] = RESIDENT, 0
        self._spare_rows.append(row)

    def _count(self, namespace: str, slot: int, accelerators: int) -> None:
        self.accelerators[namespace] += accelerators
        by_node = self.accelerators_by_node.setdefault(namespace, Counter())
        by_node[slot] += accelerators
        self.changes[namespace] = next(self._serials)
        if not by_node[slot]:
            del by_node[slot]
        if not by_node:
            del self.accelerators_by_node[namespace], self.changes[namespace]

    def _note_change(self, row: int) -> None:
        if self.changed_rows is not None and self.traits(row).footprint.accelerators:
            self.changed_rows.add(row)

    def _count_again(self, uid: str) -> None:
        if (row := self.rows.get(uid)) is not None:
            lifetime = Lifetime(*self.lifetimes.item(row)[1:])
            self.put_bound(uid, self.node(row), self.traits(row), lifetime)

    def _add_row(self) -> int:
        row = len(self.uids)
        self.uids.append("")
        if row == len(self.slots):
            capacity = row + row // 4
            self.slots = grown(self.slots, capacity)
            self._trait_ids = grown(self._trait_ids, capacity)
            self._has_accelerators = grown(self._has_accelerators, capacity)
            self.lifetimes = grown(self.lifetimes, capacity)
            self._held = grown(self._held, capacity)
            self.priorities = grown(self.priorities, capacity)
            self.priorities[row:] = RESIDENT
        return row

    def _intern(self, traits: PodTraits) -> int:
        ids = self._by_namespace.setdefault(traits.namespace, {})
        found = ids.get(traits)
        if found is None:
            if not self._spare_ids:
                self._spare_ids.append(len(self._traits))
                self._traits.append(_NO_POD)
                self._uses.append(0)
            found = ids[traits] = self._spare_ids.pop()
            self._traits[found] = traits
            if traits.anti_affinity:
                self.with_anti_affinity[traits] = found
            if keys.DETACHED in dict(traits.labels):
                self.detached[traits] = found
        self._uses[found] += 1
        return found

    def _release(self, trait_id: int) -> None:
        self._uses[trait_id] -= 1
        if self._uses[trait_id]:
            return
        traits, self._traits[trait_id] = self._traits[trait_id], _NO_POD
        self._spare_ids.append(trait_id)
        self.with_anti_affinity.pop(traits, None)
        self.detached.pop(traits, None)
        ids = self._by_namespace[traits.namespace]
        del ids[traits]
        if not ids:
            del self._by_namespace[traits.namespace], self.accelerators[traits.namespace]
        self._nodes.drop_unused(resource for resource, _ in traits.footprint.requests)
