"""CEL's values. JSON's types stand for themselves; the others are here.

Types are told apart with `type(x) is`, since to Python a bool and a UInt are both ints.
"""

from dataclasses import dataclass
from enum import Enum
from types import NoneType
from typing import Any

from webhook.cel.errors import Fault
from webhook.cel.frame import Frame

INT_MIN, INT_MAX, UINT_MAX = -(2**63), 2**63 - 1, 2**64 - 1
NANO = 10**9
DEEPEST_RESULT = 100


class UInt(int):
    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Type:
    name: str


@dataclass(frozen=True, order=True, slots=True)
class Timestamp:
    nanos: int  # since 1970


@dataclass(frozen=True, order=True, slots=True)
class Duration:
    nanos: int


@dataclass(frozen=True, slots=True)
class Quantity:
    nanos: int  # Kubernetes keeps nothing finer


@dataclass(frozen=True, order=True, slots=True)
class Semver:
    """The fields are in order of precedence. Build metadata has none."""

    numbers: tuple[int, int, int]
    is_release: bool
    prerelease: tuple[tuple[bool, int, str], ...]


@dataclass(slots=True)
class Optional:
    value: Any


NONE = Optional(...)


class BoolKey(Enum):
    """A bool as a map's key, where Python would take True for 1."""

    FALSE = False
    TRUE = True


TYPES: dict[type, Type] = {
    NoneType: Type("null_type"),
    bool: Type("bool"),
    int: Type("int"),
    UInt: Type("uint"),
    float: Type("double"),
    str: Type("string"),
    bytes: Type("bytes"),
    list: Type("list"),
    dict: Type("map"),
    Type: Type("type"),
    Optional: Type("optional_type"),
    Timestamp: Type("google.protobuf.Timestamp"),
    Duration: Type("google.protobuf.Duration"),
    Quantity: Type("kubernetes.Quantity"),
    Semver: Type("kubernetes.Semver"),
}
ANY = tuple(TYPES)
NUMBER = (int, UInt, float)


def type_name(value: Any) -> str:
    known = TYPES.get(type(value))
    return known.name if known else f"Python's {type(value).__name__}"


def checked_int(value: int) -> int:
    if INT_MIN <= value <= INT_MAX:
        return value
    raise Fault("integer overflow")


def checked_uint(value: int) -> UInt:
    if 0 <= value <= UINT_MAX:
        return UInt(value)
    raise Fault("unsigned integer overflow")


def utf8(text: str) -> bytes:
    # JSON can carry half of a surrogate pair, which UTF-8 can't.
    return text.encode(errors="replace")


def stored_key(frame: Frame, key: Any) -> Any:
    """What a map holds `key` under."""
    kind = type(key)
    if kind is str:
        frame.read(len(key))
    elif kind is bool:
        return BoolKey.TRUE if key else BoolKey.FALSE
    elif kind is not int and kind is not UInt:
        raise Fault(f"a map's key can't be of type {type_name(key)}")
    return key


def visible_key(key: Any) -> Any:
    return key is BoolKey.TRUE if type(key) is BoolKey else key


def insert(frame: Frame, target: dict[Any, Any], key: Any, value: Any) -> None:
    key = stored_key(frame, key)
    if key in target:
        raise Fault("a map has the same key twice")
    target[key] = value


def export(frame: Frame, value: Any, depth: int = 0) -> Any:
    """A copy for the caller, paid for in full: a list that holds one list twice, thirty times over,
    is cheap to build and would never finish printing."""
    if depth > DEEPEST_RESULT:
        raise Fault("the result is nested too deeply")
    kind = type(value)
    if kind is str or kind is bytes:
        frame.write(len(value))
    elif kind is list:
        frame.spend(5 + 4 * len(value))
        return [export(frame, item, depth + 1) for item in value]
    elif kind is dict:
        frame.spend(5 + 8 * len(value))
        copy = {
            export(frame, visible_key(key)): export(frame, item, depth + 1)
            for key, item in value.items()
        }
        if len(copy) < len(value):
            raise Fault("the result has both a bool key and the number that Python takes it for")
        return copy
    elif kind is Optional and value is not NONE:
        frame.spend(5)
        return Optional(export(frame, value.value, depth + 1))
    return value
