"""GitHub Actions workflow commands, which show as annotations on a pull request."""

from webhook.admission.findings import Severity
from webhook.manifests.formats.paths import relative
from webhook.manifests.formats.text import printable, summary
from webhook.manifests.report import NOTHING_READ, Note, Report

_COMMANDS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFO: "notice"}
_IN_MESSAGE = {ord(c): f"%{ord(c):02X}" for c in "%\r\n"}
_IN_PROPERTY = {ord(c): f"%{ord(c):02X}" for c in "%\r\n:,"}


def render(report: Report) -> str:
    lines = [_command("error", "unreadable", note) for note in report.unreadable]
    for result, finding, line in report.findings():
        note = Note(result.source, line, f"{result.subject}: {finding.text}")
        lines.append(_command(_COMMANDS[finding.severity], finding.rule, note))
    lines += [_command("notice", "skipped", note) for note in report.skipped]
    if not report.objects:
        lines.append(f"::warning title=closeranks::{NOTHING_READ}")
    return "\n".join([*lines, summary(report)])


def _command(name: str, title: str, note: Note) -> str:
    properties = {"file": relative(note.source), "line": note.line, "title": title}
    listed = ",".join(f"{k}={str(v).translate(_IN_PROPERTY)}" for k, v in properties.items() if v)
    return printable(f"::{name} {listed}::{note.reason.translate(_IN_MESSAGE)}")
