"""Keeps Python's garbage collector from holding up reviews.

A full collection walks the whole index and queue, which takes tens of milliseconds and finds next
to nothing. So what outlives two collections is frozen, and is looked at again only once memory has
grown by a quarter.
"""

import gc
import sys

_GROWTH = 1.25


def freeze_survivors() -> None:
    gc.collect()
    gc.freeze()
    limit = _GROWTH * sys.getallocatedblocks()

    def after(phase: str, info: dict[str, int]) -> None:
        nonlocal limit
        if phase != "stop" or info["generation"] == 0:
            return
        if info["generation"] == 2:
            limit = _GROWTH * sys.getallocatedblocks()
        if sys.getallocatedblocks() < limit:
            gc.freeze()
        else:
            gc.unfreeze()

    gc.callbacks[:] = [after]
