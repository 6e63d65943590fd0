"""What the terminal and the page both say."""

from collections import defaultdict
from collections.abc import Sequence

from webhook.simulate.summary import NotRun, Summary, Waits

HEADINGS = ("Jobs", "GPU hours", "Mean", "By GPUs", "Median", "95th", "Longest")
_MOST_NAMED = 5


def span(seconds: float) -> str:
    for unit, size, least in (("d", 86_400, 3), ("h", 3600, 1), ("min", 60, 1)):
        if seconds >= size * least:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds:.0f} s"


def many(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def cells(waits: Waits) -> list[str]:
    seconds = (
        waits.mean_seconds,
        waits.weighted_seconds,
        waits.median_seconds,
        waits.p95_seconds,
        waits.longest_seconds,
    )
    return [waits.name, f"{waits.jobs:,}", f"{waits.gpu_hours:,.0f}", *map(span, seconds)]


def tables(summary: Summary) -> dict[str, list[Waits]]:
    """A table of one row would repeat the first."""
    overall = [each for each in (summary.gangs, summary.single_pods, summary.all) if each.jobs]
    parts = {"Waits": overall, "By size": summary.by_size, "By team": summary.by_team}
    return {title: rows for title, rows in parts.items() if len(rows) > 1}


def remarks(summary: Summary) -> list[str]:
    said = []
    if gangs := summary.gangs.jobs:
        together = summary.gangs_in_one_domain
        said.append(f"In one bottom-level domain: {together:,} of {many(gangs, 'gang')}.")
    if summary.interruptions:
        said.append(
            f"Put back in the queue: {many(summary.interruptions, 'run')}, "
            f"which lost {summary.lost_gpu_hours:,.1f} GPU hours."
        )
    if rows := [f"{why}: {count:,}" for why, count in summary.rows_left_out.items()]:
        said.append(f"Rows left out. {'; '.join(rows).capitalize()}.")
    return said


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
