"""Which nodes have pulled which large images, since kube-scheduler prefers those nodes."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from webhook.capacity.arrays import Mask


class Images:
    def __init__(self) -> None:
        self._by_slot: dict[int, frozenset[str]] = {}
        self._slots: dict[str, int] = {}  # by name, with a bit for each slot

    def put(self, slot: int, names: frozenset[str]) -> None:
        before, bit, slots_of = self._by_slot.pop(slot, frozenset()), 1 << slot, self._slots
        if names:
            self._by_slot[slot] = _shared(names)
        for name in names - before if before else names:
            slots_of[name] = slots_of.get(name, 0) | bit
        for name in before - names:
            if slots := slots_of.pop(name) ^ bit:
                slots_of[name] = slots

    def having_any(self, images: Iterable[str], nodes: int) -> Mask:
        """Of images as a pod names them."""
        slots = 0
        for image in images:
            has_tag = ":" in image.rpartition("/")[2]
            slots |= self._slots.get(image if has_tag else f"{image}:latest", 0)
        packed = np.frombuffer(slots.to_bytes(nodes // 8 + 1, "little"), np.uint8)
        return np.unpackbits(packed, count=nodes, bitorder="little").view(bool)


@lru_cache(maxsize=256)
def _shared(names: frozenset[str]) -> frozenset[str]:
    return names
