"""For scripts."""

import json
from typing import Any

from webhook.admission.findings import Severity
from webhook.manifests.report import Note, Report
from webhook.workloads.objects import dotted


def render(report: Report) -> str:
    findings = [
        {
            "file": result.source,
            "line": line,
            "kind": result.kind,
            "namespace": result.namespace,
            "name": result.name,
            "rule": finding.rule,
            "severity": finding.severity.value,
            "message": finding.message,
            "remedy": finding.remedy,
            "field": dotted(finding.path),
        }
        for result, finding, line in report.findings()
    ]
    document = {
        "findings": findings,
        "skipped": [_note(note) for note in report.skipped],
        "unreadable": [_note(note) for note in report.unreadable],
        "summary": {
            "files": report.files,
            "objects": report.objects,
            "changed": sum(result.changed for result in report.results),
            "errors": report.count(Severity.ERROR),
            "warnings": report.count(Severity.WARNING),
        },
    }
    return json.dumps(document, indent=2)


def _note(note: Note) -> dict[str, Any]:
    return {"file": note.source, "line": note.line, "reason": note.reason}
