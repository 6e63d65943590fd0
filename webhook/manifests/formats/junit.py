"""JUnit XML: a suite for each file and a case for each object."""

from collections import defaultdict
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from webhook.admission.findings import Severity
from webhook.manifests.formats.text import place, printable
from webhook.manifests.report import NOTHING_READ, Located, Note, Report, Result, fails

_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render(report: Report, fail_on: Severity) -> str:
    cases: dict[str, list[Element]] = defaultdict(list)
    for result in report.all_results():
        cases[result.source].append(_object_case(result, fail_on))
    for outcome, notes in (("error", report.unreadable), ("skipped", report.skipped)):
        for note in notes:
            cases[note.source].append(_note_case(note, outcome))
    if not report.objects:
        cases["closeranks"].append(_note_case(Note("closeranks", None, NOTHING_READ), "skipped"))
    root = Element("testsuites", name="closeranks")
    for source, members in cases.items():
        SubElement(root, "testsuite", name=printable(source)).extend(members)
    for group in (root, *root):
        group.set("tests", str(len(group.findall(".//testcase"))))
        for attribute, tag in _COUNTS.items():
            group.set(attribute, str(len(group.findall(f".//{tag}"))))
    indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + tostring(root, encoding="unicode")


def _case(source: str, name: str) -> Element:
    file = printable(source)
    return Element("testcase", classname=file, name=printable(name), file=file)


def _object_case(result: Result, fail_on: Severity) -> Element:
    case = _case(result.source, "/".join(filter(None, (result.namespace, result.subject))))
    failing = [located for located in result.findings if fails(located.finding, fail_on)]
    others = [located for located in result.findings if located not in failing]
    if failing:
        first = failing[0].finding
        failure = SubElement(case, "failure", type=first.rule, message=printable(first.message))
        failure.text = _listed(result, failing)
    if others:
        SubElement(case, "system-out").text = _listed(result, others)
    return case


def _listed(result: Result, findings: list[Located]) -> str:
    return "\n".join(
        printable(f"{place(result.source, line)}: {f.severity}: {f.text} [{f.rule}]")
        for f, line in findings
    )


def _note_case(note: Note, outcome: str) -> Element:
    case = _case(note.source, place(note.source, note.line))
    SubElement(case, outcome, message=printable(note.reason))
    return case
