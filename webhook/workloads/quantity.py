"""Kubernetes quantities, parsed exactly: floats drift."""

import math
import re
from fractions import Fraction
from functools import lru_cache

_QUANTITY = re.compile(
    r"([+-]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40}))"
    r"(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?[0-9]{1,2}))?"
)
_SCALES: dict[str | None, Fraction] = {
    None: Fraction(1),
    **{f"{unit}i": Fraction(1024) ** power for power, unit in enumerate("KMGTPE", 1)},
    **{unit: Fraction(1000) ** power for power, unit in enumerate("kMGTPE", 1)},
    **{unit: Fraction(1000) ** -power for power, unit in enumerate("mun", 1)},
}
# Leaves room to add up a thousand such amounts in an int64.
LARGEST_AMOUNT = 2**53


def parse_quantity(text: str) -> Fraction:
    match = _QUANTITY.fullmatch(text.strip())
    if match is None:
        raise ValueError("not a quantity such as 2, 500m or 16Gi")
    number, suffix, exponent = match.groups()
    return Fraction(number) * _SCALES[suffix] * Fraction(10) ** int(exponent or 0)


@lru_cache(maxsize=16_384)
def amount(resource: str, quantity: str) -> int:
    """Millicores for cpu and whole units for the rest, rounded up as the scheduler does."""
    value = parse_quantity(quantity)
    if value < 0:
        raise ValueError("a negative quantity")
    return min(math.ceil(value * 1000 if resource == "cpu" else value), LARGEST_AMOUNT)
