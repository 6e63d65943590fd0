"""The scheduler in virtual time: its invariants, and best fit beside two other ways to choose."""

import random
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from statistics import fmean, quantiles
from typing import Any
from unittest.mock import patch

from benchmarks.replay import LEAF_SIZES
from benchmarks.tables import Check, Report, Table
from tests.simulation.cluster import Cluster, fleet_of
from tests.simulation.histories import check_history, check_moves
from tests.simulation.model import NODE_GPUS, Workload
from tests.simulation.teams import check_teams
from webhook.capacity.layout import Domain
from webhook.fit import search
from webhook.scheduler import placement

# The tests run the seeds below 150.
HISTORIES = range(150, 2150)
FURTHER_HISTORIES = range(50, 550)
STREAMS = 10
GANGS_A_STREAM = 100
SIZES = (2, 2, 2, 4, 4, 4, 8, 8, 12, 16)
LARGE = 12  # nodes; only two leaves hold as many

_MEAN_RUN_MINUTES = 10
_MEAN_GAP_MINUTES = 1.1  # which asks for about four fifths of the fleet
_FIRST_FIT = "first fit"


def run() -> Report:
    header = ("Strategy", "GPUs in use", "Mean wait", "p95 wait", f"Mean wait, {LARGE}+ nodes")
    return Report(
        [
            _check("Random histories", check_history, HISTORIES),
            _check("Those with moves", check_moves, FURTHER_HISTORIES),
            _check("Those with shares", check_teams, FURTHER_HISTORIES),
        ],
        [Table(header, [_row(strategy) for strategy in ("best-fit", _FIRST_FIT, "most-free")])],
    )


def _check(which: str, history: Callable[[int], object], seeds: range) -> Check:
    broken = sum(not _holds(history, seed) for seed in seeds)
    measure = f"{which} in which an invariant breaks"
    return Check(measure, f"{broken} of {len(seeds):,}", "at most 0", str(broken), not broken)


def _holds(history: Callable[[int], object], seed: int) -> bool:
    try:
        history(seed)
    except AssertionError:
        return False
    return True


def _row(strategy: str) -> tuple[str, ...]:
    """First fit is no setting of the product, so it is patched in."""
    is_first_fit = strategy == _FIRST_FIT
    with patch.object(placement, "fitting", _in_name_order) if is_first_fit else nullcontext():
        streams = [
            _stream(seed, "best-fit" if is_first_fit else strategy) for seed in range(STREAMS)
        ]
    gangs = [gang for stream in streams for gang in stream]
    waits = list(map(_wait_minutes, gangs))
    large = [_wait_minutes(gang) for gang in gangs if gang.size * gang.gpus >= LARGE * NODE_GPUS]
    minutes = (fmean(waits), quantiles(waits, n=20)[-1], fmean(large))
    return strategy, f"{fmean(map(_utilisation, streams)):.1%}", *(f"{m:.1f} min" for m in minutes)


def _in_name_order(*args: Any, **options: Any) -> Iterator[Domain]:
    return iter(
        sorted(search.fitting(*args, **options), key=lambda domain: (-domain.depth, domain.value))
    )


def _stream(seed: int, strategy: str) -> list[Workload]:
    chance = random.Random(seed)
    # Shuffled, or the order of this one fleet's leaves would decide how first fit fares.
    sizes = chance.sample(LEAF_SIZES, len(LEAF_SIZES))
    cluster = Cluster(fleet_of({"spine": {f"leaf{n:02}": size for n, size in enumerate(sizes)}}))
    gangs, arrives_at = [], 0.0
    for number in range(GANGS_A_STREAM):
        gang = Workload(
            f"gang-{number}",
            chance.choice(SIZES),
            gpus=4 if chance.random() < 0.2 else NODE_GPUS,
            seconds=chance.uniform(0.25, 1.75) * _MEAN_RUN_MINUTES * 60,
            spec={"strategy": strategy},
        )
        arrives_at += chance.expovariate(1 / _MEAN_GAP_MINUTES) * 60
        cluster.after(arrives_at, partial(cluster.submit, gang))
        gangs.append(gang)
    while not all(gang.finished for gang in gangs) and cluster.now < 10 * arrives_at:
        cluster.run(3600)
    return gangs


def _started_at(gang: Workload) -> float:
    if gang.whole_at is None:
        raise RuntimeError(f"{gang.name} never started")
    return gang.whole_at


def _wait_minutes(gang: Workload) -> float:
    return (_started_at(gang) - gang.created_at) / 60


def _utilisation(gangs: list[Workload]) -> float:
    """Up to the last arrival. After that the fleet only drains."""
    end = max(gang.created_at for gang in gangs)
    used = sum(
        gang.size * gang.gpus * max(min(gang.seconds, end - _started_at(gang)), 0) for gang in gangs
    )
    return used / (sum(LEAF_SIZES) * NODE_GPUS * end)
