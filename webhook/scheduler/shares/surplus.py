"""Chooses victims so that no team is taken below what it owns.

A team's work counts toward its share in this order: what closeranks can't stop, the highest
priority, the oldest. Whatever doesn't fit in the share then is borrowed, and so is a gang that
fits only in part. Victims may be taken from a team that is over if

- it keeps at least what it owns, whichever work they are, or else all of them are borrowed;
- and none of them would be within the share on its return, so that none takes its room back.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from webhook.capacity.arrays import Ids, Mask
from webhook.fit.assignment import Assignment
from webhook.fit.snapshot import Snapshot
from webhook.policy.shares import Allotment
from webhook.scheduler.forecast.occupancy import Occupancy
from webhook.scheduler.shares.teams import Teams


class Surplus:
    """A mask has an entry for each of `pods`, among which are all those of the `borrowers`."""

    def __init__(self, teams: Teams, borrowers: Sequence[Allotment], pods: Occupancy) -> None:
        numbers = {each: number for number, each in enumerate(borrowers)}
        by_team = [-1, *(numbers.get(teams.allotment(team), -1) for team in teams.bound.teams)]
        lender = np.array(by_team)[teams.bound.team_numbers(pods.rows)]
        self.counts: Mask = (lender >= 0) & ~pods.is_leaving
        self._pods, self._members = pods, np.flatnonzero(self.counts)

        # From here on, an entry for each victim: a whole gang, or one pod of anything else.
        _, firsts, self._victim_of = np.unique(
            pods.groups[self._members], return_index=True, return_inverse=True
        )
        self._firsts = firsts = self._members[firsts]
        self._team = lender[firsts]
        self._size = np.bincount(self._victim_of, pods.usage.accelerators[self._members])
        owned = np.array([each.owned for each in borrowers], int)
        used = np.array([teams.used(each) for each in borrowers], int)
        running = np.bincount(self._team, self._size, len(borrowers))
        # Pods that their workload no longer wants are leaving, though nothing has told them yet.
        self._surplus = np.minimum(used, running) - owned
        can_be_stopped = ~pods.is_lost_if_evicted[firsts] & teams.bound.has_controller(
            pods.rows[firsts]
        )
        self._order = np.lexsort(
            (pods.starts[firsts], -pods.priorities[firsts], can_be_stopped, self._team)
        )
        self._is_borrowed = _sums(self._size, self._team, self._order) > owned[self._team]
        fits = self._is_borrowed | (self._size <= self._surplus[self._team])
        self._may_go = can_be_stopped & fits & (self._surplus[self._team] > 0)

    @property
    def may_go(self) -> Mask:
        """Each by itself."""
        return self._of_pods(self._may_go)

    def allows(self, taken: Mask) -> bool:
        victims = np.unique(self._victim_of[taken[self._members]])
        for team in np.unique(self._team[victims]).tolist():
            own = victims[self._team[victims] == team]
            lacking = self._size[own].sum() - self._surplus[team]
            is_too_much = lacking >= self._size[own].min() or not self._is_borrowed[own].all()
            if lacking > 0 and is_too_much:
                return False
        return True

    def narrowed(self, allowed: Mask, room: Snapshot, tried: Assignment) -> Iterator[Mask]:
        """After a choice that took too much from some team: each team's surplus in each
        domain, since a gang takes only one, and then in the whole fleet."""
        pods, shape = self._pods, tried.request.pod_sets[0].shape
        cleared = room.freeing(pods.usage.among(allowed | pods.is_leaving))
        is_of_use = (cleared.by_node(shape) > room.by_node(shape))[pods.usage.slots]
        victims = self._of_victims(allowed & is_of_use)
        slots, level = pods.usage.slots[self._firsts], tried.domain.level
        if len(set(tried.hosts)) == 1:
            yield self._within_surplus(victims, slots, -np.argsort(self._order))
        elif level:
            yield self._within_surplus(
                victims, room.fleet.table.labels.columns[level.key].ids[slots], slots
            )
        yield self._within_surplus(victims, np.zeros(len(slots), int), slots)
        yield self._within_surplus(victims, np.zeros(len(slots), int), -np.argsort(self._order))

    def rest(self, taken: Mask, allowed: Mask) -> Mask:
        """What may go as well, once these have."""
        gone, victims = self._of_victims(taken), self._of_victims(allowed) & self._may_go
        ranks = np.where(gone, -len(gone), -np.argsort(self._order))
        return self._within_surplus(victims | gone, np.zeros(len(gone), int), ranks) & ~taken

    def _of_victims(self, pods: Mask) -> Mask:
        victims = np.zeros(len(self._size), bool)
        victims[self._victim_of[pods[self._members]]] = True
        return victims

    def _within_surplus(self, victims: Mask, domains: Ids, ranks: Ids) -> Mask:
        """In each domain and by rank, each team's victims until its surplus has gone."""
        sizes, parts = self._size * victims, domains * len(self._surplus) + self._team
        sums, surplus = _sums(sizes, parts, np.lexsort((ranks, parts))), self._surplus[self._team]
        is_the_last = self._is_borrowed & (sums - sizes < surplus)
        return self._of_pods(victims & ((sums <= surplus) | is_the_last))

    def _of_pods(self, victims: Mask) -> Mask:
        pods = np.zeros(len(self.counts), bool)
        pods[self._members] = victims[self._victim_of]
        return pods


def _sums(sizes: np.ndarray, parts: Ids, order: Ids) -> np.ndarray:
    """For each entry, the sum up to it within its part. `order` keeps each part together."""
    totals, is_first = sizes[order].cumsum(), np.diff(parts[order], prepend=-1) != 0
    sums = np.empty(len(sizes))
    sums[order] = totals - np.maximum.accumulate((totals - sizes[order]) * is_first)
    return sums
