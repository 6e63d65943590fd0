"""The capacity index: nodes, and the pods that are bound to them."""

from copy import copy
from typing import Protocol

import numpy as np

from webhook.capacity.arrays import Mask
from webhook.capacity.capacity_blocks import CapacityBlocks
from webhook.capacity.devices.claims import Claims
from webhook.capacity.devices.room import DeviceRoom, DeviceRooms
from webhook.capacity.devices.table import DeviceTable
from webhook.capacity.failures import Failures
from webhook.capacity.health import Health, Sign
from webhook.capacity.layout import Layout
from webhook.capacity.pods import PodTable
from webhook.capacity.pools import Members, Pooling, PoolKey
from webhook.capacity.probation import Probation
from webhook.capacity.room import Ceiling, Room, Rooms
from webhook.capacity.table import NodeTable
from webhook.capacity.windows import Window, Windows
from webhook.topology.levels import BOTTOM, Levels
from webhook.workloads.accelerators import Worths
from webhook.workloads.claims import DeviceNeeds
from webhook.workloads.selectors import NODE_NAME
from webhook.workloads.shape import PodShape

_MOST_MOVES = 32  # beyond which sorting all nodes is quicker than placing these


class FleetPolicies(Protocol):
    """What the policies say of nodes."""

    @property
    def levels(self) -> Levels: ...
    @property
    def worths(self) -> Worths: ...
    @property
    def signs(self) -> tuple[Sign, ...]: ...
    @property
    def probation_seconds(self) -> float: ...
    @property
    def windows(self) -> tuple[Window, ...]: ...


class Fleet:
    """Layouts, domains and rooms that it hands out are good until the next change of a node."""

    def __init__(self, levels: Levels, worths: Worths = ()) -> None:
        self.table = NodeTable()
        self.devices = DeviceTable(self.table)
        self.claims = Claims()
        self.pods = PodTable(self.table, self.devices)
        self.pods.count_by(worths)
        self.failures = Failures()
        self.probation = Probation(self.table)
        self.capacity_blocks = CapacityBlocks()
        self.windows = Windows(self.table, (), self.capacity_blocks)
        self.pod_names: dict[str, str] = {}  # by uid. Only one-off readings keep them.
        self.stale = False  # set by whoever feeds it
        self._levels = levels
        self._worths = worths
        self._signs: tuple[Sign, ...] = ()
        self._health: Health | None = None
        self._version = self.table.version
        self._layouts: dict[tuple[str, bool], Layout] = {}
        self._pooled: dict[Pooling, tuple[int, dict[PoolKey, Members]]] = {}  # with its version
        self._device_rooms = DeviceRooms(self.devices)
        self._rooms = Rooms(self.table, self._device_rooms)

    @classmethod
    def under(cls, policies: FleetPolicies) -> "Fleet":
        fleet = cls(policies.levels, policies.worths)
        fleet.follow(policies)
        return fleet

    def follow(self, policies: FleetPolicies) -> None:
        """After each edit of the policies."""
        if policies.levels.hierarchies != self._levels.hierarchies:
            self.levels = policies.levels
        if policies.worths != self._worths:
            self.worths = policies.worths
        if (policies.signs, policies.windows) != (self._signs, self.windows.planned):
            self.table.version += 1
        self._take_care_as(policies)

    @property
    def health(self) -> Health:
        self._drop_outdated()
        if self._health is None:
            self._health = Health(self.table, self._signs)
        return self._health

    def in_service(self, now: float) -> Mask:
        """Ready, not cordoned, not unwell, and in no window that is open."""
        nodes = self.table.usable & ~self.health.unwell
        for each in self.windows.upcoming(now):
            nodes[each.begun_by(now).slots] = False
        return nodes

    @property
    def levels(self) -> Levels:
        return self._levels

    @levels.setter
    def levels(self, levels: Levels) -> None:
        self._levels = levels
        self._pooled.clear()
        self.table.version += 1

    @property
    def worths(self) -> Worths:
        return self._worths

    @worths.setter
    def worths(self, worths: Worths) -> None:
        self._worths = worths
        self.pods.count_by(worths)

    def seen_with(self, policies: FleetPolicies) -> "Fleet":
        """The same nodes and pods, as other policies see them."""
        other = copy(self)
        other._levels, other._worths, other._layouts = policies.levels, policies.worths, {}
        other._health, other.probation = None, copy(self.probation)
        other._take_care_as(policies)
        return other

    def layout(self, level: str = BOTTOM, *, by_type: bool = True) -> Layout:
        self._drop_outdated()
        key = (level if level in self._levels.known else BOTTOM, by_type)
        if key not in self._layouts:
            self._layouts[key] = Layout(
                self.table, self._pools(Pooling(self.table, self._levels, *key))
            )
        return self._layouts[key]

    def room(self, shape: PodShape) -> Room:
        self._drop_outdated()
        return self._rooms.of(shape)

    def ceiling(self, shape: PodShape) -> Ceiling:
        self._drop_outdated()
        return self._rooms.ceiling(shape)

    def device_room(self, needs: DeviceNeeds) -> DeviceRoom:
        return self._device_rooms.of(needs)

    def serve_extended_resources(self) -> None:
        """After a change of the DeviceClasses."""
        serving, classes = self.claims.extended_resources().items(), self.claims.classes
        self.devices.serve({resource: classes["", name].selectors for resource, name in serving})

    def has_label(self, key: str, value: str | None = None) -> bool:
        column = self.table.labels.columns.get(key)
        return column is not None and (value is None or value in column.id_of)

    def label(self, node: str, key: str) -> str | None:
        slot = self.table.slots.get(node)
        return None if slot is None else self.table.labels.value(slot, key)

    def node_labels(self) -> dict[str, dict[str, str]]:
        """Builds a dict for every node: not for the request path."""
        rows = map(self.table.labels.of, np.flatnonzero(self.table.present).tolist())
        return {labels.pop(NODE_NAME): labels for labels in rows}

    def _take_care_as(self, policies: FleetPolicies) -> None:
        self._signs = self.probation.signs = policies.signs
        self.probation.seconds = policies.probation_seconds
        self.windows = Windows(self.table, policies.windows, self.capacity_blocks)

    def _pools(self, pooling: Pooling) -> dict[PoolKey, Members]:
        version, before = self._pooled.get(pooling, (-1, {}))
        moved = np.flatnonzero(self.table.relabelled > version).tolist()
        pools = pooling.afresh() if len(moved) > _MOST_MOVES else pooling.after(before, moved)
        self._pooled[pooling] = self.table.version, pools
        return pools

    def _drop_outdated(self) -> None:
        if self._version != self.table.version:
            self._version = self.table.version
            self._layouts.clear()
            self._health = None
            self._rooms = Rooms(self.table, self._device_rooms)
