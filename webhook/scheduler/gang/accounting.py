"""Brings a gang's reservations into line with its pods."""

import math
from collections.abc import Collection, Mapping

import msgspec

from webhook.keys import DEFAULT_SCHEDULER
from webhook.scheduler import config
from webhook.scheduler.cache.pods import PodInfo, State
from webhook.scheduler.gang.info import GangInfo, Rank, pods_of
from webhook.scheduler.gang.lifecycle import Evicting, Gathering, Queued
from webhook.scheduler.ledger import Reservation, Reservations
from webhook.scheduler.status import EvictionReason, Reason


def lost_ranks(before: GangInfo, gang: GangInfo, succeeded: Collection[str]) -> list[Rank]:
    staying = {pod.uid for pod in pods_of((*gang.placed, *gang.waiting))}
    return [
        rank
        for rank in before.placed
        if rank.pod and rank.pod.uid not in staying and rank.pod.uid not in succeeded
    ]


def ranks_to_replace(
    gang: GangInfo, lost: Collection[Rank], lacking: int, now: float
) -> Mapping[int, float]:
    """No more than `lacking` will come back. One that waits beside running pods comes first for as
    long as it takes."""
    ranks = {**gang.state.replacing, **{r.number: now + config.REPLACEMENT_SECONDS for r in lost}}
    if gang.owner is None or gang.is_unmanaged or not ranks:
        return {}
    placed = {rank.number for rank in gang.placed}
    waiting = {rank.number for rank in gang.waiting}

    def will_come(number: int) -> bool:
        role = gang.owner.role_of(number) if gang.owner else None
        return role is None or role.will_run(number)

    remaining = [
        (number, until)
        for number, until in ranks.items()
        if number not in placed
        and ((placed and number in waiting) or not gang.has_passed(until, now))
        and (number in waiting or will_come(number))
    ]
    remaining.sort(key=lambda each: (each[0] not in waiting, -each[1]))
    return dict(remaining[: max(lacking, 0)])


def reservations(
    gang: GangInfo, before: Reservations, lost: Collection[Rank], now: float
) -> dict[int, Reservation]:
    """`lost` are the ranks whose pods have just gone."""
    entries, replacing = {}, gang.state.replacing
    if gang.waiting:
        entries = {rank: each for rank, each in before.items() if each.reason is Reason.QUEUED}
    if not all(pod.is_bound for pod in gang.leaving):  # one may be bound before it is deleted
        entries |= {rank: each for rank, each in before.items() if each.reason is Reason.RELEASED}
    vacated = {
        rank.number: Reservation(
            Reason.REPLACEMENT, rank.host, gang.footprint(rank), replacing[rank.number]
        )
        for rank in lost
        if rank.host and rank.number in replacing
    }
    vacated |= {rank: each for rank, each in before.items() if each.reason is Reason.REPLACEMENT}
    for number, each in vacated.items():
        if number in replacing and not gang.has_passed(each.until, now):
            entries[number] = each
    for rank in gang.placed:
        entries.pop(rank.number, None)
        awaited = _awaited_devices(gang, rank, before.get(rank.number))
        if awaited and not gang.has_passed(awaited.until, now):
            entries[rank.number] = awaited
    for rank in gang.unbound:
        pod = rank.pod
        if pod is None or not (rank.host or gang.assumed[pod.uid].displaced):
            continue
        if not gang.has_passed(until := released_until(gang, pod), now):
            is_counted = pod.device_claims and gang.cache.has_its_devices(pod)
            footprint = pod.footprint if is_counted else gang.footprint(rank)
            entries[rank.number] = Reservation(Reason.RELEASED, rank.host, footprint, until)
    return entries


def kept_for_its_return(
    gang: GangInfo, before: Reservations, lost: Collection[Rank], now: float
) -> dict[int, Reservation]:
    """A gang that somebody has requeued can't take its turn until its new pods exist and its old
    ones have gone. The gangs behind it would have its room by then."""
    current = gang.state.lifecycle
    is_stopping = isinstance(current, Evicting) and current.reason is EvictionReason.REQUEUE
    if not (is_stopping or isinstance(current, Gathering | Queued)):
        return {}
    entries = {rank: each for rank, each in before.items() if each.reason is Reason.REPLACEMENT}
    until = now + config.REPLACEMENT_SECONDS
    for rank in lost if is_stopping and gang.owner else ():
        if rank.host:
            footprint = gang.footprint(rank)
            entries[rank.number] = Reservation(Reason.REPLACEMENT, rank.host, footprint, until)
    if not entries or gang.hold or not (gang.owner and gang.wanted):
        return {}
    return {rank: each for rank, each in entries.items() if not gang.has_passed(each.until, now)}


def _awaited_devices(gang: GangInfo, rank: Rank, before: Reservation | None) -> Reservation | None:
    """The watch of pods may show a binding before that of claims shows the allocation."""
    if not (before and before.reason is Reason.RELEASED and before.footprint.devices):
        return None
    if not (rank.pod and rank.pod.is_bound) or gang.cache.has_its_devices(rank.pod):
        return None
    footprint = msgspec.structs.replace(before.footprint, requests=(), ports=())
    return before._replace(host=rank.host, footprint=footprint)


def awaits_victims(gang: GangInfo, pod: PodInfo) -> bool:
    """kube-scheduler nominates no node for a pod that lacks devices, so our own record tells."""
    if pod.device_claims and (eviction := gang.state.eviction):
        return any(uid in gang.cache.fleet.pods.rows for uid in eviction.pods)
    nominated = pod.constraints.nominated if pod.constraints else ""
    sent = gang.assumed[pod.uid].assignment if pod.state is State.GATED else None
    return bool(nominated) and (sent is None or sent.host == nominated)  # or else it is withdrawn


def released_until(gang: GangInfo, pod: PodInfo) -> float:
    """When it gives its room back, if no scheduler has bound it."""
    assumed = gang.assumed[pod.uid]
    if assumed.displaced:
        return math.inf  # it holds no room that is of use, and comes first for the next
    is_delayed = assumed.awaits_victims or awaits_victims(gang, pod)
    if not assumed.landed or is_delayed or gang.cache.volumes.is_binding(pod):
        return assumed.since + config.DELAYED_BINDING_SECONDS
    return math.inf if awaits_kube_scheduler(pod) else assumed.since + config.UNSCHEDULED_SECONDS


def awaits_kube_scheduler(pod: PodInfo) -> bool:
    """It answers for every pod of its own, so it is only away, and no other pod is bound either."""
    own = pod.constraints
    return bool(
        own and own.scheduler_name == DEFAULT_SCHEDULER and not (own.refusal or own.other_gates)
    )
