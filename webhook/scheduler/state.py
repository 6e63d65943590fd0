"""What the leader remembers of a gang, beside its reservations. The Gang object saves most."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from webhook.fit.assignment import PodAssignment
from webhook.fit.request import NodeRequest
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.operations import Operation
from webhook.scheduler.status import Gang
from webhook.workloads.reference import Reference


@dataclass(slots=True)
class AssumedPod:
    """A pod that has been released and is not yet bound. It stands in for our patch until the
    watch shows that."""

    assignment: PodAssignment | None
    since: float  # when we sent the patch, and then when we saw it land
    landed: bool = False
    error: str = ""  # why the last patch failed
    retry_at: float = math.inf
    evicts: bool = False  # we evict pods from its host, as kube-scheduler doesn't for devices
    displaced: bool = False  # its host has no room for it, and no other that it may take has


class AfterRelease(NamedTuple):
    """What is true only once these pods' gates are gone."""

    pods: frozenset[str]
    operations: list[Operation]


class Ordered(NamedTuple):
    """A request for nodes that is open."""

    name: str
    since: float
    nodes: int
    labels_due_at: float = math.inf  # once they have all come, but without topology
    request: NodeRequest | None = None  # as this leader last made it


class Blocked(NamedTuple):
    """The pods behind which no room is kept."""

    pods: int
    nodes: tuple[str, ...]
    endless: bool  # or else they have been waited for in vain


@dataclass(slots=True, eq=False)
class GangState:
    key: GangKey
    workload: Reference | None = None
    recorded: Gang | None = None  # as last sent to the API server

    # Its pods
    ranks: dict[str, int] = field(default_factory=dict)  # by uid
    assumed: dict[str, AssumedPod] = field(default_factory=dict)  # by uid
    after_release: list[AfterRelease] = field(default_factory=list)
    newest_pod_at: float = -math.inf
    lost_at: float = -math.inf  # when it last lost a pod, or its workload
    most_pods: int = 0  # that it has had at once, less those that have succeeded
    unreachable_since: float = math.inf

    # Its place in the queue
    queued_at: float = math.inf  # where that is not when its waiting pods were created
    fitted_pods: int = 0  # that its own level could hold, when it last could
    too_large_since: float = math.inf
    requeues: int = 0
    refused_nodes: frozenset[str] = frozenset()  # on which kube-scheduler wouldn't have it
    refused_until: float = -math.inf
    refusal: str = ""
    quota: str = ""  # the ResourceQuota that keeps it from being whole
    quota_until: float = -math.inf  # when the pods that a quota held back must have come
    recounts: int = 0  # how often that quota has been checked, since the gang was last placed
    recounted_at: float = -math.inf

    # The room that is kept for its turn
    needed_at: float = -math.inf  # others may use it until then
    planned_on: object = None  # all that the choice of that room rests on
    least_in_the_way: float = math.inf  # accelerators, since it was first kept
    stalled: frozenset[int] = frozenset()  # the serials of pods that it has waited for in vain
    blocked: Blocked | None = None
    preempting: bool = False  # its victims are on their way out
    next_preemption: float = -math.inf
    spared: str = ""  # what protects the work that it would preempt

    # The nodes that are asked for on its behalf
    ordered: Ordered | None = None
    not_ordered: str = ""  # why none are
    next_order: float = -math.inf
    failed_orders: int = 0

    # Its start
    start_time: float | None = None
    has_run: bool = False  # all the ranks that it started with have been bound
    owed: dict[int, float] = field(default_factory=dict)  # ranks that don't queue, and until when
    knows_losses: bool = False  # or else `owed` is a guess, for a gang that we found started
    topology_key: str = ""  # of the domain that it went to; empty if it has none
    backfilled: bool = False  # it was lent kept room, on the promise of its time limit
    overran: bool = False  # and is lent none again

    # Our evictions of its pods
    evicting: frozenset[str] = frozenset()
    evicting_until: float = -math.inf
    next_eviction: float = -math.inf
    eviction_obstacle: str = ""
