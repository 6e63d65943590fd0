"""Ways of looking at the fleet: as it is, as it would be if empty, and in between."""

from collections.abc import Mapping

import numpy as np

from webhook.capacity.arrays import Counts, Ids, Mask
from webhook.capacity.fleet import Fleet
from webhook.capacity.layout import Layout
from webhook.capacity.records import RESIDENT
from webhook.capacity.room import whole_pods
from webhook.workloads.shape import PodShape


class Snapshot:
    """The room that is free now."""

    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet

    @property
    def amounts(self) -> Mapping[str, Counts]:
        return self.fleet.table.free

    def limits(self, shape: PodShape, slots: Ids | slice) -> Counts:
        return self.fleet.room(shape).limits(slots)

    def by_cell(self, shape: PodShape, layout: Layout) -> Counts:
        return self.fleet.room(shape).tally(layout).free

    def by_node(self, shape: PodShape, slots: Ids | slice = slice(None)) -> Counts:
        return whole_pods(shape, self.amounts, self.limits(shape, slots), slots)


class IdleSnapshot(Snapshot):
    """No pod runs, and every node is in service."""

    @property
    def amounts(self) -> Mapping[str, Counts]:
        return self.fleet.table.allocatable

    def limits(self, shape: PodShape, slots: Ids | slice) -> Counts:
        return self.fleet.room(shape).could[slots]

    def by_cell(self, shape: PodShape, layout: Layout) -> Counts:
        return self.fleet.room(shape).tally(layout).total


class Relieved(Snapshot):
    """The pods below a priority have gone, from all nodes or from `only` some."""

    def __init__(self, fleet: Fleet, priority: int, only: Mask | None = None) -> None:
        super().__init__(fleet)
        self.priority = priority
        self._amounts = dict(fleet.table.free)
        self.relief = fleet.preemptible(priority)
        for resource, held in self.relief.items():
            self._amounts[resource] = self._amounts[resource] + held * (1 if only is None else only)

    @property
    def amounts(self) -> Mapping[str, Counts]:
        return self._amounts

    def by_cell(self, shape: PodShape, layout: Layout) -> Counts:
        return layout.sums(self.by_node(shape))


class Drained(Relieved):
    """Every pod that will ever finish has finished. Only nodes in `among` count."""

    def __init__(self, fleet: Fleet, among: Mask) -> None:
        super().__init__(fleet, RESIDENT)
        self._among = among

    def limits(self, shape: PodShape, slots: Ids | slice) -> Counts:
        return np.where(self._among[slots], self.fleet.room(shape).could[slots], 0)
