"""Puts a gang back in the queue, whole, in a way that its controller counts as no failure."""

import math

from webhook.scheduler import events
from webhook.scheduler.cache.owners import Owner
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.gang import GangInfo, pods_of
from webhook.scheduler.operations import Evict, Resume
from webhook.scheduler.session import Hold, Session
from webhook.scheduler.status import Reason

EVICTION_SECONDS = 120.0  # one that hasn't landed by then never will
_RESUME_AGAIN_SECONDS = 5.0


def why_not_requeued(gang: GangInfo) -> str | None:
    owner = gang.owner
    if owner is None:
        return "nothing would make its pods again"
    if not owner.can_be_requeued:
        return f"this {owner.kind.kind} can't be suspended, and may count an eviction as a failure"
    return None


def requeue(
    session: Session, gang: GangInfo, reason: str, message: str, preemptor: GangKey | None = None
) -> None:
    state, owner = gang.state, gang.owner
    suspend = (
        owner if owner and owner.suspend_path and not owner.kind.replaces_evicted_pods else None
    )
    pods = pods_of(gang.placed + gang.waiting if suspend else gang.placed)
    state.evicting = frozenset(pod.uid for pod in pods)
    state.evicting_until = session.now + EVICTION_SECONDS
    state.queued_at = min(state.queued_at, state.start_time or math.inf, gang.waiting_since)
    state.requeues += 1
    state.start_time, state.has_run, state.topology_key = None, False, ""
    state.backfilled = False
    entries = session.ledger.of(gang.key).items()
    session.ledger.update(gang.key, {n: r for n, r in entries if r.reason is Reason.RELEASED})
    told = events.event(gang, reason, message)
    session.operations.append(Evict(gang.key, tuple(pods), told, suspend, preemptor=preemptor))
    session.sync(gang.key)


def hold(session: Session, owner: Owner, gang: GangInfo, seconds: float) -> None:
    session.holds[owner.reference.uid] = Hold(gang.key, session.now, session.now + seconds)


def resume(session: Session) -> None:
    """The workloads that we have suspended, once their controllers have deleted the pods.

    Their annotation is the only record that this needs, so any leader finishes what one began.
    """
    requeued, gangs, now = session.cache.owners.requeued, session.gangs, session.now
    session.resumed_at = {
        uid: at
        for uid, at in session.resumed_at.items()
        if uid in requeued and uid not in session.holds
    }
    session.holds = {
        uid: each
        for uid, each in session.holds.items()
        if now < each.until
        and (gang := gangs.infos.get(each.gang))
        and (gang.waiting or gang.unbound)
    }
    for uid, owner in requeued.items():
        if uid in session.holds:
            continue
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
    """When a hold ends, or a resume that may have been lost is sent again."""
    again_at = min(session.resumed_at.values(), default=math.inf) + _RESUME_AGAIN_SECONDS
    return min([again_at, *(each.until for each in session.holds.values())])
