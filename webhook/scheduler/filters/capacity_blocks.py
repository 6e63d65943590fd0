"""A gang is kept off the nodes that will be taken away before its time limit ends."""

import math
from collections.abc import Iterator

import numpy as np

from webhook.capacity.arrays import Counts
from webhook.scheduler.gang.info import GangInfo
from webhook.scheduler.status import timestamp
from webhook.workloads.shape import NO_LIMIT


def capacity_blocks(gang: GangInfo, now: float) -> Iterator[tuple[str, Counts]]:
    """One that runs already is better off whole until then, so its new pods may go there."""
    if not gang.spec.time_limit or gang.placed:
        return
    drains_at = gang.cache.capacity_blocks.drains_at(gang.cache.fleet.table)
    if drains_at is not None and (too_soon := drains_at < now + gang.spec.time_limit).any():
        latest = timestamp(drains_at.max(where=too_soon, initial=-math.inf))
        cause = (
            f"a Capacity Block that drains by {latest:%Y-%m-%d %H:%M} UTC, within its time limit,"
        )
        yield cause, np.where(too_soon, 0, NO_LIMIT)
