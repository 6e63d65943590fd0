"""A StatefulSet may try to create one pod twice, and its ResourceQuota is then charged for both.

Kubernetes counts anew only after five minutes, or when a pod is deleted. A gated pod has done no
work yet, and its deletion also wakes the controller.
"""

from webhook.scheduler import events
from webhook.scheduler.deadlines import recount_due_at
from webhook.scheduler.gang import GangInfo, pods_of
from webhook.scheduler.operations import Event, EvictPod
from webhook.scheduler.quotas import requests
from webhook.scheduler.session import Session
from webhook.workloads.resources import is_accelerator, requested_accelerators


def recount(session: Session, gang: GangInfo) -> None:
    if session.now < recount_due_at(gang):
        return
    gang.state.recounts += 1
    gang.state.recounted_at = session.now
    if _is_overcharged(session, gang):
        _evict_one(session, gang)
    session.sync(gang.key)


def _is_overcharged(session: Session, gang: GangInfo) -> bool:
    """Pending pods in no gang aren't indexed, so they look like that too."""
    namespace = gang.key.namespace
    held = session.cache.fleet.pods.accelerators[namespace] + sum(
        requested_accelerators(tuple(requests(each, each.waiting + each.unbound).items()))
        for each in session.gangs.infos.values()
        if each.key.namespace == namespace
    )
    quota = session.cache.quotas.get(namespace, {}).get(gang.state.quota)
    limits = quota.limits if quota else ()
    return any(is_accelerator(resource) and hard - left > held for resource, hard, left in limits)


def _evict_one(session: Session, gang: GangInfo) -> None:
    pod = pods_of(gang.waiting)[-1]
    message = (
        f"The ResourceQuota {gang.state.quota} is charged for more accelerators than closeranks "
        "can find in use. This pod had not started, and is evicted so that they are counted again."
    )
    event = Event(gang.key.namespace, pod.reference, events.REQUEUED, message, warning=True)
    session.operations.append(EvictPod(event))
