"""Gangs that each hold part of one ResourceQuota would wait for each other for ever."""

from webhook.scheduler import config
from webhook.scheduler.actions.move import awaits_its_place
from webhook.scheduler.eviction.model import Eviction
from webhook.scheduler.eviction.victims import whole_gang, why_not_requeued
from webhook.scheduler.gang.info import GangInfo, pods_of
from webhook.scheduler.quotas import (
    has_room,
    held,
    quota_in_the_way,
    quotas_of,
    still_needed,
    too_small,
)
from webhook.scheduler.session import Session
from webhook.scheduler.status import EvictionReason, Method


def give_way(session: Session) -> None:
    """To the first gang in each namespace that the others' pods could make whole. As with room,
    one that has been running comes before the queue."""
    gangs, now = session.gangs, session.now
    for keys in list(gangs.incomplete.values()):
        incomplete = sorted((gangs.infos[key] for key in keys), key=gangs.queue.key)
        newest = max(incomplete, key=lambda each: each.state.pods.newest_at)
        is_settled = newest.has_passed(newest.state.pods.newest_at + config.MOMENT_SECONDS, now)
        if not is_settled:
            continue
        started = [each for each in incomplete if _has_started(session, each)]
        unstarted = [each for each in incomplete if each not in started]
        # The quota that was freed for a gang may have gone to a third, which then gives way too.
        for gang in [each for each in incomplete if each.state.eviction] or started + unstarted:
            with session.guarding(gang.key):
                if _makes_whole(session, gang, unstarted):
                    break


def _has_started(session: Session, gang: GangInfo) -> bool:
    return gang.state.run is not None or awaits_its_place(session, gang)


def _makes_whole(session: Session, gang: GangInfo, unstarted: list[GangInfo]) -> bool:
    if (earlier := gang.state.eviction) and (
        earlier.reason is not EvictionReason.QUOTA or session.evictions.gangs_of(earlier)
    ):
        return False
    if gang.hold or too_small(gang) or not session.may_evict_for(gang):
        return False
    if (quota := quota_in_the_way(gang)) is None:
        return False
    if _has_started(session, gang):
        unstarted = [*_queued_behind(session, gang), *unstarted]
    if not (others := _in_the_way(session, gang, unstarted)):
        return False
    message = (
        f"The ResourceQuota {quota.name} of {gang.key.namespace} has no room for both, so it "
        f"gives way to {gang.workload.kind}/{gang.workload.name}."
    )
    victims, until = tuple(map(whole_gang, others)), session.now + config.EVICTION_SECONDS
    session.evict(gang, Eviction(EvictionReason.QUOTA, message, victims, until, True))
    return True


def _queued_behind(session: Session, gang: GangInfo) -> list[GangInfo]:
    """They have all their pods, and may be waiting for this gang to end."""
    queue = session.gangs.queue
    whole = queue.gangs.keys() - session.gangs.incomplete[gang.key.namespace]
    peers = (queue.gangs[key].gang for key in whole if key.namespace == gang.key.namespace)
    behind = (each for each in peers if each.priority <= gang.priority)
    idle = (g for g in behind if not (_has_started(session, g) or g.state.turn.preempting))
    return sorted(idle, key=queue.key)


def _in_the_way(session: Session, gang: GangInfo, unstarted: list[GangInfo]) -> list[GangInfo]:
    """As few as will do, from the back of the queue."""
    denied = session.evictions.denied(session.now)

    def is_enough(others: list[GangInfo]) -> bool:
        for quota in quotas_of(gang):
            needed = still_needed(quota, gang)
            for other in others:
                needed.subtract(held(quota, other))
            if not has_room(quota, needed):
                return False
        return True

    chosen = []
    for other in unstarted:
        until = max((denied.get(pod.uid, 0) for pod in pods_of(other.waiting)), default=0)
        can_be_suspended = (
            not why_not_requeued(other) and whole_gang(other).method is Method.SUSPEND
        )
        if (
            other.workload != gang.workload
            and can_be_suspended
            and gang.has_passed(until, session.now)
        ):
            chosen.append(other)
    if not is_enough(chosen):
        return []
    for other in list(chosen):
        if is_enough(rest := [each for each in chosen if each is not other]):
            chosen = rest
    return chosen
