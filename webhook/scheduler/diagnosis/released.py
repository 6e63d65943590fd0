"""What is wrong with a gang whose pods are past the gate."""

import math
from itertools import groupby

from webhook.scheduler import config
from webhook.scheduler.diagnosis.model import Diagnosis, about_regrouping, stuck
from webhook.scheduler.events import DEGRADED, SPLIT, STUCK, WAITING
from webhook.scheduler.eviction.victims import why_not_requeued
from webhook.scheduler.gang.info import GangInfo, hosts_of, pods_of
from webhook.scheduler.gang.lifecycle import Running
from webhook.scheduler.gang.refusals import why_refused
from webhook.scheduler.session import Session
from webhook.scheduler.status import Phase
from webhook.wording import counted


def why_unbound(session: Session, gang: GangInfo) -> Diagnosis | None:
    now = session.now
    for pod in (rank.pod for rank in gang.unbound if rank.pod):
        assumed, said = gang.assumed[pod.uid], pod.constraints and pod.constraints.refusal
        if now < assumed.since + config.STUCK_SECONDS:
            continue
        if assumed.error:
            return stuck(f"Pod {pod.name} can't be released: {assumed.error}")
        if assumed.displaced and said:
            return stuck(
                f"Pod {pod.name} has lost its host, and its domain has no other room. "
                f"The next room there is kept for it.{about_regrouping(session, gang)}"
            )
        if why := why_refused(gang, pod, now):
            message = f"It is released, but {why.rstrip('.')}."
            cause = why_not_requeued(gang) or session.attempt(gang.key).why_it_is_not_evicted
            if cause and not isinstance(gang.state.run, Running):
                message += f" It can't be put back in the queue: {cause}."
            return stuck(message)
        if said and not pod.node:
            message = f"Pod {pod.name} is left to kube-scheduler, which says: {said}"
            return (
                Diagnosis(Phase.WAITING, message, WAITING)
                if not gang.waits_for_room
                else stuck(message)
            )
    return None


def on_dead_nodes(
    session: Session, gang: GangInfo, nodes: list[str], other: Diagnosis | None
) -> Diagnosis:
    which = (
        f"Node {nodes[0]} is" if len(nodes) == 1 else f"{len(nodes)} nodes, such as {nodes[0]}, are"
    )
    message = f"{which} not ready, with {counted(len(gang.unreachable), 'pod')} of the gang."
    if other and other.reason == STUCK:
        return Diagnosis(Phase.DEGRADED, f"{message} {other.message}", STUCK)
    return Diagnosis(Phase.DEGRADED, message + about_regrouping(session, gang), DEGRADED)


def on_unwell_nodes(gang: GangInfo) -> Diagnosis | None:
    health = gang.cache.fleet.health
    if not (nodes := health.names and sorted(health.names.intersection(hosts_of(gang.placed)))):
        return None
    which = (
        f"Node {nodes[0]} is" if len(nodes) == 1 else f"{len(nodes)} nodes, such as {nodes[0]}, are"
    )
    outcome = (
        "The gang is left running, since it is neither movable nor under onFailure: regroup. "
        "`closeranks requeue` restarts it on other nodes."
    )
    if gang.spec.regroup or gang.spec.movable:
        outcome = "If that lasts, the gang is moved as soon as there is room."
    message = f"{which} unwell ({health.cause(nodes[0])}). {outcome}"
    return Diagnosis(Phase.DEGRADED, message, DEGRADED)


def missing_pods(gang: GangInfo, now: float) -> Diagnosis | None:
    state, have = gang.state, len(gang.placed)
    if gang.revisions:
        return None if gang.placed else Diagnosis(Phase.WAITING, "Another revision replaces it.")
    if not gang.placed:
        why = "It is going back in the queue." if state.run is None else "Its pods have gone."
        return Diagnosis(
            Phase.WAITING, why + " Their room is kept for new ones." * bool(state.replacing)
        )
    if have >= gang.wanted or (gang.owner is None and not state.pods.lost_at > -math.inf):
        return None
    message = f"The gang has {have} of its {gang.wanted} pods"
    message += ", and room is kept for the rest." if state.replacing else "."
    if not isinstance(state.run, Running):
        return Diagnosis(Phase.WAITING, message)
    is_late = state.pods.lost_at > -math.inf and now >= state.pods.lost_at + config.SETTLE_SECONDS
    return Diagnosis(Phase.DEGRADED, message, DEGRADED if is_late else "")


def split(gang: GangInfo) -> Diagnosis | None:
    """Its nodes were together until their labels changed, or a replacement lost its host."""
    fleet, pods, run = gang.cache.fleet, pods_of(gang.placed), gang.state.run
    if not (pods and run and run.topology_key):
        return None
    groups = [("The gang", run.topology_key, gang.placed)]
    if partition_key := pods[0].spec.partition_level:
        partitions = groupby(gang.placed, gang.partition)
        groups += [("A partition", partition_key, list(ranks)) for _, ranks in partitions]
    for what, key, ranks in groups:
        values = sorted({fleet.label(host, key) or "none" for host in hosts_of(ranks)})
        if len(values) > 1:
            message = (
                f"{what} is no longer in one {fleet.levels.name(key)} domain: its nodes are in "
                f"{', '.join(values)}. Either the topology has changed, or another pod took the "
                "host of a replacement. Nothing is evicted. Restart the workload to have it placed "
                "together again."
            )
            return Diagnosis(Phase.RUNNING, message, SPLIT)
    return None
