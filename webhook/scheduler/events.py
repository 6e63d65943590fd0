"""Events for a gang's owner. One that waits is told again only when there is news."""

from datetime import datetime

from webhook.scheduler.gang import GangInfo, pods_of
from webhook.scheduler.operations import Event
from webhook.scheduler.status import LastEvent

WAITING, PLACED, WIDENED, STUCK, DEGRADED = "Waiting", "Placed", "Widened", "Stuck", "Degraded"
INCOMPLETE, UNPINNED, SPLIT = "Incomplete", "Unpinned", "Split"
REGROUPING, REQUEUED, PREEMPTED = "Regrouping", "Requeued", "Preempted"
PROVISIONING, PROVISIONING_FAILED = "Provisioning", "ProvisioningFailed"
_GOOD_NEWS = (WAITING, PROVISIONING, PLACED, WIDENED)

_FIRST_QUIET_SECONDS = 30.0
_LONGEST_QUIET_SECONDS = 600.0
_REMINDER_SECONDS = 3000.0  # the API server forgets an Event after an hour


def event(gang: GangInfo, reason: str, message: str) -> Event:
    pods = pods_of(gang.waiting or gang.placed) or gang.leaving
    if gang.owner and gang.owner.gangs > 1 and pods:
        message = f"The group of pod {pods[0].name}: {message}"
    is_bad = reason not in _GOOD_NEWS and not (reason == UNPINNED and gang.spec.independent)
    return Event(gang.key.namespace, gang.workload, reason, message, is_bad)


def is_news(last: LastEvent | None, reason: str, message: str, since: float, now: datetime) -> bool:
    """On a busy fleet the numbers change all the time, so the pauses grow with the wait."""
    if last is None or last.reason != reason:
        return True
    quiet = min(max(last.time.timestamp() - since, _FIRST_QUIET_SECONDS), _LONGEST_QUIET_SECONDS)
    return (now - last.time).total_seconds() >= (
        _REMINDER_SECONDS if last.message == message else quiet
    )
