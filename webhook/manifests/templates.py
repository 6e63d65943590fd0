"""Manifests that are not finished yet: `${VAR}` placeholders and Helm templates."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import msgspec

from webhook import keys
from webhook.admission.findings import Finding, Severity
from webhook.documents import Document, parse
from webhook.errors import InputError
from webhook.workloads.objects import Json, annotations, dig

PLACEHOLDER = re.compile(r"\$(?:\{[A-Za-z_][^{}\n]{0,200}\}|[A-Za-z_]\w*)")

_WHOLE_LINE = re.compile(rf"^[ \t]*(?:{PLACEHOLDER.pattern})[ \t]*$", re.MULTILINE)
_HIDE_BRACES = str.maketrans("{}", "\ue000\ue001")
_SHOW_BRACES = str.maketrans("\ue000\ue001", "{}")
_HELM_ACTION = re.compile(
    r"\{\{(?:[^{}\n]{0,200}\.(?:Values|Release|Chart|Files|Capabilities)\b"
    r"|-?\s{0,9}(?:include|define)\s)"
)


def parse_around_placeholders(text: str, source: str) -> list[Document] | None:
    """Read a file whose placeholders break YAML: in `[...]` or `{...}`, or standing for a line."""
    if not PLACEHOLDER.search(text):
        return None
    hidden = PLACEHOLDER.sub(lambda m: m[0].translate(_HIDE_BRACES), _WHOLE_LINE.sub("", text))
    try:
        documents = parse(hidden.encode(), source)
    except InputError:
        return None
    return [replace(d, value=_show_braces(d.value), text=None) for d in documents]


def _show_braces(value: Any) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value).decode().translate(_SHOW_BRACES))


def allowing_placeholders(findings: Iterable[Finding], obj: Json) -> Iterator[Finding]:
    """A field can't be denied for a value that it does not have yet."""
    for found in findings:
        value = dig(obj, *found.path) if found.severity is Severity.ERROR else None
        if not (isinstance(value, str) and PLACEHOLDER.search(value)):
            yield found
        elif found.rule not in str(annotations(obj).get(keys.IGNORE)).replace(",", " ").split():
            message = f"{value} can't be checked until it is filled in."
            remedy = "Substitute it first, as with `envsubst`."
            yield msgspec.structs.replace(
                found, severity=Severity.WARNING, message=message, remedy=remedy
            )


def template_line(text: str, error: InputError) -> int | None:
    """The line that shows `text`, which failed to parse with `error`, to be a template.

    Finished manifests hold `{{` too, in alert rules and the like, so that alone is not enough.
    """
    if action := _HELM_ACTION.search(text):
        return text.count("\n", 0, action.start()) + 1
    failed = text.split("\n")[error.line - 1 : error.line] if error.line else []
    return error.line if re.search(r"^[^\"'#]*\{\{.*\}\}", "".join(failed)) else None
