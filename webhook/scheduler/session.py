"""What the actions work with, for one term of leading."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from webhook import keys
from webhook.fit.request import NodeRequest
from webhook.scheduler import config, events
from webhook.scheduler.cache.cache import Changes
from webhook.scheduler.cache.pods import GangKey, State
from webhook.scheduler.eviction.carrying_out import Evictions
from webhook.scheduler.eviction.model import Eviction
from webhook.scheduler.gang.gangs import Gangs
from webhook.scheduler.gang.info import GangInfo, pods_of
from webhook.scheduler.gang.lifecycle import Change, Evicting, GangState, Starting
from webhook.scheduler.operations import (
    Annotate,
    DeleteGang,
    Event,
    Fault,
    Operation,
    Release,
    WithdrawNodeRequest,
)
from webhook.scheduler.status import Gang


@dataclass(slots=True)
class LastAttempt:
    """What the actions found when they last tried a gang. A new leader just tries again."""

    planned_on: object = None  # all that the choice of its kept room rests on
    why_no_room_is_kept: str = ""
    why_it_does_not_preempt: str = ""
    preempt_again_at: float = -math.inf
    evict_again_at: float = -math.inf  # for any reason, as the API server has failed the last
    no_move_on: object = None  # all that the last vain search for a move rested on
    move_again_at: float = math.inf  # when that may change by itself
    why_it_is_not_evicted: str = ""
    node_request: NodeRequest | None = None


class Session:
    def __init__(self, gangs: Gangs, changes: Changes) -> None:
        self.gangs = gangs
        self.cache = gangs.cache
        self.ledger = gangs.ledger
        self.evictions = Evictions(gangs)
        self.now = 0.0
        self.operations: list[Operation] = []
        self.to_repair: dict[GangKey, None] = {}  # with a pod that is neither queued nor running
        self.overrunning: dict[GangKey, None] = {}  # in borrowed room
        self.synced: dict[GangKey, None] = {}  # since they were last reported on
        self.recorded: dict[GangKey, Gang] = {}  # as last sent to the API server
        self.next_regroup = -math.inf
        self.vacate_at = math.inf  # when nodes that are unwell or have a window are next looked at
        self.first_seen: dict[object, float] = {}  # of each such node, and each window that is near
        self._attempts: dict[GangKey, LastAttempt] = {}
        self._changes = changes

    def attempt(self, key: GangKey) -> LastAttempt:
        return self._attempts.get(key) or self._attempts.setdefault(key, LastAttempt())

    def may_evict_for(self, gang: GangInfo) -> bool:
        return gang.has_passed(self.attempt(gang.key).evict_again_at, self.now)

    def forget_attempt(self, key: GangKey) -> None:
        self._attempts.pop(key, None)

    def sync(self, key: GangKey) -> GangInfo | None:
        """After each change of a gang, whether the cluster's or our own."""
        gangs, changes = self.gangs, self._changes
        for filed in (changes.gangs, self.to_repair, self.overrunning):
            filed.pop(key, None)
        state, before = gangs.states.get(key), gangs.infos.get(key)
        outline = _outline(before)
        gang = gangs.sync(key, changes.succeeded, self.now)
        changes.succeeded.difference_update(state.pods.ranks if state else ())
        if outline != _outline(gang):
            changes.gangs.update(dict.fromkeys(r for g in (before, gang) if g for r in g.revisions))
        if gang is None:
            self._forget(key, state)
            return None
        if key not in gangs.provisioning and not gangs.pause(gang):
            self.withdraw_node_request(gang)
        self.synced[key] = None
        is_held = gang.waiting and (key in gangs.replacing or key not in gangs.queue.gangs)
        if is_held or gang.unbound or gang.unreachable:
            self.to_repair[key] = None
        if (run := gang.state.run) and gang.has_passed(run.borrowed_until, self.now):
            self.overrunning[key] = None
        self._follow_releases(gang)
        self.follow_eviction(gang)
        # `kubectl scale` goes through a subresource, which admission doesn't see.
        if (owner := gang.owner) and owner.stated_size not in ("", str(owner.size)):
            self.operations.append(Annotate(owner, {keys.GANG_SIZE: str(owner.size)}))
            self.cache.owners.put(replace(owner, stated_size=str(owner.size)))
        return gang

    def apply(self, gang: GangInfo, *changes: Change) -> None:
        self.gangs.apply(gang, *changes)
        self.synced[gang.key] = None

    def evict(self, gang: GangInfo, eviction: Eviction) -> None:
        """The only way in which running work is stopped."""
        self.evictions.open(gang, eviction)
        for key in dict.fromkeys([*self.evictions.gangs_of(eviction), gang.key]):
            self.sync(key)

    def follow_eviction(self, gang: GangInfo) -> None:
        eviction = gang.state.eviction
        for key in self.evictions.gangs_of(eviction):
            if key not in self.gangs.infos:  # a new leader would take its pods for single ones
                self.sync(key)
        self.operations += self.evictions.follow(gang, self.now)
        if eviction is not gang.state.eviction:
            self.sync_later(gang.key, *self.evictions.gangs_of(eviction))

    def sync_later(self, *keys: GangKey) -> None:
        self._changes.gangs.update(dict.fromkeys(keys))

    def withdraw_node_request(self, gang: GangInfo) -> None:
        if (requests := gang.state.node_requests).open:
            self._withdraw(gang.state)
            self.apply(gang, requests._replace(open=None))
            self.attempt(gang.key).node_request = None

    def tell(self, gang: GangInfo, reason: str, message: str) -> None:
        self.operations.append(events.event(gang, reason, message))

    @contextmanager
    def guarding(self, key: GangKey) -> Iterator[None]:
        """One gang that we can't handle must hold up neither itself nor any other."""
        try:
            yield
        except Exception as error:
            self.operations.append(Fault(key, error))
            self.gangs.unfile(key)
            self.to_repair.pop(key, None)
            self.overrunning.pop(key, None)
            if gang := self.gangs.infos.get(key):
                self.withdraw_node_request(gang)
            assumed = self.gangs.assumed(key)
            why = "Left to kube-scheduler, after a bug in closeranks. Its log has more."
            for pod in self.cache.gangs.get(key, {}).values():
                if pod.state is State.GATED and pod.uid not in assumed:
                    assumed.assume(pod.uid, None, self.now)
                    told = Event(key.namespace, pod.reference, events.UNGATED, why, warning=True)
                    self.operations += [Release(pod, None), told]

    def _follow_releases(self, gang: GangInfo) -> None:
        assumed, now = gang.assumed, self.now
        if isinstance(gang.state.lifecycle, Evicting) and gang.state.lifecycle.requeues:
            return
        for uid, assignment in list(assumed.take_retries(now)):
            # A gang that is starting goes back in the queue whole. Any other pod gets another host.
            is_late = now >= assumed[uid].since + config.DELAYED_BINDING_SECONDS
            if is_late and assignment and not isinstance(gang.state.lifecycle, Starting):
                assumed.forget(uid)
                self.sync_later(gang.key)
            else:
                vacates = bool(gang.spec.provisioning)
                self.operations.append(Release(self.cache.pods[uid], assignment, vacates))
        gang.has_passed(assumed.retry_at, now)
        self.operations += assumed.take_announcements({pod.uid for pod in pods_of(gang.placed)})

    def _withdraw(self, state: GangState) -> None:
        if request := state.node_requests.open:
            self.operations.append(WithdrawNodeRequest(request.name))
            self.ledger.version += 1  # another gang may be waiting for its share of the cap

    def _forget(self, key: GangKey, state: GangState | None) -> None:
        self.forget_attempt(key)
        self.evictions.forget(key)
        if state:
            self._withdraw(state)
            self.sync_later(*self.evictions.gangs_of(state.eviction))
        if recorded := self.recorded.pop(key, None):
            self.operations.append(DeleteGang(key.namespace, recorded.spec))


def _outline(gang: GangInfo | None) -> object:
    """All that a gang's other revisions depend on."""
    if gang is None or not gang.revisions:
        return None
    return len(gang.waiting), len(gang.placed), len(gang.leaving), bool(gang.state.replacing)
