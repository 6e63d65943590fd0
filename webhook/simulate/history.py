"""A history of jobs, from a CSV file or from `sacct --parsable2`."""

import math
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar
from unicodedata import normalize

from webhook.errors import InputError
from webhook.simulate.cells import LONGEST_SECONDS, Cells
from webhook.simulate.table import Header, read_table

T = TypeVar("T")

SACCT = "sacct -aXP -S START -o JobID,Account,Submit,Eligible,Elapsed,Timelimit,AllocTRES"

_HEADINGS = {
    "job_id": ("jobid", "jobidraw", "id"),
    "submission_time": ("submissiontime", "submittime", "submit", "timestamp", "eligible"),
    "eligible": ("eligible", "eligibletime"),
    "duration": ("duration", "elapsed", "elapsedraw"),
    "start": ("start", "starttime"),
    "end": ("end", "endtime"),
    "suspended": ("suspended",),
    "num_gpu": ("numgpu", "numgpus", "gpus", "alloctres", "reqtres"),
    "team": ("team", "namespace", "account", "cluster", "user"),
    "user": ("user", "submitter"),
    "share": ("share",),
    "priority": ("priority",),
    "limit": ("limit", "timelimit", "timelimitraw"),
    "movable": ("movable", "moveable"),
}
_TOTALS = ("total", "totals", "grand total")
_NO_TIME = ("unknown", "none")
_NO_ELIGIBLE = (
    "The history has no Eligible column, so a job that depended on another, or was held, waits "
    "from its submission. Add Eligible to sacct's -o."
)
_NO_LIMIT = ("", "unlimited", "partition_limit", "invalid")


class Job(NamedTuple):
    id: str
    submitted: float  # or when it became eligible to run, if that was later
    seconds: float
    gpus: int
    team: str = "default"
    priority: int = 0
    limit: int = 0  # seconds, or 0 for none
    movable: bool | None = None  # None leaves it to the policies
    user: str = ""
    share: str = ""  # the one that it was in


class History(NamedTuple):
    jobs: list[Job]  # in order of submission
    left_out: dict[str, int]  # rows, by why they are no job with GPUs
    assumptions: tuple[str, ...] = ()  # that reading it took

    def with_limits(self, factor: float) -> "History":
        def limit(job: Job) -> int:
            return job.limit or min(math.ceil(job.seconds * factor), LONGEST_SECONDS) or 1

        return self._replace(jobs=[job._replace(limit=limit(job)) for job in self.jobs])


def _needed(header: Header) -> tuple[str, ...]:
    has_ends = "duration" not in header.columns and header.columns.keys() >= {"start", "end"}
    return "submission_time", *(("start", "end") if has_ends else ("duration",)), "num_gpu"


def read_history(path: str | Path) -> History:
    wanted = f"job_id, submission_time, duration and num_gpu, or to be the output of `{SACCT}`"
    header, rows, source = read_table(path, _HEADINGS, _needed, wanted)
    moments = [row[column] for _, row in rows for column in _arrival_columns(row)]
    cells = Cells(header.separator, moments)
    reader, jobs, left_out = _JobReader(header, cells), [], Counter[str]()
    for line, row in rows:
        try:
            job = reader.read(row)
        except ValueError as error:
            raise InputError(str(error), source=source, line=line) from None
        if isinstance(job, Job):
            jobs.append(job)
        else:
            left_out[job] += 1
    if not jobs:
        raise InputError("has no job that ran with a GPU", source=source)
    # No order may come from the file. By length first, so that job 9 comes before job 10.
    jobs.sort(key=lambda job: (job.submitted, len(job.id), job))
    if "job_id" not in header.columns:
        jobs = [job._replace(id=str(number)) for number, job in enumerate(jobs, 1)]
    return History(jobs, dict(sorted(left_out.items())), reader.assumptions())


def _arrival_columns(row: dict[str, str]) -> tuple[str, ...]:
    is_known = row.get("eligible", "").lower() not in ("", *_NO_TIME)
    return ("submission_time", "eligible") if is_known else ("submission_time",)


class _JobReader:
    def __init__(self, header: Header, cells: Cells) -> None:
        self._header = header
        self._cells = cells
        self._is_sacct = header.has("num_gpu", "alloctres", "reqtres")
        self._limit_unit = 60 if header.has("limit", "timelimitraw") else 1
        self._eligible_later = 0

    def assumptions(self) -> tuple[str, ...]:
        if later := self._eligible_later:
            return (f"Jobs that arrive when they became eligible, after submission: {later:,}.",)
        return (_NO_ELIGIBLE,) if self._is_sacct and "eligible" not in self._header.columns else ()

    def read(self, row: dict[str, str]) -> Job | str:
        """A job, or why the row is none."""
        cells, job_id = self._cells, row.get("job_id")
        if job_id == "":
            raise ValueError(f"{self._heading('job_id')} is empty")
        if (job_id or row["submission_time"]).lower() in _TOTALS:
            return "totals"
        if self._is_sacct and "." in (job_id or ""):
            return "job steps"
        if self._is_sacct and (not row["num_gpu"] or row.get("start", "").lower() in _NO_TIME):
            return "jobs that never started"
        if "duration" not in row and row["end"].lower() in _NO_TIME:
            return "jobs that have not ended"
        gpus = self._cell(row, "num_gpu", cells.gpus_in if self._is_sacct else cells.whole)
        if not gpus:
            return "jobs without a GPU"
        seconds = self._run_time(row)
        # A job that was cancelled in the queue has its request, and nothing elapsed.
        if not seconds and self._header.has("num_gpu", "reqtres"):
            return "jobs that never started"
        # Slurm's priority is a score that grows as a job waits, not a class that preempts.
        has_priority = row.get("priority") and not self._is_sacct
        has_limit = row.get("limit", "").lower() not in _NO_LIMIT
        return Job(
            id=job_id or "",
            submitted=self._arrival(row),
            seconds=seconds,
            gpus=gpus,
            team=normalize("NFKC", row.get("team", "")).lower() or "default",
            priority=self._cell(row, "priority", self._priority) if has_priority else 0,
            limit=self._cell(row, "limit", self._limit) if has_limit else 0,
            movable=self._cell(row, "movable", cells.truth) if row.get("movable") else None,
            user=row.get("user", ""),
            share=row.get("share", ""),
        )

    def _arrival(self, row: dict[str, str]) -> float:
        """A job that depends on another, is held or has a begin time isn't yet waiting for room."""
        moments = [self._cell(row, column, self._cells.moment) for column in _arrival_columns(row)]
        self._eligible_later += max(moments) > moments[0]
        return max(moments)

    def _run_time(self, row: dict[str, str]) -> float:
        if "duration" in row:
            return self._cell(row, "duration", self._seconds)
        start, end = (self._cell(row, column, self._cells.moment) for column in ("start", "end"))
        if not 0 <= end - start <= LONGEST_SECONDS:
            raise ValueError(
                f"{self._heading('end')} should be from 0 to ten years after the start"
            )
        # Elapsed leaves out the time for which a job was suspended, and so must this.
        suspended = self._cell(row, "suspended", self._seconds) if row.get("suspended") else 0
        return round(max(end - start - suspended, 0), 3)

    def _limit(self, text: str) -> int:
        return math.ceil(self._seconds(text, self._limit_unit))

    def _seconds(self, text: str, unit: int = 1) -> float:
        # Slurm's 10:30 is minutes and seconds. Anyone else's may be hours and minutes.
        has_no_hours = self._is_sacct and text.count(":") == 1
        return self._cells.seconds(f"0:{text}" if has_no_hours else text, unit)

    def _priority(self, text: str) -> int:
        return self._cells.whole(text, least=-(2**31))

    def _cell(self, row: dict[str, str], column: str, read: Callable[[str], T]) -> T:
        try:
            return read(row[column])
        except ValueError as error:
            raise ValueError(f"{self._heading(column)} {row[column][:60]!r} {error}") from None

    def _heading(self, column: str) -> str:
        return self._header.headings[self._header.columns[column]][:60]
