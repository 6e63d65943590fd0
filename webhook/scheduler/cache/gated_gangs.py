"""The nodes that gangs wait for. Every replica knows them, from the pods at the gate."""

from collections import Counter

import numpy as np

from webhook.capacity.arrays import Mask
from webhook.capacity.fleet import Fleet
from webhook.scheduler.cache.pods import PodInfo, State
from webhook.workloads.shape import PodShape


class GatedGangs:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._pods: Counter[tuple[PodShape, int]] = Counter()  # by shape and priority
        self._wanted: dict[int, Mask] = {}  # by the least priority
        self._version = -1  # of the nodes

    def change(self, old: PodInfo | None, new: PodInfo | None) -> None:
        for pod, sign in ((new, 1), (old, -1)):
            if pod and pod.state is State.GATED and not pod.spec.single and pod.constraints:
                if pod.constraints.other_gates:
                    continue  # it is not room that holds it
                key = pod.constraints.shape, pod.footprint.priority
                count = self._pods[key] = self._pods[key] + sign
                if count == 0:
                    del self._pods[key]
                if 0 in (count, count - sign):
                    self._wanted = {}

    def compete_with(self, shape: PodShape, priority: int) -> bool:
        """Whether a gang of at least that priority waits for a node that such a pod could use."""
        fleet = self._fleet
        if not self._pods:
            return False
        if self._version != fleet.table.version:
            self._version, self._wanted = fleet.table.version, {}
        if priority not in self._wanted:
            ahead = (theirs for theirs, each in self._pods if each >= priority)
            wanted = self._wanted[priority] = np.zeros(fleet.table.capacity, bool)
            for ceiling in {fleet.ceiling(theirs) for theirs in ahead if theirs.accelerators}:
                wanted |= ceiling.could > 0
        return bool(fleet.ceiling(shape).could[self._wanted[priority]].any())
