"""Public job traces through the real scheduler, beside models of Kueue and Slurm.

`python -m benchmarks.traces TRACE HOSTS...` runs one trace, and checks no target.
"""

import csv
import json
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import NamedTuple

import click
import numpy as np

from benchmarks import bars
from benchmarks.baselines import BestEffortFIFO, Host, Queue, SlurmBackfill, StrictFIFO
from benchmarks.tables import Check, Report, Table, at_most, number
from tests import builders
from webhook.policy.loading import load_policies
from webhook.simulate.history import History, Job, read_history
from webhook.simulate.nodes import load_site
from webhook.simulate.simulation import Run, simulate
from webhook.simulate.summary import waits
from webhook.simulate.words import span

FOLDER = "CLOSERANKS_TRACES"
TREE = "lingjun/topo.csv"
HEADLINE = "itp/cluster04"
# The traces don't say how large their clusters were. These sizes make Kueue's gangs wait.
FLEETS = {
    HEADLINE: (88, 96, 104, 112, 120, 128),
    "philly/philly": (104,),
    "itp/cluster01": (16, 24, 32),
    "itp/cluster03": (32, 40, 48),
    "itp/cluster06": (16, 24, 32),
}
LIMIT_FACTOR = 2
CHART = Path(__file__).parents[1] / "docs" / "images" / "waits.svg"


class Method(NamedTuple):
    title: str
    play: Callable[[Sequence[Host], Sequence[Job]], list[Run]]
    limits: bool = False


def _closeranks(single_pods: str, hosts: Sequence[Host], jobs: Sequence[Job]) -> list[Run]:
    layers = builders.LAYER_1, builders.LAYER_2, builders.LAYER_3
    nodes = [
        builders.node(name, dict(zip(layers, ("core", spine, f"{spine}-{leaf}"), strict=True)))
        for spine, leaf, name in hosts
    ]
    with TemporaryDirectory() as folder:
        policies, fleet = Path(folder, "policies"), Path(folder, "fleet.json")
        policies.mkdir()
        (policies / "site.yaml").write_text(json.dumps(builders.policy(singlePods=single_pods)))
        fleet.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": nodes}))
        site = load_site(fleet, load_policies(policies))
    return simulate(jobs, site).runs


def _model(
    queue: Callable[[Sequence[Host]], Queue], hosts: Sequence[Host], jobs: Sequence[Job]
) -> list[Run]:
    return queue(hosts).run(jobs)


METHODS = {
    "kueue": Method("Kueue, BestEffortFIFO", partial(_model, BestEffortFIFO)),
    "strict": Method("Kueue, StrictFIFO", partial(_model, StrictFIFO)),
    "slurm": Method("Slurm's backfill", partial(_model, SlurmBackfill)),
    "slurm-limits": Method("Slurm's backfill, time limits", partial(_model, SlurmBackfill), True),
    "pack": Method("closeranks, pack", partial(_closeranks, "pack")),
    "queue": Method("closeranks, queue", partial(_closeranks, "queue")),
    "queue-limits": Method("closeranks, queue, time limits", partial(_closeranks, "queue"), True),
    "anywhere": Method("No topology", partial(_model, partial(BestEffortFIFO, topology=False))),
}


class Case(NamedTuple):
    trace: str
    method: str
    hosts: int


class Figures(NamedTuple):
    """In seconds."""

    gangs: float  # their mean wait
    weighted: float  # the mean wait of all jobs, by GPUs
    longest: float
    cpu: float
    waited: int  # gangs that didn't start at once
    estimates: list[tuple[float, float]]  # the expected and the real wait, of those that had one


@cache
def _history(trace: str) -> History:
    return read_history(Path(os.environ[FOLDER], f"{trace}.csv"))


@cache
def _tree() -> list[Host]:
    with Path(os.environ[FOLDER], TREE).open() as file:
        return sorted(Host(row["PSW"], row["ASW"], row["ip"]) for row in csv.DictReader(file))


def measure(case: Case) -> Figures:
    method, history = METHODS[case.method], _history(case.trace)
    jobs = history.with_limits(LIMIT_FACTOR).jobs if method.limits else history.jobs
    hosts, began = _tree()[: case.hosts], time.process_time()
    runs = method.play(hosts, jobs)
    cpu = time.process_time() - began
    if len(runs) < len(jobs):
        raise RuntimeError(f"{case}: {len(jobs) - len(runs)} jobs never ran")
    if case.method != "anywhere" and (spread := _spread(runs, hosts)):
        raise RuntimeError(f"{case}: {spread} gangs that one leaf could hold ran in several")
    everyone, waited = waits("", runs), [run for run in runs if run.is_gang and run.wait > 0]
    return Figures(
        waits("", [run for run in runs if run.is_gang]).mean_seconds,
        everyone.weighted_seconds,
        everyone.longest_seconds,
        cpu,
        len(waited),
        [(r.expected_start - r.job.submitted, r.wait) for r in waited if r.expected_start],
    )


def _spread(runs: Iterable[Run], hosts: Sequence[Host]) -> int:
    """No method may shorten its waits by giving up locality."""
    leaves = {host.name: host[:2] for host in hosts}
    largest = max(Counter(leaves.values()).values())
    return sum(len({leaves[n] for n in r.nodes}) > 1 for r in runs if len(r.nodes) <= largest)


class Results:
    def __init__(self, figures: Iterable[tuple[Case, Figures]]) -> None:
        self._figures = dict(figures)

    def of(self, trace: str, method: str) -> list[Figures]:
        return [each for case, each in self._figures.items() if case[:2] == (trace, method)]

    def mean(self, trace: str, method: str, figure: str) -> float:
        """Over the trace's fleets."""
        return fmean(getattr(each, figure) for each in self.of(trace, method))

    def ratio(self, trace: str, method: str, figure: str) -> float:
        kueue = self.mean(trace, "kueue", figure)
        return self.mean(trace, method, figure) / kueue if kueue else np.nan


def _waits(results: Results, trace: str, methods: Iterable[str], fleets: Sequence[int]) -> Table:
    def cell(method: str, figure: str) -> str:
        ratio, seconds = results.ratio(trace, method, figure), results.mean(trace, method, figure)
        return f"{number(ratio)}x ({seconds / 3600:.2f} h)"

    rows = [
        (
            METHODS[method].title,
            cell(method, "gangs"),
            cell(method, "weighted"),
            span(max(each.longest for each in results.of(trace, method))),
            ", ".join(f"{each.gangs / 3600:.2f}" for each in results.of(trace, method)),
            f"{results.mean(trace, method, 'cpu'):.0f} s",
        )
        for method in methods
    ]
    by_fleet = f"Gangs' hours on {', '.join(map(str, fleets))} hosts"
    header = f"`{trace}`", "Gangs' mean wait", "All jobs, by GPUs", "Longest", by_fleet, "CPU"
    return Table(header, rows)


def _estimates(results: Results, traces: Iterable[str]) -> Table:
    """Each gang's first `expectedStart`, beside when it started."""
    rows = []
    for trace in traces:
        figures = results.of(trace, "queue-limits")
        if pairs := [pair for each in figures for pair in each.estimates]:
            expected, real = np.array(pairs).T
            waited = sum(each.waited for each in figures)
            spans = np.median(real), *np.percentile(abs(real - expected), (50, 90))
            late = np.mean(real > expected + 1)
            share = f"{len(pairs) / waited:.0%} of {waited:,}"
            rows.append((f"`{trace}`", share, f"{late:.0%}", *map(span, spans)))
    header = ("Trace", "Waiting gangs that had one", "Started later", "Median wait")
    return Table((*header, "Median error", "90th percentile"), rows)


def _checks(results: Results) -> Iterable[Check]:
    for method, limits, targets in (
        ("queue-limits", "with limits", (0.7, 0.85)),
        ("queue", "with no limits", (0.85, 1)),
    ):
        measures = {"gangs": "Gangs' mean wait", "weighted": "All jobs' wait by GPUs"}
        for (figure, title), target in zip(measures.items(), targets, strict=True):
            ours, kueue = (results.mean(HEADLINE, m, figure) / 3600 for m in (method, "kueue"))
            measured = f"{ours:.2f} h against {kueue:.2f} h"
            yield at_most(f"{title} {limits}, beside Kueue", measured, ours / kueue, target)
    cpu = [each.cpu for m in ("queue", "queue-limits") for each in results.of(HEADLINE, m)]
    jobs = len(_history(HEADLINE).jobs)
    measured = f"the slowest of {len(cpu)} runs; their mean is {fmean(cpu):.0f} s"
    yield at_most(f"CPU to simulate {jobs:,} jobs", measured, max(cpu), 60, " s")


def _chart(results: Results) -> str:
    measures = {"gangs": "Gangs' mean wait", "weighted": "All jobs' wait, weighted by GPUs"}
    colours = dict.fromkeys(("pack", "queue", "queue-limits"), bars.OURS) | {"anywhere": bars.IDEAL}
    rows = [
        bars.Row(
            method.title,
            colours.get(name, bars.THEIRS),
            [results.ratio(HEADLINE, name, figure) for figure in measures],
        )
        for name, method in METHODS.items()
    ]
    fleets = FLEETS[HEADLINE]
    title = f"How long {len(_history(HEADLINE).jobs):,} real jobs wait, beside Kueue's default"
    note = (
        f"Simulated on {len(fleets)} fleets of {fleets[0]} to {fleets[-1]} nodes. Kueue and Slurm "
        f"are models. Time limits are {LIMIT_FACTOR} times the run time. Less is better."
    )
    return bars.draw(title, note, list(measures.values()), rows)


def run() -> Report:
    if FOLDER not in os.environ:
        return Report(skipped=f"{FOLDER} names no folder of traces. See docs/simulate.md.")
    cases = [Case(t, m, hosts) for t, fleets in FLEETS.items() for m in METHODS for hosts in fleets]
    with ProcessPoolExecutor() as pool:
        results = Results(zip(cases, pool.map(measure, cases), strict=True))
    return report(results)


def report(results: Results) -> Report:
    CHART.write_text(_chart(results))
    tables = [_waits(results, trace, METHODS, fleets) for trace, fleets in FLEETS.items()]
    return Report(list(_checks(results)), [*tables, _estimates(results, FLEETS)])


@click.command(epilog=f"{FOLDER} names the folder of traces.")
@click.argument("trace")
@click.argument("hosts", nargs=-1, type=click.IntRange(1))
@click.option(
    "--method",
    "-m",
    "methods",
    multiple=True,
    type=click.Choice(list(METHODS)),
    default=("queue", "queue-limits"),
    show_default=True,
    help="To run beside Kueue's BestEffortFIFO. May be repeated.",
)
def main(trace: str, hosts: tuple[int, ...], methods: tuple[str, ...]) -> None:
    """Run TRACE, such as itp/cluster04, on fleets of so many HOSTS."""
    if FOLDER not in os.environ:
        raise click.UsageError(f"Set {FOLDER}.")
    if not (fleets := hosts or FLEETS.get(trace)):
        raise click.UsageError(f"Give the HOSTS for {trace}.")
    chosen = dict.fromkeys(("kueue", *methods))
    cases = (Case(trace, method, size) for method in chosen for size in fleets)
    results = Results((case, measure(case)) for case in cases)
    tables = _waits(results, trace, chosen, fleets), _estimates(results, [trace])
    click.echo(Report(details=[table for table in tables if table.rows]))


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.traces")
