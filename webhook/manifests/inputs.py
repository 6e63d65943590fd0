"""From paths on a command line to the objects in them."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from webhook.documents import (
    Document,
    decode_text,
    parse,
    read_bytes,
    refuse_special_file,
    source_name,
)
from webhook.errors import InputError
from webhook.manifests.report import Note
from webhook.manifests.templates import parse_around_placeholders, template_line
from webhook.workloads.kinds import RESOURCES
from webhook.workloads.objects import api_group

_SUFFIXES = (".yaml", ".yml", ".json")
_WORKLOAD_KINDS = tuple(kind for *_, kind in RESOURCES)


class Input(NamedTuple):
    path: str
    named: bool = True  # as opposed to found in a folder
    error: Note | None = None


@dataclass(frozen=True, slots=True)
class Manifest:
    """One file. A fault in it is recorded, not raised, so that it hides nothing in the others."""

    source: str
    text: str = ""
    documents: tuple[Document, ...] = ()
    errors: tuple[Note, ...] = ()
    skipped: Note | None = None
    approximate: bool = False  # not YAML until its placeholders are filled in

    @property
    def objects(self) -> list[Document]:
        return [document for document in self.documents if is_object(document.value)]


def is_object(value: Any) -> bool:
    return isinstance(value, dict) and all(
        isinstance(value.get(field), str) and value[field] for field in ("apiVersion", "kind")
    )


def find_inputs(paths: Iterable[str], exclude: Iterable[Path] = ()) -> list[Input]:
    """Each file once, in a stable order. `exclude` applies only to what a folder holds."""
    excluded = {os.path.realpath(path) for path in exclude}
    found: dict[str, Input] = {}
    for path in paths:
        is_folder = path != "-" and os.path.isdir(path)  # noqa: PTH112  (Path.is_dir can raise)
        for candidate in _walk(path, excluded) if is_folder else [Input(path)]:
            identity = "-" if path == "-" else os.path.realpath(candidate.path)
            if candidate.named or identity not in excluded:
                found.setdefault(identity, candidate)
    return list(found.values())


def _walk(folder: str, excluded: set[str]) -> list[Input]:
    found = []

    def unreadable(error: OSError) -> None:
        note = Note(error.filename, None, f"can't be read: {error.strerror}")
        found.append(Input(error.filename, error=note))

    for parent, folders, files in os.walk(folder, onerror=unreadable):
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".") and os.path.realpath(Path(parent, name)) not in excluded
        )
        for name in sorted(files):
            if name.lower().endswith(_SUFFIXES) and not name.startswith("."):
                found.append(Input(str(Path(parent, name)), named=False))
    return found or [Input(folder, error=Note(folder, None, "holds no .yaml, .yml or .json file"))]


def read_manifest(given: Input) -> Manifest:
    source = source_name(given.path)
    if given.error:
        return Manifest(source, errors=(given.error,))
    try:
        if not given.named:
            refuse_special_file(given.path)
        data = read_bytes(given.path)
        text = decode_text(data, source)
    except InputError as error:
        return Manifest(source, errors=(Note.of(error),))
    if given.path == "-" and not text.strip():
        # Most likely the command before the pipe failed.
        return Manifest(source, errors=(Note(source, None, "is empty"),))
    try:
        documents = parse(data, source)
    except InputError as error:
        return _unparsed(given, text, error)
    return Manifest(source, text, tuple(documents), tuple(_near_misses(documents)))


def _unparsed(given: Input, text: str, error: InputError) -> Manifest:
    source = source_name(given.path)
    if documents := parse_around_placeholders(text, source):
        errors = tuple(_near_misses(documents))
        return Manifest(source, text, tuple(documents), errors, approximate=True)
    if line := template_line(text, error):
        reason = "an unrendered template; render it first, as with `helm template`, and pipe it in"
        return Manifest(source, text, skipped=Note(source, line, reason))
    if not given.named and "apiVersion" not in text and "kind" not in text:
        reason = f"not a Kubernetes manifest, and {error.reason}"
        return Manifest(source, text, skipped=Note(source, error.line, reason))
    return Manifest(source, errors=(Note.of(error),))


def _near_misses(documents: list[Document]) -> Iterator[Note]:
    """Workloads that kubectl would refuse, and that would otherwise pass for unrelated YAML."""
    for document in documents:
        value = document.value
        if isinstance(value, list) and any(is_object(v) and "metadata" in v for v in value):
            reason = "is a bare list of objects; separate them with --- or put them in a List"
            yield Note(document.source, document.line, reason)
        elif isinstance(value, dict) and "spec" in value and not is_object(value):
            if value.get("kind") in _WORKLOAD_KINDS:
                yield Note(document.source, document.line, f"a {value['kind']} needs an apiVersion")
            elif "apiVersion" in value and "metadata" in value:
                yield Note(document.source, document.line, "an object needs a kind")
        elif is_object(value) and (meant := _meant(api_group(value), value["kind"])):
            written = f"{value['kind']!r} of {value['apiVersion']}"
            reason = f"there is no kind {written}; did you mean {meant}?"
            yield Note(document.source, document.line_of(("kind",)), reason)


def _meant(group: str, kind: str) -> str | None:
    """The workload that a misspelt kind, or one in the wrong built-in group, stands for."""
    letters = re.sub("[^a-z]", "", unicodedata.normalize("NFKC", kind).lower())
    alike = [each for each in RESOURCES if each[3].lower() == letters]
    if any((group, kind) == (each[0], each[3]) for each in alike):
        return None
    for known_group, version, _, known in alike:
        # A custom resource's group has a dot, and may hold a kind of any name.
        if group == known_group or "." not in group:
            return f"{known} of {f'{known_group}/{version}'.lstrip('/')}"
    return None
