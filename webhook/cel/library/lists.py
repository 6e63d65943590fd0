"""Kubernetes' list helpers, and the list and set extensions."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

from webhook.cel.errors import Fault
from webhook.cel.frame import Frame
from webhook.cel.library.comparisons import position
from webhook.cel.library.registry import Library
from webhook.cel.library.times import checked_duration
from webhook.cel.values import (
    ANY,
    NUMBER,
    Duration,
    Timestamp,
    UInt,
    checked_int,
    checked_uint,
)

library = Library()
_ORDERED = ({*NUMBER}, {str}, {bytes}, {bool}, {Timestamp}, {Duration})


def _kinds(frame: Frame, items: list[Any]) -> set[type]:
    frame.spend(5 + len(items) // 2)
    return set(map(type, items))


def _pay_to_order(frame: Frame, items: list[Any], passes: int = 1) -> None:
    kinds = _kinds(frame, items)
    if not any(kinds <= family for family in _ORDERED):
        raise Fault("the list's items can't be put in order")
    frame.spend(passes * len(items) * (3 if kinds & {Timestamp, Duration} else 1))
    if kinds & {str, bytes}:
        frame.read(passes * sum(map(len, items)))


@library.method("isSorted", list, cost=20)
def _is_sorted(frame: Frame, items: list[Any]) -> bool:
    _pay_to_order(frame, items)
    return not any(left > right for left, right in pairwise(items))


def _extreme(name: str, pick: Callable[[list[Any]], Any]) -> None:
    @library.method(name, list, cost=20)
    def run(frame: Frame, items: list[Any]) -> Any:
        if not items:
            raise Fault(f"an empty list has no {name}()")
        _pay_to_order(frame, items)
        return pick(items)


_extreme("min", min)
_extreme("max", max)


def sorted_by(frame: Frame, items: list[Any], keys: list[Any]) -> list[Any]:
    frame.spend(25)
    _pay_to_order(frame, keys, passes=len(keys).bit_length())
    return [items[place] for place in sorted(range(len(keys)), key=keys.__getitem__)]


library.method("sort", list)(lambda frame, items: sorted_by(frame, items, items))


@library.method("sum", list, cost=10)
def _sum(frame: Frame, items: list[Any]) -> Any:
    kinds = _kinds(frame, items)
    if kinds <= {int}:
        return checked_int(sum(items))
    if kinds == {UInt}:
        return checked_uint(sum(items))
    if kinds == {Duration}:
        return checked_duration(sum(item.nanos for item in items))
    if kinds == {float}:
        # Python's sum() rounds differently from one version to the next.
        total = 0.0
        for item in items:
            total += item
        return total
    raise Fault("sum() needs a list of numbers of one type, or of durations")


library.method("indexOf", list, ANY)(position)


@library.method("lastIndexOf", list, ANY)
def _last_index_of(frame: Frame, items: list[Any], wanted: Any) -> int:
    place = position(frame, _reverse(frame, items), wanted)
    return place if place < 0 else len(items) - 1 - place


@library.method("reverse", list)
def _reverse(frame: Frame, items: list[Any]) -> list[Any]:
    frame.spend(len(items) // 4)
    return items[::-1]


@library.method("slice", list, int, int, cost=10)
def _slice(frame: Frame, items: list[Any], start: int, end: int) -> list[Any]:
    if not 0 <= start <= end <= len(items):
        raise Fault("the slice is out of range for the list")
    frame.spend((end - start) // 4)
    return items[start:end]


@library.method("flatten", list)
@library.method("flatten", list, int, cost=8)
def _flatten(frame: Frame, items: list[Any], depth: int = 1) -> list[Any]:
    if depth < 0:
        raise Fault("flatten() needs a depth of 0 or more")
    while depth and list in _kinds(frame, items):
        frame.spend(10 + 2 * len(items))
        frame.spend(sum(len(item) for item in items if type(item) is list) // 2)
        items = [each for item in items for each in (item if type(item) is list else (item,))]
        depth -= 1
    return items


def _all_strings(frame: Frame, items: list[Any]) -> bool:
    """Whether Python's hashing can stand in for comparing every pair. If so, pays for it."""
    if not _kinds(frame, items) <= {str}:
        return False
    frame.spend(len(items))
    frame.read(sum(map(len, items)))
    return True


@library.method("distinct", list, cost=12)
def _distinct(frame: Frame, items: list[Any]) -> list[Any]:
    if _all_strings(frame, items):
        return list(dict.fromkeys(items))
    seen: list[Any] = []
    for item in items:
        frame.spend(3)
        if position(frame, seen, item) < 0:
            seen.append(item)
    return seen


@library.function("lists.range", int, cost=5)
def _range(frame: Frame, count: int) -> list[int]:
    frame.spend(max(count, 0))
    return list(range(count))


def _found(frame: Frame, items: list[Any], wanted: list[Any], combine: Callable[..., bool]) -> bool:
    if _all_strings(frame, items) and _all_strings(frame, wanted):
        return combine(map(set(items).__contains__, wanted))
    frame.spend(4 * len(wanted))
    return combine(position(frame, items, each) >= 0 for each in wanted)


@library.function("sets.contains", list, list, cost=20)
def _contains(frame: Frame, items: list[Any], wanted: list[Any]) -> bool:
    return _found(frame, items, wanted, all)


@library.function("sets.intersects", list, list, cost=20)
def _intersects(frame: Frame, items: list[Any], wanted: list[Any]) -> bool:
    return _found(frame, items, wanted, any)


@library.function("sets.equivalent", list, list, cost=40)
def _equivalent(frame: Frame, left: list[Any], right: list[Any]) -> bool:
    return _contains(frame, left, right) and _contains(frame, right, left)
