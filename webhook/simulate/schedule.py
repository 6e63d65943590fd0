"""When and where each job ran, as CSV."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence

from webhook.manifests.formats.text import printable
from webhook.simulate.progress import Interruption
from webhook.simulate.runs import Run

_FORMULA_MARKS = ("=", "+", "-", "@")
_COLUMNS = "job_id", "start", "end", "nodes"


def finished(runs: Iterable[Run]) -> str:
    return _csv([_COLUMNS, *(_cells(run.job.id, run) for run in runs)])


def every_run(runs: Iterable[Run]) -> str:
    rows = (row for run in runs for row in _runs_of_job(run))
    return _csv([(*_COLUMNS, "outcome", "wait", "delay"), *rows])


def _runs_of_job(run: Run) -> Iterator[Sequence[str]]:
    for earlier in run.interrupted:
        yield *_cells(run.job.id, earlier), earlier.reason.lower(), "", ""
    yield *_cells(run.job.id, run), "finished", _seconds(run.wait), _seconds(run.delay)


def _cells(job_id: str, run: Run | Interruption) -> Sequence[str]:
    return as_text(job_id), _seconds(run.start), _seconds(run.end), as_text(" ".join(run.nodes))


def _csv(rows: Iterable[Sequence[str]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def as_text(cell: str) -> str:
    """A spreadsheet runs no cell that starts with an apostrophe."""
    return printable(f"'{cell}" if cell.startswith(_FORMULA_MARKS) else cell)


def _seconds(moment: float) -> str:
    return f"{moment:.3f}".rstrip("0").removesuffix(".")
