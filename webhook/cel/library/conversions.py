"""From one type to another. Times and quantities convert in their own modules."""

import math
import re
from decimal import Decimal
from typing import Any

from webhook.cel.errors import Fault
from webhook.cel.frame import Frame
from webhook.cel.library.registry import Library
from webhook.cel.values import ANY, NUMBER, TYPES, UInt, checked_int, checked_uint, utf8

library = Library()
_WHOLE = re.compile(r"([+-]?)0*([0-9]{1,20})")
_DOUBLE = re.compile(r"(?ai)[+-]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]+)?|inf|infinity)|nan")
_BOOLS = dict.fromkeys(("1", "t", "T", "true", "TRUE", "True"), True) | dict.fromkeys(
    ("0", "f", "F", "false", "FALSE", "False"), False
)


@library.function("dyn", ANY)
@library.function("bool", bool)
@library.function("string", str)
@library.function("bytes", bytes)
def _same(frame: Frame, value: Any) -> Any:
    return value


library.function("type", ANY)(lambda frame, value: TYPES[type(value)])
library.function("int", (int, UInt))(lambda frame, value: checked_int(int(value)))
library.function("uint", (int, UInt), cost=5)(lambda frame, value: checked_uint(value))
library.function("double", NUMBER)(lambda frame, value: float(value))
library.function("string", (int, UInt), cost=5)(lambda frame, value: str(value))
library.function("string", bool)(lambda frame, value: "true" if value else "false")


@library.function("int", float)
def _int_of_double(frame: Frame, value: float) -> int:
    if not -(2.0**63) < value < 2.0**63:
        raise Fault("integer overflow")
    return int(value)


@library.function("uint", float)
def _uint_of_double(frame: Frame, value: float) -> UInt:
    if not 0 <= value < 2.0**64:
        raise Fault("unsigned integer overflow")
    return UInt(value)


def _whole(frame: Frame, text: str) -> int:
    frame.spend(10 + 2 * len(text))
    match = _WHOLE.fullmatch(text)
    if match is None:
        raise Fault("the string is not a whole number of 64 bits")
    return int(match[1] + match[2])


library.function("int", str)(lambda frame, text: checked_int(_whole(frame, text)))
library.function("uint", str)(lambda frame, text: checked_uint(_whole(frame, text)))


@library.function("double", str)
def _double_of_string(frame: Frame, text: str) -> float:
    frame.spend(10 + len(text))
    if not _DOUBLE.fullmatch(text):
        raise Fault("the string is not a number")
    value = float(text)
    if math.isinf(value) and "inf" not in text.lower():
        raise Fault("the number is out of range")
    return value


@library.function("bool", str)
def _bool_of_string(frame: Frame, text: str) -> bool:
    frame.read(len(text))
    if text not in _BOOLS:
        raise Fault("the string is neither true nor false")
    return _BOOLS[text]


@library.function("string", float)
def string_of_double(frame: Frame, value: float) -> str:
    """Go's %g: the fewest digits that give the value back."""
    frame.spend(50)
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "+Inf" if value > 0 else "-Inf"
    if value == 0 or 1e-4 <= abs(value) < 1e6:
        return repr(value).removesuffix(".0")
    digits, _, exponent = f"{Decimal(repr(value)).normalize():e}".partition("e")
    return f"{digits}e{int(exponent):+03d}"


@library.function("string", bytes)
def string_of_bytes(frame: Frame, value: bytes) -> str:
    frame.write(len(value))
    try:
        return value.decode()
    except UnicodeDecodeError:
        raise Fault("the bytes are not UTF-8") from None


@library.function("bytes", str, cost=5)
def bytes_of_string(frame: Frame, text: str) -> bytes:
    frame.write(len(text) * (1 if text.isascii() else 4))
    return utf8(text)
