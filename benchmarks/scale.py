"""A burst of gangs on the real control plane with 2,000 nodes, with closeranks and without."""

import random
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from operator import sub
from statistics import mean
from typing import NamedTuple

import msgspec

from benchmarks.bindings import Bindings
from benchmarks.load import cpu_seconds, megabytes
from benchmarks.sides import Starter, stock, with_closeranks
from benchmarks.tables import Report, Table, duration, ratio
from benchmarks.world import World
from tests import builders
from tests.builders import LAYER_3, LAYER_4, Json
from tests.harness import ControlPlane, Process
from tests.harness.gangs import create_all

NODES = 2000
JOBS = 100
_ROUNDS = 2


def _nodes() -> Iterator[Json]:
    for node in map(msgspec.json.decode, World(NODES).nodes()):
        metadata = {field: node["metadata"][field] for field in ("name", "labels")}
        yield {"apiVersion": "v1", "kind": "Node", **node, "metadata": metadata}


class Burst(NamedTuple):
    seconds: float  # until all are bound
    pods: int
    in_one_leaf: int
    apiserver_seconds: float  # of CPU, meanwhile
    scheduler_seconds: float
    cpu_seconds: float  # of the side's own process
    peak_megabytes: float


def burst(starter: Starter, fleet: Iterable[Json]) -> Burst:
    choose = random.Random(0)
    sizes = {f"job-{n}": choose.randint(2, 16) for n in range(JOBS)}
    with ControlPlane() as cluster, ExitStack() as stack:
        nodes = (node["metadata"] for node in create_all(cluster, fleet))
        leaf_of = {n["name"]: n["labels"].get(LAYER_4) or n["labels"][LAYER_3] for n in nodes}
        cluster.kubelet.pause()  # real kubelets don't share the control plane's cores
        side = stack.enter_context(starter(cluster))
        traits: Json = {"namespace": side.namespace(), "tolerations": [{"operator": "Exists"}]}
        bindings = stack.enter_context(Bindings(cluster, traits["namespace"]))
        processes = cluster.apiserver, cluster.scheduler, side.process
        began, before = time.monotonic(), _cpu(processes)
        create_all(cluster, (side.adapt(builders.job(*each, **traits)) for each in sizes.items()))
        ended = max(bindings.await_whole(*each, timeout=300) for each in sizes.items())
        apiserver, scheduler, own = map(sub, _cpu(processes), before)
        leaves = [{leaf_of[p["spec"]["nodeName"]] for _, p in bindings.of(j)} for j in sizes]
        peak = megabytes(side.process, peak=True) if side.process else 0
    together = sum(len(each) == 1 for each in leaves)
    return Burst(ended - began, sum(sizes.values()), together, apiserver, scheduler, own, peak)


def _cpu(processes: Iterable[Process | None]) -> list[float]:
    return [cpu_seconds(each) if each else 0 for each in processes]


def _mean(bursts: Iterable[Burst]) -> Burst:
    return Burst._make(map(mean, zip(*bursts, strict=True)))


def _row(title: str, burst: Burst) -> tuple[object, ...]:
    used = burst.apiserver_seconds, burst.scheduler_seconds, burst.cpu_seconds
    each_pod = (duration(seconds / burst.pods) if seconds else "" for seconds in used)
    return title, duration(burst.seconds), burst.in_one_leaf, *each_pod


def run() -> Report:
    rounds = [[burst(each, _nodes()) for each in (with_closeranks, stock)] for _ in range(_ROUNDS)]
    ours, theirs = map(_mean, zip(*rounds, strict=True))
    each_pod = ours.scheduler_seconds / ours.pods, theirs.scheduler_seconds / theirs.pods
    checks = [
        ratio("Until all are bound, beside no closeranks", ours.seconds, theirs.seconds, 1.65),
        ratio("kube-scheduler's CPU for a pod, beside no closeranks", *each_pod, 1),
    ]
    header = (
        *(f"{JOBS} Jobs at once", "Until all are bound", "In one leaf"),
        *("CPU a pod: API server", "kube-scheduler", "closeranks"),
    )
    return Report(checks, [Table(header, [_row("With closeranks", ours), _row("Without", theirs)])])
