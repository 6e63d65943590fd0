"""Node conditions, one array for each type."""

from collections import defaultdict

import numpy as np

from webhook.capacity.arrays import Floats, grown
from webhook.capacity.labels import LabelColumns
from webhook.capacity.records import NodeRecord

READY = "Ready"


class Conditions:
    """A time that isn't known is 0."""

    def __init__(self, capacity: int) -> None:
        self.statuses = LabelColumns(capacity)  # by type, but for Ready, which the table has
        self.changed_at: defaultdict[str, Floats] = defaultdict(self._column)  # by type
        self.created_at: Floats = np.zeros(capacity)
        self.version = 0  # changes with any time

    def put(self, slot: int, node: NodeRecord) -> bool:
        """Returns whether a status has changed."""
        conditions, created = node.status.conditions or (), node.metadata.creation_timestamp
        self.created_at[slot] = created.timestamp() if created else 0
        for each in conditions:
            at = each.last_transition_time.timestamp() if each.last_transition_time else 0
            if self.changed_at[each.type].item(slot) != at:
                self.changed_at[each.type][slot] = at
                self.version += 1
        return self.statuses.replace(
            slot, {c.type: c.status for c in conditions if c.type != READY}
        )

    def remove(self, slot: int) -> None:
        self.statuses.replace(slot, {})
        for kind in self.changed_at.keys() - self.statuses.columns.keys() - {READY}:
            del self.changed_at[kind]
        for times in self.changed_at.values():
            times[slot] = 0

    def grow(self, capacity: int) -> None:
        self.statuses.grow(capacity)
        self.created_at = grown(self.created_at, capacity)
        self.changed_at.update({kind: grown(at, capacity) for kind, at in self.changed_at.items()})

    def _column(self) -> Floats:
        return np.zeros(len(self.created_at))
