"""Which devices of a slice a request may take.

To a selector, devices that agree in the fields that it reads are one kind, and it runs once a kind.
"""

from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import product
from typing import TYPE_CHECKING, Any

from webhook.capacity.devices.slices import Field, Slice
from webhook.cel import CelError
from webhook.workloads.claims import DeviceRequest

if TYPE_CHECKING:
    from webhook.cel.devices import DeviceSelector

_LONGEST_QUOTE = 80


class Uncountable(Exception):
    """Its text is a clause that says why."""


def names_read(sources: Iterable[str]) -> frozenset[str] | None:
    """None if they may read any field. Raises Uncountable."""
    names = [_compiled(source).names for source in sources]
    return None if None in names else frozenset().union(*filter(None, names))


def selected(sources: Iterable[str], devices: Slice) -> int:
    """A selector sees only the devices that passed those before it. Raises Uncountable."""
    left = list(range(len(devices.names)))
    for source in sources:
        names = _compiled(source).names
        read = [n for n, field in enumerate(devices.fields) if names is None or field[2] in names]
        fields, columns = tuple(devices.fields[n] for n in read), [devices.columns[n] for n in read]
        left = [n for n in left if _holds(source, devices.driver, fields, *(c[n] for c in columns))]
    return sum(1 << n for n in left)


def matching(request: DeviceRequest, devices: Slice) -> tuple[int, int]:
    """Those that it selects, and those of them whose taints it tolerates. Raises Uncountable."""
    found = tolerated = selected(request.selectors, devices)
    for number, taints in enumerate(devices.taints):
        if not all(any(each.tolerates(taint) for each in request.tolerations) for taint in taints):
            tolerated &= ~(1 << number)
    return found, tolerated


def why_uncountable(requests: Iterable[DeviceRequest], slices: Collection[Slice]) -> str:
    """Empty if we can tell which of these devices each request would get."""
    for request, devices in product(requests, slices):
        try:
            found = selected(request.selectors, devices)
        except Uncountable as why:
            return str(why)
        for number, field in enumerate(devices.unsupported):
            if field and found >> number & 1:
                return f"the class {request.device_class} has devices with {field}"
    return ""


@lru_cache(maxsize=4096, typed=True)
def _holds(source: str, driver: str, fields: tuple[Field, ...], *values: Any) -> bool:
    from webhook.cel.devices import device_variable

    given = {field: value for field, value in zip(fields, values, strict=True) if value is not None}
    try:
        return _compiled(source).expression.holds({"device": device_variable(driver, given)})
    except CelError as error:
        raise _failed(source, error) from None


def _compiled(source: str) -> "DeviceSelector":
    # Imported here, so that a cluster without claims doesn't pay for a parser.
    from webhook.cel.devices import compile_selector

    try:
        return compile_selector(source)
    except CelError as error:
        raise _failed(source, error) from None


def _failed(source: str, error: CelError) -> Uncountable:
    text = " ".join(source.split())
    text = text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."
    return Uncountable(f"the selector `{text}` fails ({error})")
