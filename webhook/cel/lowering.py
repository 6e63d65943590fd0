"""Tree to closures. Every name is resolved here, once, and every node is given its cost."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from webhook.cel import access, closures, macros
from webhook.cel.errors import Fault, unknown
from webhook.cel.frame import Closure
from webhook.cel.library import FUNCTIONS, METHODS, patterns
from webhook.cel.syntax import (
    Call,
    Conditional,
    Index,
    Item,
    ListOf,
    Literal,
    Logic,
    MapOf,
    Name,
    Node,
    Select,
)
from webhook.cel.values import INT_MAX, INT_MIN, TYPES, UINT_MAX, UInt

# A level takes at most six Python frames to lower, of the thousand that there are.
DEEPEST_NESTING = 100
_TYPE_NAMES = {each.name: each for each in TYPES.values()}
_NAMESPACES = {name.partition(".")[0] for name in (*FUNCTIONS, "cel.bind") if "." in name}


class Lowering:
    def __init__(self, variables: Mapping[str, Collection[str] | None]) -> None:
        self.used: set[str] = set()
        # The cost of running once what has been lowered so far, loops' bodies aside.
        self.cost = 0
        self._variables = variables
        self._locals: list[str] = []
        self._depth = 0

    def lower(self, node: Node) -> Closure:
        self._depth += 1
        if self._depth > DEEPEST_NESTING:
            raise Fault(f"the expression is nested more than {DEEPEST_NESTING} deep", node.offset)
        self.cost += 1
        closure = self._lower(node)
        self._depth -= 1
        return closure

    def scope(self, names: Sequence[str], bodies: Sequence[Node]) -> macros.Scope:
        """Lowers `bodies` with `names` bound. Their cost is left for the macro to charge."""
        slot, outer_cost = len(self._locals), self.cost
        self._locals += names
        lowered = [self.lower(body) for body in bodies]
        del self._locals[slot:]
        cost, self.cost = self.cost - outer_cost, outer_cost
        return macros.Scope(slot, len(names), lowered, cost)

    def _lower(self, node: Node) -> Closure:
        match node:
            case Literal():
                return closures.constant(_in_range(node))
            case Name():
                return self._name(node)
            case Select():
                return self._select(node)
            case Call():
                return self._call(node)
            case Index(offset, operand, key):
                if isinstance(key, Literal) and type(key.value) is str:
                    self._check_field(operand, key.value, key.offset)
                self.cost += 6
                return access.index(self.lower(operand), self.lower(key), node)
            case Logic(offset, decisive, operands):
                self.cost += 1 + len(operands)
                return closures.logic([self.lower(each) for each in operands], decisive, offset)
            case Conditional(offset, test, then, otherwise):
                self.cost += 1
                holds = closures.condition(self.lower(test), offset)
                yes, no = self.lower(then), self.lower(otherwise)
                return lambda frame: yes(frame) if holds(frame) else no(frame)
            case ListOf(_, items):
                if all(isinstance(each.value, Literal) and not each.optional for each in items):
                    return closures.constant([_in_range(each.value) for each in items])
                return closures.list_of([(self._item(each), each) for each in items])
            case MapOf(offset, entries):
                self.cost += 2 + 4 * len(entries)
                lowered = [(self.lower(key), self._item(each), each) for key, each in entries]
                return closures.located(closures.map_of(lowered), offset)
        raise AssertionError(type(node))

    def _item(self, item: Item) -> Closure:
        self.cost += 2
        closure = self.lower(item.value)
        return closures.optional(closure, item.value.offset) if item.optional else closure

    def _name(self, node: Name) -> Closure:
        if node.name in self._locals:
            return closures.local(len(self._locals) - 1 - self._locals[::-1].index(node.name))
        # A leading dot reaches past the variables of macros.
        name = node.name.removeprefix(".")
        if name in self._variables:
            self.used.add(name)
            return closures.variable(name, node.offset)
        if name in _TYPE_NAMES:
            return closures.constant(_TYPE_NAMES[name])
        if name.lower() in ("true", "false", "null"):
            raise unknown("variable", name, [name.lower()], node.offset)
        raise unknown("variable", name, [*self._variables, *self._locals], node.offset)

    def _is_bound(self, name: str) -> bool:
        return name in self._locals or name in self._variables

    def _check_field(self, operand: Node, field: str, offset: int) -> None:
        if isinstance(operand, Name) and operand.name not in self._locals:
            name = operand.name.removeprefix(".")
            fields = self._variables.get(name)
            if fields is not None and field not in fields:
                raise unknown(f"{name} field", field, fields, offset)

    def _select(self, node: Select) -> Closure:
        steps = [node]
        while isinstance(root := steps[-1].operand, Select):
            steps.append(root)
        steps.reverse()
        if isinstance(root, Name) and not self._is_bound(root.name):
            dotted = ".".join([root.name, *(step.field for step in steps)])
            if dotted in _TYPE_NAMES:
                return closures.constant(_TYPE_NAMES[dotted])
        self._check_field(root, steps[0].field, steps[0].offset)
        self.cost += len(steps) + (len(steps) + 4 if any(step.optional for step in steps) else 0)
        return access.fields(self.lower(root), steps)

    def _has(self, node: Call) -> Closure:
        match node.arguments:
            case [Select(optional=False) as step]:
                self._check_field(step.operand, step.field, step.offset)
                self.cost += 1
                return access.presence(self.lower(step.operand), step)
        raise Fault("has() takes one field, as in has(a.b); for a key, write 'b' in a", node.offset)

    def _call(self, node: Call) -> Closure:
        name, receiver = node.name, node.receiver
        if (
            isinstance(receiver, Name)
            and receiver.name in _NAMESPACES
            and not self._is_bound(receiver.name)
        ):
            name, receiver = f"{receiver.name}.{name}", None
        if receiver is None and name == "has":
            return self._has(node)
        if name == "cel.bind":
            return macros.bind(self, node)
        if receiver is not None and name in macros.MACROS:
            return macros.MACROS[name](self, node)

        operands = [] if receiver is None else [self.lower(receiver)]
        function = (FUNCTIONS if receiver is None else METHODS).get(name)
        if function is None:
            raise _unknown_function(name, receiver is not None, node.offset)
        function.check_count(len(node.arguments), node.offset)
        for argument in node.arguments:
            if name in patterns.TAKE_A_PATTERN and len(operands) == 1 and _is_string(argument):
                assert isinstance(argument, Literal)
                operands.append(
                    closures.constant(patterns.written(argument.value, argument.offset))
                )
            else:
                operands.append(self.lower(argument))
        self.cost += function.cost
        return closures.call(function, operands, node.offset)


def _is_string(node: Node) -> bool:
    return isinstance(node, Literal) and type(node.value) is str


def _in_range(node: Node) -> Any:
    assert isinstance(node, Literal)
    value = node.value
    if (type(value) is int and not INT_MIN <= value <= INT_MAX) or (
        type(value) is UInt and value > UINT_MAX
    ):
        raise Fault("this number is out of range", node.offset)
    return value


def _unknown_function(name: str, has_receiver: bool, offset: int) -> Fault:
    functions = [each for each in ("has", *FUNCTIONS) if not each.endswith("_")]
    methods = [*METHODS, *macros.MACROS]
    if has_receiver and name in functions:
        return Fault(f"{name} is not a method; did you mean {name}(x)?", offset)
    if not has_receiver and name in methods:
        return Fault(f"{name} is a method; did you mean x.{name}(...)?", offset)
    return unknown("function", name, methods if has_receiver else functions, offset)
