"""Searching with as few of the nodes to avoid as will do."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from webhook.capacity.arrays import Ids
from webhook.capacity.avoidance import Preferences
from webhook.fit.request import TopologyRequest
from webhook.fit.snapshot import Snapshot

T = TypeVar("T")


def avoiding(
    snapshot: Snapshot,
    request: TopologyRequest,
    avoided: Ids,
    search: Callable[[Snapshot], T | None],
) -> T | None:
    """What `search` finds with the fewest of `avoided` let in, from its start.

    It finds something whenever it would with all nodes.
    """
    # Most searches find nothing, and the index has the answer for all nodes at hand.
    best = search(snapshot)
    if best is None or not len(avoided):
        return best
    avoided = avoided[np.any([snapshot.by_node(s, avoided) for s, _ in request.pod_sets], axis=0)]
    too_few, enough = -1, len(avoided)
    while enough - too_few > 1:
        let_in = 0 if too_few < 0 else (too_few + enough) // 2
        if (found := search(apart_from(snapshot, avoided[let_in:]))) is None:
            too_few = let_in
        else:
            best, enough = found, let_in
    return best


def preferring(
    snapshot: Snapshot,
    request: TopologyRequest,
    avoided: Ids,
    preferences: Preferences,
    search: Callable[[Snapshot], T | None],
    depth: Callable[[T], int],
) -> T | None:
    """As `avoiding`, and then by `preferences` among the results whose domain is as narrow."""
    found = avoiding(snapshot, request, avoided, search)
    if found is None or not preferences:
        return found
    least, snapshot = depth(found), apart_from(snapshot, avoided)

    def as_narrow(room: Snapshot) -> T | None:
        other = search(room)
        return other if other is not None and depth(other) >= least else None

    first = np.zeros(len(snapshot.usable), bool)
    first[preferences.first] = True
    best = as_narrow(snapshot.only(first)) if first.any() else None
    return best or avoiding(snapshot, request, preferences.last, as_narrow) or found


def apart_from(snapshot: Snapshot, slots: Ids) -> Snapshot:
    others = np.ones(len(snapshot.usable), bool)
    others[slots] = False
    return snapshot.only(others)
