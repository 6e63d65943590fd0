"""The Accelerators kind."""

import re
from fractions import Fraction
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from webhook.policy.base import Model, Resource

_WORTH = r"[0-9]{1,6}(\.[0-9]{1,20}|/[1-9][0-9]{0,15})?"


def _resource_name(value: str) -> str:
    if not re.fullmatch(r"[-a-z0-9.*]{1,253}/[-A-Za-z0-9_.*]{1,253}", value):
        raise ValueError(f"{value!r} is not the name of a resource, such as example.com/npu")
    return value


def _worth(value: Any) -> float:
    text = f"{value:.20f}" if isinstance(value, float) else str(value).replace(" ", "")
    if not re.fullmatch(_WORTH, text):
        raise ValueError("should be what one unit is worth in accelerators, such as 1, 0.5 or 1/7")
    return float(Fraction(text))


Worth = Annotated[
    float,
    BeforeValidator(_worth),
    WithJsonSchema(
        {"anyOf": [{"type": "number", "minimum": 0}, {"type": "string", "pattern": f"^{_WORTH}$"}]}
    ),
]


class AcceleratorsSpec(Model):
    resources: dict[Annotated[str, AfterValidator(_resource_name)], Worth] = Field(min_length=1)
    """What one unit of each resource is worth, such as 1, 0.5 or 1/7. 0 is no accelerator.
    A name may have `*` for any text."""


class Accelerators(Resource):
    """Resources to count as accelerators, beside or in place of those that are built in."""

    kind: Literal["Accelerators"]
    spec: AcceleratorsSpec
