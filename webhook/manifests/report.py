"""What a run found, in the one shape that every format is written from."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from webhook.admission.findings import Finding, Severity
from webhook.errors import InputError

NOTHING_READ = "No Kubernetes object was read."


class Note(NamedTuple):
    """Why some input was skipped or could not be used."""

    source: str
    line: int | None
    reason: str

    @classmethod
    def of(cls, error: InputError) -> "Note":
        return cls(error.source or "", error.line, error.reason)


class Located(NamedTuple):
    finding: Finding
    line: int | None


@dataclass(frozen=True, slots=True)
class Result:
    """The findings about one object."""

    source: str
    kind: str
    name: str = ""
    namespace: str = ""
    findings: tuple[Located, ...] = ()
    changed: bool = False
    api_version: str = ""

    @property
    def subject(self) -> str:
        return f"{self.kind}/{self.name}" if self.name else self.kind


@dataclass(slots=True)
class Report:
    results: list[Result] = field(default_factory=list)
    fleet: Result | None = None  # findings about the nodes themselves
    policies: list[Result] = field(default_factory=list)  # and about the policies
    skipped: list[Note] = field(default_factory=list)
    unreadable: list[Note] = field(default_factory=list)
    files: int = 0
    unchanged: int = 0  # in a comparison: the objects that are left out of `results`

    @property
    def objects(self) -> int:
        return len(self.results) + self.unchanged

    def all_results(self) -> list[Result]:
        return [*self.results, *filter(None, [self.fleet]), *self.policies]

    def findings(self) -> Iterator[tuple[Result, Finding, int | None]]:
        for result in self.all_results():
            for finding, line in result.findings:
                yield result, finding, line

    def count(self, severity: Severity) -> int:
        return sum(finding.severity is severity for _, finding, _ in self.findings())

    def exit_code(self, fail_on: Severity = Severity.ERROR) -> int:
        if self.unreadable:
            return 2
        return int(any(fails(finding, fail_on) for _, finding, _ in self.findings()))


def fails(finding: Finding, fail_on: Severity) -> bool:
    return finding.severity in (Severity.ERROR, fail_on)
