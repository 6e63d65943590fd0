"""Those of kube-scheduler's filters that depend on other pods. docs/filters.md lists them all.

What depends on the node alone is in a pod's shape, which also decides the level that a gang gets.
What is here may pass, so a gang waits for it.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from webhook.capacity.arrays import Counts
from webhook.scheduler.filters.affinity import inter_pod_affinity
from webhook.scheduler.filters.other_pods import OtherPods
from webhook.scheduler.filters.spread import topology_spread
from webhook.scheduler.filters.volume_limits import volume_limits
from webhook.scheduler.filters.volumes import volume_binding
from webhook.scheduler.gang.info import GangInfo, Rank
from webhook.scheduler.ledger import Ledger
from webhook.workloads.shape import PodShape


class Filter(NamedTuple):
    cause: str  # completes "... rules out some nodes"
    caps: Mapping[PodShape, Counts]  # the most pods of each shape that each node may take


def filters(
    gang: GangInfo, ranks: Sequence[Rank], ledger: Ledger, gone: Collection[str] = ()
) -> list[Filter]:
    """`gone` are pods that will have left by then."""
    others = OtherPods(gang.cache, ledger, gone)
    by_role: dict[str, dict[PodShape, list[Rank]]] = {}
    for rank in ranks:
        by_role.setdefault(rank.role, {}).setdefault(gang.shape(rank), []).append(rank)
    found = []
    for role, by_shape in by_role.items():
        if pod := gang.examples.get(role):
            for cause, caps in chain(inter_pod_affinity(pod, others), topology_spread(pod, others)):
                found.append(Filter(cause, dict.fromkeys(by_shape, caps)))
        for shape, alike in by_shape.items():
            limits = chain(volume_binding(gang, alike, others), volume_limits(gang, alike, others))
            found += [Filter(why, {shape: caps}) for why, caps in limits]
    return found
