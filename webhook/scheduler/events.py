"""Events for a gang's owner. One that waits is told again only when there is news."""

from datetime import datetime

from webhook.scheduler import config
from webhook.scheduler.gang.info import GangInfo, pods_of
from webhook.scheduler.operations import Event
from webhook.scheduler.status import LastEvent

WAITING, PLACED, WIDENED, STUCK, DEGRADED = "Waiting", "Placed", "Widened", "Stuck", "Degraded"
INCOMPLETE, UNGATED, SPLIT = "Incomplete", "Ungated", "Split"
REGROUPING, REQUEUED, PREEMPTED = "Regrouping", "Requeued", "Preempted"
PROVISIONING, PROVISIONING_FAILED = "Provisioning", "ProvisioningFailed"
RECLAIMED = "Reclaimed"
MOVING, MOVED, MAKING_ROOM = "Moving", "Moved", "MakingRoom"
_GOOD_NEWS = (WAITING, MAKING_ROOM, PROVISIONING, PLACED, WIDENED)


def event(gang: GangInfo, reason: str, message: str) -> Event:
    pods = pods_of(gang.waiting or gang.placed) or gang.leaving
    if gang.owner and gang.owner.gangs > 1 and pods:
        message = f"The group of pod {pods[0].name}: {message}"
    return Event(gang.key.namespace, gang.workload, reason, message, reason not in _GOOD_NEWS)


def is_news(last: LastEvent | None, reason: str, message: str, since: float, now: datetime) -> bool:
    """On a busy fleet the numbers change all the time, so the pauses grow with the wait."""
    if last is None or last.reason != reason:
        return True
    quiet = min(
        max(last.time.timestamp() - since, config.FIRST_QUIET_SECONDS), config.LONGEST_QUIET_SECONDS
    )
    return (now - last.time).total_seconds() >= (
        config.REMINDER_SECONDS if last.message == message else quiet
    )
