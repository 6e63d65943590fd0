"""What became of each job. Times are in the history's own seconds."""

from collections.abc import Sequence
from typing import NamedTuple

from webhook.simulate.history import Job
from webhook.simulate.progress import Interruption


class Run(NamedTuple):
    """The one that finished."""

    job: Job
    start: float
    end: float
    nodes: Sequence[str]  # one for each pod
    interrupted: Sequence[Interruption] = ()  # earlier runs
    expected_start: float | None = None  # the first that it was given
    held: bool = True  # by closeranks, until its turn

    @property
    def is_gang(self) -> bool:
        return len(self.nodes) > 1

    @property
    def first_start(self) -> float:
        return self.interrupted[0].start if self.interrupted else self.start

    @property
    def wait(self) -> float:
        """The time before this run that got the job nowhere."""
        saved = sum(run.end - run.start - run.lost_seconds for run in self.interrupted)
        return round(self.start - self.job.submitted - saved, 3)

    @property
    def delay(self) -> float:
        """Its wait, and the time that a slowdown added."""
        return max(0.0, round(self.end - self.job.submitted - self.job.seconds, 3))


class NeverRan(NamedTuple):
    job: Job
    reason: str


class Replayed(NamedTuple):
    runs: list[Run]  # both in order of submission
    never_ran: list[NeverRan]
