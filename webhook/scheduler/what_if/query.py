"""What a FitQuery holds. A tenant writes its spec, so every field has a bound."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

import msgspec

MOST_PODS = 4096
MOST_ITEMS = 64

_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
_Text = Annotated[str, msgspec.Meta(max_length=512)]
_Texts = Annotated[tuple[_Text, ...], msgspec.Meta(max_length=MOST_ITEMS)]


class Spec(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, rename="camel"):
    gpus: _Count = 0
    gpus_per_pod: _Count = 0
    time_limit_seconds: _Count = 0
    level: _Text = ""
    instance_type: _Text = ""
    tolerations: _Texts = ()
    labels: Annotated[dict[_Text, _Text], msgspec.Meta(max_length=MOST_ITEMS)] = {}
    priority: Annotated[int, msgspec.Meta(ge=-(2**31), lt=2**31)] = 0
    priority_class_name: _Text = ""
    preemption_policy: _Text = "PreemptLowerPriority"
    user: _Text = ""
    groups: _Texts = ()


class Reason(StrEnum):
    FREE = "Free"
    BACKFILL = "Backfill"
    MOVE = "Move"
    RECLAIM = "Reclaim"
    PREEMPTION = "Preemption"
    NO_ROOM = "NoRoom"
    KEPT_ROOM = "KeptRoom"
    QUOTA = "Quota"
    SHARE_LIMIT = "ShareLimit"
    NEVER_FITS = "NeverFits"
    DENIED = "Denied"


class Answer(msgspec.Struct, kw_only=True, rename="camel"):
    """For one size. It names no workload, namespace or share."""

    gpus: int
    pods: int
    gpus_per_pod: int
    starts_now: bool = False
    expected_start: datetime | None = None
    position: int | None = None
    time_limit_seconds: int | None = None
    longest_limit_seconds: int | None = None
    reason: Reason
    message: str


class FitQueryStatus(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, rename="camel"):
    sizes: tuple[Answer, ...] = ()
    largest_now: int = 0
    error: str = ""
