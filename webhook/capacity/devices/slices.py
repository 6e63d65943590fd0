"""A ResourceSlice, held by column. Slices of like nodes share all columns but the serial numbers.

A set of devices is an int, with a bit for each.
"""

from collections.abc import Hashable
from functools import lru_cache
from sys import intern
from typing import Any, NamedTuple, TypeVar

from webhook.workloads.claims import serves_accelerators
from webhook.workloads.objects import Json, mapping, sequence
from webhook.workloads.selectors import Selector, Taint, node_term

T = TypeVar("T", bound=Hashable)
PoolId = tuple[str, str]  # a driver, and its name for the pool
Field = tuple[str, str, str]  # `attributes` or `capacity`, a domain and a name
Column = tuple[Any, ...]  # a value for each device, or None

_UNSUPPORTED = ("consumesCounters", "allowMultipleAllocations")


class Slice(NamedTuple):
    pool: PoolId
    generation: int
    pool_size: int  # in slices
    node: str  # empty if several nodes can reach its devices
    names: tuple[str, ...]
    fields: tuple[Field, ...]
    columns: tuple[Column, ...]  # one for each field
    taints: tuple[tuple[Taint, ...], ...]
    unsupported: tuple[str, ...]  # for each device, a field of it that we can't count
    reach: tuple[Selector, ...] = ()  # without a `node`: a node must match one; empty for any

    @property
    def driver(self) -> str:
        return self.pool[0]

    def column(self, field: Field) -> Column:
        if field in self.fields:
            return self.columns[self.fields.index(field)]
        return (None,) * len(self.names)

    def accelerators(self) -> tuple[int, int]:
        """All of them, and those that are another's second form: a GPU to pass through."""
        if not serves_accelerators(self.driver):
            return 0, 0
        types = self.column(("attributes", self.driver, "type"))
        return (1 << len(types)) - 1, sum(1 << n for n, each in enumerate(types) if each == "vfio")


def field_of(section: str, name: str, driver: str) -> Field:
    domain, _, short = name.rpartition("/")
    return section, domain or driver, short


def read_slice(obj: Json) -> Slice:
    spec = mapping(obj, "spec")
    driver, pool = str(spec.get("driver")), mapping(spec, "pool")
    # In resource.k8s.io/v1beta1, a device's fields stood under `basic`.
    devices = [
        {**each, **mapping(each, "basic")} for each in map(mapping, sequence(spec, "devices"))
    ]
    written: dict[tuple[str, str], list[Any]] = {}
    for number, device in enumerate(devices):
        for section in ("attributes", "capacity"):
            for name, value in mapping(device, section).items():
                if (section, name) not in written:
                    written[section, name] = [None] * len(devices)
                written[section, name][number] = _value(mapping(value), name)
    node = intern(str(spec.get("nodeName") or ""))
    sharing = "" if node else "a slice that several nodes share"
    return Slice(
        (intern(driver), intern(str(pool.get("name")))),
        _integer(pool.get("generation") or 0, "spec.pool.generation"),
        _integer(pool.get("resourceSliceCount") or 1, "spec.pool.resourceSliceCount"),
        node,
        _shared(tuple(str(device.get("name")) for device in devices)),
        _shared(tuple(field_of(section, name, driver) for section, name in written)),
        tuple(map(_shared_column, written.values())),
        _shared(tuple(map(_taints, devices))),
        _shared(tuple(next(filter(each.get, _UNSUPPORTED), sharing) for each in devices)),
        tuple(map(node_term, sequence(spec, "nodeSelector", "nodeSelectorTerms"))),
    )


def _integer(value: object, field: str) -> int:
    try:
        return int(str(value))
    except ValueError:
        raise ValueError(f"{field} should be an integer, not {value!r}") from None


def _value(value: Json, name: str) -> Hashable:
    if "version" in value:
        return (str(value["version"]),)
    if "int" in value:
        return _integer(value["int"], name)
    return bool(value["bool"]) if "bool" in value else str(value.get("string", value.get("value")))


def _taints(device: Json) -> tuple[Taint, ...]:
    taints = (
        Taint(*(str(t.get(f) or "") for f in Taint._fields)) for t in sequence(device, "taints")
    )
    return tuple(taint for taint in taints if taint.effect in ("NoSchedule", "NoExecute"))


def _shared_column(values: list[Any]) -> Column:
    # To Python, 1 and True are the same value.
    return _shared((tuple(values), bool in map(type, values)))[0]


def _shared(value: T) -> T:
    return _recent(value)  # type: ignore[return-value]


@lru_cache(maxsize=2048)
def _recent(value: Hashable) -> Hashable:
    return value
