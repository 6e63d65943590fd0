"""One history under two sets of policies, side by side."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from webhook.simulate import words
from webhook.simulate.summary import Summary, Waits

TITLE = "Means"
KEY = (
    "A job's delay is its end, less its submission and its run time. A / B is the ratio of the "
    "delays. By GPUs is that ratio with each job counted once for each of its GPUs."
)

_HEADINGS = "Jobs", "Wait A", "Wait B", "Delay A", "Delay B", "A / B", "By GPUs"
_NONE = "-"


class Side(NamedTuple):
    title: str
    summary: Summary


def policies_in(folder: Path | None) -> str:
    return str(folder or "the default policies")


def sides(folders: Sequence[Path | None], summaries: Sequence[Summary]) -> list[Side]:
    return [
        Side(f"{letter}: {policies_in(folder)}", summary)
        for letter, folder, summary in zip("AB", folders, summaries, strict=True)
    ]


def tables(a: Side, b: Side) -> words.Tables:
    rows = {}
    for title, of_a in words.groups(a.summary).items():
        ours = {waits.name: waits for waits in of_a}
        theirs = {waits.name: waits for waits in words.groups(b.summary)[title]}
        if len(names := ours | theirs) > 1:
            rows[title] = [[name, *_cells(ours.get(name), theirs.get(name))] for name in names]
    return words.Tables(_HEADINGS, rows)


def assumptions(a: Side, b: Side) -> list[str]:
    """What holds for one side alone says which."""
    ours, theirs = a.summary.assumptions, b.summary.assumptions
    return [
        *(said if said in theirs else f"A: {said}" for said in ours),
        *(f"B: {said}" for said in theirs if said not in ours),
    ]


def _cells(a: Waits | None, b: Waits | None) -> list[str]:
    """A side is None if its policies let none of these jobs run."""
    counts = dict.fromkeys(f"{each.jobs if each else 0:,}" for each in (a, b))
    return [
        " / ".join(counts),
        *(words.span(each.mean_seconds) if each else _NONE for each in (a, b)),
        *(words.span(each.mean_delay_seconds) if each else _NONE for each in (a, b)),
        _ratio(a.mean_delay_seconds, b.mean_delay_seconds) if a and b else _NONE,
        _ratio(a.weighted_delay_seconds, b.weighted_delay_seconds) if a and b else _NONE,
    ]


def _ratio(a: float, b: float) -> str:
    return f"{a / b:,.2f}x" if b else _NONE
