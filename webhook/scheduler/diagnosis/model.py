"""A phase with its reason, and the phrases that several causes share."""

from typing import NamedTuple

from webhook.scheduler.events import STUCK, WAITING
from webhook.scheduler.gang.info import GangInfo
from webhook.scheduler.gang.lifecycle import Running
from webhook.scheduler.session import Session
from webhook.scheduler.status import Phase


class Diagnosis(NamedTuple):
    phase: Phase
    message: str
    reason: str = ""  # of its Event, if it is worth one


def waits(message: str) -> Diagnosis:
    return Diagnosis(Phase.WAITING, message, WAITING)


def stuck(message: str) -> Diagnosis:
    return Diagnosis(Phase.STUCK, message, STUCK)


def about_regrouping(session: Session, gang: GangInfo) -> str:
    if not isinstance(gang.state.run, Running):
        return ""  # a start goes back in the queue, whatever the policy
    if not gang.spec.regroup:
        return " Nothing is evicted, since the policy says onFailure: keep."
    obstacle = session.attempt(gang.key).why_it_is_not_evicted
    return f" It can't be regrouped: {obstacle}." if obstacle else ""
