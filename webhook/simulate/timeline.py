"""Use and waits over time, in steps of equal length."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from webhook.simulate.runs import Run

Series = NDArray[np.float64]


class Timeline(NamedTuple):
    """GPUs are each step's mean. Waits are the mean of the jobs that were submitted in it."""

    seconds: float
    gang_gpus: Series
    single_gpus: Series
    waiting_gang_gpus: Series
    waiting_single_gpus: Series
    gang_waits: Series
    single_waits: Series


def timeline(runs: Sequence[Run], steps: int) -> Timeline:
    first = min(run.job.submitted for run in runs)
    seconds = max(max(run.end for run in runs) - first, 1)
    edges = first + np.linspace(0, seconds, steps + 1)
    gangs = [run for run in runs if run.is_gang]
    singles = [run for run in runs if not run.is_gang]

    def earlier(own: list[Run]) -> Series:
        return _mean_gpus([(i.start, i.end, r.job.gpus) for r in own for i in r.interrupted], edges)

    def running(own: list[Run]) -> Series:
        return _mean_gpus([(r.start, r.end, r.job.gpus) for r in own], edges) + earlier(own)

    def waiting(own: list[Run]) -> Series:
        before = _mean_gpus([(r.job.submitted, r.start, r.job.gpus) for r in own], edges)
        return before - earlier(own)

    def waits(own: list[Run]) -> Series:
        submitted = [run.job.submitted for run in own]
        total = np.histogram(submitted, edges, weights=[run.wait for run in own])[0]
        mean: Series = total / np.maximum(np.histogram(submitted, edges)[0], 1)
        return mean

    return Timeline(
        seconds, *(f(own) for f in (running, waiting, waits) for own in (gangs, singles))
    )


def _mean_gpus(spans: list[tuple[float, float, int]], edges: Series) -> Series:
    starts, ends, gpus = np.array(spans, float).reshape(-1, 3).T
    gpu_seconds = [gpus @ (np.clip(edge, starts, ends) - starts) for edge in edges]
    mean: Series = np.diff(gpu_seconds) / np.diff(edges)
    return mean
