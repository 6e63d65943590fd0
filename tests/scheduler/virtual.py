"""Shorthand for the scheduler's tests in virtual time."""

from tests.simulation.cluster import Cluster, fleet_of
from webhook.scheduler.config import Options

HOUR = 3600


def cluster_of(reserve_after=300, *, grace=0, order="fair", **leaves):
    options = Options(reserve_after, order)
    return Cluster(fleet_of({"spine": leaves}), grace=grace, options=options)


def started(cluster, *workloads):
    for workload in workloads:
        cluster.submit(workload)
        cluster.run(0.1)
    return workloads[0]


def hosts(workload):
    return [pod.node for _, pod in sorted(workload.pods.items())]


def reasons(cluster, workload):
    return [reason for reason, _ in cluster.told(workload)]
