"""Philly's eleven teams on one fleet, each with a share, beside each team alone on its share."""

import csv
import io
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.baselines import NODE_GPUS
from benchmarks.histories import FOLDER, fleet, fleet_sizes, history, node_list
from benchmarks.tables import Check, Report, Table, at_least, at_most
from tests import builders
from webhook.simulate.words import span
from webhook.workloads.objects import Json

TRACE, TEAMS = "philly/philly", "philly/team_nodes.csv"
CHECKPOINT = "10m"


def _owned(nodes: int) -> dict[str, int]:
    """The file's own fleet is larger, so only its ratios are used."""
    rows = list(csv.reader(io.StringIO(Path(os.environ[FOLDER], TEAMS).read_text("utf-8"))))[1:]
    total = sum(int(count) for _, count in rows)
    return {team: int(count) * nodes * NODE_GPUS // total for team, count in rows}


def _simulate() -> tuple[Json, float]:
    """As a user would run it. The trace's four other teams are left out."""
    [nodes] = fleet_sizes(TRACE)
    owned = _owned(nodes)
    jobs = [job for job in history(TRACE).jobs if job.team in owned]
    lines = [f"{job.id},{job.submitted},{job.seconds},{job.gpus},{job.team}" for job in jobs]
    with TemporaryDirectory() as folder:
        policies, snapshot = Path(folder, "policies"), Path(folder, "fleet.json")
        policies.mkdir()
        snapshot.write_text(json.dumps(node_list(fleet(nodes))))
        for team, gpus in owned.items():
            share = builders.policy(team, "Share", match={"namespaces": [team]}, accelerators=gpus)
            (policies / f"{team}.yaml").write_text(json.dumps(share))
        options = "--nodes", snapshot, "--policies", policies, "--checkpoint", CHECKPOINT
        began = time.monotonic()
        done = subprocess.run(
            [sys.executable, "-m", "webhook", "simulate", "-", *options, "--format", "json"],
            input="\n".join(["job_id,submission_time,duration,num_gpu,team", *lines]),
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        )
    return json.loads(done.stdout), time.monotonic() - began


def _checks(summary: Json, seconds: float) -> Iterator[Check]:
    teams = summary["byShare"]
    worst = max(teams, key=lambda team: team["meanDelaySeconds"] - team["aloneDelaySeconds"])
    shared, alone = worst["meanDelaySeconds"], worst["aloneDelaySeconds"]
    measure = "A team's mean delay above its delay alone, at the worst"
    yield at_most(
        measure, f"{span(shared)} against {span(alone)}", (shared - alone) / 60, 15, " min"
    )
    for what, target in (("jobs", 99), ("gangs", 95)):
        soon, within = (sum(t[what + key] for t in teams) for key in ("StartedSoon", "WithinShare"))
        measure = f"{what.capitalize()} within their share that start in ten minutes"
        yield at_least(measure, f"{soon:,} of {within:,}", 100 * soon / within, target, "%")
    lost, total = summary["lostGpuHours"], summary["all"]["gpuHours"]
    measured = f"{lost:,.0f} of {total:,.0f} GPU hours, in {summary['interruptions']:,} stops"
    yield at_most("GPU time lost to reclaim", measured, 100 * lost / total, 0.5, "%")
    measured = f"{summary['jobs']:,} jobs, together and each team alone"
    yield at_most("The time that `simulate` takes", measured, seconds / 60, 5, " min")


def run() -> Report:
    if FOLDER not in os.environ:
        return Report(skipped=f"set {FOLDER} to a folder with {TRACE}.csv and {TEAMS}")
    summary, seconds = _simulate()
    if never := len(summary["neverRan"]):
        raise RuntimeError(f"{never} jobs never ran")
    rows = [
        (
            f"`{team['name']}`",
            *(f"{team[key]:,}" for key in ("owned", "jobs", "jobsTooLarge")),
            *(span(team[key]) for key in ("meanDelaySeconds", "aloneDelaySeconds")),
        )
        for team in summary["byShare"]
    ]
    header = "Team", "Owns", "Jobs", "Too large to run alone", "Mean delay", "Alone"
    return Report(list(_checks(summary, seconds)), [Table(header, rows)])
