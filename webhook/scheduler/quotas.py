"""A gang that a ResourceQuota keeps from being whole."""

from collections import Counter
from collections.abc import Iterable, Mapping

from webhook.scheduler.gang.info import GangInfo, Rank
from webhook.workloads.quotas import ResourceQuota


def is_incomplete(gang: GangInfo) -> bool:
    """It has not started, and lacks pods that it would be of no use without."""
    is_a_start = gang.owner and not (gang.placed or gang.old_pods)
    return bool(is_a_start and gang.waiting and gang.waits_for_room and lacking(gang))


def lacking(gang: GangInfo) -> list[Rank]:
    """The fewest more that it could start with."""
    spec, minimum = gang.spec, gang.owner.minimum if gang.owner else 0
    enough = spec.min_partitions * spec.partition_size or minimum or gang.wanted
    return gang.missing[: max(enough - len(gang.waiting), 0)]


def quotas_of(gang: GangInfo) -> Iterable[ResourceQuota]:
    return gang.cache.quotas.get(gang.key.namespace, {}).values()


def quota_in_the_way(gang: GangInfo) -> ResourceQuota | None:
    """One that has no room now for the pods that it lacks."""
    ranks = lacking(gang)
    full = (each for each in quotas_of(gang) if not has_room(each, charges(each, gang, ranks)))
    return too_small(gang) or next(full, None)


def too_small(gang: GangInfo) -> ResourceQuota | None:
    """One that could never hold it."""
    for quota in quotas_of(gang):
        needed = charges(quota, gang, gang.waiting + lacking(gang))
        if any(needed[limit.resource] > limit.amount for limit in quota.limits):
            return quota
    return None


def has_room(quota: ResourceQuota, needed: Mapping[str, int]) -> bool:
    return all(
        needed[each.resource] <= each.amount - each.used
        for each in quota.limits
        if needed.get(each.resource, 0) > 0
    )


def charges(quota: ResourceQuota, gang: GangInfo, ranks: Iterable[Rank]) -> Counter[str]:
    """A pod that doesn't exist yet is in the scopes of one of its role, or else of any."""
    examples = (*gang.examples.values(),)

    def is_in_scope(rank: Rank) -> bool:
        pod = rank.pod or gang.examples.get(rank.role) or examples[0]
        return not pod.constraints or quota.covers(dict(pod.constraints.quota_scopes))

    total: Counter[str] = Counter()
    for footprint, pods in Counter(map(gang.footprint, filter(is_in_scope, ranks))).items():
        total.update({resource: pods * needed for resource, needed in footprint.requests})
    return total
