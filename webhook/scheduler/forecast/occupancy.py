"""All that holds room, in arrays: how long it will, and what its leaving would cost."""

import math
from collections.abc import Collection, Iterable

import numpy as np

from webhook.capacity.arrays import Floats, Ids, Mask, grown
from webhook.capacity.pods import PodTable
from webhook.capacity.records import RESIDENT
from webhook.capacity.usage import Usage
from webhook.scheduler import config
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.forecast.limits import expected_end
from webhook.scheduler.gang.info import GangInfo
from webhook.scheduler.ledger import Ledger
from webhook.scheduler.status import Reason

_COLUMNS = np.dtype(
    [
        ("serial", np.int64),  # of the pod that this was noted for
        ("group", np.int32),  # a row of the pods that are preempted together
        ("priority", np.int64),  # the highest in that group
        ("end", np.float64),
        ("borrowed_until", np.float64),
        ("protected_until", np.float64),
        ("unwanted_since", np.float64),  # by its workload, whose controller will delete it
        ("is_lost_if_evicted", np.bool_),
    ]
)
_IN_NO_GANG = (0, 0, 0, math.inf, math.inf, -math.inf, math.inf, False)


class GangPods:
    """What the leader knows of bound pods by way of their gangs, in the index's own rows."""

    def __init__(self, pods: PodTable, evicted: Collection[str]) -> None:
        """`evicted` is a live view of the pods that Evictions name."""
        self.version = 0  # changes with the end of a pod that had been noted
        self._pods = pods
        self._evicted = evicted
        self._columns = np.zeros(0, _COLUMNS)

    def note(self, gang: GangInfo) -> None:
        if not len(rows := self._pods.rows_of(gang.cache.gangs.get(gang.key, {}))):
            return
        run, comes_back = gang.state.run, bool(gang.owner and gang.owner.can_be_requeued)
        old, new = self._of(rows), np.zeros(len(rows), _COLUMNS)
        new["serial"] = self._pods.lifetimes["serial"][rows]
        new["group"] = rows.min() if comes_back else rows
        new["priority"] = self._pods.priorities[rows].max()
        new["end"] = expected_end(gang)
        new["borrowed_until"] = run.borrowed_until if run else math.inf
        new["protected_until"] = run.start_time + gang.spec.min_runtime if run else -math.inf
        new["unwanted_since"] = gang.state.pods.unwanted_since
        new["is_lost_if_evicted"] = not (comes_back or gang.spec.single)
        has_moved = (old["end"] != new["end"]) | (old["borrowed_until"] != new["borrowed_until"])
        self.version += bool(((old["serial"] == new["serial"]) & has_moved).any())
        self._columns[rows] = new

    def of(self, rows: Ids) -> np.ndarray:
        """A pod in no gang is a group of its own."""
        found = self._of(rows)
        is_lone = found["serial"] != self._pods.lifetimes["serial"][rows]
        lone = rows[is_lone]
        found[is_lone] = _IN_NO_GANG
        found["group"][is_lone], found["priority"][is_lone] = lone, self._pods.priorities[lone]
        return found

    def ending_at(self, rows: Ids, now: float) -> Floats:
        """When each was due to be gone, if it has been told to end or is about to be."""
        is_noted = self._column("serial")[rows] == self._pods.lifetimes["serial"][rows]
        ends = np.where(is_noted, self._column("unwanted_since")[rows], math.inf)
        if self._evicted:
            ends[np.isin(rows, self._pods.rows_of(self._evicted))] = now
        deletions = self._pods.lifetimes["deletion"][rows]
        return np.where(deletions < math.inf, deletions, ends)

    def leaving(self, rows: Ids, now: float) -> Ids:
        ends = self.ending_at(rows, now)
        return rows[(ends < math.inf) & (now < ends + config.OVERDUE_SECONDS)]

    def _of(self, rows: Ids) -> np.ndarray:
        return self._column(slice(None)).take(rows)

    def _column(self, name: str | slice) -> np.ndarray:
        if len(self._columns) < len(self._pods.slots):
            self._columns = grown(self._columns, len(self._pods.slots))
        return self._columns[name]


class Occupancy:
    """Some bound pods. Every array has an entry for each."""

    def __init__(self, pods: PodTable, gang_pods: GangPods, rows: Ids, now: float) -> None:
        own, noted = pods.lifetimes.take(rows), gang_pods.of(rows)
        self.rows = rows
        self.usage: Usage = pods.usage(rows)
        self.groups: Ids = noted["group"]
        self.priorities: Ids = noted["priority"]
        self.protected_until: Floats = noted["protected_until"]
        self.is_lost_if_evicted: Mask = noted["is_lost_if_evicted"]
        self.starts: Floats = np.minimum(own["start"], now)
        told = gang_pods.ending_at(rows, now)
        self.is_leaving: Mask = (told < math.inf) & (now < told + config.OVERDUE_SECONDS)
        self.is_stuck: Mask = (own["deletion"] < math.inf) & ~self.is_leaving  # its node is away
        ends = np.minimum(self.starts + own["limit"], noted["end"])
        ends = np.where((now < ends + config.OVERDUE_SECONDS) & ~self.is_stuck, ends, math.inf)
        # Work in borrowed room can be stopped when that room is needed.
        ends = np.minimum(ends, np.maximum(noted["borrowed_until"], now))
        self.ends: Floats = np.where(self.is_leaving, told, ends)
        self.is_endless: Mask = self.is_stuck | (own["restarts"] & (self.ends == math.inf))


class Drain:
    """All whose room comes free in time: bound pods, then those that room is reserved for."""

    def __init__(
        self, gangs: dict[GangKey, GangInfo], ledger: Ledger, gang_pods: GangPods, now: float
    ) -> None:
        self._pods = pods = ledger.fleet.pods
        rows = pods.below(RESIDENT)
        if len(predecessors := ledger.predecessors(ledger.holders(Reason.REPLACEMENT))):
            rows = np.setdiff1d(rows, predecessors)  # their room is their successors'
        bound = Occupancy(pods, gang_pods, rows, now)
        usages, ends, is_endless = [bound.usage], [bound.ends], [bound.is_endless]
        self._rows, self._spans, count = rows, dict[tuple[GangKey, Reason], slice](), len(rows)
        for reason in (Reason.RELEASED, Reason.REPLACEMENT):
            for gang in filter(None, map(gangs.get, ledger.holders(reason))):
                usages.append(ledger.usage(reason, [gang.key]))
                size, end = len(usages[-1].slots), expected_end(gang)
                end = end if now < end + config.OVERDUE_SECONDS else math.inf
                if run := gang.state.run:
                    end = min(end, max(run.borrowed_until, now))
                restarts = bool(gang.owner and gang.owner.kind.endless)
                ends.append(np.full(size, end))
                is_endless.append(np.full(size, restarts and end == math.inf))
                self._spans[gang.key, reason] = slice(count, count := count + size)
        self.usage = Usage.joined(usages)
        self.ends: Floats = np.concatenate(ends)
        self.is_endless: Mask = np.concatenate(is_endless)
        self.starts: Floats = np.append(bound.starts, np.full(count - len(rows), now))

    def apart_from(self, gang: GangInfo) -> Mask:
        """A gang doesn't wait for itself to end."""
        keys, others = (gang.key, *gang.revisions), np.ones(len(self.ends), bool)
        uids: Iterable[str] = (uid for key in keys for uid in gang.cache.gangs.get(key, ()))
        if len(rows := self._pods.rows_of(uids)):
            others[: len(self._rows)] = ~np.isin(self._rows, rows)
        for (key, _), span in self._spans.items():
            if key in keys:
                others[span] = False
        return others
