"""Whom to preempt: the lowest priority, then the fewest accelerators, then the least work lost."""

import math
from bisect import bisect_left
from functools import partial
from typing import NamedTuple

import numpy as np

from webhook.capacity.arrays import Floats, Ids, Mask
from webhook.capacity.records import RESIDENT
from webhook.fit.assignment import Assignment, first_assignment
from webhook.fit.snapshot import Snapshot
from webhook.fit.victims import Candidates, cheapest_vacancy
from webhook.scheduler.gang import GangInfo
from webhook.scheduler.gangs import Gangs
from webhook.scheduler.occupancy import GangPods, Occupancy
from webhook.scheduler.placement import Placement

_MOST_BUDGETS = 16  # that are met one after another
_BUDGET_SECONDS = 10.0  # until a budget is looked at again
_LEAST_WEIGHT = 0.001  # of the work of a pod with no accelerator
_LAST_RESORT = 2.0**20  # as many accelerators, for a gang that nothing would make again


class Victims(NamedTuple):
    assignment: Assignment
    rows: list[int]  # of the index: the pods that must be taken
    leaving: int  # how many more must go, and are on their way


class Spared(NamedTuple):
    by: str
    until: float


def choose_victims(
    gangs: Gangs, placement: Placement, room: Snapshot, now: float
) -> Victims | Spared | None:
    """None if it wouldn't fit even with all of a lower priority gone."""
    gang, pods = placement.gang, room.fleet.pods
    if not len(rows := pods.below(gang.priority)):
        return None
    lower = Occupancy(pods, gangs.pods, rows := _of_others(gang, rows), now)
    choice = _Choice(placement, room, lower, _costs(lower, now))
    allowed = (lower.priorities < gang.priority) & ~lower.is_stuck
    if not choice.suffices(allowed):
        return None
    is_young = allowed & (now < lower.protected_until) & ~lower.is_leaving
    grown_at = lower.protected_until[is_young].min(initial=math.inf).item()
    spared = Spared("a minimum run time", grown_at)
    allowed &= ~is_young
    for _ in range(_MOST_BUDGETS):
        if (found := choice.cheapest(allowed)) is None:
            break
        assignment, chosen = found
        taken = chosen & ~lower.is_leaving
        if (protected := choice.over_budget(taken)) is None:
            return Victims(assignment, rows[taken].tolist(), int((chosen & ~taken).sum()))
        allowed &= ~protected
        spared = Spared("a disruption budget", now + _BUDGET_SECONDS)
    return spared if spared.until < math.inf else None


def fewest_pods(placement: Placement, room: Snapshot) -> tuple[Assignment, list[int]] | None:
    """The rows of the pods whose leaving would let it fit, whatever their priority."""
    pods = room.fleet.pods
    rows = _of_others(placement.gang, pods.below(RESIDENT))
    others = Occupancy(pods, GangPods(pods), rows, 0)
    choice = _Choice(placement, room, others, np.ones(len(pods.slots)))
    found = choice.cheapest_of(np.ones(len(rows), bool))
    return (found[0], rows[found[1]].tolist()) if found else None


def _of_others(gang: GangInfo, rows: Ids) -> Ids:
    own = (uid for key in (gang.key, *gang.revisions) for uid in gang.cache.gangs.get(key, ()))
    return rows[~np.isin(rows, gang.cache.fleet.pods.rows_of(own))]


def _costs(lower: Occupancy, now: float) -> Floats:
    """By group. All the work together weighs less than one accelerator."""
    accelerators = lower.usage.accelerators
    work = np.maximum(accelerators, _LEAST_WEIGHT) * (now - lower.starts + 1)
    costs = accelerators + work / (2 * work.sum() + 1) + _LAST_RESORT * lower.is_lost_if_evicted
    return np.bincount(lower.groups, costs * ~lower.is_leaving).astype(float)


class _Choice:
    """A mask has an entry for each pod that may be chosen."""

    def __init__(
        self, placement: Placement, room: Snapshot, lower: Occupancy, costs: Floats
    ) -> None:
        self._placement, self._room, self._lower, self._costs = placement, room, lower, costs

    def suffices(self, gone: Mask) -> bool:
        return self._without(gone).fits(self._room.freeing(self._lower.usage.among(gone)))

    def cheapest(self, allowed: Mask) -> tuple[Assignment, Mask] | None:
        lower = self._lower

        def up_to(priority: int) -> Mask:
            return allowed & ((lower.priorities <= priority) | lower.is_leaving)

        # What is leaving anyway comes before any priority.
        priorities = [-(2**62), *np.unique(lower.priorities[allowed]).tolist()]
        lowest = bisect_left(priorities, True, key=lambda each: self.suffices(up_to(each)))
        return self.cheapest_of(up_to(priorities[lowest])) if lowest < len(priorities) else None

    def cheapest_of(self, pods: Mask) -> tuple[Assignment, Mask] | None:
        lower, placement = self._lower, self._without(pods)
        candidates = Candidates(lower.usage.among(pods), lower.groups[pods], self._costs)
        room = placement.allowed(self._room)
        found = cheapest_vacancy(room, placement.request, candidates, placement.bounds)
        if found is None:
            return None
        chosen = pods & np.isin(lower.groups, found.groups)
        if self._placement.filters:
            chosen = self._with_rivals(found.assignment, chosen, pods)
        return found.assignment, chosen

    def over_budget(self, taken: Mask) -> Mask | None:
        """The groups to spare for the first budget that taking these would exceed."""
        lower, cache = self._lower, self._placement.gang.cache
        pods = cache.fleet.pods
        namespaces = {pods.traits(row).namespace for row in lower.rows[taken].tolist()}
        for (namespace, _), budget in cache.budgets.items():
            if namespace not in namespaces:
                continue
            covered = np.isin(lower.rows, pods.matching(namespace.__eq__, budget.covers))
            if (covered & taken).sum() <= budget.allowed:
                continue
            # The cheapest that it does allow may still go.
            counts = np.bincount(lower.groups[covered & taken], minlength=len(self._costs))
            sizes = np.bincount(lower.groups[covered], minlength=len(self._costs))
            groups = self._by_cost(np.flatnonzero((counts > 0) & (sizes <= budget.allowed)))
            within = groups[counts[groups].cumsum() <= budget.allowed]
            is_spared = sizes > (0 if len(within) else budget.allowed)
            is_spared[within] = False
            return np.asarray(is_spared[lower.groups] & ~lower.is_leaving)
        return None

    def _with_rivals(self, assignment: Assignment, chosen: Mask, candidates: Mask) -> Mask:
        """Adds the groups that hold no room of use, but whose affinity keeps the gang away."""
        lower, table = self._lower, self._room.fleet.table
        hosts = np.zeros(table.capacity, bool)
        hosts[[table.slots[host] for host in assignment.hosts]] = True
        rest = self._by_cost(np.unique(lower.groups[candidates & ~chosen]))

        def is_enough(gone: Mask, count: int) -> bool:
            gone = gone | (candidates & np.isin(lower.groups, rest[:count]))
            room = self._room.freeing(lower.usage.among(gone)).only(hosts)
            allowed = self._without(gone).allowed(room)
            return bool(first_assignment(allowed, assignment.request, [assignment.domain]))

        count = len(rest)
        while count := bisect_left(range(count), True, key=partial(is_enough, chosen)):
            count -= 1
            chosen = chosen | (candidates & (lower.groups == rest[count]))
        return chosen

    def _by_cost(self, groups: Ids) -> Ids:
        return groups[np.argsort(self._costs[groups], kind="stable")]

    def _without(self, gone: Mask) -> Placement:
        """Most gangs have no filter that depends on other pods, and need no list of them."""
        if not self._placement.filters:
            return self._placement
        uids = self._room.fleet.pods.uids
        return self._placement.without({uids[row] for row in self._lower.rows[gone].tolist()})
