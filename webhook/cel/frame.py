"""The state of one evaluation, and its budget.

Cost is counted and never timed, so that an expression gets the same verdict on every replica and in
CI. A unit stands for about 0.1 µs. Code outside loops is bounded by the length of the source. Each
turn of a loop pays for every node in its body. Whatever takes time or memory in proportion to a
value pays for it before it starts.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from webhook.cel.errors import OverBudget

BUDGET = 300_000
SHARED_BUDGET = 350_000  # so one expression that runs away leaves the others enough
ABSORBED_FAULT_COST = 25


@dataclass(slots=True)
class Budget:
    """For all the expressions that are put to one object."""

    left: int = SHARED_BUDGET
    ran_out: bool = False


class Frame:
    __slots__ = ("bindings", "fuel", "loaded", "slots")

    def __init__(self, bindings: Mapping[str, Any], fuel: int) -> None:
        self.bindings = bindings
        self.fuel = fuel
        # The variables of macros, by depth of nesting.
        self.slots: dict[int, Any] = {}
        # Patterns and time zones that this evaluation has already paid to load.
        self.loaded: dict[tuple[str, str], Any] = {}

    def spend(self, units: int) -> None:
        self.fuel -= units
        if self.fuel < 0:
            raise OverBudget

    def read(self, characters: int) -> None:
        """Pays for comparing or hashing text."""
        self.spend(characters >> 6)

    def write(self, characters: int) -> None:
        """Pays for new text. The whole budget buys under five million characters."""
        self.spend(characters >> 4)

    def search(self, text: str, part: str) -> None:
        """Pays for a substring search, which at worst compares all of `part` at each place."""
        self.spend(len(text) * (len(part) + 4) >> 7)


Closure = Callable[[Frame], Any]
