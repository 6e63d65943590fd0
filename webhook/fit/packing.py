"""A host for each pod, inside one domain."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from webhook.capacity.arrays import Counts
from webhook.capacity.layout import Domain
from webhook.capacity.room import whole_pods
from webhook.fit.request import Group, PodSet, TopologyRequest, merged
from webhook.fit.snapshot import Snapshot
from webhook.workloads.shape import NO_LIMIT, PodShape


def pack(snapshot: Snapshot, request: TopologyRequest, domain: Domain) -> list[str] | None:
    """The hosts in rank order, or None if the request doesn't fit."""
    sketch = _Sketch(snapshot, request, domain)
    positions: list[int] = []
    for index, group in enumerate(request.groups):
        homes = sketch.homes_for(group, len(request.groups) - index)
        placed = next(filter(None, (sketch.place(group, home) for home in homes)), None)
        if placed is None:
            return None
        positions += placed
    return [domain.pool.table.names[slot] for slot in domain.slots[positions].tolist()]


def shares(rooms: Counts, wanted: int) -> list[tuple[int, int]]:
    """Fills the fewest of `rooms`: the roomiest first, and the tightest for what remains."""
    order = np.argsort(-rooms, kind="stable")
    filled = int(np.cumsum(rooms[order]).searchsorted(wanted))
    whole = [(index, rooms.item(index)) for index in order[:filled].tolist()]
    rest = wanted - sum(share for _, share in whole)
    enough = order[filled:][rooms[order[filled:]] >= rest]
    return sorted([*whole, (enough.item(rooms[enough].argmin()), rest)])


class _Sketch:
    """A private copy of one domain's room. A position counts from the domain's first node."""

    def __init__(self, snapshot: Snapshot, request: TopologyRequest, domain: Domain) -> None:
        self._request = request
        self._domain = domain
        slots = domain.slots
        shapes = [pod_set.shape for pod_set in request.pod_sets]
        needed = {name for shape in shapes for name, _ in shape.requests} & snapshot.amounts.keys()
        self._free = {resource: snapshot.amounts[resource][slots] for resource in needed}
        self._snapshot, self._devices = snapshot, snapshot.devices
        self._limits = {shape: snapshot.limits(shape, slots) for shape in shapes}
        # By shape, of those with a limit per node: the pods so far that count against it.
        self._limited: dict[PodShape, Counts] = {
            shape: np.zeros(len(slots), np.int64) for shape in shapes if shape.per_node < NO_LIMIT
        }
        self._spread = Counter(
            snapshot.fleet.label(n, request.spread_level) for n in request.siblings
        )
        self._last_home: Domain | None = None

    def homes_for(self, group: Group, groups_left: int) -> Iterator[Domain]:
        """Where a partition might go, best first."""
        pool, level = self._domain.pool, self._request.partition_level
        depth = pool.depth_of(level) if level else 0
        if depth is None:
            return
        if depth <= self._domain.depth:
            yield self._domain
            return
        shape, pods = merged(group)[0]
        numbers = self._domain.below(depth)
        rooms = np.add.reduceat(self._counts(shape), self._starts(depth, numbers)[:-1])
        firsts = pool.starts[depth][numbers.start : numbers.stop]
        keys: list[Counts] = []  # the weightiest first; low is good
        if self._request.spread_level:
            values = (self._spread_value(Domain(pool, depth, number)) for number in numbers)
            keys.append(np.array([self._spread[value] for value in values]))
        # Level by level: stay with the last partition, or else take the tightest branch that
        # holds all that are left, or else the roomiest.
        for above in range(self._domain.depth + 1, depth + 1):
            branches = pool.starts[above].searchsorted(firsts, "right") - 1
            holds = np.bincount(branches, rooms // pods).astype(np.int64)[branches]
            size, too_small = rooms if above == depth else holds, holds < groups_left
            last = self._last_home.up_to(above).number if self._last_home else -1
            keys += [branches != last, too_small * 1, np.where(too_small, -size, size), branches]
        order = np.lexsort(keys[::-1])
        for offset in order[rooms[order] >= pods].tolist():
            yield Domain(pool, depth, numbers[offset])

    def place(self, group: Group, home: Domain) -> list[int] | None:
        """Takes room for the whole group in `home`, or for none of it."""
        before = dict(self._free), self._limited, self._devices
        taken: dict[PodShape, Iterator[int]] = {}
        start, stop = home.start - self._domain.start, home.stop - self._domain.start
        for shape, pods in self._most_confined_first(merged(group), slice(start, stop)):
            counts = self._counts(shape)
            if counts[start:stop].sum() < pods:
                self._free, self._limited, self._devices = before
                return None
            positions = list(self._fill(home, counts, pods))
            self._take(shape, np.bincount(positions, minlength=len(counts)))
            taken[shape] = iter(positions)
        self._last_home = home
        if self._request.spread_level:
            self._spread[self._spread_value(home)] += 1
        return [next(taken[shape]) for shape, pods in group for _ in range(pods)]

    def _most_confined_first(self, pod_sets: list[PodSet], nodes: slice) -> list[PodSet]:
        """Or a pod that could go anywhere takes the one node that has another's volume."""

        def freedom(pod_set: PodSet) -> tuple[int, int]:
            shape = pod_set.shape
            return -shape.accelerators, int(np.count_nonzero(self._limits[shape][nodes]))

        return sorted(pod_sets, key=freedom) if len(pod_sets) > 1 else pod_sets

    def _fill(self, domain: Domain, counts: Counts, pods: int) -> Iterator[int]:
        """Positions in path order, so that consecutive ranks are neighbours."""
        start, stop = domain.start - self._domain.start, domain.stop - self._domain.start
        depth = domain.depth + 1
        if depth > len(domain.pool.levels):
            for offset, share in shares(counts[start:stop], pods):
                yield from [start + offset] * share
            return
        numbers = domain.below(depth)
        if len(numbers) == 1:
            chosen = [(0, pods)]
        else:
            rooms = np.add.reduceat(counts[start:stop], self._starts(depth, numbers)[:-1] - start)
            chosen = shares(rooms, pods)
        for offset, share in chosen:
            yield from self._fill(Domain(domain.pool, depth, numbers[offset]), counts, share)

    def _counts(self, shape: PodShape) -> Counts:
        most = self._limits[shape].astype(np.int64)
        if shape.per_node < NO_LIMIT:
            most = np.minimum(most, shape.per_node - self._limited[shape])
        if shape.devices and self._devices is not self._snapshot.devices:
            room = self._snapshot.fleet.device_room(shape.devices)
            most = np.minimum(most, room.fits(self._domain.slots, self._devices))
        return whole_pods(shape, self._free, most)

    def _take(self, shape: PodShape, pods: Counts) -> None:
        for resource, needed in shape.requests:
            self._free[resource] = self._free[resource] - pods * needed
        if shape.per_node < NO_LIMIT:
            self._limited = {
                other: so_far + pods * other.is_limited_by(shape)
                for other, so_far in self._limited.items()
            }
        if shape.devices:
            slots = np.repeat(self._domain.slots, pods)
            self._devices = self._devices.with_pending(shape.devices, slots, 1)

    def _starts(self, depth: int, numbers: range) -> Counts:
        starts = self._domain.pool.starts[depth][numbers.start : numbers.stop + 1]
        return starts - self._domain.start

    def _spread_value(self, home: Domain) -> str | None:
        return home.pool.table.labels.value(home.slots.item(0), self._request.spread_level)
