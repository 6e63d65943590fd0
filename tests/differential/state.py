"""One side of a scenario at one moment, in the scenario's own terms."""

from dataclasses import dataclass
from typing import NamedTuple

from tests.differential.scenarios import Workload


class Pod(NamedTuple):
    """One that has not finished."""

    name: str
    workload: str
    revision: int
    host: str = ""
    running: bool = False
    ending: bool = False
    gated: bool = False
    refused: bool = False  # by kube-scheduler
    nominated: str = ""  # the host on which kube-scheduler has preempted for it
    # The resource versions at which it was first seen, and first seen bound. They order events.
    created_at: int = 0
    bound_at: int = 0

    @property
    def is_ready(self) -> bool:
        return self.running and not self.ending

    @property
    def is_in_transit(self) -> bool:
        """Whether kube-scheduler or a kubelet has yet to act on it."""
        return self.ending or not (self.running or self.gated or (self.refused and not self.host))

    def __str__(self) -> str:
        where = "gated" if self.gated else self.host or ("refused" if self.refused else "unbound")
        stage = ", ending" if self.ending else ", starting" * (bool(self.host) and not self.running)
        return f"{self.name} v{self.revision}: {where}{stage}"


class Disk(NamedTuple):
    reach: str  # a host or a zone
    claim: str  # empty if it is available


@dataclass(frozen=True)
class State:
    workloads: dict[str, Workload]
    pods: frozenset[Pod]
    disks: tuple[Disk, ...]
    closed: frozenset[str] = frozenset()  # hosts that are cordoned, or have lost their GPUs
    daemons: frozenset[str] = frozenset()  # hosts on which the DaemonSet has a pod
    rejecting: frozenset[str] = frozenset()  # hosts that fail new pods, or have done so
    failed: frozenset[str] = frozenset()  # Jobs

    def pods_of(self, workload: Workload) -> list[Pod]:
        return sorted(pod for pod in self.pods if pod.workload == workload.name)

    def is_whole(self, workload: Workload) -> bool:
        """Whether it has just the pods that it asks for, and all of them run."""
        pods = self.pods_of(workload)
        return len(pods) == workload.pods * workload.active and all(
            pod.is_ready and pod.revision == workload.revision for pod in pods
        )

    def is_blocked(self, workload: Workload) -> bool:
        """Whether a pod of it waits for something that may never come."""
        pods = self.pods_of(workload)
        return workload.active and any(pod.gated or pod.refused for pod in pods)

    def __str__(self) -> str:
        names = ("closed", "daemons", "rejecting", "failed", "disks")
        others = (f"{name} {sorted(getattr(self, name))}" for name in names if getattr(self, name))
        return "; ".join([*map(str, sorted(self.pods)), *others])
