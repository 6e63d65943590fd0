"""Whose room a waiting gang may take.

With no Share defined, that of any work of a lower priority. With shares, priority counts only
inside a team, and a gang that is within its share takes room back from the teams that are over.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from webhook.capacity.arrays import Ids, Mask
from webhook.fit.snapshot import Snapshot
from webhook.policy.shares import Allotment
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.eviction import victims
from webhook.scheduler.eviction.choice import Choice, Protected, choose, of_others
from webhook.scheduler.forecast.occupancy import Occupancy
from webhook.scheduler.gang.gangs import Gangs
from webhook.scheduler.gang.info import GangInfo
from webhook.scheduler.moves.places import Moves, find_places
from webhook.scheduler.placement import Placement
from webhook.scheduler.shares.standing import Position, Tier
from webhook.scheduler.shares.surplus import Surplus
from webhook.scheduler.shares.teams import Teams
from webhook.scheduler.status import EvictionReason, Method, Reason

_MOST_CHOICES = 4  # each is a search of the fleet
_NO_ROWS: Ids = np.zeros(0, np.intp)


class Displacement(NamedTuple):
    """One set of work among which victims may be looked for."""

    reason: EvictionReason
    rows: Ids
    overriding: Sequence[GangKey] = ()  # gangs whose room for a lost pod it may have too
    nodes: Mask | None = None  # where the gang may go, if that isn't wherever its limit allows
    choose: Callable[..., Choice | Protected | None] = choose


def displacements(gangs: Gangs, gang: GangInfo) -> Iterator[Displacement]:
    """In the order in which they are tried."""
    lower, overriding = _NO_ROWS, []
    if gang.may_preempt and gang.waits_for_room:
        lower = of_others(gang, gangs.cache.fleet.pods.below(gang.priority))
        overriding = lower_priority_replacements(gangs, gang.priority)
    if gangs.teams:
        yield from _among_teams(gangs, gangs.teams, gang, lower, overriding)
    elif len(lower) or overriding:
        yield Displacement(EvictionReason.PREEMPTION, lower, overriding)


def preemptors_ahead(gangs: Gangs, gang: GangInfo) -> list[GangKey]:
    """A rank that had room comes before the queue, but not before these: the room that their
    victims free is theirs."""
    holders = filter(None, map(gangs.infos.get, gangs.ledger.holders(Reason.QUEUED)))
    others = (each for each in holders if each.state.turn.preempting and each.key != gang.key)
    return [each.key for each in others if each.priority >= gang.priority or _reclaims(each)]


def _reclaims(gang: GangInfo) -> bool:
    eviction = gang.state.eviction
    return eviction is not None and eviction.reason is EvictionReason.RECLAIM


def lower_priority_replacements(gangs: Gangs, priority: int) -> list[GangKey]:
    """Room that is kept for a lost pod yields to a higher priority, as the pod itself would."""
    holders = filter(None, map(gangs.infos.get, gangs.ledger.holders(Reason.REPLACEMENT)))
    return [each.key for each in holders if each.priority < priority]


def borrowed_replacements(gangs: Gangs, teams: Teams) -> list[GangKey]:
    """It yields to an owner too, where its team has all that it owns without it."""
    return [
        key
        for key in gangs.ledger.holders(Reason.REPLACEMENT)
        if (kept := teams.kept_by(key))
        and all(teams.used(each) - n >= each.owned for each, n in kept.items())
    ]


def reclaimable(gangs: Gangs, teams: Teams, lower: Ids) -> Ids:
    """No owner can take more than the pods in these rows, beside those of a `lower` priority."""
    if not (borrowers := teams.borrowers()):
        return lower
    theirs = teams.rows_of(borrowers)
    theirs = theirs[teams.bound.has_controller(theirs)]
    ending = np.fromiter(teams.bound.ending, np.intp)  # an owner counts on their room too
    return _union(gangs, lower, theirs, ending, gangs.movable.rows())


def outranks_another_team(teams: Teams, gang: GangInfo) -> bool:
    """Left to kube-scheduler, its pods could then preempt what that team owns."""
    own = {each.allotment for each in teams.positions(gang)}
    types = {name for each in own for name in each.instance_types}
    held = {teams.allotment(team) for team in teams.bound.teams if team.instance_type in types}
    rows = teams.rows_of(each for each in held - own if each.owned)
    return gang.may_preempt and bool((gang.cache.fleet.pods.priorities[rows] < gang.priority).any())


def _among_teams(
    gangs: Gangs, teams: Teams, gang: GangInfo, lower: Ids, overriding: list[GangKey]
) -> Iterator[Displacement]:
    """First what others have borrowed, then its own team's work, and then both. Last, what others
    have borrowed together with work that is in the way, and can go elsewhere."""
    positions, needed = teams.positions(gang), teams.needed(gang)
    for each in positions:
        if each.tier is Tier.WITHIN:
            yield from _reclaiming(gangs, teams, each, _NO_ROWS, _NO_ROWS)
    for each in positions if len(lower) or overriding else ():
        allotment = each.allotment
        own = np.intersect1d(lower, teams.rows_of([allotment]))
        freed = sum(charge.accelerators for charge in teams.bound.charges_of(own.tolist()))
        keys = [key for key in overriding if teams.kept_by(key).keys() <= {allotment}]
        has_work = len(own) or keys or not teams.bound.team_numbers(lower).all()
        if has_work and (not needed or each.used - freed + needed <= allotment.limit):
            nodes = teams.hardware.nodes(allotment.instance_types)
            choosing = partial(_preempt, gangs, teams, each)
            yield Displacement(EvictionReason.PREEMPTION, lower, keys, nodes, choosing)
        if needed and len(own) and each.used - freed + needed <= allotment.owned:
            yield from _reclaiming(gangs, teams, each, own, _NO_ROWS)
    for each in positions if gangs.cache.movable else ():
        if each.tier is Tier.WITHIN and len(movable := _movable(gangs, teams, gang)):
            yield from _reclaiming(gangs, teams, each, _NO_ROWS, movable)


def _movable(gangs: Gangs, teams: Teams, gang: GangInfo) -> Ids:
    """Of teams that are within their shares, so that it comes back as an owner's work."""
    rows = of_others(gang, gangs.movable.rows(gang.priority))
    rows = rows[teams.bound.team_numbers(rows) > 0]
    return np.setdiff1d(rows, teams.rows_of(teams.borrowers()))


def _reclaiming(
    gangs: Gangs, teams: Teams, position: Position, own: Ids, movable: Ids
) -> Iterator[Displacement]:
    allotment = position.allotment
    borrowers = [
        each
        for each in teams.borrowers()
        if each != allotment and not set(each.instance_types).isdisjoint(allotment.instance_types)
    ]
    if borrowers:
        yield Displacement(
            EvictionReason.RECLAIM,
            _union(gangs, teams.rows_of(borrowers), own, movable),
            borrowed_replacements(gangs, teams),
            teams.hardware.nodes(allotment.instance_types),
            partial(_reclaim, gangs, teams, position, borrowers, movable),
        )


def _reclaim(
    gangs: Gangs,
    teams: Teams,
    position: Position,
    borrowers: list[Allotment],
    movable: Ids,
    placement: Placement,
    room: Snapshot,
    pods: Occupancy,
    allowed: Mask,
    protected: Mask,
    *,
    last_resort: bool,
    now: float,
) -> Choice | Protected | None:
    surplus = Surplus(teams, borrowers, pods)
    own = allowed & _own(teams, position, pods) & (pods.priorities < placement.gang.priority)
    own &= teams.bound.has_controller(pods.rows) & ~pods.is_lost_if_evicted
    moving = allowed & np.isin(pods.rows, movable)
    if len(movable):
        # Only smaller work, so that two gangs never take turns to move each other.
        moving &= np.bincount(pods.groups, pods.usage.accelerators)[pods.groups] < _needed(
            placement
        )
        pods.protected_until[moving] = gangs.movable.protected_until(pods.rows[moving], now)
        own &= False

    def among(others: Mask) -> Choice | Protected | None:
        everyone = others | own | moving
        for _ in range(_MOST_CHOICES):
            found = choose(placement, room, pods, everyone, protected, last_resort=False, now=now)
            if not (isinstance(found, Choice) and (kept := victims.of_rows(gangs, found.taken)[1])):
                return found
            everyone &= ~np.isin(pods.rows, kept)  # which would not come back
        return None

    def is_fair(choice: Choice) -> bool:
        if not surplus.allows(taken := np.isin(pods.rows, choice.taken)):
            return False
        if not (moved := taken & moving).any():
            return True
        hosts = np.zeros(len(room.usable), bool)
        hosts[[room.fleet.table.slots[host] for host in choice.assignment.hosts]] = True
        borrowed = surplus.rest(taken, allowed & ~protected & ~hosts[pods.usage.slots])
        later = room.freeing(pods.usage.among(borrowed & (now >= pods.protected_until)))
        found = find_places(gangs, pods.rows[moved], later, hosts, now)
        # A replica that serves is moved only to room that is free, where the new one starts first.
        return isinstance(found, Moves) and all(
            v.method is not Method.REPLACE for v in found.victims
        )

    first = among(others := allowed & surplus.may_go)
    if not isinstance(first, Choice):
        return first
    narrower = surplus.narrowed(others, room, first.assignment)
    for choice in chain([first], map(among, narrower)):
        if isinstance(choice, Choice) and is_fair(choice):
            excess = position.used + _needed(placement) - position.allotment.owned
            return _freeing(gangs, choice, pods, own & ~protected, excess, now)
    return None


def _preempt(
    gangs: Gangs,
    teams: Teams,
    position: Position,
    placement: Placement,
    room: Snapshot,
    pods: Occupancy,
    allowed: Mask,
    protected: Mask,
    *,
    last_resort: bool,
    now: float,
) -> Choice | Protected | None:
    own = _own(teams, position, pods)
    is_anothers = (teams.bound.team_numbers(pods.rows) > 0) & ~own & ~pods.is_leaving
    is_anothers = np.isin(pods.groups, pods.groups[is_anothers])
    allowed = allowed & ~is_anothers

    def within(nodes: Snapshot) -> Choice | Protected | None:
        return choose(placement, nodes, pods, allowed, protected, last_resort=last_resort, now=now)

    choice = within(room)
    if isinstance(choice, Choice) and (choice.protected or victims.of_rows(gangs, choice.taken)[1]):
        # kube-scheduler will preempt on these hosts, and knows nothing of shares.
        nodes = np.ones(len(room.usable), bool)
        nodes[pods.usage.slots[is_anothers]] = False
        choice = within(room.only(nodes))
    if not (isinstance(choice, Choice) and (needed := _needed(placement))):
        return choice
    excess = position.used + needed - position.allotment.limit
    return _freeing(gangs, choice, pods, own & allowed & ~protected, excess, now)


def _freeing(
    gangs: Gangs, choice: Choice, pods: Occupancy, own: Mask, excess: float, now: float
) -> Choice | None:
    """With as much more of its own team's work as makes up that many accelerators."""
    own, sizes = own & ~pods.is_leaving, pods.usage.accelerators
    taken = np.isin(pods.groups, pods.groups[np.isin(pods.rows, choice.taken)])
    excess -= sizes[own & taken].sum()
    left = np.flatnonzero(own & ~taken & ~pods.is_stuck & (now >= pods.protected_until))
    more: list[int] = []
    in_order = left[np.lexsort((-pods.starts[left], pods.priorities[left]))]
    for group in dict.fromkeys(pods.groups[in_order].tolist()) if excess > 0 else ():
        members = left[pods.groups[left] == group]
        if not victims.of_rows(gangs, rows := pods.rows[members].tolist())[1]:
            more, excess = more + rows, excess - sizes[members].sum()
        if excess <= 0:
            break
    return choice._replace(taken=choice.taken + more) if excess <= 0 else None


def _union(gangs: Gangs, *rows: Ids) -> Ids:
    """Far quicker than numpy's, which hashes and sorts."""
    is_among = np.zeros(len(gangs.cache.fleet.pods.slots), bool)
    is_among[np.concatenate(rows)] = True
    return np.flatnonzero(is_among)


def _own(teams: Teams, position: Position, pods: Occupancy) -> Mask:
    return np.isin(pods.rows, teams.rows_of([position.allotment]))


def _needed(placement: Placement) -> int:
    return sum(placement.gang.footprint(rank).accelerators for rank in placement.ranks)
