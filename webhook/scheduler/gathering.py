"""Whether a gang's waiting pods are ready to be given room, and in what steps."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

from webhook.scheduler.gang import GangInfo, Rank, in_rank_order, pods_of
from webhook.workloads.claims import ResolvedClaims

# A gang that is short of pods, and has had no new one for this long, will get no more.
SETTLE_SECONDS = 15.0
# Unless it has lost one, which a Job may take ten minutes to replace.
REPLACEMENT_SECONDS = 660.0
# Long enough for a controller's next batch of pods, or for a workload's new size to be seen.
MOMENT_SECONDS = 2.0


def obstacle(gang: GangInfo) -> str | None:
    """Why kube-scheduler could not bind some waiting pod, wherever we sent it."""
    for pod, constraints in zip(pods_of(gang.waiting), gang.constraints, strict=True):
        if constraints.other_gates:
            return f"pod {pod.name} has another scheduling gate, {constraints.other_gates[0]}"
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
    state, have = gang.state, len(gang.waiting) + len(gang.placed)
    if gang.owner and not gang.wanted:
        return math.inf  # it is suspended, finished or being deleted, and its pods are going
    if gang.has_pods_to_evict:
        return math.inf  # an eviction may yet be refused, and then nothing must have moved
    if gang.exempt or have == gang.wanted or (have < gang.wanted and gang.staged):
        return -math.inf
    if state.quota_until > -math.inf:
        return state.quota_until
    if not gang.wanted:
        # The garbage collector deletes the pods of a workload that is gone, or else disowns them.
        is_owned = any(pod.controller == state.workload for pod in pods_of(gang.waiting))
        was_known = state.lost_at > -math.inf
        return max(state.newest_pod_at, state.lost_at) + (
            REPLACEMENT_SECONDS if is_owned and was_known else SETTLE_SECONDS
        )
    if have > gang.wanted or gang.spec.independent:
        return max(state.newest_pod_at, state.lost_at) + MOMENT_SECONDS
    if have < state.most_pods and gang.owner:
        return max(state.newest_pod_at + SETTLE_SECONDS, state.lost_at + REPLACEMENT_SECONDS)
    return max(state.newest_pod_at, state.lost_at) + SETTLE_SECONDS


def whole(gang: GangInfo) -> list[Rank]:
    return in_rank_order(gang.waiting, gang.missing) if gang.missing else gang.waiting


def least(gang: GangInfo) -> list[Rank]:
    """The ranks that must all have room before any pod is released."""
    spec, owner = gang.spec, gang.owner
    ranks = whole(gang) if gang.staged else gang.waiting
    enough = spec.min_partitions * spec.partition_size or (owner.minimum if owner else 0)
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
        if partition not in begun and _is_ready(ranks, now >= gathered):
            yield ranks, False


def next_ranks(gang: GangInfo, now: float) -> list[Rank]:
    """The fewest for which room would be of use now. Empty while it gathers."""
    if not gang.placed:
        return least(gang) if now >= gathered_at(gang) else []
    ranks, in_part = next(joining(gang, now), ([], False))
    return ranks[:1] if in_part else ranks


def _is_ready(ranks: Sequence[Rank], gathered: bool) -> bool:
    present = len(pods_of(ranks))
    return present == len(ranks) or (gathered and present > 0)
