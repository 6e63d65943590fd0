"""The NodeHealth kind."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, WithJsonSchema

from webhook.capacity.health import Sign
from webhook.policy.base import Duration, LabelKey, Model, Resource


def _status(value: Any) -> str:
    """YAML reads an unquoted True as a boolean."""
    return str(value).capitalize()


Status = Annotated[
    Literal["True", "False", "Unknown"],
    BeforeValidator(_status),
    WithJsonSchema({"enum": ["True", "False", "Unknown", True, False]}),
]


class BadCondition(Model):
    type: str = Field(min_length=1)
    """The condition's type. It may have `*` for any text."""
    status: Status
    """The status that means unwell."""


class BadLabel(Model):
    key: LabelKey
    """The label's key."""
    values: tuple[str, ...] = Field(("*",), min_length=1)
    """The values that mean unwell. Each may have `*` for any text."""


class HealthSpec(Model):
    conditions: tuple[BadCondition, ...] = ()
    """A node that has any of these is unwell."""
    labels: tuple[BadLabel, ...] = ()
    """A node that has any of these is unwell."""
    probation: Duration = 0
    """For how long a node that has come back, or on which gangs fail first, is the last choice
    for gangs. The longest of any NodeHealth counts. 0 is off."""


class NodeHealth(Resource):
    """The conditions and labels that mean a node is unwell."""

    kind: Literal["NodeHealth"]
    spec: HealthSpec

    def signs(self) -> list[Sign]:
        return [
            *(Sign(False, each.type, (each.status,)) for each in self.spec.conditions),
            *(Sign(True, each.key, each.values) for each in self.spec.labels),
        ]
