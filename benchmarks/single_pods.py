"""How many nodes small pods break on the real control plane, with closeranks and without."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from benchmarks.bindings import Bindings
from benchmarks.sides import Side, Starter, stock, with_closeranks
from benchmarks.tables import Report, Table, at_most
from tests import builders
from tests.builders import GPU, LAYER_3, Json
from tests.harness import ControlPlane, wait_for
from tests.harness.gangs import create_all

JOBS = 60
SMALL_FLEET = (15, 17, 9, 2, 1, 1, 1, 1, 11, 1, 8)  # the nodes in each leaf, as in the demo
LARGE_FLEET = (*SMALL_FLEET * 8, 16, 16, 16, 16)
TWO_REPLICAS = partial(with_closeranks, replicas=2)
# An eighth of a node. kube-scheduler spreads pods by their CPU and memory, and not by their GPUs.
_RESOURCES = {"limits": {GPU: "1"}, "requests": {"cpu": "24", "memory": "250Gi"}}


class Damage(NamedTuple):
    broken_nodes: int
    largest_gang: int  # the most idle nodes in one leaf

    def __str__(self) -> str:
        return f"{self.broken_nodes} ({self.largest_gang})"


def _nodes(fleet: tuple[int, ...]) -> list[Json]:
    return builders.leaves({f"leaf-{number:03}": size for number, size in enumerate(fleet)})


def _job(name: str, namespace: str) -> Json:
    job = builders.job(name, 1, namespace=namespace)
    job["spec"]["template"]["spec"]["containers"][0]["resources"] = _RESOURCES
    return job


Arrival = Callable[[ControlPlane, Bindings, list[Json]], None]


def _one_by_one(cluster: ControlPlane, bindings: Bindings, jobs: list[Json]) -> None:
    for job in jobs:
        bindings.await_whole(cluster.create(job)["metadata"]["name"], 1)


def _all_at_once(cluster: ControlPlane, _: Bindings, jobs: list[Json]) -> None:
    create_all(cluster, jobs)


def _before_any_binds(cluster: ControlPlane, _: Bindings, jobs: list[Json]) -> None:
    namespace = jobs[0]["metadata"]["namespace"]
    with cluster.scheduler_stopped():
        create_all(cluster, jobs)
        wait_for(lambda: len(cluster.list("Pod", namespace)) == len(jobs), "every pod to exist")


ARRIVALS: dict[str, Arrival] = {
    "One by one": _one_by_one,
    "All at once": _all_at_once,
    "All before any binds": _before_any_binds,
}


def _damage(cluster: ControlPlane, side: Side, nodes: list[Json], arrival: Arrival) -> Damage:
    namespace, names = side.namespace(), [f"job-{n}" for n in range(JOBS)]
    with Bindings(cluster, namespace) as bindings:
        arrival(cluster, bindings, [side.adapt(_job(name, namespace)) for name in names])
        for name in names:
            bindings.await_whole(name, 1, timeout=120)
        broken = {bindings.of(name)[0].pod["spec"]["nodeName"] for name in names}
    idle = (node["metadata"] for node in nodes if node["metadata"]["name"] not in broken)
    by_leaf = Counter(each["labels"][LAYER_3] for each in idle)
    return Damage(len(broken), max(by_leaf.values(), default=0))


def each_arrival(cluster: ControlPlane, nodes: list[Json], starter: Starter) -> list[Damage]:
    results = []
    with starter(cluster) as side:
        for arrival in ARRIVALS.values():
            with cluster.undoing():
                cluster.kubelet.pause()  # real kubelets don't share the control plane's cores
                if side.closeranks:
                    side.closeranks.await_free(8 * len(nodes))
                results.append(_damage(cluster, side, nodes, arrival))
    return results


def run() -> Report:
    rows: dict[tuple[int, bool], list[Damage]] = {}
    for fleet in (SMALL_FLEET, LARGE_FLEET):
        nodes = _nodes(fleet)
        with ControlPlane() as cluster:
            create_all(cluster, nodes)
            rows[len(nodes), False] = each_arrival(cluster, nodes, stock)
            rows[len(nodes), True] = each_arrival(cluster, nodes, TWO_REPLICAS)
    size = sum(SMALL_FLEET)
    checks = [
        at_most(
            f"Nodes of {size} broken by {JOBS} one-GPU Jobs: {name.lower()}",
            f"{ours.broken_nodes} against {theirs.broken_nodes}",
            ours.broken_nodes,
            limit,
            unit="",
        )
        for name, ours, theirs, limit in zip(
            ARRIVALS, rows[size, True], rows[size, False], (10, 14, 14), strict=True
        )
    ]
    table = Table(
        ("Nodes broken (largest gang that still fits)", *ARRIVALS),
        [
            (f"{nodes} nodes, {'with closeranks' if packed else 'without'}", *damages)
            for (nodes, packed), damages in rows.items()
        ],
    )
    return Report(checks, [table])
