"""The devices that a what-if counts as taken."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from webhook.capacity.arrays import Bits, Ids, grown
from webhook.capacity.devices.table import DeviceTable
from webhook.capacity.usage import Usage
from webhook.workloads.claims import DeviceNeeds


class DeviceUse(NamedTuple):
    taken: Bits | None = None  # by slot, or None for the index as it is
    pending: Mapping[DeviceNeeds, Counter[int]] = {}  # pods that are yet to get theirs, by slot

    def frozen(self, table: DeviceTable) -> "DeviceUse":
        return self._replace(taken=self.bits(table).copy()) if table.nodes else self

    def bits(self, table: DeviceTable) -> Bits:
        if self.taken is None:
            return table.taken
        return (
            self.taken
            if len(self.taken) == len(table.taken)
            else grown(self.taken, len(table.taken))
        )

    def with_pending(self, needs: DeviceNeeds, slots: Ids, sign: int) -> "DeviceUse":
        before, change = self.pending.get(needs, Counter()), Counter(slots.tolist())
        after = before + change if sign > 0 else before - change
        return self._replace(pending={**self.pending, needs: after})

    def shifted(self, usage: Usage, sign: int, table: DeviceTable) -> "DeviceUse":
        """With that usage freed, or with a negative sign, taken."""
        use = self
        for number, footprint in enumerate(usage.footprints):
            if footprint.devices:
                use = use.with_pending(footprint.devices, usage.slots[usage.which == number], -sign)
        if usage.devices is None or not len(pods := np.flatnonzero(usage.devices)):
            return use
        taken, slots, devices = self.bits(table).copy(), usage.slots[pods], usage.devices[pods]
        if sign > 0:
            np.bitwise_and.at(taken, slots, ~devices)
        else:
            np.bitwise_or.at(taken, slots, devices)
        return use._replace(taken=taken)

    def within(self, other: "DeviceUse", table: DeviceTable) -> "DeviceUse":
        """What either has taken."""
        more = {n: self.pending.get(n, slots) | slots for n, slots in other.pending.items()}
        taken = self.taken if self.taken is other.taken else self.bits(table) | other.bits(table)
        return DeviceUse(taken, {**self.pending, **more})
