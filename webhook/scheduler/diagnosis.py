"""What to tell the owner of a gang. No other tenant is ever named."""

import math
from itertools import groupby
from typing import NamedTuple

from webhook.fit.diagnosis import described, shortfall
from webhook.fit.search import common_domain, find
from webhook.fit.snapshot import IdleSnapshot, Snapshot
from webhook.scheduler.actions.regroup import has_lost_a_pod
from webhook.scheduler.actions.repair import refusal
from webhook.scheduler.actions.requeue import why_not_requeued
from webhook.scheduler.cache.pods import State
from webhook.scheduler.deadlines import STUCK_SECONDS
from webhook.scheduler.events import DEGRADED, SPLIT, STUCK, WAITING
from webhook.scheduler.gang import GangInfo, hosts_of, in_rank_order, pods_of
from webhook.scheduler.gangs import Gangs
from webhook.scheduler.gathering import SETTLE_SECONDS, next_ranks, obstacle, whole
from webhook.scheduler.placement import Placement
from webhook.scheduler.status import Phase, Reason
from webhook.wording import counted


class Diagnosis(NamedTuple):
    phase: Phase
    message: str
    reason: str = ""  # of its Event, if it is worth one


def diagnose(gangs: Gangs, gang: GangInfo, now: float) -> Diagnosis:
    found = _unbound(gang, now) or _waiting(gangs, gang, now)
    if nodes := sorted({pod.node for pod in gang.unreachable}):
        return _unreachable(gang, nodes, found)
    if found is None and gang.unbound:
        message = f"{counted(len(gang.unbound), 'pod')} released, and not yet bound."
        found = Diagnosis(Phase.WAITING, message)
    found = found or _short_of_pods(gang, now) or _split(gang)
    if found and found.phase is Phase.WAITING and _is_short(gang):
        return found._replace(phase=Phase.DEGRADED)
    return found or Diagnosis(Phase.RUNNING, "")


def _is_short(gang: GangInfo) -> bool:
    return bool(gang.state.has_run and gang.placed and gang.state.owed and not gang.revisions)


def _unreachable(gang: GangInfo, nodes: list[str], other: Diagnosis | None) -> Diagnosis:
    which = (
        f"Node {nodes[0]} is" if len(nodes) == 1 else f"{len(nodes)} nodes, such as {nodes[0]}, are"
    )
    message = f"{which} not ready, with {counted(len(gang.unreachable), 'pod')} of the gang."
    if other and other.reason == STUCK:
        return Diagnosis(Phase.DEGRADED, f"{message} {other.message}", STUCK)
    return Diagnosis(Phase.DEGRADED, message + _about_regrouping(gang), DEGRADED)


def _unbound(gang: GangInfo, now: float) -> Diagnosis | None:
    for pod in (rank.pod for rank in gang.unbound if rank.pod):
        assumed, said = gang.state.assumed[pod.uid], pod.constraints and pod.constraints.refusal
        if now < assumed.since + STUCK_SECONDS:
            continue
        if assumed.error:
            return _stuck(f"Pod {pod.name} can't be released: {assumed.error}")
        if assumed.displaced and said:
            return _stuck(
                f"Pod {pod.name} has lost its host, and its domain has no other room. "
                f"The next room there is kept for it.{_about_regrouping(gang)}"
            )
        if why := refusal(gang, pod, now):
            message = f"It is released, but {why.rstrip('.')}."
            if not gang.state.has_run and (
                cause := why_not_requeued(gang) or gang.state.eviction_obstacle
            ):
                message += f" It can't be put back in the queue: {cause}."
            return _stuck(message)
        if said and not pod.node:
            message = f"Pod {pod.name} is left to kube-scheduler, which says: {said}"
            return (
                Diagnosis(Phase.WAITING, message, WAITING)
                if not gang.waits_for_room
                else _stuck(message)
            )
    return None


def _waiting(gangs: Gangs, gang: GangInfo, now: float) -> Diagnosis | None:
    if not gang.waiting:
        return None
    if cause := gangs.pause(gang) or obstacle(gang):
        return _waits(f"The gang is held: {cause}.")
    if gang.fits_nowhere:
        request = gang.request(in_rank_order(gang.placed, whole(gang)), gang.widens_at)
        why = shortfall(IdleSnapshot(gang.cache.fleet), request)
        return _stuck(
            f"No domain could hold the gang even if empty: it {why}. Add nodes, or shrink it."
        )
    if not (ranks := next_ranks(gang, now)):
        return _gathering(gang)
    if gang.placed and not hosts_of(gang.placed):
        return _waits("Some pods of the gang got past the gate, and the others wait to join them.")
    placement = Placement(gang, ranks, gangs.ledger, now, beside=gang.placed)
    snapshot = gangs.snapshot(gang)
    if placement.on(snapshot):
        return Diagnosis(Phase.WAITING, "There is room for it, and it is about to be released.")
    why = "; ".join([_shortfall(placement, snapshot), *_kept_room(gangs, gang)])
    if gang.placed:
        return _not_joined(gang, placement, why, now)
    return _not_started(gang, why, now)


def _gathering(gang: GangInfo) -> Diagnosis:
    have = len(gang.waiting) + len(gang.placed)
    if not gang.wanted:
        return _waits(
            "The gang's size isn't known: its workload is suspended, gone or can't be read."
        )
    if have >= gang.wanted or gang.leaving:
        return Diagnosis(Phase.WAITING, "The gang is being scaled or moved.")
    return _waits(f"The gang has {have} of its {gang.wanted} pods, and waits for the rest.")


def _shortfall(placement: Placement, snapshot: Snapshot) -> str:
    request, bounds = placement.request, placement.bounds
    if bounds == []:
        return "can't be placed, as the gang's nodes lack its level's label"
    allowed = placement.allowed(snapshot)
    why = shortfall(allowed, request, bounds[-1] if bounds else None)
    causes = dict.fromkeys(
        each.cause
        for each in placement.filters
        if any((snapshot.by_node(shape) > caps).any() for shape, caps in each.caps.items())
    )
    return "; ".join([why, *(f"{cause} rules out some nodes" for cause in causes)])


def _kept_room(gangs: Gangs, gang: GangInfo) -> list[str]:
    own = [each.host for each in gangs.ledger.of(gang.key).values() if each.reason is Reason.QUEUED]
    if own and (domain := common_domain(gang.cache.fleet.layout(gang.spec.level), own)):
        depth = min(domain.depth, domain.pool.depth_of(gang.spec.level) or 0)
        return [f"{described(domain.up_to(depth))} is kept for it as it drains"]
    if gangs.queue.ahead_of(gang):
        return ["some room is kept for a gang that is ahead of it"]
    others = gangs.ledger.holders(Reason.REPLACEMENT) - {gang.key, *gang.revisions}
    return ["some room is kept for pods that other gangs lack"] if others else []


def _not_started(gang: GangInfo, why: str, now: float) -> Diagnosis:
    spec, state = gang.spec, gang.state
    if now < gang.widens_at:
        level = gang.cache.fleet.levels.name(spec.limit) or "any nodes"
        why += f"; it may widen to {level} after {spec.widen_after:g} s"
    if now < state.refused_until:
        again = f"It is tried there again in {state.refused_until - state.lost_at:.0f} s or less."
        return _stuck(f"The gang {why}. On its last try, {state.refusal.rstrip('.')}. {again}")
    if _rollout_is_stalled(gang, now):
        return _stuck(
            f"The rollout can't go on: its new revision {why}. No old pod goes before a new one "
            "runs. Raise maxUnavailable, or free some room."
        )
    return _waits(f"The gang {why}.")


def _rollout_is_stalled(gang: GangInfo, now: float) -> bool:
    """Every old pod still runs, so its controller waits for the new ones."""
    owner, gangs = gang.owner, gang.cache.gangs
    if owner is None or not gang.key.revision or now < gang.waiting_since + STUCK_SECONDS:
        return False
    others = (
        pods
        for key, pods in gangs.items()
        if key[:2] == gang.key[:2] and key.revision != gang.key.revision
    )
    running = sum(pod.state is State.BOUND for pods in others for pod in pods.values())
    return running >= gang.wanted * owner.gangs > 0


def _not_joined(gang: GangInfo, placement: Placement, why: str, now: float) -> Diagnosis:
    first, fleet = placement.ranks[0], gang.cache.fleet
    subject = "the next" if gang.partition(first) is None else f"partition {gang.partition(first)}"
    message = f"{counted(len(gang.waiting), 'pod')} can't join the gang: {subject} {why}."
    is_ending = any(pod not in gang.unreachable for pod in gang.leaving)
    is_early = is_ending or now < gang.waiting_since + STUCK_SECONDS
    if first.number not in gang.state.owed:
        everyone = gang.request(in_rank_order(gang.placed, whole(gang)), gang.widens_at)
        if is_early or not placement.bounds or gang.spec.widen_after:
            return _waits(message)
        if (
            find(IdleSnapshot(fleet), everyone, placement.bounds[-1])
            or gang.partition(first) is not None
        ):
            return _waits(message)
        return _stuck(
            f"{message} That domain could never hold it all. Restart it to have it moved."
        )
    if is_early:
        return _waits(f"{message} It comes first for the next room there.")
    if gang.old_pods:
        return _stuck(
            f"The rollout can't go on. {message} Raise maxUnavailable, or free some room."
        )
    if gang.spec.regroup and not has_lost_a_pod(gang):
        return _stuck(
            f"{message} Nothing is evicted, since no pod of it is known to have been lost."
        )
    return _stuck(message + _about_regrouping(gang))


def _short_of_pods(gang: GangInfo, now: float) -> Diagnosis | None:
    state, have = gang.state, len(gang.placed)
    if gang.revisions:
        return None if gang.placed else Diagnosis(Phase.WAITING, "Another revision replaces it.")
    if not gang.placed:
        why = (
            "It is going back in the queue." if state.start_time is None else "Its pods have gone."
        )
        return Diagnosis(
            Phase.WAITING, why + " Their room is kept for new ones." * bool(state.owed)
        )
    if have >= gang.wanted or (gang.owner is None and not state.lost_at > -math.inf):
        return None
    message = f"The gang has {have} of its {gang.wanted} pods"
    message += ", and room is kept for the rest." if state.owed else "."
    if not state.has_run:
        return Diagnosis(Phase.WAITING, message)
    is_late = state.lost_at > -math.inf and now >= state.lost_at + SETTLE_SECONDS
    return Diagnosis(Phase.DEGRADED, message, DEGRADED if is_late else "")


def _split(gang: GangInfo) -> Diagnosis | None:
    """Its nodes were together until their labels changed."""
    fleet, pods = gang.cache.fleet, pods_of(gang.placed)
    if gang.spec.independent or not (pods and gang.state.topology_key):
        return None
    groups = [("The gang", gang.state.topology_key, gang.placed)]
    if partition_key := pods[0].spec.partition_level:
        partitions = groupby(gang.placed, gang.partition)
        groups += [("A partition", partition_key, list(ranks)) for _, ranks in partitions]
    for what, key, ranks in groups:
        values = sorted({fleet.label(host, key) or "none" for host in hosts_of(ranks)})
        if len(values) > 1:
            message = (
                f"{what} is no longer in one {fleet.levels.name(key)} domain, since the topology "
                f"has changed: its nodes are in {', '.join(values)}. Nothing is evicted. "
                "Restart it to have it placed together again."
            )
            return Diagnosis(Phase.RUNNING, message, SPLIT)
    return None


def _about_regrouping(gang: GangInfo) -> str:
    if not gang.spec.regroup:
        return " Nothing is evicted, since the policy says onFailure: keep."
    obstacle = gang.state.eviction_obstacle
    return f" It can't be regrouped: {obstacle}." if obstacle else ""


def _waits(message: str) -> Diagnosis:
    return Diagnosis(Phase.WAITING, message, WAITING)


def _stuck(message: str) -> Diagnosis:
    return Diagnosis(Phase.STUCK, message, STUCK)
