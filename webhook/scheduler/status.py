"""What a Gang object holds. Encoded as it stands, it is a stored format: fields may only be added.

Users read the first fields of the status. A new leader reads the rest, to go on where the last one
stopped.
"""

from datetime import UTC, datetime
from enum import StrEnum

import msgspec


class Phase(StrEnum):
    WAITING = "Waiting"
    PROVISIONING = "Provisioning"
    RUNNING = "Running"
    DEGRADED = "Degraded"
    STUCK = "Stuck"


class Reason(StrEnum):
    """Why room is reserved."""

    RELEASED = "Released"  # for a pod that is on its way to its node. The pod itself records this.
    REPLACEMENT = "Replacement"  # for a pod that a started gang lacks
    QUEUED = "Queued"  # for the turn of a gang that waits, as the room drains


class LifecycleState(StrEnum):
    GATHERING = "Gathering"
    QUEUED = "Queued"
    STARTING = "Starting"
    RUNNING = "Running"
    EVICTING = "Evicting"


class EvictionReason(StrEnum):
    PREEMPTION = "Preemption"
    RECLAIM = "Reclaim"  # of borrowed accelerators, for a team that is within its share
    OVERRUN = "Overrun"  # of a time limit, in borrowed room
    QUOTA = "Quota"  # gangs that have not started give their part of a ResourceQuota to one
    FAILED_START = "FailedStart"
    REGROUP = "Regroup"
    REQUEUE = "Requeue"  # somebody has asked for it
    MAINTENANCE = "Maintenance"  # a window that drains has opened
    MOVE = "Move"  # to a place that is reserved for it


class Method(StrEnum):
    SUSPEND = "Suspend"  # the workload, whose controller deletes the pods and counts no failure
    EVICT = "Evict"  # each pod, through the Eviction API
    REPLACE = "Replace"  # likewise, once its ReplicaSet has another replica ready


class _Record(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, rename="camel"):
    pass


class WorkloadReference(_Record, frozen=True, kw_only=True):
    api_version: str
    kind: str
    name: str
    uid: str


class Spec(_Record, frozen=True, kw_only=True):
    workload: WorkloadReference
    size: int
    label: str  # the value of its pods' closeranks.dev/gang
    run: str = ""  # these two tell apart the gangs of one workload
    revision: str = ""


class ReservedRoom(_Record, frozen=True, kw_only=True):
    """Reservations that differ only in rank and host."""

    reason: Reason
    ranks: tuple[int, ...]
    hosts: tuple[str, ...]
    requests: dict[str, int]  # of each pod; cpu is in thousandths
    ports: tuple[str, ...] = ()
    claimed_accelerators: int = 0
    until: datetime | None = None


class LastEvent(_Record, frozen=True, kw_only=True):
    reason: str
    message: str
    time: datetime


class NodesRequested(_Record, frozen=True, kw_only=True):
    name: str = ""  # of the request that is open
    nodes: int = 0
    since: datetime | None = None
    failures: int = 0
    retry_at: datetime | None = None
    labels_due_at: datetime | None = None
    obstacle: str = ""


class RefusedStart(_Record, frozen=True, kw_only=True):
    message: str
    nodes: tuple[str, ...] = ()
    until: datetime
    digest: str = ""


class EvictedPods(_Record, frozen=True, kw_only=True):
    reason: EvictionReason
    pods: tuple[str, ...]


class StoredPlace(_Record, frozen=True, kw_only=True):
    host: str
    requests: dict[str, int]
    ports: tuple[str, ...] = ()
    priority: int = 0


class StoredVictim(_Record, frozen=True, kw_only=True):
    method: Method
    workload: str
    pods: tuple[str, ...]
    places: tuple[StoredPlace, ...] = ()
    controllers: tuple[str, ...] = ()
    fellows: int = 0


class StoredEviction(_Record, frozen=True, kw_only=True):
    reason: EvictionReason
    message: str
    victims: tuple[StoredVictim, ...]
    until: datetime
    keeps_suspended: bool = False


class StoredLifecycle(_Record, frozen=True, kw_only=True):
    """A time that is absent has not come, or doesn't apply."""

    state: LifecycleState
    before_eviction: LifecycleState | None = None
    evicting: EvictedPods | None = None
    queued_at: datetime | None = None
    first_in_namespace_since: datetime | None = None
    recreate_until: datetime | None = None
    quota: str = ""
    quota_until: datetime | None = None
    start_time: datetime | None = None
    replace_until: tuple[datetime, ...] = ()  # for each rank in the status's list
    borrowed_until: datetime | None = None
    adopted: bool = False
    evict_after: datetime | None = None
    pod_lost_at: datetime | None = None
    most_pods: int = 0
    unreachable_since: datetime | None = None
    unwanted_since: datetime | None = None
    fitted_pods: int = 0
    too_large_since: datetime | None = None
    room_needed_at: datetime | None = None
    refusal: RefusedStart | None = None


class Status(_Record, frozen=True, kw_only=True):
    phase: Phase
    message: str = ""
    domain: str = ""
    topology_key: str = ""  # of that domain
    position: int | None = None  # from 1, for the first hundred in the queue
    expected_start: datetime | None = None
    accelerators: int = 0
    time_limit: str = ""  # such as 2h30m
    priority: int = 0
    waiting_pods: int = 0
    waiting_since: datetime | None = None
    start_time: datetime | None = None
    hosts: tuple[str, ...] = ()  # by rank; empty for a rank that has no room
    replacing: tuple[int, ...] = msgspec.field(default=(), name="owed")
    reservations: tuple[ReservedRoom, ...] = ()
    requeues: int = 0  # since it last ran
    preempting: bool = False
    backfilled: bool = False
    overran: bool = False
    node_request: NodesRequested | None = None
    last_event: LastEvent | None = None
    lifecycle: StoredLifecycle | None = None  # None in the Gangs of release 0.1
    eviction: StoredEviction | None = None


class Gang(_Record, frozen=True, kw_only=True):
    """A Gang object, less its name."""

    namespace: str
    spec: Spec
    status: Status


def timestamp(seconds: float) -> datetime:
    return datetime.fromtimestamp(int(seconds), UTC)
