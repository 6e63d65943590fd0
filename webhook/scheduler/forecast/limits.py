"""Time limits. They inform plans, and are enforced only on work that has borrowed kept room."""

import math

from webhook.scheduler import config
from webhook.scheduler.gang.info import GangInfo


def expected_end(gang: GangInfo) -> float:
    run, limit = gang.state.run, gang.spec.time_limit
    return run.start_time + limit if run and limit else math.inf


def backfill_limit(gang: GangInfo) -> float:
    """How soon it can be promised to be gone. That takes a way to put it back in the queue."""
    is_a_start = not (gang.placed or gang.revisions)
    can_be_requeued = gang.owner.can_be_requeued if gang.owner else gang.spec.only_pod
    can_be_held_to_it = can_be_requeued and not gang.state.overran
    return (is_a_start and can_be_held_to_it and gang.spec.time_limit) or math.inf


def borrowed_until(start_time: float, limit: float) -> float:
    """Real work ends a little after its limit: it starts late, and saves its state at the end."""
    grace = max(limit * config.OVERRUN_SHARE, config.SHORTEST_OVERRUN_SECONDS)
    return start_time + limit + min(grace, config.LONGEST_OVERRUN_SECONDS)
