"""What some pods take from their nodes, in arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from webhook.capacity.arrays import Counts, Ids, Mask
from webhook.capacity.records import Footprint


class Usage(NamedTuple):
    """Pod N has the footprint `which[N]`, on the slot `slots[N]`."""

    footprints: Sequence[Footprint]
    which: Ids
    slots: Ids

    @classmethod
    def joined(cls, usages: Sequence["Usage"]) -> "Usage":
        numbers: dict[Footprint, int] = {}
        which, slots = [np.zeros(0, int)], [np.zeros(0, int)]
        for usage in usages:
            own = [numbers.setdefault(each, len(numbers)) for each in usage.footprints]
            which.append(np.array(own, int)[usage.which])
            slots.append(usage.slots)
        return cls(list(numbers), np.concatenate(which), np.concatenate(slots))

    @property
    def accelerators(self) -> Counts:
        return np.array([each.accelerators for each in self.footprints], int)[self.which]

    def amounts(self, resource: str) -> Counts:
        by_footprint = [dict(each.requests).get(resource, 0) for each in self.footprints]
        return np.array(by_footprint, int)[self.which]

    def among(self, pods: Mask | Ids | slice) -> "Usage":
        return Usage(self.footprints, self.which[pods], self.slots[pods])

    def is_on(self, slots: Ids, nodes: int) -> Mask:
        wanted = np.zeros(nodes, bool)
        wanted[slots] = True
        return wanted[self.slots]
