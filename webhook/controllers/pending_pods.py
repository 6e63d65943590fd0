"""Has a Pending pod made again if kube-scheduler could start it on a node that a window closes.

A pod can be gated only as it is created, and this one is older than the window or has waited long.
It has done no work, and its successor takes a turn. A pod is left alone if nothing would make it
again, or if its loss would count as a failure.
"""

import asyncio
import logging
import time
from collections.abc import Callable

from webhook import keys
from webhook.admission.context import Context
from webhook.admission.gangs import working_roles
from webhook.admission.owned_pod import read_owned
from webhook.admission.plan.regroup import evictions_are_safe
from webhook.admission.plan.single import why_not_placed
from webhook.admission.request import Request
from webhook.admission.single_pods import closing_window, may_queue
from webhook.admission.subject import resolve_claims
from webhook.capacity.fleet import Fleet
from webhook.capacity.records import pod_record
from webhook.cluster.api import Api, ApiError
from webhook.cluster.faults import contained
from webhook.controllers.evicting import stop_victim
from webhook.scheduler import events
from webhook.scheduler.cache.owners import lone_job
from webhook.scheduler.operations import Event, Stop, VictimPod
from webhook.workloads.kinds.apps import DEPLOYMENT, STATEFUL_SET
from webhook.workloads.kinds.batch import JOB
from webhook.workloads.kinds.pods import POD
from webhook.workloads.objects import Json, annotations, dig, labels, sequence
from webhook.workloads.reference import Reference

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 1.0
_SETTLE_SECONDS = 2.0  # for every replica to load a new window, before it admits a successor
_RETRY_SECONDS = 30.0  # at first
_REVIEW_SECONDS = 3600.0  # well within the day that admission looks ahead


class PendingPods:
    """For one term of leading. It reads pods only while there is a window."""

    def __init__(self, api: Api, context: Context, tell: Callable[[Event], None]) -> None:
        self._api = api.lane()
        self._context = context
        self._tell = tell

    async def run(self) -> None:
        known, look_at, retry = set[object](), 0.0, _RETRY_SECONDS
        while True:
            await asyncio.sleep(_PAUSE_SECONDS)
            if (fleet := self._context.fresh_fleet) is None:
                continue
            upcoming = fleet.windows.upcoming(self._context.clock())
            before, known = known, {(each.window, each.starts.min()) for each in upcoming}
            if known - before:
                look_at, retry = time.monotonic() + _SETTLE_SECONDS, _RETRY_SECONDS
            if known and time.monotonic() >= look_at:
                is_done = await self._look(fleet)
                look_at = time.monotonic() + (_REVIEW_SECONDS if is_done else retry)
                retry = _RETRY_SECONDS if is_done else min(2 * retry, _REVIEW_SECONDS)

    async def _look(self, fleet: Fleet) -> bool:
        """Returns whether it found no such pod."""
        unbound, is_done = "spec.nodeName=,status.phase=Pending", True
        try:
            async for pod in self._api.items("/api/v1/pods", fieldSelector=unbound):
                with contained("can't keep a pod out of a window", *_names(pod).values()):
                    if stop := _stop(pod, self._context, fleet):
                        is_done = False
                        await self._send(stop, pod)
                await asyncio.sleep(0)
        except ApiError as error:
            log.warning("can't list Pending pods", extra={"error": str(error)})
            return False
        return is_done

    async def _send(self, stop: Stop, pod: Json) -> None:
        try:
            if await stop_victim(self._api, stop, dry_run=False):
                self._tell(stop.event)
        except ApiError as error:
            fields = _names(pod) | {"error": str(error)}
            log.warning("can't keep a pod out of a window yet", extra=fields)


def _stop(listed: Json, context: Context, fleet: Fleet) -> Stop | None:
    (namespace, name), uid = _names(listed).values(), listed["metadata"]["uid"]
    if not (context.is_enabled(namespace) and _has_no_room(listed)) or uid in fleet.pods.rows:
        return None
    pod = POD.read(POD, listed | {"apiVersion": "v1", "kind": POD.kind})
    resolve_claims(pod, namespace, context)
    owned = read_owned(pod, Request(pod.object, namespace), context)
    if not owned or pod.roles[0].in_gang or why_not_placed(owned.subject, pod.roles[0]):
        return None
    workload = owned.subject.workload
    if workload.kind not in (DEPLOYMENT, STATEFUL_SET, JOB) or not may_queue(owned):
        return None
    job = None
    if not evictions_are_safe(workload, workload.roles):
        job = lone_job(fleet.pods.counted(pod_record(listed).traits))
        if not job or sum(role.count for role in working_roles(workload)) > 1:
            return None
    if (window := closing_window(owned, fleet)) is None:
        return None
    message = f"Pod {name} was Pending, and is made again so that it keeps out of {window}."
    of = workload.object
    regarding = Reference(of["apiVersion"], of["kind"], workload.name, of["metadata"]["uid"])
    victim = VictimPod(Reference("v1", POD.kind, name, uid), labels(listed), is_bound=False)
    return Stop(namespace, (victim,), job, Event(namespace, regarding, events.REQUEUED, message))


def _has_no_room(pod: Json) -> bool:
    """And has not been through our gate, nor had work preempted for it."""
    reasons = (dig(each, "reason") for each in sequence(pod, "status", "conditions"))
    return "Unschedulable" in reasons and not (
        keys.PLACEMENT in annotations(pod)
        or dig(pod, "metadata", "deletionTimestamp")
        or dig(pod, "status", "nominatedNodeName")
    )


def _names(pod: Json) -> dict[str, str]:
    return {"namespace": pod["metadata"]["namespace"], "object": pod["metadata"]["name"]}
