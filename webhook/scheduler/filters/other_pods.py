"""Bound pods, and the gang pods that are on their way to a host. Answers are their nodes' slots."""

from collections.abc import Collection, Iterator, Mapping
from functools import partial

import numpy as np

from webhook.capacity.arrays import Ids
from webhook.scheduler.cache.cache import Cache
from webhook.scheduler.cache.pods import PodInfo
from webhook.scheduler.ledger import Ledger
from webhook.scheduler.status import Reason
from webhook.workloads.affinity import RequiredTerm
from webhook.workloads.objects import labels
from webhook.workloads.selectors import matches


class OtherPods:
    def __init__(self, cache: Cache, ledger: Ledger, gone: Collection[str]) -> None:
        self.table = cache.fleet.table
        self.gone = gone
        self._cache = cache
        self._ledger = ledger

    def matching(self, pod: PodInfo, terms: Collection[RequiredTerm]) -> Ids:
        """Those that match all of these terms of `pod`."""

        def is_covered(namespace: str) -> bool:
            return all(self._covers(term, pod.gang.namespace, namespace) for term in terms)

        def is_selected(theirs: Mapping[str, str]) -> bool:
            return all(matches(term.selector, theirs) for term in terms)

        rows = self._cache.fleet.pods.matching(is_covered, lambda t: is_selected(dict(t.labels)))
        released = (
            slots
            for other, slots in self.released()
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
        for other, slots in self.released():
            terms = self.anti_affinity(other)
            yield from ((t.key, slots) for t in terms if selects(other.gang.namespace, t))

    def anti_affinity(self, pod: PodInfo) -> tuple[RequiredTerm, ...]:
        bound = self._cache.fleet.pods
        if pod.constraints:
            return pod.constraints.anti_affinity
        return bound.traits(bound.rows[pod.uid]).anti_affinity

    def released(self) -> Iterator[tuple[PodInfo, Ids]]:
        """For each gang, one of its unbound pods, and the hosts of all that are released."""
        for key in self._ledger.holders(Reason.RELEASED):
            unbound = (pod for pod in self._cache.gangs.get(key, {}).values() if not pod.is_bound)
            if (pod := next(unbound, None)) and pod.uid not in self.gone:
                yield pod, self._ledger.usage(Reason.RELEASED, [key]).slots

    def domains(self, key: str) -> Ids:
        """A number for each node's value of that label, which is 0 if it has none."""
        column = self.table.labels.columns.get(key)
        return column.ids if column else np.zeros(self.table.capacity, np.int32)

    def _slots(self, rows: Ids) -> Ids:
        bound = self._cache.fleet.pods
        return bound.slots[np.setdiff1d(rows, bound.rows_of(self.gone))]

    def _covers(self, term: RequiredTerm, own: str, namespace: str) -> bool:
        return term.covers(own, namespace, labels(self._cache.namespaces.get(namespace, {})))
