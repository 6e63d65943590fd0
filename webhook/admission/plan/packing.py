"""Which nodes a single pod should prefer, so that whole nodes and domains stay free for gangs.

The answer is a series of tiers, and rests on the index alone. So all replicas give the pods of a
burst the same one, and kube-scheduler, which knows what it has bound, fills them in order.
"""

import math
from collections.abc import Collection
from itertools import islice, zip_longest
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from webhook import keys
from webhook.admission.autoscalers import may_prefer_hosts
from webhook.capacity.arrays import Counts, Floats, Ids, Mask
from webhook.capacity.avoidance import Preferences
from webhook.capacity.fleet import Fleet
from webhook.capacity.layout import Layout
from webhook.capacity.summary import accelerators, bottom_domains
from webhook.workloads.affinity import NODE_PREFERENCES, PodTerm
from webhook.workloads.objects import dig, sequence
from webhook.workloads.selectors import Requirement, Selector, node_term
from webhook.workloads.workload import Role

# kube-scheduler spreads pods within a tier, so the first ones are small.
_TIER_SIZES = (1, 1, 2, 4, 4, 8, 12)
# These bound what is added to a pod, whatever the size of the fleet.
_MOST_HOSTS = 64
_MOST_DOMAINS = 16
_MOST_SPREAD_DOMAINS = 8


class Spread(NamedTuple):
    """Over hosts, of the pods with these labels."""

    labels: dict[str, str]
    max_skew: int


class Packing(NamedTuple):
    """Requirements on nodes, none of which has to be met."""

    tiers: tuple[Requirement, ...] = ()  # of hosts, the best first
    domains: Requirement | None = None  # where to go once those are full
    elsewhere: Requirement | None = None  # than on hosts that are kept for a gang, or avoided
    spread: Spread | None = None  # so that a burst of replicas doesn't take one host of a tier
    tiers_without_image: int = 0  # at the start, if a later one has a host with the pod's image


class Replicas(NamedTuple):
    """The pods of the workload that a pod belongs to."""

    pods: int
    labels: dict[str, str]  # that they share, and no other pod has. Empty if they aren't known.
    most_per_node: int  # or 0 for any number
    hint: Selector | None  # of an independent workload: its picked domain, if it has one


def plan_packing(
    fleet: Fleet,
    role: Role,
    namespace: str,
    replicas: Replicas,
    kept_hosts: Collection[str],
    choices: Preferences,
    now: float,
) -> Packing:
    """`role` is that of a real pod. One that fits nowhere is left as it is, for an autoscaler."""
    fits = fleet.room(role.shape).fits
    hostnames = fleet.table.labels.columns.get(keys.HOSTNAME)
    follows_pods = any(term.key == keys.HOSTNAME for term in role.terms.affinity)
    if hostnames is None or follows_pods or not fits.any():
        return Packing()

    def hosts(operator: str, slots: Ids) -> Requirement:
        names = (hostnames.value(slot) or "" for slot in slots.tolist())
        return Requirement(keys.HOSTNAME, operator, tuple(sorted(names)))

    peers = _peers(fleet, role.terms.parting, namespace)
    bound = _bound_replicas(fleet, namespace, replicas)
    room = _room_apart(fleet, role, namespace, fits, bound, replicas)
    wanted = _most_preferred(fleet, role, room > 0) & (hostnames.ids > 0)
    kept = np.zeros_like(wanted)
    kept[[fleet.table.slots[host] for host in kept_hosts if host in fleet.table.slots]] = True
    avoided = choices.last[fits[choices.last] > 0]
    if len(avoided) == np.count_nonzero(fits):
        avoided = avoided[1:]  # it has no better choice than the least bad
    closed = kept.copy()
    closed[avoided] = True

    def apart_from(*slots: Ids) -> Requirement | None:
        first = np.unique(np.concatenate(slots)[:_MOST_HOSTS])
        return hosts("NotIn", first) if len(first) and may_prefer_hosts(fleet) else None

    if not (wanted & ~closed).any():
        return Packing(elsewhere=apart_from(avoided[::-1]))

    ranking = _Ranking(fleet, now, is_sampled=_is_sampled(fleet, fits))
    near = _near(fleet, bound, replicas)
    near[choices.first] = True
    order = ranking.best_first(wanted & ~closed, near)
    zones = _own_domains(fleet, role, wanted & ~closed)
    is_burst = role.terms.parting or replicas.most_per_node or replicas.hint is not None
    share = math.ceil(replicas.pods / len(zones)) if zones and is_burst else 1
    counted = peers if role.terms.parting else bound
    each_zone = [
        ranking.tiers(
            order[zone[order]], room, share - int(zone[counted].sum()), _MOST_HOSTS // len(zones)
        )
        for zone in zones
    ]
    tiers = [np.concatenate(tier) for tier in zip_longest(*each_zone, fillvalue=order[:0])]
    domains = ranking.domains(order, closed) if len(zones) == 1 and not len(peers) else None
    spread = _spread(role, fits, replicas)
    if not may_prefer_hosts(fleet):
        return Packing(domains=domains, spread=spread)
    return Packing(
        tuple(hosts("In", tier) for tier in tiers),
        domains,
        apart_from(avoided[::-1], np.flatnonzero(kept & wanted)),
        spread,
        _tiers_without_image(fleet, role, tiers),
    )


def is_drawn_to(fleet: Fleet, role: Role, namespace: str, replicas: Replicas, slots: Ids) -> bool:
    """Whether its fellows' domain, or the one that was picked, has room on one of these nodes."""
    slots = slots[fleet.room(role.shape).fits[slots] > 0]
    if not len(slots) or keys.HOSTNAME not in fleet.table.labels.columns:
        return False
    bound = _bound_replicas(fleet, namespace, replicas)
    return bool(_near(fleet, bound, replicas._replace(hint=replicas.hint or ()))[slots].any())


def _tiers_without_image(fleet: Fleet, role: Role, tiers: list[Ids]) -> int:
    containers = sequence(role.spec, "containers") + sequence(role.spec, "initContainers")
    images = (str(dig(each, "image")) for each in containers)
    has_it = fleet.table.images.having_any(images, fleet.table.capacity)
    return next((number for number, tier in enumerate(tiers) if has_it[tier].any()), 0)


def _bound_replicas(fleet: Fleet, namespace: str, replicas: Replicas) -> Ids:
    """The node of each, less those that are ending."""
    if replicas.pods < 2 or not replicas.labels:
        return np.zeros(0, np.intp)
    shared = set(replicas.labels.items())
    rows = fleet.pods.matching(namespace.__eq__, lambda traits: shared.issubset(traits.labels))
    staying: Ids = rows[np.isinf(fleet.pods.lifetimes["deletion"][rows])]
    return fleet.pods.slots[staying]


def _near(fleet: Fleet, bound: Ids, replicas: Replicas) -> Mask:
    """The nodes that an independent workload's hint draws its pods to."""
    if replicas.hint is None:
        return np.zeros_like(fleet.table.present)
    leaves = _places_in(fleet).leaves
    near: Mask = np.isin(leaves, leaves[bound]) & (leaves < fleet.layout().size)
    return near | fleet.table.labels.selecting(replicas.hint) if replicas.hint else near


def _spread(role: Role, fits: Counts, replicas: Replicas) -> Spread | None:
    has_its_own = any(term.key == keys.HOSTNAME for term in role.terms.parting)
    if has_its_own or not (replicas.labels and 0 < replicas.most_per_node < fits.max()):
        return None
    # kube-scheduler counts each replica on a node as so much, and adds the skew less one. A node
    # that has all the others then loses 100 points: more than an idle node gains over one in use.
    each = math.log(np.count_nonzero(fits) + 2)
    return Spread(replicas.labels, 1 + round((replicas.pods - 1) * each))


def _peers(fleet: Fleet, terms: Collection[PodTerm], namespace: str) -> Ids:
    """The node of each bound pod that one of the terms selects."""
    if not terms:
        return np.zeros(0, np.intp)
    rows = fleet.pods.matching(
        namespace.__eq__, lambda traits: any(term.selects(dict(traits.labels)) for term in terms)
    )
    return fleet.pods.slots[rows]


def _room_apart(
    fleet: Fleet, role: Role, namespace: str, fits: Counts, bound: Ids, replicas: Replicas
) -> Counts:
    """How many such pods each node may take, if they keep as far apart as they would like."""
    most, peers = replicas.most_per_node, bound
    if by_host := [term for term in role.terms.parting if term.key == keys.HOSTNAME]:
        most, peers = 1, _peers(fleet, by_host, namespace)
    if not most:
        return fits
    return np.clip(most - np.bincount(peers, minlength=len(fits)), 0, fits)


def _most_preferred(fleet: Fleet, role: Role, nodes: Mask) -> Mask:
    """Those that score best by the pod's own node affinity, which ours must not outweigh."""
    scores = np.zeros(len(nodes), np.int64)
    for term in sequence(role.template, *NODE_PREFERENCES):
        selector, weight = node_term(dig(term, "preference")), dig(term, "weight")
        if selector and weight in range(1, 101):
            scores += int(weight) * fleet.table.labels.selecting(selector)
    best: Mask = nodes & (scores == scores.max(where=nodes, initial=0))
    return best


def _own_domains(fleet: Fleet, role: Role, nodes: Mask) -> list[Mask]:
    """The zones, say, that a pod's own terms tell apart. With equal weights, those terms decide."""
    columns, domains = fleet.table.labels.columns, [fleet.table.present]
    for key in sorted(({term.key for term in role.terms.all} - {keys.HOSTNAME}) & columns.keys()):
        ids = columns[key].ids
        parts = (outer & (ids == i) for outer in domains for i in np.unique(ids[outer & nodes]))
        domains = list(islice(parts, _MOST_SPREAD_DOMAINS + 1))
    return domains if len(domains) <= _MOST_SPREAD_DOMAINS else []


def _is_sampled(fleet: Fleet, fits: Counts) -> bool:
    """Whether kube-scheduler, by default, stops looking before it has seen every node that fits."""
    nodes = int(np.count_nonzero(fleet.table.present))
    return bool(np.count_nonzero(fits) > max(100, nodes * max(5, 50 - nodes // 125) // 100))


class _Places(NamedTuple):
    """By slot."""

    leaves: Ids  # the cell of its bottom domain, or the spare cell if it has none
    by_name: Ids


_places: WeakKeyDictionary[Layout, _Places] = WeakKeyDictionary()


def _places_in(fleet: Fleet) -> _Places:
    layout = fleet.layout()
    if layout not in _places:
        leaves = bottom_domains(fleet) % (layout.size + 1)
        _places[layout] = _Places(leaves, layout.table.labels.columns[keys.HOSTNAME].ranks())
    return _places[layout]


def _drained_at(fleet: Fleet, now: float) -> Floats:
    """By leaf. Run times have a long tail, so a pod is likely to run as long again as it has."""
    rows = fleet.pods.with_accelerators()
    start, limit, deletion = (fleet.pods.lifetimes[f][rows] for f in ("start", "limit", "deletion"))
    ends = np.minimum.reduce([2 * now - start, start + limit, deletion])
    latest = np.full(fleet.layout().size + 1, now, float)
    np.maximum.at(latest, _places_in(fleet).leaves[fleet.pods.slots[rows]], ends)
    return latest


class _Ranking:
    def __init__(self, fleet: Fleet, now: float, *, is_sampled: bool) -> None:
        self._layout = layout = fleet.layout()
        self._is_sampled = is_sampled
        self._leaves, self._by_name = _places_in(fleet)
        total, self._free = accelerators(fleet)
        self._in_use = self._free < total
        idle = (total > 0) & ~self._in_use & fleet.table.usable
        # A node in no domain is of no use to a gang. The spare cell adds up to nothing.
        self._idle_beside = layout.sums(idle.view("i1"))[self._leaves]
        in_use_beside = layout.sums(self._in_use.view("i1"))[self._leaves]
        self._in_whole_domain = (in_use_beside == 0) & (self._idle_beside > 0)
        self._drained_at = _drained_at(fleet, now)[self._leaves]

    def best_first(self, nodes: Mask, near: Mask) -> Ids:
        """Broken domains, the fewest idle nodes first, and in those the fullest nodes.

        The domain comes first, so that single pods gather in few and the others drain for gangs.
        kube-scheduler's sample of a large fleet would often miss those few. Of two domains that are
        as full, a gang loses less by the one that would have drained later anyway.
        """
        slots = np.flatnonzero(nodes)
        criteria = (
            ~near,
            np.where(self._in_use & self._is_sampled, self._free, np.iinfo(np.int64).max),
            self._in_whole_domain,
            self._idle_beside,
            -self._drained_at,
            ~self._in_use,
            self._free,
            self._leaves,
            self._by_name,
        )
        return slots[np.lexsort([each[slots] for each in reversed(criteria)])]

    def tiers(self, order: Ids, room: Counts, pods: int, most_hosts: int) -> list[Ids]:
        """Where several pods are known to come, the first tier has room for them all."""
        found = []
        if pods > 1:
            needed = min(int(room[order].cumsum().searchsorted(pods)) + 1, most_hosts // 2)
            found, order = [order[:needed]], order[needed:]
        is_first = self._in_use[order]
        if not self._is_sampled:
            is_first = np.logical_and.accumulate(is_first)
        in_use, rest = order[is_first][: most_hosts // 2], order[~is_first]
        by_domain = () if self._is_sampled else (self._idle_beside, self._drained_at)
        ranks = np.stack([each[in_use] for each in (self._free, *by_domain)])
        best = (ranks == ranks[:, :1]).all(axis=0)
        found += [tier for tier in (in_use[best], in_use[~best]) if len(tier)]
        for size in _TIER_SIZES[: len(_TIER_SIZES) - len(found)]:
            if not len(rest) or sum(map(len, found)) + size > most_hosts:
                break
            chosen = self._scattered(rest, size) if self._is_sampled else slice(size)
            found.append(rest[chosen])
            rest = np.delete(rest, chosen)
        return found

    def domains(self, order: Ids, closed: Mask) -> Requirement | None:
        """The better half at most, less those with a node that is kept or avoided."""
        leaves = self._leaves[order]
        leaves = leaves[np.sort(np.unique(leaves, return_index=True)[1])]
        left_out = np.append(self._leaves[closed], self._layout.size)
        first = leaves[~np.isin(leaves, left_out)][: min(_MOST_DOMAINS, len(leaves) // 2)]
        domains = [self._layout.domain(cell) for cell in first.tolist()]
        if not domains or (level := domains[0].level) is None:
            return None
        values = {domain.value for domain in domains if domain.level == level}
        return Requirement(level.key, "In", tuple(sorted(values)))

    def _scattered(self, order: Ids, count: int) -> Ids:
        """The position of the best node in each of so many runs of names.

        kube-scheduler scores one run of its list of nodes, which would often miss a whole domain.
        """
        by_name = self._by_name[order]
        runs = (by_name - by_name.min()) * count // (np.ptp(by_name) + 1)
        return np.unique(runs, return_index=True)[1]
