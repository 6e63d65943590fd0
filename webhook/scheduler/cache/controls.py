"""What a Control holds. Its spec and status are a stored format: fields may only be added."""

from enum import StrEnum
from typing import NamedTuple

import msgspec

from webhook.scheduler.status import WorkloadReference


class Action(StrEnum):
    HOLD = "Hold"
    RESUME = "Resume"  # only tells the owner: a hold ends when its Control is deleted
    TOP = "Top"
    REQUEUE = "Requeue"


class Spec(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    workload: WorkloadReference
    action: Action
    user: str
    administrator: bool = False
    reason: str = ""


class ControlStatus(msgspec.Struct, frozen=True):
    accepted: bool
    message: str


class Control(NamedTuple):
    namespace: str
    name: str
    created: float
    spec: Spec
    status: ControlStatus | None = None

    @property
    def author(self) -> str:
        return f"the administrator {self.spec.user}" if self.spec.administrator else self.spec.user

    @property
    def why(self) -> str:
        """To go at the end of a sentence."""
        reason = " ".join(self.spec.reason.split()).rstrip(".")
        return f": {reason}" if reason else ""
