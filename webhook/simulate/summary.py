"""What a simulation comes to. This is also the JSON output."""

import math
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import TypeVar

import msgspec
import numpy as np

from webhook.simulate.by_share import ShareDelays
from webhook.simulate.faults import NodeFault
from webhook.simulate.history import History, Job
from webhook.simulate.nodes import Site
from webhook.simulate.progress import Costs, spans
from webhook.simulate.runs import Replayed, Run
from webhook.wording import counted

K = TypeVar("K", str, int)

_ALONE = (
    "Alone is a team's mean delay on a fleet of its own, of the size of its share and in the "
    "fewest domains, where no node fails or is taken away. "
    "Jobs that are too large for that count in neither mean. In share counts the "
    "jobs that fit in the share beside all of the team's others, when they were submitted."
)


class _Model(msgspec.Struct, frozen=True, rename="camel"):
    pass


class Waits(_Model, frozen=True):
    """A job waits until the start of the run that finishes, less what checkpoints saved."""

    name: str
    jobs: int
    gpu_hours: float
    mean_seconds: float
    weighted_seconds: float  # the mean, with each job counted once for each of its GPUs
    median_seconds: float
    p95_seconds: float
    longest_seconds: float
    mean_delay_seconds: float  # a job's end, less its submission and its run time
    weighted_delay_seconds: float


class NotRun(_Model, frozen=True):
    job_id: str
    team: str
    gpus: int
    reason: str


class Summary(_Model, frozen=True, omit_defaults=True):
    nodes: int
    gpus: int
    jobs: int
    seconds: float  # from the first submission to the last end
    use: float  # the share of the fleet's GPU time that went to finished jobs' own run time
    gangs_in_one_domain: int  # of the bottom level
    interruptions: int
    gang_interruptions: int
    lost_gpu_hours: float
    all: Waits
    gangs: Waits
    single_pods: Waits
    by_size: list[Waits]
    by_team: list[Waits]  # the team with the most GPU time first
    never_ran: list[NotRun]
    rows_left_out: dict[str, int]
    assumptions: list[str]
    by_share: list[ShareDelays] = []
    against: "Summary | None" = None  # the same history under other policies


def summarise(
    history: History,
    costs: Costs,
    site: Site,
    outcome: Replayed,
    faults: Sequence[NodeFault] = (),
    shares: Sequence[ShareDelays] = (),
) -> Summary:
    runs, first, hardware = outcome.runs, history.jobs[0].submitted, site.hardware
    gangs, domains = [run for run in runs if run.is_gang], site.domains()
    seconds = round(max((run.end for run in runs), default=first) - first, 3)
    everyone = waits("All jobs", runs)
    lost = [run.job.gpus * each.lost_seconds for run in runs for each in run.interrupted]
    used = sum(run.job.gpus * run.job.seconds for run in runs)
    teams = [waits(team, own) for team, own in _grouped(runs, lambda run: run.job.team)]
    sizes, names = _grouped(runs, lambda run: _size(run.job.gpus)), _size_names(history.jobs)
    return Summary(
        nodes=hardware.nodes,
        gpus=hardware.gpus,
        jobs=len(history.jobs),
        seconds=seconds,
        use=round(used / (hardware.gpus * seconds), 4) if seconds else 0,
        gangs_in_one_domain=sum(not spans(run.nodes, domains) for run in gangs),
        interruptions=len(lost),
        gang_interruptions=sum(len(run.interrupted) for run in gangs),
        lost_gpu_hours=round(sum(lost) / 3600, 3),
        all=everyone,
        gangs=waits("Gangs", gangs),
        single_pods=waits("Single pods", [run for run in runs if not run.is_gang]),
        by_size=[waits(names[size], own) for size, own in sizes],
        by_team=sorted(teams, key=lambda team: -team.gpu_hours),
        never_ran=[NotRun(job.id, job.team, job.gpus, why) for job, why in outcome.never_ran],
        rows_left_out=history.left_out,
        assumptions=_assumptions(history, costs, site, runs, faults) + [_ALONE] * bool(shares),
        by_share=list(shares),
    )


def waits(name: str, runs: Sequence[Run]) -> Waits:
    if not runs:
        return Waits(name, 0, 0, 0, 0, 0, 0, 0, 0, 0)
    waited, gpus = np.array([run.wait for run in runs]), [run.job.gpus for run in runs]
    delays = np.array([run.delay for run in runs])
    figures = (
        sum(run.job.gpus * run.job.seconds for run in runs) / 3600,
        waited.mean(),
        np.average(waited, weights=gpus),
        *np.percentile(waited, (50, 95, 100)),
        delays.mean(),
        np.average(delays, weights=gpus),
    )
    return Waits(name, len(runs), *(round(float(figure), 3) for figure in figures))


def _grouped(runs: Sequence[Run], key: Callable[[Run], K]) -> list[tuple[K, list[Run]]]:
    groups: dict[K, list[Run]] = {}
    for run in runs:
        groups.setdefault(key(run), []).append(run)
    return sorted(groups.items())


def _size(gpus: int) -> int:
    return math.ceil(math.log2(gpus))


def _size_names(jobs: Sequence[Job]) -> dict[int, str]:
    """From all the jobs, so that a size has one name whichever of them a policy lets run."""
    names = {}
    for size, counts in groupby(sorted({job.gpus for job in jobs}), _size):
        least, *more = counts
        names[size] = f"{least} to {more[-1]} GPUs" if more else counted(least, "GPU")
    return names


def _cost_assumptions(costs: Costs) -> str:
    slower = ", or ".join(
        f"{by * 100:g}% longer if it spans {level} domains" for level, by in costs.slowdowns.items()
    )
    restart = "starts over"
    if costs.checkpoint < math.inf:
        restart = f"loses what it has run, up to {costs.checkpoint / 60:,g} min"
    return (
        f"A job runs as long as it did, {'or ' + slower if slower else 'wherever it is placed'}. "
        f"If it is stopped, it {restart}."
    )


def _assumptions(
    history: History, costs: Costs, site: Site, runs: Sequence[Run], faults: Sequence[NodeFault]
) -> list[str]:
    hardware = site.hardware
    failing = f"has {counted(len(faults), 'node fault')}" if faults else "no node fails"
    limited = sum(bool(job.limit) for job in history.jobs)
    said = [
        f"A job of more than {counted(hardware.largest_node, 'GPU')} is a gang, of pods with "
        f"{hardware.usual_node} each. Jobs ask for {hardware.resource} alone.",
        _cost_assumptions(costs),
        f"The fleet starts idle, {failing}, and pods start and end at once.",
        f"Jobs with a time limit of their own: {limited:,} of {len(history.jobs):,}.",
        *history.assumptions,
    ]
    if out := hardware.nodes_out_of_service:
        said.append(f"Left out, as cordoned, unwell or not ready: {counted(out, 'node')}.")
    if site.context.policies.windows:
        said.append(
            "For windows, the history's times are Unix time. A job that is still running when one "
            "opens goes on, unless the window drains."
        )
    if any(not run.held and not run.is_gang for run in runs):
        said.append("Single pods take no turn: kube-scheduler binds each once any node has room.")
    if free := sum(not run.held and run.is_gang for run in runs):
        said.append(
            f"The policies have closeranks hold no pod of {counted(free, 'gang')}. Such a gang "
            "starts once any nodes have room for all of it: no other scheduler is simulated."
        )
    return said
