"""All that holds room, in arrays: how long it will, and what its leaving would cost."""

import math
from collections.abc import Iterable

import numpy as np

from webhook.capacity.arrays import Floats, Ids, Mask, grown
from webhook.capacity.pods import PodTable
from webhook.capacity.records import RESIDENT
from webhook.capacity.usage import Usage
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.gang import GangInfo
from webhook.scheduler.ledger import Ledger
from webhook.scheduler.limits import OVERDUE_SECONDS, expected_end
from webhook.scheduler.status import Reason

_COLUMNS = np.dtype(
    [
        ("serial", np.int64),  # of the pod that this was noted for
        ("group", np.int32),  # a row of the pods that are preempted together
        ("priority", np.int64),  # the highest in that group
        ("end", np.float64),
        ("protected_until", np.float64),
        ("is_evicted", np.bool_),
        ("is_lost_if_evicted", np.bool_),
    ]
)


class GangPods:
    """What the leader knows of bound pods by way of their gangs, in the index's own rows."""

    def __init__(self, pods: PodTable) -> None:
        self.version = 0  # changes with the end of a pod that had been noted
        self._pods = pods
        self._columns = np.zeros(0, _COLUMNS)

    def note(self, gang: GangInfo) -> None:
        own = gang.cache.gangs.get(gang.key, {})
        if not len(rows := self._pods.rows_of(own)):
            return
        state, owner, old = gang.state, gang.owner, self._of(rows)
        new = np.zeros(len(rows), _COLUMNS)
        new["serial"] = self._pods.lifetimes["serial"][rows]
        new["group"] = rows.min() if is_preempted_whole(gang) else rows
        new["priority"] = self._pods.priorities[rows].max()
        new["end"] = expected_end(gang)
        protected_until = (state.start_time or 0) + gang.spec.min_runtime
        new["protected_until"] = max(protected_until, state.next_eviction)
        new["is_lost_if_evicted"] = is_preempted_whole(gang) and not (
            owner and owner.can_be_requeued
        )
        if gang.has_pods_to_evict:
            is_evicted = np.isin(rows, self._pods.rows_of(pod.uid for pod in gang.leaving))
            new["is_evicted"], new["end"][is_evicted] = is_evicted, state.evicting_until
        if ((old["serial"] == new["serial"]) & (old["end"] != new["end"])).any():
            self.version += 1
        self._columns[rows] = new

    def of(self, rows: Ids) -> np.ndarray:
        """A pod in no gang is a group of its own."""
        found = self._of(rows)
        is_lone = found["serial"] != self._pods.lifetimes["serial"][rows]
        lone = rows[is_lone]
        found[is_lone] = (0, 0, 0, math.inf, -math.inf, False, False)
        found["group"][is_lone], found["priority"][is_lone] = lone, self._pods.priorities[lone]
        return found

    def _of(self, rows: Ids) -> np.ndarray:
        if len(self._columns) < len(self._pods.slots):
            self._columns = grown(self._columns, len(self._pods.slots))
        return self._columns.take(rows)


def is_preempted_whole(gang: GangInfo) -> bool:
    """Or else its pods are of use one by one, and their controller makes up for any that goes."""
    if gang.owner is None:
        return not gang.spec.single
    return not (gang.spec.independent and gang.owner.kind.replaces_evicted_pods)


class Occupancy:
    """Some bound pods. Every array has an entry for each."""

    def __init__(self, pods: PodTable, gang_pods: GangPods, rows: Ids, now: float) -> None:
        own, noted = pods.lifetimes.take(rows), gang_pods.of(rows)
        self.rows = rows
        self.usage: Usage = pods.usage(rows)
        self.serials: Ids = own["serial"]
        self.groups: Ids = noted["group"]
        self.priorities: Ids = noted["priority"]
        self.protected_until: Floats = noted["protected_until"]
        self.is_lost_if_evicted: Mask = noted["is_lost_if_evicted"]
        self.starts: Floats = np.minimum(own["start"], now)
        ends = np.minimum(self.starts + own["limit"], noted["end"])
        is_deleted = own["deletion"] < math.inf
        ends = np.where(is_deleted, own["deletion"], ends)
        self.ends: Floats = np.where(now < ends + OVERDUE_SECONDS, ends, math.inf)
        self.is_leaving: Mask = (is_deleted | noted["is_evicted"]) & (self.ends < math.inf)
        self.is_stuck: Mask = is_deleted & (self.ends == math.inf)  # its node doesn't end it
        self.is_endless: Mask = self.is_stuck | (own["restarts"] & (self.ends == math.inf))


class Drain:
    """All whose room comes free in time: bound pods, then those that room is reserved for."""

    def __init__(
        self, gangs: dict[GangKey, GangInfo], ledger: Ledger, gang_pods: GangPods, now: float
    ) -> None:
        self._pods = pods = ledger.fleet.pods
        rows = pods.below(RESIDENT)
        if len(outgoing := ledger.outgoing(ledger.holders(Reason.REPLACEMENT))):
            rows = np.setdiff1d(rows, outgoing)  # their room is their successors'
        bound = Occupancy(pods, gang_pods, rows, now)
        usages, ends, is_endless = [bound.usage], [bound.ends], [bound.is_endless]
        self._rows, self._spans, count = rows, dict[tuple[GangKey, Reason], slice](), len(rows)
        for reason in (Reason.RELEASED, Reason.REPLACEMENT):
            for gang in filter(None, map(gangs.get, ledger.holders(reason))):
                usages.append(ledger.usage(reason, [gang.key]))
                size, end = len(usages[-1].slots), expected_end(gang)
                end = end if now < end + OVERDUE_SECONDS else math.inf
                restarts = bool(gang.owner and gang.owner.kind.endless)
                ends.append(np.full(size, end))
                is_endless.append(np.full(size, restarts and end == math.inf))
                self._spans[gang.key, reason] = slice(count, count := count + size)
        self.usage = Usage.joined(usages)
        self.ends: Floats = np.concatenate(ends)
        self.is_endless: Mask = np.concatenate(is_endless)
        self.serials: Ids = np.append(bound.serials, np.zeros(count - len(rows), int))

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
