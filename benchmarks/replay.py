"""Forty gang Jobs on a busy fleet and the real scheduler, placed in four ways."""

import random
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from benchmarks import chart
from benchmarks.bindings import Bindings
from benchmarks.sides import Side, Starter, stock, with_closeranks
from benchmarks.tables import Check, Report, Table, at_least, duration
from tests import builders
from tests.harness import ControlPlane, Object
from tests.harness.gangs import create_all

SEED = 1
JOBS = 40
LEAF_SIZES = (15, 17, 9, 2, 1, 1, 1, 1, 11, 1, 8)
GANG_SIZES = (2, 2, 2, 4, 4, 4, 8, 8, 12, 16)
CHART = Path(__file__).parents[1] / "docs" / "images" / "replay.svg"

NONE, PREFERRED, REQUIRED = "No affinity", "Preferred podAffinity", "Required podAffinity"
OURS = "closeranks"

_ARRIVAL_SECONDS = 0.45
_DEADLOCK_SECONDS = 12  # kube-scheduler backs off for 10 s at most
_TICK_SECONDS = 0.01


class Job(NamedTuple):
    name: str
    arrives_at: float
    pods: int
    gpus: int  # a pod
    seconds: float  # once whole


@dataclass
class Life:
    """What became of one Job, in seconds from the start of the replay."""

    job: Job
    bound_at: list[float] = field(default_factory=list)
    leaves: set[str] = field(default_factory=set)

    @property
    def whole_at(self) -> float | None:
        return self.bound_at[-1] if len(self.bound_at) == self.job.pods else None

    @property
    def ends_at(self) -> float | None:
        return None if self.whole_at is None else self.whole_at + self.job.seconds


class Outcome:
    def __init__(self, lives: list[Life]) -> None:
        self.lives = lives
        self.finished = [life for life in lives if life.whole_at is not None]
        self.in_one_leaf = sum(len(life.leaves) == 1 for life in self.finished)
        self.stranded = [life for life in lives if life.bound_at and life.whole_at is None]
        self.last_finish = max((life.ends_at or 0 for life in lives), default=0)

    @property
    def idle_share(self) -> float:
        """Of the GPU time that pods held up to the last finish, that of half-started gangs."""
        idle = sum(
            max((life.whole_at or self.last_finish) - at, 0) * life.job.gpus
            for life in self.lives
            for at in life.bound_at
        )
        jobs = (life.job for life in self.finished)
        return idle / (idle + sum(job.pods * job.gpus * job.seconds for job in jobs))

    @property
    def waits(self) -> list[float]:
        return [(life.whole_at or 0) - life.job.arrives_at for life in self.finished]


def fleet() -> list[Object]:
    return builders.leaves({f"leaf{n}": size for n, size in enumerate(LEAF_SIZES)})


def jobs(seed: int) -> list[Job]:
    choose = random.Random(seed)
    halves = choose.sample(range(JOBS), JOBS // 5)
    return [
        Job(
            name=f"job-{n}",
            arrives_at=(n + choose.random()) * _ARRIVAL_SECONDS,
            pods=choose.choice(GANG_SIZES),
            gpus=4 if n in halves else 8,
            seconds=choose.uniform(3, 7),
        )
        for n in range(JOBS)
    ]


def _manifest(job: Job, method: str, namespace: str) -> Object:
    term = {"labelSelector": {"matchLabels": {"app": job.name}}, "topologyKey": builders.LAYER_3}
    weighted = {"weight": 100, "podAffinityTerm": term}
    rules: dict[str, Any] = {
        PREFERRED: {"preferredDuringSchedulingIgnoredDuringExecution": [weighted]},
        REQUIRED: {"requiredDuringSchedulingIgnoredDuringExecution": [term]},
    }
    pod: dict[str, Any] = {"gpus": job.gpus, "labels": {"app": job.name}}
    if method in rules:
        pod["affinity"] = {"podAffinity": rules[method]}
    return builders.job(job.name, job.pods, namespace=namespace, **pod)


def _play(cluster: ControlPlane, side: Side, method: str, leaf_of: dict[str, str]) -> Outcome:
    """Until every Job has finished, or nothing runs and nothing more gets bound."""
    namespace = side.namespace()
    lives = [Life(job) for job in jobs(SEED)]
    to_come, unfinished = list(lives), list(lives)
    calls: list[Future[Any]] = []
    with Bindings(cluster, namespace) as bindings, ThreadPoolExecutor(8) as pool:
        start, busy_at = time.monotonic(), 0.0
        while unfinished and (now := time.monotonic() - start) < busy_at + _DEADLOCK_SECONDS:
            if to_come and now >= to_come[0].job.arrives_at:
                manifest = side.adapt(_manifest(to_come.pop(0).job, method, namespace))
                calls.append(pool.submit(cluster.create, manifest))
            for life in list(unfinished):
                bound = bindings.of(life.job.name)
                for at, pod in bound[len(life.bound_at) :]:
                    life.bound_at.append(at - start)
                    life.leaves.add(leaf_of[pod["spec"]["nodeName"]])
                    busy_at = max(busy_at, life.ends_at or now)
                if life.ends_at and now >= life.ends_at:
                    unfinished.remove(life)
                    calls.append(pool.submit(cluster.kubelet.finish, [pod for _, pod in bound]))
            time.sleep(_TICK_SECONDS)
    for call in calls:
        call.result()
    return Outcome(lives)


def replay(method: str, starter: Starter) -> Outcome:
    with ControlPlane() as cluster:
        nodes = [node["metadata"] for node in create_all(cluster, fleet())]
        leaf_of = {node["name"]: node["labels"][builders.LAYER_3] for node in nodes}
        # A Job runs from when its last pod is bound, so no pod need be told that it is Running.
        cluster.kubelet.pause()
        with starter(cluster) as side:
            return _play(cluster, side, method, leaf_of)


def _panel(method: str, outcome: Outcome) -> chart.Panel:
    def bars(life: Life) -> list[chart.Bar]:
        first = life.bound_at[0] if life.bound_at else None
        found = [chart.Bar(chart.WAITING, life.job.arrives_at, first)]
        if first is not None:
            found.append(chart.Bar(chart.HALF_STARTED, first, life.whole_at))
        if life.whole_at is not None:
            state = chart.TOGETHER if len(life.leaves) == 1 else chart.SCATTERED
            found.append(chart.Bar(state, life.whole_at, life.ends_at))
        return found

    facts = (
        f"{len(outcome.finished)} finish, {outcome.in_one_leaf} in one leaf",
        f"{outcome.idle_share:.1%} of GPU time half-started",
    )
    return chart.Panel(method, facts, [bars(life) for life in outcome.lives])


def run() -> Report:
    outcomes = {method: replay(method, stock) for method in (NONE, PREFERRED, REQUIRED)}
    outcomes[OURS] = replay(OURS, with_closeranks)
    title = f"The same {JOBS} Jobs on {sum(LEAF_SIZES)} GPU nodes and the stock kube-scheduler"
    CHART.write_text(chart.draw(title, [_panel(*each) for each in outcomes.items()]))
    ours = outcomes[OURS]
    header = (
        "Method",
        f"Finished, of {JOBS}",
        "In one leaf",
        "Half-started for good",
        f"GPUs that those hold, of {8 * sum(LEAF_SIZES)}",
        "GPU time held by half-started gangs",
        "Median wait of those that finished",
        "Last finish",
    )
    rows = [
        (
            method,
            len(outcome.finished),
            outcome.in_one_leaf,
            len(outcome.stranded),
            sum(len(life.bound_at) * life.job.gpus for life in outcome.stranded),
            f"{outcome.idle_share:.1%}",
            duration(median(outcome.waits)),
            duration(outcome.last_finish),
        )
        for method, outcome in outcomes.items()
    ]
    whole = f"{ours.in_one_leaf} of {JOBS}"
    checks = [
        at_least("Jobs that finish in one leaf", whole, 100 * ours.in_one_leaf / JOBS, 100, "%"),
        Check(
            "GPU time held by half-started gangs",
            "from each pod's binding to its gang's last",
            "under 1%",
            f"{ours.idle_share:.2%}",
            ours.idle_share < 0.01,
        ),
    ]
    return Report(checks, [Table(header, rows)])
