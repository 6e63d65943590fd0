"""The pods whose leaving would let a request fit, at the least cost.

Preempting, keeping room and `explain` all ask this, and differ in what a pod costs. The exact
answer is a set cover. So each domain gets a lower bound, a knapsack picks the nodes in the most
promising ones, and every pod that can stay after all is then reprieved.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from webhook.capacity.arrays import Counts, Floats, Ids, Mask
from webhook.capacity.layout import Domain
from webhook.capacity.usage import Usage
from webhook.fit.assignment import Assignment
from webhook.fit.knapsack import cheapest_cover, lower_bounds, sums_before
from webhook.fit.packing import pack
from webhook.fit.request import TopologyRequest
from webhook.fit.search import pools_for
from webhook.fit.snapshot import Snapshot
from webhook.workloads.ports import clashing
from webhook.workloads.shape import PodShape

_MOST_DOMAINS = 4  # that are worked out in full
_RETRIES = 2  # each without the costliest group of the last answer


class Candidates(NamedTuple):
    """Pods that may leave. Those of one group leave together."""

    usage: Usage
    groups: Ids  # by pod
    costs: Floats  # by group


class Vacancy(NamedTuple):
    assignment: Assignment
    groups: list[int]  # that must leave
    cost: float


def cheapest_vacancy(
    snapshot: Snapshot,
    request: TopologyRequest,
    candidates: Candidates,
    bounds: Sequence[Domain] | None = None,
) -> Vacancy | None:
    """At the narrowest level that has one, or else in the first of `bounds` that has one."""
    usage, groups, costs = candidates
    best = found = _vacancy(snapshot, request, candidates, bounds)
    # A group is charged in full on each node that it shares, so a cheaper set may have been missed.
    for _ in range(_RETRIES if best and np.bincount(groups).max(initial=0) > 1 else 0):
        if not (best and found and found.groups):
            break
        others = groups != max(found.groups, key=costs.item)
        usage, groups = usage.among(others), groups[others]
        found = _vacancy(snapshot, request, Candidates(usage, groups, costs), bounds)
        is_as_narrow = found and found.assignment.domain.depth >= best.assignment.domain.depth
        best = found if found and is_as_narrow and found.cost < best.cost else best
    return best


def _vacancy(
    snapshot: Snapshot,
    request: TopologyRequest,
    candidates: Candidates,
    bounds: Sequence[Domain] | None,
) -> Vacancy | None:
    emptied = snapshot.freeing(candidates.usage)
    search = None
    for numbers, domain_of in _tiers(emptied, request, bounds):
        search = search or _Search(snapshot, emptied, request, candidates)
        if found := search.among(numbers, domain_of):
            return found
    return None


def _tiers(
    emptied: Snapshot, request: TopologyRequest, bounds: Sequence[Domain] | None
) -> Iterator[tuple[Ids, Callable[[int], Domain]]]:
    """Domains that compete: the number of each node's, or -1, and the domain of each number."""
    nodes = len(emptied.usable)
    if bounds is not None:
        shape, pods = request.pod_sets[0]
        for number, domain in enumerate(bounds):
            if emptied.by_node(shape, domain.slots).sum() >= pods:
                numbers = np.full(nodes, -1)
                numbers[domain.slots] = number
                yield numbers, bounds.__getitem__
        return
    layout = pools_for(emptied.fleet, request)[0]
    holds = np.all([emptied.by_cell(s, layout) >= pods for s, pods in request.pod_sets], axis=0)
    for tier in layout.tiers(request.span):
        if len(cells := tier[holds[tier]]):
            numbers = np.full(layout.size + 1, -1)
            numbers[cells] = cells
            yield numbers[layout.cells_of].max(axis=1), layout.domain


class _Search:
    """It counts the pods that are hardest to fit, and leaves the others to `pack`."""

    def __init__(
        self, room: Snapshot, emptied: Snapshot, request: TopologyRequest, candidates: Candidates
    ) -> None:
        self._room, self._emptied, self._request = room, emptied, request
        self._candidates = candidates
        self._shape, self._pods = shape, pods = request.pod_sets[0]
        self._fits = np.minimum(room.by_node(shape), pods)
        self._gains = np.minimum(emptied.by_node(shape), pods) - self._fits

        # Nodes whose costliest pods are of one group are cleared together, for its one cost.
        usage, groups, costs = candidates
        nodes, leaving = len(self._fits), self._in_the_way()
        leaving = leaving[np.argsort(costs[groups[leaving]], kind="stable")]
        slots, groups = usage.slots[leaving], groups[leaving]
        self._sets = len(costs) + np.arange(nodes)
        self._sets[slots] = groups
        self._set_costs = np.append(costs, np.zeros(nodes))[self._sets]
        others = costs[groups] * (groups != self._sets[slots])
        self._node_costs = np.bincount(slots, others, nodes)

    def among(self, numbers: Ids, domain_of: Callable[[int], Domain]) -> Vacancy | None:
        inside = np.flatnonzero(numbers >= 0)
        lacking = self._pods - np.bincount(numbers[inside], self._fits[inside]).astype(int)
        slots = inside[self._gains[inside] > 0]
        names = self._sets[slots] * len(lacking) + numbers[slots]
        _, firsts, set_of = np.unique(names, return_index=True, return_inverse=True)
        homes = numbers[slots[firsts]]
        gains = np.bincount(set_of, self._gains[slots]).astype(int)
        costs = np.bincount(set_of, self._node_costs[slots]) + self._set_costs[slots[firsts]]
        least = lower_bounds(homes, gains, costs, lacking)

        best, present = None, np.flatnonzero(np.bincount(numbers[inside]))
        for tried, number in enumerate(present[np.argsort(least[present], kind="stable")].tolist()):
            if best and (best.cost <= least[number] * (1 + 1e-12) or tried >= _MOST_DOMAINS):
                break
            own, chosen = np.flatnonzero(homes == number), np.zeros(len(homes), bool)
            chosen[own[cheapest_cover(gains[own], costs[own], lacking.item(number))]] = True
            found = self._clear(domain_of(number), slots[chosen[set_of]], lacking.item(number))
            best = found if found and (best is None or found.cost < best.cost) else best
        return best

    def _in_the_way(self) -> Ids:
        """On each node, the cheapest pods that must leave for it to gain what it can."""
        usage, groups, costs = self._candidates
        nodes, ports = len(self._fits), self._shape.ports
        is_of_use = self._gains[usage.slots] > 0
        clashes = np.array([bool(clashing(ports, each.ports)) for each in usage.footprints], bool)
        leaves: Mask = is_of_use & clashes[usage.which]
        if self._shape.devices:
            leaves |= is_of_use & usage.has_devices
        scarce = self._request.scarce_resource
        for resource, needed in sorted(self._shape.requests, key=lambda each: each[0] != scarce):
            lacking = (self._fits + self._gains) * needed - self._room.amounts[resource]
            if not lacking[self._gains > 0].max(initial=0):
                continue
            held = usage.amounts(resource)
            lacking = lacking - np.bincount(usage.slots[leaves], held[leaves], nodes)
            pods = np.flatnonzero(is_of_use & ~leaves & (held > 0) & (lacking[usage.slots] > 0))
            pods = pods[np.lexsort((costs[groups[pods]], usage.slots[pods]))]
            slots = usage.slots[pods]
            leaves[pods[sums_before(held[pods], slots) < lacking[slots]]] = True
        return np.flatnonzero(leaves)

    def _clear(self, domain: Domain, chosen: Ids, lacking: int) -> Vacancy | None:
        """The chosen nodes, and as few more as the whole request needs."""
        usage, groups, costs = self._candidates
        nodes = len(self._fits)

        def hosts(cleared: Ids, caps: Mapping[PodShape, Counts]) -> list[str] | None:
            room = self._room.freeing(usage.among(usage.is_on(cleared, nodes)))
            return pack(room.capped(caps), self._request, domain)

        # The room that is free is used up, so that no more pods leave than must.
        caps, gains = self._fits.copy(), self._gains[chosen]
        caps[chosen] += np.clip(lacking - (gains.cumsum() - gains), 0, gains)
        found = hosts(chosen, {self._shape: caps})
        if found is None:
            others = np.setdiff1d(domain.slots, chosen)
            burden = np.bincount(usage.slots, costs[groups], nodes)
            order = np.append(chosen, others[np.argsort(burden[others], kind="stable")])
            sizes = range(len(order))
            enough = bisect_left(sizes, True, len(chosen), key=lambda n: bool(hosts(order[:n], {})))
            found = hosts(order[:enough], {})
        if found is None:
            return None
        leaving = self._not_reprieved(found, domain)
        return Vacancy(Assignment(self._request, domain, found), leaving, costs[leaving].sum())

    def _not_reprieved(self, hosts: list[str], domain: Domain) -> list[int]:
        """With all gone from the hosts, the costliest groups are the first to be let back."""
        usage, groups, costs = self._candidates
        slots = [self._room.fleet.table.slots[host] for host in hosts]
        shapes = (s for group in self._request.groups for s, pods in group for _ in range(pods))
        spare: dict[tuple[int, str], int] = {}
        ports: defaultdict[int, set[str]] = defaultdict(set)
        assigned: dict[PodShape, Counts] = defaultdict(lambda: np.zeros_like(self._fits))
        for slot, shape in zip(slots, shapes, strict=True):
            assigned[shape][slot] += 1
            ports[slot].update(shape.ports)
            for resource, needed in shape.requests:
                free = self._emptied.amounts[resource].item(slot)
                spare[slot, resource] = spare.get((slot, resource), free) - needed

        takes: defaultdict[int, Counter[tuple[int, str]]] = defaultdict(Counter)
        on_our_ports = set()
        pods = usage.is_on(np.array(slots), len(self._fits))
        columns = (each[pods].tolist() for each in (groups, usage.slots, usage.which))
        for group, slot, which in zip(*columns, strict=True):
            footprint = usage.footprints[which]
            takes[group].update({(slot, r): n for r, n in footprint.requests if (slot, r) in spare})
            if clashing(ports[slot], footprint.ports):
                on_our_ports.add(group)
        claims = any(shape.devices for shape, _ in self._request.pod_sets)
        holders = set(groups[pods & usage.has_devices].tolist()) if claims else set()

        def has_devices_without(gone: list[int]) -> bool:
            room = self._room.freeing(usage.among(pods & np.isin(groups, gone)))
            return bool(pack(room.capped(assigned), self._request, domain))

        leaving = sorted(takes, key=lambda group: -costs.item(group))
        for group in list(leaving):
            others = [each for each in leaving if each != group]
            if not (
                group in on_our_ports
                or any(spare[at] < n for at, n in takes[group].items())
                or (group in holders and not has_devices_without(others))
            ):
                leaving = others
                spare.update({at: spare[at] - n for at, n in takes[group].items()})
        return leaving
