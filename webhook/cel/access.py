"""Closures that read fields, keys and items.

Once a chain has met an optional, the rest of it is optional too. As in Kubernetes, asking whether
null has a field gives "no", so that `oldObject.?spec` works on CREATE.
"""

from collections.abc import Sequence
from typing import Any

from webhook.cel.errors import Fault, quoted
from webhook.cel.frame import Closure, Frame
from webhook.cel.syntax import Index, Literal, Name, Node, Select
from webhook.cel.values import NONE, NUMBER, Optional, stored_key, type_name

_ABSENT = object()


def fields(start: Closure, steps: Sequence[Select]) -> Closure:
    """A whole run of `.a.b.c` as one closure."""
    names = tuple(step.field for step in steps)

    def careful(frame: Frame) -> Any:
        return _walk(start(frame), steps)

    def quick(frame: Frame) -> Any:
        value = root = start(frame)
        try:
            for name in names:
                value = value[name]
        except (KeyError, TypeError):
            frame.spend(12)
            return _walk(root, steps)
        return value

    return careful if any(step.optional for step in steps) else quick


def _walk(value: Any, steps: Sequence[Select]) -> Any:
    optional = False
    for step in steps:
        if type(value) is Optional:
            if value is NONE:
                return NONE
            value, optional = value.value, True
        optional = optional or step.optional
        if type(value) is dict:
            value = value.get(step.field, _ABSENT)
        elif value is None and optional:
            return NONE
        else:
            raise _no_fields(value, step)
        if value is _ABSENT:
            if optional:
                return NONE
            raise Fault(f"{_describe(step.operand)} has no field {quoted(step.field)}", step.offset)
    return Optional(value) if optional else value


def presence(operand: Closure, step: Select) -> Closure:
    name = step.field

    def run(frame: Frame) -> bool:
        value = operand(frame)
        if type(value) is Optional:
            value = None if value is NONE else value.value
        if type(value) is dict:
            return name in value
        if value is None:
            return False
        raise _no_fields(value, step)

    return run


def index(operand: Closure, key: Closure, node: Index) -> Closure:
    def run(frame: Frame) -> Any:
        container, optional = operand(frame), node.optional
        if type(container) is Optional:
            if container is NONE:
                return NONE
            container, optional = container.value, True
        wanted = key(frame)
        if type(container) is dict:
            value = container.get(lookup_key(frame, wanted), _ABSENT)
        elif type(container) is list:
            if type(wanted) not in NUMBER or wanted % 1 != 0:
                raise Fault("a list's index must be a whole number", node.offset)
            value = container[int(wanted)] if 0 <= wanted < len(container) else _ABSENT
        elif container is None and optional:
            return NONE
        else:
            raise Fault(f"{_is_of_type(node.operand, container)}, not a list or map", node.offset)
        if value is not _ABSENT:
            return Optional(value) if optional else value
        if optional:
            return NONE
        raise _no_entry(container, node)

    return run


def lookup_key(frame: Frame, key: Any) -> Any:
    """A double is never a key, but finds the whole number that it equals."""
    return key if type(key) is float else stored_key(frame, key)


def _no_fields(value: Any, step: Select) -> Fault:
    subject = _is_of_type(step.operand, value)
    return Fault(f"{subject}, so it has no field {quoted(step.field)}", step.offset)


def _no_entry(container: Any, node: Index) -> Fault:
    subject = _describe(node.operand)
    if type(container) is list:
        return Fault(f"the index is out of range for {subject}", node.offset)
    if isinstance(node.key, Literal) and type(node.key.value) is str:
        return Fault(f"{subject} has no key {quoted(node.key.value)}", node.offset)
    return Fault(f"{subject} has no such key", node.offset)


def _is_of_type(node: Node, value: Any) -> str:
    return f"{_describe(node)} is {'null' if value is None else f'of type {type_name(value)}'}"


def _describe(node: Node) -> str:
    """The path as it was written, which is safe to show where the data is not."""
    path = ""
    while isinstance(node, Select | Index) and len(path) < 200:
        path = (f".{node.field}" if isinstance(node, Select) else "[...]") + path
        node = node.operand
    return node.name + path if isinstance(node, Name) else "the value"
