"""What a simulation comes to. This is also the JSON output."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import msgspec
import numpy as np

from webhook.simulate.history import History
from webhook.simulate.nodes import Hardware, Site
from webhook.simulate.simulation import Outcome, Run
from webhook.wording import counted

K = TypeVar("K", str, int)


class _Model(msgspec.Struct, frozen=True, rename="camel"):
    pass


class Waits(_Model, frozen=True):
    """From a job's submission to the start of the run that finished."""

    name: str
    jobs: int
    gpu_hours: float
    mean_seconds: float
    weighted_seconds: float  # the mean, with each job counted once for each of its GPUs
    median_seconds: float
    p95_seconds: float
    longest_seconds: float


class NotRun(_Model, frozen=True):
    job_id: str
    team: str
    gpus: int
    reason: str


class Summary(_Model, frozen=True):
    nodes: int
    gpus: int
    jobs: int
    seconds: float  # from the first submission to the last end
    use: float  # the share of the fleet's GPU time that went to runs that finished
    gangs_in_one_domain: int  # of the bottom level
    interruptions: int
    lost_gpu_hours: float
    all: Waits
    gangs: Waits
    single_pods: Waits
    by_size: list[Waits]
    by_team: list[Waits]  # the team with the most GPU time first
    never_ran: list[NotRun]
    rows_left_out: dict[str, int]
    assumptions: list[str]


def summarise(history: History, site: Site, outcome: Outcome) -> Summary:
    runs, first, hardware = outcome.runs, history.jobs[0].submitted, site.hardware
    gangs, domains = [run for run in runs if run.is_gang], site.bottom_domains()
    seconds = round(max((run.end for run in runs), default=first) - first, 3)
    everyone = waits("All jobs", runs)
    lost = [run.job.gpus * (end - start) for run in runs for start, end in run.interrupted]
    used = sum(run.job.gpus * run.job.seconds for run in runs)
    teams = [waits(team, own) for team, own in _grouped(runs, lambda run: run.job.team)]
    sizes = _grouped(runs, lambda run: 2 ** math.ceil(math.log2(run.job.gpus)))
    return Summary(
        nodes=hardware.nodes,
        gpus=hardware.gpus,
        jobs=len(history.jobs),
        seconds=seconds,
        use=round(used / (hardware.gpus * seconds), 4) if seconds else 0,
        gangs_in_one_domain=sum(len({domains.get(n, n) for n in run.nodes}) == 1 for run in gangs),
        interruptions=len(lost),
        lost_gpu_hours=round(sum(lost) / 3600, 3),
        all=everyone,
        gangs=waits("Gangs", gangs),
        single_pods=waits("Single pods", [run for run in runs if not run.is_gang]),
        by_size=[waits(_size_name(own), own) for _, own in sizes],
        by_team=sorted(teams, key=lambda team: -team.gpu_hours),
        never_ran=[NotRun(job.id, job.team, job.gpus, why) for job, why in outcome.never_ran],
        rows_left_out=history.left_out,
        assumptions=_assumptions(history, hardware, runs),
    )


def waits(name: str, runs: Sequence[Run]) -> Waits:
    if not runs:
        return Waits(name, 0, 0, 0, 0, 0, 0, 0)
    waited, gpus = np.array([run.wait for run in runs]), [run.job.gpus for run in runs]
    figures = (
        sum(run.job.gpus * run.job.seconds for run in runs) / 3600,
        waited.mean(),
        np.average(waited, weights=gpus),
        *np.percentile(waited, (50, 95, 100)),
    )
    return Waits(name, len(runs), *(round(float(figure), 3) for figure in figures))


def _grouped(runs: Sequence[Run], key: Callable[[Run], K]) -> list[tuple[K, list[Run]]]:
    groups: dict[K, list[Run]] = {}
    for run in runs:
        groups.setdefault(key(run), []).append(run)
    return sorted(groups.items())


def _size_name(runs: Sequence[Run]) -> str:
    least, most = min(run.job.gpus for run in runs), max(run.job.gpus for run in runs)
    return counted(most, "GPU") if least == most else f"{least} to {most} GPUs"


def _assumptions(history: History, hardware: Hardware, runs: Sequence[Run]) -> list[str]:
    limited = sum(bool(job.limit) for job in history.jobs)
    said = [
        f"A job of more than {counted(hardware.largest_node, 'GPU')} is a gang, of pods with "
        f"{hardware.usual_node} each. Jobs ask for {hardware.resource} alone.",
        "A job runs as long as it did, wherever it is placed. If it is stopped, it starts over.",
        "The fleet starts idle, no node fails, and pods start and end at once.",
        f"Jobs with a time limit of their own: {limited:,} of {len(history.jobs):,}.",
    ]
    if out := hardware.nodes_out_of_service:
        said.append(f"Left out, as cordoned or not ready: {counted(out, 'node')}.")
    if any(not run.held and not run.is_gang for run in runs):
        said.append("Single pods take no turn: kube-scheduler binds each once any node has room.")
    if free := sum(not run.held and run.is_gang for run in runs):
        said.append(
            f"The policies have closeranks hold no pod of {counted(free, 'gang')}. Such a gang "
            "starts once any nodes have room for all of it: no other scheduler is simulated."
        )
    return said
