"""A burst of gangs on the real control plane with 2,000 nodes, with closeranks and without."""

import random
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from datetime import datetime
from typing import NamedTuple

import msgspec

from benchmarks.bindings import Bindings
from benchmarks.load import cpu_seconds, megabytes
from benchmarks.sides import Starter, stock, with_closeranks
from benchmarks.tables import Report, Table, at_least, beside, duration, number
from benchmarks.world import World
from tests import builders
from tests.builders import LAYER_3, LAYER_4, Json
from tests.harness import ControlPlane
from tests.harness.closeranks import Closeranks
from tests.harness.gangs import create_all

NODES = 2000
JOBS = 100


def _nodes() -> Iterator[Json]:
    for node in map(msgspec.json.decode, World(NODES).nodes()):
        metadata = {field: node["metadata"][field] for field in ("name", "labels")}
        yield {"apiVersion": "v1", "kind": "Node", **node, "metadata": metadata}


def _seconds_to_ready(closeranks: Closeranks, launched_at: float) -> float:
    [synced] = closeranks.leader().logged(message="synced", nodes=NODES)
    return datetime.fromisoformat(synced["time"]).timestamp() - launched_at


class Burst(NamedTuple):
    ready_seconds: float | None  # of closeranks, from its start
    seconds: float  # until all are bound
    pods: int
    in_one_leaf: int
    cpu_seconds: float  # of the side's process, meanwhile
    peak_megabytes: float


def burst(starter: Starter, fleet: Iterable[Json]) -> Burst:
    choose = random.Random(0)
    sizes = {f"job-{n}": choose.randint(2, 16) for n in range(JOBS)}
    with ControlPlane() as cluster, ExitStack() as stack:
        nodes = (node["metadata"] for node in create_all(cluster, fleet))
        leaf_of = {n["name"]: n["labels"].get(LAYER_4) or n["labels"][LAYER_3] for n in nodes}
        cluster.kubelet.pause()  # real kubelets don't share the control plane's cores
        launched_at = time.time()
        side = stack.enter_context(starter(cluster))
        ready = _seconds_to_ready(side.closeranks, launched_at) if side.closeranks else None
        traits: Json = {"namespace": side.namespace(), "tolerations": [{"operator": "Exists"}]}
        bindings = stack.enter_context(Bindings(cluster, traits["namespace"]))
        process = side.process
        began, cpu = time.monotonic(), cpu_seconds(process) if process else 0
        create_all(cluster, (side.adapt(builders.job(*each, **traits)) for each in sizes.items()))
        ended = max(bindings.await_whole(*each, timeout=300) for each in sizes.items())
        leaves = [{leaf_of[p["spec"]["nodeName"]] for _, p in bindings.of(j)} for j in sizes]
        used = (cpu_seconds(process) - cpu, megabytes(process, peak=True)) if process else (0, 0)
    together = sum(len(each) == 1 for each in leaves)
    return Burst(ready, ended - began, sum(sizes.values()), together, *used)


def _row(title: str, outcome: Burst) -> tuple[object, ...]:
    ready, seconds = outcome.ready_seconds, outcome.seconds
    rates = number(JOBS / seconds), number(outcome.pods / seconds)
    return title, duration(ready) if ready else "", duration(seconds), *rates, outcome.in_one_leaf


def run() -> Report:
    header = (
        f"{JOBS} Jobs at once",
        "From start to ready",
        "Until all are bound",
        "Gangs a second",
        "Pods a second",
        "In one leaf",
    )
    sides: dict[str, Starter] = {"With closeranks": with_closeranks, "Without": stock}
    bursts = {title: burst(starter, _nodes()) for title, starter in sides.items()}
    ours, theirs = (each.seconds for each in bursts.values())
    measure = "The rate at which they are bound, beside no closeranks"
    check = at_least(measure, beside(ours, theirs), theirs / ours, 0.7)
    return Report([check], [Table(header, [_row(*each) for each in bursts.items()])])
