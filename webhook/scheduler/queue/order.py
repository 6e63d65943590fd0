"""The gangs that wait their turn.

Most changes of capacity help none of them, and must be cheap however many wait. So gangs whose
pods need the same accelerators on the same nodes share a class, and one look at the largest room
rules out all of its larger gangs.
"""

import heapq
import math
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import NamedTuple

from webhook.capacity.fleet import Fleet
from webhook.capacity.layout import Pool
from webhook.fit.request import TopologyRequest
from webhook.fit.snapshot import Snapshot
from webhook.scheduler import config
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.config import QueueOrder
from webhook.scheduler.forecast.limits import backfill_limit
from webhook.scheduler.gang.info import GangInfo
from webhook.scheduler.gang.lifecycle import GangState
from webhook.scheduler.ledger import Ledger
from webhook.scheduler.queue.fair_turns import Holdings
from webhook.scheduler.shares.standing import Demand, Position, Tier
from webhook.scheduler.shares.teams import Teams
from webhook.scheduler.status import Reason
from webhook.workloads.accelerators import is_accelerator
from webhook.workloads.shape import NO_LIMIT, PodShape

_MOST_OF_A_CLASS = 32  # that room might be kept for: more than are ever tried


class QueueKey(NamedTuple):
    """The lowest comes first."""

    standing: tuple[float, ...]  # of its team, where there are shares
    minus_priority: int
    is_not_preempting: bool  # before `top`, or that would take the room that was cleared for it
    minus_put_first_at: float
    use: float  # of its namespace, or of its submitter within a share
    queued_at: float
    key: GangKey


class EquivalenceClass(NamedTuple):
    shape: PodShape  # looser than any of its gangs' own
    tree: str
    broadest: str
    by_type: bool
    preempts_below: int | None

    def pools(self, fleet: Fleet) -> list[Pool]:
        """The instance types that its gangs could run on."""
        return fleet.ceiling(self.shape).over(fleet.layout(self.tree))[1]

    def largest(self, snapshot: Snapshot) -> int:
        """No gang of this class that has more pods can fit."""
        layout = snapshot.fleet.layout(self.tree, by_type=self.by_type)
        free = snapshot.by_cell(self.shape, layout)
        depths = ((pool, pool.depth_of(self.broadest)) for pool in layout.pools)
        return max((int(free[p.cells[d]].max()) for p, d in depths if d is not None), default=0)


class QueuedGang(NamedTuple):
    gang: GangInfo
    request: TopologyRequest
    equivalence_class: EquivalenceClass
    pods: int  # the fewest that are of use to it, or 0 if it must be tried whatever the room
    backfill_limit: float
    line: "_LineName"


class _LineName(NamedTuple):
    """Among gangs that agree in these, the order is by age."""

    namespace: str
    priority: int
    pods: int
    preempting: bool
    put_first_at: float
    demand: Demand | tuple[()]


_Line = list[tuple[float, GangKey]]


class Queue:
    def __init__(self, ledger: Ledger, order: QueueOrder) -> None:
        self.gangs: dict[GangKey, QueuedGang] = {}
        self.teams: Teams | None = None
        self._ledger = ledger
        self._holdings = Holdings(ledger) if order == "fair" else None
        self._lines: dict[EquivalenceClass, dict[_LineName, _Line]] = {}
        # The oldest gang of each namespace and priority, and since when it has been that.
        self.first_since: dict[GangKey, float] = {}
        self._now = 0.0
        self._last_ahead: tuple[object, list[GangKey]] = None, []
        self._keys: dict[GangKey, tuple[list[Position], GangState, QueueKey]] = {}  # among teams
        # Single pods that wait only while a gang does, by their shape and priority.
        self.behind_a_gang: dict[tuple[PodShape, int], dict[GangKey, None]] = {}

    def put(
        self, gang: GangInfo, request: TopologyRequest, pods: int, demand: Demand | None
    ) -> None:
        self.remove(key := gang.key)
        alike = _class_of(gang, request)
        preempting, top = gang.state.turn.preempting, gang.put_first_at
        name = _LineName(key.namespace, gang.priority, pods, preempting, top, demand or ())
        self.gangs[key] = QueuedGang(gang, request, alike, pods, backfill_limit(gang), name)
        insort(self._lines.setdefault(alike, {}).setdefault(name, []), (gang.queued_at, key))
        if gang.spec.behind_a_gang:
            self.behind_a_gang.setdefault(_kind_of(self.gangs[key]), {})[key] = None

    def remove(self, key: GangKey) -> None:
        if (queued := self.gangs.pop(key, None)) is None:
            return
        self._keys.pop(key, None)
        if queued.gang.spec.behind_a_gang:
            del self.behind_a_gang[kind := _kind_of(queued)][key]
            if not self.behind_a_gang[kind]:
                del self.behind_a_gang[kind]
        lines = self._lines[queued.equivalence_class]
        line = lines[queued.line]
        del line[bisect_left(line, (queued.gang.queued_at, key))]
        if not line:
            del lines[queued.line]
        if not lines:
            del self._lines[queued.equivalence_class]

    def age(self, now: float) -> list[GangKey]:
        """Returns the gangs that have become the oldest, or have ceased to be."""
        if self.teams:
            return []  # what a team has used fades by itself
        heads = ((line[0], name[:2]) for by in self._lines.values() for name, line in by.items())
        firsts = {name: key for (_, key), name in sorted(heads, reverse=True)}
        before, self._now = self.first_since, now
        self.first_since = {key: before.get(key, now) for key in firsts.values()}
        return sorted(before.keys() ^ self.first_since.keys())

    def key(self, gang: GangInfo) -> QueueKey:
        if self.teams:
            return self._key_among_teams(self.teams, gang)
        key = gang.key
        share, queued = 0.0, self.gangs.get(key)
        if self._holdings and queued:
            share = self._holdings.held(key.namespace, queued.equivalence_class.pools)
        if (since := self.first_since.get(key)) is not None:
            share *= max(1 - (self._now - since) / config.AGEING_SECONDS, 0)
        is_not_preempting, top = not gang.state.turn.preempting, -gang.put_first_at
        return QueueKey((), -gang.priority, is_not_preempting, top, share, gang.queued_at, key)

    def _key_among_teams(self, teams: Teams, gang: GangInfo) -> QueueKey:
        """Owners come before borrowers, and priority orders only the work of one team."""
        positions, known = teams.positions(gang), self._keys.get(gang.key)
        if known and known[0] is positions and known[1] is gang.state:
            return known[2]
        is_not_preempting, use = not gang.state.turn.preempting, 0.0
        tier = positions[0].tier if positions else Tier.BORROWING
        standing: tuple[float, ...] = tier, is_not_preempting, -gang.put_first_at
        if self._holdings and positions:
            standing, use = standing + positions[0].team, positions[0].person
        key = QueueKey(
            standing, -gang.priority, is_not_preempting, 0, use, gang.queued_at, gang.key
        )
        if gang.key in self.gangs:
            self._keys[gang.key] = positions, gang.state, key
        return key

    def ahead_of(self, gang: GangInfo) -> list[GangKey]:
        """The gangs whose kept room it must leave alone."""
        if not (holders := self._ledger.holders(Reason.QUEUED)):
            return []
        if self.teams is None:
            return self._ahead_among(holders, gang)
        # One turn asks several times, and hundreds of owners may be reclaiming at once.
        if self._last_ahead[0] != (basis := (self.teams, self.teams.version, gang, gang.state)):
            self._last_ahead = basis, self._ahead_among(holders, gang)
        return self._last_ahead[1]

    def _ahead_among(self, holders: Iterable[GangKey], gang: GangInfo) -> list[GangKey]:
        own, others = self.key(gang), (self.gangs[k].gang for k in holders if k in self.gangs)
        if not gang.state.turn.preempting:
            return [each.key for each in others if self.key(each) < own]
        # Were it to take the room that another has had cleared, the victims of both would have
        # been stopped for nothing.
        hosts = {entry.host for entry in self._ledger.of(gang.key).values()}

        def has_other_room(other: GangInfo) -> bool:
            entries = self._ledger.of(other.key).values()
            return other.state.turn.preempting and hosts.isdisjoint([e.host for e in entries])

        return [each.key for each in others if has_other_room(each) or self.key(each) < own]

    @property
    def oldest_queued_at(self) -> float:
        heads = (line[0][0] for by_name in self._lines.values() for line in by_name.values())
        return min(heads, default=math.inf)

    def first(self, count: int) -> list[GangInfo]:
        return heapq.nsmallest(count, (each.gang for each in self.gangs.values()), key=self.key)

    def waiting_since(self, moment: float, count: int) -> Generator[None, None, list[GangKey]]:
        """In order: those with kept room, and the first of each class that were queued by then.
        No line gives more than `count`, and none that is over its limit gives any."""
        holders = self._ledger.holders(Reason.QUEUED)
        for key in list(holders):
            if key in self.gangs:
                self._key_of(key)  # which is then at hand. Hundreds of owners may be reclaiming.
                yield
        turns = {self._key_of(key) for key in self.gangs.keys() & holders}
        for by_name in self._lines.values():
            keys = (key for line in by_name.values() for at, key in line[:count] if at <= moment)
            turns.update(heapq.nsmallest(_MOST_OF_A_CLASS, map(self._key_of, keys)))
        return [turn.key for turn in sorted(turns) if turn.standing[:1] != (Tier.OVER_LIMIT,)]

    def candidates(
        self,
        largest: Callable[[EquivalenceClass, bool], int],
        longest: Callable[[QueuedGang], float],
    ) -> Iterator[QueuedGang | None]:
        """In order, those that might fit, and None wherever it may be paused. The queue
        may change between two of them.

        `largest` is told whether a gang of the class is within its share.
        `longest` is the time limit above which no room is to be had, by a gang or any behind it.
        """
        heap = []
        for alike in list(self._lines):
            lines = self._lines.get(alike, {}).items()
            room = largest(alike, self._has_an_owner(line for _, line in lines))
            heap += [
                (self._key_of(ln[0][1]), alike, name) for name, ln in lines if name.pods <= room
            ]
            yield None
        heapq.heapify(heap)
        too_large: dict[EquivalenceClass, int] = {}  # so many pods, for all that are still to come
        while heap:
            turn, alike, name = heapq.heappop(heap)
            if name.pods >= too_large.get(alike, math.inf):
                continue
            line = self._lines.get(alike, {}).get(name, [])
            rest = line[bisect_left(line, (turn.queued_at, turn.key)) :]
            limit = longest(self.gangs[rest[0][1]]) if rest else -math.inf
            if rest and limit <= 0 and self._key_of(rest[0][1]) <= turn:
                too_large[alike] = name.pods
            gangs = (self.gangs[key] for _, key in rest if limit > 0)
            if (queued := next((g for g in gangs if g.backfill_limit <= limit), None)) is None:
                yield None
                continue
            if (own := self.key(queued.gang)) > turn:  # others may come before it
                heapq.heappush(heap, (own, alike, name))
                yield None
                continue
            if behind := rest[bisect_right(rest, (own.queued_at, own.key)) :][:1]:
                heapq.heappush(heap, (self._key_of(behind[0][1]), alike, name))
            yield None  # its turn may be long, and so may the look that led to it
            if queued.gang.key in self.gangs:
                yield queued

    def _has_an_owner(self, lines: Iterable[_Line]) -> bool:
        teams, heads = self.teams, (self.gangs[line[0][1]].gang for line in lines)
        return teams is not None and Tier.WITHIN in map(teams.tier, heads)

    def _key_of(self, key: GangKey) -> QueueKey:
        return self.key(self.gangs[key].gang)


def _kind_of(queued: QueuedGang) -> tuple[PodShape, int]:
    return queued.request.pod_sets[0].shape, queued.line.priority


def _class_of(gang: GangInfo, request: TopologyRequest) -> EquivalenceClass:
    shape = request.pod_sets[0].shape
    if shape.accelerators:
        accelerators = tuple(
            each for each in shape.requests if is_accelerator(each[0], shape.worths)
        )
        shape = shape._replace(requests=accelerators, ports=(), per_node=NO_LIMIT, apart_from=())
    # A gang with pods out may have spread to its limit, and over instance types.
    broadest = gang.spec.broadest_level if gang.placed else request.broadest
    by_type = len(request.pod_sets) == 1 and not (gang.placed or request.mixes_types)
    priority = gang.priority if gang.may_preempt else None
    return EquivalenceClass(shape, request.tree, broadest, by_type, priority)
