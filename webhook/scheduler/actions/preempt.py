"""Takes room from work of a lower priority, from teams that have borrowed it, or from work that has
overrun in kept room.

The gang's pods stay at the gate while its victims end, nominated for their hosts. What closeranks
may not stop is left to kube-scheduler's own preemption, once the other victims have gone.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from webhook import keys
from webhook.capacity.arrays import Ids, Mask
from webhook.capacity.records import RESIDENT
from webhook.fit.assignment import Assignment
from webhook.fit.diagnosis import described
from webhook.fit.snapshot import Snapshot
from webhook.scheduler import config
from webhook.scheduler.actions.allocate import join, start
from webhook.scheduler.actions.release import keep_turn
from webhook.scheduler.cache.pods import GangKey, State
from webhook.scheduler.eviction import victims
from webhook.scheduler.eviction.choice import Choice, Protected, among, of_others
from webhook.scheduler.eviction.model import Eviction
from webhook.scheduler.forecast.occupancy import Occupancy
from webhook.scheduler.gang.gathering import joining, least
from webhook.scheduler.gang.info import GangInfo, Rank, hosts_of
from webhook.scheduler.gang.lifecycle import BorrowingEnded
from webhook.scheduler.gang.predecessors import former_hosts, open_to, rearranged
from webhook.scheduler.gang.refusals import still_stands
from webhook.scheduler.placement import Placement
from webhook.scheduler.queue.displacing import Displacement, displacements, preemptors_ahead
from webhook.scheduler.session import Session
from webhook.scheduler.status import EvictionReason, Reason

_Chooser = Callable[[Placement, Snapshot], Choice | Protected | None]


def preempt(session: Session, gang: GangInfo) -> None:
    if gang.is_unmanaged or not (gang.waits_for_room or session.gangs.teams):
        return
    if gang.state.turn.preempting and _waits_for_its_victims(session, gang):
        return
    attempt, now = session.attempt(gang.key), session.now
    if not gang.has_passed(attempt.preempt_again_at, now):
        return
    before, attempt.why_it_does_not_preempt = attempt.why_it_does_not_preempt, ""
    for each in () if gang.key in session.gangs.moves else displacements(session.gangs, gang):
        if still_stands(gang):
            attempt.why_it_does_not_preempt = "it can't preempt, since its last start was refused"
        elif _take_room(session, gang, each):
            return
    if gang.state.turn.preempting:
        session.gangs.give_back_kept_room(gang.key)
        session.sync(gang.key)
    elif attempt.why_it_does_not_preempt != before:
        session.synced[gang.key] = None


def preempt_after_rejection(session: Session, gang: GangInfo) -> bool:
    """A gang whose pod a kubelet has just rejected would only fail again on such a node, so it
    preempts on another though that one is free. Returns whether it does."""
    gangs, now = session.gangs, session.now
    if gang.is_unmanaged or not gang.was_just_rejected(now) or gang.key in gangs.moves:
        return False
    if (sound := _sound_nodes(session)) is None or still_stands(gang):
        return False
    room = gangs.snapshot(gang).only(sound)
    for ranks in _wanted(gang, now):
        if Placement(gang, ranks, session.ledger, now, beside=gang.placed).widened().fits(room):
            return False
    if gang.state.turn.preempting and _waits_for_its_victims(session, gang):
        return True
    if not gang.has_passed(session.attempt(gang.key).preempt_again_at, now):
        return gang.state.turn.preempting
    for each in displacements(gangs, gang):
        if _take_room(session, gang, each, only=sound):
            return gang.state.turn.preempting or gangs.infos[gang.key] is not gang
    return False


def end_overruns(session: Session) -> Iterator[None]:
    """Work that has overrun is stopped only when a gang that it passed can start in its room."""
    if not session.overrunning:
        return
    gangs = session.gangs
    lenders = sorted(
        filter(None, map(gangs.infos.get, session.ledger.holders(Reason.QUEUED))),
        key=gangs.queue.key,
    )
    borrowers: dict[GangKey, list[str]] = {}
    for borrower in [gangs.infos[key] for key in session.overrunning]:
        run = borrower.state.run
        passed = [each for each in lenders if run and each.queued_at <= run.start_time]
        for lender in passed:
            borrowers.setdefault(lender.key, []).extend(gangs.cache.gangs.get(borrower.key, ()))
        if run and run.start_time < gangs.queue.oldest_queued_at:
            session.apply(borrower, BorrowingEnded())
            session.sync_later(borrower.key)
    for key, uids in borrowers.items():
        yield
        gang = gangs.infos.get(key)
        if gang and key in gangs.queue.gangs and not gang.state.turn.preempting:
            with session.guarding(key):
                if session.may_evict_for(gang) and not still_stands(gang):
                    rows = of_others(gang, session.cache.fleet.pods.rows_of(uids))
                    _take_room(session, gang, Displacement(EvictionReason.OVERRUN, rows))


def _waits_for_its_victims(session: Session, gang: GangInfo) -> bool:
    """Whether the room that is kept for it comes free with no more being stopped."""
    entries, teams = session.ledger.of(gang.key), session.gangs.teams
    if teams and teams.waits_for_pods_to_end(gang):
        return not gang.has_passed(session.now + config.OVERDUE_SECONDS, session.now)
    ranks = [
        rank
        for rank in next(_wanted(gang, session.now), [])
        if rank.number in entries and entries[rank.number].reason is Reason.QUEUED
    ]
    hosts = nodes_named(session, [entries[rank.number].host for rank in ranks])
    pods = occupancy(session, gang, np.zeros(0, int), [])
    leaving = pods.rows[hosts[pods.usage.slots]]
    if not (ranks and len(leaving)):
        return False
    table = session.cache.fleet.pods
    gone = [table.uids[row] for row in pods.rows.tolist()]
    placement = Placement(gang, ranks, session.ledger, session.now, beside=gang.placed, gone=gone)
    room = session.gangs.snapshot(gang, _ahead_of(session, gang))
    assignment = placement.on(room.without(leaving).only(hosts))
    if assignment is None:
        return False
    if _must_race(session, gang, assignment, leaving.tolist()):
        _release(session, gang, ranks, assignment)
    else:
        gang.has_passed(pods.ends.min().item() + config.OVERDUE_SECONDS, session.now)
    return True


def _take_room(
    session: Session, gang: GangInfo, displacement: Displacement, only: Mask | None = None
) -> bool:
    """Returns whether it has room, or will have. For `only` some nodes, it widens at once."""
    reason, rows, overriding, open_nodes, choose = displacement
    now, attempt, table = session.now, session.attempt(gang.key), session.cache.fleet.pods
    own = [pod for pod in (*gang.leaving, *gang.old_pods) if pod.state is State.TERMINATING]
    ahead = _ahead_of(session, gang)
    room = session.gangs.snapshot(gang, ahead, overriding, open_nodes)
    own_room = session.gangs.snapshot(gang, ahead).without(table.rows_of(pod.uid for pod in own))
    if only is not None:
        room, own_room = room.only(only), own_room.only(only)
    pods = occupancy(session, gang, rows, overriding)
    wanted, near = list(_wanted(gang, now)), list[str]()
    if _rolls_in_its_own_room(session, gang):
        # Each new pod that is ready lets an old one go, so only its next pods lack room.
        patience = config.NEXT_STAGE_SECONDS if gang.placed else config.STUCK_SECONDS
        is_stuck = gang.has_passed(gang.state.pods.newest_at + patience, now)
        if own or not (is_stuck or _without_predecessor(gang) > 0):
            return False
        wanted = [gang.waiting[: max(_without_predecessor(gang), 1)]]
        near = former_hosts(session.gangs, gang)
    for ranks in wanted:
        gone = [pod.uid for pod in own]
        placement = Placement(
            gang, ranks, session.ledger, now, beside=gang.placed, near=near, gone=gone
        )
        placement = placement if only is None else placement.widened()
        if placement.fits(own_room):
            return True  # its room is free, or will be once its own pods have ended
        if gang.placed and own:
            return False
        allowed = np.isin(pods.rows, rows)
        protected = among(pods, session.evictions.denied(now), placement)
        if reason is EvictionReason.PREEMPTION:
            allowed &= pods.priorities < gang.priority
        if has_claims := any(shape.devices for shape, _ in placement.request.pod_sets):
            allowed &= ~_only_kube_scheduler_may_preempt(session, pods)
        free = room.without(table.rows_of(gone))
        last_resort = reason is EvictionReason.PREEMPTION and not has_claims
        choose_for = partial(
            choose,
            pods=pods,
            allowed=allowed,
            protected=protected,
            last_resort=last_resort,
            now=now,
        )
        choice = _cheapest(session, placement, free, choose_for)
        if isinstance(choice, Choice):
            plan = choice
            if reason is EvictionReason.PREEMPTION and not all(rank.pod for rank in ranks):
                first = _for_its_first_pods(session, placement, free, plan, choose_for)
                choice = first if isinstance(first, Choice) else plan
            _take(session, gang, ranks, reason, choice, overriding, in_all=plan.taken)
            return True
        is_rollout = gang.old_pods and not (gang.placed or near)
        if is_rollout and choice is None and reason is EvictionReason.PREEMPTION:
            choice = _beside_old_pods(session, placement, free, choose_for)
            if isinstance(choice, Choice):
                _take(session, gang, ranks, reason, choice, overriding)
                return True
        if isinstance(choice, Protected):
            attempt.why_it_does_not_preempt = f"{choice.by} protects the work in its way"
            gang.has_passed(choice.until, now)
    return False


def _cheapest(
    session: Session, placement: Placement, room: Snapshot, choose_for: _Chooser
) -> Choice | Protected | None:
    """A plan that has begun is kept to, unless another needs fewer new victims."""
    hosts = _kept_nodes(session, placement.gang)
    begun = None if hosts is None else choose_for(placement, room.only(hosts))
    if isinstance(begun, Choice) and not begun.taken:
        return begun
    choice = None
    for nodes in (_sound_nodes(session), room.usable):
        if nodes is not None and not isinstance(choice, Choice):
            choice = choose_for(placement, room.only(nodes))
    if not isinstance(begun, Choice):
        return choice
    if isinstance(choice, Choice) and len(choice.taken + choice.protected) < len(begun.taken):
        return choice
    return begun


def _for_its_first_pods(
    session: Session, placement: Placement, room: Snapshot, plan: Choice, choose_for: _Chooser
) -> Choice | Protected | None:
    """Only a pod can be nominated, and Pending pods would take any other room as it came free. So
    a gang whose pods come in stages preempts for each when it comes, on a host of the plan."""
    gang, ranks = placement.gang, [rank for rank in placement.ranks if rank.pod]
    teams = session.gangs.teams
    if teams and teams.within_limit(gang, placement.ranks)[0] < len(placement.ranks):
        return plan  # its start counts all its pods against its share's limit
    first = Placement(gang, ranks, session.ledger, session.now, beside=gang.placed)
    own = [host for r, host in zip(placement.ranks, plan.assignment.hosts, strict=True) if r.pod]
    choice = None
    for hosts in (open_to(gang, placement.ranks, plan.assignment), own):
        found = first.on(there := room.only(nodes_named(session, hosts)))
        choice = Choice(found, [], [], []) if found else choose_for(first, there)
        if not isinstance(choice, Choice):
            break
        chosen = {r.number: host for r, host in zip(ranks, choice.assignment.hosts, strict=True)}
        if whole := rearranged(gang, placement.ranks, plan.assignment, chosen):
            return choice._replace(assignment=whole)
    return choice if isinstance(choice, Protected) else None


def _beside_old_pods(
    session: Session, placement: Placement, room: Snapshot, choose_for: _Chooser
) -> Choice | Protected | None:
    """For a revision that needs both its old pods' room and more. They go only once its first pods
    run, so it preempts for those."""
    old = [pod.uid for pod in placement.gang.old_pods]
    rolled = room.without(session.cache.fleet.pods.rows_of(old))
    if not isinstance(plan := choose_for(placement.without(old), rolled), Choice):
        return plan
    return _for_its_first_pods(session, placement, room, plan, choose_for)


def _without_predecessor(gang: GangInfo) -> int:
    """How many of its pods will find no old pod's room to take over."""
    return gang.wanted - len(gang.placed) - sum(pod.is_bound for pod in gang.old_pods)


def _rolls_in_its_own_room(session: Session, gang: GangInfo) -> bool:
    old = [pod.uid for pod in gang.old_pods if pod.is_bound]
    if not old or gang.placed:
        return bool(old)
    if gang.key in session.gangs.replacing and _without_predecessor(gang) <= len(gang.waiting):
        return True  # it asks for no more than it had, though some of that may have been taken
    gangs, near = session.gangs, former_hosts(session.gangs, gang)
    placement = Placement(gang, least(gang), session.ledger, session.now, near=near, gone=old)
    return placement.fits(gangs.snapshot(gang).without(session.cache.fleet.pods.rows_of(old)))


def _take(
    session: Session,
    gang: GangInfo,
    ranks: Sequence[Rank],
    reason: EvictionReason,
    choice: Choice,
    overriding: Sequence[GangKey],
    in_all: Sequence[int] = (),
) -> None:
    """`in_all` are the pods that must have gone once its last pod has come."""
    now, assignment, gangs = session.now, choice.assignment, session.gangs
    # Stopping work for a scheduler that may not exist would gain nothing.
    can_bind = all(gang.cache.has_scheduler(each.scheduler_name) for each in gang.constraints)
    ours, others = victims.of_rows(gangs, choice.taken) if can_bind else ([], choice.taken)
    if others and reason is not EvictionReason.PREEMPTION:
        return
    for key in overriding:
        session.ledger.drop(key, Reason.REPLACEMENT, on=assignment.hosts)
        session.synced[key] = None
    if not ours and (not choice.leaving or _must_race(session, gang, assignment, choice.leaving)):
        preempts = bool(others or choice.protected or choice.leaving)
        _release(session, gang, ranks, assignment, preempts=preempts)
        return
    session.apply(gang, gang.state.turn._replace(needed_at=now, preempting=True))
    keep_turn(session, gang, ranks, assignment.hosts, now + config.EVICTION_SECONDS)
    session.attempt(gang.key).preempt_again_at = now + config.PREEMPT_AGAIN_SECONDS
    gang.has_passed(now + config.PREEMPT_AGAIN_SECONDS, now)
    if not ours:
        session.sync(gang.key)
        return
    where = described(assignment.domain)
    message = f"A gang of priority {gang.priority} needs this workload's room in {where}."
    if reason is EvictionReason.RECLAIM:
        message = f"It ran on borrowed room in {where}, which a team within its share needs back."
    if reason is EvictionReason.OVERRUN:
        message = (
            f"It has overrun its time limit in {where}, in room that is kept for another gang. "
            f"Raise {keys.TIME_LIMIT} if it needs longer."
        )
    # A nomination keeps neither devices, nor room for pods that don't exist yet.
    keeps_suspended = _has_claims(assignment) or not all(rank.pod for rank in ranks)
    until = now + config.EVICTION_SECONDS
    later = () if in_all == choice.taken else tuple(victims.of_rows(gangs, in_all)[0])
    session.evict(gang, Eviction(reason, message, tuple(ours), until, keeps_suspended, later))


def _release(
    session: Session,
    gang: GangInfo,
    ranks: Sequence[Rank],
    assignment: Assignment,
    *,
    preempts: bool = True,
) -> None:
    (join if gang.placed else start)(session, gang, ranks, assignment, preempts=preempts)


def _ahead_of(session: Session, gang: GangInfo) -> list[GangKey]:
    had_room = gang.placed and all(rank.number in gang.state.replacing for rank in gang.waiting)
    return preemptors_ahead(session.gangs, gang) if had_room else session.gangs.queue.ahead_of(gang)


def _wanted(gang: GangInfo, now: float) -> Iterator[list[Rank]]:
    if not gang.placed:
        yield least(gang)
    elif hosts_of(gang.placed):
        ranks, in_part = next(joining(gang, now), ([], False))
        yield from filter(None, [ranks, ranks[:1] if in_part and len(ranks) > 1 else []])


def occupancy(
    session: Session, gang: GangInfo, rows: Ids, overriding: Sequence[GangKey]
) -> Occupancy:
    """These pods, and all that are ending and whose room no successor takes over."""
    ledger, table = session.ledger, session.cache.fleet.pods
    spoken_for = ledger.predecessors(ledger.holders(Reason.REPLACEMENT) - set(overriding))
    leaving = session.gangs.pods.leaving(table.below(RESIDENT), session.now)
    is_among = np.zeros(len(table.slots), bool)
    is_among[rows] = is_among[of_others(gang, leaving)] = True
    is_among[spoken_for] = False
    return Occupancy(table, session.gangs.pods, np.flatnonzero(is_among), session.now)


def _only_kube_scheduler_may_preempt(session: Session, pods: Occupancy) -> Mask:
    """It doesn't preempt for devices, so the holders that we may not stop keep theirs."""
    holders = pods.rows[pods.usage.has_devices].tolist()
    return np.isin(pods.rows, victims.of_rows(session.gangs, holders)[1])


def _kept_nodes(session: Session, gang: GangInfo) -> Mask | None:
    entries = session.ledger.of(gang.key).values() if gang.state.turn.preempting else ()
    hosts = [each.host for each in entries if each.reason is Reason.QUEUED]
    return nodes_named(session, hosts) if hosts else None


def _sound_nodes(session: Session) -> Mask | None:
    """Those whose kubelet has rejected no pod of late. None if that is all of them."""
    rejecting = session.cache.fleet.failures.rejecting(session.now)
    return ~nodes_named(session, rejecting) if rejecting else None


def nodes_named(session: Session, hosts: list[str]) -> Mask:
    table = session.cache.fleet.table
    nodes = np.zeros(table.capacity, bool)
    nodes[[table.slots[host] for host in hosts if host in table.slots]] = True
    return nodes


def _must_race(session: Session, gang: GangInfo, plan: Assignment, leaving: list[int]) -> bool:
    """A nomination keeps no device, so its pods must be in kube-scheduler's queue in time."""
    are_ending = all(map(session.cache.fleet.pods.is_ending, leaving))
    return _has_claims(plan) and gang.state.eviction is not None and are_ending


def _has_claims(assignment: Assignment) -> bool:
    return any(shape.devices for shape, _ in assignment.request.pod_sets)
