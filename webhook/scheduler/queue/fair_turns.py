"""What a namespace holds of the hardware that a gang of it waits for."""

from collections.abc import Callable, Sequence

import numpy as np

from webhook.capacity.arrays import Mask
from webhook.capacity.fleet import Fleet
from webhook.capacity.layout import Pool
from webhook.scheduler.ledger import Ledger


class Holdings:
    """A team's A10Gs don't count against it in the queue for H100s."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._version = -1
        self._nodes: dict[tuple[Pool, ...], Mask] = {}
        self._counted: dict[tuple[str, tuple[Pool, ...]], tuple[int, int]] = {}

    def held(self, namespace: str, pools_in: Callable[[Fleet], Sequence[Pool]]) -> int:
        """Accelerators on these instance types, and those of its pods that are being bound."""
        pods, table = self._ledger.fleet.pods, self._ledger.fleet.table
        released = self._ledger.accelerators.get(namespace, 0)
        if (by_node := pods.accelerators_by_node.get(namespace)) is None:
            return released
        if self._version != table.version:
            self._version, self._nodes, self._counted = table.version, {}, {}
        key = namespace, (pools := tuple(pools_in(self._ledger.fleet)))
        if key[1] not in self._nodes:
            nodes = self._nodes[key[1]] = np.zeros(table.capacity, bool)
            for pool in pools:
                nodes[pool.slots] = True
        if self._counted.get(key, (-1, 0))[0] != (changes := pods.changes[namespace]):
            slots, counts = (np.fromiter(each, int) for each in (by_node, by_node.values()))
            self._counted[key] = changes, int(counts[self._nodes[key[1]][slots]].sum())
        return self._counted[key][1] + released
