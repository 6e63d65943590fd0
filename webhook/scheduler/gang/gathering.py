"""Whether a gang's waiting pods are ready to be given room, and in what steps."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

from webhook.scheduler import config
from webhook.scheduler.gang.info import GangInfo, Rank, in_rank_order, pods_of
from webhook.scheduler.gang.lifecycle import Gathering
from webhook.scheduler.gang.native import beyond_us, min_count, missing_group
from webhook.workloads.claims import ResolvedClaims


def obstacle(gang: GangInfo) -> str | None:
    """Why kube-scheduler could not bind some waiting pod, wherever we sent it."""
    for pod, constraints in zip(pods_of(gang.waiting), gang.constraints, strict=True):
        if constraints.other_gates:
            return f"pod {pod.name} has another scheduling gate, {constraints.other_gates[0]}"
    if native := missing_group(gang) or beyond_us(gang):
        return native
    volumes = gang.cache.volumes.obstacle(pods_of(gang.waiting), gang.cache.fleet.pods)
    return volumes or uncountable(gang) or _missing_device_claim(gang)


def uncountable(gang: GangInfo) -> str | None:
    """Why we can't tell where its pods have their devices."""
    return next(filter(None, (each.uncountable for each in _device_claims(gang))), None)


def _missing_device_claim(gang: GangInfo) -> str | None:
    if missing := next(filter(None, (each.missing for each in _device_claims(gang))), None):
        return missing
    known = gang.cache.fleet.claims.claims
    for pod in pods_of(gang.waiting):
        for template, claim in pod.device_claims:
            if (gang.key.namespace, claim) not in known:
                return (
                    f"pod {pod.name} has no claim yet from the template {template}, "
                    "which a ResourceQuota may prevent"
                )
    return None


def _device_claims(gang: GangInfo) -> Iterator[ResolvedClaims]:
    for rank, constraints in zip(gang.waiting, gang.constraints, strict=True):
        yield gang.devices(rank, constraints.shape)


def gathered_at(gang: GangInfo) -> float:
    """When it stops waiting for more of its pods."""
    lifecycle, pods = gang.state.lifecycle, gang.state.pods
    have, changed_at = len(gang.waiting) + len(gang.placed), max(pods.newest_at, pods.lost_at)
    if gang.owner and not gang.wanted:
        return math.inf  # it is suspended, finished or being deleted, and its pods are going
    if gang.has_pods_to_evict:
        return math.inf  # an eviction may yet be refused, and then nothing must have moved
    if gang.is_unmanaged or have == gang.wanted:
        return -math.inf
    if gang.owner and not gang.placed and have < min_count(gang):
        return math.inf
    if isinstance(lifecycle, Gathering) and lifecycle.quota_until > -math.inf:
        return lifecycle.quota_until
    if have < gang.wanted and gang.staged:
        return -math.inf
    if not gang.wanted:
        # The garbage collector deletes the pods of a workload that is gone, or else disowns them.
        is_owned = any(pod.controller == gang.workload for pod in pods_of(gang.waiting))
        is_going = is_owned and pods.lost_at > -math.inf
        return changed_at + (config.REPLACEMENT_SECONDS if is_going else config.SETTLE_SECONDS)
    if have > gang.wanted:
        return changed_at + config.MOMENT_SECONDS
    if have < pods.most and gang.owner:
        settled_at = pods.newest_at + config.SETTLE_SECONDS
        return max(settled_at, pods.lost_at + config.REPLACEMENT_SECONDS)
    return changed_at + config.SETTLE_SECONDS


def whole(gang: GangInfo) -> list[Rank]:
    return in_rank_order(gang.waiting, gang.missing) if gang.missing else gang.waiting


def least(gang: GangInfo) -> list[Rank]:
    """The ranks that must all have room before any pod is released."""
    spec, owner = gang.spec, gang.owner
    ranks = whole(gang) if gang.staged else gang.waiting
    enough = spec.min_partitions * spec.partition_size or (owner.minimum if owner else 0)
    enough = max(enough, min_count(gang))
    if spec.partition_size:
        enough += -enough % spec.partition_size
    first = ranks[:enough] if enough else ranks
    return first if pods_of(first) else ranks


def joining(gang: GangInfo, now: float) -> Iterator[tuple[list[Rank], bool]]:
    """The runs of ranks that may join a gang that is out, and whether each may join in part.

    A partition that has no pod out goes whole, with its missing ranks, once it has gathered. Such
    partitions come last, or they could take the only room that a begun one can use.
    """
    if (gathered := gathered_at(gang)) == math.inf:
        return
    begun = {gang.partition(rank) for rank in gang.placed} | {None}
    if gang.old_pods:  # a rolling update replaces them one by one, each in its own partition
        begun.update(map(gang.partition, gang.waiting))
    beside_others = (rank for rank in gang.waiting if gang.partition(rank) in begun)
    for _, run in groupby(beside_others, lambda rank: (gang.partition(rank), gang.shape(rank))):
        yield list(run), True
    for partition, run in groupby(whole(gang) if gang.spec.partition_size else (), gang.partition):
        ranks = list(run)
        if partition not in begun and _is_ready(ranks, gang.has_passed(gathered, now)):
            yield ranks, False


def next_ranks(gang: GangInfo, now: float) -> list[Rank]:
    """The fewest for which room would be of use now. Empty while it gathers."""
    if not gang.placed:
        return least(gang) if gang.has_passed(gathered_at(gang), now) else []
    ranks, in_part = next(joining(gang, now), ([], False))
    return ranks[:1] if in_part else ranks


def _is_ready(ranks: Sequence[Rank], gathered: bool) -> bool:
    present = len(pods_of(ranks))
    return present == len(ranks) or (gathered and present > 0)
