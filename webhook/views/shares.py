"""What each share has now, and what it has held."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from webhook.scheduler.shares.usage import ShareUsage
from webhook.views.series import Span

PAST_SECONDS = 7 * 86_400


class Shares(NamedTuple):
    now: float
    usage: Sequence[ShareUsage]
    held: Mapping[str, Sequence[Span]]  # accelerators by share, in the last PAST_SECONDS
    notes: Sequence[str] = ()
