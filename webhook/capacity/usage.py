"""What some pods take from their nodes, in arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from webhook.capacity.arrays import Bits, Counts, Ids, Mask
from webhook.capacity.records import Footprint


class Usage(NamedTuple):
    """Pod N has the footprint `which[N]`, on the slot `slots[N]`."""

    footprints: Sequence[Footprint]
    which: Ids
    slots: Ids
    devices: Bits | None = None  # that are allocated to each, if any has some

    @classmethod
    def joined(cls, usages: Sequence["Usage"]) -> "Usage":
        numbers: dict[Footprint, int] = {}
        which, slots = [np.zeros(0, int)], [np.zeros(0, int)]
        for usage in usages:
            own = [numbers.setdefault(each, len(numbers)) for each in usage.footprints]
            which.append(np.array(own, int)[usage.which])
            slots.append(usage.slots)
        devices = None
        if any(usage.devices is not None for usage in usages):
            held = (
                np.zeros(len(u.slots), object) if u.devices is None else u.devices for u in usages
            )
            devices = np.concatenate(list(held))
        return cls(list(numbers), np.concatenate(which), np.concatenate(slots), devices)

    @property
    def accelerators(self) -> Counts:
        return np.array([each.accelerators for each in self.footprints], int)[self.which]

    @property
    def has_devices(self) -> Mask:
        pending = np.array([each.devices is not None for each in self.footprints], bool)[self.which]
        return pending if self.devices is None else pending | self.devices.astype(bool)

    def amounts(self, resource: str) -> Counts:
        by_footprint = [dict(each.requests).get(resource, 0) for each in self.footprints]
        return np.array(by_footprint, int)[self.which]

    def among(self, pods: Mask | Ids | slice) -> "Usage":
        devices = None if self.devices is None else self.devices[pods]
        return Usage(self.footprints, self.which[pods], self.slots[pods], devices)

    def is_on(self, slots: Ids, nodes: int) -> Mask:
        wanted = np.zeros(nodes, bool)
        wanted[slots] = True
        return wanted[self.slots]
