"""The leader's account of the shares. It exists only while a Share is defined."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import accumulate, chain, takewhile
from typing import NamedTuple

import numpy as np

from webhook.capacity.arrays import Ids, Mask
from webhook.capacity.hardware import Hardware
from webhook.policy.shares import NO_SHARE, Allotment, Attribution
from webhook.scheduler import config
from webhook.scheduler.cache import attribution
from webhook.scheduler.cache.cache import Cache
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.gang.gathering import whole
from webhook.scheduler.gang.info import GangInfo, Rank, pods_of
from webhook.scheduler.ledger import Ledger, Reservations
from webhook.scheduler.recent_use import Account, RecentUse, team_account
from webhook.scheduler.shares.standing import Demand, Position, Tier, position
from webhook.scheduler.shares.usage import ShareUsage
from webhook.scheduler.shares.use import BoundUse, Charge, Tally, add, charge
from webhook.scheduler.status import Reason

_FADING_SECONDS = 60  # in which recent use fades by less than a ten-thousandth
_Accounts = tuple[Account, ...]


class _Member(NamedTuple):
    """A gang, as of its last sync."""

    whose: Attribution
    unplaced: Charge | None  # its pods that were left to kube-scheduler, and are not bound
    waiting: Charge | None


class _Waiting(NamedTuple):
    demand: Demand
    # For each allotment that it could use: one of the team's accounts, and all of its submitter's.
    accounts: list[tuple[Account, _Accounts]]


class _WorkedOut(NamedTuple):
    """It stands until the share's use changes, so a long queue is cheap to put in order."""

    gangs: set[GangKey]  # whose positions depend on it
    sums: dict[Allotment | _Accounts, tuple[int, float]]  # used now, and lately


class _Kept(NamedTuple):
    entries: Reservations
    preempting: bool
    charges: list[Charge]


class Teams:
    def __init__(
        self,
        cache: Cache,
        ledger: Ledger,
        infos: Mapping[GangKey, GangInfo],
        evicted: Collection[str],
        recent: RecentUse,
    ) -> None:
        """`infos` and `evicted` are live views: the gangs, and the pods that Evictions name."""
        self.shares = cache.shares()
        self.has_counted = False
        self.bound = BoundUse(cache, recent)
        self.hardware = Hardware(cache.fleet)
        self._cache, self._ledger, self._recent = cache, ledger, recent
        self._infos, self._evicted = infos, evicted
        self._allotments = self._allot()
        self._members: dict[GangKey, _Member] = {}
        self._waiting: dict[GangKey, _Waiting] = {}
        self._unplaced: Counter[Account] = Counter()
        self._asked_for: Counter[Account] = Counter()
        self._kept: dict[GangKey, _Kept] = {}
        self._reserved: Counter[Account] = Counter()
        self._going = Tally()  # bound, and about to be given back
        self._lingering = Tally()  # of those, what will be held for a while
        self._now = 0.0
        self._syncs = 0  # an Eviction, or a change of a gang's turn, is followed by one
        self._seen: object = None
        self._version = 0
        self._positions: dict[GangKey, list[Position]] = {}
        self._worked_out: defaultdict[str, _WorkedOut] = defaultdict(lambda: _WorkedOut(set(), {}))
        self._borrowers: list[Allotment] | None = None
        self._fades_at = -math.inf

    def catch_up(self, now: float, out_of_time: Callable[[], bool]) -> bool:
        """With the nodes and the bound pods. Returns whether it has."""
        fleet = self._cache.fleet
        if self.hardware.version != fleet.table.version:
            earlier, self.hardware = self.hardware, Hardware(fleet)
            self.bound.outdate(fleet.pods.on(self.hardware.changed_since(earlier)))
            before, self._allotments, self._seen = self._allotments, self._allot(), None
            self._outdate({share for (share, _), _ in before.items() ^ self._allotments.items()})
        if now >= self._fades_at:
            self._fades_at = now + _FADING_SECONDS
            self._outdate(list(self._worked_out))
        self._now = now
        has_caught_up = self.bound.catch_up(self.hardware, now, out_of_time)
        self.has_counted |= has_caught_up
        return has_caught_up

    @property
    def version(self) -> int:
        """While it is the same, so are every gang's positions and kept room."""
        self._refresh()
        return self._version

    # Gangs

    def note(self, gang: GangInfo) -> None:
        """After each sync of it."""
        key, old = gang.key, self._members.get(gang.key)
        pod = next(chain(pods_of(gang.waiting[:1] or gang.placed[:1]), gang.leaving), None)
        whose = old.whose if old else Attribution()
        if pod and (gang.waiting or gang.unbound or not whose.is_final or not old):
            whose = attribution.of_pod(self._cache, pod)
        unplaced = [rank for rank in gang.unbound if not rank.host]
        self._syncs += 1
        self._count(old, -1)
        waiting = whole(gang) if gang.waiting else []
        new = _Member(
            whose, self._anywhere(gang, whose, unplaced), self._anywhere(gang, whose, waiting)
        )
        self._members[key] = new
        self._count(new, 1)
        self._dequeue(key)
        if not old and self._ledger.of(key):  # a new leader would else count hundreds at once
            self._note_kept(key)

    def forget(self, key: GangKey) -> None:
        self._syncs += 1
        self._count(self._members.pop(key, None), -1)
        self._dequeue(key)

    def is_unknown(self, gang: GangInfo, now: float) -> bool:
        """Its share may depend on its workload, which the watch is about to show."""
        soon = gang.waiting_since + config.MOMENT_SECONDS
        return not (self._members[gang.key].whose.is_final or gang.has_passed(soon, now))

    def enqueue(self, gang: GangInfo, ranks: Sequence[Rank], *, had_room: bool) -> Demand:
        """`ranks` are the fewest for which room would be of use. Those that had room are in its
        team's use already, so they ask for no more."""
        whose, sizes = self._members[gang.key].whose, _sizes(gang, ranks)
        names = tuple(share.name for share in whose.shares)
        demand = Demand(gang.key.namespace, names, whose.submitter, 0 if had_room else sum(sizes))
        found: dict[Allotment, tuple[Account, _Accounts]] = {}
        for name in self.hardware.types_for(gang.shape(ranks[sizes.index(max(sizes))])):
            team, person, _ = charge(whose, gang.key.namespace, name, 0)
            _, people = found.get(allotment := self.allotment(team), (team, ()))
            found[allotment] = team, (*people, person)
        self._waiting[gang.key] = _Waiting(demand, list(found.values()))
        return demand

    def needed(self, gang: GangInfo) -> int:
        waiting = self._waiting.get(gang.key)
        return waiting.demand.accelerators if waiting else 0

    def positions(self, gang: GangInfo) -> list[Position]:
        """On each allotment that it could use, the best first. Empty unless it is queued."""
        if (waiting := self._waiting.get(gang.key)) is None:
            return []
        self._refresh()
        if (found := self._positions.get(gang.key)) is None:
            found = self._positions[gang.key] = sorted(self._find_positions(gang, waiting))
        return found

    def tier(self, gang: GangInfo) -> Tier:
        positions = self.positions(gang)
        return positions[0].tier if positions else Tier.BORROWING

    def open_nodes(self, gang: GangInfo) -> Mask | None:
        """Those on which it would not be over its limit. None for all."""
        over = (each.allotment for each in self.positions(gang) if each.tier is Tier.OVER_LIMIT)
        return self._all_but(over)

    def within_limit(self, gang: GangInfo, ranks: Sequence[Rank]) -> tuple[int, Mask | None]:
        """How many of these ranks its limit lets out now, and the nodes where it lets them all.

        Pods that are ending still count here, so that a team never holds more than its limit.
        """
        if not self.needed(gang):
            return len(ranks), None
        headroom = {
            each.allotment: each.allotment.limit - each.used - self._overhang(each.allotment)
            for each in self.positions(gang)
        }
        if all(room == math.inf for room in headroom.values()):
            return len(ranks), None
        most = max(*headroom.values(), 0)
        sums = list(takewhile(lambda total: total <= most, accumulate(_sizes(gang, ranks))))
        needed = sums[-1] if sums else 0
        return len(sums), self._all_but(a for a, room in headroom.items() if max(room, 0) < needed)

    def waits_for_pods_to_end(self, gang: GangInfo) -> bool:
        """Whether its team is at its limit only for as long as some of its pods take to end."""
        needed = self.needed(gang)
        rooms = [
            (each.allotment, each.allotment.limit - each.used) for each in self.positions(gang)
        ]
        return any(room - self._overhang(each) < needed <= room for each, room in rooms if needed)

    # Allotments

    def allotment(self, team: Account) -> Allotment:
        """An instance type with no accelerator left has none of a share's."""
        found = self._allotments.get((team.share, team.instance_type))
        return found or Allotment(team.share, (team.instance_type,))

    def used(self, allotment: Allotment) -> int:
        self._refresh()
        return self._sums(allotment.share, allotment)[0]

    def rows_of(self, allotments: Iterable[Allotment]) -> Ids:
        return self.bound.rows_of(chain.from_iterable(map(_accounts, allotments)))

    def borrowers(self) -> list[Allotment]:
        """Those of which more is used than is owned."""
        self._refresh()
        if self._borrowers is None:
            held = dict.fromkeys(map(self.allotment, self.bound.teams))
            self._borrowers = [each for each in held if self.used(each) > each.owned]
        return self._borrowers

    def kept_by(self, key: GangKey) -> dict[Allotment, int]:
        """The accelerators that are reserved for a gang."""
        self._refresh()
        sums: Counter[Allotment] = Counter()
        for each in self._kept[key].charges if key in self._kept else ():
            sums[self.allotment(each.team)] += each.accelerators
        return sums

    def usage(self) -> list[ShareUsage]:
        """Only bound pods count as used here."""
        by_share: dict[str, list[Allotment]] = {each.name: [] for each in self.shares}
        for each in dict.fromkeys(
            [*self._allotments.values(), *map(self.allotment, self.bound.teams)]
        ):
            by_share.setdefault(each.share, []).append(each)
        waiting: Counter[str] = Counter()
        for account, accelerators in chain(self._asked_for.items(), self._unplaced.items()):
            waiting[account.share] += accelerators
        by_share.setdefault(NO_SHARE, [])
        return [self._usage(name, own, waiting[name]) for name, own in by_share.items()]

    def _usage(self, name: str, own: list[Allotment], waiting: int) -> ShareUsage:
        used = [sum(self.bound.counts[each] for each in _accounts(a)) for a in own]
        limits = [each.limit for each in own if each.limit < math.inf]
        return ShareUsage(
            name,
            owned=sum(each.owned for each in own),
            used=sum(used),
            borrowed=sum(max(n - each.owned, 0) for n, each in zip(used, own, strict=True)),
            waiting=waiting,
            limit=int(sum(limits)) if limits else None,
            weight=own[0].weight if own else 1,
            instance_types=tuple(sorted({t for each in own for t in each.instance_types})),
        )

    def _allot(self) -> dict[tuple[str, str], Allotment]:
        each = (a for share in self.shares for a in share.allotments(self.hardware.accelerators))
        return {(a.share, name): a for a in each for name in a.instance_types or ("",)}

    def _dequeue(self, key: GangKey) -> None:
        self._positions.pop(key, None)
        self._waiting.pop(key, None)

    def _find_positions(self, gang: GangInfo, waiting: _Waiting) -> Iterable[Position]:
        # The room that is kept for a gang doesn't count against that gang.
        own = self.kept_by(gang.key) if gang.state.turn.preempting else {}
        needed = waiting.demand.accelerators
        for team, person in waiting.accounts:
            self._worked_out[team.share].gangs.add(gang.key)
            used, lately = self._sums(team.share, allotment := self.allotment(team))
            has_used = sum(self._sums(team.share, person))
            yield position(allotment, needed, used - own.get(allotment, 0), lately, has_used)

    def _sums(self, share: str, of: Allotment | _Accounts) -> tuple[int, float]:
        sums = self._worked_out[share].sums
        if (found := sums.get(of)) is None:
            accounts = _accounts(of) if isinstance(of, Allotment) else of
            lately = sum(self._recent.of(each, self._now) for each in accounts)
            found = sums[of] = sum(map(self._used, accounts)), lately
        return found

    def _outdate(self, shares: Iterable[str]) -> None:
        for share in shares:
            self._borrowers = None
            for key in self._worked_out.pop(share).gangs if share in self._worked_out else ():
                self._positions.pop(key, None)

    def _used(self, account: Account) -> int:
        return self.bound.counts[account] + self._reserved[account] - self._going.counts[account]

    def _overhang(self, allotment: Allotment) -> int:
        lingering = self._lingering.counts
        return sum(lingering[each] + self._unplaced[each] for each in _accounts(allotment))

    def _all_but(self, closed: Iterable[Allotment]) -> Mask | None:
        types = tuple(name for each in closed for name in each.instance_types)
        return ~self.hardware.nodes(types) if types else None

    def _anywhere(self, gang: GangInfo, whose: Attribution, ranks: list[Rank]) -> Charge | None:
        """For pods with no host, on the first instance type that could hold them."""
        if not ranks:
            return None
        sizes = _sizes(gang, ranks)
        types = self.hardware.types_for(gang.shape(ranks[sizes.index(max(sizes))]))
        name = next(filter(whose.share_on, types), types[0] if types else "")
        return charge(whose, gang.key.namespace, name, sum(sizes))

    def _count(self, member: _Member | None, sign: int) -> None:
        if member and member.unplaced:
            self._unplaced[member.unplaced.team] += sign * member.unplaced.accelerators
        if member and member.waiting:
            self._asked_for[member.waiting.team] += sign * member.waiting.accelerators

    def _refresh(self) -> None:
        ledger, pods = self._ledger, self._cache.fleet.pods
        seen = ledger.version, self.bound.version, self._syncs, self._now
        if self._seen == seen:
            return
        self._seen, changed = seen, self.bound.changed_shares
        self._version += 1
        holders = set[GangKey]().union(*map(ledger.holders, Reason)) & self._members.keys()
        for key in self._kept.keys() - holders:
            self._reserve(self._kept.pop(key).charges, -1)
        for key in holders:
            self._note_kept(key)
        # A pod on its way out and its successor's reservation are the same room.
        succeeded = set(ledger.predecessors(ledger.holders(Reason.REPLACEMENT)).tolist())
        going = self.bound.ending.union(pods.rows_of(self._evicted).tolist())
        changed |= self._going.follow(going | succeeded, self.bound.charges)
        rows = np.fromiter(going - succeeded, np.intp)
        rows = rows[pods.lifetimes["deletion"][rows] > self._now - config.OVERDUE_SECONDS]
        self._lingering.follow(rows.tolist(), self.bound.charges)
        self._outdate(changed)
        changed.clear()

    def _note_kept(self, key: GangKey) -> None:
        """Room that is kept for a gang's turn counts only once work has been stopped for it."""
        gang, entries, old = self._infos.get(key), self._ledger.of(key), self._kept.get(key)
        preempting = bool(gang and gang.state.turn.preempting)
        if old and old.entries is entries and old.preempting == preempting:
            return
        by_type: Counter[str] = Counter()
        slots = self._cache.fleet.table.slots
        for reason, host, footprint, _ in entries.values():
            if host in slots and (preempting or reason is not Reason.QUEUED):
                by_type[self.hardware.type_at(slots[host])] += footprint.accelerators
        whose = self._members[key].whose
        charges = [charge(whose, key.namespace, *each) for each in by_type.items()]
        if charges != (before := old.charges if old else []):
            self._reserve(before, -1)
            self._reserve(charges, 1)
        self._positions.pop(key, None)
        self._kept[key] = _Kept(entries, preempting, charges)

    def _reserve(self, charges: list[Charge], sign: int) -> None:
        add(self._reserved, charges, sign)
        self.bound.changed_shares.update(each.team.share for each in charges)


def _accounts(allotment: Allotment) -> list[Account]:
    return [team_account(allotment.share, name) for name in allotment.instance_types]


def _sizes(gang: GangInfo, ranks: Sequence[Rank]) -> list[int]:
    return [gang.footprint(rank).accelerators for rank in ranks]
