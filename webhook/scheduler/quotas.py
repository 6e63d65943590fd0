"""A gang that a ResourceQuota keeps from being whole."""

from collections import Counter
from collections.abc import Iterable

from webhook.scheduler.cache.quotas import Quota
from webhook.scheduler.gang.info import GangInfo, Rank


def quota_in_the_way(gang: GangInfo) -> Quota | None:
    """One that refuses its next pod, and would admit all of it if others left.

    Scopes are not read: a full quota beside a gang that lacks pods is evidence enough.
    """
    quotas = gang.cache.quotas.get(gang.key.namespace, {}).values()
    if not all(q.could_admit(requests(gang, gang.waiting + gang.missing)) for q in quotas):
        return None
    one_of_each = {rank.role: rank for rank in gang.missing}.values()
    full = (q for q in quotas for rank in one_of_each if not q.admits(requests(gang, [rank])))
    return next(full, None)


def is_incomplete(gang: GangInfo) -> bool:
    """It has not started, and lacks pods that it would be of no use without."""
    owner, spec = gang.owner, gang.spec
    if owner is None or gang.placed or gang.staged or not (gang.waiting and gang.waits_for_room):
        return False
    enough = spec.min_partitions * spec.partition_size or owner.minimum or gang.wanted
    return len(gang.waiting) < min(enough, gang.wanted)


def requests(gang: GangInfo, ranks: Iterable[Rank]) -> Counter[str]:
    total: Counter[str] = Counter()
    for footprint, pods in Counter(map(gang.footprint, ranks)).items():
        total.update({resource: pods * needed for resource, needed in footprint.requests})
    return total
