"""Pods that were created while closeranks was down have no gate, and keep their template's required
podAffinity. The first of them ties the rest to a domain that may be too small."""

from webhook import keys
from webhook.scheduler import config
from webhook.scheduler.cache.pods import PodInfo
from webhook.scheduler.eviction.model import Eviction, Victim
from webhook.scheduler.eviction.victims import whole_gang, why_not_requeued
from webhook.scheduler.gang.gathering import whole
from webhook.scheduler.gang.info import GangInfo, in_rank_order, pods_of
from webhook.scheduler.gang.lifecycle import Run, Starting
from webhook.scheduler.placement import Placement
from webhook.scheduler.session import Session
from webhook.scheduler.status import EvictionReason, Method
from webhook.wording import counted


def put_right(session: Session, gang: GangInfo) -> bool:
    """Returns whether it has evicted any pod, so that the new ones pass through the gate."""
    run, now = gang.state.lifecycle, session.now
    if not isinstance(run, Run) or gang.is_unmanaged or gang.fits_nowhere or why_not_requeued(gang):
        return False
    if not (stranded := _stranded(gang, now)) or not gang.has_passed(gang.state.evict_after, now):
        return False
    until, created = now + config.EVICTION_SECONDS, "created while closeranks was down"
    if isinstance(run, Starting) and _could_be_whole(session, gang):
        message = f"Back in the queue, since its pods were {created}, and could not all be bound."
        eviction = Eviction(EvictionReason.FAILED_START, message, (whole_gang(gang),), until)
    elif not isinstance(run, Starting) and gang.owner and gang.owner.kind.replaces_evicted_pods:
        victim = Victim(Method.EVICT, gang.workload.uid, tuple(pod.uid for pod in stranded))
        message = f"Evicted {counted(len(stranded), 'pending pod')} that had been {created}."
        eviction = Eviction(EvictionReason.REGROUP, message, (victim,), until)
    else:
        return False
    session.evict(gang, eviction)
    return True


def _stranded(gang: GangInfo, now: float) -> list[PodInfo]:
    """A pod that has passed through the gate has a preferred term in the place of ours."""
    return [
        pod
        for pod in pods_of(gang.unbound)
        if not pod.node
        and pod.constraints
        and pod.constraints.refusal
        and _is_ours_to_place(gang, pod)
        and gang.has_passed(gang.assumed[pod.uid].since + config.STUCK_SECONDS, now)
    ]


def _is_ours_to_place(gang: GangInfo, pod: PodInfo) -> bool:
    """As against a pod that we have left to kube-scheduler on purpose."""
    terms = pod.constraints.affinity if pod.constraints else ()
    is_tied = any(each.key == keys.GANG for term in terms for each in term.selector)
    run = gang.state.lifecycle
    return gang.waits_for_room and (is_tied or (isinstance(run, Starting) and run.is_adopted))


def _could_be_whole(session: Session, gang: GangInfo) -> bool:
    """Now, if it and the others like it gave their room back. With none bound, nothing is lost."""
    if len(gang.unbound) == len(gang.placed):
        return True
    others = filter(None, map(session.gangs.infos.get, session.to_repair))
    gone = [
        pod.uid
        for each in others
        if isinstance(each.state.lifecycle, Starting) and _stranded(each, session.now)
        for pod in pods_of(each.placed)
    ]
    ranks = [rank._replace(host="") for rank in in_rank_order(gang.placed, whole(gang))]
    room = session.gangs.snapshot(gang).without(session.cache.fleet.pods.rows_of(gone))
    return Placement(gang, ranks, session.ledger, session.now, gone=gone).fits(room)
