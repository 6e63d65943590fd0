"""Real node faults under real jobs, with probation and without, and the cost of a window.

`python -m benchmarks.nodes` takes more draws, or more of the traces, than `make bench` does.
"""

import json
import os
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple

import click

from benchmarks.baselines import NODE_GPUS, Host
from benchmarks.histories import FOLDER, fleet, fleet_sizes, history
from benchmarks.methods import site_of
from benchmarks.tables import Check, Report, Table, at_most, number
from tests import builders
from webhook.policy.base import API_VERSION
from webhook.simulate.faults import NodeFault
from webhook.simulate.history import Job
from webhook.simulate.progress import Costs, Interruption
from webhook.simulate.runs import Run
from webhook.simulate.simulation import simulate
from webhook.simulate.summary import waits
from webhook.simulate.words import span
from webhook.workloads.objects import Json

_HOUR, _DAY = 3600, 86_400
_SERVERS, _FAULT_DAYS = 400, 349  # the fault trace lists only the servers that failed
_THETA = "theta/theta_2022_scaled"
_COSTS = Costs(checkpoint=30 * 60)
_WINDOW_SECONDS, _WINDOW_EVERY_DAYS = 4 * _HOUR, 3
# So that no gang gets past a missing node by taking a broader domain.
_ONE_DOMAIN = builders.policy(colocate={"level": "bottom"})


class _Window(NamedTuple):
    leaf: str
    nodes: frozenset[str]
    start: float


def _resource(kind: str, name: str, **spec: object) -> Json:
    return {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}


def _play(
    jobs: Sequence[Job], hosts: Sequence[Host], policies: list[Json], faults: list[NodeFault]
) -> list[Run]:
    runs = simulate(jobs, site_of(hosts, _ONE_DOMAIN, *policies), costs=_COSTS, faults=faults).runs
    if len(runs) < len(jobs):
        raise RuntimeError(f"{len(jobs) - len(runs)} jobs never ran")
    return runs


@cache
def _outages() -> list[list[tuple[float, float]]]:
    """Of each server, in seconds. Faults that overlap are one outage."""
    events = json.loads(Path(os.environ[FOLDER], "infinitehbd/fault_trace.json").read_text())
    found, open_faults, since = defaultdict(list), Counter[str](), dict[str, float]()
    for event in events:
        server, at = event["node_id"], event["event_time"] * _DAY
        since.setdefault(server, at)
        open_faults[server] += 1 if event["event_type"] == "fault_start" else -1
        if not open_faults[server]:
            found[server].append((since.pop(server), at))
    return [*found.values(), *[[]] * (_SERVERS - len(found))]


def _faults(jobs: Sequence[Job], hosts: Sequence[Host], draw: int) -> list[NodeFault]:
    """Each node plays a server that is drawn at random, all from the same random day on."""
    chance, first = random.Random(draw), jobs[0].submitted
    spare = max(_FAULT_DAYS * _DAY - (jobs[-1].submitted - first), 0)
    shift, servers = first - round(chance.uniform(0, spare)), chance.sample(_outages(), len(hosts))
    return [
        NodeFault(host.name, round(start + shift), round(end + shift))
        for host, outages in zip(hosts, servers, strict=True)
        for start, end in outages
    ]


def _probation(trace: str, jobs: Sequence[Job], draws: int) -> tuple[list[Check], list[list[str]]]:
    hosts, figures, rows = fleet(fleet_sizes(trace)[-1]), [], []
    name = f"`{Path(trace).name}`, {len(jobs):,} jobs, {len(hosts)} nodes"
    for setting in ("0", "7d"):
        policies = [_resource("NodeHealth", "probation", probation=setting)]
        each = [_play(jobs, hosts, policies, _faults(jobs, hosts, draw)) for draw in range(draws)]
        runs = [run for own in each for run in own]
        stopped = sum(len(run.interrupted) for run in runs if run.is_gang)
        lost = sum(run.job.gpus * i.lost_seconds for run in runs for i in run.interrupted) / _HOUR
        delay = waits("", runs).weighted_delay_seconds
        figures.append((stopped, delay))
        shown = "off" if setting == "0" else setting
        rows.append([name, shown, f"{stopped:,}", f"{lost:,.0f}", span(delay)])
    (stopped_off, delay_off), (stopped, delay) = figures
    checks = [
        at_most(name, "Gang interruptions", stopped / max(stopped_off, 1), 0.9),
        at_most(name, "Delay, by GPUs", delay / max(delay_off, 1), 1.05),
    ]
    return checks, rows


def _windows(jobs: Sequence[Job], hosts: Sequence[Host]) -> Iterator[_Window]:
    """One leaf after another."""
    leaves = sorted({host.leaf for host in hosts})
    step = _WINDOW_EVERY_DAYS * _DAY
    for count, start in enumerate(
        range(int(jobs[0].submitted) + step, int(jobs[-1].submitted), step)
    ):
        leaf = leaves[count % len(leaves)]
        yield _Window(leaf, frozenset(host.name for host in hosts if host.leaf == leaf), start)


def _before_windows(trace: str, jobs: Sequence[Job]) -> Iterator[list[str]]:
    """Either way the nodes are away for as long, and nothing that runs is stopped."""
    hosts = fleet(fleet_sizes(trace)[-1])
    windows = list(_windows(jobs, hosts))
    planned = [
        _resource(
            "MaintenanceWindow",
            f"window-{count}",
            nodeSelector={"matchLabels": {builders.LAYER_3: each.leaf}},
            start=datetime.fromtimestamp(each.start, UTC).isoformat(),
            duration=f"{_WINDOW_SECONDS}s",
        )
        for count, each in enumerate(windows)
    ]
    cordons = [
        NodeFault(node, each.start - _DAY, each.start + _WINDOW_SECONDS, is_cordon=True)
        for each in windows
        for node in sorted(each.nodes)
    ]
    name = f"`{Path(trace).name}`, {len(jobs):,} jobs, {len(windows)} windows"
    for title, policies, faults in (("Window", planned, []), ("Cordon a day ahead", [], cordons)):
        runs = _play(jobs, hosts, policies, faults)
        idle = sum(_idle_gpu_hours(each, runs) for each in windows)
        late = sum(
            run.start < each.start < run.end and not each.nodes.isdisjoint(run.nodes)
            for each in windows
            for run in runs
        )
        delay = span(waits("", runs).weighted_delay_seconds)
        yield [name, title, number(idle / len(windows)), f"{late:,}", delay]


def _idle_gpu_hours(window: _Window, runs: Sequence[Run]) -> float:
    """On its nodes, in the day before it."""
    idle = len(window.nodes) * NODE_GPUS * float(_DAY)
    for run in runs:
        own: list[Run | Interruption] = [*run.interrupted, run]
        for each in own:
            if (seconds := min(each.end, window.start) - max(each.start, window.start - _DAY)) > 0:
                pods = sum(node in window.nodes for node in each.nodes)
                idle -= seconds * pods * min(run.job.gpus, NODE_GPUS)
    return idle / _HOUR


def run(draws: int = 1, theta_jobs: int = 1500) -> Report:
    if FOLDER not in os.environ:
        return Report(skipped=f"{FOLDER} names no folder of traces. See docs/simulate.md.")
    theta, checks, rows = history(_THETA).jobs[:theta_jobs], list[Check](), list[list[str]]()
    for trace, jobs in (("itp/cluster04", history("itp/cluster04").jobs), (_THETA, theta)):
        own_checks, own_rows = _probation(trace, jobs, draws)
        checks, rows = checks + own_checks, rows + own_rows
    header = "Trace", "Probation", "Gang interruptions", "Lost GPU hours", "Delay, by GPUs"
    idle = list(_before_windows(_THETA, theta))
    about_idle = "Idle GPU hours in the day before", "Jobs still running", "Delay, by GPUs"
    return Report(checks, [Table(header, rows), Table(("Trace", "Method", *about_idle), idle)])


@click.command(epilog=f"{FOLDER} names the folder of traces.")
@click.option(
    "--draws", type=click.IntRange(1), default=1, help="Of the servers, and of their days."
)
@click.option("--theta-jobs", type=click.IntRange(500), default=1500, help="Its first so many.")
def main(draws: int, theta_jobs: int) -> None:
    """Replay node faults and windows under public job traces."""
    click.echo(run(draws, theta_jobs))


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.nodes")
