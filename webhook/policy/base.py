"""What every kind of policy file has in common."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    WithJsonSchema,
    model_validator,
)
from pydantic.alias_generators import to_camel

from webhook.policy.durations import PATTERN, parse_duration
from webhook.workloads.selectors import Requirement, Selector, equalities

API_VERSION = "closeranks.dev/v1alpha1"

_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_PREFIX = r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?"


def _seconds(value: Any) -> float:
    try:
        return parse_duration(str(value))
    except ValueError as cause:
        raise ValueError(f"should be a duration such as 30s, 10m or 1h30m: {cause}") from None


def _moment(value: Any) -> datetime:
    try:
        moment = datetime.fromisoformat(value)
    except (TypeError, ValueError):
        raise ValueError("should be a date such as 2027-03-31, or 2027-03-31T12:00:00Z") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _label_key(value: str) -> str:
    if not re.fullmatch(f"({_PREFIX}/)?{_NAME}", value):
        raise ValueError(f"{value!r} is not a valid label key")
    return value


def _label_value(value: str) -> str:
    if value and not re.fullmatch(_NAME, value):
        raise ValueError(f"{value!r} is not a valid label value")
    return value


Duration = Annotated[
    float,
    BeforeValidator(_seconds),
    WithJsonSchema({"anyOf": [{"type": "string", "pattern": f"^(0|{PATTERN})$"}, {"const": 0}]}),
]
Moment = Annotated[datetime, BeforeValidator(_moment, json_schema_input_type=str)]
LabelKey = Annotated[str, AfterValidator(_label_key)]
LabelValue = Annotated[str, AfterValidator(_label_value)]


class Model(BaseModel):
    """Fields are camelCase in files, and an unknown one is an error.

    The docstring under a field is its help in editors: see schema.py.
    """

    model_config = ConfigDict(
        alias_generator=to_camel,
        extra="forbid",
        frozen=True,
        defer_build=True,  # a command pays only for the kinds that it reads
    )


class Metadata(Model):
    name: str = Field(pattern=f"^{_PREFIX}$")
    """Unique within its kind. It replaces a default of the same kind and name."""
    labels: dict[str, str] = {}
    """For your own tools."""
    annotations: dict[str, str] = {}
    """For your own tools."""


class Resource(Model):
    api_version: Literal["closeranks.dev/v1alpha1"]
    metadata: Metadata

    @property
    def name(self) -> str:
        return self.metadata.name


class LabelExpression(Model):
    key: LabelKey
    """The label's key."""
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    """As in any Kubernetes label selector."""
    values: tuple[LabelValue, ...] = ()
    """For `In` and `NotIn`."""

    @model_validator(mode="after")
    def _values_suit_the_operator(self) -> Self:
        if bool(self.values) != (self.operator in ("In", "NotIn")):
            raise ValueError(f"{self.operator} {'takes no' if self.values else 'needs'} values")
        return self


class LabelSelector(Model):
    match_labels: dict[LabelKey, LabelValue] = {}
    """Labels that must all be there."""
    match_expressions: tuple[LabelExpression, ...] = ()
    """Requirements that must all hold."""

    def selector(self) -> Selector:
        expressions = (Requirement(e.key, e.operator, e.values) for e in self.match_expressions)
        return (*equalities(self.match_labels), *expressions)
