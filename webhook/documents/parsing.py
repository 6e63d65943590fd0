"""From a file's bytes to its documents."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from webhook.documents.document import Document
from webhook.documents.files import LIMIT_BYTES, decode_text, read_bytes, source_name
from webhook.documents.json_reader import read_json
from webhook.documents.yaml_reader import read_yaml
from webhook.errors import InputError

_JSON_START = re.compile(r'\s*[{\[][\s{\[]*"')


def read_file(path: str | Path, limit_bytes: int = LIMIT_BYTES) -> list[Document]:
    """The documents of a file; `-` is standard input."""
    return parse(read_bytes(path, limit_bytes), source_name(path))


def parse(data: bytes, source: str) -> list[Document]:
    """Every document that is not empty, with a List's items in place of the List."""
    return [item for document in _read(data, source) for item in _flatten(document)]


def _read(data: bytes, source: str) -> list[Document]:
    """As kubectl does: JSON, and where that fails, YAML, whose flow style starts the same way."""
    text = decode_text(data, source)
    try:
        return read_json(text, source)
    except InputError as not_json:
        looks_like_json = _JSON_START.match(text)
        if looks_like_json and len(data) > LIMIT_BYTES:
            raise  # a cut-off dump is not worth minutes of parsing
        try:
            return read_yaml(text, source)
        except InputError as not_yaml:
            raise (not_json if looks_like_json else not_yaml) from None


def _flatten(document: Document) -> Iterator[Document]:
    value = document.value
    kind = value.get("kind") if isinstance(value, dict) else None
    # A KRM function's ResourceList is an envelope that has to be answered whole.
    is_list = isinstance(kind, str) and kind.endswith("List") and kind != "ResourceList"
    if not is_list or "items" not in value:
        if value is not None:
            yield document
        return
    if not isinstance(value["items"], list | None):
        line = document.line_of(("items",))
        raise InputError(f"a {kind}'s items must be a list", source=document.source, line=line)
    for index, item in enumerate(value["items"] or ()):
        if kind != "List" and isinstance(item, dict) and "kind" not in item:
            implied = {"apiVersion": value.get("apiVersion"), "kind": value["kind"][: -len("List")]}
            item = implied | item
        within = (*document.within, "items", index)
        yield from _flatten(replace(document, value=item, within=within, text=None))
