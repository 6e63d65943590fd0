"""kube-scheduler's PodTopologySpread.

The skew is taken over all the nodes that the pod's owner allowed. kube-scheduler takes it over
those that are left once the pod is pinned, and would let the pin undo the constraint.
"""

from collections.abc import Iterator

import numpy as np

from webhook.capacity.arrays import Counts
from webhook.capacity.room import eligible_nodes
from webhook.scheduler.cache.pods import PodInfo
from webhook.scheduler.filters.other_pods import OtherPods
from webhook.workloads.affinity import RequiredTerm
from webhook.workloads.selectors import Requirement, Toleration, matches
from webhook.workloads.shape import NO_LIMIT, PodShape

_ANY_TAINT = (Toleration("", "Exists", "", ""),)


def topology_spread(pod: PodInfo, others: OtherPods) -> Iterator[tuple[str, Counts]]:
    if pod.constraints is None:
        return
    shape, spreads = pod.constraints.shape, pod.constraints.spreads
    has_all_keys = [Requirement(each.key, "Exists") for each in spreads]
    for spread in spreads:
        selection = (shape if spread.honors_affinity else PodShape())._replace(
            tolerations=shape.tolerations if spread.honors_taints else _ANY_TAINT
        )
        counted = eligible_nodes(others.table, selection.requiring(*has_all_keys))
        domains = others.domains(spread.key)
        room = np.full(len(domains), spread.max_skew)
        if spread.selector:  # an empty one counts no pod
            slots = others.matching(pod, [RequiredTerm(spread.key, spread.selector)])
            pods = np.bincount(domains[slots[counted[slots]]], minlength=domains.max() + 1)
            each = pods[np.unique(domains[counted])]
            room += (each.min() if len(each) >= spread.min_domains else 0) - pods[domains]
        if not (spread.selector and matches(spread.selector, pod.labels)):
            room = (room >= 0) * NO_LIMIT
        yield "its topologySpreadConstraints", room.clip(0, NO_LIMIT) * (domains > 0)
