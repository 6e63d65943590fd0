"""Ends work that has held its accelerators for its policy's `gang.maxRuntime`, after a warning.

Each end is one write, and follows from the policy and the pod's age, so nothing is stored. A new
leader warns again, and waits again.
"""

import asyncio
import logging
import math
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from webhook.admission.context import Context
from webhook.admission.endings import Ending, ending, max_runtime
from webhook.cluster.api import Api, ApiError, if_installed
from webhook.cluster.faults import contained
from webhook.runs.pods import PodRun, PodRuns
from webhook.runs.views import rfc3339
from webhook.scheduler.operations import Event
from webhook.wording import period
from webhook.workloads.kinds.pods import POD

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 1.0
_ASK_AGAIN_SECONDS = 600.0  # an edit of a workload may bring it under another policy
_RETRY_SECONDS = 60.0
# The warning comes a fifth of the limit before the end, or early enough to write a checkpoint.
_NOTICE_SHARE, _LONGEST_NOTICE_SECONDS = 0.2, 900.0
_PODS_AT_ONCE = 2000
REASON = "MaxRuntime"


class _Known(NamedTuple):
    look_at: float
    ends_at: float = math.inf  # as its owner has been told


class MaxRuntimes:
    """For one term of leading."""

    def __init__(
        self, api: Api, context: Context, pods: PodRuns, tell: Callable[[Event], None]
    ) -> None:
        self._api = api.lane()
        self._context = context
        self._pods = pods
        self._tell = tell
        self._known: dict[str, _Known] = {}  # by pod

    async def run(self) -> None:
        policies = self._context.policies
        while True:
            await asyncio.sleep(_PAUSE_SECONDS)
            if policies is not self._context.policies:
                policies = self._context.policies
                self._known = {uid: k._replace(look_at=0) for uid, k in self._known.items()}
            limits = [each.spec.gang.max_runtime for each in policies.placements]
            if any(limits) and self._context.fresh_fleet:
                await self._look(min(filter(None, limits)))

    async def _look(self, shortest: float) -> None:
        now, due = self._context.clock(), defaultdict[str, list[PodRun]](list)
        self._known = {uid: k for uid, k in self._known.items() if uid in self._pods.by_uid}
        began_by = now - shortest + _notice(shortest)
        for number, pod in enumerate(list(self._pods.by_uid.values()), 1):
            is_old = pod.start <= began_by and pod.leaving == math.inf and pod.accelerators
            if is_old and now >= self._known.get(pod.uid, _Known(0)).look_at:
                self._pods.complete(pod)
                due[pod.origin.uid or pod.uid].append(pod)
            if not number % _PODS_AT_ONCE:
                await asyncio.sleep(0)
        for pods in due.values():
            first = min(pods, key=lambda pod: pod.start)
            namespace, known = first.traits.namespace, self._known.get(first.uid, _Known(0))
            for pod in pods:
                ends_at = self._known.get(pod.uid, _Known(0)).ends_at
                self._known[pod.uid] = _Known(now + _RETRY_SECONDS, ends_at)
            with contained("can't apply maxRuntime", namespace, first.name):
                try:
                    await self._follow(first, pods, known)
                except ApiError as error:
                    fields = {"namespace": namespace, "object": first.name, "error": str(error)}
                    log.warning("can't end work at its maxRuntime yet", extra=fields)

    async def _follow(self, first: PodRun, pods: list[PodRun], known: _Known) -> None:
        """`first` is the oldest of a workload's pods that are due for a look."""
        context, namespace = self._context, first.traits.namespace
        if not context.is_enabled(namespace):
            return
        listed = self._api.items(POD.url(namespace), fieldSelector=f"metadata.name={first.name}")
        stored = await anext(listed, None)
        if stored is None or stored["metadata"]["uid"] != first.uid:
            return
        pod, now = stored | {"apiVersion": "v1", "kind": POD.kind}, context.clock()
        policy, limit = max_runtime(pod, namespace, context)
        warn_at = first.start + limit - _notice(limit)
        if now < warn_at:
            self._note(pods, _Known(min(warn_at, now + _ASK_AGAIN_SECONDS)))
            return
        how = ending(pod, bool(first.gang), now, context)
        if how.patch is None:  # each pod has its own time
            for other in pods:
                if other is not first:
                    self._known[other.uid] = self._known[other.uid]._replace(look_at=0)
            pods = [first]
        else:
            alike = (each for each in self._pods.by_uid.values() if each.origin == first.origin)
            pods = [p for p in alike if p.traits.namespace == namespace and not p.outcome]
        rule = f"The policy {policy} ends work after {period(limit)}."
        if known.ends_at == math.inf:
            ends_at = max(first.start + limit, now + _notice(limit))
            message = f"{rule} At {rfc3339(ends_at)}, closeranks will {how.will}. Save your work."
            self._tell(Event(namespace, how.workload, "EndingSoon", message, warning=True))
            self._note(pods, _Known(ends_at, ends_at))
        elif now < (ends_at := max(known.ends_at, first.start + limit)):
            self._note(pods, _Known(ends_at, ends_at))
        else:
            await self._end(how, pods)
            self._tell(Event(namespace, how.workload, "Ended", f"{rule} {how.done}", warning=True))
            self._note(pods, _Known(now + _ASK_AGAIN_SECONDS))

    async def _end(self, how: Ending, pods: list[PodRun]) -> None:
        for pod in pods:  # before the write, since the watch may be quicker than its answer
            pod.reason = REASON
        try:
            with if_installed():
                if how.patch is None:
                    await self._api.delete(how.url, {"preconditions": {"uid": how.workload.uid}})
                else:
                    await self._api.patch(how.url, how.patch)
        except ApiError:
            for pod in pods:
                pod.reason = ""
            raise

    def _note(self, pods: list[PodRun], known: _Known) -> None:
        self._known |= {pod.uid: known for pod in pods}


def _notice(limit: float) -> float:
    return min(limit * _NOTICE_SHARE, _LONGEST_NOTICE_SECONDS)
