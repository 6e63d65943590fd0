"""Why pods are at the gate."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from webhook.fit.diagnosis import described, shortfall
from webhook.fit.search import common_domain, find
from webhook.fit.snapshot import IdleSnapshot, Snapshot
from webhook.scheduler.actions.regroup import has_lost_a_pod
from webhook.scheduler.cache.pods import GangKey, State
from webhook.scheduler.deadlines import STUCK_SECONDS
from webhook.scheduler.diagnosis.model import Diagnosis, about_regrouping, stuck, waits
from webhook.scheduler.events import PROVISIONING, STUCK
from webhook.scheduler.gang import GangInfo, hosts_of, in_rank_order
from webhook.scheduler.gangs import Gangs
from webhook.scheduler.gathering import next_ranks, obstacle, whole
from webhook.scheduler.placement import Placement
from webhook.scheduler.state import Ordered
from webhook.scheduler.status import Phase, Reason
from webhook.wording import counted, some_of


def why_it_waits(gangs: Gangs, gang: GangInfo, now: float) -> Diagnosis | None:
    if not gang.waiting:
        return None
    if cause := gangs.pause(gang) or obstacle(gang):
        return waits(f"The gang is held: {cause}.")
    if ordered := gang.state.ordered:
        return _provisioning(gang, ordered)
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
    if gang.state.preempting:
        where = _kept_domain(gangs, gang) or "its room"
        return waits(f"The gang waits for preempted pods to leave {where}, which is kept for it.")
    causes = [_shortfall(placement, snapshot), *_kept_room(gangs, placement), *_in_the_way(gang)]
    why = "; ".join(causes)
    if gang.placed:
        return _not_joined(gang, placement, why, now)
    return _not_started(gang, why, now)


def _gathering(gang: GangInfo) -> Diagnosis:
    have = len(gang.waiting) + len(gang.placed)
    if not gang.wanted:
        return waits(
            "The gang's size isn't known: its workload is suspended, gone or can't be read."
        )
    if have >= gang.wanted or gang.leaving:
        return Diagnosis(Phase.WAITING, "The gang is being scaled or moved.")
    quota = gang.state.quota
    rest = f"the ResourceQuota {quota} has no room for the rest" if quota else "waits for the rest"
    return waits(f"The gang has {have} of its {gang.wanted} pods, and {rest}.")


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


def _kept_domain(gangs: Gangs, gang: GangInfo) -> str | None:
    own = [each.host for each in gangs.ledger.of(gang.key).values() if each.reason is Reason.QUEUED]
    if own and (domain := common_domain(gang.cache.fleet.layout(gang.spec.level), own)):
        depth = min(domain.depth, domain.pool.depth_of(gang.spec.level) or 0)
        return described(domain.up_to(depth))
    return None


def _kept_room(gangs: Gangs, placement: Placement) -> list[str]:
    gang, ledger = placement.gang, gangs.ledger
    if domain := _kept_domain(gangs, gang):
        return [f"{domain} is kept for it as it drains"]

    def is_of_use(reason: Reason, holders: Iterable[GangKey]) -> bool:
        slots = ledger.usage(reason, holders).slots
        if placement.bounds:
            slots = np.intersect1d(slots, placement.bounds[-1].slots)
        return bool(ledger.fleet.ceiling(placement.request.pod_sets[0].shape).could[slots].any())

    if is_of_use(Reason.QUEUED, gangs.queue.ahead_of(gang)):
        return ["some room is kept for a gang that is ahead of it"]
    others = ledger.holders(Reason.REPLACEMENT) - {gang.key, *gang.revisions}
    is_kept = is_of_use(Reason.REPLACEMENT, others)
    return ["some room is kept for pods that other gangs lack"] if is_kept else []


def _in_the_way(gang: GangInfo) -> Iterator[str]:
    if spared := gang.state.spared:
        yield f"{spared} protects the work that it would preempt"
    if blocked := gang.state.blocked:
        pods = f"{counted(blocked.pods, 'pod')} on {some_of(blocked.nodes)}"
        yield f"no room is kept for it, since it would wait behind {pods}, which " + (
            "may never end (restartPolicy Always, and no time limit)"
            if blocked.endless
            else "it has already waited for in vain"
        )


def _not_started(gang: GangInfo, why: str, now: float) -> Diagnosis:
    spec, state = gang.spec, gang.state
    if now < gang.widens_at:
        level = gang.cache.fleet.levels.name(spec.limit) or "any nodes"
        why += f"; it may widen to {level} after {spec.widen_after:g} s"
    if now < state.refused_until:
        again = f"It is tried there again in {state.refused_until - state.lost_at:.0f} s or less."
        return stuck(f"The gang {why}. On its last try, {state.refusal.rstrip('.')}. {again}")
    if _rollout_is_stalled(gang, now):
        return stuck(
            f"The rollout can't go on: its new revision {why}. No old pod goes before a new one "
            "runs. Raise maxUnavailable, or free some room."
        )
    return waits(f"The gang {why}.{_none_asked_for(gang)}")


def _provisioning(gang: GangInfo, ordered: Ordered) -> Diagnosis:
    nodes = counted(ordered.nodes, "node") if ordered.nodes else "room"
    message = f"The gang waits for {nodes}, which the autoscaler has been asked for."
    if answer := gang.cache.node_requests.get(ordered.name):
        why = f"The gang lacks {nodes}, but {answer.problem.rstrip('.')}."
        return Diagnosis(Phase.PROVISIONING, why, STUCK)
    if ordered.labels_due_at < math.inf:
        message = "The gang's nodes have come, and it waits for their topology labels."
    return Diagnosis(Phase.PROVISIONING, message, PROVISIONING)


def _none_asked_for(gang: GangInfo) -> str:
    if (settings := gang.spec.provisioning) is None or gang.placed:
        return ""
    if why := gang.state.not_ordered:
        return f" No nodes are on order: {why}."
    return (
        ""
        if gang.fits_nowhere
        else f" Nodes are asked for once it has waited for {settings.when_busy_after:g} s."
    )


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
    return stuck(message + about_regrouping(gang))
