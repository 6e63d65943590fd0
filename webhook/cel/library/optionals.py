"""Making and opening optionals. `or`, `orValue`, `optMap` and `optFlatMap` are macros."""

from types import NoneType
from typing import Any

from webhook.cel.errors import Fault
from webhook.cel.frame import Frame
from webhook.cel.library.registry import Library
from webhook.cel.values import ANY, NONE, NUMBER, Duration, Optional

library = Library()

library.function("optional.none", cost=6)(lambda frame: NONE)
library.function("optional.of", ANY, cost=5)(lambda frame, value: Optional(value))
library.method("hasValue", Optional, cost=2)(lambda frame, held: held is not NONE)
library.method("first", list, cost=5)(lambda frame, items: Optional(items[0]) if items else NONE)
library.method("last", list, cost=5)(lambda frame, items: Optional(items[-1]) if items else NONE)


@library.function("optional.ofNonZeroValue", ANY, cost=7)
def _of_non_zero(frame: Frame, value: Any) -> Optional:
    if type(value) is Duration:
        return Optional(value) if value.nanos else NONE
    if type(value) in (NoneType, bool, *NUMBER, str, bytes, list, dict) and not value:
        return NONE
    return Optional(value)


@library.method("value", Optional)
def _value(frame: Frame, held: Optional) -> Any:
    if held is NONE:
        raise Fault("the optional has no value")
    return held.value


@library.function("optional.unwrap", list, cost=10)
@library.method("unwrapOpt", list, cost=10)
def _unwrap(frame: Frame, items: list[Any]) -> list[Any]:
    frame.spend(len(items))
    if not set(map(type, items)) <= {Optional}:
        raise Fault("only a list of optionals can be unwrapped")
    return [item.value for item in items if item is not NONE]
