"""Why pods are at the gate."""

import math
from collections.abc import Iterable

import numpy as np

from webhook.fit.diagnosis import described, shortfall
from webhook.fit.search import common_domain, find
from webhook.fit.snapshot import IdleSnapshot, Snapshot
from webhook.scheduler import config
from webhook.scheduler.actions.regroup import has_lost_a_pod
from webhook.scheduler.cache.pods import GangKey, State
from webhook.scheduler.diagnosis.model import Diagnosis, about_regrouping, stuck, waits
from webhook.scheduler.diagnosis.shares import over_its_limit, standing
from webhook.scheduler.events import PROVISIONING, STUCK
from webhook.scheduler.gang.gangs import Gangs
from webhook.scheduler.gang.gathering import next_ranks, obstacle, whole
from webhook.scheduler.gang.info import GangInfo, hosts_of, in_rank_order
from webhook.scheduler.gang.state import OpenRequest
from webhook.scheduler.placement import Placement
from webhook.scheduler.quotas import too_small
from webhook.scheduler.session import Session
from webhook.scheduler.status import EvictionReason, Phase, Reason, timestamp
from webhook.wording import counted, period

_LEAVING: dict[EvictionReason | None, str] = {
    EvictionReason.MOVE: "moved pods",
    EvictionReason.RECLAIM: "borrowed work",
}


def why_it_waits(session: Session, gang: GangInfo) -> Diagnosis | None:
    gangs, now = session.gangs, session.now
    if not gang.waiting:
        return None
    if hold := gang.hold:
        message = f"Put on hold by {hold.author}{hold.why}. `closeranks resume` lifts the hold."
        return Diagnosis(Phase.WAITING, message)
    if cause := gangs.pause(gang) or obstacle(gang):
        return waits(f"The gang can't start yet: {cause}.")
    if gangs.teams and (limited := over_its_limit(gangs.teams, gang)):
        return limited
    if requested := gang.state.node_requests.open:
        return _provisioning(gang, requested)
    if gang.fits_nowhere and (
        gang.key in gangs.provisioning or not gang.spec.provisioning or gang.placed
    ):
        request = gang.request(in_rank_order(gang.placed, whole(gang)), gang.widens_at)
        why = shortfall(IdleSnapshot(gang.cache.fleet), request)
        remedy = _none_asked_for(gang) or " Add nodes, or shrink it."
        return stuck(f"No domain could hold the gang even if empty: it {why}.{remedy}")
    if not (ranks := next_ranks(gang, now)):
        return _gathering(gang)
    if gang.placed and not hosts_of(gang.placed):
        return waits("Some pods of the gang got past the gate, and the others wait to join them.")
    placement = Placement(gang, ranks, gangs.ledger, now, beside=gang.placed)
    snapshot = gangs.snapshot(gang)
    if placement.on(snapshot):
        return Diagnosis(Phase.WAITING, "There is room for it, and it is about to be released.")
    if gang.state.turn.preempting:
        where = _kept_place(gangs, gang) or "its room"
        eviction = gang.state.eviction
        who = _LEAVING.get(eviction.reason if eviction else None, "preempted pods")
        return waits(f"The gang waits for {who} to leave {where}, which is kept for it.")
    attempt = session.attempt(gang.key)
    causes = [why_no_room(placement, snapshot), *_kept_room(gangs, placement)]
    causes += filter(None, [standing(gangs.teams, gang)] if gangs.teams else [])
    causes += filter(None, [attempt.why_it_does_not_preempt, attempt.why_no_room_is_kept])
    why = "; ".join(causes)
    if gang.placed:
        return _not_joined(session, gang, placement, why)
    return _not_started(gang, why, now)


def _gathering(gang: GangInfo) -> Diagnosis:
    have = len(gang.waiting) + len(gang.placed)
    if not gang.wanted:
        return waits(
            "The gang's size isn't known: its workload is suspended, gone or can't be read."
        )
    if have >= gang.wanted or gang.leaving:
        return Diagnosis(Phase.WAITING, "The gang is being scaled or moved.")
    if gang.state.quota and (never := too_small(gang)):
        return stuck(
            f"The ResourceQuota {never.name} could never hold the gang's {gang.wanted} pods, so "
            "none of them is started. Raise the quota, or shrink the gang."
        )
    quota = gang.state.quota
    rest = f"the ResourceQuota {quota} has no room for the rest" if quota else "waits for the rest"
    return waits(f"The gang has {have} of its {gang.wanted} pods, and {rest}.")


def why_no_room(placement: Placement, snapshot: Snapshot) -> str:
    """What it lacks, and each filter that keeps it from room that is free."""
    request, bounds = placement.request, placement.bounds
    if bounds == []:
        return "can't be placed, as the gang's nodes lack the topology label of its level"
    allowed = placement.allowed(snapshot)
    why = shortfall(allowed, request, bounds[-1] if bounds else None)
    causes = dict.fromkeys(
        each.cause
        for each in placement.filters
        if any((snapshot.by_node(shape) > caps).any() for shape, caps in each.caps.items())
    )
    return "; ".join([why, *(f"{cause} rules out some nodes" for cause in causes)])


def _kept_place(gangs: Gangs, gang: GangInfo) -> str | None:
    own = {each.host for each in gangs.ledger.of(gang.key).values() if each.reason is Reason.QUEUED}
    if not (own and (domain := common_domain(gang.cache.fleet.layout(gang.spec.level), [*own]))):
        return None
    domain = domain.up_to(min(domain.depth, domain.pool.depth_of(gang.spec.level) or 0))
    return described(domain) if domain.level else f"room on {counted(len(own), 'node')}"


def _kept_room(gangs: Gangs, placement: Placement) -> list[str]:
    gang, ledger = placement.gang, gangs.ledger
    if place := _kept_place(gangs, gang):
        return [f"{place} is kept for it as it drains"]

    def is_of_use(reason: Reason, holders: Iterable[GangKey]) -> bool:
        slots = ledger.usage(reason, holders).slots
        if placement.bounds:
            slots = np.intersect1d(slots, placement.bounds[-1].slots)
        return bool(ledger.fleet.ceiling(placement.request.pod_sets[0].shape).could[slots].any())

    if is_of_use(Reason.QUEUED, gangs.queue.ahead_of(gang)):
        return ["some room is kept for a gang that is ahead of it"]
    others = ledger.holders(Reason.REPLACEMENT) - {gang.key, *gang.revisions}
    is_kept = is_of_use(Reason.REPLACEMENT, others)
    return ["some room is kept for other gangs' replacement pods"] if is_kept else []


def _not_started(gang: GangInfo, why: str, now: float) -> Diagnosis:
    spec, state = gang.spec, gang.state
    if gang.why_widened:
        why += f"; it may take any level, since {gang.why_widened}"
    elif now < gang.widens_at:
        level = gang.cache.fleet.levels.name(spec.broadest_level) or "any nodes"
        why += f"; it may widen to {level} after {period(spec.widen_after)}"
    if (refusal := state.refusal) and now < refusal.until:
        again = f"It is tried again at {timestamp(refusal.until):%H:%M:%S} UTC."
        tried = f"On its last try, {refusal.message.rstrip('.')}. {again}"
        return stuck(f"The gang {why}. {tried}" if refusal.nodes else tried)
    if _rollout_is_stuck(gang, now):
        return stuck(
            f"The rollout can't go on: its new revision {why}. No old pod goes before a new one "
            "runs. Raise maxUnavailable, or free some room."
        )
    if spec.behind_a_gang:
        return waits(f"The pod takes its turn, since a gang waits for the same nodes. It {why}.")
    return waits(f"The gang {why}.{_none_asked_for(gang)}")


def _provisioning(gang: GangInfo, request: OpenRequest) -> Diagnosis:
    nodes = counted(request.nodes, "node") if request.nodes else "room"
    message = f"The gang waits for {nodes}, which the autoscaler has been asked for."
    if answer := gang.cache.node_requests.get(request.name):
        why = f"The gang lacks {nodes}, but {answer.problem.rstrip('.')}."
        return Diagnosis(Phase.PROVISIONING, why, STUCK)
    if request.labels_due_at < math.inf:
        message = "The gang's nodes have come, and it waits for their topology labels."
    return Diagnosis(Phase.PROVISIONING, message, PROVISIONING)


def _none_asked_for(gang: GangInfo) -> str:
    if (settings := gang.spec.provisioning) is None or gang.placed:
        return ""
    if why := gang.state.node_requests.obstacle:
        return f" No nodes are requested: {why}."
    return (
        ""
        if gang.fits_nowhere
        else f" Nodes are asked for once it has waited for {period(settings.when_busy_after)}."
    )


def _rollout_is_stuck(gang: GangInfo, now: float) -> bool:
    """Every old pod still runs, so its controller waits for the new ones."""
    owner, gangs = gang.owner, gang.cache.gangs
    if owner is None or not gang.key.revision or now < gang.waiting_since + config.STUCK_SECONDS:
        return False
    others = (
        pods
        for key, pods in gangs.items()
        if key[:2] == gang.key[:2] and key.revision != gang.key.revision
    )
    running = sum(pod.state is State.BOUND for pods in others for pod in pods.values())
    return running >= gang.wanted * owner.gangs > 0


def _not_joined(session: Session, gang: GangInfo, placement: Placement, why: str) -> Diagnosis:
    first, fleet, now = placement.ranks[0], gang.cache.fleet, session.now
    subject = "the next" if gang.partition(first) is None else f"partition {gang.partition(first)}"
    message = f"{counted(len(gang.waiting), 'pod')} can't join the gang: {subject} {why}."
    if now < gang.widens_at:
        level = fleet.levels.name(gang.spec.broadest_level) or "any nodes"
        return waits(f"{message} It may widen to {level} after {period(gang.spec.widen_after)}.")
    is_ending = any(pod not in gang.unreachable for pod in gang.leaving)
    is_early = is_ending or now < gang.waiting_since + config.STUCK_SECONDS
    if first.number not in gang.state.replacing:
        everyone = gang.request(in_rank_order(gang.placed, whole(gang)), gang.widens_at)
        if is_early or not placement.bounds or gang.spec.widen_after:
            return waits(message)
        if (
            find(IdleSnapshot(fleet), everyone, placement.bounds[-1])
            or gang.partition(first) is not None
        ):
            return waits(message)
        return stuck(f"{message} That domain could never hold it all. Restart it to have it moved.")
    if is_early:
        return waits(f"{message} It comes first for the next room there.")
    if gang.old_pods:
        return stuck(f"The rollout can't go on. {message} Raise maxUnavailable, or free some room.")
    if gang.spec.regroup and not has_lost_a_pod(gang):
        return stuck(
            f"{message} Nothing is evicted, since no pod of it is known to have been lost."
        )
    return stuck(message + about_regrouping(session, gang))
