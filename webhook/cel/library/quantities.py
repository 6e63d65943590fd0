"""Kubernetes' quantities: `quantity('500Mi').isLessThan(quantity('1Gi'))`."""

import math
from functools import lru_cache

from webhook.cel.errors import Fault
from webhook.cel.frame import Frame
from webhook.cel.library.registry import Library
from webhook.cel.values import INT_MAX, INT_MIN, NANO, Quantity
from webhook.workloads.quantity import parse_quantity

library = Library()
# The API server sends "8" where a manifest on disk says 8, and a rule must judge both alike.
_WRITTEN = (str, int, float)
_LONGEST = 100


@lru_cache(maxsize=1024)
def _parse(text: str) -> Quantity | None:
    try:
        exact = parse_quantity(text)
    except ValueError:
        return None
    nanos = math.ceil(abs(exact) * NANO)
    return Quantity(-nanos if exact < 0 else nanos)


def read_quantity(written: str | float) -> Quantity | None:
    text = str(written)
    return _parse(text) if len(text) <= _LONGEST and text == text.strip() else None


@library.function("quantity", _WRITTEN, cost=120)
def _quantity(frame: Frame, written: str | float) -> Quantity:
    quantity = read_quantity(written)
    if quantity is None:
        raise Fault("the value is not a quantity such as 2, 500m or 16Gi")
    return quantity


@library.function("isQuantity", _WRITTEN, cost=120)
def _is_quantity(frame: Frame, written: str | float) -> bool:
    return read_quantity(written) is not None


@library.method("isInteger", Quantity, cost=4)
def _is_integer(frame: Frame, quantity: Quantity) -> bool:
    whole, rest = divmod(quantity.nanos, NANO)
    return rest == 0 and INT_MIN <= whole <= INT_MAX


@library.method("asInteger", Quantity, cost=6)
def _as_integer(frame: Frame, quantity: Quantity) -> int:
    if not _is_integer(frame, quantity):
        raise Fault("the quantity is not a whole number of 64 bits")
    return quantity.nanos // NANO


@library.function("sign", Quantity)
@library.method("sign", Quantity)
def _sign(frame: Frame, quantity: Quantity) -> int:
    return (quantity.nanos > 0) - (quantity.nanos < 0)


@library.method("compareTo", Quantity, Quantity)
def _compare(frame: Frame, left: Quantity, right: Quantity) -> int:
    return (left.nanos > right.nanos) - (left.nanos < right.nanos)


def _nanos(amount: Quantity | int) -> int:
    return amount.nanos if isinstance(amount, Quantity) else amount * NANO


@library.method("add", Quantity, (Quantity, int), cost=8)
def _add(frame: Frame, left: Quantity, right: Quantity | int) -> Quantity:
    return Quantity(left.nanos + _nanos(right))


@library.method("sub", Quantity, (Quantity, int), cost=8)
def _sub(frame: Frame, left: Quantity, right: Quantity | int) -> Quantity:
    return Quantity(left.nanos - _nanos(right))


library.method("asApproximateFloat", Quantity)(lambda frame, quantity: quantity.nanos / NANO)
library.method("isLessThan", Quantity, Quantity)(lambda frame, a, b: a.nanos < b.nanos)
library.method("isGreaterThan", Quantity, Quantity)(lambda frame, a, b: a.nanos > b.nanos)
