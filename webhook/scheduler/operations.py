"""What the scheduler wants done."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

from webhook.fit.assignment import PodAssignment
from webhook.fit.request import NodeRequest
from webhook.scheduler.cache.owners import Owner
from webhook.scheduler.cache.pods import GangKey, PodInfo
from webhook.scheduler.status import EvictionReason, Gang, Spec
from webhook.workloads.reference import Reference


@dataclass(frozen=True, slots=True)
class Event:
    namespace: str
    regarding: Reference
    reason: str
    message: str
    warning: bool = False


@dataclass(frozen=True, slots=True)
class Release:
    pod: PodInfo
    assignment: PodAssignment | None  # None leaves the pod to kube-scheduler
    vacates: bool = False  # placeholders may be on its host, and are deleted first
    nominates: bool = False  # the pod is nominated for its host

    @property
    def nomination(self) -> "Nominate | None":
        """To be sent first. One for any other host is withdrawn."""
        host = self.assignment.host if self.assignment else ""
        nominated = self.pod.constraints.nominated if self.pod.constraints else ""
        if nominated == host or not (nominated or self.nominates):
            return None
        return Nominate(self.pod, host if self.nominates else "")


@dataclass(frozen=True, slots=True)
class Nominate:
    """kube-scheduler then keeps that room from every pod of no higher priority."""

    pod: PodInfo
    host: str  # empty withdraws it


@dataclass(frozen=True, slots=True)
class VictimPod:
    reference: Reference
    labels: Mapping[str, str]
    is_bound: bool = True
    is_unreachable: bool = False  # it is failed and deleted for its kubelet, which can't do that
    is_unready: bool = False


@dataclass(frozen=True, slots=True)
class Stop:
    """One victim's writes."""

    namespace: str
    pods: tuple[VictimPod, ...]  # each is evicted, unless there is a workload to suspend
    suspend: Owner | None
    event: Event  # posted once they have been made
    detach_from: Reference | None = None  # a Deployment: its replica is detached, and runs on
    is_of_a_sweep: bool = False  # its pod is a Job's, whose other pods run on


@dataclass(frozen=True, slots=True)
class Devices:
    """Those that a gang waits for. A nomination keeps none from the pods that are Pending."""

    hosts: frozenset[str]
    priority: int


@dataclass(frozen=True, slots=True, eq=False)
class Evict:
    """Whoever carries it out does so in this order, and then calls `Scheduler.evicted`:

    1. Store the Gangs that `Scheduler.records` gives. If it gives none, nothing is to be done.
       Only the first, the beneficiary's, must be stored: the victims' state follows from it.
    2. Check the disruption budgets, and try `releases`, `stops` and `later` as dry runs.
    3. Have the Pending pods that could take its `devices` made again, so that they are gated.
    4. If `Scheduler.is_wanted` still, send `nominations`, and then `stops`.
    """

    beneficiary: GangKey
    reason: EvictionReason
    stops: tuple[Stop, ...]
    releases: tuple[Release, ...] = ()  # that the beneficiary will need
    nominations: tuple[Nominate, ...] = ()
    later: tuple[Stop, ...] = ()  # all that it will have taken in the end, if that is more
    devices: Devices | None = None
    event: Event | None = None  # for the beneficiary, once a victim has been stopped


@dataclass(frozen=True, slots=True)
class EvictionFailure:
    error: str
    is_denied: bool  # by a budget or by the API server's verdict, and not by an outage
    stop: Stop | None = None  # None for the beneficiary's own writes
    has_begun: bool = False  # the dry runs had passed


@dataclass(frozen=True, slots=True)
class Resume:
    owner: Owner


@dataclass(frozen=True, slots=True)
class Attach:
    """Gives a detached replica back to its ReplicaSet."""

    namespace: str
    pod: Reference
    revision: str


@dataclass(frozen=True, slots=True)
class Annotate:
    owner: Owner
    annotations: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class PutGang:
    gang: Gang
    urgent: bool  # its reservations have changed


@dataclass(frozen=True, slots=True)
class DeleteGang:
    namespace: str
    spec: Spec


@dataclass(frozen=True, slots=True)
class RequestNodes:
    request: NodeRequest


@dataclass(frozen=True, slots=True)
class WithdrawNodeRequest:
    name: str


@dataclass(frozen=True, slots=True)
class Started:
    gang: GangKey
    waited_seconds: float


@dataclass(frozen=True, slots=True)
class Fault:
    """A bug of ours, met with this gang. Its pods are left to kube-scheduler."""

    gang: GangKey
    error: Exception


Operation: TypeAlias = (
    Release
    | Evict
    | Nominate
    | Resume
    | Attach
    | Annotate
    | Event
    | PutGang
    | DeleteGang
    | RequestNodes
    | WithdrawNodeRequest
    | Started
    | Fault
)
