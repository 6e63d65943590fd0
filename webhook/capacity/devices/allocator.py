"""Allocates a node's devices as kube-scheduler does: the first that will do, pod after pod.

A set of devices is an int, with a bit for each.
"""

from functools import lru_cache
from typing import NamedTuple

from webhook.workloads.shape import NO_LIMIT

_MOST_STEPS = 5_000  # of one search. A claim that needs more is taken not to fit.


class Option(NamedTuple):
    """One way to meet one request, on one model of node."""

    devices: int  # that match
    wanted: int  # or 0 for all of them
    admin_access: bool
    constraints: tuple[int, ...]  # that bind it


class Search(NamedTuple):
    """All the claims of one pod, on one model of node."""

    requests: tuple[tuple[Option, ...], ...]
    constraints: tuple[tuple[int, ...], ...]  # each as the sets of devices that agree

    @property
    def devices(self) -> int:
        """That it might take."""
        found = 0
        for options in self.requests:
            for option in options:
                found |= 0 if option.admin_access else option.devices
        return found


@lru_cache(maxsize=16_384)
def pods_that_fit(search: Search, taken: int) -> int:
    pods = 0
    while (more := allocate(search, taken)) is not None:
        if not more:
            return NO_LIMIT
        pods, taken = pods + 1, taken | more
    return pods


@lru_cache(maxsize=16_384)
def allocate(search: Search, taken: int) -> int | None:
    """The devices that one pod gets, or None if it doesn't fit."""
    return _Allocation(search, taken).extend(0, {}, {})


_Given = dict[int, int]  # each device that the pod has so far, with those that could stand in


class _Allocation:
    def __init__(self, search: Search, taken: int) -> None:
        self._search, self._taken = search, taken
        self._steps = 0
        self._failed: set[tuple[int, int, frozenset[tuple[int, int]]]] = set()
        self._last_bound = {
            constraint: number
            for number, options in enumerate(search.requests)
            for option in options
            for constraint in option.constraints
        }

    def extend(self, request: int, given: _Given, agreed: dict[int, int]) -> int | None:
        if request == len(self._search.requests):
            return sum(given)
        # Requests that are alike would else be tried in every order.
        still_open = (each for each in agreed.items() if self._last_bound[each[0]] >= request)
        state = request, sum(given), frozenset(still_open)
        if state in self._failed:
            return None
        for option in self._search.requests[request]:
            if (found := self._try(request, option, given, agreed)) is not None:
                return found
        self._failed.add(state)
        return None

    def _try(
        self, request: int, option: Option, given: _Given, agreed: dict[int, int]
    ) -> int | None:
        self._steps += 1
        allowed, wanted = option.devices, option.wanted or option.devices.bit_count()
        for constraint in option.constraints:
            allowed &= agreed.get(constraint, -1)
        allowed &= -1 if option.admin_access else ~self._taken
        if not wanted or allowed.bit_count() < wanted or self._steps > _MOST_STEPS:
            return None
        for constraint in (each for each in option.constraints if each not in agreed):
            groups = (group for group in self._search.constraints[constraint] if group & allowed)
            for group in sorted(groups, key=lambda group: _lowest(group & allowed)):
                found = self._try(request, option, given, agreed | {constraint: group})
                if found is not None:
                    return found
            return None
        given = dict(given)
        for _ in range(0 if option.admin_access else wanted):
            if not _give(given, allowed, set()):
                return None
        return self.extend(request + 1, given, agreed)


def _give(given: _Given, allowed: int, tried: set[int]) -> bool:
    """One more of `allowed`, for which an earlier request may have to take another."""
    if free := allowed & ~sum(given):
        given[_lowest(free)] = allowed
        return True
    for device in [each for each in given if each & allowed and given[each] != allowed]:
        if device not in tried:
            tried.add(device)
            if _give(given, given[device], tried):
                given[device] = allowed
                return True
    return False


def _lowest(devices: int) -> int:
    return devices & -devices
