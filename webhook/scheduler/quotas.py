"""A gang that a ResourceQuota keeps from being whole."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from webhook.scheduler.gang.info import GangInfo, Rank
from webhook.scheduler.gang.lifecycle import Evicting
from webhook.workloads.quotas import CLAIMS, DEVICES_OF_CLASS, ResourceQuota


def is_incomplete(gang: GangInfo) -> bool:
    """It lacks pods or claims that it would be of no use without."""
    if not (gang.owner and gang.waits_for_room) or gang.old_pods:
        return False
    if gang.state.run:
        # A pod that is ending holds its part of the quota for its successor.
        may_lack = quotas_of(gang) and (gang.placed or gang.waiting) and not gang.leaving
    else:
        may_lack = gang.waiting and not isinstance(gang.state.lifecycle, Evicting)
    return bool(may_lack and (lacking(gang) or _without_claims(gang)))


def lacking(gang: GangInfo) -> list[Rank]:
    """The fewest more that it could start with, or those that it has lost since."""
    if gang.state.run:
        return [rank for rank in gang.missing if rank.number in gang.state.replacing]
    spec, minimum = gang.spec, gang.owner.minimum if gang.owner else 0
    enough = spec.min_partitions * spec.partition_size or minimum or gang.wanted
    return gang.missing[: max(enough - len(gang.waiting), 0)]


def quotas_of(gang: GangInfo) -> Collection[ResourceQuota]:
    return gang.cache.quotas.get(gang.key.namespace, {}).values()


def quota_in_the_way(gang: GangInfo) -> ResourceQuota | None:
    """One that has no room now for the pods or claims that it lacks."""
    full = (each for each in quotas_of(gang) if not has_room(each, still_needed(each, gang)))
    return too_small(gang) or next(full, None)


def too_small(gang: GangInfo) -> ResourceQuota | None:
    """One that could never hold it."""
    for quota in quotas_of(gang):
        needed = held(quota, gang) + still_needed(quota, gang)
        if any(needed[limit.resource] > limit.amount for limit in quota.limits):
            return quota
    return None


def has_room(quota: ResourceQuota, needed: Mapping[str, int]) -> bool:
    return all(
        needed[each.resource] <= each.amount - each.used
        for each in quota.limits
        if needed.get(each.resource, 0) > 0
    )


def held(quota: ResourceQuota, gang: GangInfo) -> Counter[str]:
    claimed = _for_claims(gang, gang.waiting) - _for_claims(gang, _without_claims(gang))
    return _for_pods(quota, gang, gang.waiting) + claimed


def still_needed(quota: ResourceQuota, gang: GangInfo) -> Counter[str]:
    ranks = lacking(gang)
    return _for_pods(quota, gang, ranks) + _for_claims(gang, ranks + _without_claims(gang))


def _without_claims(gang: GangInfo) -> list[Rank]:
    """A quota on devices admits a pod, and refuses the claim that is made for it."""
    known, namespace = gang.cache.fleet.claims.claims, gang.key.namespace
    return [
        rank
        for rank in gang.waiting
        if rank.pod
        and any(c.template and (namespace, c.claim) not in known for c in rank.pod.device_claims)
    ]


def _for_claims(gang: GangInfo, ranks: Iterable[Rank]) -> Counter[str]:
    total: Counter[str] = Counter()
    for needs in filter(None, (gang.footprint(rank).devices for rank in ranks)):
        total[CLAIMS] += len(needs.own)
        for first, *_ in (alternatives for spec in needs.own for alternatives in spec.requests):
            total[first.device_class + DEVICES_OF_CLASS] += first.count
    return total


def _for_pods(quota: ResourceQuota, gang: GangInfo, ranks: Iterable[Rank]) -> Counter[str]:
    """A pod that doesn't exist yet is in the scopes of one of its role, or else of any."""
    examples = (*gang.examples.values(),)

    def is_in_scope(rank: Rank) -> bool:
        pod = rank.pod or gang.examples.get(rank.role) or examples[0]
        return not pod.constraints or quota.covers(dict(pod.constraints.quota_scopes))

    total: Counter[str] = Counter()
    for footprint, pods in Counter(map(gang.footprint, filter(is_in_scope, ranks))).items():
        total.update({resource: pods * needed for resource, needed in footprint.requests})
    return total
