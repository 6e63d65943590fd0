"""The leader's gangs. A sync reads one from the cache, and files it under what it waits for."""

import math
from collections.abc import Collection, Iterable

from webhook.capacity.arrays import Mask
from webhook.fit.snapshot import Snapshot
from webhook.scheduler import config
from webhook.scheduler.cache.cache import Cache
from webhook.scheduler.cache.owners import Owner
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.config import Options
from webhook.scheduler.eviction.model import Eviction
from webhook.scheduler.forecast.occupancy import Drain, GangPods
from webhook.scheduler.gang import accounting, progress
from webhook.scheduler.gang import lifecycle as life
from webhook.scheduler.gang.assumed import AssumedPods
from webhook.scheduler.gang.default_level import EventualRoom, widened
from webhook.scheduler.gang.gathering import next_ranks, obstacle, whole
from webhook.scheduler.gang.info import GangInfo
from webhook.scheduler.gang.levels import settled
from webhook.scheduler.gang.lifecycle import Change, GangState, transition
from webhook.scheduler.gang.nodes import NODE, as_a_gang, is_a_node, node_key
from webhook.scheduler.gang.reading import pod_history, read_gang
from webhook.scheduler.gang.state import Turn
from webhook.scheduler.ledger import Ledger
from webhook.scheduler.moves.movable import MovablePods
from webhook.scheduler.node_request import placeholders_of, request_name
from webhook.scheduler.queue.order import Queue
from webhook.scheduler.quotas import is_incomplete, quota_in_the_way
from webhook.scheduler.recent_use import RecentUse
from webhook.scheduler.shares.teams import Teams
from webhook.scheduler.status import EvictionReason, Reason
from webhook.scheduler.timers import Timers
from webhook.workloads.reference import Reference


class Gangs:
    def __init__(self, cache: Cache, options: Options) -> None:
        self.cache = cache
        self.options = options
        self.timers = Timers()
        self.ledger = Ledger(cache.fleet)
        self.queue = Queue(self.ledger, options.queue_order)
        self.recent_use = RecentUse()
        self.states: dict[GangKey, GangState] = {}
        self.infos: dict[GangKey, GangInfo] = {}
        self.replacing: dict[GangKey, GangInfo] = {}  # these come before the queue
        self.provisioning: dict[GangKey, GangInfo] = {}  # that may have nodes asked for
        self.incomplete: dict[str, set[GangKey]] = {}  # by namespace: those that lack pods
        self.evictions: dict[GangKey, Eviction] = {}  # that are open, by beneficiary
        self.evicted: dict[str, Eviction] = {}  # the same, by the uid of each victim's pod
        self.pods = GangPods(cache.fleet.pods, self.evicted)
        self.eventual_room = EventualRoom(cache.fleet, self.pods)
        self.movable = MovablePods(cache)
        self.ownerless: set[GangKey] = set()  # whose workload may be yet to be seen
        self.unknown_kinds: set[str] = set()  # of those workloads
        self._assumed: dict[GangKey, AssumedPods] = {}
        self._by_workload: dict[str, dict[GangKey, None]] = {}

    @property
    def moves(self) -> dict[GangKey, Eviction]:
        return {key: e for key, e in self.evictions.items() if e.reason is EvictionReason.MOVE}

    @property
    def teams(self) -> Teams | None:
        """None unless a Share is defined."""
        return self.queue.teams

    def follow_shares(self, now: float) -> None:
        """After an edit of them. Every gang must then be synced, before any is given room."""
        if self.teams:
            self.teams.bound.close(now)
        args = self.cache, self.ledger, self.infos, self.evicted, self.recent_use
        self.queue.teams = Teams(*args) if self.cache.shares() else None

    def of_workload(self, uid: str) -> Collection[GangKey]:
        return self._by_workload.get(uid, {}).keys()

    def of_node(self, name: str) -> GangInfo:
        """To be given an Eviction at once."""
        key, node = (
            node_key(self.cache, name),
            Reference("v1", NODE, name, self.cache.node_uids.get(name, "")),
        )
        self.infos[key] = as_a_gang(
            self._apply(key, node, Turn(preempting=True)), self.cache, self.timers
        )
        return self.infos[key]

    def assumed(self, key: GangKey) -> AssumedPods:
        return self._assumed.get(key) or self._assumed.setdefault(key, AssumedPods())

    def snapshot(
        self,
        gang: GangInfo,
        ahead: Iterable[GangKey] | None = None,
        overriding: Iterable[GangKey] = (),
        nodes: Mask | None = None,
    ) -> Snapshot:
        """The room that it may have at its turn, or if only those gangs were ahead of it. It may
        take the room that the gangs in `overriding` keep for their replacements. Unless `nodes`
        are given, it has those on which its share's limit lets it run."""
        ahead = self.queue.ahead_of(gang) if ahead is None else ahead
        snapshot = self.ledger.snapshot((gang.key, *gang.revisions, *overriding), ahead)
        if nodes is None and self.teams:
            nodes = self.teams.open_nodes(gang)
        snapshot = snapshot if nodes is None else snapshot.only(nodes)
        if gang.spec.provisioning is None:
            return snapshot
        return snapshot.without(placeholders_of(self.cache, self._requests_it_may_use(gang)))

    def drain(self, now: float) -> Drain:
        return Drain(self.infos, self.ledger, self.pods, now)

    def pause(self, gang: GangInfo) -> str | None:
        """Why nothing may be decided for it now."""
        if self.cache.fleet.stale:
            return "closeranks can't see the cluster's current state"
        held, pod = self.options.held_keys(), gang.waiting[0].pod if gang.waiting else None
        if pod and (pod.spec.level in held or pod.spec.broadest_level in held):
            return "the nodes are being relabelled for a change of levels"
        return None

    def apply(self, gang: GangInfo, *changes: Change | None) -> None:
        gang.state = self._apply(gang.key, *changes)

    def restore(self, state: GangState) -> None:
        self._replace(state.key, state)

    def sync(self, key: GangKey, succeeded: Collection[str], now: float) -> GangInfo | None:
        """None for a gang of which nothing is left, neither a pod nor reserved room."""
        self.unfile(key)
        if (state := self.states.get(key)) and is_a_node(state, self.cache):
            return self._sync_node(state)
        before, pods = self.infos.pop(key, None), self.cache.gangs.get(key, {})
        owner = self._owner(key)
        state = self.states[key]
        state = self._apply(key, progress.of_evictions(state, pods, owner, self.evicted, now))
        revisions, reserved = self._revisions(key, owner), self.ledger.of(key)
        gang = read_gang(
            self.cache, state, self.assumed(key), owner, revisions, reserved, self.timers, now
        )
        self.ownerless.discard(key)
        if gang and not owner and gang.workload.kind != "Pod":
            self.ownerless.add(key)
            self.unknown_kinds.add(gang.spec.kind)
        if gang:
            self._follow_pods(gang, before, succeeded, now)
        if gang is None or not (pods or gang.state.replacing or _keeps_its_place(gang, now)):
            self.ledger.put(key, {})
            self._replace(key, None)
            self._assumed.pop(key, None)
            if self.teams:
                self.teams.forget(key)
            return None
        if gang.waiting or gang.unbound or gang.unreachable:
            gang, fit = settled(gang, now)
            self.apply(gang, fit)
            kept = [each.host for each in self.ledger.of(key).values() if each.host]
            gang = widened(gang, self.eventual_room, now, kept)
        self.infos[key] = gang
        if self.teams:
            self.teams.note(gang)
        if not self._file(gang, now):
            self.give_back_kept_room(key)
        return gang

    def unfile(self, key: GangKey) -> None:
        self.queue.remove(key)
        self.replacing.pop(key, None)
        self.provisioning.pop(key, None)
        if key in (incomplete := self.incomplete.get(key.namespace, set())):
            incomplete.remove(key)
            if not incomplete:
                del self.incomplete[key.namespace]

    def give_back_kept_room(self, key: GangKey) -> None:
        if (turn := self.states[key].turn).preempting:
            self._apply(key, turn._replace(preempting=False))
        self.ledger.drop(key, Reason.QUEUED)

    def _sync_node(self, state: GangState) -> GangInfo | None:
        self.infos.pop(state.key, None)
        if state.eviction:
            return self.infos.setdefault(state.key, as_a_gang(state, self.cache, self.timers))
        self._replace(state.key, None)
        return None

    def _apply(self, key: GangKey, *changes: Change | None) -> GangState:
        state = self.states.get(key) or GangState(key)
        for change in changes:
            if change is not None:
                state = transition(state, change)
        self._replace(key, state)
        return state

    def _replace(self, key: GangKey, new: GangState | None) -> None:
        """Keeps the indexes right."""
        old = self.states.pop(key, None)
        if new:
            self.states[key] = new
            if gang := self.infos.get(key):
                gang.state = new
        if (was := old and old.workload) != (workload := new and new.workload):
            if was:
                del self._by_workload[was.uid][key]
                if not self._by_workload[was.uid]:
                    del self._by_workload[was.uid]
            if workload:
                self._by_workload.setdefault(workload.uid, {})[key] = None
        if (eviction := new and new.eviction) is not self.evictions.get(key):
            self.evictions.pop(key, None)
            if eviction:
                self.evictions[key] = eviction
            self.ledger.put_places(key, eviction.places if eviction else [])
            self.evicted.clear()
            self.evicted.update({u: each for each in self.evictions.values() for u in each.pods})

    def _owner(self, key: GangKey) -> Owner | None:
        owners, pods = self.cache.owners, self.cache.gangs.get(key, {})
        workload, first = self._apply(key).workload, next(iter(pods.values()), None)
        known = owners.by_uid.get(workload.uid) if workload else None
        owner = known or (owners.of(first) if first else None)
        if owner:
            self._apply(key, owner.reference)
        elif first and (workload is None or workload.kind == "Pod"):
            stand_in = pods.get(workload.uid, first) if workload else first
            self._apply(key, stand_in.controller or stand_in.reference)
        return owner

    def _revisions(self, key: GangKey, owner: Owner | None) -> list[GangKey]:
        if owner is None:
            return []
        others = self.of_workload(owner.reference.uid)
        return [
            each for each in others if each != key and (owner.gangs == 1 or each.run == key.run)
        ]

    def _follow_pods(
        self, gang: GangInfo, before: GangInfo | None, succeeded: Collection[str], now: float
    ) -> None:
        lost_its_owner = bool(before and before.owner and not gang.owner)
        self.apply(gang, pod_history(gang, succeeded, lost_its_owner=lost_its_owner, now=now))
        if gang.placed and isinstance(gang.state.lifecycle, life.Gathering | life.Queued):
            self.apply(gang, life.Released(progress.adopted(gang, now)))
        lost = accounting.lost_ranks(before, gang, succeeded) if before else []
        if gang.state.run and (lost or gang.state.replacing):
            ranks = accounting.ranks_to_replace(gang, lost, self._lacking(gang), now)
            self.apply(gang, life.Replacing(ranks))
        reserved = self.ledger.of(gang.key)
        entries = accounting.reservations(gang, reserved, lost, now)
        if (lost or reserved) and not self._is_displaced(gang):
            entries |= accounting.kept_for_its_return(gang, reserved, lost, now)
        predecessors = [pod.uid for pod in (*gang.leaving, *gang.old_pods)] if entries else ()
        self.ledger.put(gang.key, entries, predecessors)
        self.apply(gang, progress.of_run(gang, now))
        self.pods.note(gang)

    def _is_displaced(self, gang: GangInfo) -> bool:
        evictions = filter(None, (self.evicted.get(pod.uid) for pod in gang.leaving))
        return any(each.reason is not EvictionReason.REQUEUE for each in evictions)

    def _lacking(self, gang: GangInfo) -> int:
        """How many more pods will want its room. What one revision leaves is for the latest."""
        if gang.owner and not (gang.placed or gang.waiting):
            others = map(self.infos.get, self.of_workload(gang.workload.uid))
            runs = {other.key.run for other in others if other and other.placed}
            if gang.key.run not in runs and len(runs) >= gang.owner.gangs:
                return 0  # a replica group that has been scaled away
        revisions: Iterable[GangInfo] = filter(None, map(self.infos.get, gang.revisions))
        latest = max((gang, *revisions), key=lambda each: each.state.pods.newest_at)
        return gang.wanted - len(latest.placed)

    def _file(self, gang: GangInfo, now: float) -> bool:
        """Returns whether it is in the queue."""
        has_not_started = isinstance(gang.state.lifecycle, life.Gathering | life.Queued)
        if lacks_pods := is_incomplete(gang):
            self.incomplete.setdefault(gang.key.namespace, set()).add(gang.key)
        if has_not_started:
            self.apply(gang, _held_back(gang, now) if lacks_pods else life.LacksPods("", -math.inf))
        if not gang.waiting or obstacle(gang) or not (ranks := next_ranks(gang, now)):
            return False
        if has_not_started:
            self.apply(gang, life.Gathered(gang.queued_at))
            if not gang.leaving:
                self.ledger.drop(gang.key, Reason.REPLACEMENT)  # kept for its return
        teams = self.teams
        if gang.hold or self.pause(gang) or (teams and teams.is_unknown(gang, now)):
            return False
        had_room = self._had_room(gang)
        demand = teams.enqueue(gang, ranks, had_room=had_room) if teams else None
        if gang.spec.provisioning and gang.waits_for_room and not gang.placed:
            self.provisioning[gang.key] = gang
        if gang.fits_nowhere and gang.waits_for_room:
            return False
        if had_room:
            self.replacing[gang.key] = gang
        request = gang.request(ranks, now)
        always = had_room or gang.revisions or gang.state.turn.preempting or not gang.waits_for_room
        self.queue.put(gang, request, 0 if always else request.pod_sets[0].pods, demand)
        gang.has_passed(gang.queued_at + self.options.reserve_after_seconds, now)
        return True

    def _had_room(self, gang: GangInfo) -> bool:
        """A new revision that asks for more than the old one holds takes its turn for that."""
        if gang.state.replacing:
            return True
        revisions = list(filter(None, map(self.infos.get, gang.revisions)))
        if not any(other.placed or other.state.replacing for other in revisions):
            return False
        if gang.state.refusal:
            return True  # it was given room, and the old pods that went for it don't come back
        held = sum(other.footprint(r).accelerators for other in revisions for r in other.placed)
        for other in revisions:
            entries = self.ledger.of(other.key).values()
            held += sum(e.footprint.accelerators for e in entries if e.reason is Reason.REPLACEMENT)
        return sum(gang.footprint(rank).accelerators for rank in whole(gang)) <= held

    def _requests_it_may_use(self, gang: GangInfo) -> list[str]:
        """Its own, and later ones: two gangs must not each hold half of a pool that can't grow."""
        if (own := gang.state.node_requests.open) is None:
            return [request_name(gang)] if gang.unbound else []
        others = filter(None, (g.state.node_requests.open for g in self.provisioning.values()))
        return [each.name for each in others if (each.since, each.name) >= (own.since, own.name)]


def _held_back(gang: GangInfo, now: float) -> life.LacksPods:
    if quota := quota_in_the_way(gang):
        return life.LacksPods(quota.name, math.inf)
    if gang.state.quota and not gang.staged:
        return life.LacksPods("", now + config.REPLACEMENT_SECONDS)
    current = gang.state.lifecycle
    until = current.quota_until if isinstance(current, life.Gathering) else -math.inf
    return life.LacksPods("", until)


def _keeps_its_place(gang: GangInfo, now: float) -> bool:
    """In the queue, while the pods that we have evicted are made again."""
    current = gang.state.lifecycle
    if not (gang.wanted and gang.owner and isinstance(current, life.Gathering)):
        return False
    return gang.owner.requeued or not gang.has_passed(current.until, now)
