"""kube-scheduler's InterPodAffinity."""

from collections.abc import Iterator

import numpy as np

from webhook.capacity.arrays import Counts, Ids, Mask
from webhook.scheduler.cache.pods import PodInfo
from webhook.scheduler.filters.other_pods import OtherPods
from webhook.workloads.selectors import matches
from webhook.workloads.shape import NO_LIMIT


def inter_pod_affinity(pod: PodInfo, others: OtherPods) -> Iterator[tuple[str, Counts]]:
    def around(slots: Ids, key: str) -> Mask:
        domains = others.domains(key)
        return np.isin(domains, domains[slots]) & (domains > 0)

    if pod.constraints and (affinity := pod.constraints.affinity):
        peers = others.matching(pod, affinity)
        is_followed = any(others.domains(term.key)[peers].any() for term in affinity)
        # Pods that follow only each other need no leader, or none of them could be first.
        if is_followed or not all(matches(term.selector, pod.labels) for term in affinity):
            beside = np.logical_and.reduce([around(peers, term.key) for term in affinity])
            yield "its required podAffinity", beside * NO_LIMIT
    for term in others.anti_affinity(pod):
        if len(rivals := others.matching(pod, [term])):
            yield "its podAntiAffinity", ~around(rivals, term.key) * NO_LIMIT
    for key, slots in others.refusing(pod):
        yield "another pod's podAntiAffinity", ~around(slots, key) * NO_LIMIT
