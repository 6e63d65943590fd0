"""How many pods with the same claims each node has the devices for."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache, partial

import numpy as np

from webhook.capacity.arrays import Counts, Ids, Mask
from webhook.capacity.devices.allocator import Option, Search, allocate, pods_that_fit
from webhook.capacity.devices.models import Models, agreeing
from webhook.capacity.devices.selectors import Uncountable, matching, names_read, why_uncountable
from webhook.capacity.devices.slices import Slice, field_of
from webhook.capacity.devices.table import DeviceTable, NodeSlice
from webhook.capacity.devices.use import DeviceUse
from webhook.capacity.labels import LabelColumns
from webhook.workloads.claims import ALL, ClaimSpec, DeviceNeeds, DeviceRequest

_MOST_MODELS = 256  # each costs a review some runs of every selector
_UNKNOWN = -1
_NEVER = Search(((),), ())
_LIVE = DeviceUse()


class DeviceRooms:
    def __init__(self, table: DeviceTable) -> None:
        self.table = table
        self.models = lru_cache(16)(partial(Models, table))
        self._rooms = lru_cache(256)(partial(DeviceRoom, self))

    def of(self, needs: DeviceNeeds) -> "DeviceRoom":
        return self._rooms(needs)


class DeviceRoom:
    """It follows the table by itself. On a node whose devices can't be counted, no pod fits."""

    def __init__(self, rooms: DeviceRooms, needs: DeviceNeeds) -> None:
        self._rooms, self._table, self._needs = rooms, rooms.table, needs
        try:
            names = names_read(source for each in needs.requests for source in each.selectors)
        except Uncountable:
            names = frozenset()  # it is raised again for the first device that comes so far
        attributes = {c.attribute for spec in (*needs.own, *needs.shared) for c in spec.constraints}
        fields = tuple(field_of("attributes", each, "") for each in sorted(attributes))
        self._models = rooms.models(names, fields)
        self._epoch = self._slices_clock = -1
        self._searches: dict[int, tuple[Search, Search]] = {}  # by model: the shared, and its own
        self._by_model: Counts = np.zeros(0, np.int16)
        self._by_state: Counts = np.zeros(0, np.int16)
        self._obstacles: dict[int, str] = {}  # by model: why it can't be counted
        self._shared: list[tuple[str, Slice]] = []  # the same, for slices that belong to no node

    def uncounted(self, labels: LabelColumns) -> Iterator[tuple[str, Mask]]:
        """Nodes that may have more room than is counted, and why."""
        self._refresh()
        for why in dict.fromkeys(self._obstacles.values()):
            models = [model for model, own in self._obstacles.items() if own == why]
            yield why, np.isin(self._models.of_node, models)
        for why, devices in self._shared:
            yield why, np.logical_or.reduce([labels.selecting(t) for t in devices.reach or [()]])

    def fits_at_best(self, slot: int) -> int:
        """On a node that can't be counted: were each of its devices there to be taken whole."""
        model = self._models.of_node.item(slot)
        return self._count_whole(model, self._table.taken[slot]) if model in self._obstacles else 0

    @property
    def most_devices(self) -> int:
        """That its claims could take on any one node."""
        self._refresh()
        return max(
            ((a.devices | b.devices).bit_count() for a, b in self._searches.values()), default=0
        )

    def when_idle(self) -> Counts:
        self._refresh()
        return self._by_model.take(self._models.of_node)

    def fits(self, slots: Ids | slice, use: DeviceUse = _LIVE) -> Counts:
        self._refresh()
        models, states = self._models, self._models.state_of_node[slots]
        if (lacking := len(models.states) - len(self._by_state)) > 0:
            self._by_state = np.append(self._by_state, np.full(lacking + 256, _UNKNOWN, np.int16))
        fits = self._by_state.take(states)
        if fits.min(initial=0) == _UNKNOWN:
            for state in set(states[fits == _UNKNOWN].tolist()):
                self._by_state[state] = self._count(*models.states[state])
            fits = self._by_state.take(states)
        if use.taken is not None or use.pending:
            self._correct(fits, np.arange(len(models.of_node))[slots], use)
        return fits

    def _correct(self, fits: Counts, slots: Ids, use: DeviceUse) -> None:
        """Counts afresh on the nodes where a what-if differs from the index."""
        taken, is_pending = use.bits(self._table), np.zeros(len(self._table.taken), bool)
        pending = [(self._rooms.of(needs), pods) for needs, pods in use.pending.items() if pods]
        for room, pods in pending:
            room._refresh()
            is_pending[list(pods)] = True
        differs = is_pending[slots] | (taken[slots] != self._table.taken[slots])
        counts: dict[tuple[int, int], int] = {}
        for position, slot in zip(
            np.flatnonzero(differs).tolist(), slots[differs].tolist(), strict=True
        ):
            devices = taken[slot]
            for room, pods in pending if is_pending.item(slot) else ():
                devices = room._with_pods(slot, devices, pods)
            state = self._models.of_node.item(slot), devices
            if state not in counts:
                counts[state] = self._count(*state)
            fits[position] = counts[state]

    def _with_pods(self, slot: int, taken: int, pods: Counter[int]) -> int:
        """A pod that must wait for devices to come free has first call on each one that does."""
        shared, own = self._searches.get(self._models.of_node.item(slot), (_NEVER, _NEVER))
        for search in [shared] * (slot in pods) + [own] * pods[slot]:
            more = allocate(search, taken & search.devices)
            taken |= search.devices if more is None else more
        return taken

    def _count(self, model: int, taken: int) -> int:
        return 0 if model in self._obstacles else self._count_whole(model, taken)

    def _count_whole(self, model: int, taken: int) -> int:
        shared, own = self._searches.get(model, (_NEVER, _NEVER))
        if (more := allocate(shared, taken & shared.devices)) is None:
            return 0
        return pods_that_fit(own, (taken | more) & own.devices)

    def _refresh(self) -> None:
        models, table = self._models, self._table
        models.refresh()
        if (self._epoch, self._slices_clock) == (models.epoch, table.slices_clock):
            return
        if self._epoch != models.epoch:
            self._searches, self._obstacles = {}, {}
        self._epoch, self._slices_clock = models.epoch, table.slices_clock
        in_use = np.flatnonzero(np.bincount(models.of_node)).tolist()
        if len(in_use) > _MOST_MODELS:
            why = f"its selectors tell more than {_MOST_MODELS} kinds of node apart"
            self._searches, self._obstacles = {}, dict.fromkeys(in_use, why)
        else:
            self._obstacles = {m: why for m, why in self._obstacles.items() if m in self._searches}
            self._searches = {m: self._searches.get(m) or self._read(m) for m in in_use}
        shared = (each for slices in table.shared.values() for each in slices)
        self._shared = [
            (why, each) for each in shared if (why := why_uncountable(self._needs.requests, [each]))
        ]
        self._by_state = np.zeros(0, np.int16)
        self._by_model = np.zeros(len(models.examples), np.int16)
        self._by_model[in_use] = [self._count(model, 0) for model in in_use]

    def _read(self, model: int) -> tuple[Search, Search]:
        slices = self._models.examples[model]
        if why := why_uncountable(self._needs.requests, [each.devices for each in slices]):
            self._obstacles[model] = why
        try:
            return _search(self._needs.shared, slices), _search(self._needs.own, slices)
        except Uncountable:
            return _NEVER, _NEVER


def _search(specs: tuple[ClaimSpec, ...], slices: tuple[NodeSlice, ...]) -> Search:
    requests: list[tuple[Option, ...]] = []
    constraints: list[tuple[int, ...]] = []
    for spec in specs:
        own = list(enumerate(spec.constraints, len(constraints)))
        constraints += [agreeing(slices, field_of("attributes", c.attribute, "")) for _, c in own]
        for alternatives in spec.requests:
            options = (
                _option(each, slices, tuple(n for n, constraint in own if constraint.binds(each)))
                for each in alternatives
            )
            # Where no device serves an extended resource, a device plugin may.
            first = alternatives[0]
            if not first.extended_resource or any(matching(first, s.devices)[0] for s in slices):
                requests.append(tuple(options))
    return Search(tuple(requests), tuple(constraints))


def _option(
    request: DeviceRequest, slices: tuple[NodeSlice, ...], bound: tuple[int, ...]
) -> Option:
    found = [(*matching(request, each.devices), each) for each in slices]
    devices = sum(tolerated << each.offset for _, tolerated, each in found)
    are_all = all(each.is_complete and own == tolerated for own, tolerated, each in found)
    devices *= are_all or request.count != ALL
    return Option(devices, request.count, request.admin_access, bound)
