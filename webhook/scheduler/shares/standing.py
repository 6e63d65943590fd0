"""Where a waiting gang stands with its share."""

from enum import IntEnum
from typing import NamedTuple

from webhook.policy.shares import Allotment


class Tier(IntEnum):
    """The lowest comes first in the queue."""

    WITHIN = 0  # it would be within what its team owns
    BORROWING = 1
    OVER_LIMIT = 2


class Demand(NamedTuple):
    """Gangs that agree in this have the same standing."""

    namespace: str
    shares: tuple[str, ...]
    submitter: str
    accelerators: int


class Position(NamedTuple):
    """On one allotment."""

    tier: Tier
    team: tuple[float, float]  # these two are lower for who has used less
    person: float
    allotment: Allotment
    used: int  # by its team, apart from it


def position(
    allotment: Allotment, needed: int, used: int, used_lately: float, person: float
) -> Position:
    """Owners go by the part of their share that they use. Borrowers go by what they borrow and
    have borrowed lately, over their weight."""
    owned, weight = allotment.owned, allotment.weight
    if needed and used + needed <= owned:
        tier, rank = Tier.WITHIN, used / owned
    else:
        tier = Tier.OVER_LIMIT if needed and used + needed > allotment.limit else Tier.BORROWING
        rank = (max(used - owned, 0) + max(used_lately - owned, 0)) / weight
    return Position(tier, (rank, used_lately / weight), person, allotment, used)
