"""A phase with its reason, and the phrases that several causes share."""

from typing import NamedTuple

from webhook.scheduler.events import STUCK, WAITING
from webhook.scheduler.gang import GangInfo
from webhook.scheduler.status import Phase


class Diagnosis(NamedTuple):
    phase: Phase
    message: str
    reason: str = ""  # of its Event, if it is worth one


def waits(message: str) -> Diagnosis:
    return Diagnosis(Phase.WAITING, message, WAITING)


def stuck(message: str) -> Diagnosis:
    return Diagnosis(Phase.STUCK, message, STUCK)


def about_regrouping(gang: GangInfo) -> str:
    if not gang.spec.regroup:
        return " Nothing is evicted, since the policy says onFailure: keep."
    obstacle = gang.state.eviction_obstacle
    return f" It can't be regrouped: {obstacle}." if obstacle else ""
