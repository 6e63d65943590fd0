"""Lends kept room to work that ends before that room is needed, and holds it to that."""

from collections.abc import Callable, Iterable

from webhook.fit.snapshot import Snapshot
from webhook.scheduler import events
from webhook.scheduler.actions.allocate import allocate
from webhook.scheduler.actions.requeue import requeue
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.gang import GangInfo, hosts_of
from webhook.scheduler.limits import backfill_limit, overruns_at
from webhook.scheduler.session import Session
from webhook.scheduler.status import Reason
from webhook.wording import duration


def backfill(
    session: Session, gang: GangInfo, room: Callable[[Iterable[GangKey]], Snapshot]
) -> bool:
    """`room` is what the gang may have, if it leaves alone the kept room of those gangs."""
    ahead, end = session.gangs.queue.ahead_of(gang), session.now + backfill_limit(gang)
    sooner = [key for key in ahead if session.gangs.states[key].needed_at < end]
    return len(sooner) < len(ahead) and allocate(
        session, gang, lambda: room(sooner), backfilled=True
    )


def end_overrun(session: Session, gang: GangInfo) -> bool:
    """Returns whether it was put back in the queue. If nobody waits for its room, it runs on."""
    state, ledger = gang.state, session.ledger
    if session.now < max(overruns_at(gang), state.next_eviction):
        return False
    entries = (e for key in ledger.holders(Reason.QUEUED) for e in ledger.of(key).values())
    if {e.host for e in entries if e.reason is Reason.QUEUED}.isdisjoint(hosts_of(gang.placed)):
        state.backfilled = False
        session.sync(gang.key)
        return False
    state.overran = True
    message = (
        f"Back in the queue, since it has overrun its time limit of "
        f"{duration(gang.spec.time_limit)}, in room that is kept for a gang ahead of it."
    )
    requeue(session, gang, events.REQUEUED, message)
    return True
