"""A single pod that is held only for a gang's sake depends on closeranks no longer than that."""

from collections.abc import Iterator

from webhook.scheduler.actions.release import leave_to_kube_scheduler
from webhook.scheduler.session import Session
from webhook.scheduler.status import Reason


def hand_back(session: Session) -> Iterator[None]:
    """Not while released pods are unbound, whose room it might take."""
    gangs = session.gangs
    for (shape, priority), keys in list(gangs.queue.behind_a_gang.items()):
        for key in list(keys):
            if session.ledger.holders(Reason.RELEASED) or session.cache.has_rival(shape, priority):
                break
            if (queued := gangs.queue.gangs.get(key)) and not queued.gang.state.turn.preempting:
                with session.guarding(key):
                    leave_to_kube_scheduler(
                        session, queued.gang, "no gang waits for its nodes any longer"
                    )
                yield
