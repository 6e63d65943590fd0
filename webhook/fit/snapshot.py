"""The room that a decision may count with. A what-if is a copy: none edits the index."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from webhook.capacity.arrays import Counts, Ids, Mask
from webhook.capacity.devices.use import DeviceUse
from webhook.capacity.fleet import Fleet
from webhook.capacity.layout import Layout
from webhook.capacity.room import whole_pods
from webhook.capacity.usage import Usage
from webhook.workloads.shape import PodShape

_ALL = slice(None)
_AS_INDEXED = DeviceUse()


class Snapshot:
    """The index as it is, which is good until the next change of a pod or a node.

    Each method that returns a Snapshot shares with it the arrays that it doesn't change.
    """

    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet
        self.amounts: Mapping[str, Counts] = fleet.table.free
        self.usable: Mask = fleet.table.usable
        self.usable_despite_cordon: Mask = fleet.table.usable_despite_cordon
        self.ports: Mapping[str, Counter[int]] = fleet.table.ports
        self.devices = _AS_INDEXED
        self.caps: Mapping[PodShape, Counts] = {}  # the most pods that each node may take

    def limits(self, shape: PodShape, slots: Ids | slice) -> Counts:
        ceiling = self.fleet.ceiling(shape)
        usable = self.usable_despite_cordon if ceiling.tolerates_cordon else self.usable
        most = ceiling.limits(usable, self.ports, slots)
        if ceiling.devices:
            most = np.minimum(most, ceiling.devices.fits(slots, self.devices))
        cap = self.caps.get(shape) if self.caps else None
        return most if cap is None else np.minimum(most, cap[slots])

    def by_node(self, shape: PodShape, slots: Ids | slice = _ALL) -> Counts:
        return whole_pods(shape, self.amounts, self.limits(shape, slots), slots)

    def by_cell(self, shape: PodShape, layout: Layout) -> Counts:
        return self.fleet.room(shape).tally(layout).free

    def frozen(self) -> "Snapshot":
        """A copy whose free amounts hold still as pods come and go."""
        amounts = {resource: column.copy() for resource, column in self.amounts.items()}
        devices = self.devices.frozen(self.fleet.devices)
        return _WhatIf(self, amounts=amounts, devices=devices, **self._among(True, True))

    def without(self, pods: Ids) -> "Snapshot":
        """Once these rows of the index's pods have gone."""
        return self.freeing(self.fleet.pods.usage(pods)) if len(pods) else self

    def taking(self, usage: Usage) -> "Snapshot":
        return self._shifted(usage, -1)

    def freeing(self, usage: Usage) -> "Snapshot":
        return self._shifted(usage, 1)

    def only(self, nodes: Mask) -> "Snapshot":
        return _WhatIf(self, **self._among(nodes, nodes))

    def all_in_service(self) -> "Snapshot":
        present = self.fleet.table.present
        return _WhatIf(self, usable=present, usable_despite_cordon=present)

    def capped(self, caps: Mapping[PodShape, Counts]) -> "Snapshot":
        lower = {shape: np.minimum(cap, self.caps.get(shape, cap)) for shape, cap in caps.items()}
        return _WhatIf(self, caps={**self.caps, **lower}) if caps else self

    def within(self, other: "Snapshot") -> "Snapshot":
        """The room that both have."""
        amounts = {r: np.minimum(own, other.amounts.get(r, 0)) for r, own in self.amounts.items()}
        ports = dict(self.ports)
        if other.ports is not self.ports:
            ports |= {port: ports.get(port, held) | held for port, held in other.ports.items()}
        nodes = self._among(other.usable, other.usable_despite_cordon)
        devices = self.devices.within(other.devices, self.fleet.devices)
        return _WhatIf(self, amounts=amounts, ports=ports, devices=devices, **nodes)

    def _among(self, usable: Mask | bool, despite_cordon: Mask | bool) -> dict[str, Mask]:
        return {
            "usable": self.usable & usable,
            "usable_despite_cordon": self.usable_despite_cordon & despite_cordon,
        }

    def _shifted(self, usage: Usage, sign: int) -> "Snapshot":
        if not len(usage.slots):
            return self
        amounts, ports = dict(self.amounts), dict(self.ports)
        requests = [dict(footprint.requests) for footprint in usage.footprints]
        for resource in amounts.keys() & set().union(*requests):
            needed = np.array([sign * each.get(resource, 0) for each in requests])
            amounts[resource] = amounts[resource].copy()
            np.add.at(amounts[resource], usage.slots, needed[usage.which])
        for number, footprint in enumerate(usage.footprints):
            for port in footprint.ports:
                holders = ports.get(port, Counter())
                change = Counter(usage.slots[usage.which == number].tolist())
                ports[port] = holders - change if sign > 0 else holders + change
        devices = self.devices.shifted(usage, sign, self.fleet.devices)
        return _WhatIf(self, amounts=amounts, ports=ports, devices=devices)


class _WhatIf(Snapshot):
    """The index's running totals don't hold for it, so it adds up its own."""

    def __init__(self, base: Snapshot, **changes: Any) -> None:
        vars(self).update(vars(base), **changes)
        self._sums: dict[tuple[PodShape, Layout], Counts] = {}

    def by_cell(self, shape: PodShape, layout: Layout) -> Counts:
        sums = self._sums.get((shape, layout))
        if sums is None:
            sums = self._sums[shape, layout] = layout.sums(self.by_node(shape))
        return sums


class IdleSnapshot(Snapshot):
    """No pod runs, and every node is in service."""

    def __init__(self, fleet: Fleet) -> None:
        super().__init__(fleet)
        self.amounts, self.usable, self.ports = fleet.table.allocatable, fleet.table.present, {}
        self.usable_despite_cordon = self.usable
        self.devices = DeviceUse(np.zeros(0, fleet.devices.taken.dtype))  # `bits` pads it

    def limits(self, shape: PodShape, slots: Ids | slice) -> Counts:
        return self.fleet.ceiling(shape).could[slots]

    def by_cell(self, shape: PodShape, layout: Layout) -> Counts:
        return self.fleet.ceiling(shape).over(layout)[0]
