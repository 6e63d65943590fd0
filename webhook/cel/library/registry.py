"""Overloads, found by the exact types of their arguments in one dict lookup."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NoReturn, TypeVar

from webhook.cel.errors import Fault
from webhook.cel.frame import Frame
from webhook.cel.values import type_name

# Takes the frame, then the receiver if there is one, then the arguments.
Overload = Callable[..., Any]
Parameter = type | tuple[type, ...]
_O = TypeVar("_O", bound=Overload)


@dataclass(slots=True)
class Function:
    name: str
    is_method: bool
    # Of one call. An overload spends more by itself where its work depends on its arguments.
    cost: int = 0
    overloads: dict[tuple[type, ...], Overload] = field(default_factory=dict)

    def check_count(self, count: int, offset: int) -> None:
        counts = sorted({len(types) - self.is_method for types in self.overloads})
        if count not in counts:
            wanted = " or ".join(map(str, counts))
            noun = "argument" if counts == [1] else "arguments"
            raise Fault(f"{self.name}() takes {wanted} {noun}, not {count}", offset)

    def mismatch(self, frame: Frame, *values: Any) -> NoReturn:
        names = ["string" if isinstance(each, str) else type_name(each) for each in values]
        if self.name.endswith("_"):
            raise Fault(f"'{self.name.strip('_')}' can't be applied to {' and '.join(names)}")
        receiver = f"{names.pop(0)}." if self.is_method else ""
        raise Fault(f"there is no {receiver}{self.name}({', '.join(names)})")


class Library:
    """One module's overloads. Operators are functions with names such as `_+_` and `!_`."""

    def __init__(self) -> None:
        self.entries: list[tuple[str, bool, tuple[Parameter, ...], int, Overload]] = []

    def function(self, name: str, *parameters: Parameter, cost: int = 3) -> Callable[[_O], _O]:
        return self._adder(name, False, parameters, cost)

    def method(self, name: str, *parameters: Parameter, cost: int = 3) -> Callable[[_O], _O]:
        return self._adder(name, True, parameters, cost)

    def _adder(
        self, name: str, is_method: bool, parameters: tuple[Parameter, ...], cost: int
    ) -> Callable[[_O], _O]:
        def add(overload: _O) -> _O:
            self.entries.append((name, is_method, parameters, cost, overload))
            return overload

        return add


def gather(*libraries: Library) -> tuple[dict[str, Function], dict[str, Function]]:
    """Functions and methods, by name. Where overloads overlap, the one listed first wins."""
    tables: tuple[dict[str, Function], dict[str, Function]] = ({}, {})
    for library in libraries:
        for name, is_method, parameters, cost, overload in library.entries:
            function = tables[is_method].setdefault(name, Function(name, is_method))
            function.cost = max(function.cost, cost)
            choices = [each if isinstance(each, tuple) else (each,) for each in parameters]
            for types in product(*choices):
                function.overloads.setdefault(types, overload)
    return tables
