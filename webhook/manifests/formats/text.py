"""For people: `file:line: severity: ...`, which terminals and editors turn into links."""

from collections.abc import Iterator

import click

from webhook.admission.findings import Finding, Severity
from webhook.manifests.report import Note, Report, Result

_COLOURS = {"error": "red", "warning": "yellow", "info": "cyan", "skipped": "magenta"}


def printable(text: str) -> str:
    """`text` on one line, with nothing in it that a terminal would act on or XML can't hold."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def render(report: Report) -> str:
    """Styled; `click.echo` drops the styles when it is not writing to a terminal."""
    return "\n".join([*_lines(report), summary(report)])


def _lines(report: Report) -> Iterator[str]:
    for result, finding, line in report.findings():
        yield finding_lines(result, finding, line)
    for note in report.skipped:
        yield note_line(note, "skipped")


def finding_lines(result: Result, finding: Finding, line: int | None) -> str:
    head = note_line(
        Note(result.source, line, f"{result.subject}: {finding.message} [{finding.rule}]"),
        finding.severity.value,
    )
    return f"{head}\n    {printable(finding.remedy)}" if finding.remedy else head


def note_line(note: Note, label: str) -> str:
    styled = click.style(label, fg=_COLOURS[label], bold=True)
    return f"{printable(place(note.source, note.line))}: {styled}: {printable(note.reason)}"


def place(source: str, line: int | None) -> str:
    return f"{source}:{line}" if line else source


def summary(report: Report) -> str:
    checked = _counted(report.objects, "object")
    if report.files:
        checked += f" in {_counted(report.files, 'file')}"
    counts = [
        _counted(report.count(Severity.ERROR), "error"),
        _counted(report.count(Severity.WARNING), "warning"),
    ]
    optional = {
        "would change": sum(result.changed for result in report.results),
        "skipped": len(report.skipped),
        "unreadable": len(report.unreadable),
    }
    counts += [f"{number} {what}" for what, number in optional.items() if number]
    return f"{checked}: {', '.join(counts)}."


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
