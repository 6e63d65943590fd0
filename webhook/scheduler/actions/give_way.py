"""Gangs that each hold part of one ResourceQuota would wait for each other for ever."""

from webhook.scheduler import config
from webhook.scheduler.eviction.model import Eviction
from webhook.scheduler.eviction.victims import whole_gang, why_not_requeued
from webhook.scheduler.gang.info import GangInfo, pods_of
from webhook.scheduler.quotas import has_room, held, quotas_of, still_needed, too_small
from webhook.scheduler.session import Session
from webhook.scheduler.status import EvictionReason, Method


def give_way(session: Session) -> None:
    """To the first gang in each namespace that the others' pods could make whole."""
    gangs, now = session.gangs, session.now
    for namespace, keys in list(gangs.incomplete.items()):
        incomplete = sorted((gangs.infos[key] for key in keys), key=gangs.queue.key)
        newest = max(incomplete, key=lambda each: each.state.pods.newest_at)
        is_settled = newest.has_passed(newest.state.pods.newest_at + config.MOMENT_SECONDS, now)
        if not is_settled or any(each.state.eviction for each in incomplete):
            continue
        for gang in (
            each for each in incomplete if each.state.quota and not (each.hold or too_small(each))
        ):
            with session.guarding(gang.key):
                if others := _in_the_way(session, gang, incomplete):
                    message = (
                        f"The ResourceQuota {gang.state.quota} of {namespace} has room for only "
                        f"part of it, so it gives way to {gang.workload.kind}/{gang.workload.name}."
                    )
                    victims, until = tuple(map(whole_gang, others)), now + config.EVICTION_SECONDS
                    eviction = Eviction(EvictionReason.QUOTA, message, victims, until, True)
                    session.evict(gang, eviction)
                    break


def _in_the_way(session: Session, gang: GangInfo, incomplete: list[GangInfo]) -> list[GangInfo]:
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
    for other in incomplete:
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
