"""Calls that bind variables, or that evaluate an argument only when it is needed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from webhook.cel import closures
from webhook.cel.errors import Fault
from webhook.cel.frame import Closure, Frame
from webhook.cel.library.lists import sorted_by
from webhook.cel.syntax import Call, Name, Node
from webhook.cel.values import NONE, Optional, insert, visible_key

_START_COST = 20
_TURN_COST = 4


@dataclass(frozen=True, slots=True)
class Scope:
    slot: int
    width: int
    bodies: list[Closure]
    cost: int


class Lowerer(Protocol):
    cost: int

    def lower(self, node: Node) -> Closure: ...

    def scope(self, names: Sequence[str], bodies: Sequence[Node]) -> Scope: ...


@dataclass(frozen=True, slots=True)
class Loop:
    target: Closure
    scope: Scope
    keep: Closure | None
    offset: int

    def turns(self, frame: Frame) -> Iterator[Closure]:
        """Pays for each turn, binds its variables and yields the body to run."""
        values, scope, keep = self.target(frame), self.scope, self.keep
        pairs: Iterator[tuple[Any, Any]]
        if type(values) is list:
            pairs = enumerate(values)
        elif type(values) is dict:
            pairs = zip(map(visible_key, values), values.values(), strict=True)
        else:
            raise closures.wrong_type("a list or a map", values, self.offset)
        # A lone variable is a list's item or a map's key. Of two, the first is the index or key.
        first = 1 if scope.width == 1 and type(values) is list else 0
        slots, slot, cost, body = frame.slots, scope.slot, scope.cost + _TURN_COST, scope.bodies[-1]
        for pair in pairs:
            frame.spend(cost)
            slots[slot], slots[slot + 1] = pair[first], pair[1]
            if keep is None or keep(frame):
                yield body

    def current(self, frame: Frame) -> Any:
        return frame.slots[self.scope.slot]

    def accepts(self, frame: Frame, body: Closure) -> bool:
        value = body(frame)
        if type(value) is not bool:
            raise closures.wrong_type("a bool", value, self.offset)
        return value


def _all(loop: Loop, frame: Frame) -> bool:
    return closures.decide(frame, loop.turns(frame), False, loop.offset)


def _exists(loop: Loop, frame: Frame) -> bool:
    return closures.decide(frame, loop.turns(frame), True, loop.offset)


def _exists_one(loop: Loop, frame: Frame) -> bool:
    return sum(loop.accepts(frame, body) for body in loop.turns(frame)) == 1


def _filter(loop: Loop, frame: Frame) -> list[Any]:
    return [loop.current(frame) for body in loop.turns(frame) if loop.accepts(frame, body)]


def _map(loop: Loop, frame: Frame) -> list[Any]:
    return [body(frame) for body in loop.turns(frame)]


def _transform_map(loop: Loop, frame: Frame) -> dict[Any, Any]:
    result: dict[Any, Any] = {}
    for body in loop.turns(frame):
        frame.spend(4)
        insert(frame, result, loop.current(frame), body(frame))
    return result


def _transform_map_entry(loop: Loop, frame: Frame) -> dict[Any, Any]:
    result: dict[Any, Any] = {}
    for body in loop.turns(frame):
        entries = body(frame)
        if type(entries) is not dict:
            raise closures.wrong_type("a map", entries, loop.offset)
        frame.spend(5 * len(entries))
        for key, value in entries.items():
            insert(frame, result, visible_key(key), value)
    return result


def _sort_by(loop: Loop, frame: Frame) -> list[Any]:
    keys, items = [], []
    for body in loop.turns(frame):
        items.append(loop.current(frame))
        keys.append(body(frame))
    return sorted_by(frame, items, keys)


def _names(node: Call, count: int) -> list[str]:
    names: list[str] = []
    for argument in node.arguments[:count]:
        if not isinstance(argument, Name) or argument.name.startswith("."):
            raise Fault(f"{node.name}() needs a variable's name here", argument.offset)
        if argument.name in names:
            raise Fault(f"{node.name}() needs two different names", argument.offset)
        names.append(argument.name)
    return names


def _usage(node: Call, *forms: str) -> Fault:
    return Fault("expected " + " or ".join(f"{node.name}({form})" for form in forms), node.offset)


def _receiver(lowerer: Lowerer, node: Call) -> Closure:
    assert node.receiver is not None
    return lowerer.lower(node.receiver)


Macro = Callable[[Lowerer, Call], Closure]


def _loop(run: Callable[[Loop, Frame], Any], *forms: str) -> Macro:
    """In `forms`, single letters are variables. Of two further arguments, the first filters."""
    parameters = [form.split(", ") for form in forms]
    widths = {len(form): sum(len(name) == 1 for name in form) for form in parameters}

    def lower(lowerer: Lowerer, node: Call) -> Closure:
        target = _receiver(lowerer, node)
        width = widths.get(len(node.arguments))
        if width is None:
            raise _usage(node, *forms)
        scope = lowerer.scope(_names(node, width), node.arguments[width:])
        keep = closures.condition(scope.bodies[0], node.offset) if len(scope.bodies) > 1 else None
        lowerer.cost += _START_COST
        return closures.located(partial(run, Loop(target, scope, keep, node.offset)), node.offset)

    return lower


def _optional_map(lowerer: Lowerer, node: Call) -> Closure:
    target = closures.optional(_receiver(lowerer, node), node.offset)
    if len(node.arguments) != 2:
        raise _usage(node, "x, result")
    scope = lowerer.scope(_names(node, 1), node.arguments[1:])
    lowerer.cost += scope.cost + 4
    body, wraps = scope.bodies[0], node.name == "optMap"

    def run(frame: Frame) -> Any:
        held = target(frame)
        if held is NONE:
            return NONE
        frame.slots[scope.slot] = held.value
        return Optional(body(frame)) if wraps else body(frame)

    return run if wraps else closures.optional(run, node.offset)


def _fallback(lowerer: Lowerer, node: Call) -> Closure:
    target = closures.optional(_receiver(lowerer, node), node.offset)
    if len(node.arguments) != 1:
        raise _usage(node, "fallback")
    lowerer.cost += 2
    fallback = lowerer.lower(node.arguments[0])
    if node.name == "orValue":
        return lambda frame: fallback(frame) if (held := target(frame)) is NONE else held.value
    other = closures.optional(fallback, node.offset)
    return lambda frame: other(frame) if (held := target(frame)) is NONE else held


def bind(lowerer: Lowerer, node: Call) -> Closure:
    if len(node.arguments) != 3:
        raise _usage(node, "x, value, result")
    value = lowerer.lower(node.arguments[1])
    scope = lowerer.scope(_names(node, 1), node.arguments[2:])
    lowerer.cost += scope.cost + 4

    def run(frame: Frame) -> Any:
        frame.slots[scope.slot] = value(frame)
        return scope.bodies[0](frame)

    return run


_TESTS = ("x, test", "k, v, test")
_TRANSFORMS = ("k, v, result", "k, v, test, result")
MACROS: dict[str, Macro] = {
    "all": _loop(_all, *_TESTS),
    "exists": _loop(_exists, *_TESTS),
    "exists_one": _loop(_exists_one, *_TESTS),
    "existsOne": _loop(_exists_one, *_TESTS),
    "filter": _loop(_filter, "x, test"),
    "map": _loop(_map, "x, result", "x, test, result"),
    "sortBy": _loop(_sort_by, "x, key"),
    "transformList": _loop(_map, *_TRANSFORMS),
    "transformMap": _loop(_transform_map, *_TRANSFORMS),
    "transformMapEntry": _loop(_transform_map_entry, *_TRANSFORMS),
    "optMap": _optional_map,
    "optFlatMap": _optional_map,
    "or": _fallback,
    "orValue": _fallback,
}
