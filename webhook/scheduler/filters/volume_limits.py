"""kube-scheduler's NodeVolumeLimits: a CSI driver attaches only so many volumes to one node."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from webhook.capacity.arrays import Counts, Ids, Mask
from webhook.scheduler.cache.cache import Cache
from webhook.scheduler.cache.storage import Attachment
from webhook.scheduler.filters.other_pods import OtherPods
from webhook.scheduler.gang.info import GangInfo, Rank
from webhook.workloads.shape import NO_LIMIT


def volume_limits(
    gang: GangInfo, ranks: Sequence[Rank], others: OtherPods
) -> Iterator[tuple[str, Counts]]:
    """For ranks of one role and shape. A limit that they could not reach is no filter."""
    cache, namespace, table = gang.cache, gang.key.namespace, others.table
    attachments = cache.volumes.attachments
    if not (attachments.limits and gang.claims(ranks[0])):
        return
    needs = _Needs([cache.volumes.limited(namespace, gang.claims(rank)) for rank in ranks])
    most = np.minimum(cache.fleet.ceiling(gang.shape(ranks[0])).could, min(len(ranks), NO_LIMIT))
    for driver in needs.drivers:
        room = _Room(cache, driver)
        for pod, slots in others.released():
            if pod.claims:
                # Two pods of a gang show which of its volumes are shared.
                pods = (each for each in cache.gangs[pod.gang].values() if each is not pod)
                alike = (each for each in pods if each.spec.role == pod.spec.role)
                claims = map(cache.volumes.claims_of, [pod, *islice(alike, 1)])
                theirs = [cache.volumes.limited(pod.gang.namespace, each) for each in claims]
                room.take(_Needs(theirs), slots)
        if not len(short := np.flatnonzero(room.caps(needs) < most)):
            continue
        gone = set(others.gone)
        for slot in short.tolist() if gone else ():
            room.give_back(slot, attachments.detached(table.names[slot], gone), needs)
        yield f"the attach limit of the driver {driver}", room.caps(needs)


class _Needs:
    """Of pods that are alike. A volume that they share is attached to a node only once."""

    def __init__(self, by_pod: Sequence[set[Attachment]]) -> None:
        self.shared = set.intersection(*by_pod)
        self.own: Counter[str] = Counter()  # by driver, for each pod
        for volumes in by_pod:
            self.own |= Counter(each.driver for each in volumes - self.shared)
        self.drivers = sorted({*self.own, *(each.driver for each in self.shared)})


class _Room:
    """For the volumes of one driver."""

    def __init__(self, cache: Cache, driver: str) -> None:
        self._attachments, self._table = cache.volumes.attachments, cache.fleet.table
        self._driver = driver
        self._left = self._attachments.left(driver, self._table)
        self._lacking: dict[Attachment, Mask] = {}

    def take(self, needs: _Needs, slots: Ids) -> None:
        np.subtract.at(self._left, slots, needs.own[self._driver])
        for lacking in self._nodes_lacking(needs.shared):
            self._left[slots] -= lacking[slots]
            lacking[slots] = False

    def give_back(self, slot: int, detached: set[Attachment], needs: _Needs) -> None:
        self._left[slot] += sum(each.driver == self._driver for each in detached)
        for lacking in self._nodes_lacking(detached & needs.shared):
            lacking[slot] = True

    def caps(self, needs: _Needs) -> Counts:
        # A node that is over its limit still takes a pod that adds no volume.
        left = self._left.clip(0) - sum(self._nodes_lacking(needs.shared))
        own = needs.own[self._driver]
        caps: Counts = (left // own).clip(0, NO_LIMIT) if own else (left >= 0) * NO_LIMIT
        return caps

    def _nodes_lacking(self, volumes: Iterable[Attachment]) -> Iterator[Mask]:
        slots = self._table.slots
        for each in volumes:
            if each.driver != self._driver:
                continue
            if each not in self._lacking:
                nodes = self._attachments.nodes_with(each)
                self._lacking[each] = np.ones(len(self._left), bool)
                self._lacking[each][[slots[node] for node in nodes if node in slots]] = False
            yield self._lacking[each]
