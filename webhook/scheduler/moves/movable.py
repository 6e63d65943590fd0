"""The bound pods whose workloads may be moved, in the index's own rows."""

from collections.abc import Collection, Iterator

import numpy as np

from webhook.capacity.arrays import Floats, Ids, Mask, grown
from webhook.capacity.records import RESIDENT, PodTraits
from webhook.fit.movable import Movable, WorkloadName
from webhook.scheduler import config
from webhook.scheduler.cache.cache import Cache
from webhook.scheduler.cache.owners import lone_job
from webhook.workloads.kinds.apps import DEPLOYMENT, STATEFUL_SET
from webhook.workloads.kinds.batch import JOB

_ROWS_AT_ONCE = 256
_COLUMNS = np.dtype(
    [
        ("serial", np.int64),  # of the pod that this was noted for
        ("workload", np.int64),  # a hash of its name
        ("is_movable", np.bool_),
        ("min_runtime", np.float64),
    ]
)


class MovablePods:
    """A pod is looked up once, and again when its workload changes."""

    def __init__(self, cache: Cache) -> None:
        self.version = 0
        self._cache = cache
        self._pods = cache.fleet.pods
        self._notes = np.zeros(0, _COLUMNS)

    def forget(self, workloads: Collection[WorkloadName]) -> None:
        self._notes["serial"][np.isin(self._notes["workload"], list(map(hash, workloads)))] = 0

    def catch_up(self) -> Iterator[None]:
        """Yields now and then, since a new leader has every pod to look up."""
        if not self._cache.movable:
            return
        rows = self._pods.below(RESIDENT)
        for count, row in enumerate(rows[~self._is_noted(rows)].tolist(), 1):
            self._note(row)
            if count % _ROWS_AT_ONCE == 0:
                yield

    def rows(self, priority: int = RESIDENT - 1) -> Ids:
        """Of those that have no higher priority."""
        if not self._cache.movable:
            return np.zeros(0, np.intp)
        rows = self._pods.below(priority + 1)
        movable: Ids = rows[self._is_noted(rows) & self._notes["is_movable"][rows]]
        return movable

    def protected_until(self, rows: Ids, now: float) -> Floats:
        """By its minimum run time, and by the last move of any pod of its workload."""
        notes, lifetimes, everyone = self._notes, self._pods.lifetimes, self.rows()
        starts = np.minimum(lifetimes["start"], now)  # its kubelet may have yet to say
        moved = everyone[lifetimes["was_moved"][everyone]]
        names, which = np.unique(notes["workload"][np.append(rows, moved)], return_inverse=True)
        moved_at = np.full(len(names), -np.inf)
        np.maximum.at(moved_at, which[len(rows) :], starts[moved])
        again_at = moved_at[which[: len(rows)]] + config.MOVE_AGAIN_SECONDS
        until: Floats = np.maximum(starts[rows] + notes["min_runtime"][rows], again_at)
        return until

    def workload_of(self, row: int) -> Movable | None:
        """None unless this pod can be restarted with no failure counted."""
        traits, name = self._pods.traits(row), self._name(row)
        if (movable := self._cache.movable.get(name) if name else None) is None:
            return None
        if (pod := self._cache.pods.get(self._pods.uids[row])) and (
            owner := self._cache.owners.of(pod)
        ):
            return movable if owner.can_be_requeued and owner.gangs == 1 else None
        if movable.is_gang or not (traits.owner and traits.footprint.accelerators):
            return None
        if movable.reference.kind != DEPLOYMENT.kind and movable.reference != traits.owner:
            return None
        can_be_suspended = movable.pods == 1 and lone_job(traits)
        return movable if can_be_suspended or movable.ignores_evictions else None

    def _is_noted(self, rows: Ids) -> Mask:
        if len(self._notes) < len(self._pods.slots):
            self._notes = grown(self._notes, len(self._pods.slots))
        is_noted: Mask = self._notes["serial"][rows] == self._pods.lifetimes["serial"][rows]
        return is_noted

    def _note(self, row: int) -> None:
        name, movable = self._name(row), self.workload_of(row)
        # The watches may have yet to show a gang's workload.
        is_final = name or self._pods.uids[row] not in self._cache.pods
        serial = self._pods.lifetimes["serial"][row] if is_final else 0
        self._notes[row] = serial, hash(name), bool(movable), movable.min_runtime if movable else 0
        self.version += bool(movable)

    def _name(self, row: int) -> WorkloadName | None:
        pod = self._cache.pods.get(self._pods.uids[row])
        if pod and (owner := self._cache.owners.of(pod)):
            return owner.namespace, owner.reference.kind, owner.reference.name
        return None if pod and not pod.spec.single else maker_of(self._pods.traits(row))


def maker_of(pod: PodTraits) -> WorkloadName | None:
    """Of the kinds whose pods can be moved one by one."""
    if pod.owner is None:
        return None
    kind, name = pod.owner.kind, pod.owner.name
    if kind == "ReplicaSet" and (revision := dict(pod.labels).get(DEPLOYMENT.revision_label)):
        return pod.namespace, DEPLOYMENT.kind, name.removesuffix(f"-{revision}")
    return (pod.namespace, kind, name) if kind in (JOB.kind, STATEFUL_SET.kind) else None
