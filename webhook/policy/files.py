"""Finding policy files, and checking each document against the model of its kind."""

import difflib
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from webhook import keys
from webhook.documents import Document, parse, read_bytes, refuse_special_file
from webhook.errors import InputError
from webhook.policy.base import Resource
from webhook.workloads.objects import Path as FieldPath
from webhook.workloads.objects import dotted

R = TypeVar("R", bound=Resource)

_SUFFIXES = (".yaml", ".yml", ".json")
# In an error's path, pydantic marks a map's key so. The other two are tags of unions.
_NOT_FIELDS = ("[key]", "[file]", "[inline]")


def policy_files(folder: Path) -> list[Path]:
    """Names that start with a dot are left out, and with them a ConfigMap's `..data` copies."""
    if not folder.is_dir():
        raise InputError("is not a folder of policy files", source=str(folder))

    def refuse(error: OSError) -> None:
        raise InputError(f"can't be read: {error.strerror}", source=error.filename)

    found, seen = [], set()
    # A mounted ConfigMap's folders are links, and links can form a loop.
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if name[0] != ".")
        found += [Path(parent, n) for n in names if n[0] != "." and n.lower().endswith(_SUFFIXES)]
    for path in found:
        refuse_special_file(path)
    return sorted(found)


def policy_documents(folder: Path, kinds: Collection[str]) -> Iterator[Document]:
    """The documents that are ours. Others, such as a test's manifests, may lie beside them."""
    for document in _read_one_version(folder):
        value = document.value
        if isinstance(value, list) and any(_is_ours(item, kinds) for item in value):
            raise fault(document, (), "is a bare list of policies; separate them with ---")
        if _is_ours(value, kinds):
            yield document


def _read_one_version(folder: Path) -> list[Document]:
    """The kubelet swaps `..data` at once, but mends the links beside it one by one."""
    while True:
        version, documents = _version(folder), []
        try:
            for path in policy_files(version):
                documents += parse(read_bytes(path), str(folder / path.relative_to(version)))
        except InputError:
            if _version(folder) == version:
                raise
        else:
            if _version(folder) == version:
                return documents


def _version(folder: Path) -> Path:
    try:
        return folder / (folder / "..data").readlink()
    except OSError:
        return folder


def _is_ours(value: Any, kinds: Collection[str]) -> bool:
    return isinstance(value, dict) and (
        str(value.get("apiVersion")).startswith(keys.PREFIX[:-1])
        or (str(value.get("kind")) in kinds and not _is_foreign(value.get("apiVersion")))
    )


def validated(document: Document, model: type[R]) -> R:
    try:
        return model.model_validate(document.value)
    except ValidationError as error:
        # A misspelt field is also a missing one, and its spelling is the cause.
        first = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
        path = tuple(step for step in first["loc"] if step not in _NOT_FIELDS)
        raise fault(document, path, _reason(first, model)) from None


def fault(document: Document, path: FieldPath, reason: str) -> InputError:
    text = f"{dotted(path)}: {reason}" if path else reason
    return InputError(text, source=document.source, line=document.line_of(path))


def suggestion(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(known), n=1)
    return f"; did you mean {close[0]!r}?" if close else ""


def _is_foreign(api_version: Any) -> bool:
    """Kueue has a Topology too, and Kyverno a PolicyException. A slip in our group is neither."""
    group = str(api_version).rpartition("/")[0]
    return bool(group) and not difflib.get_close_matches(group, [keys.PREFIX[:-1]], cutoff=0.7)


def _reason(details: ErrorDetails, model: type[Resource]) -> str:
    match details["type"]:
        case "extra_forbidden":
            return "unknown field" + suggestion(str(details["loc"][-1]), _field_names(model))
        case "missing":
            return "is required"
        case "string_type" if isinstance(details["input"], int | float):
            return "should be a string; put it in quotes"
        case "too_short" | "string_too_short":
            return "may not be empty"
        case "tuple_type":
            return "should be a list"
        case "model_type" | "dict_type":
            return "should be a map of fields"
    return details["msg"].removeprefix("Value error, ").removeprefix("Input ")


def _field_names(model: type[Resource]) -> set[str]:
    schema = model.model_json_schema()
    parts = (schema, *schema.get("$defs", {}).values())
    return {name for part in parts for name in part.get("properties", ())}
