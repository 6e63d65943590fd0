"""Which pods must go: the lowest priority, then the fewest accelerators, then the least work lost.

Pods that are ending already cost nothing, and come before any other.
"""

import math
from bisect import bisect_left
from collections.abc import Collection
from functools import partial
from typing import NamedTuple

import numpy as np

from webhook.capacity.arrays import Floats, Ids, Mask
from webhook.fit.assignment import Assignment, first_assignment
from webhook.fit.snapshot import Snapshot
from webhook.fit.victims import Candidates, cheapest_vacancy
from webhook.scheduler import config
from webhook.scheduler.forecast.occupancy import GangPods, Occupancy
from webhook.scheduler.gang.info import GangInfo
from webhook.scheduler.placement import Placement

_MOST_BUDGETS = 16  # that are met one after another
_MOST_REPRIEVES = 16  # each is a search of the fleet
_LEAST_WEIGHT = 0.001  # of the work of a pod with no accelerator
_LAST_RESORT = 2.0**20  # as many accelerators, for a pod that closeranks may not stop


class Choice(NamedTuple):
    """Pods are rows of the index."""

    assignment: Assignment
    taken: list[int]
    protected: list[int]  # that must go too, though only kube-scheduler may preempt them
    leaving: list[int]  # that must go too, and are ending


class Protected(NamedTuple):
    by: str
    until: float


def choose(
    placement: Placement,
    room: Snapshot,
    pods: Occupancy,
    allowed: Mask,
    protected: Mask,
    *,
    last_resort: bool,
    now: float,
) -> Choice | Protected | None:
    """None if it wouldn't fit even with all that is `allowed` gone. A pod that is `protected`, or
    that a disruption budget protects, is chosen only as a `last_resort`."""
    allowed = (allowed & ~pods.is_stuck) | pods.is_leaving
    if not _Search(placement, room, pods, pods.groups, np.zeros(0)).suffices(allowed):
        return None
    is_young = allowed & (now < pods.protected_until) & ~pods.is_leaving
    allowed, protected = allowed & ~is_young, protected & ~pods.is_leaving
    for takes_protected in (False, True)[: 1 + last_resort]:
        for _ in range(_MOST_BUDGETS):
            # kube-scheduler takes pods one by one.
            groups = np.where(protected, pods.rows, pods.groups)
            search = _Search(placement, room, pods, groups, _costs(pods, groups, protected, now))
            found = search.cheapest(allowed if takes_protected else allowed & ~protected)
            if found is None:
                break
            assignment, chosen = found
            taken = chosen & ~pods.is_leaving & ~protected
            if (over_budget := search.over_budget(taken)) is None:
                masks = (taken, chosen & protected, chosen & pods.is_leaving)
                return Choice(assignment, *(pods.rows[each].tolist() for each in masks))
            protected = protected | over_budget
    if is_young.any():
        return Protected("a policy's gang.minRuntime", pods.protected_until[is_young].min().item())
    return Protected("a disruption budget or an admission rule", now + config.STUCK_SECONDS)


def fewest_pods(
    placement: Placement, room: Snapshot, rows: Ids
) -> tuple[Assignment, list[int]] | None:
    """Of these pods, the ones whose leaving would let it fit, whatever their priority."""
    pods = room.fleet.pods
    others = Occupancy(pods, GangPods(pods, ()), rows, 0)
    search = _Search(placement, room, others, rows, np.ones(len(pods.slots)))
    found = search.cheapest_of(np.ones(len(rows), bool))
    return (found[0], rows[found[1]].tolist()) if found else None


def of_others(gang: GangInfo, rows: Ids) -> Ids:
    own = (uid for key in (gang.key, *gang.revisions) for uid in gang.cache.gangs.get(key, ()))
    return rows[~np.isin(rows, gang.cache.fleet.pods.rows_of(own))]


def among(pods: Occupancy, uids: Collection[str], placement: Placement) -> Mask:
    return np.isin(pods.rows, placement.gang.cache.fleet.pods.rows_of(uids))


def _costs(pods: Occupancy, groups: Ids, protected: Mask, now: float) -> Floats:
    """By group. All the work together weighs less than one accelerator."""
    accelerators = pods.usage.accelerators
    work = np.maximum(accelerators, _LEAST_WEIGHT) * (now - pods.starts + 1)
    costs = accelerators + work / (2 * work.sum() + 1)
    costs += _LAST_RESORT * (protected | pods.is_lost_if_evicted)
    return np.bincount(groups, costs * ~pods.is_leaving).astype(float)


class _Search:
    """A mask has an entry for each pod that may be chosen."""

    def __init__(
        self, placement: Placement, room: Snapshot, pods: Occupancy, groups: Ids, costs: Floats
    ) -> None:
        self._placement, self._room, self._pods = placement, room, pods
        self._groups, self._costs = groups, costs

    def suffices(self, gone: Mask) -> bool:
        return self._without(gone).fits(self._room.freeing(self._pods.usage.among(gone)))

    def cheapest(self, allowed: Mask) -> tuple[Assignment, Mask] | None:
        pods = self._pods

        def up_to(priority: float) -> Mask:
            return allowed & ((pods.priorities <= priority) | pods.is_leaving)

        priorities = [-math.inf, *np.unique(pods.priorities[allowed]).tolist()]
        lowest = bisect_left(priorities, True, key=lambda each: self.suffices(up_to(each)))
        found = self.cheapest_of(up_to(priorities[lowest])) if lowest < len(priorities) else None
        return found and self._reprieved(*found)

    def cheapest_of(self, allowed: Mask) -> tuple[Assignment, Mask] | None:
        placement = self._without(allowed)
        candidates = Candidates(self._pods.usage.among(allowed), self._groups[allowed], self._costs)
        room = placement.allowed(self._room)
        found = cheapest_vacancy(room, placement.request, candidates, placement.bounds)
        if found is None:
            return None
        chosen = allowed & np.isin(self._groups, found.groups)
        if self._placement.filters:
            chosen = self._with_rivals(found.assignment, chosen, allowed)
        return found.assignment, chosen

    def over_budget(self, taken: Mask) -> Mask | None:
        """The groups that the first budget protects, of those which taking these would exceed."""
        pods, groups, cache = self._pods, self._groups, self._placement.gang.cache
        table = cache.fleet.pods
        namespaces = {table.traits(row).namespace for row in pods.rows[taken].tolist()}
        for (namespace, _), budget in cache.budgets.items():
            if namespace not in namespaces:
                continue
            covered = np.isin(pods.rows, table.matching(namespace.__eq__, budget.covers))
            if not budget.counts_unready:
                covered &= ~table.lifetimes["is_unready"][pods.rows]
            if (covered & taken).sum() <= budget.allowed:
                continue
            # The cheapest that it does allow may still go.
            counts = np.bincount(groups[covered & taken], minlength=len(self._costs))
            sizes = np.bincount(groups[covered], minlength=len(self._costs))
            by_cost = self._by_cost(np.flatnonzero((counts > 0) & (sizes <= budget.allowed)))
            within = by_cost[counts[by_cost].cumsum() <= budget.allowed]
            is_protected = sizes > (0 if len(within) else budget.allowed)
            is_protected[within] = False
            return np.asarray(is_protected[groups] & ~pods.is_leaving)
        return None

    def _reprieved(self, assignment: Assignment, chosen: Mask) -> tuple[Assignment, Mask]:
        """A gang frees hosts beyond those that it was chosen for, and they may spare another."""
        pods, groups = self._pods, self._groups
        taken = groups[chosen & ~pods.is_leaving]
        by_cost = self._by_cost(np.unique(taken))[::-1].tolist()
        for group in by_cost[:_MOST_REPRIEVES] if len(by_cost) > 1 else ():
            gone = (chosen & (groups != group)) | pods.is_leaving
            found = self._without(gone).on(self._room.freeing(pods.usage.among(gone)))
            if found and found.domain.depth >= assignment.domain.depth:
                slots = [self._room.fleet.table.slots[host] for host in found.hosts]
                is_there = pods.usage.is_on(np.array(slots), len(self._room.usable))
                assignment, chosen = found, gone & (is_there | ~pods.is_leaving)
        return assignment, chosen

    def _with_rivals(self, assignment: Assignment, chosen: Mask, candidates: Mask) -> Mask:
        """Adds the groups that hold no room of use, but whose affinity keeps the gang away."""
        groups, table = self._groups, self._room.fleet.table
        hosts = np.zeros(table.capacity, bool)
        hosts[[table.slots[host] for host in assignment.hosts]] = True
        rest = self._by_cost(np.unique(groups[candidates & ~chosen]))

        def is_enough(gone: Mask, count: int) -> bool:
            gone = gone | (candidates & np.isin(groups, rest[:count]))
            room = self._room.freeing(self._pods.usage.among(gone)).only(hosts)
            allowed = self._without(gone).allowed(room)
            return bool(first_assignment(allowed, assignment.request, [assignment.domain]))

        count = len(rest)
        while count := bisect_left(range(count), True, key=partial(is_enough, chosen)):
            count -= 1
            chosen = chosen | (candidates & (groups == rest[count]))
        return chosen

    def _by_cost(self, groups: Ids) -> Ids:
        return groups[np.argsort(self._costs[groups], kind="stable")]

    def _without(self, gone: Mask) -> Placement:
        """Most gangs have no filter that depends on other pods, and need no list of them."""
        if not self._placement.filters:
            return self._placement
        uids = self._room.fleet.pods.uids
        return self._placement.without({uids[row] for row in self._pods.rows[gone].tolist()})
