"""The transitions that the watches show, and that no action of ours makes."""

import math
from collections.abc import Collection, Mapping

from webhook.capacity.pods import PodTable
from webhook.fit.search import common_domain
from webhook.scheduler import config
from webhook.scheduler.cache.owners import Owner
from webhook.scheduler.cache.pods import PodInfo, State
from webhook.scheduler.eviction.model import Eviction
from webhook.scheduler.gang import lifecycle as life
from webhook.scheduler.gang.gathering import whole
from webhook.scheduler.gang.info import GangInfo, hosts_of, pods_of
from webhook.scheduler.status import EvictionReason

_CLOCK_ERROR_SECONDS = 2  # the API server and the kubelet each round to whole seconds


def of_evictions(
    state: life.GangState,
    pods: Mapping[str, PodInfo],
    owner: Owner | None,
    evictions: Mapping[str, Eviction],
    now: float,
) -> life.Change | None:
    """A victim follows from the open Evictions, given by pod, so the two can never disagree."""
    current = state.lifecycle
    evicted = current.pods if isinstance(current, life.Evicting) else frozenset()
    if owner and owner.requeued:
        return life.Requeued(now) if evicted or state.run else None
    if not (evictions or evicted):
        return None
    named = {
        uid: evictions[uid].reason
        for uid, pod in pods.items()
        if uid in evictions and pod.state is not State.TERMINATING
    }
    if new := [reason for uid, reason in named.items() if uid not in evicted]:
        reason = max(new, key=lambda each: each is not EvictionReason.REGROUP)
        return life.EvictionBegan(reason, frozenset(named))
    if named or not evicted:
        return None
    if all(pods[uid].state is State.TERMINATING for uid in evicted if uid in pods):
        return life.EvictionLanded(now)
    # The next look at its pods drops the ranks that still have one.
    has_lost = not all(uid in pods and pods[uid].state is not State.TERMINATING for uid in evicted)
    ranks = range(min(owner.size, len(evicted) + len(pods)) if owner and has_lost else 0)
    return life.EvictionCancelled(dict.fromkeys(ranks, now + config.REPLACEMENT_SECONDS))


def adopted(gang: GangInfo, now: float) -> life.Run:
    """For a gang with pods out and no record of a start: its leader died before it wrote one, or
    its pods were created while closeranks was down. It had room for all, at a guess."""
    fleet, pods = gang.cache.fleet, pods_of(gang.placed)
    level = pods[0].spec.level
    domain = common_domain(fleet.layout(level), hosts_of(gang.placed))
    home = domain.up_to(domain.pool.depth_of(level) or 0).level if domain else None
    everyone = pods + pods_of(gang.waiting)
    start_time = min(first_start(fleet.pods, pods), now)
    return (life.Starting if has_never_been_whole(fleet.pods, everyone) else life.Running)(
        queued_at=min(gang.state.lifecycle.queued_at, *(pod.since for pod in everyone)),
        start_time=start_time,
        topology_key=home.key if home else "",
        replacing={rank.number: now + config.REPLACEMENT_SECONDS for rank in whole(gang)},
        is_adopted=True,
    )


def has_never_been_whole(bound: PodTable, pods: Collection[PodInfo]) -> bool:
    """Some pod has waited since before the first one ran. A replacement is made later."""
    started_at = first_start(bound, pods) + _CLOCK_ERROR_SECONDS
    return any(not pod.is_bound and pod.since <= started_at for pod in pods)


def first_start(bound: PodTable, pods: Collection[PodInfo]) -> float:
    starts = bound.lifetimes["start"][bound.rows_of(pod.uid for pod in pods)]
    return float(starts.min(initial=math.inf))


def of_run(gang: GangInfo, now: float) -> life.Change | None:
    state = gang.state
    if not isinstance(state.lifecycle, life.Run):
        return None
    if not gang.placed:
        return None if state.replacing else life.RunEnded()
    is_whole = not (gang.unbound or state.replacing)
    if isinstance(state.lifecycle, life.Running):
        return life.Bound() if is_whole and (state.requeues or state.refusal) else None
    if is_whole and not any(pod.awaits_kubelet for pod in pods_of(gang.placed)):
        return life.Bound()
    if not (gang.owner and gang.owner.kind.endless):
        return None
    serves_at = first_start(gang.cache.fleet.pods, pods_of(gang.placed)) + config.SERVING_SECONDS
    return life.Bound() if gang.has_passed(serves_at, now) else None
