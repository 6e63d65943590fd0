"""What the scheduler wants done."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

from webhook.fit.assignment import PodAssignment
from webhook.fit.request import NodeRequest
from webhook.scheduler.cache.owners import Owner
from webhook.scheduler.cache.pods import GangKey, PodInfo
from webhook.scheduler.status import Gang, Spec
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


@dataclass(frozen=True, slots=True)
class Evict:
    """All of these pods, or none if a disruption budget doesn't allow that."""

    gang: GangKey
    pods: tuple[PodInfo, ...]
    event: Event  # posted once the budgets have agreed
    suspend: Owner | None = None  # which is suspended, so that its controller deletes the pods
    unreachable: tuple[PodInfo, ...] = ()  # these are failed for their node, which can't say so
    preemptor: GangKey | None = None  # whose claim to the room is stored first


@dataclass(frozen=True, slots=True)
class EvictPod:
    """The one pod that the Event is about."""

    event: Event


@dataclass(frozen=True, slots=True)
class Resume:
    owner: Owner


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
    """A bug of ours, met with this gang. The gang has been let go."""

    gang: GangKey
    error: Exception


Operation: TypeAlias = (
    Release
    | Evict
    | EvictPod
    | Resume
    | Annotate
    | Event
    | PutGang
    | DeleteGang
    | RequestNodes
    | WithdrawNodeRequest
    | Started
    | Fault
)
