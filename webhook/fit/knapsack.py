"""Gaining at least so much at the least cost, from items that are taken whole."""

import numpy as np

from webhook.capacity.arrays import Counts, Floats, Ids

_SOLVED_EXACTLY = 64  # of a larger need, all but so much goes to the best prices


def sums_before(values: Counts | Floats, runs: Ids) -> Floats:
    """For each value, the sum of those before it in its run. `runs` is sorted."""
    before = np.cumsum(values, dtype=float) - values
    return np.asarray(before - before[runs.searchsorted(runs)])


def lower_bounds(sacks: Ids, gains: Counts, costs: Floats, needs: Counts) -> Floats:
    """For each sack, what its need would cost if its items could be taken in part."""
    useful = np.clip(needs[sacks], 1, gains)
    prices = costs / useful
    order = np.lexsort((prices, sacks))
    sacks, useful = sacks[order], useful[order]
    taken = np.clip(needs[sacks] - sums_before(useful, sacks), 0, useful)
    return np.bincount(sacks, taken * prices[order], len(needs)).astype(float)


def cheapest_cover(gains: Counts, costs: Floats, need: int) -> list[int]:
    """The items to take. Together, all of them must meet the need."""
    chosen: list[int] = []
    by_gain: dict[int, list[int]] = {}
    for item in np.argsort(costs / gains, kind="stable").tolist() if need > 0 else ():
        if not by_gain and need - gains.item(item) >= _SOLVED_EXACTLY:
            chosen.append(item)
            need -= gains.item(item)
            continue
        alike = by_gain.setdefault(gains.item(item), [])
        if len(alike) * gains.item(item) < need:  # any more of its kind would be of no use
            alike.append(item)
    if len(by_gain) <= 1:
        return chosen + next(iter(by_gain.values()), [])

    # least[n] is the cost of gaining n or more, from the items so far.
    least, amounts = np.append(0, np.full(need, np.inf)), np.arange(need + 1)
    steps = []
    for gain, items in by_gain.items():
        rest = np.maximum(amounts - gain, 0)
        for item in items:
            taking = least[rest] + costs[item]
            steps.append((item, gain, taking < least))
            least = np.minimum(least, taking)
    for item, gain, is_taken in reversed(steps):
        if need > 0 and is_taken[need]:
            chosen.append(item)
            need -= gain
    return chosen
