"""Where a decision differs from what a PolicyTest expects."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from webhook.admission.findings import Finding
from webhook.admission.request import Decision
from webhook.policy.policy_tests import Expectation, ExpectedFinding
from webhook.policy.shares import Share
from webhook.workloads.objects import Json, Path, dotted

Miss: TypeAlias = tuple[Path, str]  # a field of the expectation, and what is wrong

_LONGEST_SHOWN = 400


def unmet(
    expect: Expectation, given: Json, decision: Decision, of_nodes: Sequence[Finding]
) -> Iterator[Miss]:
    denying, warning = _rules(decision.denials), _rules(decision.warnings)
    if expect.denied_by is not None and set(expect.denied_by) != denying:
        got = f"one by {_listed(denying)}" if denying else "none"
        yield ("deniedBy",), f"expected a denial by {_listed(expect.denied_by)}, got {got}"
    elif expect.denied and not denying:
        yield ("denied",), "expected a denial, got none"
    elif denying and not expect.wants_denial:
        yield ("denied",), f"expected no denial, got one by {_listed(denying)}"
        return  # a denied object is not rewritten, so all else would only be noise
    if expect.warnings is not None and set(expect.warnings) != warning:
        these = f"warnings of {_listed(expect.warnings)}" if expect.warnings else "no warning"
        yield ("warnings",), f"expected {these}, got {_listed(warning)}"
    for index, wanted in enumerate(expect.findings):
        if not any(_is(wanted, finding) for finding in (*decision.findings, *of_nodes)):
            saying = f" that says {wanted.message!r}" if wanted.message else ""
            yield ("findings", index), f"no {wanted.severity or 'finding'} of {wanted.rule}{saying}"
    if expect.changed is not None and expect.changed != (decision.object != given):
        reason = "a change, got none" if expect.changed else "no change, got one"
        yield ("changed",), f"expected {reason}"
    if expect.fields:
        for path, reason in _differences(expect.fields, decision.object, ()):
            yield ("fields", *path), f"{dotted(path)}: {reason}"


def wrong_share(expect: Expectation, shares: Sequence[Share]) -> Iterator[Miss]:
    """`shares` all match the workload. It is in more than one where their hardware differs."""
    names = [
        share.name
        for number, share in enumerate(shares)
        if not any(_hides(earlier, share) for earlier in shares[:number])
    ]
    if expect.share is not None and expect.share not in (names or [""]):
        yield ("share",), f"expected {expect.share or 'no share'}, got {_listed(names)}"


def _hides(earlier: Share, later: Share) -> bool:
    return all(map(earlier.covers, later.spec.instance_types or ("*",)))


def _rules(findings: Iterable[Finding]) -> set[str]:
    return {finding.rule for finding in findings}


def _listed(rules: Iterable[str]) -> str:
    return ", ".join(sorted(rules)) or "none"


def _is(wanted: ExpectedFinding, finding: Finding) -> bool:
    return (
        wanted.rule == finding.rule
        and wanted.severity in (None, finding.severity)
        and wanted.message in finding.text
    )


def _differences(wanted: Any, got: Any, path: Path) -> Iterator[Miss]:
    if wanted and isinstance(wanted, dict) and isinstance(got, dict | None):
        for key, value in wanted.items():
            yield from _differences(value, (got or {}).get(key), (*path, key))
    elif wanted and isinstance(wanted, list) and isinstance(got, list):
        for index, item in enumerate(wanted):
            if all(any(_differences(item, each, ())) for each in got):
                yield (*path, index), f"expected an item like {_shown(item)}, got {_shown(got)}"
    elif wanted != got or isinstance(wanted, bool) != isinstance(got, bool):  # True == 1
        yield path, f"expected {_shown(wanted)}, got {_shown(got)}"


def _shown(value: Any) -> str:
    text = "nothing" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}..."
