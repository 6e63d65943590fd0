"""The MaintenanceWindow kind."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ValidationInfo,
    field_validator,
    model_validator,
)

from webhook.capacity.windows import DAY, Schedule, Users, Window
from webhook.policy.base import Duration, LabelSelector, Model, Resource
from webhook.policy.files import suggestion

_LONGEST_SECONDS = 3660 * DAY


def _start(value: Any) -> datetime:
    try:
        moment = datetime.fromisoformat(value.strip().upper())
    except (AttributeError, ValueError):
        raise ValueError("should be a time such as 2027-03-30T06:00:00Z") from None
    if not 1970 <= moment.year < 9000:
        raise ValueError("should be in a year from 1970 to 8999")
    return moment


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        hint = suggestion(name, available_timezones()) or ", such as Europe/Berlin"
        raise ValueError(f"{name!r} is not a time zone{hint}") from None
    return name


def _bounded(seconds: float) -> float:
    if seconds > _LONGEST_SECONDS:
        raise ValueError("may be ten years at most")
    return seconds


Span = Annotated[Duration, AfterValidator(_bounded)]


class UsableBy(Model):
    """Every field that is given must match."""

    namespaces: tuple[str, ...] = ()
    """Names, or patterns such as `team-*`."""
    namespace_selector: LabelSelector = LabelSelector()
    """On the namespace's labels."""
    pod_selector: LabelSelector = LabelSelector()
    """On the pods' labels."""

    @model_validator(mode="after")
    def _names_somebody(self) -> Self:
        if not any(self.users()):
            raise ValueError("needs namespaces, a namespaceSelector or a podSelector")
        return self

    def users(self) -> Users:
        selectors = self.namespace_selector.selector(), self.pod_selector.selector()
        return Users(self.namespaces, *selectors)


class WindowSpec(Model):
    node_selector: LabelSelector
    """The nodes that are taken away. `{}` is all of them."""
    start: Annotated[datetime, BeforeValidator(_start, json_schema_input_type=str)]
    """Such as 2027-03-30T06:00:00Z. A time with no offset is in `timeZone`."""
    duration: Span
    """Such as 4h."""
    time_zone: Annotated[str, AfterValidator(_zone)] = ""
    """Such as Europe/Berlin. A window that repeats follows its clocks. The default is the offset
    of `start`, or UTC."""
    lead_time: Span = 0
    """For so long before it, work with no time limit doesn't start on these nodes."""
    repeat_every: Span = 0
    """Whole days, such as 7d. Without it, the window opens once."""
    drain: bool = False
    """Stop what still runs on these nodes when the window opens."""
    usable_by: UsableBy | None = None
    """Who may still use these nodes, which makes the window a booking."""

    @field_validator("duration")
    @classmethod
    def _lasts(cls, seconds: float) -> float:
        if not seconds:
            raise ValueError("should be longer than 0")
        return seconds

    @field_validator("repeat_every")
    @classmethod
    def _leaves_a_gap(cls, seconds: float, info: ValidationInfo) -> float:
        if seconds % DAY:
            raise ValueError("should be whole days, such as 7d")
        if 0 < seconds <= info.data.get("duration", 0) + info.data.get("lead_time", 0):
            raise ValueError("should be longer than duration and leadTime together")
        return seconds


class MaintenanceWindow(Resource):
    """A time at which some nodes are taken away, or are kept for some users."""

    kind: Literal["MaintenanceWindow"]
    spec: WindowSpec

    def window(self) -> Window:
        spec, start = self.spec, self.spec.start
        if start.tzinfo is None:
            start = start.replace(tzinfo=ZoneInfo(spec.time_zone or "UTC"))
        elif spec.time_zone:
            start = start.astimezone(ZoneInfo(spec.time_zone))
        return Window(
            self.kind,
            self.name,
            spec.node_selector.selector(),
            Schedule(start, spec.duration, int(spec.repeat_every // DAY)),
            spec.lead_time,
            spec.drain,
            spec.usable_by.users() if spec.usable_by else None,
        )
