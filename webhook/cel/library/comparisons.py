"""Equality, order and membership. Numbers compare across their types; true is not 1."""

import operator
from collections.abc import Callable
from types import NoneType
from typing import Any

from webhook.cel.access import lookup_key
from webhook.cel.frame import Frame
from webhook.cel.library.registry import Library
from webhook.cel.values import ANY, NUMBER, Duration, Optional, Timestamp, UInt

library = Library()


def equal(frame: Frame, left: Any, right: Any) -> bool:
    """Keeps its own stack, since the bindings may be nested to any depth."""
    pending = [(left, right)]
    while pending:
        left, right = pending.pop()
        kind = type(left)
        if kind is not type(right):
            if kind not in NUMBER or type(right) not in NUMBER:
                return False
            if kind is float or type(right) is float:
                left, right = float(left), float(right)
            if left != right:
                return False
        elif kind is list:
            if len(left) != len(right):
                return False
            frame.spend(5 + 4 * len(left))
            pending += zip(left, right, strict=True)
        elif kind is dict:
            if len(left) != len(right):
                return False
            frame.spend(5 + 6 * len(left))
            for key, value in left.items():
                if type(key) is str:
                    frame.read(len(key))
                if key not in right:
                    return False
                pending.append((value, right[key]))
        elif kind is Optional:
            frame.spend(3)
            pending.append((left.value, right.value))
        else:
            if kind is str or kind is bytes:
                frame.read(len(left))
            if left != right:
                return False
    return True


def position(frame: Frame, items: list[Any], wanted: Any) -> int:
    """Of the first item equal to `wanted`, or -1."""
    if type(wanted) is str:
        # Python's own equality is right for a string, and far faster.
        frame.spend(len(items) * (32 + len(wanted)) >> 6)
        return items.index(wanted) if wanted in items else -1
    for place, item in enumerate(items):
        frame.spend(5)
        if equal(frame, item, wanted):
            return place
    return -1


def _define(name: str, holds: Callable[[Any, Any], bool]) -> None:
    @library.function(name, (int, UInt), (int, UInt))
    @library.function(name, float, float)
    @library.function(name, bool, bool)
    @library.function(name, Timestamp, Timestamp)
    @library.function(name, Duration, Duration)
    def alike(frame: Frame, left: Any, right: Any) -> bool:
        return holds(left, right)

    @library.function(name, NUMBER, NUMBER)
    def mixed(frame: Frame, left: Any, right: Any) -> bool:
        return holds(float(left), float(right))

    @library.function(name, str, str)
    @library.function(name, bytes, bytes)
    def text(frame: Frame, left: Any, right: Any) -> bool:
        if len(left) >= 64:
            frame.read(min(len(left), len(right)))
        return holds(left, right)


_define("_==_", operator.eq)
_define("_!=_", operator.ne)
_define("_<_", operator.lt)
_define("_<=_", operator.le)
_define("_>_", operator.gt)
_define("_>=_", operator.ge)
library.function("_==_", ANY, NoneType)(lambda frame, left, right: left is None)
library.function("_!=_", ANY, NoneType)(lambda frame, left, right: left is not None)
library.function("_==_", ANY, ANY, cost=4)(equal)
library.function("_!=_", ANY, ANY, cost=4)(lambda frame, a, b: not equal(frame, a, b))
library.function("_in_", ANY, list, cost=5)(lambda frame, x, items: position(frame, items, x) >= 0)
library.function("_in_", ANY, dict)(lambda frame, key, entries: lookup_key(frame, key) in entries)
