"""Clears a domain for a gang by restarting movable work elsewhere, and sees that work to its place.

The room is taken as in a preemption: the gang's pods stay at the gate, nominated for their hosts.
"""

import math
import sys
from collections.abc import Iterator
from functools import partial

import numpy as np

from webhook.capacity.arrays import Ids, Mask
from webhook.capacity.records import RESIDENT
from webhook.fit.assignment import Assignment
from webhook.fit.diagnosis import described
from webhook.fit.gang_spec import ANYWHERE
from webhook.fit.movable import controller_digest
from webhook.fit.snapshot import Snapshot
from webhook.scheduler import config
from webhook.scheduler.actions.allocate import allocate
from webhook.scheduler.actions.preempt import nodes_named, occupancy
from webhook.scheduler.actions.release import keep_turn
from webhook.scheduler.eviction.choice import Choice, Protected, among, choose, of_others
from webhook.scheduler.eviction.model import Eviction, Victim
from webhook.scheduler.forecast.occupancy import Occupancy
from webhook.scheduler.gang.gathering import next_ranks
from webhook.scheduler.gang.info import GangInfo, pods_of
from webhook.scheduler.gang.refusals import still_stands
from webhook.scheduler.moves.places import Moves, NoPlace, find_places
from webhook.scheduler.placement import Placement
from webhook.scheduler.queue.order import EquivalenceClass
from webhook.scheduler.session import Session
from webhook.scheduler.status import EvictionReason

_MOST_PODS = 64  # in all the moves that are under way
_MOST_CHOICES = 6  # each is a search of the fleet
_MOST_FAILURES = 4  # in one cycle


class Mover:
    """For one cycle."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._failures = 0
        self._emptied: dict[Snapshot, Snapshot] = {}

    def largest(self, snapshot: Snapshot, alike: EquivalenceClass) -> int:
        """No gang of that class with more pods can gain. A move frees no accelerator."""
        if not self._session.cache.movable or alike.tree == ANYWHERE:
            return 0
        amounts, requests = snapshot.amounts, alike.shape.requests
        free = (amounts[r].clip(0)[snapshot.usable].sum() // n for r, n in requests if r in amounts)
        if (most := int(min(free, default=sys.maxsize))) == 0:
            return 0
        if snapshot not in self._emptied:
            self._emptied[snapshot] = snapshot.without(self._session.gangs.movable.rows())
        return min(most, alike.largest(self._emptied[snapshot]))

    def move_for(self, gang: GangInfo) -> bool:
        """Returns whether it has begun a move."""
        session, state = self._session, gang.state
        if not session.cache.movable or gang.spec.single or not gang.waits_for_room:
            return False
        has_room_coming = state.turn.preempting or gang.leaving or gang.old_pods
        if has_room_coming or state.eviction or self._failures == _MOST_FAILURES:
            return False
        attempt, fleet = session.attempt(gang.key), session.cache.fleet
        if not session.may_evict_for(gang):
            return False
        room = fleet.pods.generation, fleet.table.version, session.ledger.version
        basis = room, session.gangs.movable.version, len(session.gangs.moves), state.pods.newest_at
        if attempt.no_move_on != basis or gang.has_passed(attempt.move_again_at, session.now):
            attempt.no_move_on, attempt.move_again_at = basis, math.inf
            if _move_for(session, gang):
                attempt.no_move_on = None
                return True
        self._failures += 1
        return False


def follow_moves(session: Session) -> Iterator[None]:
    """A victim comes before the queue for its place, which is given back once it has any."""
    gangs = session.gangs
    for key in list(gangs.moves):
        with session.guarding(key):
            if (eviction := gangs.moves.get(key)) and (gang := gangs.infos.get(key)):
                for number, victim in enumerate(eviction.victims):
                    if victim.places and _takes_its_place(session, victim):
                        before, after = eviction.victims[:number], eviction.victims[number + 1 :]
                        eviction = eviction._replace(victims=(*before, victim.arrived(), *after))
                        session.apply(gang, eviction)
                session.follow_eviction(gang)
        yield


def _takes_its_place(session: Session, victim: Victim) -> bool:
    """For a victim whose new pods are gated. If its place has been lost, it takes its turn."""
    gangs, hosts = session.gangs, nodes_named(session, [each.host for each in victim.places])

    def room(gang: GangInfo) -> Snapshot:
        own = gangs.ledger.usage_of(victim.places)
        return gangs.snapshot(gang, ahead=()).freeing(own).only(hosts)

    for gang in filter(None, map(gangs.infos.get, list(gangs.of_workload(victim.workload)))):
        pods = pods_of(gang.placed or gang.waiting)
        if not pods or any(pod.uid in victim.pods for pod in pods):
            continue
        if gang.owner and gang.placed:
            return True
        is_its_own = controller_digest(gang.key.namespace, victim.workload) in victim.controllers
        if (gang.owner or is_its_own) and gang.key in gangs.queue.gangs:
            ending = session.cache.fleet.pods.rows_of(victim.pods)
            is_its_own_room = hosts[session.cache.fleet.pods.slots[ending]].any()
            return allocate(session, gang, partial(room, gang)) or not is_its_own_room
    return False


def awaits_its_place(session: Session, gang: GangInfo) -> bool:
    """Its old pods are still ending there, so it has no use for anyone else's room."""
    victims = (each for move in session.gangs.moves.values() for each in move.victims)
    return bool(gang.owner) and any(v.places and v.workload == gang.workload.uid for v in victims)


def _move_for(session: Session, gang: GangInfo) -> bool:
    if (found := worthwhile_move(session, gang)) is None:
        return False
    (assignment, moves), now = found, session.now
    ranks = next_ranks(gang, now)
    until = now + moves.seconds + config.EVICTION_SECONDS
    session.apply(gang, gang.state.turn._replace(needed_at=now, preempting=True))
    keep_turn(session, gang, ranks, assignment.hosts, until)
    message = f"A waiting gang needs this workload's room in {described(assignment.domain)}."
    session.evict(gang, Eviction(EvictionReason.MOVE, message, moves.victims, until))
    return True


def worthwhile_move(session: Session, gang: GangInfo) -> tuple[Assignment, Moves] | None:
    """The cheapest, if it may begin now and the gang would not start as soon without it."""
    gangs, now = session.gangs, session.now
    rows = of_others(gang, gangs.movable.rows(gang.priority))
    can_bind = all(gang.cache.has_scheduler(each.scheduler_name) for each in gang.constraints)
    if not (len(rows) and can_bind) or still_stands(gang) or len(gangs.moves) >= config.MOST_MOVES:
        return None
    placement = Placement(gang, next_ranks(gang, now), session.ledger, now, beside=gang.placed)
    room = gangs.snapshot(gang)
    if placement.fits(room) or not (found := cheapest_move(session, placement, room, rows)):
        return None
    moves = found[1]
    under_way = sum(len(each.pods) for each in gangs.moves.values())
    if under_way and under_way + sum(len(each.pods) for each in moves.victims) > _MOST_PODS:
        return None
    soon = now + moves.seconds + config.LEAST_GAIN_SECONDS
    return None if _fits_by(session, placement, room, soon) else found


def cheapest_move(
    session: Session, placement: Placement, room: Snapshot, rows: Ids
) -> tuple[Assignment, Moves] | None:
    """Victims are chosen as if they all had places, and again without one that has none."""
    gang, gangs, now = placement.gang, session.gangs, session.now
    pods = occupancy(session, gang, rows, [])
    allowed = np.isin(pods.rows, rows) & (pods.priorities <= gang.priority)
    allowed &= _is_smaller(pods, placement) & ~_has_no_room(pods, room)
    pods.protected_until[allowed] = gangs.movable.protected_until(pods.rows[allowed], now)
    protected = among(pods, session.evictions.unmovable(now), placement)
    for _ in range(_MOST_CHOICES):
        choice = choose(placement, room, pods, allowed, protected, last_resort=False, now=now)
        if isinstance(choice, Protected):
            session.attempt(gang.key).move_again_at = choice.until
            gang.has_passed(choice.until, now)
        if not (isinstance(choice, Choice) and choice.taken):
            return None
        hosts = nodes_named(session, choice.assignment.hosts)
        found = find_places(gangs, np.array(choice.taken), room, hosts, now)
        if not isinstance(found, NoPlace):
            return choice.assignment, found
        is_stranded = np.isin(pods.rows, found.rows)
        has_no_room = _has_no_room(pods, found.room) & ~np.isin(pods.rows, found.placed)
        # If it is only a matter of size, no other of that size would do better.
        allowed &= ~(is_stranded | (has_no_room & has_no_room[is_stranded].any()))
    return None


def _is_smaller(pods: Occupancy, placement: Placement) -> Mask:
    """So that two gangs never take turns to move each other."""
    needed = sum(shape.accelerators * count for shape, count in placement.request.pod_sets)
    needed += sum(placement.gang.footprint(rank).accelerators for rank in placement.gang.placed)
    is_smaller: Mask = np.bincount(pods.groups, pods.usage.accelerators)[pods.groups] < needed
    return is_smaller


def _has_no_room(pods: Occupancy, room: Snapshot) -> Mask:
    """The victims with a pod that asks for more of some resource than any node has free."""
    most = {r: free[room.usable].max(initial=0) for r, free in room.amounts.items()}
    usage = pods.usage
    too_large = [any(n > most.get(r, n) for r, n in each.requests) for each in usage.footprints]
    return np.isin(pods.groups, pods.groups[np.array(too_large, bool)[usage.which]])


def _fits_by(session: Session, placement: Placement, room: Snapshot, moment: float) -> bool:
    """By the time limits, with nothing moved."""
    gang, table = placement.gang, session.cache.fleet.pods
    pods = Occupancy(table, session.gangs.pods, of_others(gang, table.below(RESIDENT)), session.now)
    is_ending = pods.ends <= moment
    if not (is_ending.any() and placement.fits(room.freeing(pods.usage.among(is_ending)))):
        return False
    again_at = pods.ends[is_ending].max().item() + config.OVERDUE_SECONDS
    session.attempt(gang.key).move_again_at = again_at
    gang.has_passed(again_at, session.now)
    return True
