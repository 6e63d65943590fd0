"""Gangs that each hold part of one ResourceQuota would wait for each other for ever."""

from collections import Counter

from webhook.scheduler import events
from webhook.scheduler.actions.requeue import hold, requeue
from webhook.scheduler.gang import GangInfo
from webhook.scheduler.gathering import MOMENT_SECONDS
from webhook.scheduler.quotas import requests
from webhook.scheduler.session import Session

_HOLD_SECONDS = 120.0  # twice the Job controller's longest pause before it tries a pod again


def give_way(session: Session) -> None:
    """To the first gang in each namespace that the others' pods could make whole."""
    gangs, now = session.gangs, session.now
    for namespace, keys in list(gangs.short.items()):
        short = sorted((gangs.infos[key] for key in keys), key=gangs.queue.key)
        is_under_way = any(each.gang in keys for each in session.holds.values())
        if is_under_way or any(now < g.state.newest_pod_at + MOMENT_SECONDS for g in short):
            continue
        for gang in (each for each in short if each.state.quota):
            with session.guarding(gang.key):
                if others := _in_the_way(session, gang, short):
                    message = (
                        f"The ResourceQuota {gang.state.quota} of {namespace} has room for only "
                        f"part of it, so it gives way to {gang.workload.kind}/{gang.workload.name}."
                    )
                    _suspend(session, others, gang, message)
                    break


def _in_the_way(session: Session, gang: GangInfo, short: list[GangInfo]) -> list[GangInfo]:
    """As few as will do, from the back of the queue."""
    quotas = session.cache.quotas.get(gang.key.namespace, {}).values()
    lacking, freed, others = requests(gang, gang.missing), Counter[str](), []
    for other in reversed(short):
        owner = other.owner
        can_be_suspended = owner and owner.suspend_path and session.now >= other.state.next_eviction
        if other is not gang and can_be_suspended and other.workload != gang.workload:
            others.append(other)
            freed += requests(other, other.waiting)
            if all(quota.admits(lacking, freed) for quota in quotas):
                return others
    return []


def _suspend(session: Session, others: list[GangInfo], gang: GangInfo, message: str) -> None:
    for other in others:
        if other.owner:
            hold(session, other.owner, gang, _HOLD_SECONDS)
            requeue(session, other, events.REQUEUED, message)
