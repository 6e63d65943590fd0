"""Keeps Python's garbage collector from holding up reviews.

A full collection walks the whole index and queue, which takes tens of milliseconds and finds next
to nothing. So the oldest generation is frozen whenever it has grown large, and is looked at again
only once memory has grown by a quarter.
"""

import gc
import sys

_GROWTH = 1.25
# Freezing sooner would keep the cycles of the reviews that happen to be under way.
_MOST_UNFROZEN = 20_000


def freeze_survivors() -> None:
    gc.enable()
    gc.collect()
    gc.freeze()
    limit, is_thawed = _GROWTH * sys.getallocatedblocks(), False

    def after(phase: str, info: dict[str, int]) -> None:
        nonlocal limit, is_thawed
        if phase != "stop" or info["generation"] == 0:
            return
        if info["generation"] == 2 and is_thawed:
            limit, is_thawed = _GROWTH * sys.getallocatedblocks(), False
        if sys.getallocatedblocks() >= limit:
            gc.unfreeze()
            is_thawed = True
        elif is_thawed or len(gc.get_objects(generation=2)) > _MOST_UNFROZEN:
            gc.freeze()  # once thawed, even listing the objects would take as long
            is_thawed = False

    gc.callbacks[:] = [after]
