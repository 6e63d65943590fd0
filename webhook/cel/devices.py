"""The selectors of dynamic resource allocation, which see one variable: `device`."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from webhook.cel.expression import Expression, compile_with
from webhook.cel.frame import Closure
from webhook.cel.library.quantities import read_quantity
from webhook.cel.library.versions import read_semver
from webhook.cel.lowering import Lowering
from webhook.cel.macros import MACROS
from webhook.cel.parser import parse
from webhook.cel.syntax import Call, Index, ListOf, Literal, MapOf, Name, Node, Select

_BY_DOMAIN = ("attributes", "capacity")
_OF_WHOLE_MAPS = {"size", *MACROS} - {"or", "orValue"}


class DeviceSelector(NamedTuple):
    expression: Expression
    names: frozenset[str] | None  # among them, the attributes that it reads. None if it may be any.


@lru_cache(maxsize=256)
def compile_selector(source: str) -> DeviceSelector:
    """Raises CelError."""
    variables = {"device": ("driver", "allowMultipleAllocations", *_BY_DOMAIN)}
    expression = compile_with(_DeviceLowering(variables), source)
    names: set[str] = set()
    for node in _nodes(parse(source)):
        match node:
            case Select(field=name) | Literal(value=str(name)):
                names.add(name)
            case _ if _may_read_any_name(node):
                return DeviceSelector(expression, None)
    return DeviceSelector(expression, frozenset(names))


def device_variable(driver: str, values: Mapping[tuple[str, str, str], Any]) -> dict[str, Any]:
    """`values` are by section, domain and name. A version is a tuple of its text."""
    device: dict[str, Any] = {"driver": driver, "attributes": {}, "capacity": {}}
    for (section, domain, name), value in values.items():
        if section == "capacity":
            value = read_quantity(value)
        elif isinstance(value, tuple):
            value = read_semver(value[0])
        device[section].setdefault(domain, {})[name] = value
    return device | {"allowMultipleAllocations": False}


class _DeviceLowering(Lowering):
    """A domain that a device doesn't have is an empty map, and no error."""

    def lower(self, node: Node) -> Closure:
        match node:
            case Index(
                at, Select(operand=Name(name="device"), field=section) as domains, key, False
            ):
                if section in _BY_DOMAIN:
                    node = Call(at, "orValue", (MapOf(at, ()),), Index(at, domains, key, True))
        return super().lower(node)


def _may_read_any_name(node: object) -> bool:
    match node:
        case Index(key=Select(field="driver")) | Call(receiver=ListOf()):
            return False
        case Call(name="_in_", arguments=(_, ListOf())):
            return False
        case Index(key=key) | Call(name="_in_", arguments=(key, _)):
            return not isinstance(key, Literal)
    return isinstance(node, MapOf) or (isinstance(node, Call) and node.name in _OF_WHOLE_MAPS)


def _nodes(value: object) -> Iterator[object]:
    if is_dataclass(value):
        yield value
        value = tuple(getattr(value, field.name) for field in fields(value))
    if isinstance(value, tuple):
        for inner in value:
            yield from _nodes(inner)
