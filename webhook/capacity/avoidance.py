"""The nodes that a workload takes only if no others will do, in the order in which it takes them.

It is only a preference: no node is closed to anyone. To add a cause, give it a place in `avoided`.
"""

from collections.abc import Iterable

import numpy as np

from webhook.capacity.arrays import Ids
from webhook.capacity.fleet import Fleet


def avoided(fleet: Fleet, namespace: str, names: Iterable[str], now: float) -> Ids:
    """Their slots, the least bad first. `names` are the workload's, as in `workload_names`."""
    table, failures = fleet.table, fleet.failures

    def slots(nodes: list[str]) -> list[int]:
        return [table.slots[node] for node in nodes if node in table.slots]

    in_order = [
        *np.flatnonzero(table.cordoned & table.usable_despite_cordon).tolist(),  # if tolerated
        *slots(failures.failed_on(namespace, names, now)),
        *slots(failures.rejecting(now)),
    ]
    # A node with several causes stands at its worst.
    return np.array(list(dict.fromkeys(reversed(in_order)))[::-1], np.intp)
