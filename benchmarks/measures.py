"""What one method does with one trace on one fleet, and its ratio to the baseline over many."""

import math
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean, geometric_mean
from typing import NamedTuple

from benchmarks.baselines import Host
from benchmarks.histories import fleet, history
from benchmarks.methods import BASELINE, LIMIT_FACTOR, METHODS, NO_TOPOLOGY
from webhook.capacity.windows import DAY
from webhook.scheduler.status import EvictionReason
from webhook.simulate.runs import Run
from webhook.simulate.summary import Waits, waits

MEASURES = {"gangs": "Gangs' mean delay", "weighted": "All jobs' delay, by GPUs"}


class Case(NamedTuple):
    trace: str
    method: str
    nodes: int
    copy: int = 0
    days: float = math.inf  # only the jobs of so many are run


class Figures(NamedTuple):
    of_gangs: Waits
    of_all: Waits
    cpu_seconds: float
    gangs_that_waited: int
    estimates: list[tuple[float, float]]  # the expected and the real wait, of those that had one
    moved: float  # the share of the jobs that were
    lost: float  # to moves, as a share of the jobs' GPU time

    @property
    def gangs(self) -> float:
        return self.of_gangs.mean_delay_seconds

    @property
    def weighted(self) -> float:
        return self.of_all.weighted_delay_seconds


def measure(case: Case) -> Figures:
    method, given = METHODS[case.method], history(case.trace, case.copy)
    jobs = given.with_limits(LIMIT_FACTOR).jobs if method.limits else given.jobs
    jobs = [job for job in jobs if job.submitted - jobs[0].submitted < case.days * DAY]
    hosts, began = fleet(case.nodes), time.process_time()
    runs = method.play(hosts, jobs)
    cpu = time.process_time() - began
    if len(runs) < len(jobs):
        raise RuntimeError(f"{case}: {len(jobs) - len(runs)} jobs never ran")
    if case.method != NO_TOPOLOGY and (spread := _spread(runs, hosts)):
        raise RuntimeError(f"{case}: {spread} gangs that one leaf could hold ran in several")
    gangs = [run for run in runs if run.is_gang]
    waited = [run for run in gangs if run.wait > 0]
    estimates = [(r.expected_start - r.job.submitted, r.wait) for r in waited if r.expected_start]
    moves = [(r, i) for r in runs for i in r.interrupted if i.reason == EvictionReason.MOVE]
    moved = len({id(run) for run, _ in moves}) / len(runs)
    lost = sum(run.job.gpus * each.lost_seconds for run, each in moves)
    lost /= sum(job.gpus * job.seconds for job in jobs)
    return Figures(waits("", gangs), waits("", runs), cpu, len(waited), estimates, moved, lost)


def _spread(runs: Iterable[Run], hosts: Sequence[Host]) -> int:
    """No method may shorten its waits by giving up locality."""
    leaves = {host.name: host[:2] for host in hosts}
    largest = max(Counter(leaves.values()).values())
    return sum(len({leaves[n] for n in r.nodes}) > 1 for r in runs if len(r.nodes) <= largest)


class Results:
    def __init__(self, figures: Iterable[tuple[Case, Figures]]) -> None:
        self.figures = dict(figures)
        self.traces = list(dict.fromkeys(case.trace for case in self.figures))
        self.methods = list(dict.fromkeys(case.method for case in self.figures))
        self.copies = sorted({case.copy for case in self.figures} - {0})

    def of(self, trace: str, method: str, copy: int = 0) -> dict[int, Figures]:
        """By the fleet's size."""
        return {
            case.nodes: each
            for case, each in self.figures.items()
            if (case.trace, case.method, case.copy) == (trace, method, copy)
        }

    def mean(self, trace: str, method: str, measure: str, copy: int = 0) -> float:
        """Over the trace's fleets, in seconds."""
        return fmean(getattr(each, measure) for each in self.of(trace, method, copy).values())

    def ratio(self, trace: str, method: str, measure: str, copy: int = 0) -> float:
        baseline = self.mean(trace, BASELINE, measure, copy)
        return self.mean(trace, method, measure, copy) / baseline if baseline else math.nan

    def worst_fleet(self, method: str) -> tuple[float, str, int]:
        """For gangs: the ratio, the trace and the size. A mean over fleets can hide it."""
        return max(
            (self.of(trace, method)[nodes].gangs / baseline.gangs, trace, nodes)
            for trace in self.traces
            for nodes, baseline in self.of(trace, BASELINE).items()
            if baseline.gangs
        )

    def overall(self, method: str, measure: str, copy: int = 0) -> float:
        """A geometric mean, so that a trace with long waits counts no more than any other."""
        ratios = [self.ratio(trace, method, measure, copy) for trace in self.traces]
        return geometric_mean(ratios) if all(ratios) else 0
