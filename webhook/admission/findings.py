"""What admission has to say about an object."""

from collections.abc import Container, Iterable, Iterator
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from webhook.policy.catalogue import RULES
from webhook.policy.match import Mode
from webhook.workloads.objects import Path, annotation_path


class Severity(StrEnum):
    ERROR = "error"  # admission denies
    WARNING = "warning"  # admission warns
    INFO = "info"  # a change that was made, or an audit-mode finding; not shown by kubectl


class Finding(Struct, frozen=True):
    rule: str  # a stable id
    severity: Severity
    message: str
    remedy: str = ""
    path: Path = ()  # the field that it is about
    is_change: bool = False  # it tells of an edit, so it is left out where none is made
    would_deny: bool = False  # were its policy or its rule enforced
    retry_seconds: int = 0  # of a denial that will pass by itself

    @property
    def text(self) -> str:
        return f"{self.message} {self.remedy}".strip()


def finding(
    rule: str, severity: Severity, message: str, path: Path = (), remedy: str | None = None
) -> Finding:
    """A finding of a built-in rule, with that rule's usual remedy unless a better one is given."""
    return Finding(rule, severity, message, RULES[rule].remedy if remedy is None else remedy, path)


def warning(rule: str, message: str, path: Path = (), remedy: str | None = None) -> Finding:
    return finding(rule, Severity.WARNING, message, path, remedy)


def error(rule: str, message: str, path: Path = (), remedy: str | None = None) -> Finding:
    return finding(rule, Severity.ERROR, message, path, remedy)


def info(rule: str, message: str) -> Finding:
    return Finding(rule, Severity.INFO, message)


def change(rule: str, message: str, path: Path = (), remedy: str = "") -> Finding:
    return Finding(rule, Severity.INFO, message, remedy, path, is_change=True)


def ignored(given: Container[str], reason: str, *keys: str) -> list[Finding]:
    """For each of these annotations that was given."""
    return [
        warning("ignored-setting", f"{key} has no effect: {reason}.", annotation_path(key), "")
        for key in keys
        if key in given
    ]


def in_mode(mode: Mode, findings: Iterable[Finding]) -> Iterator[Finding]:
    for found in findings:
        denies = found.severity is Severity.ERROR
        if mode == "audit":
            message = f"(audit) {found.message}"
            yield replace(found, severity=Severity.INFO, message=message, would_deny=denies)
        elif mode == "warn" and denies:
            yield replace(found, severity=Severity.WARNING, would_deny=True)
        else:
            yield found
