"""For a gang whose start has gone wrong. kube-scheduler has the last word."""

import numpy as np

from webhook.capacity.resolving import with_devices
from webhook.fit.diagnosis import shortfall
from webhook.fit.snapshot import IdleSnapshot, Snapshot
from webhook.scheduler import events
from webhook.scheduler.accounting import UNSCHEDULED_SECONDS, awaits_victims, released_until
from webhook.scheduler.actions.release import release_unpinned
from webhook.scheduler.actions.requeue import requeue, why_not_requeued
from webhook.scheduler.cache.pods import Constraints, PodInfo
from webhook.scheduler.deadlines import STUCK_SECONDS
from webhook.scheduler.gang import GangInfo, Rank, hosts_of, in_rank_order, pods_of
from webhook.scheduler.gathering import MOMENT_SECONDS, gathered_at, obstacle, uncountable
from webhook.scheduler.levels import NODE_ON_ITS_WAY_SECONDS
from webhook.scheduler.session import Session
from webhook.scheduler.status import Reason
from webhook.workloads.shape import NO_LIMIT, PodShape

_FIRST_BACK_OFF_SECONDS, _LONGEST_BACK_OFF_SECONDS = 20.0, 600.0


def rehost(session: Session, gang: GangInfo) -> None:
    """Where a released pod's host was lost or taken, the next room that it may have is its own."""
    ledger, table, changed = session.ledger, session.cache.fleet.table, False
    for rank in gang.unbound:
        entry, pod = ledger.of(gang.key).get(rank.number), rank.pod
        if not (entry and pod and pod.constraints) or awaits_victims(gang, pod):
            continue
        assumed, snapshot = gang.state.assumed[pod.uid], session.gangs.snapshot(gang, ahead=())
        was_displaced, assumed.displaced = assumed.displaced, False
        if not _has_room(gang, rank, entry.host, snapshot):
            fits = snapshot.by_node(_as_released(gang, rank))
            assumed.displaced = not fits.any()
            # The tightest, as kube-scheduler will have no choice but the room that is left.
            host = table.names[int((fits + (fits == 0) * NO_LIMIT).argmin())]
            if assumed.displaced:  # its own host may yet drain, if it is of any use
                host = entry.host if _could_run_on(gang, rank, entry.host) else ""
            if host != entry.host:
                moved = entry._replace(reason=Reason.RELEASED, host=host)
                ledger.update(gang.key, {**ledger.of(gang.key), rank.number: moved})
                changed = True
        if was_displaced and not assumed.displaced and assumed.landed:
            assumed.since = session.now
        changed |= was_displaced != assumed.displaced
    if changed:
        session.sync(gang.key)


def give_up(session: Session, gang: GangInfo) -> bool:
    """Leaves to kube-scheduler a gang that holding any longer could only harm."""
    now, why = session.now, None
    if not gang.waiting or now < (gathered_at(gang) if not gang.placed else now):
        return False
    if cause := uncountable(gang):
        why = f"its devices can't be counted, as {cause}"
    elif (gang.exempt or gang.spec.independent) and (cause := obstacle(gang)):
        if now >= gang.waiting_since + MOMENT_SECONDS:
            why = f"its pods are independent, and {cause}"
    elif gang.fits_nowhere and not (obstacle(gang) or gang.key in session.gangs.provisioning):
        why = _only_an_autoscaler_can_help(gang, now)
    elif gang.placed and not hosts_of(gang.placed) and not gang.state.has_run:
        is_beyond_us = why_not_requeued(gang) or not gang.state.owed
        if is_beyond_us and now >= gang.waiting_since + MOMENT_SECONDS:
            why = "others of the gang are not held, and may be bound anywhere"
    if why:
        release_unpinned(session, gang, why)
    return bool(why)


def retry(session: Session, gang: GangInfo) -> bool:
    """Puts back in the queue a gang that is out, and can't become whole where it is."""
    state, now = gang.state, session.now
    # A rollout has given up old pods for those that run.
    is_serving = gang.revisions and len(gang.unbound) < len(gang.placed)
    if state.has_run or not gang.placed or is_serving or now < state.next_eviction:
        return False
    refused = [rank for rank in gang.unbound if rank.pod and refusal(gang, rank.pod, now)]
    is_cut_off = (
        gang.key in session.gangs.owed
        and now >= max(gang.waiting_since, state.start_time or 0) + STUCK_SECONDS
        and any(rank.number in state.owed for rank in gang.waiting)
    )
    if not (refused or is_cut_off) or why_not_requeued(gang):
        return False
    if refused:
        state.refusal = refusal(gang, pods_of(refused)[0], now) or ""
        _avoid(session, gang, refused)
    why = state.refusal if refused else "the rest of it has no room beside its first pods"
    requeue(session, gang, events.REQUEUED, f"Back in the queue, since {why.rstrip('.')}.")
    return True


def refusal(gang: GangInfo, pod: PodInfo, now: float) -> str | None:
    """Why a pod that we sent to a host is not going to be bound."""
    assumed, constraints = (
        gang.state.assumed[pod.uid],
        pod.constraints or Constraints(PodShape(), {}),
    )
    if not (assumed.landed and pod.node):
        return None
    if gang.cache.volumes.is_binding(pod):
        is_late = now >= released_until(gang, pod)
        return f"a volume of pod {pod.name} has not been made" if is_late else None
    is_refused = constraints.refusal and not awaits_victims(gang, pod)
    if is_refused and now >= assumed.since + STUCK_SECONDS:
        return f"{constraints.scheduler_name} refuses pod {pod.name}: {constraints.refusal}"
    if not constraints.refusal and now >= assumed.since + UNSCHEDULED_SECONDS:
        return (
            f"no scheduler named {constraints.scheduler_name!r} has looked at pod {pod.name} "
            f"in {UNSCHEDULED_SECONDS:g} s"
        )
    if now >= released_until(gang, pod):
        return f"the node that was being cleared for pod {pod.name} has not come free"
    return None


def _avoid(session: Session, gang: GangInfo, refused: list[Rank]) -> None:
    """Other domains are tried at once, and those that were refused only after a back-off."""
    state, fleet, now = gang.state, session.cache.fleet, session.now
    pods = pods_of(refused)
    if any(pod.constraints and pod.constraints.refusal for pod in pods):
        tried = np.logical_or.reduce([fleet.ceiling(_as_released(gang, r)).could for r in refused])
    else:
        tried = fleet.table.present  # no scheduler looked, so no other domain would do better
    nodes = {fleet.table.names[slot] for slot in np.flatnonzero(tried).tolist()}
    nodes -= {pod.node for pod in pods_of(gang.placed) if pod.is_bound}
    still_avoided = (
        state.refused_nodes if now < state.refused_until + STUCK_SECONDS else frozenset()
    )
    state.refused_nodes = still_avoided | nodes
    back_off = _FIRST_BACK_OFF_SECONDS * 2 ** min(state.requeues, 8)
    state.refused_until = now + min(back_off, _LONGEST_BACK_OFF_SECONDS)


def _only_an_autoscaler_can_help(gang: GangInfo, now: float) -> str | None:
    fleet = gang.cache.fleet
    request = gang.request(in_rank_order(gang.placed, gang.waiting, gang.missing), now)
    counts = [(int(fleet.ceiling(shape).could.sum()), pods) for shape, pods in request.pod_sets]
    has_waited = now >= gang.state.too_large_since + NODE_ON_ITS_WAY_SECONDS
    if not (has_waited or any(not could for could, _ in counts)):
        return None
    why = shortfall(IdleSnapshot(fleet), request)
    if any(could < pods for could, pods in counts):
        return f"only an autoscaler can help, and it doesn't see gated pods. The gang {why}"
    # Under a required affinity, enough nodes that are not together would only half-start it.
    is_tied = any(constraints.affinity for constraints in gang.constraints)
    return None if is_tied else f"no level can hold the gang, which {why}"


def _as_released(gang: GangInfo, rank: Rank) -> PodShape:
    pod = rank.pod
    if pod is None or pod.constraints is None:
        return gang.shape(rank)
    assumed = gang.state.assumed[pod.uid]
    shape = with_devices(pod.constraints.shape, gang.devices(rank, pod.constraints.shape))
    if assumed.landed or assumed.assignment is None:
        return shape
    return shape.requiring(*assumed.assignment.required)


def _has_room(gang: GangInfo, rank: Rank, host: str, snapshot: Snapshot) -> bool:
    slot, pod = snapshot.fleet.table.slots.get(host), rank.pod
    if slot is None or pod is None or not snapshot.usable.item(slot):
        return False
    # Taints and labels are costly to check, so that waits for kube-scheduler's refusal.
    if pod.constraints and pod.constraints.refusal and not _could_run_on(gang, rank, host):
        return False
    amounts = snapshot.amounts
    return all(
        name in amounts and amounts[name].item(slot) >= 0 for name, _ in pod.footprint.requests
    )


def _could_run_on(gang: GangInfo, rank: Rank, host: str) -> bool:
    fleet = gang.cache.fleet
    slot = fleet.table.slots.get(host)
    return slot is not None and bool(fleet.ceiling(_as_released(gang, rank)).could[slot])
