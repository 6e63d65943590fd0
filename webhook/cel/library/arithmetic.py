"""Arithmetic with Go's rules: 64 bits, division towards zero, and no mixing of types."""

import math
import operator
from collections.abc import Callable
from typing import Any

from webhook.cel.errors import Fault
from webhook.cel.frame import Frame
from webhook.cel.library.registry import Library
from webhook.cel.values import UInt, checked_int, checked_uint

library = Library()


def quotient(left: int, right: int) -> int:
    if right == 0:
        raise Fault("division by zero")
    size = abs(left) // abs(right)
    return size if (left < 0) == (right < 0) else -size


def _remainder(left: int, right: int) -> int:
    return left - right * checked_int(quotient(left, right))


def _float_quotient(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def _define(name: str, kind: type, apply: Callable[..., Any], check: Callable[..., Any]) -> None:
    library.function(name, kind, kind, cost=5)(lambda frame, a, b: check(apply(a, b)))


for _name, _apply in (("_+_", operator.add), ("_-_", operator.sub), ("_*_", operator.mul)):
    _define(_name, int, _apply, checked_int)
    _define(_name, UInt, _apply, checked_uint)
    _define(_name, float, _apply, float)
_define("_/_", int, quotient, checked_int)
_define("_/_", UInt, quotient, checked_uint)
_define("_/_", float, _float_quotient, float)
_define("_%_", int, _remainder, int)
_define("_%_", UInt, lambda left, right: left - right * quotient(left, right), UInt)

library.function("-_", int)(lambda frame, value: checked_int(-value))
library.function("-_", float)(lambda frame, value: -value)
library.function("!_", bool, cost=2)(lambda frame, value: not value)


@library.function("_+_", str, str)
@library.function("_+_", bytes, bytes)
def _join_text(frame: Frame, left: Any, right: Any) -> Any:
    frame.write(len(left) + len(right))
    return left + right


@library.function("_+_", list, list)
def _join_lists(frame: Frame, left: list[Any], right: list[Any]) -> list[Any]:
    frame.spend((len(left) + len(right)) // 4)
    return left + right
