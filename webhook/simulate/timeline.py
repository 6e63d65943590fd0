"""Use and waits over time, in steps of equal length."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from webhook.simulate.runs import Run
from webhook.views.series import Series, Span, mean_held


class Timeline(NamedTuple):
    """Each step's mean. Waits are of the jobs that were submitted in it, or NaN if none was."""

    gpus: Series
    gang_gpus: Series
    waiting_gpus: Series
    waiting_gang_gpus: Series
    waits: Series
    gang_waits: Series
    nodes: Series  # that have any job


def edges_of(runs: Sequence[Run], steps: int) -> Series:
    first = min(run.job.submitted for run in runs)
    return first + np.linspace(0, max(max(run.end for run in runs) - first, 1), steps + 1)


def timeline(runs: Sequence[Run], edges: Series) -> Timeline:
    def earlier(own: Sequence[Run]) -> Series:
        return mean_held([(i.start, i.end, r.job.gpus) for r in own for i in r.interrupted], edges)

    def running(own: Sequence[Run]) -> Series:
        return mean_held([(r.start, r.end, r.job.gpus) for r in own], edges) + earlier(own)

    def waiting(own: Sequence[Run]) -> Series:
        return mean_held([(r.job.submitted, r.start, r.job.gpus) for r in own], edges) - earlier(
            own
        )

    def waits(own: Sequence[Run]) -> Series:
        submitted = [run.job.submitted for run in own]
        total = np.histogram(submitted, edges, weights=[run.wait for run in own])[0]
        counts = np.histogram(submitted, edges)[0]
        return np.where(counts, total / np.maximum(counts, 1), math.nan)

    gangs = [run for run in runs if run.is_gang]
    series = [measure(own) for measure in (running, waiting, waits) for own in (runs, gangs)]
    return Timeline._make([*series, mean_held(node_spans(runs), edges)])


def node_spans(runs: Sequence[Run]) -> list[Span]:
    """When each node had any job. The spans of one node don't overlap."""
    stays = [(node, run.start, run.end) for run in runs for node in run.nodes]
    stays += [(n, each.start, each.end) for r in runs for each in r.interrupted for n in each.nodes]
    held_until: dict[str, float] = {}
    spans: list[Span] = []
    for node, start, end in sorted(stays):
        if (since := max(start, held_until.get(node, start))) < end:
            spans.append((since, end, 1))
            held_until[node] = end
    return spans
