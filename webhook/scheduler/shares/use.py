"""The accelerators that each team and person holds, and has held lately."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from webhook.capacity.arrays import Counts, Ids, Mask, grown
from webhook.capacity.hardware import Hardware
from webhook.capacity.records import RESIDENT
from webhook.policy.shares import NO_SHARE, Attribution
from webhook.scheduler import config
from webhook.scheduler.cache import attribution
from webhook.scheduler.cache.cache import Cache
from webhook.scheduler.recent_use import Account, RecentUse, accounts


class Charge(NamedTuple):
    team: Account
    person: Account  # or, for work in no share, its namespace
    accelerators: int


def charge(whose: Attribution, namespace: str, instance_type: str, accelerators: int) -> Charge:
    name = share.name if (share := whose.share_on(instance_type)) else NO_SHARE
    return Charge(*accounts(name, namespace, whose.submitter, instance_type), accelerators)


def add(counts: Counter[Account], charges: Iterable[Charge], sign: int = 1) -> None:
    for team, person, accelerators in charges:
        counts[team] += sign * accelerators
        counts[person] += sign * accelerators


class Tally:
    """The sums of some pods' charges. It is cheap to bring up to date when few have changed."""

    def __init__(self) -> None:
        self.counts: Counter[Account] = Counter()
        self._charges: dict[int, Charge] = {}  # by row

    def follow(self, rows: Iterable[int], charges: Mapping[int, Charge]) -> set[str]:
        """Returns the shares whose sums may have changed."""
        old, new = self._charges, {row: charges[row] for row in rows if row in charges}
        gone = [each for row, each in old.items() if new.get(row) is not each]
        come = [each for row, each in new.items() if old.get(row) is not each]
        add(self.counts, gone, -1)
        add(self.counts, come)
        self._charges = new
        return {each.team.share for each in (*gone, *come)}


class BoundUse:
    """Of the accelerator pods in enabled namespaces. A pod is looked up when its row changes."""

    def __init__(self, cache: Cache, recent: RecentUse) -> None:
        self.version = 0
        self.counts: Counter[Account] = Counter()
        self.charges: dict[int, Charge] = {}  # by row
        self.changed_shares: set[str] = set()  # since its reader last cleared it
        self.ending: set[int] = set()  # rows
        self.teams: dict[Account, int] = {}  # numbered from 1
        self._cache, self._recent, self._pods = cache, recent, cache.fleet.pods
        self._team_of: Ids = np.zeros(0, np.int32)
        self._has_controller: Mask = np.zeros(0, bool)
        self._unseen: dict[int, float] = {}  # rows whose workload may yet be seen, and until when
        self._retry_at = -math.inf
        self._changed = self._pods.changed_rows = set(self._pods.with_accelerators().tolist())

    @property
    def is_behind(self) -> bool:
        return bool(self._changed)

    def close(self, now: float) -> None:
        self._pods.changed_rows = None
        for account in self.counts:
            self._recent.hold(account, 0, now)

    def outdate(self, rows: Ids) -> None:
        self._changed.update(rows.tolist())

    def catch_up(self, hardware: Hardware, now: float, out_of_time: Callable[[], bool]) -> bool:
        """Returns whether it has."""
        if len(self._team_of) < len(self._pods.slots):
            self._team_of = grown(self._team_of, len(self._pods.slots))
            self._has_controller = grown(self._has_controller, len(self._pods.slots))
        if self._unseen and now >= self._retry_at:
            self._changed.update(self._unseen)
            self._retry_at = now + config.MOMENT_SECONDS
        while self._changed:
            self._note(self._changed.pop(), hardware, now)
            if out_of_time():
                break
        return not self._changed

    def rows_of(self, teams: Iterable[Account]) -> Ids:
        wanted = np.zeros(len(self.teams) + 1, bool)
        wanted[[self.teams[each] for each in teams if each in self.teams]] = True
        return np.flatnonzero(wanted[self._team_of])

    def team_numbers(self, rows: Ids) -> Counts:
        """0 for a pod that doesn't count."""
        return self._team_of[rows]

    def has_controller(self, rows: Ids) -> Mask:
        """One that would make it again elsewhere, as a DaemonSet would not."""
        return self._has_controller[rows]

    def charges_of(self, rows: Iterable[int]) -> Iterator[Charge]:
        return filter(None, map(self.charges.get, rows))

    def _note(self, row: int, hardware: Hardware, now: float) -> None:
        pods, new = self._pods, None
        traits, until = pods.traits(row), self._unseen.pop(row, now + config.SETTLE_SECONDS)
        self.version += 1
        self.ending.discard(row)
        if (held := traits.footprint.accelerators) and self._cache.is_enabled(traits.namespace):
            whose = attribution.of_row(self._cache, row)
            new = charge(whose, traits.namespace, hardware.type_at(pods.slots.item(row)), held)
            if pods.is_ending(row):
                self.ending.add(row)
            if not whose.is_final and now < until:
                self._unseen[row] = until
        if (old := self.charges.pop(row, None)) is not None:
            self._count(old, -1, now)
        self._team_of[row] = self.teams.setdefault(new.team, len(self.teams) + 1) if new else 0
        self._has_controller[row] = bool(traits.owner) and traits.footprint.priority < RESIDENT
        if new:
            self.charges[row] = new
            self._count(new, 1, now)

    def _count(self, each: Charge, sign: int, now: float) -> None:
        add(self.counts, [each], sign)
        self.changed_shares.add(each.team.share)
        for account in each[:2]:
            self._recent.hold(account, self.counts[account], now)
