"""The Share kind."""

import math
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from fractions import Fraction
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, GetPydanticSchema, WithJsonSchema, field_validator, model_validator
from pydantic_core import core_schema

from webhook.policy.base import Model, Resource
from webhook.policy.match import Match

NO_SHARE = ""  # as the name of a share. All such work is one team, which owns nothing.

_COUNT = r"[0-9]{1,9}"
_PERCENTAGE = r"[0-9]{1,3}(\.[0-9]{1,6})? ?%"


class Amount(NamedTuple):
    """A number of accelerators, or a percentage of those that there are."""

    value: Fraction
    is_percentage: bool = False

    def of(self, accelerators: int) -> int:
        return int(self.value * accelerators / 100 if self.is_percentage else self.value)


def _amount(value: Any) -> Amount:
    text = str(value).strip()
    if re.fullmatch(_COUNT, text):
        return Amount(Fraction(text))
    if not re.fullmatch(_PERCENTAGE, text):
        raise ValueError('should be a whole number such as 64, or a percentage such as "50%"')
    if (percentage := Fraction(text.rstrip(" %"))) > 100:
        raise ValueError("should be at most 100%")
    return Amount(percentage, is_percentage=True)


_Amount = Annotated[
    Amount,
    GetPydanticSchema(lambda *_: core_schema.no_info_plain_validator_function(_amount)),
    WithJsonSchema(
        {
            "anyOf": [
                {"type": "integer", "minimum": 0},
                {"type": "string", "pattern": f"^({_COUNT}|{_PERCENTAGE})$"},
            ]
        }
    ),
]


class Allotment(NamedTuple):
    """What a share comes to on some of a fleet's hardware."""

    share: str
    instance_types: tuple[str, ...]
    owned: int = 0
    limit: float = math.inf
    weight: float = 1


class ShareSpec(Model):
    match: Match
    """The team's workloads. `when` can't be used here."""
    accelerators: _Amount
    """What the team owns: a count, or a percentage of each instance type, such as "50%"."""
    limit: _Amount | None = None
    """The most that it may use, with what it borrows. Beside a percentage, it holds for each
    instance type. The default is no limit."""
    weight: float = Field(default=1, gt=0, le=1e6, strict=True)
    """Its part of the idle accelerators, beside the other teams that want to borrow."""
    instance_types: tuple[Annotated[str, Field(min_length=1)], ...] = ()
    """The hardware that it is about: names, or patterns such as `p5*`. The default is all."""

    @field_validator("match")
    @classmethod
    def _has_no_expression(cls, match: Match) -> Match:
        if match.when:
            raise ValueError(
                "a Share can't have `when`, since it also counts work that is already running: "
                "match by namespace, kind, name or label"
            )
        return match

    @model_validator(mode="after")
    def _limit_is_not_below_what_it_owns(self) -> Self:
        limit, owned = self.limit, self.accelerators
        if limit and limit.is_percentage == owned.is_percentage and limit.value < owned.value:
            raise ValueError("`limit` is below `accelerators`, though it includes them")
        return self


class Share(Resource):
    """The accelerators that a team owns, lends while they are idle, and gets back."""

    kind: Literal["Share"]
    spec: ShareSpec

    def covers(self, instance_type: str) -> bool:
        patterns = self.spec.instance_types
        return not patterns or any(fnmatchcase(instance_type, each) for each in patterns)

    def allotments(self, fleet: Mapping[str, int]) -> list[Allotment]:
        """Given the accelerators of each instance type. A count is one allotment over all the
        types that it covers, and a percentage is one for each."""
        spec, types, found = self.spec, tuple(filter(self.covers, fleet)), []
        for group in [(name,) for name in types] if spec.accelerators.is_percentage else [types]:
            total = sum(fleet[name] for name in group)
            limit = math.inf if spec.limit is None else spec.limit.of(total)
            owned = int(min(spec.accelerators.of(total), limit))
            found.append(Allotment(self.name, group, owned, limit, spec.weight))
        return found


class Attribution(NamedTuple):
    """Whose a pod is."""

    shares: tuple[Share, ...] = ()  # that match its workload, for one hardware or another
    submitter: str = ""
    is_final: bool = True  # false while the watches have yet to show its workload

    def share_on(self, instance_type: str) -> Share | None:
        return next((share for share in self.shares if share.covers(instance_type)), None)
