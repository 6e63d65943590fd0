"""A gang's life. `transition` makes every change to its state, and the Gang object stores it.

                 Gathered           Released             Bound
     Gathering ───────────> Queued ─────────> Starting ────────> Running
       ^  ^     LacksPods     │                  │                  │
       │  └───────────────────┘                  │ EvictionBegan    │
       │                                         v                  │
       └──────────────────────────────────── Evicting <─────────────┘
                     EvictionLanded

- Only a Starting gang can fail to start. A service that has run is never Starting again.
- A Running gang that loses pods stays Running. Their replacements come before the queue.
- An eviction that is refused, or that only moves pods, returns the gang to where it was.
- A gang keeps its place in the queue from its first pod on, through every eviction.

Nothing here reads a clock. A deadline is compared in `GangInfo.has_passed`, which sets the timer.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from msgspec import Struct
from msgspec.structs import asdict, replace

from webhook.scheduler import config
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.eviction.model import Eviction
from webhook.scheduler.gang.state import Fit, NodeRequests, PodHistory, Refusal, Turn
from webhook.scheduler.status import EvictionReason
from webhook.workloads.reference import Reference

# The five states


class Gathering(Struct, frozen=True, kw_only=True):
    """Its pods are being created, or something other than room holds them."""

    queued_at: float = math.inf  # if it has a place in the queue already
    until: float = -math.inf  # so long it keeps that place with no pod at all
    quota: str = ""  # the ResourceQuota that keeps it from being whole
    quota_until: float = -math.inf  # when the pods that a quota held back must have come


class Queued(Struct, frozen=True, kw_only=True):
    """It waits for room."""

    queued_at: float


class Run(Struct, frozen=True, kw_only=True):
    """Pods are past the gate, or were."""

    queued_at: float
    start_time: float
    topology_key: str = ""  # of the domain that it went to, if it was given one
    replacing: Mapping[int, float] = {}  # ranks that had room and lack a pod, and until when
    borrowed_until: float = math.inf  # it runs in kept room, and may be stopped from then on
    is_adopted: bool = False  # we found it started, so `replacing` may name ranks that never ran


class Starting(Run, frozen=True, kw_only=True):
    """It has room for all its ranks, and not all of them are bound and past their kubelets."""


class Running(Run, frozen=True, kw_only=True):
    """It has been whole, has served, or is kube-scheduler's to place."""


class Evicting(Struct, frozen=True, kw_only=True):
    """An Eviction names these pods, and the watch has yet to show them all ending."""

    reason: EvictionReason
    pods: frozenset[str]
    before: Gathering | Queued | Run

    @property
    def queued_at(self) -> float:
        return self.before.queued_at

    @property
    def requeues(self) -> bool:
        return self.reason is not EvictionReason.REGROUP


Lifecycle: TypeAlias = Gathering | Queued | Run | Evicting


class GangState(Struct, frozen=True):
    key: GangKey
    workload: Reference | None = None
    lifecycle: Lifecycle = Gathering()
    requeues: int = 0  # since it last ran
    overran: bool = False  # in borrowed room, and so it is lent none again
    evict_after: float = -math.inf  # none of its own pods is evicted for its sake before then
    pods: PodHistory = PodHistory()
    fit: Fit = Fit()
    turn: Turn = Turn()
    node_requests: NodeRequests = NodeRequests()
    refusal: Refusal | None = None
    eviction: Eviction | None = None  # of which it is the beneficiary

    @property
    def run(self) -> Run | None:
        now = self.lifecycle
        now = now.before if isinstance(now, Evicting) and not now.requeues else now
        return now if isinstance(now, Run) else None

    @property
    def replacing(self) -> Mapping[int, float]:
        return run.replacing if (run := self.run) else {}

    @property
    def quota(self) -> str:
        return self.lifecycle.quota if isinstance(self.lifecycle, Gathering) else ""


# What can happen to it


class Gathered(NamedTuple):
    queued_at: float


class LacksPods(NamedTuple):
    quota: str
    quota_until: float


class Released(NamedTuple):
    """Or found to have been, by somebody else."""

    run: Run


class Bound(NamedTuple):
    """All its ranks are, past their kubelets. Or it is a service whose pod has run for a while."""


class Replacing(NamedTuple):
    ranks: Mapping[int, float]


class Widened(NamedTuple):
    topology_key: str


class BorrowingEnded(NamedTuple):
    """The gangs whose room it borrowed no longer wait for it."""


class RunEnded(NamedTuple):
    """No pod of it is left, and none is to be replaced."""


class Requeued(NamedTuple):
    """With no pod to stop: none got out, or its workload is suspended already."""

    at: float


class EvictionBegan(NamedTuple):
    reason: EvictionReason
    pods: frozenset[str]


class EvictionLanded(NamedTuple):
    at: float


class EvictionCancelled(NamedTuple):
    lost: Mapping[int, float]  # the ranks whose pods went meanwhile


class EvictionClosed(NamedTuple):
    """The one of which it is the beneficiary."""

    evict_after: float = -math.inf


Change: TypeAlias = (
    Gathered
    | LacksPods
    | Released
    | Bound
    | Replacing
    | Widened
    | BorrowingEnded
    | RunEnded
    | Requeued
    | EvictionBegan
    | EvictionLanded
    | EvictionCancelled
    | EvictionClosed
    # Each of these takes the place of the one that the gang has.
    | Reference
    | PodHistory
    | Fit
    | Turn
    | NodeRequests
    | Refusal
    | Eviction
)


def transition(state: GangState, change: Change) -> GangState:
    """Raises ValueError for a change that can't happen in the gang's present state."""
    match change, state.lifecycle:
        case PodHistory(), _:
            return replace(state, pods=change)
        case Fit(), _:
            return replace(state, fit=change)
        case Turn(), _:
            return replace(state, turn=change)
        case Reference(), _:
            return replace(state, workload=change)
        case NodeRequests(), _:
            return replace(state, node_requests=change)
        case Refusal(), _:
            return replace(state, refusal=change)
        case Eviction(), _:
            return replace(state, eviction=change)
        case EvictionClosed(after), _:
            return replace(state, eviction=None, evict_after=max(after, state.evict_after))

        case Gathered(at), Gathering() | Queued():
            return replace(state, lifecycle=Queued(queued_at=at))
        case LacksPods(quota, until), Gathering() as now:
            return replace(state, lifecycle=replace(now, quota=quota, quota_until=until))
        case LacksPods(quota, until), Queued(queued_at=at):
            return replace(state, lifecycle=Gathering(queued_at=at, quota=quota, quota_until=until))
        case Released(run), Gathering() | Queued() | Run():
            return replace(state, lifecycle=run, turn=Turn())
        case Bound(), Run() as run:
            # A start that has worked forgets all that went wrong before it.
            return replace(
                state,
                lifecycle=Running(**asdict(run)),
                requeues=0,
                refusal=None,
                node_requests=NodeRequests(state.node_requests.open),
            )
        case Replacing(ranks), _ if state.run:
            return _with_run(state, replace(state.run, replacing=ranks))
        case Widened(key), _ if state.run:
            return _with_run(state, replace(state.run, topology_key=key))
        case BorrowingEnded(), _ if state.run:
            return _with_run(state, replace(state.run, borrowed_until=math.inf))
        case RunEnded(), Run():
            return replace(state, lifecycle=Gathering())
        case Requeued(at), _:
            return _back_in_the_queue(state, at)

        case EvictionBegan(reason, pods), Evicting() as now:
            return replace(state, lifecycle=replace(now, reason=reason, pods=now.pods | pods))
        case EvictionBegan(reason, pods), Gathering() | Queued() | Run() as now:
            return replace(state, lifecycle=Evicting(reason=reason, pods=pods, before=now))
        case EvictionLanded(at), Evicting(requeues=True):
            return _back_in_the_queue(state, at)
        case EvictionLanded(at), Evicting(before=before):
            return replace(state, lifecycle=before, evict_after=at + config.REGROUP_SECONDS)
        case EvictionCancelled(lost), Evicting(before=Run() as run):
            return replace(state, lifecycle=replace(run, replacing={**run.replacing, **lost}))
        case EvictionCancelled(), Evicting(before=before):
            return replace(state, lifecycle=before)
    raise ValueError(f"{change!r} can't happen to a gang that is {type(state.lifecycle).__name__}")


def _with_run(state: GangState, run: Run) -> GangState:
    now = state.lifecycle
    return replace(state, lifecycle=replace(now, before=run) if isinstance(now, Evicting) else run)


def _back_in_the_queue(state: GangState, at: float) -> GangState:
    now = state.lifecycle
    overran = isinstance(now, Evicting) and now.reason is EvictionReason.OVERRUN
    return replace(
        state,
        lifecycle=Gathering(queued_at=now.queued_at, until=at + config.RECREATE_SECONDS),
        requeues=state.requeues + 1,
        overran=state.overran or overran,
    )
