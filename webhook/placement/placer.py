"""The placer's door: pods, workloads and the time go in, and actions come out.

It stores nothing. A released pod's annotation names its host, so a new leader rebuilds all from the
API server.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping

from webhook.capacity.fleet import Fleet
from webhook.placement import holds
from webhook.placement.actions import Action, Evict, Release
from webhook.placement.gangs import Roster
from webhook.placement.leader import Leader
from webhook.placement.members import GangKey, Member
from webhook.placement.owners import Owner, Owners
from webhook.placement.promises import Promises
from webhook.placement.standing import World
from webhook.placement.volumes import Volumes

RESERVE_AFTER_SECONDS = 300.0
_EVICTION_RETRY_SECONDS = 60.0


class Placer:
    """Whoever feeds it also feeds `fleet`, and does that first."""

    def __init__(
        self,
        fleet: Fleet,
        *,
        reserve_after_seconds: float = RESERVE_AFTER_SECONDS,
        held_keys: Callable[[], Collection[str]] = tuple,
    ) -> None:
        self.world = World(fleet, Roster(), Owners(), Promises(fleet), Volumes())
        self.leader: Leader | None = None
        self._reserve_after_seconds = reserve_after_seconds
        self._held_keys = held_keys

    def lead(self, now: float) -> Leader:
        self.resign()
        self.world.promises.adopt(self.world.roster.members.values(), now)
        self.leader = Leader(self.world, self._reserve_after_seconds, self._held_keys)
        return self.leader

    def resign(self) -> None:
        if self.leader:
            self.leader.reservations.lift()
            self.world.promises.clear()
            for gang in self.world.roster.gangs.values():
                self.world.promises.set_holds(gang, ())
                gang.planned, gang.moving, gang.evicting = 0, False, set()
        self.leader = None

    def step(self, now: float) -> list[Action]:
        return self.leader.step(now) if self.leader else []

    @property
    def next_step_at(self) -> float:
        return self.leader.next_step_at if self.leader else math.inf

    @property
    def waiting(self) -> Mapping[GangKey, float]:
        """Since when each gang has had a pod at the gate. Only the leader counts them."""
        return self.leader.waiting if self.leader else {}

    def put_member(self, member: Member, now: float) -> None:
        old = self.world.roster.members.get(member.uid)
        if old == member:
            return
        if old and old.gang != member.gang:
            self.remove_member(member.uid, now)
            old = None
        elif old:
            member.since = old.since
        self.world.roster.put(member).note_change(old.state if old else None, member.state, now)
        self.world.promises.follow(member)
        self._changed(member.gang)

    def remove_member(self, uid: str, now: float, *, succeeded: bool = False) -> None:
        world = self.world
        member = world.roster.members.get(uid)
        if member is None:
            return
        was_evicted = uid in world.roster.gangs[member.gang].evicting
        gang = world.roster.remove(member)
        world.promises.drop(uid)
        if not succeeded:
            gang.note_change(member.state, None, now)
        if not gang.members:
            world.promises.set_holds(gang, ())
            for other in self._revisions(gang.key):
                self._changed(other)
        elif succeeded:
            gang.planned = max(gang.planned - 1, 0)
        elif member.needs is None and not was_evicted:
            if not self.leader:
                gang.holds = [hold for hold in gang.holds if hold.expires > now]
            holds.leave_room(gang, member, world.owners.of(member), now)
        self._changed(member.gang)

    def change_owner(self, old: Owner | None, new: Owner | None) -> None:
        if old:
            self.world.owners.remove(old)
        if new:
            self.world.owners.put(new)
        for owner in filter(None, (old, new)):
            for gang in self.world.roster.labelled(owner.namespace, owner.label):
                if self.world.owners.of(next(iter(gang.members.values()))) in (new, None):
                    self._changed(gang.key)

    def volumes_changed(self) -> None:
        for key in self.waiting:
            gang = self.world.roster.gangs.get(key)
            if gang and any(member.claims for member in gang.members.values()):
                self._changed(key)

    def release_failed(self, release: Release, reason: str, now: float) -> None:
        self.world.promises.refused(release.member.uid, reason, now)
        self._changed(release.member.gang)

    def eviction_failed(self, eviction: Evict, reason: str, now: float) -> None:
        if gang := self.world.roster.gangs.get(eviction.gang):
            self.world.promises.set_holds(gang, (h for h in gang.holds if not h.planned))
            gang.evicting, gang.moving = set(), False
            gang.regroup_obstacle, gang.next_regroup = reason, now + _EVICTION_RETRY_SECONDS
            self._changed(gang.key)

    def kinds_without_owner(self) -> set[str]:
        """Of the gangs that have changed since the last step."""
        gangs = (
            self.world.roster.gangs.get(key) for key in (self.leader.changed if self.leader else ())
        )
        members = (next(iter(gang.members.values())) for gang in gangs if gang)
        return {member.terms.kind for member in members if not self.world.owners.of(member)}

    def keys_in_use(self) -> set[str]:
        terms = {gang.terms for gang in self.world.roster.gangs.values()}
        return {
            key
            for t in terms
            for key in (t.level, t.limit, t.partition_level, t.spread_level)
            if key
        }

    def _revisions(self, key: GangKey) -> Iterator[GangKey]:
        if key.revision and not key.run:
            yield from (gang.key for gang in self.world.roster.labelled(*key[:2]))

    def _changed(self, key: GangKey) -> None:
        if self.leader:
            self.leader.changed.add(key)
