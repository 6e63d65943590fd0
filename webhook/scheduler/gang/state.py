"""The parts of a gang's state that outlast a step of its lifecycle. Each is replaced whole."""

import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple


class PodHistory(NamedTuple):
    ranks: Mapping[str, int] = MappingProxyType({})  # by uid
    newest_at: float = -math.inf
    lost_at: float = -math.inf  # when it last lost a pod, or its workload
    most: int = 0  # that it has had at once, less those that have succeeded
    priority: int = 0  # of its last pods
    unreachable_since: float = math.inf
    unwanted_since: float = math.inf  # its workload is suspended, finished or gone


class Fit(NamedTuple):
    """Whether the fleet, if idle, could hold it at its own level."""

    pods: int = 0  # that it could hold, when it last could
    too_large_since: float = math.inf


class Turn(NamedTuple):
    """About the room that the ledger keeps for it while it waits."""

    needed_at: float = -math.inf  # others may borrow that room until then
    preempting: bool = False  # the pods that hold it are ending


class OpenRequest(NamedTuple):
    name: str
    since: float
    nodes: int
    labels_due_at: float = math.inf  # once they have all come, but without topology


class NodeRequests(NamedTuple):
    """To an autoscaler."""

    open: OpenRequest | None = None
    failures: int = 0
    retry_at: float = -math.inf
    obstacle: str = ""  # why none is open


class Refusal(NamedTuple):
    """Of its last start, by kube-scheduler or the API server."""

    message: str
    nodes: frozenset[str]  # that are not tried again until then; empty for all
    until: float
    # Of what the refusal may rest on. While that is unchanged, the gang preempts nobody. Empty if
    # the cause is known, and has nothing to do with the gang.
    digest: str = ""
