"""Moves the pods of a dead node, or else their partition, or else their whole gang."""

import math
from collections.abc import Iterator, Sequence

from webhook.fit.diagnosis import described
from webhook.scheduler import config
from webhook.scheduler.actions.release import keep_for
from webhook.scheduler.cache.pods import PodInfo
from webhook.scheduler.eviction.model import Eviction, Victim
from webhook.scheduler.gang.gathering import obstacle
from webhook.scheduler.gang.info import GangInfo, Rank, hosts_of, in_rank_order
from webhook.scheduler.gang.lifecycle import Run
from webhook.scheduler.placement import Placement
from webhook.scheduler.session import Session
from webhook.scheduler.status import EvictionReason, Method
from webhook.wording import counted, period


def regroup(
    session: Session, gang: GangInfo, unwell: Sequence[PodInfo] = (), cause: str = ""
) -> None:
    """Only into room that is free, or is the moving pods' own. `unwell` are pods that must leave
    their nodes, for that `cause`, though those are ready."""
    state, now = gang.state, session.now
    if not (gang.spec.regroup and gang.wanted and isinstance(state.lifecycle, Run)):
        return
    if gang.revisions or not gang.has_passed(state.evict_after, now):
        return
    is_gone = gang.has_passed(state.pods.unreachable_since + config.UNREACHABLE_SECONDS, now)
    dead = list(unwell) or (gang.unreachable if is_gone else [])
    if any(pod not in gang.unreachable for pod in gang.leaving) or obstacle(gang):
        return  # room is about to come free
    broken = _broken(gang, dead, now)
    if not (broken and gang.has_passed(session.next_regroup, now)):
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
            moved = [r._replace(host=host) for r, host in zip(ranks, found.hosts, strict=True)]
            keep_for(session, gang, moved, config.REPLACEMENT_SECONDS)
            cause = cause or (
                "A node is not ready" if dead else "A replacement pod has no room beside the others"
            )
            message = (
                f"{cause}. Evicted {counted(len(evicted), 'pod')} to move {what} within "
                f"{described(found.domain)}."
            )
            _evict(session, gang, gone, message)
            return
    session.attempt(gang.key).why_it_is_not_evicted = "no other domain has room either"


def has_lost_a_pod(gang: GangInfo) -> bool:
    """A guess at what a gang had room for must evict nothing, but a gap in its ranks is proof."""
    waiting, placed = gang.waiting, gang.placed
    has_a_gap = bool(waiting and placed) and waiting[0].number < placed[-1].number
    run = gang.state.run
    is_known = run and (not run.is_adopted or gang.state.pods.lost_at > -math.inf)
    return bool(is_known) or has_a_gap


def _broken(gang: GangInfo, dead: list[PodInfo], now: float) -> list[Rank]:
    """The ranks that had room, and have none."""
    state = gang.state
    broken = [rank for rank in gang.placed if rank.pod in dead]
    for rank in gang.unbound:
        assumed = gang.assumed[rank.pod.uid] if rank.pod else None
        if (
            assumed
            and assumed.displaced
            and gang.has_passed(assumed.since + config.STUCK_SECONDS, now)
        ):
            broken.append(rank)
    has_waited = gang.has_passed(gang.waiting_since + config.STUCK_SECONDS, now)
    if dead or (gang.placed and has_waited and has_lost_a_pod(gang)):
        broken += [rank for rank in gang.waiting if rank.number in state.replacing]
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


def _evict(session: Session, gang: GangInfo, pods: list[str], message: str) -> None:
    now, victim = session.now, Victim(Method.EVICT, gang.workload.uid, tuple(pods))
    why = f"it is moved at most once in {period(config.REGROUP_SECONDS)}"
    session.attempt(gang.key).why_it_is_not_evicted = why
    session.next_regroup = now + config.ANY_REGROUP_SECONDS
    until = now + config.EVICTION_SECONDS
    session.evict(gang, Eviction(EvictionReason.REGROUP, message, (victim,), until))
