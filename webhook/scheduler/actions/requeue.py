"""Puts a gang back in the queue, whole, in a way that its controller counts as no failure."""

import math

from webhook.scheduler import events
from webhook.scheduler.gang import GangInfo, pods_of
from webhook.scheduler.operations import Evict, Resume
from webhook.scheduler.session import Session

EVICTION_SECONDS = 120.0  # one that hasn't landed by then never will
_RESUME_AGAIN_SECONDS = 5.0


def why_not_requeued(gang: GangInfo) -> str | None:
    owner = gang.owner
    if owner is None:
        return "nothing would make its pods again"
    if not (owner.suspend_path or owner.kind.replaces_evicted_pods):
        return f"a {owner.kind.kind} can't be suspended, and may count an eviction as a failure"
    return None


def requeue(session: Session, gang: GangInfo, reason: str, message: str) -> None:
    state, owner = gang.state, gang.owner
    suspend = owner if owner and not owner.kind.replaces_evicted_pods else None
    pods = pods_of(gang.placed + gang.waiting if suspend else gang.placed)
    state.evicting = frozenset(pod.uid for pod in pods)
    state.evicting_until = session.now + EVICTION_SECONDS
    state.queued_at = min(state.queued_at, state.start_time or math.inf, gang.waiting_since)
    state.requeues += 1
    state.start_time, state.has_run, state.topology_key = None, False, ""
    session.ledger.update(gang.key, {})
    told = events.event(gang, reason, message)
    session.operations.append(Evict(gang.key, tuple(pods), told, suspend))
    session.sync(gang.key)


def resume(session: Session) -> None:
    """The workloads that we have suspended, once their controllers have deleted the pods.

    Their annotation is the only record that this needs, so any leader finishes what one began.
    """
    requeued, gangs, now = session.cache.owners.requeued, session.gangs, session.now
    session.resumed_at = {uid: at for uid, at in session.resumed_at.items() if uid in requeued}
    for uid, owner in requeued.items():
        own = [gangs.infos[key] for key in gangs.of_workload(uid) if key in gangs.infos]
        is_stopping = any(
            gang.has_pods_to_evict and now < gang.state.evicting_until for gang in own
        )
        if (
            not is_stopping
            and now >= session.resumed_at.get(uid, -math.inf) + _RESUME_AGAIN_SECONDS
        ):
            session.resumed_at[uid] = now
            session.operations.append(Resume(owner))


def resume_at(session: Session) -> float:
    """When a resume that may have been lost is sent again."""
    return min(session.resumed_at.values(), default=math.inf) + _RESUME_AGAIN_SECONDS
