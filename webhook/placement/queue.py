"""The gangs that wait their turn, by priority and then by age.

Most changes of capacity help none of them, and must be cheap however many wait. So gangs whose
pods need the same accelerators on the same nodes share a bucket, and one look at the largest room
rules out all of its larger gangs. Gangs with equal demands share a lane, whose head is tried.
"""

import heapq
import sys
from bisect import bisect_left, insort
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from webhook.capacity.fleet import Fleet
from webhook.fit.request import TopologyRequest
from webhook.fit.snapshot import Snapshot
from webhook.placement.fits import relief
from webhook.placement.members import GangKey
from webhook.placement.standing import Standing, Turn
from webhook.workloads.resources import is_accelerator
from webhook.workloads.shape import NO_LIMIT, PodShape


class _Kind(NamedTuple):
    shape: PodShape  # looser than any of its gangs' own
    tree: str
    broadest: str
    mixed: bool
    priority: int
    preempts: bool


@dataclass(slots=True, order=True)
class Ask:
    turn: Turn
    standing: Standing = field(compare=False)
    demand: TopologyRequest = field(compare=False)  # the least that is of use to it
    # Whether only the demand decides if it fits. If not, it has a lane to itself, and no domain
    # is ever kept for it.
    free_to_roam: bool = field(compare=False)

    @classmethod
    def of(cls, standing: Standing, demand: TopologyRequest, *, free_to_roam: bool) -> "Ask":
        return cls(standing.turn, standing, demand, free_to_roam)

    @property
    def key(self) -> GangKey:
        return self.turn.key

    @property
    def size(self) -> int:
        return self.demand.pod_sets[0].pods


@dataclass(slots=True, eq=False)
class _Bucket:
    kind: _Kind
    lanes: dict[int, dict[Hashable, list[Ask]]] = field(default_factory=dict)  # by size
    reserving: list[Ask] = field(default_factory=list)


class _Place(NamedTuple):
    ask: Ask
    bucket: _Bucket
    lane_key: Hashable
    lane: list[Ask]


class Queue:
    def __init__(self) -> None:
        self._buckets: dict[_Kind, _Bucket] = {}
        self._places: dict[GangKey, _Place] = {}

    def __iter__(self) -> Iterator[Ask]:
        return (place.ask for place in self._places.values())

    def get(self, key: GangKey) -> Ask | None:
        return self._places[key].ask if key in self._places else None

    def put(self, ask: Ask) -> None:
        self.remove(ask.key)
        kind = _kind_of(ask)
        bucket = self._buckets.setdefault(kind, _Bucket(kind))
        shuns = any(needs.shuns for needs in ask.standing.needs)
        lane_key = ask.demand if ask.free_to_roam and not shuns else ask.key
        lane = bucket.lanes.setdefault(ask.size, {}).setdefault(lane_key, [])
        insort(lane, ask)
        if ask.free_to_roam:
            insort(bucket.reserving, ask)
        self._places[ask.key] = _Place(ask, bucket, lane_key, lane)

    def remove(self, key: GangKey) -> None:
        if key not in self._places:
            return
        ask, bucket, lane_key, lane = self._places.pop(key)
        _discard(lane, ask)
        _discard(bucket.reserving, ask)
        if not lane:
            del bucket.lanes[ask.size][lane_key]
        if not bucket.lanes[ask.size]:
            del bucket.lanes[ask.size]
        if not bucket.lanes:
            del self._buckets[bucket.kind]

    def cannot_reserve(self, ask: Ask) -> None:
        """Lets the next oldest have a domain kept, until this one is put again."""
        _discard(self._places[ask.key].bucket.reserving, ask)

    def turns(self, fleet: Fleet, starving_since: float) -> Iterator[tuple[Ask, bool]]:
        """In order, each gang that might fit, and each bucket's oldest if it starves (then with
        True). The caller removes a gang that it places before it asks for the next."""
        largest: dict[_Bucket, int] = {}
        heap: list[Ask] = []
        for bucket in self._buckets.values():
            room = largest[bucket] = _largest(fleet, bucket.kind)
            fitting = (lanes for size, lanes in bucket.lanes.items() if size <= room)
            heap += [lane[0] for lanes in fitting for lane in lanes.values()]
            heap += bucket.reserving[:1]
        heapq.heapify(heap)
        seen: set[GangKey] = set()
        cursor = fleet.table.cursor
        while heap:
            ask = heapq.heappop(heap)
            if ask.key in seen:
                continue
            seen.add(ask.key)
            _, bucket, _, lane = self._places[ask.key]
            if cursor != fleet.table.cursor:
                cursor, largest = fleet.table.cursor, {}
            if bucket not in largest:
                largest[bucket] = _largest(fleet, bucket.kind)
            is_oldest = bool(bucket.reserving) and bucket.reserving[0] is ask
            starves = is_oldest and ask.turn.since <= starving_since
            if starves or ask.size <= largest[bucket]:
                yield ask, starves
                for successor in lane[:1] + bucket.reserving[:1]:
                    heapq.heappush(heap, successor)


def _discard(asks: list[Ask], ask: Ask) -> None:
    index = bisect_left(asks, ask)
    if index < len(asks) and asks[index] is ask:
        del asks[index]


def _kind_of(ask: Ask) -> _Kind:
    demand, standing = ask.demand, ask.standing
    shape = demand.pod_sets[0].shape
    if accelerators := tuple(request for request in shape.requests if is_accelerator(request[0])):
        shape = shape._replace(requests=accelerators, ports=(), per_node=NO_LIMIT)
    # A gang with pods out may have spread to its limit, and over instance types.
    broadest = demand.broadest if ask.free_to_roam else standing.terms.limit
    mixed = len(demand.pod_sets) > 1 or not ask.free_to_roam
    preempts = standing.preempts_below is not None
    return _Kind(shape, demand.tree, broadest, mixed, standing.priority, preempts)


def _largest(fleet: Fleet, kind: _Kind) -> int:
    """No gang of this kind that is larger can fit."""
    try:
        return _largest_room(fleet, kind)
    except Exception:
        # Its gangs then meet the fault at their own turns, where it stops no other.
        return sys.maxsize


def _largest_room(fleet: Fleet, kind: _Kind) -> int:
    layout = fleet.layout(kind.tree, by_type=not kind.mixed)
    snapshot = relief(fleet, kind.priority if kind.preempts else None) or Snapshot(fleet)
    free = snapshot.by_cell(kind.shape, layout)
    depths = ((pool, pool.depth_of(kind.broadest)) for pool in layout.pools)
    return max((int(free[p.cells[d]].max()) for p, d in depths if d is not None), default=0)
