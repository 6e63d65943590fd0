"""How far a moved pod's replacement has come.

A Deployment's replica is replaced before it is stopped. It is detached from its ReplicaSet, which
then makes another, and it serves until that one is ready. Its label is the only record that undoing
this needs, so any leader attaches it again if no move names it.
"""

from collections import Counter
from collections.abc import Container, Iterator

from webhook import keys
from webhook.capacity.pods import PodTable
from webhook.fit.movable import controller_digest
from webhook.scheduler.cache.cache import Cache
from webhook.scheduler.eviction.model import Eviction, Victim
from webhook.scheduler.operations import Attach
from webhook.scheduler.status import Method
from webhook.workloads.reference import Reference


class Replacements:
    """They are counted, since nothing on a pod says for certain which one it replaces."""

    def __init__(self, pods: PodTable, move: Eviction) -> None:
        self._pods = pods
        self._victims = Counter(victim.workload for victim in move.victims)
        moved = set(move.pods)
        self._others = {
            uid: [row for row in rows if pods.uids[row] not in moved]
            for uid, rows in pods.staying(self._victims).items()
        }

    def are_bound(self, victim: Victim) -> bool:
        rows = self._others.get(victim.workload, [])
        namespaces = (self._pods.traits(row).namespace for row in rows)
        own = (controller_digest(n, victim.workload) in victim.controllers for n in namespaces)
        return sum(own) >= self._wanted(victim)

    def are_ready(self, victim: Victim) -> bool:
        rows = self._others.get(victim.workload, [])
        return sum(map(self._pods.is_ready, rows)) >= self._wanted(victim)

    def one_of(self, victim: Victim) -> int | None:
        return next(iter(self._others.get(victim.workload, ())), None)

    def _wanted(self, victim: Victim) -> int:
        return victim.fellows + self._victims[victim.workload]


def is_to_be_detached(pods: PodTable, victim: Victim) -> bool:
    row = pods.rows.get(victim.pods[0]) if victim.method is Method.REPLACE else None
    return row is not None and not (pods.is_ending(row) or pods.traits(row) in pods.detached)


def to_attach(cache: Cache, named: Container[str]) -> Iterator[Attach]:
    pods = cache.fleet.pods
    for row in pods.having(pods.detached.values()).tolist() if pods.detached else ():
        uid, name, traits = pods.uids[row], pods.name(row), pods.traits(row)
        if (
            name
            and cache.is_enabled(traits.namespace)
            and not (uid in named or pods.is_ending(row))
        ):
            revision = dict(traits.labels)[keys.DETACHED]
            yield Attach(traits.namespace, Reference("v1", "Pod", name, uid), revision)
