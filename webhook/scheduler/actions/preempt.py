"""Takes room from work of a lower priority.

A gang, or a Job of one pod, is put back in the queue whole, while the room is kept for the
preemptor. Any other pod is left to kube-scheduler, once those have gone: only it can keep that
pod's replacement from taking the room again. It doesn't preempt for devices, so we evict the pods
that hold those, when the preemptor's pods are in its queue and ahead of any replacement.
"""

from collections.abc import Iterator, Sequence
from functools import partial

from webhook.fit.assignment import Assignment
from webhook.fit.diagnosis import described
from webhook.fit.snapshot import Snapshot
from webhook.scheduler import events
from webhook.scheduler.actions.allocate import join, start
from webhook.scheduler.actions.release import announce, keep_turn
from webhook.scheduler.actions.requeue import EVICTION_SECONDS, hold, requeue
from webhook.scheduler.cache.owners import lone_job
from webhook.scheduler.cache.pods import GangKey, State
from webhook.scheduler.gang import GangInfo, Rank, hosts_of, pods_of
from webhook.scheduler.gathering import joining, least
from webhook.scheduler.occupancy import is_preempted_whole
from webhook.scheduler.operations import Event, Evict, EvictPod, Operation
from webhook.scheduler.placement import Placement
from webhook.scheduler.session import Session
from webhook.scheduler.status import Reason
from webhook.scheduler.victims import Victims, choose_victims
from webhook.workloads.reference import Reference

_LOOK_AGAIN_SECONDS = 2.0
_SUSPENSION_SECONDS = 15.0  # a Job whose pod is still there by then has been resumed by another
_LONGEST_HOLD_SECONDS = 900.0


def preempt(session: Session, gang: GangInfo, room: Snapshot) -> bool:
    """Returns whether it has released pods, or has room kept for them."""
    state, now = gang.state, session.now
    is_ending = gang.leaving or any(pod.state is State.TERMINATING for pod in gang.old_pods)
    if not (gang.may_preempt and gang.waits_for_room) or (gang.placed and is_ending):
        return False
    if now < state.next_preemption:
        return state.preempting
    before, state.spared = state.spared, ""
    for ranks in _wanted(gang, now):
        placement = Placement(gang, ranks, session.ledger, now, beside=gang.placed)
        victims = choose_victims(session.gangs, placement, room, now)
        if isinstance(victims, Victims):
            _take(session, gang, ranks, victims)
            return True
        if victims:
            state.spared, state.next_preemption = victims
    if state.preempting or state.spared != before:
        state.preempting = False
        session.sync(gang.key)
    if state.spared:
        session.timers.set(gang.key, state.next_preemption)
    return False


def could_take_cleared_devices(session: Session, gang: GangInfo) -> bool:
    """kube-scheduler keeps no device for a preemptor, so no replacement may race it."""
    preemptors = filter(None, map(session.gangs.infos.get, session.unsettled))
    return any(pod.device_claims for pod in pods_of(gang.waiting)) and any(
        other.state.assumed[pod.uid].evicts
        for other in preemptors
        if other.priority > gang.priority
        for pod in pods_of(other.unbound)
    )


def _wanted(gang: GangInfo, now: float) -> Iterator[list[Rank]]:
    if not gang.placed:
        yield least(gang)
    elif hosts_of(gang.placed):
        ranks, in_part = next(joining(gang, now), ([], False))
        yield from filter(None, [ranks, ranks[:1] if in_part and len(ranks) > 1 else []])


def _take(session: Session, gang: GangInfo, ranks: Sequence[Rank], victims: Victims) -> None:
    state, now, assignment = gang.state, session.now, victims.assignment
    whole = _gangs(session, victims.rows)
    jobs = list(_lone_jobs(session, gang, victims))
    if not (whole or jobs or victims.leaving or _awaits_a_suspension(session, victims.rows)):
        (join if gang.placed else partial(start, preempts=True))(session, gang, ranks, assignment)
        if any(shape.devices for shape, _ in assignment.request.pod_sets):
            _evict_device_holders(session, gang, ranks, victims)
        return
    entries = session.ledger.of(gang.key).values()
    until = next((each.until for each in entries if each.reason is Reason.QUEUED), now)
    if not state.preempting or until < now + EVICTION_SECONDS / 2:
        until = now + EVICTION_SECONDS
    state.preempting, state.needed_at = True, now
    state.next_preemption = now + _LOOK_AGAIN_SECONDS
    keep_turn(session, gang, ranks, assignment.hosts, until)
    session.sync(gang.key)
    for victim in whole:
        can_return = victim.owner and victim.owner.can_be_requeued
        outcome = "It goes back in the queue" if can_return else "Nothing else would make room"
        message = f"{_cause(gang, assignment)} {outcome}."
        requeue(session, victim, events.PREEMPTED, message, preemptor=gang.key)
    session.operations += jobs


def _gangs(session: Session, rows: list[int]) -> list[GangInfo]:
    cache, infos = session.cache, session.gangs.infos
    pods = filter(None, (cache.pods.get(cache.fleet.pods.uids[row]) for row in rows))
    gangs = filter(None, map(infos.get, dict.fromkeys(pod.gang for pod in pods)))
    return [gang for gang in gangs if is_preempted_whole(gang)]


def _lone_jobs(session: Session, gang: GangInfo, victims: Victims) -> Iterator[Evict]:
    """kube-scheduler's preemption would count against their backoffLimit."""
    pods = session.cache.fleet.pods
    for row in victims.rows:
        job = lone_job(pods.traits(row)) if pods.is_alone(row) else None
        if job and job.reference.uid not in session.holds:
            hold(session, job, gang, _LONGEST_HOLD_SECONDS)
            message = f"{_cause(gang, victims.assignment)} It is suspended until that has started."
            told = Event(job.namespace, job.reference, events.PREEMPTED, message, warning=True)
            yield Evict(GangKey(job.namespace, ""), (), told, job, preemptor=gang.key)


def _evict_device_holders(
    session: Session, gang: GangInfo, ranks: Sequence[Rank], victims: Victims
) -> None:
    fleet, evictions = session.cache.fleet, list[Operation]()
    for row in victims.rows:
        uid, traits, node = fleet.pods.uids[row], fleet.pods.traits(row), fleet.pods.node(row)
        if name := fleet.devices.name_of_pod(node, uid):
            victim = Reference("v1", "Pod", name, uid)
            why = _cause(gang, victims.assignment)
            evictions.append(
                EvictPod(Event(traits.namespace, victim, events.PREEMPTED, why, warning=True))
            )
    if evictions:
        for pod in pods_of(ranks):
            gang.state.assumed[pod.uid].evicts = True
        announce(gang, ranks, evictions)


def _awaits_a_suspension(session: Session, rows: list[int]) -> bool:
    owners = filter(None, (session.cache.fleet.pods.traits(row).owner for row in rows))
    holds = filter(None, (session.holds.get(owner.uid) for owner in owners))
    return any(session.now < each.since + _SUSPENSION_SECONDS for each in holds)


def _cause(gang: GangInfo, assignment: Assignment) -> str:
    return f"A gang of priority {gang.priority} needs its room in {described(assignment.domain)}."
