"""The nodes that are likely to fail again: they have just come back, or gangs fail there first.

A return is read from the node's own conditions. Failures are a set, to which pods and the stored
copy both add in any order. So replicas agree, and a new one knows what the last one did.
"""

import hashlib
from collections import defaultdict
from fnmatch import fnmatchcase
from typing import NamedTuple

import msgspec
import numpy as np

from webhook import keys
from webhook.capacity.arrays import Floats, Ids
from webhook.capacity.conditions import READY
from webhook.capacity.failures import own_failure
from webhook.capacity.health import Sign, on_most_of_a_pool
from webhook.capacity.table import NodeTable
from webhook.workloads.objects import Json, dig, labels

CONFIG_MAP, CONFIG_MAP_KEY = "closeranks-node-failures", "failures.json"

_BOOT_SECONDS = 1800.0  # a new node's conditions settle by then, and that is no return
_TOGETHER_SECONDS = 3600.0  # most of a pool back within this was a rollout, or an outage
_FOLLOW_SECONDS = 1800.0  # the other ranks may hang for so long before their collectives time out
_FEWEST_GANGS = 2
_MOST_GANGS, _MOST_OF_A_GANG = 1000, 3  # which keeps the stored copy under a megabyte


class FirstFailure(msgspec.Struct, frozen=True, order=True, rename="camel"):
    """A stored format. A gang's pod that failed while its fellows still ran."""

    at: float
    node: str
    gang: str  # a digest of its namespace and label
    pod_created_at: float

    def follows(self, other: "FirstFailure") -> bool:
        return self.pod_created_at <= other.at < self.at <= other.at + _FOLLOW_SECONDS


class Causes(NamedTuple):
    """By slot, and 0 for none."""

    returned_at: Floats
    failed_at: Floats  # when it was last true that enough gangs had failed there first

    @property
    def since(self) -> Floats:
        return np.maximum(self.returned_at, self.failed_at)


class Probation:
    def __init__(self, table: NodeTable) -> None:
        self.seconds = 0.0  # for which it lasts. With 0, nothing is noted.
        self.signs: tuple[Sign, ...] = ()
        self.version = 0  # of the failures
        self._table = table
        self._by_gang: dict[str, list[FirstFailure]] = {}
        self._known: tuple[object, Causes, Floats] | None = None

    def slots(self, now: float) -> Ids:
        """Those that have been on probation longest come first."""
        if not self.seconds:
            return np.zeros(0, np.intp)
        since = self._current()[1]
        found = np.flatnonzero(since > max(now - self.seconds, 0))
        return found[np.argsort(since[found], kind="stable")]

    @property
    def causes(self) -> Causes:
        return self._current()[0]

    def note(self, pod: Json, now: float) -> None:
        """Of a gang's pod in the phase Failed."""
        failure = own_failure(pod, now) if self.seconds else None
        if failure and failure.at > now - self.seconds:
            gang = f"{dig(pod, 'metadata', 'namespace')}/{labels(pod).get(keys.GANG)}"
            digest = hashlib.sha256(gang.encode()).hexdigest()[:12]
            self._add(FirstFailure(failure.at, failure.node, digest, failure.created_at))

    def encode(self) -> str:
        everything = sorted(each for own in self._by_gang.values() for each in own)
        return msgspec.json.encode(everything).decode()

    def restore(self, config_map: Json) -> None:
        """Raises ValueError."""
        text = str(dig(config_map, "data", CONFIG_MAP_KEY) or "[]")
        for each in msgspec.json.decode(text, type=list[FirstFailure]):
            self._add(each)

    def _add(self, new: FirstFailure) -> None:
        before = self._by_gang.get(new.gang, [])
        both = {*before, new}
        first = sorted(each for each in both if not any(map(each.follows, both)))
        # The latest on each node, so that a gang which has failed elsewhere too is known for it.
        own = sorted({each.node: each for each in first}.values())[-_MOST_OF_A_GANG:]
        if own != before:
            self._by_gang[new.gang] = own
            self.version += 1
        if len(self._by_gang) > _MOST_GANGS:
            del self._by_gang[min(own[-1] for own in self._by_gang.values()).gang]

    def _current(self) -> tuple[Causes, Floats]:
        table = self._table
        basis = table.version, table.conditions.version, self.version, self.signs, self.seconds
        if self._known is None or self._known[0] != basis:
            causes = Causes(self._returns(), self._failures())
            self._known = basis, causes, causes.since
        return self._known[1:]

    def _returns(self) -> Floats:
        table, conditions = self._table, self._table.conditions
        times = [np.where(table.ready, conditions.changed_at[READY], 0)]
        for kind, column in conditions.statuses.columns.items():
            signs = (s for s in self.signs if not s.is_label and fnmatchcase(kind, s.key))
            if bad := {value for sign in signs for value in sign.values}:
                is_good = np.array([value not in (None, *bad) for value in column.values])
                times.append(np.where(is_good[column.ids], conditions.changed_at[kind], 0))
        found: Floats = np.zeros(table.capacity)
        for at in times:
            at[(at < conditions.created_at + _BOOT_SECONDS) | (conditions.created_at == 0)] = 0
            found = np.maximum(found, self._apart_from_crowds(at))
        return found

    def _apart_from_crowds(self, at: Floats) -> Floats:
        """An agent that is rolled out sets all its conditions anew."""
        if at.any():
            is_together = abs(at - np.median(at[at > 0])) < _TOGETHER_SECONDS
            at[on_most_of_a_pool(self._table, is_together & (at > 0))] = 0
        return at

    def _failures(self) -> Floats:
        """A gang that has failed first on several nodes is itself at fault, and counts for none."""
        by_node, found = defaultdict[str, list[float]](list), np.zeros(self._table.capacity)
        for *others, last in self._by_gang.values():
            if all(each.at <= last.at - self.seconds for each in others):
                by_node[last.node].append(last.at)
        for node in by_node.keys() & self._table.slots.keys():
            latest = sorted(by_node[node])[-_FEWEST_GANGS:]
            if len(latest) == _FEWEST_GANGS and latest[0] > latest[-1] - self.seconds:
                found[self._table.slots[node]] = latest[-1]
        return found
