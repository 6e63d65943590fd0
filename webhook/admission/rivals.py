"""Whether a single pod would take room from a gang that waits.

kube-scheduler gives a Pending pod each accelerator as it comes free, before any gang can be
released. So a pod that has no room but a gang's has to wait at the gate, where the gang does.
"""

from collections import deque
from collections.abc import Collection

from webhook.capacity.fleet import Fleet
from webhook.workloads.shape import PodShape

_UNBOUND_SECONDS = 2.0  # until the index shows a pod that had room
_REPLICAS = 2  # each sees only its part of a burst


class RecentPods:
    """Those that this replica let past a waiting gang. A burst would else count one room often."""

    def __init__(self) -> None:
        self._passed: deque[tuple[float, float]] = deque()  # when, and with how many accelerators
        self._accelerators = 0.0

    def has_room(self, fleet: Fleet, shape: PodShape, kept: Collection[str], now: float) -> bool:
        """For one more, outside the kept hosts."""
        while self._passed and self._passed[0][0] + _UNBOUND_SECONDS <= now:
            self._accelerators -= self._passed.popleft()[1]
        fits, slots = fleet.room(shape).fits, fleet.table.slots
        pods = fits.sum() - fits[[slots[host] for host in kept if host in slots]].sum()
        return bool((pods - 1) * shape.accelerators >= _REPLICAS * self._accelerators)

    def note(self, shape: PodShape, now: float) -> None:
        self._passed.append((now, shape.accelerators))
        self._accelerators += shape.accelerators
