"""Somebody has asked for a workload to be stopped, and to start again at its turn."""

from webhook.scheduler import config
from webhook.scheduler.cache.controls import Control
from webhook.scheduler.eviction.model import Eviction, Victim
from webhook.scheduler.eviction.victims import of_rows, whole_gang, why_not_requeued
from webhook.scheduler.gang.info import GangInfo, pods_of
from webhook.scheduler.gang.lifecycle import Evicting
from webhook.scheduler.session import Session
from webhook.scheduler.status import EvictionReason


def requeue(session: Session, gangs: list[GangInfo], control: Control) -> str | None:
    """Returns why not. Pods that were made after the request are left alone."""
    asked_at = control.created + 2  # the API server's times are whole seconds
    running = [g for g in gangs if any(pod.since < asked_at for pod in pods_of(g.placed))]
    if not running:
        return "it is not running"
    victims: dict[GangInfo, list[Victim]] = {}
    for gang in running:
        if gang.state.eviction or isinstance(gang.state.lifecycle, Evicting):
            return "closeranks is already stopping it, or other work for it. Try again in a minute"
        if gang.spec.single and gang.owner is None:
            rows = gang.cache.fleet.pods.rows_of(pod.uid for pod in pods_of(gang.placed))
            victims[gang] = of_rows(session.gangs, rows.tolist())[0]
        elif not why_not_requeued(gang):
            victims[gang] = [whole_gang(gang)]
        if not victims.get(gang):
            return why_not_requeued(gang)
    message = f"Put back in the queue by {control.author}{control.why}."
    until = session.now + config.EVICTION_SECONDS
    for gang, own in victims.items():
        session.attempt(gang.key).why_it_is_not_evicted = ""
        session.evict(gang, Eviction(EvictionReason.REQUEUE, message, tuple(own), until))
    return None
