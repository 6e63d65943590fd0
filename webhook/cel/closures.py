"""Closures for variables, calls, logic and the literals that hold other values."""

from collections.abc import Iterable, Sequence
from typing import Any

from webhook.cel.errors import Fault
from webhook.cel.frame import ABSORBED_FAULT_COST, Closure, Frame
from webhook.cel.library.registry import Function
from webhook.cel.syntax import Item
from webhook.cel.values import NONE, Optional, insert, type_name


def constant(value: Any) -> Closure:
    return lambda frame: value


def local(slot: int) -> Closure:
    return lambda frame: frame.slots[slot]


def variable(name: str, offset: int) -> Closure:
    def run(frame: Frame) -> Any:
        try:
            return frame.bindings[name]
        except KeyError:
            raise Fault(f"{name} has no value here", offset) from None

    return run


def call(function: Function, arguments: Sequence[Closure], offset: int) -> Closure:
    """One and two arguments are spelt out, since they are nearly all calls and twice as fast so."""
    find, mismatch = function.overloads.get, function.mismatch

    def unary(frame: Frame) -> Any:
        value = first(frame)
        try:
            return find((type(value),), mismatch)(frame, value)
        except Fault as fault:
            fault.at(offset)
            raise

    def binary(frame: Frame) -> Any:
        left, right = first(frame), second(frame)
        try:
            return find((type(left), type(right)), mismatch)(frame, left, right)
        except Fault as fault:
            fault.at(offset)
            raise

    def general(frame: Frame) -> Any:
        values = [argument(frame) for argument in arguments]
        try:
            return find(tuple(map(type, values)), mismatch)(frame, *values)
        except Fault as fault:
            fault.at(offset)
            raise

    match arguments:
        case [first]:
            return unary
        case [first, second]:
            return binary
    return general


def located(operand: Closure, offset: int) -> Closure:
    """Gives a place to the faults that have none yet."""

    def run(frame: Frame) -> Any:
        try:
            return operand(frame)
        except Fault as fault:
            fault.at(offset)
            raise

    return run


def wrong_type(expected: str, value: Any, offset: int) -> Fault:
    return Fault(f"expected {expected}, not {type_name(value)}", offset)


def decide(frame: Frame, operands: Iterable[Closure], decisive: bool, offset: int) -> bool:
    """One decisive operand settles it, even if another has failed before it."""
    failure = None
    for operand in operands:
        try:
            value: object = operand(frame)
            if value is decisive:
                return decisive
            if type(value) is not bool:
                raise wrong_type("a bool", value, offset)
        except Fault as fault:
            frame.spend(ABSORBED_FAULT_COST)
            # Not the exception itself: its traceback would tie this frame into a cycle.
            failure = failure or (fault.message, fault.offset)
    if failure:
        raise Fault(*failure)
    return not decisive


def logic(operands: Sequence[Closure], decisive: bool, offset: int) -> Closure:
    return lambda frame: decide(frame, operands, decisive, offset)


def condition(test: Closure, offset: int) -> Closure:
    def run(frame: Frame) -> bool:
        value = test(frame)
        if type(value) is not bool:
            raise wrong_type("a bool", value, offset)
        return value

    return run


def optional(operand: Closure, offset: int) -> Closure:
    def run(frame: Frame) -> Optional:
        value = operand(frame)
        if type(value) is not Optional:
            raise wrong_type("an optional", value, offset)
        return value

    return run


def list_of(items: Sequence[tuple[Closure, Item]]) -> Closure:
    def run(frame: Frame) -> list[Any]:
        result = []
        for closure, item in items:
            value = closure(frame)
            if not item.optional:
                result.append(value)
            elif value is not NONE:
                result.append(value.value)
        return result

    return run


def map_of(entries: Sequence[tuple[Closure, Closure, Item]]) -> Closure:
    def run(frame: Frame) -> dict[Any, Any]:
        result: dict[Any, Any] = {}
        for key_closure, closure, item in entries:
            key, value = key_closure(frame), closure(frame)
            if not item.optional:
                insert(frame, result, key, value)
            elif value is not NONE:
                insert(frame, result, key, value.value)
        return result

    return run
