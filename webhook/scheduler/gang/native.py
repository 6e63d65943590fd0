"""The PodGroups of Kubernetes' own that a gang's waiting pods name.

kube-scheduler binds none of a group's pods unless its `minCount` can be bound under one value of
its key. So releasing fewer, or across two values, would hang the gang with its room held.
"""

from webhook.scheduler.gang.info import GangInfo
from webhook.workloads.native_groups import NativeGroup


def native_groups(gang: GangInfo) -> list[NativeGroup]:
    return [group for group in _named(gang).values() if group and group.binds]


def min_count(gang: GangInfo) -> int:
    """The fewest of its pods that may start, or 0 if no group says."""
    groups = native_groups(gang)
    if len(groups) > 1 or (groups and not all(each.native_group for each in gang.constraints)):
        return gang.wanted  # its first ranks might hold only part of a group
    return min(groups[0].min_count, gang.wanted) if groups else 0


def missing_group(gang: GangInfo) -> str | None:
    names = (name for name, group in _named(gang).items() if group is None)
    return next((f"its PodGroup {name} doesn't exist" for name in names), None)


def beyond_us(gang: GangInfo) -> str | None:
    """Why any domain that we picked might be one that kube-scheduler can't use."""
    for group in native_groups(gang):
        if group.has_parent:
            return "its PodGroup is part of a CompositePodGroup"
        if group.key and group.key not in gang.cache.fleet.levels.known:
            return f"its PodGroup's key, {group.key}, is a level of no Topology"
    return None


def _named(gang: GangInfo) -> dict[str, NativeGroup | None]:
    if (known := gang.cache.native_groups) is None:
        return {}
    names = (each.native_group for each in gang.constraints if each.native_group)
    return {name: known.get((gang.key.namespace, name)) for name in names}
