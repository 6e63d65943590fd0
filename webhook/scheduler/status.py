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


class Status(_Record, frozen=True, kw_only=True):
    phase: Phase
    message: str = ""
    domain: str = ""
    topology_key: str = ""  # of that domain
    position: int | None = None  # from 1, for the first hundred in the queue
    expected_start: datetime | None = None
    priority: int = 0
    waiting_pods: int = 0
    waiting_since: datetime | None = None
    start_time: datetime | None = None
    hosts: tuple[str, ...] = ()  # by rank; empty for a rank that has no room
    owed: tuple[int, ...] = ()  # ranks that had room, and so don't queue
    reservations: tuple[ReservedRoom, ...] = ()
    requeues: int = 0  # since it last ran
    preempting: bool = False
    backfilled: bool = False
    overran: bool = False
    node_request: NodesRequested | None = None
    last_event: LastEvent | None = None


class Gang(_Record, frozen=True, kw_only=True):
    """A Gang object, less its name."""

    namespace: str
    spec: Spec
    status: Status


def timestamp(seconds: float) -> datetime:
    return datetime.fromtimestamp(int(seconds), UTC)
