"""Lends kept room to work that ends before that room is needed."""

from collections.abc import Callable, Iterable

from webhook.fit.snapshot import Snapshot
from webhook.scheduler.actions.allocate import allocate
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.forecast.limits import backfill_limit
from webhook.scheduler.gang.info import GangInfo
from webhook.scheduler.session import Session


def backfill(
    session: Session, gang: GangInfo, room: Callable[[Iterable[GangKey]], Snapshot]
) -> bool:
    """`room` is what the gang may have, if it leaves alone the kept room of those gangs."""
    ahead, end = session.gangs.queue.ahead_of(gang), session.now + backfill_limit(gang)
    sooner = [key for key in ahead if session.gangs.states[key].turn.needed_at < end]
    return len(sooner) < len(ahead) and allocate(session, gang, lambda: room(sooner), borrows=True)
