"""What each kind's controller does next, given the pods that it has."""

import sys
from typing import NamedTuple

from tests.simulation.model import Pod, Workload


class Changes(NamedTuple):
    delete: list[Pod]
    create: list[int]  # ranks


def reconciled(workload: Workload, terminating: list[Pod]) -> Changes:
    if workload.finished or workload.suspended:
        return Changes(list(workload.pods.values()), [])
    if workload.kind == "Deployment":
        return _rolling_update(workload)
    surplus = [pod for rank, pod in workload.pods.items() if rank >= workload.size]
    ranks = range(min(workload.size, workload.quota or workload.size))
    lacking = [rank for rank in ranks if rank not in workload.pods.keys() | workload.succeeded]
    if workload.kind == "Job":
        return Changes(surplus, [] if workload.restarts and terminating else lacking)
    return Changes(surplus, []) if surplus else _ordered(workload, lacking, terminating)


def _ordered(workload: Workload, lacking: list[int], terminating: list[Pod]) -> Changes:
    """A pod's name is free only once it has gone, and each waits for the one before."""
    pods = sorted(workload.pods.values(), key=lambda pod: pod.rank)
    if lacking:
        is_next = all(pod.node for pod in pods if pod.rank < lacking[0])
        is_free = all(pod.rank != lacking[0] for pod in terminating)
        return Changes([], lacking[:1] if is_next and is_free else [])
    old = [pod for pod in pods if pod.revision != workload.revision]
    return Changes(old[-1:] if all(pod.node for pod in pods) else [], [])


def _rolling_update(workload: Workload) -> Changes:
    """A Deployment's pods have no rank, so theirs only counts up."""
    pods, size = list(workload.pods.values()), workload.size
    new = [pod for pod in pods if pod.revision == workload.revision]
    old = sorted((pod for pod in pods if pod not in new), key=lambda pod: bool(pod.node))
    if len(new) > size:
        return Changes(sorted(new, key=lambda pod: bool(pod.node))[: len(new) - size], [])
    spare = len(pods) - (size - workload.max_unavailable) - sum(not pod.node for pod in new)
    delete = old[: max(spare, 0)]
    most = min(size + workload.max_surge, workload.quota or sys.maxsize)
    count = min(size - len(new), most - len(pods) + len(delete))
    first = max(workload.pods, default=-1) + 1
    return Changes(delete, list(range(first, first + count)))
