"""The nodes that a workload takes only if no others will do, in the order in which it takes them.

It is only a preference: no node is closed to anyone. To add a cause, give it a place in `avoided`,
or in `preferences` if it is not worth a broader domain.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from webhook.capacity.arrays import Floats, Ids
from webhook.capacity.fleet import Fleet
from webhook.capacity.windows import DAY, Work

_SHORT_SECONDS = 4 * 3600.0  # work that loses little if its node fails
_NONE: Ids = np.zeros(0, np.intp)


class Preferences(NamedTuple):
    """Slots."""

    first: Ids = _NONE
    last: Ids = _NONE  # the least bad first

    def __bool__(self) -> bool:
        return bool(len(self.first) or len(self.last))


def avoided(fleet: Fleet, namespace: str, names: Iterable[str], now: float) -> Ids:
    """Their slots, the least bad first. `names` are the workload's, as in `workload_names`."""
    table, failures = fleet.table, fleet.failures
    failing = failures.failed_on(namespace, names, now) + failures.rejecting(now)
    slots = [
        *table.open_to_tolerations,
        *[table.slots[node] for node in failing if node in table.slots],
        *fleet.health.slots.tolist(),
    ]
    return in_order(slots) if slots else _NONE


def has_preferences(fleet: Fleet) -> bool:
    """If not, nobody needs to be described as `Work`."""
    return bool(fleet.windows or fleet.probation.seconds)


def preferences(fleet: Fleet, work: Work, now: float) -> Preferences:
    """Work takes the nodes that are booked for it, and leaves those that a window may cut it off
    on. Gangs leave the nodes on probation, and short pods take them."""
    on_probation = fleet.probation.slots(now)
    first = [on_probation if work.pods == 1 and 0 < work.limit <= _SHORT_SECONDS else _NONE]
    ending = [_NONE]
    starts: list[Floats] = [np.zeros(0)]
    for each in fleet.windows.upcoming(now):
        if each.window.admits(work):
            first.append(each.begun_by(now).slots)
        else:
            soon = each.begun_by(now + (work.limit or max(each.window.lead_seconds, DAY)))
            ending.append(soon.slots)
            starts.append(soon.starts)
    slots, liked = np.concatenate(ending), np.concatenate(first)
    latest_first = slots[np.lexsort((slots, np.concatenate(starts)))[::-1]]
    last = in_order(on_probation if work.pods > 1 else _NONE, latest_first)
    return Preferences(np.setdiff1d(liked, last) if len(liked) else _NONE, last)


def in_order(*causes: Ids | list[int]) -> Ids:
    """A node with several causes stands at its worst."""
    slots: Ids = np.concatenate([np.asarray(each, np.intp) for each in causes])
    places, worst = np.arange(len(slots)), np.zeros(slots.max(initial=0) + 1, np.intp)
    np.maximum.at(worst, slots, places)
    return slots.compress(worst[slots] == places)
