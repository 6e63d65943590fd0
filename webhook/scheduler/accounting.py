"""Brings a gang's reservations into line with its pods."""

import math
from collections.abc import Collection

from webhook.scheduler.cache.pods import PodInfo, State
from webhook.scheduler.gang import GangInfo, Rank, pods_of
from webhook.scheduler.gathering import REPLACEMENT_SECONDS
from webhook.scheduler.ledger import Reservation, Reservations
from webhook.scheduler.state import AssumedPod, GangState
from webhook.scheduler.status import Reason

# A released pod that no scheduler has bound by now gives its room back.
UNSCHEDULED_SECONDS = 45.0
# It gets longer while its patch is refused, a node is cleared for it, or its volume is made.
_DELAYED_SECONDS = 300.0


def follow_releases(state: GangState, pods: Collection[PodInfo], now: float) -> None:
    """Assumes the pods that somebody else has released, and forgets those that are bound."""
    unbound = {pod.uid: pod for pod in pods if not pod.is_bound}
    state.assumed = {uid: each for uid, each in state.assumed.items() if uid in unbound}
    for uid, pod in unbound.items():
        assumed = state.assumed.get(uid)
        if pod.state is State.RELEASED and not (assumed and assumed.landed):
            assignment, evicts = (assumed.assignment, assumed.evicts) if assumed else (None, False)
            state.assumed[uid] = AssumedPod(assignment, now, landed=True, evicts=evicts)
        elif pod.state is State.GATED and assumed and now >= assumed.since + _DELAYED_SECONDS:
            del state.assumed[uid]
            state.queued_at = now  # or it would be given the same room again, for ever


def reservations(
    gang: GangInfo, before: Reservations, lost: Collection[Rank], lacking: int, now: float
) -> dict[int, Reservation]:
    """`lost` are the ranks whose pods have just gone. No more than `lacking` will come back."""
    state, entries = gang.state, {}
    if gang.owner is None or gang.exempt or state.start_time is None:
        lost, state.owed = (), {}
    moved = {rank: each for rank, each in before.items() if each.reason is Reason.REPLACEMENT}
    for rank in lost:
        state.owed[rank.number], state.knows_losses = now + REPLACEMENT_SECONDS, True
        if rank.number not in moved and rank.host and rank.pod:
            until = state.owed[rank.number]
            moved[rank.number] = Reservation(
                Reason.REPLACEMENT, rank.host, gang.footprint(rank), until
            )
    state.owed = _still_owed(gang, lacking, now)

    if gang.waiting:
        entries = {rank: each for rank, each in before.items() if each.reason is Reason.QUEUED}
    if not all(pod.is_bound for pod in gang.leaving):  # one may be bound before it is deleted
        entries |= {rank: each for rank, each in before.items() if each.reason is Reason.RELEASED}
    for number, each in moved.items():
        if number in state.owed and now < each.until:
            entries[number] = each
    for rank in gang.placed:
        entries.pop(rank.number, None)
        if (
            awaited := _awaited_devices(gang, rank, before.get(rank.number))
        ) and now < awaited.until:
            entries[rank.number] = awaited
    for rank in gang.unbound:
        if rank.host and rank.pod and now < (until := released_until(gang, rank.pod)):
            is_counted = rank.pod.device_claims and gang.cache.has_its_devices(rank.pod)
            footprint = rank.pod.footprint if is_counted else gang.footprint(rank)
            entries[rank.number] = Reservation(Reason.RELEASED, rank.host, footprint, until)
    return entries


def _awaited_devices(gang: GangInfo, rank: Rank, before: Reservation | None) -> Reservation | None:
    """The watch of pods may show a binding before that of claims shows the allocation."""
    if not (before and before.reason is Reason.RELEASED and before.footprint.devices):
        return None
    if not (rank.pod and rank.pod.is_bound) or gang.cache.has_its_devices(rank.pod):
        return None
    return before._replace(
        host=rank.host, footprint=before.footprint._replace(requests=(), ports=())
    )


def awaits_victims(gang: GangInfo, pod: PodInfo) -> bool:
    return gang.state.assumed[pod.uid].evicts or bool(pod.constraints and pod.constraints.nominated)


def released_until(gang: GangInfo, pod: PodInfo) -> float:
    assumed = gang.state.assumed[pod.uid]
    if assumed.displaced:
        return math.inf  # it holds no room that is of use, and comes first for the next
    is_delayed = (
        not assumed.landed or awaits_victims(gang, pod) or gang.cache.volumes.is_binding(pod)
    )
    return assumed.since + (_DELAYED_SECONDS if is_delayed else UNSCHEDULED_SECONDS)


def _still_owed(gang: GangInfo, lacking: int, now: float) -> dict[int, float]:
    """A pod that waits beside running ones comes first for as long as it takes."""
    placed = {rank.number for rank in gang.placed}
    waiting = {rank.number for rank in gang.waiting}

    def will_come(number: int) -> bool:
        role = gang.owner.role_of(number) if gang.owner else None
        return role is None or role.will_run(number)

    owed = [
        (number, until)
        for number, until in gang.state.owed.items()
        if number not in placed
        and (now < until or (placed and number in waiting))
        and (number in waiting or will_come(number))
    ]
    owed.sort(key=lambda each: (each[0] not in waiting, -each[1]))
    return dict(owed[: max(lacking, 0)])


def lost_ranks(before: GangInfo, gang: GangInfo, succeeded: Collection[str]) -> list[Rank]:
    staying = {pod.uid for pod in pods_of((*gang.placed, *gang.waiting))}
    return [
        rank
        for rank in before.placed
        if rank.pod and rank.pod.uid not in staying and rank.pod.uid not in succeeded
    ]
