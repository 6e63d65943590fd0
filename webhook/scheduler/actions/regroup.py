"""Moves the pods of a dead node, or else their partition, or else their whole gang."""

from collections.abc import Iterator

from webhook.fit.diagnosis import described
from webhook.scheduler import events
from webhook.scheduler.actions.release import keep_for
from webhook.scheduler.actions.requeue import EVICTION_SECONDS
from webhook.scheduler.cache.pods import PodInfo
from webhook.scheduler.deadlines import STUCK_SECONDS, UNREACHABLE_SECONDS
from webhook.scheduler.gang import GangInfo, Rank, hosts_of, in_rank_order
from webhook.scheduler.gathering import REPLACEMENT_SECONDS, obstacle
from webhook.scheduler.operations import Evict
from webhook.scheduler.placement import Placement
from webhook.scheduler.session import Session
from webhook.wording import counted

_REGROUP_SECONDS = 300.0  # between two of one gang
_ANY_REGROUP_SECONDS = 5.0  # between any two


def regroup(session: Session, gang: GangInfo) -> None:
    """Only into room that is free, or is the moving pods' own."""
    state, now = gang.state, session.now
    if not gang.spec.regroup or gang.revisions or not gang.wanted or now < state.next_eviction:
        return
    dead = gang.unreachable if now >= state.unreachable_since + UNREACHABLE_SECONDS else []
    if any(pod not in gang.unreachable for pod in gang.leaving) or obstacle(gang):
        return  # room is about to come free
    broken = _broken(gang, dead, now)
    if not broken:
        return
    if now < session.next_regroup:
        session.timers.set(gang.key, session.next_regroup)
        return
    for what, ranks in _moves(gang, broken, replace_alone=bool(dead)):
        numbers = {rank.number for rank in ranks}
        evicted = [rank.pod for rank in gang.placed if rank.number in numbers and rank.pod]
        evicted += [pod for pod in dead if pod not in evicted]
        beside = [rank for rank in gang.placed if rank.number not in numbers]
        gone = [pod.uid for pod in evicted]
        snapshot = session.ledger.snapshot([gang.key], session.gangs.queue.ahead_of(gang))
        placement = Placement(gang, ranks, session.ledger, now, beside=beside, gone=gone)
        found = placement.on(snapshot.without(session.cache.fleet.pods.rows_of(gone)))
        if found and evicted and (hosts_of(beside) or not beside):
            moved = (r._replace(host=host) for r, host in zip(ranks, found.hosts, strict=True))
            keep_for(session, gang, moved, REPLACEMENT_SECONDS)
            cause = (
                "A node is not ready" if dead else "A replacement pod has no room beside the others"
            )
            message = (
                f"{cause}. Evicting {counted(len(evicted), 'pod')} to move {what} within "
                f"{described(found.domain)}."
            )
            _evict(session, gang, evicted, dead, message)
            return
    state.eviction_obstacle = "no other domain has room either"


def has_lost_a_pod(gang: GangInfo) -> bool:
    """A guess at what a gang had room for must evict nothing, but a gap in its ranks is proof."""
    waiting, placed = gang.waiting, gang.placed
    has_a_gap = bool(waiting and placed) and waiting[0].number < placed[-1].number
    return gang.state.knows_losses or has_a_gap


def _broken(gang: GangInfo, dead: list[PodInfo], now: float) -> list[Rank]:
    """The ranks that had room, and have none."""
    state = gang.state
    broken = [rank for rank in gang.placed if rank.pod in dead]
    for rank in gang.unbound:
        assumed = state.assumed[rank.pod.uid] if rank.pod else None
        if assumed and assumed.displaced and now >= assumed.since + STUCK_SECONDS:
            broken.append(rank)
    if dead or (gang.placed and now >= gang.waiting_since + STUCK_SECONDS and has_lost_a_pod(gang)):
        broken += [rank for rank in gang.waiting if rank.number in state.owed]
    if any(pod in gang.leaving for pod in dead):
        broken += gang.missing  # their controller may wait for those pods to end
    return in_rank_order(broken)


def _moves(
    gang: GangInfo, broken: list[Rank], *, replace_alone: bool
) -> Iterator[tuple[str, list[Rank]]]:
    everyone = in_rank_order(gang.placed, gang.waiting, gang.missing)
    partition = gang.partition(broken[0])
    if replace_alone:
        alike = [rank for rank in broken if gang.partition(rank) == partition]
        yield counted(len(alike), "rank"), alike
    if partition is not None:
        yield f"partition {partition}", [r for r in everyone if gang.partition(r) == partition]
    yield "the whole gang", everyone


def _evict(
    session: Session, gang: GangInfo, pods: list[PodInfo], dead: list[PodInfo], message: str
) -> None:
    state, now = gang.state, session.now
    state.evicting, state.evicting_until = frozenset(p.uid for p in pods), now + EVICTION_SECONDS
    state.eviction_obstacle = f"it is moved at most once in {_REGROUP_SECONDS:g} s"
    state.next_eviction, session.next_regroup = now + _REGROUP_SECONDS, now + _ANY_REGROUP_SECONDS
    told = events.event(gang, events.REGROUPING, message)
    session.operations.append(Evict(gang.key, tuple(pods), told, unreachable=tuple(dead)))
    session.sync(gang.key)
