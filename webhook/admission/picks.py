"""A replica's own recent picks, so that a burst of workloads is not sent to one domain.

They only bend a preference. Nothing is promised until the scheduler releases a gang.
"""

from collections import deque
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from webhook.capacity.arrays import Counts
from webhook.capacity.fleet import Fleet
from webhook.capacity.layout import Domain, Layout
from webhook.fit.request import TopologyRequest
from webhook.fit.search import pools_for
from webhook.fit.snapshot import Snapshot
from webhook.workloads.shape import PodShape

LIFETIME_SECONDS = 5.0
_MOST_NOTES = 4096
_PART_BITS = 10  # notes count in 1,024ths of a node, so that they apply to every pod shape

GangId = tuple[str, str]  # a namespace and a gang label


@dataclass(slots=True, eq=False)
class _Note:
    gang: GangId
    expires: float
    taken: Counts  # by cell, shared by all the notes on one layout
    cells: list[int]
    parts: int

    def count(self, sign: int) -> None:
        taken = self.taken.data  # for so few cells, numpy's indexing is slower
        for cell in self.cells:
            taken[cell] += sign * self.parts

    def lift(self) -> None:
        self.count(-1)
        self.parts = 0


class RecentPicks:
    def __init__(self) -> None:
        self._by_age: deque[_Note] = deque()
        self._by_gang: dict[GangId, list[_Note]] = {}  # runs of one generateName share an id
        self._taken: WeakKeyDictionary[Layout, Counts] = WeakKeyDictionary()

    def note(
        self, gang: GangId, fleet: Fleet, request: TopologyRequest, domain: Domain, now: float
    ) -> None:
        layout = pools_for(fleet, request)[0]
        taken = self._taken.get(layout)
        if taken is None:
            taken = self._taken[layout] = np.zeros(layout.size + 1, np.int64)
        shape, pods = request.pod_sets[0]
        parts = (pods << _PART_BITS) // fleet.room(shape).most_per_node
        cells = layout.cells_of[domain.pool.slots.item(domain.start)].tolist()
        note = _Note(gang, now + LIFETIME_SECONDS, taken, cells[: domain.depth + 1], parts)
        note.count(1)
        self._by_age.append(note)
        self._by_gang.setdefault(gang, []).append(note)

    def forget(self, gang: GangId) -> None:
        """Once its pods count for themselves, or it is gone."""
        for note in self._by_gang.get(gang, ()):
            note.lift()

    def taken_from(self, room: Snapshot, now: float, *, apart_from: GangId | None) -> Snapshot:
        notes = self._by_age
        while notes and (notes[0].expires <= now or len(notes) > _MOST_NOTES):
            gang = notes.popleft().gang
            self._by_gang[gang].pop(0).lift()
            if not self._by_gang[gang]:
                del self._by_gang[gang]
        own = self._by_gang.get(apart_from) if apart_from else None
        return _LessPicks(room, self._taken, own[-1] if own else None)


class _LessPicks(Snapshot):
    def __init__(
        self, room: Snapshot, taken: WeakKeyDictionary[Layout, Counts], own: _Note | None
    ) -> None:
        vars(self).update(vars(room))
        self._room = room
        self._taken = taken
        self._own = own

    def by_cell(self, shape: PodShape, layout: Layout) -> Counts:
        free, taken = self._room.by_cell(shape, layout), self._taken.get(layout)
        if taken is None:
            return free
        if self._own and self._own.taken is taken:
            taken = taken.copy()
            taken[self._own.cells] -= self._own.parts
        return free + (taken * -self.fleet.ceiling(shape).most_per_node >> _PART_BITS)
