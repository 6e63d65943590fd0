"""The gangs that wait their turn.

Most changes of capacity help none of them, and must be cheap however many wait. So gangs whose
pods need the same accelerators on the same nodes share a class, and one look at the largest room
rules out all of its larger gangs.
"""

import heapq
from bisect import bisect_left, insort
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from webhook.fit.request import TopologyRequest
from webhook.fit.snapshot import Snapshot
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.gang import GangInfo
from webhook.scheduler.ledger import Ledger
from webhook.scheduler.status import Reason
from webhook.workloads.resources import is_accelerator
from webhook.workloads.shape import NO_LIMIT, PodShape

QueueOrder = Literal["fair", "age"]

# For a namespace's oldest gang, the accelerators that the namespace holds count for less and less,
# and after so long for nothing.
AGEING_SECONDS = 3600.0


class QueueKey(NamedTuple):
    """The lowest comes first."""

    minus_priority: int
    has_no_room_kept: bool
    share: float
    queued_at: float
    key: GangKey


class EquivalenceClass(NamedTuple):
    shape: PodShape  # looser than any of its gangs' own
    tree: str
    broadest: str
    by_type: bool
    preempts_below: int | None

    def largest(self, snapshot: Snapshot) -> int:
        """No gang of this class that has more pods can fit."""
        layout = snapshot.fleet.layout(self.tree, by_type=self.by_type)
        free = snapshot.by_cell(self.shape, layout)
        depths = ((pool, pool.depth_of(self.broadest)) for pool in layout.pools)
        return max((int(free[p.cells[d]].max()) for p, d in depths if d is not None), default=0)


class QueuedGang(NamedTuple):
    gang: GangInfo
    equivalence_class: EquivalenceClass
    pods: int  # the fewest that are of use to it, or 0 if it must be tried whatever the room


class Queue:
    def __init__(self, ledger: Ledger, order: QueueOrder, held: Callable[[str], int]) -> None:
        """`held` gives the accelerators that a namespace holds."""
        self.gangs: dict[GangKey, QueuedGang] = {}
        self._ledger = ledger
        self._held = held if order == "fair" else lambda _: 0
        self._classes: dict[EquivalenceClass, dict[int, dict[GangKey, QueuedGang]]] = {}
        # By namespace and priority: the gangs by age, and since when the first has been first.
        self._lines: dict[tuple[str, int], list[tuple[float, GangKey]]] = {}
        self._oldest: dict[tuple[str, int], tuple[GangKey, float]] = {}
        self._now = 0.0

    def put(self, gang: GangInfo, request: TopologyRequest, pods: int) -> None:
        self.remove(gang.key)
        queued = self.gangs[gang.key] = QueuedGang(gang, _class_of(gang, request), pods)
        by_size = self._classes.setdefault(queued.equivalence_class, {})
        by_size.setdefault(pods, {})[gang.key] = queued
        line = self._lines.setdefault((gang.key.namespace, gang.priority), [])
        insort(line, (gang.queued_at, gang.key))

    def remove(self, key: GangKey) -> None:
        if key not in self.gangs:
            return
        gang, equivalence_class, pods = self.gangs.pop(key)
        by_size = self._classes[equivalence_class]
        del by_size[pods][key]
        if not by_size[pods]:
            del by_size[pods]
        if not by_size:
            del self._classes[equivalence_class]
        line = self._lines[key.namespace, gang.priority]
        del line[bisect_left(line, (gang.queued_at, key))]
        if not line:
            del self._lines[key.namespace, gang.priority]

    def age(self, now: float) -> None:
        firsts = {name: line[0][1] for name, line in self._lines.items()}
        kept = {name: each for name, each in self._oldest.items() if firsts.get(name) == each[0]}
        self._oldest = {name: (key, now) for name, key in firsts.items()} | kept
        self._now = now

    def key(self, gang: GangInfo) -> QueueKey:
        key = gang.key
        if key in self._ledger.holders(Reason.QUEUED):
            return QueueKey(-gang.priority, False, 0, gang.queued_at, key)
        share: float = self._held(key.namespace)
        oldest = self._oldest.get((key.namespace, gang.priority))
        if oldest and oldest[0] == key:
            share *= max(1 - (self._now - oldest[1]) / AGEING_SECONDS, 0)
        return QueueKey(-gang.priority, True, share, gang.queued_at, key)

    def ahead_of(self, gang: GangInfo) -> list[GangKey]:
        """The gangs whose kept room it must leave alone."""
        holders = self._ledger.holders(Reason.QUEUED)
        own = self.key(gang) if holders else None
        queued = filter(None, map(self.gangs.get, holders))
        return [each.gang.key for each in queued if own and self.key(each.gang) < own]

    def first(self, count: int) -> list[GangInfo]:
        return heapq.nsmallest(count, (each.gang for each in self.gangs.values()), key=self.key)

    def waiting_since(self, moment: float, count: int) -> list[GangInfo]:
        """The first so many of those that were queued by then."""
        lines = self._lines.values()
        keys = (key for line in lines for at, key in line[:count] if at <= moment)
        holders = self.gangs.keys() & self._ledger.holders(Reason.QUEUED)
        gangs = [self.gangs[key].gang for key in {*keys, *holders}]
        return sorted(gangs, key=self.key)[:count]

    def candidates(self, largest: Callable[[EquivalenceClass], int]) -> Iterator[QueuedGang]:
        """In order, those that might fit. The queue may change between two of them."""
        heap = [
            self.key(queued.gang)
            for equivalence_class, by_size in self._classes.items()
            for room in [largest(equivalence_class)]
            for pods, alike in by_size.items()
            if pods <= room
            for queued in alike.values()
        ]
        heapq.heapify(heap)
        while heap:
            turn = heapq.heappop(heap)
            queued = self.gangs.get(turn.key)
            if queued is None or queued.pods > largest(queued.equivalence_class):
                continue
            if (now := self.key(queued.gang)).share > turn.share:  # its namespace has had a turn
                heapq.heappush(heap, now)
            else:
                yield queued


def _class_of(gang: GangInfo, request: TopologyRequest) -> EquivalenceClass:
    shape = request.pod_sets[0].shape
    if accelerators := tuple(each for each in shape.requests if is_accelerator(each[0])):
        shape = shape._replace(requests=accelerators, ports=(), per_node=NO_LIMIT)
    # A gang with pods out may have spread to its limit, and over instance types.
    broadest = gang.spec.limit if gang.placed else request.broadest
    by_type = len(request.pod_sets) == 1 and not gang.placed
    priority = gang.priority if gang.may_preempt else None
    return EquivalenceClass(shape, request.tree, broadest, by_type, priority)
