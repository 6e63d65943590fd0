"""What an explanation holds. Encoded as it stands, it is the JSON of `closeranks explain`."""

from datetime import datetime
from typing import Literal

import msgspec

from webhook.scheduler.moves.advice import Advice

State = Literal[
    "denied",
    "left-alone",  # admission makes no gang of it
    "admitted",  # of a manifest that would be let in as a gang
    "no-pods",
    "waiting",
    "placed",
    "degraded",  # its pods have nodes, but some are missing or lost
    "stuck",  # and it can't recover until someone acts
    "finished",
]
Condition = Literal["suspended", "failed", "succeeded"]


class _Record(msgspec.Struct, rename="camel"):
    pass


class RoleSummary(_Record):
    name: str
    pods: int
    in_gang: bool


class LevelChoice(_Record):
    name: str
    key: str
    strength: Literal["required", "preferred", "delegated"]  # the last, to a batch scheduler
    why: list[str]


class Candidate(_Record):
    domain: str
    instance_type: str
    room: int  # in pods of the gang's hardest role, with the workload's own pods taken out
    room_when_idle: int


class DomainChoice(_Record):
    value: str  # empty if it has none
    why: list[str]
    candidates: list[Candidate] = []  # the few that matter most
    domains: int = 0  # that its pods could run in


class Whereabouts(_Record):
    domain: str  # at the bottom level; empty for nodes that have none
    pods: int
    nodes: list[str]


class Reserved(_Record):
    reason: str
    pods: int
    nodes: list[str]
    until: datetime | None


class GangStatus(_Record):
    """What its Gang object says."""

    name: str
    phase: str
    message: str
    position: int | None
    expected_start: datetime | None
    domain: str
    topology_key: str
    reserved: list[Reserved]


class PodInTheWay(_Record):
    namespace: str
    name: str
    node: str
    accelerators: int
    priority: int


class WorkloadInTheWay(_Record):
    namespace: str
    kind: str
    name: str
    pods: int  # of those that are in the way
    accelerators: int
    priority: int
    ends_by: datetime | None  # None if it has no time limit


class InTheWay(_Record):
    """The pods that must leave the room that is kept for it, or else the fewest that would do."""

    pods: list[PodInTheWay]
    domain: str  # in which it would
    is_complete: bool  # or else the reader may see only its own namespace's
    is_kept: bool
    workloads: list[WorkloadInTheWay]  # of those pods, the last to end first


class GangReport(_Record):
    """One run, revision or replica group."""

    name: str
    pods: dict[str, int]  # by state
    places: list[Whereabouts]
    waits: list[str]
    status: GangStatus | None = None  # None if it has no Gang, or that can't be read
    in_the_way: InTheWay | None = None
    move: Advice | None = None  # that would let it start now


class RankPlace(_Record):
    rank: int | None  # None for a pod that has no index
    role: str
    gang: str  # its run, replica group or revision, if the workload can have several
    pod: str
    state: str
    node: str  # empty until it is bound
    domains: list[str]  # from the top down


class Event(_Record):
    time: str
    reason: str
    message: str


class Remark(_Record):
    rule: str
    severity: str
    message: str


class Explanation(_Record):
    kind: str
    namespace: str
    name: str
    state: State
    why: list[str] = []  # where the state needs a reason
    policy: str = ""
    # `gate`, a batch scheduler, or empty if its pods start one by one. None with no nodes to go by.
    backend: str | None = ""
    independent: bool = False  # its pods never wait for a domain
    gang_size: int = 0
    roles: list[RoleSummary] = []
    level: LevelChoice | None = None
    domain: DomainChoice | None = None
    gangs: list[GangReport] = []
    events: list[Event] = []  # oldest first
    findings: list[Remark] = []
    notes: list[str] = []  # on what was read, and what couldn't be
    condition: Condition | None = None  # by the workload's own word; None while it should run
    ranks: list[RankPlace] | msgspec.UnsetType = msgspec.UNSET  # only if they are asked for
