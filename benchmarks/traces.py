"""Public job traces through the real scheduler, beside models of Kueue and Slurm.

`python -m benchmarks traces` prints the tables of docs/simulate.md, and redraws its chart.
`python -m benchmarks.traces` runs the traces and methods that you name, and checks no target.
"""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import click
import numpy as np

from benchmarks import bars
from benchmarks.histories import FOLDER, ITP, fleet_sizes, history
from benchmarks.measures import MEASURES, Case, Results, measure
from benchmarks.methods import BASELINE, LIMIT_FACTOR, METHODS, NO_TOPOLOGY, OURS, WITH_MOVES
from benchmarks.tables import Check, Report, Table, at_most, number
from webhook.errors import InputError
from webhook.simulate.words import span

CHART = Path(__file__).parents[1] / "docs" / "images" / "waits.svg"
# For gangs' delay. Under each, all jobs' delay may be 1x.
TARGETS = {"default": 1, "queue-limits": 0.62, "moves": 0.7, "queue-limits-moves": 0.5}
WORST = 1.35  # for either measure on one trace, and for gangs' delay on one fleet


def _measure(
    traces: Iterable[str],
    methods: Iterable[str],
    copies: int = 0,
    sizes: Sequence[int] = (),
    days: float = math.inf,
    processes: int | None = None,
) -> Results:
    cases = [
        Case(trace, method, nodes, copy, days)
        for trace, method, copy in product(traces, methods, range(copies + 1))
        for nodes in sizes or fleet_sizes(trace)
    ]
    with ProcessPoolExecutor(processes) as pool:
        return Results(zip(cases, pool.map(measure, cases), strict=True))


def _name(trace: str) -> str:
    return f"`{Path(trace).name}`"


def _overall(results: Results) -> Table:
    def cell(method: str, measure: str) -> str:
        shown = f"{number(results.overall(method, measure))}x"
        copies = [results.overall(method, measure, copy) for copy in results.copies]
        if copies and method != BASELINE:
            shown += f" ({number(min(copies))} to {number(max(copies))})"
        return shown

    rows = [(METHODS[m].title, *(cell(m, each) for each in MEASURES)) for m in results.methods]
    return Table(("Geometric mean", *MEASURES.values()), rows)


def _by_trace(results: Results) -> Table:
    """The baseline's row has its own hours, and the others their ratios to those."""

    def cell(trace: str, method: str) -> str:
        if method == BASELINE:
            return ", ".join(f"{number(results.mean(trace, method, m) / 3600)} h" for m in MEASURES)
        return ", ".join(number(results.ratio(trace, method, each)) for each in MEASURES)

    names = [f"{_name(t)} ({', '.join(map(str, results.of(t, BASELINE)))})" for t in results.traces]
    rows = [(METHODS[m].title, *(cell(t, m) for t in results.traces)) for m in results.methods]
    return Table(("Trace (nodes)", *names), rows)


def _by_fleet(results: Results) -> Table:
    """A mean over fleets can hide one on which a method does badly."""
    rows = [
        (
            f"{_name(case.trace)}, {case.nodes} nodes, copy {case.copy}",
            METHODS[case.method].title,
            *map(span, (each.gangs, each.weighted, each.of_gangs.mean_seconds)),
            span(each.of_all.longest_seconds),
            f"{each.moved:.1%} of jobs, {each.lost:.2%} of GPU time" if each.moved else "",
            f"{each.cpu_seconds:.0f} s",
        )
        for case, each in sorted(results.figures.items(), key=lambda it: (it[0].trace, it[0][2:]))
    ]
    header = "Fleet", "Method", *MEASURES.values(), "Gangs' mean wait", "Longest wait"
    return Table((*header, "Moved", "CPU"), rows)


def _estimates(results: Results) -> Table:
    """Each gang's first `expectedStart`, beside when it started."""
    rows = []
    for trace in results.traces:
        figures = results.of(trace, "queue-limits").values()
        if pairs := [pair for each in figures for pair in each.estimates]:
            expected, real = np.array(pairs).T
            waited = sum(each.gangs_that_waited for each in figures)
            spans = np.median(real), *np.percentile(abs(real - expected), (50, 90))
            late = np.mean(real > expected + 1)
            share = f"{len(pairs) / waited:.0%} of {waited:,}"
            rows.append((_name(trace), share, f"{late:.0%}", *map(span, spans)))
    header = ("Trace", "Waiting gangs that had one", "Started later", "Median wait")
    return Table((*header, "Median error", "90th percentile"), rows)


def _checks(results: Results) -> Iterator[Check]:
    for method, target in TARGETS.items():
        title = METHODS[method].title
        for (name, measure_title), most in zip(MEASURES.items(), (target, 1), strict=True):
            yield at_most(title, measure_title, results.overall(method, name), most)
        worst, trace, name = max(
            (results.ratio(trace, method, name), trace, name)
            for trace, name in product(results.traces, MEASURES)
        )
        yield at_most(title, f"{MEASURES[name]} on {_name(trace)}, the worst", worst, WORST)
        worst, trace, nodes = results.worst_fleet(method)
        what = f"{MEASURES['gangs']} on {_name(trace)} with {nodes} nodes, the worst fleet"
        yield at_most(title, what, worst, WORST)
    for method in WITH_MOVES:
        lost = (f.lost for trace in results.traces for f in results.of(trace, method).values())
        what = "GPU time lost to moves, on the worst fleet"
        yield at_most(METHODS[method].title, what, 100 * max(lost), 0.5, "%")
    largest = max(results.traces, key=lambda trace: len(history(trace).jobs))
    cpu = [each.cpu_seconds for method in OURS for each in results.of(largest, method).values()]
    title = f"CPU to simulate {len(history(largest).jobs):,} jobs"
    yield at_most(title, f"The slowest of {len(cpu)} runs", max(cpu), 60, " s")


def _chart(results: Results) -> str:
    colours = dict.fromkeys(OURS, bars.OURS) | {NO_TOPOLOGY: bars.IDEAL}
    rows = [
        bars.Row(
            METHODS[method].title,
            colours.get(method, bars.THEIRS),
            [results.overall(method, each) for each in MEASURES],
        )
        for method in results.methods
    ]
    jobs = sum(len(history(trace).jobs) for trace in results.traces)
    title = f"How long {jobs:,} real jobs are delayed, beside a tuned Kueue"
    note = (
        f"Simulated: the geometric mean of {len(results.traces)} traces. Kueue and Slurm are "
        f"models. Time limits are {LIMIT_FACTOR} times the run time. Less is better."
    )
    return bars.draw(title, note, list(MEASURES.values()), rows)


def run() -> Report:
    if FOLDER not in os.environ:
        return Report(skipped=f"{FOLDER} names no folder of traces. See docs/simulate.md.")
    results = _measure(ITP, METHODS)
    CHART.write_text(_chart(results))
    tables = [_overall(results), _by_trace(results), _estimates(results)]
    return Report(list(_checks(results)), tables)


@click.command(epilog=f"{FOLDER} names the folder of traces.")
@click.argument("traces", nargs=-1)
@click.option(
    "--method",
    "-m",
    "methods",
    multiple=True,
    type=click.Choice(list(METHODS)),
    default=tuple(TARGETS),
    show_default=True,
    help="To run beside the tuned Kueue. May be repeated.",
)
@click.option(
    "--nodes",
    multiple=True,
    type=click.IntRange(1),
    help="A fleet's size, in place of those that the trace's demand gives. May be repeated.",
)
@click.option("--copies", type=click.IntRange(0), default=0, help="How many jittered copies too.")
@click.option(
    "--days",
    type=click.FloatRange(0, min_open=True),
    default=math.inf,
    help="Only the jobs of each trace's first so many days.",
)
@click.option("--processes", type=click.IntRange(1), help="[default: one for each core]")
def main(
    traces: tuple[str, ...],
    methods: tuple[str, ...],
    nodes: tuple[int, ...],
    copies: int,
    days: float,
    processes: int | None,
) -> None:
    """Run TRACES, such as itp/cluster04, or else the five ITP traces."""
    if FOLDER not in os.environ:
        raise click.UsageError(f"Set {FOLDER}.")
    try:
        for trace in traces or ITP:
            history(trace)
    except InputError as error:
        raise click.UsageError(str(error)) from None
    compared = dict.fromkeys((BASELINE, *methods))
    results = _measure(traces or ITP, compared, copies, nodes, days, processes)
    tables = _by_fleet(results), _estimates(results), _by_trace(results), _overall(results)
    click.echo(Report(details=[table for table in tables if table.rows]))


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.traces")
