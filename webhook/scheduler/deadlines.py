"""The moments at which the passing of time alone changes what a gang is due."""

import math
from collections.abc import Iterator

from webhook.scheduler.gang import GangInfo
from webhook.scheduler.gangs import REMAKE_SECONDS
from webhook.scheduler.gathering import MOMENT_SECONDS, SETTLE_SECONDS, gathered_at
from webhook.scheduler.ledger import Reservations
from webhook.scheduler.levels import NODE_ON_ITS_WAY_SECONDS
from webhook.scheduler.limits import overruns_at

STUCK_SECONDS = 10.0  # kube-scheduler's longest back-off
UNREACHABLE_SECONDS = 40.0  # a node that is not ready for a shorter time may be back at once


def deadlines(gang: GangInfo, reserved: Reservations, reserve_after: float) -> Iterator[float]:
    state = gang.state
    yield from (each.until for each in reserved.values())
    yield from state.owed.values()
    yield from (state.evicting_until, state.next_eviction)
    yield state.unreachable_since + UNREACHABLE_SECONDS
    yield overruns_at(gang)
    for assumed in state.assumed.values():
        yield from (assumed.retry_at, assumed.since + STUCK_SECONDS)
    if gang.key not in gang.cache.gangs:
        yield state.lost_at + REMAKE_SECONDS
    if gang.waiting:
        yield from (gathered_at(gang), gang.widens_at, state.refused_until)
        yield from (gang.queued_at + reserve_after, state.next_preemption)
        yield (state.start_time or 0) + STUCK_SECONDS
        if settings := gang.spec.provisioning:
            yield provisioning_due_at(gang)
            if state.ordered:
                yield from (state.ordered.since + settings.timeout, state.ordered.labels_due_at)
        if state.quota:
            yield from (state.newest_pod_at + MOMENT_SECONDS, recount_due_at(gang))
        yield state.too_large_since + NODE_ON_ITS_WAY_SECONDS
        if state.owed or gang.spec.independent:
            yield from (gang.waiting_since + wait for wait in (MOMENT_SECONDS, STUCK_SECONDS))


def provisioning_due_at(gang: GangInfo) -> float:
    """A gang that some domain could hold first waits for that to come free."""
    settings, state = gang.spec.provisioning, gang.state
    if settings is None or state.ordered:
        return -math.inf if settings else math.inf
    busy_until = -math.inf if gang.fits_nowhere else gang.queued_at + settings.when_busy_after
    return max(busy_until, state.next_order)


def recount_due_at(gang: GangInfo) -> float:
    """The pauses double, since its quota may well be right."""
    state, owner = gang.state, gang.owner
    if not (state.quota and owner and owner.kind.replaces_evicted_pods):
        return math.inf
    return max(state.newest_pod_at, state.recounted_at) + SETTLE_SECONDS * 2.0**state.recounts
