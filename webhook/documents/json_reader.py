"""JSON at the decoder's speed. Lines are worked out only if someone asks for one."""

import json
import re
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import msgspec

from webhook.documents.document import Document, Place
from webhook.documents.nesting import MAX_DEPTH, TOO_DEEP, json_depth
from webhook.errors import InputError

_TOKEN = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"|[][{}\n]|[^][{}\s,:"]+')
_DECODER = json.JSONDecoder(parse_constant=msgspec.json.decode)  # which refuses NaN
_SPACE = re.compile(r"[ \t\n]*")


def read_json(text: str, source: str) -> list[Document]:
    """One value, or several one after another, as `jq` prints them."""
    documents, start, line = [], 0, 1
    while (value_start := _after_space(text, start)) < len(text):
        try:
            value, end = _DECODER.raw_decode(text, value_start)
            is_too_deep = json_depth(msgspec.json.encode(value)) > MAX_DEPTH
        except RecursionError:
            is_too_deep = True
        except ValueError as error:
            why, at = getattr(error, "msg", error), getattr(error, "lineno", None)
            raise InputError(f"is not valid JSON: {why}", source=source, line=at) from None
        if is_too_deep:
            raise InputError(TOO_DEEP, source=source, line=line)
        documents.append(Document(value, source, cache(partial(_locate, text[start:end], line))))
        line += text.count("\n", start, end)
        start = end
    return documents


def _after_space(text: str, start: int) -> int:
    match = _SPACE.match(text, start)
    return match.end() if match else start


def _locate(text: str, first_line: int) -> Place:
    tokens = _tokens(text.encode(), first_line)
    return _place(*next(tokens), tokens)


def _tokens(data: bytes, line: int) -> Iterator[tuple[bytes, int]]:
    for match in _TOKEN.finditer(data):
        if match[0] == b"\n":
            line += 1
        else:
            yield match[0], line


def _place(opening: bytes, line: int, tokens: Iterator[tuple[bytes, int]]) -> Place:
    if opening not in (b"{", b"["):
        return line, None
    children: dict[Any, Place] = {}
    for token, token_line in tokens:
        if token in (b"}", b"]"):
            break
        if opening == b"[":
            children[len(children)] = _place(token, token_line, tokens)
        else:
            children[msgspec.json.decode(token)] = token_line, _place(*next(tokens), tokens)[1]
    return line, children
