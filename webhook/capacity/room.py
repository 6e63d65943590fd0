"""How many pods of one shape fit, on each node and in each domain."""

from collections import Counter
from collections.abc import Mapping
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from webhook.capacity.arrays import Counts, Ids, Mask
from webhook.capacity.devices.room import DeviceRooms
from webhook.capacity.layout import Layout, Pool
from webhook.capacity.table import NodeTable
from webhook.workloads.accelerators import is_accelerator
from webhook.workloads.ports import clashing
from webhook.workloads.selectors import CORDON
from webhook.workloads.shape import PodShape

_ALL = slice(None)
_MOST_ROOMS = 256
_MOST_CEILINGS = 2048  # by shape. Most of them are shared, and cost little.


def eligible_nodes(table: NodeTable, shape: PodShape) -> Mask:
    """Where selectors, affinity and taints let the pod run."""
    tolerated = [
        all(
            any(toleration.tolerates(taint) for toleration in shape.tolerations) for taint in taints
        )
        for taints in table.taint_sets
    ]
    eligible: Mask = table.present & np.array(tolerated).take(table.taint_ids)
    eligible &= table.labels.selecting(shape.selector)
    for terms in shape.choices:
        eligible &= np.logical_or.reduce([table.labels.selecting(term) for term in terms])
    return eligible


def whole_pods(
    shape: PodShape, amounts: Mapping[str, Counts], most: Counts, slots: Ids | slice = _ALL
) -> Counts:
    """The pods that `amounts` have room for, node by node, and no more than `most`."""
    fitting = most
    for resource, needed in shape.requests:
        if resource not in amounts:
            return np.zeros_like(most)
        fitting = np.minimum(fitting, amounts[resource][slots] // needed)
    if shape.devices and shape.devices.sharers > 1:
        return np.where(fitting >= shape.devices.sharers, fitting, 0)
    return np.maximum(fitting, 0)


class Ceiling:
    """How many pods each node would hold, were it empty. Many shapes have the same."""

    def __init__(
        self, table: NodeTable, devices: DeviceRooms, selection: PodShape, by_size: bytes
    ) -> None:
        # Cordoned and unready nodes count here, since they come back.
        by_node = np.frombuffer(by_size, np.int16).take(table.sizes.ids)
        self.could: Counts = by_node * eligible_nodes(table, selection)
        self.devices = devices.of(selection.devices) if selection.devices else None
        if self.devices:
            self.could = whole_pods(selection, {}, np.minimum(self.could, self.devices.when_idle()))
        self.most_per_node = int(self.could.max())
        self.tolerates_cordon = any(each.tolerates(CORDON) for each in selection.tolerations)
        self._ports = selection.ports
        self._by_layout: dict[Layout, tuple[Counts, list[Pool]]] = {}

    def limits(self, usable: Mask, ports: Mapping[str, Counter[int]], slots: Ids | slice) -> Counts:
        """The most that each node may take now, whatever its free resources."""
        most: Counts = self.could[slots] * usable[slots]
        if holders := [slot for port in clashing(self._ports, ports) for slot in ports[port]]:
            most[np.isin(np.arange(len(usable))[slots], holders)] = 0
        return most

    def over(self, layout: Layout) -> tuple[Counts, list[Pool]]:
        """The count for every cell, and the pools that have any."""
        if layout not in self._by_layout:
            total = layout.sums(self.could)
            self._by_layout[layout] = total, [p for p in layout.pools if total[p.cells[0].start]]
        return self._by_layout[layout]


class Tally(NamedTuple):
    """One shape's counts for every domain of one layout, by cell."""

    free: Counts
    total: Counts
    pools: list[Pool]


class Room:
    """Valid for one version of the table. `refresh` catches up with its change log."""

    def __init__(self, table: NodeTable, shape: PodShape, ceiling: Ceiling) -> None:
        self.shape = shape
        self._table = table
        self.ceiling = ceiling
        self._cursor = table.cursor
        self._tallies: dict[Layout, Tally] = {}
        self.could, self.most_per_node = ceiling.could, ceiling.most_per_node
        self.fits = self._count_all()

    def tally(self, layout: Layout) -> Tally:
        if layout not in self._tallies:
            self._tallies[layout] = Tally(layout.sums(self.fits), *self.ceiling.over(layout))
        return self._tallies[layout]

    def refresh(self) -> None:
        if self._cursor == self._table.cursor:
            return
        changed = self._table.changed_since(self._cursor)
        self._cursor = self._table.cursor
        if changed is None or len(changed) > self._table.capacity // 4:
            self.fits = self._count_all()
            for layout, tally in self._tallies.items():
                tally.free[:] = layout.sums(self.fits)
            return
        slots = np.fromiter(set(changed), np.intp)
        fits = self._count(slots)
        growth = (fits - self.fits[slots]).astype(np.int64, copy=False)
        if not np.count_nonzero(growth):  # as after most changes of pods without accelerators
            return
        self.fits[slots] = fits
        for layout, tally in self._tallies.items():
            np.add.at(tally.free, layout.cells_of[slots], growth[:, None])

    def _count_all(self) -> Counts:
        """Most nodes of a busy fleet have no accelerator free, and need no closer look."""
        table, is_open = self._table, self.could > 0
        for resource, needed in self.shape.requests:
            if resource in table.free and is_accelerator(resource):
                is_open &= table.free[resource] >= needed
        fits, slots = np.zeros(table.capacity, np.int16), np.flatnonzero(is_open)
        fits[slots] = self._count(slots)
        return fits

    def _count(self, slots: Ids) -> Counts:
        table = self._table
        usable = table.usable_despite_cordon if self.ceiling.tolerates_cordon else table.usable
        most = self.ceiling.limits(usable, table.ports, slots)
        if devices := self.ceiling.devices:
            most = np.minimum(most, devices.fits(slots))
        return whole_pods(self.shape, table.free, most, slots)


class Rooms:
    """The rooms of recent shapes, for one version of the table. They share what they can."""

    def __init__(self, table: NodeTable, devices: DeviceRooms) -> None:
        ceiling = lru_cache(_MOST_ROOMS)(partial(Ceiling, table, devices))
        one_of_each_size = table.sizes.examples()

        def ceiling_of(shape: PodShape) -> Ceiling:
            most = np.full(len(one_of_each_size), shape.per_node)
            by_size = whole_pods(shape, table.allocatable, most, one_of_each_size)
            selection = shape._replace(requests=(), apart_from=(), worths=())
            return ceiling(selection, by_size.astype(np.int16).tobytes())

        self._ceiling = ceilings = lru_cache(_MOST_CEILINGS)(ceiling_of)
        self._room = lru_cache(_MOST_ROOMS)(lambda shape: Room(table, shape, ceilings(shape)))
        # A review asks for its shape a dozen times, and a shape is slow to hash.
        self._latest_ceiling: tuple[PodShape, Ceiling] | None = None
        self._latest_room: tuple[PodShape, Room] | None = None

    def ceiling(self, shape: PodShape) -> Ceiling:
        if self._latest_ceiling is None or self._latest_ceiling[0] is not shape:
            self._latest_ceiling = shape, self._ceiling(shape)
        return self._latest_ceiling[1]

    def of(self, shape: PodShape) -> Room:
        if self._latest_room is None or self._latest_room[0] is not shape:
            self._latest_room = shape, self._room(shape)
        room = self._latest_room[1]
        room.refresh()
        return room
