"""For a gang whose start has gone wrong. kube-scheduler has the last word."""

import math
from functools import partial

import numpy as np

from webhook.capacity.resolving import with_devices
from webhook.capacity.room import eligible_nodes
from webhook.fit.diagnosis import shortfall
from webhook.fit.snapshot import IdleSnapshot, Snapshot
from webhook.scheduler import config, events
from webhook.scheduler.actions.allocate import elsewhere
from webhook.scheduler.actions.preempt import preempt
from webhook.scheduler.actions.release import leave_to_kube_scheduler
from webhook.scheduler.cache.pods import PodInfo, State
from webhook.scheduler.eviction.model import Eviction
from webhook.scheduler.eviction.victims import whole_gang, why_not_requeued
from webhook.scheduler.gang.accounting import awaits_kube_scheduler, awaits_victims
from webhook.scheduler.gang.gathering import gathered_at, obstacle, uncountable, whole
from webhook.scheduler.gang.info import GangInfo, Rank, hosts_of, in_rank_order, pods_of
from webhook.scheduler.gang.lifecycle import Requeued, Run, Starting
from webhook.scheduler.gang.native import beyond_us
from webhook.scheduler.gang.predecessors import former_hosts
from webhook.scheduler.gang.refusals import refusal_of, why_refused
from webhook.scheduler.gang.state import Refusal
from webhook.scheduler.placement import Placement
from webhook.scheduler.queue.displacing import preemptors_ahead
from webhook.scheduler.session import Session
from webhook.scheduler.status import EvictionReason, Reason
from webhook.workloads.shape import NO_LIMIT, PodShape


def rehost(session: Session, gang: GangInfo) -> None:
    """Where a released pod's host was lost or taken, the next room that it may have is its own."""
    ledger, table, changed = session.ledger, session.cache.fleet.table, False
    for rank in gang.unbound:
        entry, pod = ledger.of(gang.key).get(rank.number), rank.pod
        if pod:
            gang.assumed.await_victims(pod.uid, awaits_victims(gang, pod), session.now)
        if not (entry and pod and pod.constraints) or gang.assumed[pod.uid].awaits_victims:
            continue
        ahead, displaced = preemptors_ahead(session.gangs, gang), False
        # kube-scheduler binds it there, whatever room we keep for pods that it hasn't seen.
        as_it_sees = ledger.snapshot(ledger.holders(Reason.REPLACEMENT), ahead)
        if not _has_room(gang, rank, entry.host, as_it_sees):
            fits = session.gangs.snapshot(gang, ahead).by_node(_as_released(gang, rank))
            # The tightest, as kube-scheduler will have no choice but the room that is left.
            host = table.names[int((fits + (fits == 0) * NO_LIMIT).argmin())]
            if displaced := not fits.any():  # its own host may yet drain, if it is of any use
                host = entry.host or pod.node
                if not _could_run_on(gang, rank, host) or _is_outranked(session, gang):
                    host = ""
            if host != entry.host:
                moved = entry._replace(reason=Reason.RELEASED, host=host)
                ledger.update(gang.key, {**ledger.of(gang.key), rank.number: moved})
                changed = True
        changed |= displaced != gang.assumed[pod.uid].displaced
        gang.assumed.displace(pod.uid, displaced, session.now)
    if changed:
        session.sync(gang.key)


def _is_outranked(session: Session, gang: GangInfo) -> bool:
    """Such a gang can preempt a pod that runs, but not one that waits for a host."""
    queued = (each.gang for each in session.gangs.queue.gangs.values())
    return any(each.may_preempt and each.priority > gang.priority for each in queued)


def give_up(session: Session, gang: GangInfo) -> bool:
    """Leaves to kube-scheduler a gang that holding any longer could only harm."""
    now, why = session.now, None
    if not gang.waiting or not (gang.placed or gang.has_passed(gathered_at(gang), now)):
        return False
    has_waited = partial(gang.has_passed, gang.waiting_since + config.MOMENT_SECONDS, now)
    if cause := uncountable(gang):
        why = f"its devices can't be counted, as {cause}"
    elif cause := beyond_us(gang):
        why = cause
    elif gang.is_unmanaged and (cause := obstacle(gang)):
        why = f"nothing asks for a gang any longer, and {cause}" if has_waited() else None
    elif gang.fits_nowhere and not (obstacle(gang) or gang.key in session.gangs.provisioning):
        why = _only_an_autoscaler_can_help(gang, now)
    elif gang.placed and not hosts_of(gang.placed) and isinstance(gang.state.lifecycle, Starting):
        is_beyond_us = why_not_requeued(gang) or not gang.state.replacing
        if is_beyond_us and has_waited():
            why = "other pods of the gang got past the gate, and may be bound anywhere"
    if why:
        leave_to_kube_scheduler(session, gang, why)
    return bool(why)


def retry(session: Session, gang: GangInfo) -> bool:
    """Puts back in the queue a gang that is out, and can't become whole where it is."""
    state, run, now = gang.state, gang.state.lifecycle, session.now
    has_bound_pods = len(gang.unbound) < len(gang.placed)
    if not (isinstance(run, Run) and gang.placed) or (
        has_bound_pods and not isinstance(run, Starting)
    ):
        return False
    reasons = [(r, w) for r in gang.unbound if r.pod and (w := why_refused(gang, r.pod, now))]
    is_cut_off = (
        gang.key in session.gangs.replacing
        and isinstance(run, Starting)
        and any(rank.number in state.replacing for rank in gang.waiting)
        and gang.has_passed(max(gang.waiting_since, run.start_time) + config.STUCK_SECONDS, now)
    )
    if not (reasons or is_cut_off):
        return False
    if not reasons and (_awaits_its_own_room(session, gang) or _makes_room(session, gang)):
        return True
    why = reasons[0][1] if reasons else "the rest of it has no room beside its first pods"
    message, refused = f"Back in the queue, since {why.rstrip('.')}.", [r for r, _ in reasons]
    is_out = [not r.pod or r.pod.is_bound or gang.assumed[r.pod.uid].landed for r in gang.placed]
    if not any(is_out):
        if len(refused) < len(gang.placed):
            return False  # the other releases may yet land
        session.apply(gang, _refusal(gang, why, refused, now), Requeued(now))
        for pod in pods_of(refused):
            gang.assumed.forget(pod.uid)
        session.tell(gang, events.REQUEUED, message)
        session.sync(gang.key)
        return True
    # While its scheduler is away, no other place would be better than this one.
    is_unseen = refused and all(_is_unseen(gang, pod) for pod in pods_of(refused))
    is_away = all(map(awaits_kube_scheduler, pods_of(refused)))
    if why_not_requeued(gang) or (is_unseen and (has_bound_pods or is_away)):
        return False
    if not gang.has_passed(max(state.evict_after, run.start_time + config.STUCK_SECONDS), now):
        return False
    if refused:
        session.apply(gang, _refusal(gang, why, refused, now))
    until = now + config.EVICTION_SECONDS
    session.evict(gang, Eviction(EvictionReason.FAILED_START, message, (whole_gang(gang),), until))
    return True


def leave_failing_node(session: Session, gang: GangInfo) -> bool:
    """Puts back in the queue a gang that has yet to run, if a replacement could only go to a node
    that it avoids, and the whole gang could do without one elsewhere."""
    state, now = gang.state, session.now
    if not (isinstance(state.lifecycle, Starting) and gang.waiting and hosts_of(gang.placed)):
        return False
    if gang.revisions or why_not_requeued(gang) or not gang.has_passed(state.evict_after, now):
        return False
    joining = Placement(gang, gang.waiting, session.ledger, now, beside=gang.placed)
    if not len(joining.last_choices):
        return False
    found = joining.on(session.gangs.snapshot(gang, ahead=()), may_widen=False)
    rejecting, kept = session.cache.fleet.failures.rejecting(now), former_hosts(session.gangs, gang)
    hosts = joining.avoided_hosts(found) if found else [each for each in kept if each in rejecting]
    if not (hosts and elsewhere(session, gang, in_rank_order(gang.placed, whole(gang)))):
        return False
    message = (
        f"Back in the queue, since it could only be whole with node {hosts[-1]}, which is cordoned "
        "or has just failed pods. Another domain has room."
    )
    until = now + config.EVICTION_SECONDS
    session.evict(gang, Eviction(EvictionReason.FAILED_START, message, (whole_gang(gang),), until))
    return True


def _awaits_its_own_room(session: Session, gang: GangInfo) -> bool:
    """Which its earlier pods hold for as long as they take to end."""
    ending = (pod.uid for pod in (*gang.leaving, *gang.old_pods) if pod.state is State.TERMINATING)
    rows, now = session.cache.fleet.pods.rows_of(ending), session.now
    last_end = session.gangs.pods.ending_at(rows, now).max(initial=-math.inf).item()
    return not gang.has_passed(last_end + config.OVERDUE_SECONDS, now)


def _makes_room(session: Session, gang: GangInfo) -> bool:
    """A rank that may preempt does so before its gang is given up."""
    preempt(session, gang)
    has_tried = gang.has_passed(session.attempt(gang.key).preempt_again_at, session.now)
    return gang.state.turn.preempting or not has_tried or session.gangs.infos[gang.key] is not gang


def _is_unseen(gang: GangInfo, pod: PodInfo) -> bool:
    is_refused = pod.constraints and pod.constraints.refusal
    return gang.assumed[pod.uid].landed and not (is_refused or gang.cache.volumes.is_binding(pod))


def _refusal(gang: GangInfo, why: str, refused: list[Rank], now: float) -> Refusal:
    fleet, pods, nodes = gang.cache.fleet, pods_of(refused), set[str]()
    if any(pod.constraints and pod.constraints.refusal for pod in pods):
        tried = np.logical_or.reduce([fleet.ceiling(_as_released(gang, r)).could for r in refused])
        nodes = {fleet.table.names[slot] for slot in np.flatnonzero(tried).tolist()}
        nodes -= {pod.node for pod in pods_of(gang.placed) if pod.is_bound}
        nodes = nodes or {pod.node for pod in pods}
    # We can see why a pod that has lost its host is refused. A release is tried as a dry run.
    assumed = [gang.assumed[pod.uid] for pod in pods]
    is_explained = all(each.displaced or not each.landed for each in assumed)
    is_explained &= not any(_could_have_preempted(gang, rank) for rank in refused)
    return refusal_of(gang, why, nodes, is_explained=is_explained, now=now)


def _could_have_preempted(gang: GangInfo, rank: Rank) -> bool:
    """If only a lower priority holds its host, kube-scheduler has another reason to refuse it."""
    fleet, pod = gang.cache.fleet, rank.pod
    slot = fleet.table.slots.get(pod.node) if pod else None
    if not (pod and gang.may_preempt and gang.assumed[pod.uid].displaced) or slot is None:
        return False
    now, shape = Snapshot(fleet), _as_released(gang, rank)
    relieved = now.without(fleet.pods.below(gang.priority))
    # It doesn't preempt for devices.
    return not shape.devices and bool(relieved.by_node(shape)[slot] > now.by_node(shape)[slot])


def _has_lasted(gang: GangInfo, now: float) -> bool:
    """Nodes that could hold it lose their devices for a moment when a plugin or a driver restarts.
    Leaving it to kube-scheduler can't be taken back."""
    return gang.has_passed(gang.state.fit.too_large_since + config.NODE_RETURN_SECONDS, now)


def _only_an_autoscaler_can_help(gang: GangInfo, now: float) -> str | None:
    fleet = gang.cache.fleet
    request = gang.request(in_rank_order(gang.placed, gang.waiting, gang.missing), now)
    counts = [(int(fleet.ceiling(shape).could.sum()), pods) for shape, pods in request.pod_sets]
    has_no_node = any(not eligible_nodes(fleet.table, s).any() for s, _ in request.pod_sets)
    if not ((has_no_node and not gang.state.fit.pods) or _has_lasted(gang, now)):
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
    assumed = gang.assumed[pod.uid]
    shape = with_devices(pod.constraints.shape, gang.devices(rank, pod.constraints.shape))
    if assumed.landed or assumed.assignment is None:
        return shape
    return shape.requiring(*assumed.assignment.required)


def _has_room(gang: GangInfo, rank: Rank, host: str, snapshot: Snapshot) -> bool:
    slot, pod = snapshot.fleet.table.slots.get(host), rank.pod
    if slot is None or pod is None or not snapshot.usable_despite_cordon.item(slot):
        return False
    if not (
        snapshot.usable.item(slot)
        or snapshot.fleet.ceiling(_as_released(gang, rank)).tolerates_cordon
    ):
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
