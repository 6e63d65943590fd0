"""Room that is spoken for, and that no bound pod holds.

A rank's reservation begins when it is given a host, and ends when its pod is bound there or
anywhere else. It begins again if that pod is lost.
"""

from collections import Counter
from collections.abc import Collection, Container, Iterable, KeysView, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from webhook.capacity.arrays import Ids
from webhook.capacity.fleet import Fleet
from webhook.capacity.records import Footprint
from webhook.capacity.usage import Usage
from webhook.fit.snapshot import Snapshot
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.eviction.model import Place
from webhook.scheduler.status import Reason


class Reservation(NamedTuple):
    reason: Reason
    host: str
    footprint: Footprint
    until: float


Reservations = Mapping[int, Reservation]  # by rank
_Hosts = dict[Footprint, list[str]]


class Ledger:
    def __init__(self, fleet: Fleet) -> None:
        self.version = 0
        self.accelerators: Counter[str] = Counter()  # of released pods, by namespace
        self.fleet = fleet
        self._entries: dict[GangKey, Reservations] = {}
        self._hosts: dict[Reason, dict[GangKey, _Hosts]] = {reason: {} for reason in Reason}
        self._predecessors: dict[GangKey, Collection[str]] = {}
        self._places: dict[GangKey, Sequence[Place]] = {}  # by the gang that their move is for
        self._seen: tuple[int, int, int] | None = None
        self._snapshots: dict[tuple[frozenset[GangKey], frozenset[GangKey]], Snapshot] = {}

    def of(self, gang: GangKey) -> Reservations:
        return self._entries.get(gang, {})

    def holders(self, reason: Reason) -> KeysView[GangKey]:
        return self._hosts[reason].keys()

    def kept_hosts(self) -> set[str]:
        """Those that Gang objects name: all but the hosts of released pods."""
        kept = (by_gang for why, by_gang in self._hosts.items() if why is not Reason.RELEASED)
        rooms = (room for by_gang in kept for room in by_gang.values())
        return {host for room in rooms for hosts in room.values() for host in hosts}

    def predecessors(self, gangs: Iterable[GangKey]) -> Ids:
        """The index's rows of the pods whose room these gangs take over."""
        return self.fleet.pods.rows_of(uid for g in gangs for uid in self._predecessors.get(g, ()))

    def put(self, gang: GangKey, entries: Reservations, predecessors: Collection[str] = ()) -> None:
        """`predecessors` are the pods whose room the gang takes over, once they have gone."""
        predecessors = tuple(predecessors) if entries else ()
        if entries == self.of(gang) and predecessors == self._predecessors.get(gang, ()):
            return
        self.version += 1
        self._count(gang, -1)
        self._entries.pop(gang, None)
        self._predecessors.pop(gang, None)
        for by_gang in self._hosts.values():
            by_gang.pop(gang, None)
        if entries:
            self._entries[gang] = entries
        if predecessors:
            self._predecessors[gang] = predecessors
        for reason, host, footprint, _ in entries.values():
            self._hosts[reason].setdefault(gang, {}).setdefault(footprint, []).append(host)
        self._count(gang, 1)

    def update(self, gang: GangKey, entries: Reservations) -> None:
        self.put(gang, entries, self._predecessors.get(gang, ()))

    def drop(self, gang: GangKey, reason: Reason, on: Container[str] | None = None) -> None:
        """Its reservations of that kind, or only those `on` these hosts."""
        if gang in self._hosts[reason]:
            entries = self.of(gang).items()
            dropped = {n for n, r in entries if r.reason is reason and (on is None or r.host in on)}
            self.update(gang, {n: r for n, r in entries if n not in dropped})

    def put_places(self, gang: GangKey, places: Sequence[Place]) -> None:
        """For the work that is moved for this gang. No snapshot has that room."""
        self.version += self._places.pop(gang, []) != places
        if places:
            self._places[gang] = places

    def usage_of(self, places: Iterable[Place]) -> Usage:
        slots = self.fleet.table.slots
        known = [each for each in places if each.host in slots]
        where = np.array([slots[each.host] for each in known], int)
        return Usage([each.footprint for each in known], np.arange(len(known)), where)

    def snapshot(self, own: Iterable[GangKey] = (), ahead: Iterable[GangKey] = ()) -> Snapshot:
        """The room that is free now, to a gang that may use the replacement room of `own`, and
        that must leave the gangs `ahead` of it the room that is kept for their turn."""
        table = self.fleet.table
        if self._seen != (seen := (self.version, table.version, table.cursor)):
            self._seen, self._snapshots = seen, {}
        replacing = self._hosts[Reason.REPLACEMENT]
        key = frozenset(gang for gang in own if gang in replacing), frozenset(ahead)
        if key not in self._snapshots:
            if key[1]:
                self._snapshots[key] = self.snapshot(key[0]).taking(
                    self.usage(Reason.QUEUED, key[1])
                )
            else:
                self._snapshots[key] = self._less_replacements(replacing.keys() - key[0])
        return self._snapshots[key]

    def usage(self, reason: Reason, gangs: Iterable[GangKey]) -> Usage:
        slots, present = self.fleet.table.slots, self.fleet.table.present
        numbers: dict[Footprint, int] = {}
        which: list[int] = []
        where: list[int] = []
        for gang in gangs:
            for footprint, hosts in self._hosts[reason].get(gang, {}).items():
                found = [slots[host] for host in hosts if host in slots]
                which += [numbers.setdefault(footprint, len(numbers))] * len(found)
                where += found
        exists = present[where]
        return Usage(list(numbers), np.array(which, int)[exists], np.array(where, int)[exists])

    def _less_replacements(self, gangs: Collection[GangKey]) -> Snapshot:
        now = Snapshot(self.fleet).frozen()
        if released := self._hosts[Reason.RELEASED]:
            now = now.taking(self.usage(Reason.RELEASED, released))
        for places in self._places.values():
            now = now.taking(self.usage_of(places))
        if not gangs:
            return now
        # A pod on its way out and its successor's reservation are the same room, counted once.
        predecessors = self.predecessors(gangs)
        later = now.without(predecessors).taking(self.usage(Reason.REPLACEMENT, gangs))
        return later.within(now) if len(predecessors) else later

    def _count(self, gang: GangKey, sign: int) -> None:
        for footprint, hosts in self._hosts[Reason.RELEASED].get(gang, {}).items():
            self.accelerators[gang.namespace] += sign * len(hosts) * footprint.accelerators
        if not self.accelerators[gang.namespace]:
            del self.accelerators[gang.namespace]
