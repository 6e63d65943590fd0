"""Those of kube-scheduler's filters that depend on other pods."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from webhook.capacity.arrays import Counts, Ids, Mask
from webhook.scheduler.cache.cache import Cache
from webhook.scheduler.cache.pods import GangKey, PodInfo
from webhook.scheduler.gang import GangInfo, Rank
from webhook.scheduler.ledger import Ledger
from webhook.scheduler.status import Reason
from webhook.workloads.affinity import RequiredTerm
from webhook.workloads.objects import labels
from webhook.workloads.selectors import matches
from webhook.workloads.shape import NO_LIMIT, PodShape


class Filter(NamedTuple):
    cause: str  # completes "... rules out some nodes"
    caps: Mapping[PodShape, Counts]  # the most pods of each shape that each node may take


def filters(
    gang: GangInfo, ranks: Iterable[Rank], ledger: Ledger, gone: Collection[str] = ()
) -> list[Filter]:
    """`gone` are pods that will have left by then."""
    others = _OtherPods(gang.cache, ledger, gone)
    examples = {rank.role: rank.pod for rank in reversed(gang.waiting or gang.placed) if rank.pod}
    found = []
    for role, shape in {(rank.role, gang.shape(rank)) for rank in ranks}:
        if pod := examples.get(role):
            found += [Filter(cause, {shape: caps}) for cause, caps in _caps(pod, shape, others)]
    return found


def _caps(pod: PodInfo, shape: PodShape, others: "_OtherPods") -> Iterator[tuple[str, Counts]]:
    affinity = pod.constraints.affinity if pod.constraints else ()
    anti_affinity = pod.constraints.anti_affinity if pod.constraints else ()
    # A pod counts only if it matches every term. With no such pod, the first may go anywhere.
    if affinity and len(peers := others.matching(pod, affinity)):
        beside = np.logical_and.reduce([others.around(peers, term.key) for term in affinity])
        yield "its required podAffinity", beside * NO_LIMIT
    for term in anti_affinity:
        if len(rivals := others.matching(pod, [term])):
            yield "its podAntiAffinity", ~others.around(rivals, term.key) * NO_LIMIT
    for key, slots in others.refusing(pod):
        yield "another pod's podAntiAffinity", ~others.around(slots, key) * NO_LIMIT
    if shape.per_node < NO_LIMIT and not anti_affinity and len(own := others.of_gang(pod.gang)):
        crowd = np.bincount(own, minlength=others.nodes)
        yield "its spread over nodes", np.maximum(shape.per_node - crowd, 0)


class _OtherPods:
    """Bound pods, and the gang pods that are on their way to a host. Answers are their slots."""

    def __init__(self, cache: Cache, ledger: Ledger, gone: Collection[str]) -> None:
        self.nodes = cache.fleet.table.capacity
        self._cache = cache
        self._ledger = ledger
        self._gone = gone

    def matching(self, pod: PodInfo, terms: Collection[RequiredTerm]) -> Ids:
        def is_covered(namespace: str) -> bool:
            return all(self._covers(term, pod.gang.namespace, namespace) for term in terms)

        def is_selected(theirs: Mapping[str, str]) -> bool:
            return all(matches(term.selector, theirs) for term in terms)

        rows = self._cache.fleet.pods.matching(is_covered, lambda t: is_selected(dict(t.labels)))
        released = (
            slots
            for other, slots in self._released()
            if is_covered(other.gang.namespace) and is_selected(other.labels)
        )
        return np.concatenate([self._slots(rows), *released])

    def refusing(self, pod: PodInfo) -> Iterator[tuple[str, Ids]]:
        """The topology keys on which other pods keep this one away, with those pods."""

        def selects(namespace: str, term: RequiredTerm) -> bool:
            return self._covers(term, namespace, pod.gang.namespace) and matches(term.selector, own)

        own, bound = pod.labels, self._cache.fleet.pods
        by_key: dict[str, list[int]] = {}
        for traits, trait_id in bound.with_anti_affinity.items():
            for term in filter(partial(selects, traits.namespace), traits.anti_affinity):
                by_key.setdefault(term.key, []).append(trait_id)
        yield from ((key, self._slots(bound.having(ids))) for key, ids in by_key.items())
        for other, slots in self._released():
            terms = other.constraints.anti_affinity if other.constraints else ()
            yield from ((t.key, slots) for t in terms if selects(other.gang.namespace, t))

    def of_gang(self, key: GangKey) -> Ids:
        rows = self._cache.fleet.pods.rows_of(self._cache.gangs.get(key, ()))
        return np.concatenate([self._slots(rows), self._ledger.usage(Reason.RELEASED, [key]).slots])

    def around(self, slots: Ids, key: str) -> Mask:
        """The nodes that share a value of `key` with one of these."""
        column = self._cache.fleet.table.labels.columns.get(key)
        if column is None:
            return np.zeros(self.nodes, bool)
        return np.isin(column.ids, column.ids[slots]) & (column.ids > 0)

    def _released(self) -> Iterator[tuple[PodInfo, Ids]]:
        for key in self._ledger.holders(Reason.RELEASED):
            unbound = (pod for pod in self._cache.gangs.get(key, {}).values() if not pod.is_bound)
            if (pod := next(unbound, None)) and pod.uid not in self._gone:
                yield pod, self._ledger.usage(Reason.RELEASED, [key]).slots

    def _slots(self, rows: Ids) -> Ids:
        bound = self._cache.fleet.pods
        return bound.slots[np.setdiff1d(rows, bound.rows_of(self._gone))]

    def _covers(self, term: RequiredTerm, own: str, namespace: str) -> bool:
        return term.covers(own, namespace, labels(self._cache.namespaces.get(namespace, {})))
