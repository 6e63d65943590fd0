"""The leader's gangs. A sync reads one from the cache, and files it under what it waits for."""

import math
from collections.abc import Callable, Collection, Iterable

from webhook.fit.snapshot import Snapshot
from webhook.scheduler import accounting
from webhook.scheduler.cache.cache import Cache
from webhook.scheduler.cache.owners import Owner
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.gang import GangInfo
from webhook.scheduler.gathering import REPLACEMENT_SECONDS, next_ranks, obstacle
from webhook.scheduler.ledger import Ledger
from webhook.scheduler.levels import settled
from webhook.scheduler.node_request import placeholders_of, request_name
from webhook.scheduler.occupancy import Drain, GangPods
from webhook.scheduler.queue import Queue, QueueOrder
from webhook.scheduler.quotas import is_short, quota_in_the_way
from webhook.scheduler.reading import read_gang
from webhook.scheduler.recovery import adopt
from webhook.scheduler.state import GangState
from webhook.scheduler.status import Reason
from webhook.workloads.reference import Reference

REMAKE_SECONDS = 60.0  # for a controller to make the pods of a gang that was put back in the queue


class Gangs:
    def __init__(
        self, cache: Cache, order: QueueOrder, held_keys: Callable[[], Collection[str]]
    ) -> None:
        self.cache = cache
        self.ledger = ledger = Ledger(cache.fleet)
        bound = cache.fleet.pods.accelerators
        self.queue = Queue(ledger, order, lambda name: bound[name] + ledger.accelerators[name])
        self.states: dict[GangKey, GangState] = {}
        self.infos: dict[GangKey, GangInfo] = {}
        self.owed: dict[GangKey, GangInfo] = {}  # these come before the queue
        self.provisioning: dict[GangKey, GangInfo] = {}  # that may have nodes asked for
        self.short: dict[str, set[GangKey]] = {}  # by namespace: not started, and lacking pods
        self.pods = GangPods(cache.fleet.pods)
        self.ownerless: set[GangKey] = set()  # whose workload may be yet to be seen
        self.unknown_kinds: set[str] = set()  # of those workloads
        self.found_running: set[GangKey] = set()  # when the term began
        self._held_keys = held_keys
        self._by_workload: dict[str, dict[GangKey, GangState]] = {}

    def of_workload(self, uid: str) -> Collection[GangKey]:
        return self._by_workload.get(uid, {}).keys()

    def snapshot(self, gang: GangInfo, ahead: Iterable[GangKey] | None = None) -> Snapshot:
        """The room that it may have at its turn, or if only those gangs were ahead of it."""
        ahead = self.queue.ahead_of(gang) if ahead is None else ahead
        snapshot = self.ledger.snapshot((gang.key, *gang.revisions), ahead)
        if gang.spec.provisioning is None:
            return snapshot
        return snapshot.without(placeholders_of(self.cache, self._requests_it_may_use(gang)))

    def drain(self, now: float) -> Drain:
        return Drain(self.infos, self.ledger, self.pods, now)

    def pause(self, gang: GangInfo) -> str | None:
        """Why nothing may be decided for it now."""
        if self.cache.fleet.stale:
            return "closeranks can't see the cluster's current state"
        held, pod = self._held_keys(), gang.waiting[0].pod if gang.waiting else None
        if pod and (pod.spec.level in held or pod.spec.limit in held):
            return "the nodes are being relabelled for a change of levels"
        return None

    def add(self, state: GangState) -> GangState:
        if (other := self.states.get(state.key, state)) is not state:
            self._unindex(other)
        self.states[state.key] = state
        if state.workload:
            self._by_workload.setdefault(state.workload.uid, {})[state.key] = state
        return state

    def sync(self, key: GangKey, succeeded: Collection[str], now: float) -> GangInfo | None:
        """None for a gang of which nothing is left, neither a pod nor reserved room."""
        self.unfile(key)
        state, before = self.states.get(key) or self.add(GangState(key)), self.infos.pop(key, None)
        owner = self._owner(state)
        revisions = self._revisions(state, owner)
        gang = read_gang(self.cache, state, owner, revisions, self.ledger.of(key), succeeded, now)
        self.ownerless.discard(key)
        if gang and not owner and gang.workload.kind != "Pod":
            self.ownerless.add(key)
            self.unknown_kinds.add(gang.spec.kind)
        if key in self.found_running:
            # Whether its start ever ended is not known, and in doubt it is not put back.
            self.found_running.remove(key)
            state.has_run = True
        if before and before.owner and not owner:
            state.lost_at = now
        if gang:
            lost = accounting.lost_ranks(before, gang, succeeded) if before else []
            if gang.placed and state.start_time is None:
                adopt(gang, now)
            entries = accounting.reservations(
                gang, self.ledger.of(key), lost, self._lacking(gang), now
            )
            outgoing = [pod.uid for pod in (*gang.leaving, *gang.old_pods)] if entries else ()
            self.ledger.put(key, entries, outgoing)
            _note_progress(gang)
            self.pods.note(gang)
        if gang is None or not (key in self.cache.gangs or state.owed or _is_requeued(gang, now)):
            self._forget(state)
            return None
        if gang.waiting or gang.unbound or gang.unreachable:
            gang = settled(gang, now)
        self.infos[key] = gang
        self._note_quota(gang, now)
        if not (gang.waiting and self._file(gang, now)):
            self.give_back_kept_room(key)
        return gang

    def unfile(self, key: GangKey) -> None:
        self.queue.remove(key)
        self.owed.pop(key, None)
        self.provisioning.pop(key, None)
        if key in (short := self.short.get(key.namespace, set())):
            short.remove(key)
            if not short:
                del self.short[key.namespace]

    def give_back_kept_room(self, key: GangKey) -> None:
        if key in self.ledger.holders(Reason.QUEUED):
            self.states[key].preempting = False
            entries = self.ledger.of(key).items()
            self.ledger.update(key, {n: r for n, r in entries if r.reason is not Reason.QUEUED})

    def _owner(self, state: GangState) -> Owner | None:
        owners, pods = self.cache.owners, self.cache.gangs.get(state.key, {})
        first = next(iter(pods.values()), None)
        known = owners.by_uid.get(state.workload.uid) if state.workload else None
        owner = known or (owners.of(first) if first else None)
        if owner:
            self._set_workload(state, owner.reference)
        elif first and (state.workload is None or state.workload.kind == "Pod"):
            stand_in = pods.get(state.workload.uid, first) if state.workload else first
            self._set_workload(state, stand_in.controller or stand_in.reference)
        return owner

    def _set_workload(self, state: GangState, workload: Reference) -> None:
        if state.workload != workload:
            self._unindex(state)
            state.workload = workload
            self.add(state)

    def _revisions(self, state: GangState, owner: Owner | None) -> list[GangKey]:
        if owner is None:
            return []
        key, others = state.key, self.of_workload(owner.reference.uid)
        return [
            each for each in others if each != key and (owner.gangs == 1 or each.run == key.run)
        ]

    def _lacking(self, gang: GangInfo) -> int:
        """How many more pods will want its room. What one revision leaves is for the latest."""
        if gang.owner and not (gang.placed or gang.waiting):
            others = map(self.infos.get, self.of_workload(gang.workload.uid))
            runs = {other.key.run for other in others if other and other.placed}
            if gang.key.run not in runs and len(runs) >= gang.owner.gangs:
                return 0  # a replica group that has been scaled away
        revisions: Iterable[GangInfo] = filter(None, map(self.infos.get, gang.revisions))
        latest = max((gang, *revisions), key=lambda each: each.state.newest_pod_at)
        return gang.wanted - len(latest.placed)

    def _note_quota(self, gang: GangInfo, now: float) -> None:
        state = gang.state
        if gang.placed:
            state.recounts = 0
        if not is_short(gang):
            state.quota, state.quota_until = "", -math.inf
            return
        self.short.setdefault(gang.key.namespace, set()).add(gang.key)
        if quota := quota_in_the_way(gang):
            state.quota, state.quota_until = quota.name, math.inf
        elif state.quota:
            state.quota, state.quota_until = "", now + REPLACEMENT_SECONDS

    def _file(self, gang: GangInfo, now: float) -> bool:
        """Returns whether it is in the queue."""
        if obstacle(gang) or self.pause(gang) or not (ranks := next_ranks(gang, now)):
            return False
        if gang.spec.provisioning and gang.waits_for_room and not gang.placed:
            self.provisioning[gang.key] = gang
        if gang.fits_nowhere and gang.waits_for_room:
            return False
        revisions = filter(None, map(self.infos.get, gang.revisions))
        had_room = gang.state.owed or any(other.placed or other.state.owed for other in revisions)
        if had_room:
            self.owed[gang.key] = gang
        request = gang.request(ranks, now)
        always = had_room or gang.state.preempting or not gang.waits_for_room
        self.queue.put(gang, request, 0 if always else request.pod_sets[0].pods)
        return True

    def _requests_it_may_use(self, gang: GangInfo) -> list[str]:
        """Its own, and later ones: two gangs must not each hold half of a pool that can't grow."""
        if (own := gang.state.ordered) is None:
            return [request_name(gang)] if gang.unbound else []
        orders = filter(None, (each.state.ordered for each in self.provisioning.values()))
        return [each.name for each in orders if (each.since, each.name) >= (own.since, own.name)]

    def _forget(self, state: GangState) -> None:
        self._unindex(state)
        self.ledger.put(state.key, {})
        del self.states[state.key]

    def _unindex(self, state: GangState) -> None:
        if state.workload:
            alike = self._by_workload[state.workload.uid]
            del alike[state.key]
            if not alike:
                del self._by_workload[state.workload.uid]


def _note_progress(gang: GangInfo) -> None:
    state = gang.state
    if gang.placed and not (gang.unbound or state.owed or state.has_run):
        state.has_run, state.queued_at = True, math.inf
        state.requeues, state.refused_nodes, state.refusal = 0, frozenset(), ""
        state.not_ordered, state.next_order, state.failed_orders = "", -math.inf, 0


def _is_requeued(gang: GangInfo, now: float) -> bool:
    """It keeps its place in the queue while its pods are made again."""
    state = gang.state
    is_between = state.queued_at < math.inf and now < state.lost_at + REMAKE_SECONDS
    return bool(gang.wanted and gang.owner and (gang.owner.requeued or is_between))
