"""Takes work off the nodes that are unwell, or whose window is near.

Movable work is moved to a place that is free or its own, and a gang under `regroup` is regrouped
off an unwell node. Anything else is stopped only by a window that drains. The node is the
Eviction's beneficiary.
"""

import math
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from webhook.capacity.arrays import Ids, Mask
from webhook.capacity.records import RESIDENT
from webhook.capacity.windows import Occurrence, Work
from webhook.scheduler import config
from webhook.scheduler.actions.regroup import regroup
from webhook.scheduler.cache.budgets import Budget
from webhook.scheduler.cache.cache import Cache
from webhook.scheduler.eviction import victims
from webhook.scheduler.eviction.model import Eviction, Victim
from webhook.scheduler.forecast.occupancy import Occupancy
from webhook.scheduler.gang.nodes import node_key
from webhook.scheduler.moves.places import NoPlace, find_places
from webhook.scheduler.session import Session
from webhook.scheduler.status import EvictionReason, Method, Reason
from webhook.workloads.objects import labels


def vacate(session: Session) -> Iterator[None]:
    if session.now < session.vacate_at:
        return
    vacating = _Vacating(session)
    yield from vacating.run()
    session.vacate_at = vacating.next_at


class _Vacating:
    def __init__(self, session: Session) -> None:
        self._session, self._gangs, self._now = session, session.gangs, session.now
        self._fleet = session.cache.fleet
        self.next_at = math.inf
        self._seen_before, self._seen = session.first_seen, dict[object, float]()

    def run(self) -> Iterator[None]:
        session, fleet, now = self._session, self._fleet, self._now
        upcoming = fleet.windows.upcoming(now)
        for each in upcoming:
            self._has_passed(each.ends.min().item())  # the queue gets those nodes back
        unwell = [
            slot
            for slot in fleet.health.slots.tolist()
            if self._has_passed(self._since(fleet.table.names[slot]) + config.UNWELL_SECONDS)
        ]
        near = [
            self._near(each) for each in upcoming if each.window.drains or session.cache.movable
        ]
        opened_at = [self._since((each.window, each.ends[:1].tobytes())) for each in near]
        session.first_seen = self._seen
        if not (unwell or any(len(each.slots) for each in near)):
            return
        self._has_passed(now + config.VACATE_AGAIN_SECONDS)
        yield from self._gangs.movable.catch_up()
        off = fleet.health.unwell.copy()
        for each in upcoming:
            if not each.window.users:
                off[each.begun_by(now + config.MOVE_AGAIN_SECONDS).slots] = True
        for slot in unwell:
            with session.guarding(node_key(session.cache, fleet.table.names[slot])):
                self._leave_unwell_node(slot, off)
            yield
        for each, seen_at in zip(near, opened_at, strict=True):
            for slot, start, end in zip(*(a.tolist() for a in each[1:]), strict=True):
                with session.guarding(node_key(session.cache, fleet.table.names[slot])):
                    self._leave_window(each, slot, (start, end, seen_at), off)
                yield

    def _since(self, what: object) -> float:
        """When this leader first saw it. A new one only waits again."""
        return self._seen.setdefault(what, self._seen_before.get(what, self._now))

    def _has_passed(self, moment: float) -> bool:
        if self._now < moment:
            self.next_at = min(self.next_at, moment)
        return self._now >= moment

    def _near(self, window: Occurrence) -> Occurrence:
        """Work is moved late, since it may yet end by itself."""
        moments = np.concatenate([window.starts - config.MOVE_AHEAD_SECONDS, window.starts])
        self._has_passed(moments.min(where=moments > self._now, initial=math.inf).item())
        return window.begun_by(self._now + config.MOVE_AHEAD_SECONDS)

    def _leave_unwell_node(self, slot: int, off: Mask) -> None:
        session, fleet = self._session, self._fleet
        node = fleet.table.names[slot]
        cause = f"Node {node} is unwell ({fleet.health.cause(node)})"
        on_it = (
            session.cache.pods.get(fleet.pods.uids[row]) for row in self._on(slot).rows.tolist()
        )
        for key in dict.fromkeys(pod.gang for pod in on_it if pod):
            if (gang := self._gangs.infos.get(key)) and not gang.state.eviction:
                pods = [
                    rank.pod for rank in gang.placed if rank.pod and rank.host in fleet.health.names
                ]
                regroup(session, gang, pods, cause)
        self._move(slot, self._on(slot).rows, off, f"{cause}.")

    def _leave_window(
        self, window: Occurrence, slot: int, times: tuple[float, float, float], off: Mask
    ) -> None:
        (start, end, seen_at), now, cache = times, self._now, self._session.cache
        pods, message = self._on(slot), f"Its node is taken away by {window}."
        is_admitted = partial(_is_admitted, cache, window)
        in_the_way = (pods.ends > start) & ~np.array([*map(is_admitted, pods.rows.tolist())], bool)
        off = off | np.isin(np.arange(len(off)), window.slots)
        if end - now > config.LEAST_GAIN_SECONDS:
            self._move(slot, pods.rows[in_the_way], off, message)
        if window.window.drains and now >= start:
            # A pod that came later is not ours to place, and its successor would come back too.
            starts = cache.fleet.pods.lifetimes["start"][pods.rows]
            was_there = (starts <= max(start, seen_at)) | np.isinf(starts)
            self._drain(slot, pods.rows[in_the_way & was_there], message)

    def _on(self, slot: int) -> Occupancy:
        """The pods that nothing is stopping yet."""
        table, now = self._fleet.pods, self._now
        rows = np.flatnonzero((table.slots == slot) & (table.priorities < RESIDENT))
        rows = rows[np.isinf(self._gangs.pods.ending_at(rows, now))]
        rows = np.setdiff1d(rows, table.rows_of(self._session.evictions.unmovable(now)))
        return Occupancy(table, self._gangs.pods, rows, now)

    def _move(self, slot: int, rows: Ids, off: Mask, message: str) -> None:
        gangs, ledger = self._gangs, self._session.ledger
        rows = np.intersect1d(rows, gangs.movable.rows()) if len(rows) else rows
        if self._is_busy(slot) or len(gangs.moves) >= config.MOST_MOVES:
            return
        while len(rows):
            room = ledger.snapshot((), ledger.holders(Reason.QUEUED))
            found = find_places(gangs, rows, room, off, self._now, may_stay=True)
            if isinstance(found, NoPlace):
                rows = np.setdiff1d(rows, found.rows)
            else:
                self._evict(slot, EvictionReason.MOVE, found.victims, message, found.seconds)
                return

    def _drain(self, slot: int, rows: Ids, message: str) -> None:
        if not self._is_busy(slot):
            found = tuple(victims.of_rows(self._gangs, rows.tolist())[0])
            self._evict(slot, EvictionReason.MAINTENANCE, found, message, 0)

    def _is_busy(self, slot: int) -> bool:
        return node_key(self._gangs.cache, self._fleet.table.names[slot]) in self._gangs.evictions

    def _evict(
        self,
        slot: int,
        reason: EvictionReason,
        wanted: tuple[Victim, ...],
        message: str,
        seconds: float,
    ) -> None:
        if allowed := tuple(_within_budgets(self._gangs.cache, wanted, self._gangs.evicted.keys())):
            until = self._now + seconds + config.EVICTION_SECONDS
            node = self._gangs.of_node(self._fleet.table.names[slot])
            self._session.evict(node, Eviction(reason, message, allowed, until))


def _is_admitted(cache: Cache, window: Occurrence, row: int) -> bool:
    pod = cache.fleet.pods.traits(row)
    own = labels(cache.namespaces.get(pod.namespace, {}))
    return window.window.admits(Work(pod.namespace, own, dict(pod.labels), 0))


def _within_budgets(
    cache: Cache, wanted: tuple[Victim, ...], under_way: Iterable[str]
) -> Iterator[Victim]:
    """Suspending a workload would get past its disruption budget."""
    pods = cache.fleet.pods
    taken = [row for row in pods.rows_of(under_way).tolist() if not pods.is_ending(row)]

    def count(namespace: str, budget: Budget, rows: list[int]) -> int:
        counted = (r for r in rows if budget.counts_unready or not pods.lifetimes["is_unready"][r])
        return sum(t.namespace == namespace and budget.covers(t) for t in map(pods.traits, counted))

    for victim in wanted:
        own = pods.rows_of(victim.pods).tolist()
        if victim.method is Method.REPLACE or not any(
            (more := count(namespace, budget, own))
            and more + count(namespace, budget, taken) > budget.allowed
            for (namespace, _), budget in cache.budgets.items()
        ):
            taken += own
            yield victim
