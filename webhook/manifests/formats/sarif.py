"""SARIF 2.1.0, for code scanning."""

import hashlib
import json
import os
from collections import Counter
from urllib.parse import quote

from webhook import __version__
from webhook.admission.findings import Finding, Severity
from webhook.manifests.formats.paths import relative
from webhook.manifests.report import NOTHING_READ, Note, Report
from webhook.policy.catalogue import RULES
from webhook.workloads.objects import Json, dotted

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_LEVELS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFO: "note"}


def render(report: Report) -> str:
    rules = {finding.rule: _rule(finding) for _, finding, _ in report.findings()}
    notifications = [_notification("error", note) for note in report.unreadable]
    notifications += [_notification("note", note) for note in report.skipped]
    if not report.objects:
        notifications.append({"level": "warning", "message": _message(NOTHING_READ)})
    driver = {"name": "closeranks", "version": __version__, "rules": [*rules.values()]}
    invocation = {
        "executionSuccessful": not report.unreadable,
        "toolExecutionNotifications": notifications,
    }
    run = {"tool": {"driver": driver}, "invocations": [invocation], "results": _results(report)}
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2)


def _rule(finding: Finding) -> Json:
    known = RULES.get(finding.rule)
    summary = known.summary if known else f"The policy rule {finding.rule}."
    remedy = known.remedy if known else finding.remedy or finding.message
    return {
        "id": finding.rule,
        "shortDescription": {"text": summary},
        "fullDescription": {"text": summary},
        "help": {"text": remedy},
    }


def _results(report: Report) -> list[Json]:
    results = []
    seen: Counter[str] = Counter()
    for result, finding, line in report.findings():
        # No line number, so that an alert keeps its identity when the text above it moves.
        where = (relative(result.source), result.namespace, result.subject, dotted(finding.path))
        digest = hashlib.sha256(json.dumps([finding.rule, *where]).encode()).hexdigest()[:32]
        seen[digest] += 1
        results.append(
            {
                "ruleId": finding.rule,
                "level": _LEVELS[finding.severity],
                "message": _message(f"{result.subject}: {finding.text}"),
                "locations": [_location(result.source, line)],
                "partialFingerprints": {"closeranks/v1": f"{digest}:{seen[digest]}"},
            }
        )
    return results


def _notification(level: str, note: Note) -> Json:
    locations = [_location(note.source, note.line)]
    return {"level": level, "message": _message(note.reason), "locations": locations}


def _message(text: str) -> Json:
    # In SARIF, `[text](target)` is a link.
    return {"text": text.replace("](", "\\](")}


def _location(source: str, line: int | None) -> Json:
    uri = quote(os.fsencode(relative(source)))
    artifact = {"uri": f"file://{uri}" if uri.startswith("/") else uri}
    return {"physicalLocation": {"artifactLocation": artifact, "region": {"startLine": line or 1}}}
