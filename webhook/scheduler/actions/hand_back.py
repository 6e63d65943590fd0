"""A single pod that is held only for a gang's sake depends on closeranks no longer than that."""

from collections.abc import Iterator
from functools import partial

from webhook.scheduler.actions.release import leave_to_kube_scheduler
from webhook.scheduler.session import Session
from webhook.scheduler.status import Reason
from webhook.workloads.shape import PodShape


def hand_back(session: Session) -> Iterator[None]:
    """In the queue's order, since kube-scheduler takes them as they come."""
    queue, may_go = session.gangs.queue, partial(_may_go, session)
    kinds = {
        key: kind for kind, keys in queue.behind_a_gang.items() if may_go(kind) for key in keys
    }
    for key in sorted(kinds, key=lambda key: queue.key(queue.gangs[key].gang)):
        queued = queue.gangs.get(key)
        if queued and may_go(kinds[key]) and not queued.gang.state.turn.preempting:
            with session.guarding(key):
                leave_to_kube_scheduler(
                    session, queued.gang, "no gang waits for its nodes any longer"
                )
            yield


def _may_go(session: Session, kind: tuple[PodShape, int]) -> bool:
    """Not while released pods are unbound, whose room it might take."""
    return not (session.ledger.holders(Reason.RELEASED) or session.cache.has_rival(*kind))
