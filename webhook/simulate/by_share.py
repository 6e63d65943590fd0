"""Whether each team got what its share promises."""

import heapq
from collections.abc import Iterator, Sequence
from statistics import fmean

import msgspec

from webhook.simulate.alone import Team
from webhook.simulate.runs import Replayed, Run

SOON_SECONDS = 600


class ShareDelays(msgspec.Struct, frozen=True, rename="camel"):
    """The two delays are means over the same jobs: those that run both ways."""

    name: str
    owned: int
    jobs: int
    jobs_too_large: int  # to run alone on the share
    mean_delay_seconds: float
    alone_delay_seconds: float
    jobs_within_share: int  # at their submission, with all of the team's that ran or waited
    jobs_started_soon: int  # of those, within ten minutes
    gangs_within_share: int
    gangs_started_soon: int


def share_delays(team: Team, shared: Replayed, alone: Sequence[float | None]) -> ShareDelays:
    """`alone` has the delay of each of the team's jobs, or None for one that never ran."""
    own = {id(job) for job in team.jobs}
    runs = [run for run in shared.runs if id(run.job) in own]
    by_itself = {id(j): each for j, each in zip(team.jobs, alone, strict=True) if each is not None}
    pairs = [(run.delay, by_itself[id(run.job)]) for run in runs if id(run.job) in by_itself]
    within = list(_within_share(runs, team.owned))
    soon = [run for run in within if run.first_start - run.job.submitted <= SOON_SECONDS]
    return ShareDelays(
        team.name,
        team.owned,
        len(team.jobs),
        len(team.jobs) - len(by_itself),
        round(fmean(pair[0] for pair in pairs), 3) if pairs else 0,
        round(fmean(pair[1] for pair in pairs), 3) if pairs else 0,
        len(within),
        len(soon),
        sum(run.is_gang for run in within),
        sum(run.is_gang for run in soon),
    )


def _within_share(runs: Sequence[Run], owned: int) -> Iterator[Run]:
    """`runs` are in order of submission."""
    endings, asked_for = list[tuple[float, int]](), 0
    for run in runs:
        while endings and endings[0][0] <= run.job.submitted:
            asked_for -= heapq.heappop(endings)[1]
        heapq.heappush(endings, (run.end, run.job.gpus))
        if (asked_for := asked_for + run.job.gpus) <= owned:
            yield run
