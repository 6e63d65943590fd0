"""One gang as it stands: who is here, who waits, who is still to come, and what they need."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, count, groupby, islice
from typing import NamedTuple

from webhook.capacity.fleet import Fleet
from webhook.fit.gang_spec import ANYWHERE
from webhook.fit.request import PodSet, TopologyRequest
from webhook.placement.gangs import Gang, Roster
from webhook.placement.members import GangKey, Member, Needs, Reference, State
from webhook.placement.owners import Owners
from webhook.placement.promises import Promises
from webhook.placement.volumes import Volumes
from webhook.workloads.shape import NO_LIMIT, PodShape

_MOST_EXPECTED = 4096  # a workload can claim any size, and must not cost us memory for it


@dataclass(slots=True)
class World:
    fleet: Fleet
    roster: Roster
    owners: Owners
    promises: Promises
    volumes: Volumes


class Turn(NamedTuple):
    """A place in the queue. The lowest comes first."""

    minus_priority: int
    since: float
    key: GangKey


class Seat(NamedTuple):
    rank: int
    role: str
    member: Member | None = None  # None for a pod that doesn't exist yet


class Standing:
    """Good until the gang, its owner or the nodes change."""

    def __init__(self, world: World, gang: Gang) -> None:
        self.world = world
        self.gang = gang
        self.terms = gang.terms
        self.first = next(iter(gang.members.values()))
        self.owner = world.owners.of(self.first)
        self.wanted = self.owner.wanted if self.owner else self.terms.size
        self.waiting: list[Seat] = []
        self.present: list[Seat] = []  # released or bound
        self.leaving: list[Member] = []  # the scheduler still counts them for affinity
        staying: list[Member] = []
        for member in gang.members.values():
            if member.needs is None and not _exists(world.fleet, member.node):
                continue
            going = member.state is State.LEAVING or member.uid in gang.evicting
            (self.leaving if going else staying).append(member)
        for seat, member in self._seated(staying):
            waits = member.state is State.GATED and not world.promises.get(member.uid)
            (self.waiting if waits else self.present).append(seat)

    @property
    def regarding(self) -> Reference:
        return self.owner.reference if self.owner else self.first.controller or self.first.reference

    @cached_property
    def waiting_members(self) -> list[Member]:
        return [seat.member for seat in self.waiting if seat.member]

    @cached_property
    def unbound(self) -> list[Member]:
        """Released, and not yet on a node."""
        return [seat.member for seat in self.present if seat.member and seat.member.needs]

    @cached_property
    def since(self) -> float:
        return min(member.since for member in self.waiting_members or [self.first])

    @cached_property
    def priority(self) -> int:
        return min(member.footprint.priority for member in self.waiting_members or [self.first])

    @property
    def turn(self) -> Turn:
        return Turn(-self.priority, max(self.since, self.gang.refused_at), self.gang.key)

    @cached_property
    def needs(self) -> list[Needs]:
        return [member.needs for member in self.waiting_members if member.needs]

    @cached_property
    def preempts_below(self) -> int | None:
        return self.priority if all(needs.may_preempt for needs in self.needs) else None

    @cached_property
    def revisions(self) -> list[Gang]:
        """The other revisions, during a rolling update."""
        if not (self.owner and self.owner.kind.rolls_in_steps):
            return []
        return [g for g in self.world.roster.labelled(*self.gang.key[:2]) if g is not self.gang]

    @property
    def staged(self) -> bool:
        """Whether its pods never all exist before some of them run."""
        return bool(self.owner and self.owner.staged) or bool(self.revisions)

    @cached_property
    def expected(self) -> list[Seat]:
        lacking = self.wanted - len(self.present) - len(self.waiting)
        if not 0 < lacking <= _MOST_EXPECTED:
            return []
        taken = {seat.rank for seat in chain(self.present, self.waiting)}
        plans = self.owner.roles if self.owner else {}
        roles = {name: role.ranks for name, role in plans.items() if not role.finished}
        everyone = (roles or {self.first.terms.role: range(self.wanted)}).items()
        free = (Seat(rank, role) for role, ranks in everyone for rank in ranks if rank not in taken)
        return list(islice(free, lacking))

    @cached_property
    def expected_by_partition(self) -> dict[int | None, list[Seat]]:
        seats: dict[int | None, list[Seat]] = {}
        for seat in self.expected:
            seats.setdefault(self.partition(seat.rank), []).append(seat)
        return seats

    def partition(self, rank: int) -> int | None:
        return rank // self.terms.partition_size if self.terms.partition_size else None

    def node_of(self, member: Member | None) -> str:
        """Empty for a pod that is neither bound nor promised a host."""
        if member is None or member.needs is None:
            return member.node if member else ""
        promise = self.world.promises.get(member.uid)
        return promise.host if promise else ""

    def nodes(self, seats: Iterable[Seat]) -> list[str]:
        return [node for seat in seats if (node := self.node_of(seat.member))]

    def anchors(self) -> list[str]:
        """The nodes near which the scheduler will insist on putting its next pod."""
        if nodes := self.nodes(self.present):
            return nodes
        follows = tuple({selector for needs in self.needs for selector in needs.follows})
        others = self.world.roster.selected(self.gang.key.namespace, follows)
        near = chain(self.leaving if self.terms.limit != ANYWHERE else (), others)
        return [node for node in map(self.node_of, near) if _exists(self.world.fleet, node)]

    def widens_at(self) -> float:
        return self.since + self.terms.widen_after

    def demand(self, seats: Sequence[Seat], now: float) -> TopologyRequest:
        """For seats in rank order. What depends on other pods comes with `surrounded`."""
        terms = self.terms
        groups = tuple(
            tuple(PodSet(shape, len(list(run))) for shape, run in groupby(map(self.shape, group)))
            for _, group in groupby(seats, lambda seat: self.partition(seat.rank))
        )
        site = terms.limit != ANYWHERE and self.world.fleet.levels.is_site(terms.limit)
        return TopologyRequest(
            groups=groups,
            level=terms.level,
            broadest=terms.limit if now >= self.widens_at() else terms.level,
            tree=terms.limit if site else terms.level,
            strategy=terms.strategy,
            partition_level=terms.partition_level,
            spread_level=terms.spread_level,
        )

    def surrounded(self, demand: TopologyRequest, ignoring: Iterable[str] = ()) -> TopologyRequest:
        """With the nodes that it must avoid and the groups that it should, as they are now."""
        shuns = tuple({selector for needs in self.needs for selector in needs.shuns})
        limited = any(part.shape.per_node < NO_LIMIT for part in demand.pod_sets)
        if not (limited or demand.spread_level):
            return demand
        shunned, gone = self.world.roster.selected(self.gang.key.namespace, shuns), set(ignoring)
        # A spread over hostnames limits a node as anti-affinity does, but only for its own pods.
        near = chain(shunned, () if shuns or not limited else self.gang.members.values())
        avoid = frozenset(self.node_of(member) for member in near if member.uid not in gone)
        return replace(demand, avoid=avoid - {""}, siblings=tuple(self._siblings(demand)))

    def shape(self, seat: Seat) -> PodShape:
        member = seat.member
        is_gated = member and member.state is State.GATED
        shape = (
            member.needs.shape if member and member.needs and is_gated else self._like(seat.role)
        )
        if member is None or not member.claims:
            return shape
        reaches = (self.world.volumes.reach(member.gang.namespace, name) for name in member.claims)
        return shape._replace(choices=(*shape.choices, *filter(None, reaches)))

    def obstacle(self) -> str | None:
        """Why the scheduler could not bind some waiting pod, wherever we sent it."""
        for member, needs in zip(self.waiting_members, self.needs, strict=True):
            if needs.other_gates:
                return f"pod {member.name} has another scheduling gate, {needs.other_gates[0]}"
            for claim in member.claims:
                if self.world.volumes.reach(member.gang.namespace, claim) is None:
                    return f"the claim {claim} of pod {member.name} is missing or not bound"
        return None

    @cached_property
    def _waiting_shapes(self) -> dict[str, PodShape]:
        """Of each role's first pod."""
        return {m.terms.role: m.needs.shape for m in reversed(self.waiting_members) if m.needs}

    def _like(self, role: str) -> PodShape:
        """A real pod shows what other webhooks add to a template. A released one shows our pin."""
        plans = self.owner.roles if self.owner else {}
        twins = (name for name in plans if role in plans and plans[name].shape == plans[role].shape)
        for name in chain([role], twins):
            if name in self._waiting_shapes:
                return self._waiting_shapes[name]
        if role in plans:
            return plans[role].shape
        return self.needs[0].shape if self.needs else PodShape(self.first.footprint.requests)

    def _siblings(self, demand: TopologyRequest) -> Iterator[str]:
        if demand.spread_level and demand.partition_level:
            for _, seats in groupby(self.present, lambda seat: self.partition(seat.rank)):
                yield from self.nodes(seats)[:1]
        elif demand.spread_level:
            for other in self.world.roster.labelled(*self.gang.key[:2]):
                if other.key.run != self.gang.key.run:
                    yield from islice(filter(None, map(self.node_of, other.members.values())), 1)

    def _seated(self, members: list[Member]) -> list[tuple[Seat, Member]]:
        """Pods with no index of their own take the lowest free ranks of their partition or role."""
        roles = self.owner.roles if self.owner else {}
        by_rank: dict[int, Member] = {}
        unranked: list[tuple[bool, int, float, str, Member]] = []
        for member in members:
            role = roles.get(member.terms.role)
            rank = role.rank_of(member) if role else None
            if rank is not None and rank not in by_rank:
                by_rank[rank] = member
                continue
            promise = self.world.promises.get(member.uid)
            partition = promise.pin.partition if promise and promise.pin else member.partition
            start = role.ranks.start if role else 0
            start = max(start, (partition or 0) * self.terms.partition_size)
            unranked.append((partition is None, start, member.since, member.uid, member))
        free: dict[int, Iterator[int]] = {}
        for _, start, _, _, member in sorted(unranked):
            ranks = free.setdefault(start, (rank for rank in count(start) if rank not in by_rank))
            by_rank[next(ranks)] = member
        return [(Seat(rank, m.terms.role, m), m) for rank, m in sorted(by_rank.items())]


def in_rank_order(*seats: Iterable[Seat]) -> list[Seat]:
    return sorted(chain(*seats), key=lambda seat: seat.rank)


def _exists(fleet: Fleet, node: str) -> bool:
    slot = fleet.table.slots.get(node)
    return slot is not None and fleet.table.present.item(slot)
