"""Answers each new Control, tells the workload's owner, and deletes those that are spent.

Hold and Top need no answer to be in force: the scheduler reads them from the cache.
"""

import asyncio
import logging
import time
from collections.abc import Callable

import msgspec

from webhook.cluster.api import Api, ApiError, if_installed
from webhook.cluster.controls import controls_path
from webhook.cluster.faults import contained
from webhook.scheduler.cache.controls import Action, Control, ControlStatus
from webhook.scheduler.gang.info import GangInfo
from webhook.scheduler.operations import Event
from webhook.scheduler.scheduler import Scheduler
from webhook.workloads.reference import Reference

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 0.25
_RETRY_SECONDS = 5
_KEEP_SECONDS = 60  # for the command to read its answer
_MOST_PER_NAMESPACE = 4  # at each look, so that one tenant can't hold up the others
_NOT_QUEUED = (
    "closeranks doesn't queue its pods. It queues gangs, and single pods where a policy says "
    "`singlePods: queue`"
)
_DONE = {
    Action.HOLD: ("Held", "Put on hold", " No pod of it starts until it is resumed."),
    Action.RESUME: ("Resumed", "Resumed", " It has kept its place in the queue."),
    Action.TOP: ("MovedToTop", "Moved to the top of the queue", ""),
}


class Controls:
    """For one term of leading."""

    def __init__(self, api: Api, scheduler: Scheduler, tell: Callable[[Event], None]) -> None:
        self._api = api.lane()
        self._scheduler = scheduler
        self._cache = scheduler.gangs.cache
        self._tell = tell
        self._requeueing: dict[Control, list[GangInfo]] = {}
        self._answers: dict[Control, ControlStatus] = {}  # until the watch shows them
        self._look_at: dict[Control, float] = {}

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_PAUSE_SECONDS)
            if not self._scheduler.has_taken_over:
                continue
            by_namespace = [list(each.values()) for each in self._cache.controls.values()]
            present, now = {each for some in by_namespace for each in some}, time.time()
            for known in (self._requeueing, self._answers, self._look_at):
                for gone in known.keys() - present:
                    del known[gone]
            for controls in by_namespace:
                due = [each for each in controls if now >= self._look_at.get(each, 0)]
                due.sort(key=lambda each: (bool(each.status), not each.spec.administrator))
                for control in due[:_MOST_PER_NAMESPACE]:
                    with contained("can't carry out a Control", control.namespace, control.name):
                        await self._follow(control, now)
                    await asyncio.sleep(0)

    async def _follow(self, control: Control, now: float) -> None:
        path = controls_path(control.namespace, control.name)
        self._look_at[control] = now + _RETRY_SECONDS
        try:
            with if_installed():
                if control.status:
                    if now > control.created + _KEEP_SECONDS and self._is_spent(control):
                        await self._api.delete(path)
                elif status := self._answers.get(control) or self._answer(control, now):
                    self._answers[control] = status
                    await self._api.patch(path, {"status": msgspec.to_builtins(status)})
                else:
                    del self._look_at[control]
        except ApiError as error:
            fields = {"namespace": control.namespace, "object": control.name, "error": str(error)}
            log.warning("can't write a Control yet", extra=fields)

    def _answer(self, control: Control, now: float) -> ControlStatus | None:
        """None while it is being carried out."""
        spec = control.spec
        if control in self._requeueing:
            return self._outcome_of_requeue(control)
        gangs, owner = self._gangs(control), self._cache.owners.by_uid.get(spec.workload.uid)
        is_queued = gangs or (owner and owner.roles and owner.namespace == control.namespace)
        if not (is_queued or spec.action is Action.RESUME):
            return ControlStatus(False, _NOT_QUEUED)
        if spec.action is Action.REQUEUE:
            if why_not := self._scheduler.requeue(gangs, control, now):
                return ControlStatus(False, why_not)
            self._requeueing[control] = gangs
            return None
        if spec.action is Action.TOP and not spec.administrator:
            return ControlStatus(False, "only an administrator may put work first")
        if spec.action is Action.TOP and not any(gang.waiting for gang in gangs):
            return ControlStatus(False, "it is not waiting")
        reason, done, effect = _DONE[spec.action]
        if spec.action is Action.HOLD and any(gang.placed for gang in gangs):
            effect = " Its running pods go on, but no other starts until it is resumed."
        message = f"{done} by {control.author}{control.why}.{effect}"
        workload = Reference(*msgspec.structs.astuple(spec.workload))
        self._tell(Event(control.namespace, workload, reason, message, spec.action is Action.HOLD))
        return ControlStatus(True, message)

    def _outcome_of_requeue(self, control: Control) -> ControlStatus | None:
        keys = [gang.key for gang in self._requeueing[control]]
        if any(key in self._scheduler.gangs.evictions for key in keys):
            return None
        if why := next(filter(None, map(self._scheduler.why_it_is_not_evicted, keys)), None):
            return ControlStatus(False, why)
        return ControlStatus(True, "Its pods are ending. It keeps its place in the queue.")

    def _is_spent(self, control: Control) -> bool:
        if not (control.status and control.status.accepted):
            return True
        if control.spec.action is Action.TOP:
            gangs = self._gangs(control)
            return bool(gangs) and all(gang.placed and not gang.waiting for gang in gangs)
        return control.spec.action is not Action.HOLD

    def _gangs(self, control: Control) -> list[GangInfo]:
        infos = self._scheduler.gangs.infos
        near = (gang for key, gang in infos.items() if key.namespace == control.namespace)
        return [gang for gang in near if control.spec.workload.uid in gang.workload_uids]
