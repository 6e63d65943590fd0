"""`'%s needs %d'.format([name, count])`, for messages."""

import math
import re
from decimal import Decimal
from typing import Any

from webhook.cel.errors import Fault
from webhook.cel.frame import Frame
from webhook.cel.library import conversions, times
from webhook.cel.library.registry import Library
from webhook.cel.values import (
    DEEPEST_RESULT,
    NUMBER,
    Duration,
    Timestamp,
    Type,
    UInt,
    type_name,
    visible_key,
)

library = Library()
_CLAUSE = re.compile(r"%(?:\.([0-9]{1,2}))?(.?)", re.DOTALL)


@library.method("format", str, list, cost=20)
def _format(frame: Frame, template: str, values: list[Any]) -> str:
    frame.write(len(template))
    remaining = iter(values)

    def fill(match: re.Match[str]) -> str:
        frame.spend(15)
        if match[0] == "%%":
            return "%"
        for value in remaining:
            return _clause(frame, match[2], int(match[1] or 6), value)
        raise Fault("format() has more clauses than values")

    return _CLAUSE.sub(fill, template)


def _clause(frame: Frame, verb: str, precision: int, value: Any) -> str:
    kind = type(value)
    if verb == "s" or (verb == "d" and kind in NUMBER):
        return _show(frame, value, 0)
    if verb in ("f", "e") and kind in NUMBER:
        frame.spend(100)
        return f"{value:.{precision}{verb}}" if math.isfinite(value) else _show(frame, value, 0)
    if (verb in ("b", "o", "x", "X") and kind in (int, UInt)) or (verb == "b" and kind is bool):
        return f"{value:{verb}}"
    if verb in ("x", "X") and kind in (str, bytes):
        raw: bytes = value if kind is bytes else conversions.bytes_of_string(frame, value)
        frame.write(2 * len(raw))
        return raw.hex() if verb == "x" else raw.hex().upper()
    raise Fault(f"format() has a clause that is unknown, or can't show {type_name(value)}")


def _show(frame: Frame, value: Any, depth: int) -> str:
    if depth > DEEPEST_RESULT:
        raise Fault("the value is nested too deeply to format")
    frame.spend(20)
    match value:
        case str():
            text = value
        case None:
            text = "null"
        case bool() | int():
            text = str(value).lower()
        case float():
            frame.spend(40)
            text = f"{Decimal(repr(value)).normalize():f}"
        case bytes():
            text = conversions.string_of_bytes(frame, value)
        case Timestamp():
            text = times.string_of_timestamp(frame, value)
        case Duration():
            text = times.string_of_duration(frame, value)
        case Type():
            text = value.name
        case list():
            text = f"[{', '.join(_show(frame, item, depth + 1) for item in value)}]"
        case dict():
            entries = sorted(
                (_show(frame, visible_key(key), depth), _show(frame, item, depth + 1))
                for key, item in value.items()
            )
            text = "{" + ", ".join(f"{key}: {item}" for key, item in entries) + "}"
        case _:
            raise Fault(f"format() can't show {type_name(value)}")
    frame.write(len(text))
    return text
