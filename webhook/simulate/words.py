"""What the terminal and the page both say."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from webhook.simulate.summary import NotRun, Summary, Waits

BY_SHARE = "By share"
_MOST_NAMED = 5


class Tables(NamedTuple):
    """They share their columns. A row starts with its name."""

    headings: Sequence[str]
    rows: dict[str, list[list[str]]]  # by title


def span(seconds: float) -> str:
    for unit, size, least in (("d", 86_400, 3), ("h", 3600, 1), ("min", 60, 1)):
        if seconds >= size * least:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds:.0f} s"


def many(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def headline(summary: Summary) -> tuple[str, str]:
    return (
        f"{summary.all.jobs:,} of {many(summary.jobs, 'job')} ran",
        f" in {span(summary.seconds)}, and used {summary.use:.0%} of "
        f"{many(summary.gpus, 'GPU')} on {many(summary.nodes, 'node')}.",
    )


def groups(summary: Summary) -> dict[str, list[Waits]]:
    overall = [each for each in (summary.gangs, summary.single_pods, summary.all) if each.jobs]
    return {"Waits": overall, "By size": summary.by_size, "By team": summary.by_team}


def tables(summary: Summary) -> Tables:
    headings = ["Jobs", "GPU hours", "Mean", "By GPUs", "Median", "95th", "Longest"]
    # Only a slowdown sets the two apart, and a terminal has no room for a column that repeats.
    if summary.gangs.mean_delay_seconds - summary.gangs.mean_seconds >= 1:
        headings.append("Delay")
    rows = {
        title: [_cells(waits)[: 1 + len(headings)] for waits in group]
        for title, group in groups(summary).items()
        if len(group) > 1  # one row would repeat the first table
    }
    return Tables(headings, rows)


def by_share(summary: Summary) -> Tables:
    headings = "Owns", "Jobs", "Too large", "Delay", "Alone", "In share", "In 10 min"
    rows = [
        [
            each.name,
            *(f"{count:,}" for count in (each.owned, each.jobs, each.jobs_too_large)),
            *map(span, (each.mean_delay_seconds, each.alone_delay_seconds)),
            *(f"{count:,}" for count in (each.jobs_within_share, each.jobs_started_soon)),
        ]
        for each in sorted(
            summary.by_share, key=lambda s: s.alone_delay_seconds - s.mean_delay_seconds
        )
    ]
    return Tables(headings, {BY_SHARE: rows} if rows else {})


def _cells(waits: Waits) -> list[str]:
    seconds = (
        waits.mean_seconds,
        waits.weighted_seconds,
        waits.median_seconds,
        waits.p95_seconds,
        waits.longest_seconds,
        waits.mean_delay_seconds,
    )
    return [waits.name, f"{waits.jobs:,}", f"{waits.gpu_hours:,.0f}", *map(span, seconds)]


def remarks(summary: Summary) -> list[str]:
    said = []
    if gangs := summary.gangs.jobs:
        together = summary.gangs_in_one_domain
        said.append(f"In one bottom-level domain: {together:,} of {many(gangs, 'gang')}.")
    if summary.interruptions:
        said.append(
            f"Stopped and restarted: {many(summary.interruptions, 'run')}, "
            f"which lost {summary.lost_gpu_hours:,.1f} GPU hours."
        )
    return said


def left_out(summary: Summary) -> list[str]:
    rows = [f"{why}: {count:,}" for why, count in summary.rows_left_out.items()]
    return [f"Rows left out. {'; '.join(rows).capitalize()}."] if rows else []


def never_ran(jobs: Sequence[NotRun]) -> list[tuple[str, str]]:
    """Which jobs, for each reason. The commonest reason comes first."""
    by_reason = defaultdict(list)
    for job in jobs:
        by_reason[job.reason].append(f"{job.job_id} ({many(job.gpus, 'GPU')})")
    ranked = sorted(by_reason.items(), key=lambda each: -len(each[1]))
    return [(_some(names), reason) for reason, names in ranked]


def _some(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
