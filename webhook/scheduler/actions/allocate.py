"""Gives free room to a gang: to all of it at its start, and later to the pods that join it."""

import math
from collections.abc import Callable, Sequence
from itertools import groupby

from webhook.capacity.layout import Domain
from webhook.fit.assignment import Assignment
from webhook.fit.diagnosis import described
from webhook.fit.snapshot import Snapshot
from webhook.scheduler import config, events
from webhook.scheduler.actions.release import (
    annotate_domain,
    announce,
    keep_for,
    release,
    topology_key,
)
from webhook.scheduler.forecast.limits import borrowed_until
from webhook.scheduler.gang.gathering import joining, least, whole
from webhook.scheduler.gang.info import GangInfo, Rank, hosts_of, in_rank_order, pods_of
from webhook.scheduler.gang.lifecycle import Released, Running, Starting, Widened
from webhook.scheduler.gang.predecessors import former_hosts, over_predecessors
from webhook.scheduler.operations import Operation, Started
from webhook.scheduler.placement import Placement
from webhook.scheduler.session import Session
from webhook.scheduler.status import Reason
from webhook.wording import counted, period

Room = Callable[[], Snapshot]  # what the gang may have, which each release makes less


def allocate(
    session: Session,
    gang: GangInfo,
    room: Room,
    *,
    only_replacements: bool = False,
    borrows: bool = False,
) -> bool:
    """Returns whether it released any pod. Replacements get back room that the gang had."""
    if gang.placed:
        return _join(session, gang, room, only_replacements=only_replacements)
    near = former_hosts(session.gangs, gang) if only_replacements else []
    if only_replacements and not near:
        return False
    everyone, needed = whole(gang), least(gang)

    def placing(ranks: Sequence[Rank], gone: Sequence[str] = ()) -> Placement:
        return Placement(gang, ranks, session.ledger, session.now, near=near, gone=gone)

    for ranks in [everyone] + [needed] * (len(needed) < len(everyone)):
        allowed, snapshot = _within_limit(session, gang, ranks, room())
        if len(allowed) < len(ranks):
            continue
        if assignment := (placement := placing(ranks)).on(snapshot):
            if near and not gang.old_pods and placement.avoided_hosts(assignment):
                assignment = elsewhere(session, gang, ranks) or assignment
            start(session, gang, ranks, assignment, borrows=borrows)
            return True
    if old := [pod.uid for pod in gang.old_pods]:
        rolled = room().without(session.cache.fleet.pods.rows_of(old))
        if (plan := placing(everyone, old).on(rolled)) and _roll(session, gang, plan, room):
            return True
    return False


def elsewhere(session: Session, gang: GangInfo, ranks: Sequence[Rank]) -> Assignment | None:
    """Room at its turn with no node that it avoids, were its own pods gone."""
    gone = [pod.uid for pod in pods_of(gang.placed)]
    room = session.gangs.snapshot(gang).without(session.cache.fleet.pods.rows_of(gone))
    placement = Placement(gang, ranks, session.ledger, session.now, gone=gone)
    found = placement.on(room)
    return found if found and not placement.avoided_hosts(found) else None


def start(
    session: Session,
    gang: GangInfo,
    ranks: Sequence[Rank],
    assignment: Assignment,
    *,
    preempts: bool = False,
    borrows: bool = False,
) -> None:
    # Pods that a quota keeps from existing get no room.
    later = [rank for rank in _on_hosts(ranks, assignment) if gang.staged and not rank.pod]
    _begin(session, gang, assignment.domain, later, borrows=borrows)
    released = release(session, gang, ranks, assignment, to_host=preempts)
    _announce_start(session, gang, released, len(later), assignment.domain, preempts=preempts)


def join(
    session: Session,
    gang: GangInfo,
    ranks: Sequence[Rank],
    assignment: Assignment,
    *,
    preempts: bool = False,
) -> None:
    released = _add(session, gang, ranks, assignment, to_host=preempts)
    _announce_join(session, gang, released, {assignment.domain})
    session.sync(gang.key)


def _within_limit(
    session: Session, gang: GangInfo, ranks: list[Rank], room: Snapshot
) -> tuple[list[Rank], Snapshot]:
    """As many of the ranks as its share's limit allows, and the room in which it does."""
    teams = session.gangs.teams
    count, nodes = teams.within_limit(gang, ranks) if teams else (len(ranks), None)
    return ranks[:count], room if nodes is None else room.only(nodes)


def _roll(session: Session, gang: GangInfo, plan: Assignment, room: Room) -> bool:
    """Into the room of the revision that it replaces, if some pod of it can go there now."""
    planned = _on_hosts(whole(gang), over_predecessors(session.gangs, gang, plan))
    for ranks in (list(run) for _, run in groupby(gang.waiting, gang.partition)):
        if found := _part_of(session, gang, ranks, planned, room()):
            _begin(session, gang, plan.domain, planned)
            released = release(session, gang, *found)
            _announce_start(session, gang, released, len(planned) - len(released), plan.domain)
            return True
    return False


def _begin(
    session: Session,
    gang: GangInfo,
    domain: Domain,
    later: Sequence[Rank],
    *,
    borrows: bool = False,
) -> None:
    """New pods in the room of old ones, after a restart or in a rollout, go on with their run."""
    now, states = session.now, session.gangs.states
    known = filter(None, map(states.get, (gang.key, *gang.revisions)))  # a revision may have gone
    earlier = [state.run for state in known if state.run]
    ends = [run.borrowed_until for run in earlier]
    ends += [borrowed_until(now, gang.spec.time_limit)] * borrows
    is_a_service = gang.owner and gang.owner.kind.endless
    has_served = is_a_service and any(isinstance(run, Running) for run in earlier)
    run = (Running if has_served else Starting)(
        queued_at=min(gang.queued_at, gang.state.lifecycle.queued_at),
        start_time=now,
        topology_key=topology_key(gang, domain),
        borrowed_until=min(ends, default=math.inf),
    )
    session.apply(gang, Released(run))
    session.ledger.update(gang.key, {})
    seconds = config.REPLACEMENT_SECONDS if gang.old_pods else config.NEXT_STAGE_SECONDS
    keep_for(session, gang, later, seconds)


def _join(session: Session, gang: GangInfo, room: Room, *, only_replacements: bool) -> bool:
    released: list[Rank] = []
    domains: set[Domain] = set()
    planned = _planned(session, gang) if gang.old_pods else []
    for ranks, in_part in joining(gang, session.now):
        if only_replacements and in_part:
            ranks = [rank for rank in ranks if rank.number in gang.state.replacing]
        if not ranks or (only_replacements and ranks[0].number not in gang.state.replacing):
            continue
        allowed, snapshot = _within_limit(session, gang, ranks, room())
        if not (ranks := allowed if in_part or len(allowed) == len(ranks) else []):
            continue
        beside = in_rank_order(gang.placed, released, planned)
        if not hosts_of(beside) and gang.waits_for_room:
            break  # its other pods got past the gate, and may land anywhere
        placement = Placement(gang, ranks, session.ledger, session.now, beside=beside)
        found = (ranks, assignment) if (assignment := placement.on(snapshot)) else None
        found = found or (_part_of(session, gang, ranks, beside, snapshot) if in_part else None)
        if found:
            released += _add(session, gang, *found)
            domains.add(found[1].domain)
    if released:
        _announce_join(session, gang, released, domains)
        session.sync(gang.key)
    return bool(released)


def _add(
    session: Session,
    gang: GangInfo,
    ranks: Sequence[Rank],
    assignment: Assignment,
    *,
    to_host: bool = False,
) -> list[Rank]:
    session.apply(gang, gang.state.turn._replace(preempting=False))
    later = [rank for rank in _on_hosts(ranks, assignment) if gang.staged and not rank.pod]
    keep_for(session, gang, later, config.NEXT_STAGE_SECONDS)
    return release(session, gang, ranks, assignment, to_host=to_host)


def _planned(session: Session, gang: GangInfo) -> list[Rank]:
    entries = session.ledger.of(gang.key).items()
    return [
        Rank(n, "", None, each.host) for n, each in entries if each.reason is Reason.REPLACEMENT
    ]


def _part_of(
    session: Session, gang: GangInfo, ranks: list[Rank], beside: Sequence[Rank], snapshot: Snapshot
) -> tuple[list[Rank], Assignment] | None:
    """As many as fit of ranks that are alike. Those whose own host has room come first."""
    everyone = Placement(gang, ranks, session.ledger, session.now, beside=beside)
    fits = everyone.allowed(snapshot).by_node(gang.shape(ranks[0]))
    most = max((int(fits[domain.slots].sum()) for domain in everyone.bounds or ()), default=0)
    if not most:
        return None
    reserved, slots = session.ledger.of(gang.key), session.cache.fleet.table.slots

    def is_away(rank: Rank) -> bool:
        host = reserved[rank.number].host if rank.number in reserved else ""
        return not (host in slots and fits[slots[host]])

    some = in_rank_order(sorted(ranks, key=is_away)[:most])
    assignment = Placement(gang, some, session.ledger, session.now, beside=beside).on(snapshot)
    return (some, assignment) if assignment else None


def _on_hosts(ranks: Sequence[Rank], assignment: Assignment) -> list[Rank]:
    return [rank._replace(host=host) for rank, host in zip(ranks, assignment.hosts, strict=True)]


def _announce_start(
    session: Session,
    gang: GangInfo,
    released: list[Rank],
    kept: int,
    domain: Domain,
    *,
    preempts: bool = False,
) -> None:
    waited = max(session.now - gang.queued_at, 0)
    message = f"Released {counted(len(released), 'pod')} into {described(domain)}"
    message += f", after {period(round(waited))}" if waited >= 1 else ""
    message += f"; room is kept for {kept} more" if kept else ""
    if (run := gang.state.run) and run.borrowed_until < math.inf:
        message += "; it borrows kept room, so it may be stopped if it overruns its time limit"
    message += "; pods of lower priority will be preempted" * preempts
    admitted_at = domain.pool.depth_of(pods_of(released)[0].spec.level) or 0
    reason = events.WIDENED if domain.depth < admitted_at else events.PLACED
    if reason == events.WIDENED and gang.why_widened:
        message += f"; it took a broader level, since {gang.why_widened}"
    told: list[Operation] = [Started(gang.key, waited), events.event(gang, reason, f"{message}.")]
    if not gang.staged and (absent := gang.wanted - len(gang.waiting)) > 0:
        message = (
            f"It was started without {absent} of its {gang.wanted} pods, which "
            f"{'was' if absent == 1 else 'were'} never created. "
            "Look for a quota, or another refusal, in its controller's Events."
        )
        told.append(events.event(gang, events.INCOMPLETE, message))
    announce(gang, released, told + annotate_domain(gang, domain))
    session.sync(gang.key)


def _announce_join(
    session: Session, gang: GangInfo, released: list[Rank], domains: set[Domain]
) -> None:
    first = min(domains, key=lambda domain: (domain.depth, domain.value))
    broader = (first.up_to(depth) for depth in range(first.depth, -1, -1))
    widest = next((b for b in broader if all(d.up_to(b.depth) == b for d in domains)), first)
    message = f"{counted(len(released), 'pod')} joined it in {described(widest)}."
    run = gang.state.run
    if run and widest.depth < (widest.pool.depth_of(run.topology_key) or 0):
        session.apply(gang, Widened(topology_key(gang, widest)))
        told = [events.event(gang, events.WIDENED, message), *annotate_domain(gang, widest)]
        announce(gang, released, told)
    elif not gang.staged:
        announce(gang, released, [events.event(gang, events.PLACED, message)])
