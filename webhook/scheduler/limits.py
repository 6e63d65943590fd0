"""Time limits. They inform plans, and are enforced only on work that was backfilled."""

import math

from webhook.scheduler.gang import GangInfo

# So long after its limit a pod is no longer taken to be about to end.
OVERDUE_SECONDS = 60.0
_OVERRUN_SECONDS = 5.0  # a gang's own clock starts a little after ours


def expected_end(gang: GangInfo) -> float:
    start, limit = gang.state.start_time, gang.spec.time_limit
    return start + limit if start is not None and limit else math.inf


def backfill_limit(gang: GangInfo) -> float:
    """How soon it can be promised to be gone. That takes a way to put it back in the queue."""
    is_a_start = not (gang.placed or gang.revisions)
    can_be_held_to_it = gang.owner and gang.owner.can_be_requeued and not gang.state.overran
    return (is_a_start and can_be_held_to_it and gang.spec.time_limit) or math.inf


def overruns_at(gang: GangInfo) -> float:
    is_bound_by_it = gang.state.backfilled and gang.placed
    return expected_end(gang) + _OVERRUN_SECONDS if is_bound_by_it else math.inf
