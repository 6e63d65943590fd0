"""When and where each job ran, as CSV."""

import csv
import io
from collections.abc import Iterable

from webhook.manifests.formats.text import printable
from webhook.simulate.simulation import Run

_FORMULA_MARKS = ("=", "+", "-", "@")


def render(runs: Iterable[Run]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(("job_id", "start", "end", "nodes"))
    for run in runs:
        job_id, nodes = _as_text(run.job.id), _as_text(" ".join(run.nodes))
        writer.writerow((job_id, _seconds(run.start), _seconds(run.end), nodes))
    return text.getvalue()


def _as_text(cell: str) -> str:
    """A spreadsheet runs no cell that starts with an apostrophe."""
    return printable(f"'{cell}" if cell.startswith(_FORMULA_MARKS) else cell)


def _seconds(moment: float) -> str:
    return f"{moment:.3f}".rstrip("0").removesuffix(".")
