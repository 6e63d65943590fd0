"""What the actions work with, for one term of leading."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from webhook import keys
from webhook.scheduler import events
from webhook.scheduler.cache.cache import Changes
from webhook.scheduler.cache.pods import GangKey, State
from webhook.scheduler.deadlines import deadlines
from webhook.scheduler.gang import GangInfo
from webhook.scheduler.gangs import Gangs
from webhook.scheduler.limits import overruns_at
from webhook.scheduler.operations import (
    Annotate,
    DeleteGang,
    Event,
    Fault,
    Operation,
    Release,
    WithdrawNodeRequest,
)
from webhook.scheduler.state import AssumedPod, GangState
from webhook.scheduler.timers import Timers


class Hold(NamedTuple):
    """A workload that we have suspended is not resumed before this gang has started."""

    gang: GangKey
    since: float
    until: float


class Session:
    def __init__(self, gangs: Gangs, changes: Changes, reserve_after_seconds: float) -> None:
        self.gangs = gangs
        self.cache = gangs.cache
        self.ledger = gangs.ledger
        self.reserve_after_seconds = reserve_after_seconds
        self.now = 0.0
        self.operations: list[Operation] = []
        self.timers = Timers()
        self.unsettled: dict[GangKey, None] = {}  # with a pod that is neither queued nor running
        self.synced: dict[GangKey, None] = {}  # since they were last reported on
        self.next_regroup = -math.inf
        self.resumed_at: dict[str, float] = {}  # by workload
        self.holds: dict[str, Hold] = {}  # likewise
        self._changes = changes

    def sync(self, key: GangKey) -> GangInfo | None:
        """After each change of a gang, whether the cluster's or our own."""
        gangs, changes = self.gangs, self._changes
        changes.gangs.pop(key, None)
        self.unsettled.pop(key, None)
        state, before = gangs.states.get(key), gangs.infos.get(key)
        known = list(state.ranks) if state else ()
        gang = gangs.sync(key, changes.succeeded, self.now)
        changes.succeeded.difference_update(known)
        if _outline(before) != _outline(gang):
            changes.gangs.update(dict.fromkeys(r for g in (before, gang) if g for r in g.revisions))
        if state and key not in gangs.provisioning and not (gang and gangs.pause(gang)):
            self.withdraw_node_request(state)
        if gang is None:
            if state and state.recorded:
                self.operations.append(DeleteGang(key.namespace, state.recorded.spec))
            return None
        self.synced[key] = None
        is_held = gang.waiting and (key in gangs.owed or key not in gangs.queue.gangs)
        if is_held or gang.unbound or gang.unreachable or self.now >= overruns_at(gang):
            self.unsettled[key] = None
        self._follow_up(gang)
        moments = deadlines(gang, self.ledger.of(key), self.reserve_after_seconds)
        self.timers.set(key, min((at for at in moments if at > self.now), default=math.inf))
        return gang

    def withdraw_node_request(self, state: GangState) -> None:
        if state.ordered:
            self.operations.append(WithdrawNodeRequest(state.ordered.name))
            state.ordered = None
            self.ledger.version += 1  # another gang may be waiting for its share of the cap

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
            self.unsettled.pop(key, None)
            state = self.gangs.states.get(key) or self.gangs.add(GangState(key))
            self.withdraw_node_request(state)
            why = "Left to kube-scheduler, after a fault that is in closeranks' log."
            for pod in self.cache.gangs.get(key, {}).values():
                if pod.state is State.GATED and pod.uid not in state.assumed:
                    state.assumed[pod.uid] = AssumedPod(None, self.now)
                    told = Event(key.namespace, pod.reference, events.UNPINNED, why, warning=True)
                    self.operations += [Release(pod, None), told]

    def _follow_up(self, gang: GangInfo) -> None:
        state, owner, now = gang.state, gang.owner, self.now
        state.unreachable_since = (
            min(state.unreachable_since, now) if gang.unreachable else math.inf
        )
        for uid, assumed in state.assumed.items():
            if assumed.retry_at <= now:
                assumed.retry_at = math.inf
                self.operations.append(
                    Release(self.cache.pods[uid], assumed.assignment, bool(gang.spec.provisioning))
                )
        pending, state.after_release = state.after_release, []
        for each in pending:
            if any(uid in state.assumed and not state.assumed[uid].landed for uid in each.pods):
                state.after_release.append(each)
            elif any(rank.pod and rank.pod.uid in each.pods for rank in gang.placed):
                self.operations += each.operations
        # `kubectl scale` goes through a subresource, which admission doesn't see.
        if owner and owner.stated_size not in ("", str(owner.size)):
            self.operations.append(Annotate(owner, {keys.GANG_SIZE: str(owner.size)}))
            self.cache.owners.put(replace(owner, stated_size=str(owner.size)))


def _outline(gang: GangInfo | None) -> object:
    """All that a gang's other revisions depend on."""
    if gang is None or not gang.revisions:
        return None
    return len(gang.waiting), len(gang.placed), len(gang.leaving), bool(gang.state.owed)
