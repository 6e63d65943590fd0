"""Shorthand for the scheduler's tests in virtual time."""

import pytest

from tests.builders import policy
from tests.simulation.cluster import Cluster, fleet_of
from tests.simulation.model import Node, Workload
from webhook import keys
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


def movable(name, size=1, gpus=4, **traits):
    return Workload(name, size, gpus, annotations={keys.MOVABLE: "true"}, **traits)


def in_the_way(*victims, nodes=2, places=1, grace=30):
    cluster = cluster_of(a=nodes, grace=grace)
    started(cluster, *victims)
    for number in range(places):
        cluster.put_node(Node(f"b-{number:02}", "b", "spine"))
    return cluster


BY_DEFAULT = {"level_is_default": True}
ASKED_OR_NOT = pytest.mark.parametrize("spec", [BY_DEFAULT, {}], ids=["default", "asked for"])


def share(team, accelerators, **fields):
    return policy(team, "Share", match={"namespaces": [team]}, accelerators=accelerators, **fields)


def shared(*shares, grace=0, **leaves):
    cluster = cluster_of(grace=grace, **leaves)
    cluster.define(*shares)
    return cluster


def work(team, name, size=1, *, by="", **fields):
    notes = {keys.SUBMITTER: by} if by else {}
    return Workload(name, size, namespace=team, annotations=notes, **fields)
