"""What a report holds. Encoded as it stands, it is the JSON of `closeranks capacity`."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal, get_args

import msgspec

from webhook.scheduler.moves.advice import Advice

State = Literal["ready", "cordoned", "not-ready", "unwell", "in-window"]
# The worst first. `ignored` is a mark on most of a pool.
NoticeState = Literal["unwell", "in-window", "ignored", "probation", "window-ahead"]
NOTICE_STATES = get_args(NoticeState)


class _Record(msgspec.Struct, rename="camel"):
    pass


class Totals(_Record):
    nodes: int
    free_nodes: int  # in service, with every accelerator free
    cordoned_nodes: int
    not_ready_nodes: int
    unwell_nodes: int
    nodes_in_windows: int
    accelerators: int
    free_accelerators: int
    out_of_service_accelerators: int
    kept_accelerators: int  # of the free ones


class Node(_Record):
    name: str
    instance_type: str
    state: State
    accelerators: int
    free_accelerators: int  # none while it is out of service
    gangs: list[int]  # places in the report's list
    kept_accelerators: int  # of the free ones
    kept_room: list[int]  # places in the report's list

    @property
    def is_free(self) -> bool:
        return 0 < self.accelerators == self.free_accelerators


class Domain(_Record):
    level: str
    name: str
    totals: Totals
    domains: list["Domain"]
    nodes: list[Node]  # only at the narrowest level

    @property
    def open_nodes(self) -> int:
        """Free, and kept for no gang."""
        own = sum(node.is_free and not node.kept_accelerators for node in self.nodes)
        return own + sum(inner.open_nodes for inner in self.domains)

    def below(self, depth: int) -> Iterator["Domain"]:
        if not depth:
            yield self
        for inner in self.domains if depth else ():
            yield from inner.below(depth - 1)


class Level(_Record):
    name: str
    key: str
    domains: int
    largest_gang: int  # of whole nodes, now
    largest_gang_when_idle: int
    most_free_accelerators: int
    fragmentation: float


class Pool(_Record):
    instance_type: str
    unit: str  # what its accelerators are called
    levels: list[Level]  # from broad to narrow; none without topology
    tree: Domain


class Gang(_Record):
    namespace: str
    name: str
    pods: int
    waiting_pods: int
    nodes: list[str]
    level: str | None  # of the narrowest domain around all its nodes
    domain: str | None
    bottom_domains: int


class QueuedGang(_Record):
    namespace: str
    kind: str
    name: str
    position: int | None
    pods: int
    priority: int
    waiting_since: datetime | None
    expected_start: datetime | None
    message: str
    kept_room: list[int]  # places in the report's list
    move: Advice | None = None  # that would let it start now


class KeptRoom(_Record):
    namespace: str
    kind: str
    name: str
    reason: str
    level: str | None  # of the narrowest domain around all its nodes
    domain: str | None
    nodes: dict[str, int]  # the accelerators that the gang is to have on each
    free_accelerators: int = 0  # of those, so far


class Notice(_Record):
    state: NoticeState
    cause: str  # a condition or a label, a window's name, or why it is on probation
    since: datetime | None
    until: datetime | None = None


class Tenant(_Record):
    namespace: str
    kind: str
    name: str
    pods: int
    accelerators: int


class NodeNotices(_Record):
    name: str
    notices: list[Notice]
    running: list[Tenant]


class CapacityReport(_Record):
    totals: Totals
    pools: list[Pool]
    nodes_without_accelerators: list[Node]
    gangs: list[Gang]
    queue: list[QueuedGang]
    kept_room: list[KeptRoom]
    node_notices: list[NodeNotices]


def totals_of(nodes: list[Node]) -> Totals:
    return Totals(
        nodes=len(nodes),
        free_nodes=sum(node.is_free for node in nodes),
        cordoned_nodes=sum(node.state == "cordoned" for node in nodes),
        not_ready_nodes=sum(node.state == "not-ready" for node in nodes),
        unwell_nodes=sum(node.state == "unwell" for node in nodes),
        nodes_in_windows=sum(node.state == "in-window" for node in nodes),
        accelerators=sum(node.accelerators for node in nodes),
        free_accelerators=sum(node.free_accelerators for node in nodes),
        out_of_service_accelerators=sum(n.accelerators for n in nodes if n.state != "ready"),
        kept_accelerators=sum(node.kept_accelerators for node in nodes),
    )
