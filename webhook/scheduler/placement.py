"""The one way to find room: place these ranks, near these hosts.

Starting, joining, rolling, regrouping, preempting and keeping room differ only in those two, and in
the snapshot that they ask.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, groupby, islice

import numpy as np

from webhook.capacity.arrays import Ids, Mask
from webhook.capacity.avoidance import Preferences, avoided, has_preferences, preferences
from webhook.capacity.layout import Domain, Layout, Pool
from webhook.fit.assignment import Assignment, first_assignment, tightest_node
from webhook.fit.avoiding import preferring
from webhook.fit.request import PodSet
from webhook.fit.search import common_domain, could_hold, find, fitting, named, pools_for
from webhook.fit.snapshot import Snapshot
from webhook.scheduler.filters import Filter, filters
from webhook.scheduler.filters.nodes import rejecting_nodes, unwell_nodes, windows, work_of
from webhook.scheduler.gang.gathering import whole
from webhook.scheduler.gang.info import GangInfo, Rank, hosts_of
from webhook.scheduler.ledger import Ledger
from webhook.scheduler.status import Reason


class Placement:
    """`beside` are ranks that stay where they are. Without any, it keeps `near` those hosts, or
    else may go anywhere. `gone` are pods that will have left by then."""

    def __init__(
        self,
        gang: GangInfo,
        ranks: Sequence[Rank],
        ledger: Ledger,
        now: float,
        *,
        beside: Sequence[Rank] = (),
        near: Sequence[str] = (),
        gone: Collection[str] = (),
    ) -> None:
        self.gang = gang
        self.ranks = ranks
        self.request = gang.request(ranks, now)
        self._fleet = gang.cache.fleet
        self._ledger = ledger
        self._now = now
        self._beside = beside
        self._anchors = hosts_of(beside) or near
        self._gone = gone
        if self.request.spread_level:
            self.request = replace(self.request, siblings=tuple(self._siblings()))

    def on(self, snapshot: Snapshot, *, may_widen: bool = True) -> Assignment | None:
        """With as few nodes that it avoids as will do."""
        choices = self.last_choices, self._preferences
        found = preferring(
            self.allowed(snapshot), self.request, *choices, self._search, lambda a: a.domain.depth
        )
        broadest = self.gang.spec.broadest_level
        could_widen = may_widen and self._beside and self.request.broadest != broadest
        if could_widen and self._would_fail(found):
            return self.widened().on(snapshot)  # with no wait for the time to widen
        return found

    def widened(self) -> "Placement":
        """Ranks that join others go as far from them as they ever may."""
        wider = self.without(self._gone)
        if self._beside:
            wider.request = replace(wider.request, broadest=self.gang.spec.broadest_level)
        return wider

    def avoided_hosts(self, assignment: Assignment) -> list[str]:
        """Those that it had to take all the same."""
        names, hosts = self._fleet.table.names, set(assignment.hosts)
        return [names[slot] for slot in self.last_choices.tolist() if names[slot] in hosts]

    @cached_property
    def last_choices(self) -> Ids:
        return avoided(self._fleet, self.gang.key.namespace, self.gang.names, self._now)

    @cached_property
    def _preferences(self) -> Preferences:
        if not has_preferences(self._fleet):
            return Preferences()
        return preferences(self._fleet, work_of(self.gang), self._now)

    def _would_fail(self, assignment: Assignment | None) -> bool:
        """With none, the node that has rejected it may be all the room that there is."""
        failures, gang = self._fleet.failures, self.gang
        if assignment is None:
            return gang.was_just_rejected(self._now)
        suspect = failures.suspect(gang.key.namespace, gang.names, self._now)
        return not {suspect, *failures.rejecting(self._now)}.isdisjoint(assignment.hosts)

    def _search(self, snapshot: Snapshot) -> Assignment | None:
        """On the hosts that are reserved for these ranks if they will do, or else in the best."""
        if slots := self._reserved_slots():
            reserved = np.zeros(len(snapshot.usable), bool)
            reserved[slots] = True
            if found := self._best(snapshot.only(reserved)):
                return found
        preferred = self._preferred_nodes()
        found = None if preferred is None else self._best(snapshot.only(preferred))
        return found or self._best(snapshot)

    def allowed(self, snapshot: Snapshot) -> Snapshot:
        for each in self.filters:
            snapshot = snapshot.capped(each.caps)
        return snapshot

    def fits(self, snapshot: Snapshot) -> bool:
        snapshot = self.allowed(snapshot)
        if self.bounds is not None:
            return first_assignment(snapshot, self.request, self.bounds) is not None
        if self.request.pods == 1 and self.gang.spec.single:
            return bool(snapshot.by_node(self.request.pod_sets[0].shape).any())
        return find(snapshot, self.request) is not None

    def without(self, gone: Collection[str]) -> "Placement":
        gang, ranks, beside, near = self.gang, self.ranks, self._beside, self._anchors
        other = Placement(gang, ranks, self._ledger, self._now, beside=beside, near=near, gone=gone)
        other.request = self.request
        return other

    @cached_property
    def filters(self) -> list[Filter]:
        gang, state, table = self.gang, self.gang.state, self._fleet.table
        found = filters(gang, self.ranks, self._ledger, self._gone)
        shapes = [pod_set.shape for pod_set in self.request.pod_sets]
        found += [
            Filter(why, dict.fromkeys(shapes, caps))
            for why, caps in chain(
                unwell_nodes(gang),
                rejecting_nodes(gang, self.request.pod_sets, self._now),
                windows(gang, self._now, has_started=bool(self._beside)),
            )
        ]
        if (refusal := state.refusal) and not gang.has_passed(refusal.until, self._now):
            caps = np.full(table.capacity, np.iinfo(np.int16).max if refusal.nodes else 0)
            caps[[table.slots[node] for node in refusal.nodes if node in table.slots]] = 0
            found.append(Filter("the refusal of its last start", dict.fromkeys(shapes, caps)))
        everyone, level = self._to_be_joined_by()
        if len(self.ranks) < len(everyone):
            # A part starts only where the rest could join it one day, if there is such.
            request = gang.request(everyone, self._now)
            if (roomy := could_hold(self._fleet, request, level)).any():
                caps = roomy * np.iinfo(np.int16).max
                cause = f"the need for a domain that could one day hold all {len(everyone)} pods"
                found.append(Filter(cause, dict.fromkeys(shapes, caps)))
        if (larger := self._could_hold_its_growth()) is not None and not gang.spec.level_is_default:
            caps = larger * np.iinfo(np.int16).max
            found.append(
                Filter("the need for a domain that it could grow in", dict.fromkeys(shapes, caps))
            )
        return found

    @cached_property
    def bounds(self) -> list[Domain] | None:
        """The domains around its anchors, narrowest and most crowded first. None if it has none."""
        if not self._anchors:
            return None
        request, layout = self.request, self._layout()
        partition = self.gang.partition(self.ranks[0])
        same = [
            r for r in self._beside if partition is not None and self.gang.partition(r) == partition
        ]
        # Where a pod of the partition is counts for more than where one was planned to go.
        mates = hosts_of(rank for rank in same if rank.pod) or hosts_of(same)
        positions: dict[Pool, list[int]] = {}
        for pool, position in filter(None, map(layout.locate, mates or self._anchors)):
            positions.setdefault(pool, []).append(position)
        crowd: Counter[Domain] = Counter()
        for pool, found in positions.items():
            broadest = (
                pool.depth_of(request.partition_level) if mates else self._reach(pool, layout)
            )
            if broadest is None:
                continue
            # A partition that keeps apart from the others must see all of the gang's domain.
            spreads = request.spread_level and request.partition_level and not mates
            for depth in range(broadest, (broadest if spreads else len(pool.levels)) + 1):
                numbers = np.searchsorted(pool.starts[depth], found, "right") - 1
                crowd.update(Domain(pool, depth, number) for number in numbers.tolist())
        return sorted(crowd, key=lambda domain: (-domain.depth, -crowd[domain], domain.number))

    def _could_hold_its_growth(self) -> Mask | None:
        """For a start, the nodes whose domain could hold all that it says it may grow to."""
        gang = self.gang
        roles = gang.owner.roles.items() if gang.owner and not self._anchors else ()
        more = tuple(
            PodSet(gang.shape(Rank(role.ranks.start, name)), role.may_add)
            for name, role in roles
            if role.may_add
        )
        if not more:
            return None
        request = gang.request(whole(gang), self._now)
        roomy = could_hold(
            self._fleet, replace(request, groups=(*request.groups, more)), gang.spec.broadest_level
        )
        return roomy if roomy.any() else None

    def _preferred_nodes(self) -> Mask | None:
        """Where it could grow, or where a service's replica has few of its fellows."""
        gang, pods = self.gang, self._fleet.pods
        pod = self.ranks[0].pod
        if not (gang.spec.most_per_node and pod and (controller := pod.controller)):
            return self._could_hold_its_growth()
        bound = pods.matching(gang.key.namespace.__eq__, lambda each: each.owner == controller)
        released = [
            key
            for key in self._ledger.holders(Reason.RELEASED)
            if any(each.controller == controller for each in gang.cache.gangs.get(key, {}).values())
        ]
        slots = np.append(pods.slots[bound], self._ledger.usage(Reason.RELEASED, released).slots)
        return np.bincount(slots, minlength=self._fleet.table.capacity) < gang.spec.most_per_node

    def _to_be_joined_by(self) -> tuple[list[Rank], str]:
        """The gang or the partition that these ranks begin, if any, and the level that it needs."""
        gang, partition = self.gang, self.gang.partition(self.ranks[0])
        if not self._beside:
            return whole(gang), gang.spec.broadest_level
        if partition is None or any(r.pod and gang.partition(r) == partition for r in self._beside):
            return [], ""
        ranks = [rank for rank in whole(gang) if gang.partition(rank) == partition]
        return ranks, self.request.partition_level

    def _best(self, snapshot: Snapshot) -> Assignment | None:
        if self.bounds is None and self.request.pods == 1 and self.gang.spec.single:
            return tightest_node(snapshot, self.request)
        domains = fitting(snapshot, self.request) if self.bounds is None else iter(self.bounds)
        if (best := next(domains, None)) is None:
            return None
        hinted = (each for each in self._hinted(snapshot) if each.depth >= best.depth)
        return first_assignment(snapshot, self.request, chain(islice(hinted, 1), [best], domains))

    def _hinted(self, snapshot: Snapshot) -> Iterator[Domain]:
        """The domain that its workload names was promised to its owner, so it comes first."""
        owner = self.gang.owner
        if self.bounds is None and owner and owner.gangs == 1 and owner.domain:
            for domain in named(self._fleet, self.request, owner.topology_key, owner.domain):
                yield from fitting(snapshot, self.request, domain)

    def _reserved_slots(self) -> list[int]:
        slots = self._fleet.table.slots
        for key in (self.gang.key, *self.gang.revisions):
            if reserved := self._ledger.of(key):
                hosts = [reserved[r.number].host for r in self.ranks if r.number in reserved]
                if len(hosts) == len(self.ranks):
                    return [slots[host] for host in hosts if host in slots]
        return []

    def _layout(self) -> Layout:
        """One instance type, unless a pod can't run on the type that the others have."""
        fleet, request = self._fleet, self.request
        if not self._beside or request.mixes_types:
            return pools_for(fleet, request)[0]
        layout = fleet.layout(request.tree)
        pools = {place[0] for place in map(layout.locate, self._anchors) if place}
        for shape, _ in request.pod_sets:
            pools.intersection_update(fleet.ceiling(shape).over(layout)[1])
        return layout if pools else fleet.layout(request.tree, by_type=False)

    def _reach(self, pool: Pool, layout: Layout) -> int | None:
        """As broad as it may go now, or as it has been placed already."""
        if not self._beside:
            return pool.depth_of(self.request.level)
        if (allowed := pool.depth_of(self.request.broadest)) is None:
            return None
        planned = [each.host for each in self._ledger.of(self.gang.key).values()]
        so_far = common_domain(layout, [*self._anchors, *planned])
        broadest = pool.depth_of(self.gang.spec.broadest_level) or 0
        return max(broadest, min(allowed, so_far.depth)) if so_far else allowed

    def _siblings(self) -> Iterator[str]:
        """A node of each partition, or each replica group, that it should keep apart from."""
        gang = self.gang
        if self.request.partition_level:
            for _, ranks in groupby(self._beside, gang.partition):
                yield from hosts_of(ranks)[:1]
            return
        for key, pods in gang.cache.gangs.items():
            if key[:2] == gang.key[:2] and key.run != gang.key.run:
                released = (each.host for each in self._ledger.of(key).values())
                bound = (pod.node for pod in pods.values() if pod.is_bound)
                yield from islice(filter(None, chain(bound, released)), 1)
