"""Has a Pending pod made again if kube-scheduler could start it where it must not run: on a node
that a window closes, or on the devices that are being freed for a gang.

A pod can be gated only as it is created. This one has done no work, and its successor takes a turn.
A pod is left alone if nothing would make it again.
"""

import asyncio
import logging
import time
from collections.abc import Callable

from webhook import keys
from webhook.admission.context import Context
from webhook.admission.gangs import working_roles
from webhook.admission.owned_pod import OwnedPod, read_owned
from webhook.admission.plan.regroup import evictions_are_safe
from webhook.admission.plan.single import why_not_placed
from webhook.admission.request import Request
from webhook.admission.single_pods import closing_window, may_queue
from webhook.admission.subject import resolve_claims
from webhook.capacity.fleet import Fleet
from webhook.capacity.records import pod_record
from webhook.cluster.api import Api, ApiError
from webhook.cluster.faults import contained
from webhook.controllers.evicting import is_denial, stop_victim
from webhook.scheduler import events
from webhook.scheduler.cache.owners import lone_job
from webhook.scheduler.operations import Devices, Event, Stop, VictimPod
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

_Aim = Callable[[OwnedPod], str | None]  # what making that pod again would achieve


class PendingPods:
    """For one term of leading. It reads pods only for a window or an eviction."""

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

        def aim(owned: OwnedPod) -> str | None:
            return (window := closing_window(owned, fleet)) and f"keeps out of {window}"

        try:
            return not await self._make_again(fleet, aim)
        except ApiError as error:
            log.warning("can't keep Pending pods out of a window yet", extra={"error": str(error)})
            return False

    async def keep_from(self, devices: Devices) -> None:
        """Raises ApiError in an outage."""
        if (fleet := self._context.fresh_fleet) is None:
            return
        slots = [fleet.table.slots[host] for host in devices.hosts if host in fleet.table.slots]

        def aim(owned: OwnedPod) -> str | None:
            role = owned.pod.roles[0]
            is_behind = role.claims_devices and (role.spec.get("priority") or 0) <= devices.priority
            could_take = is_behind and fleet.ceiling(role.shape).could[slots].any()
            return (
                "doesn't take the devices that are being freed for a gang" if could_take else None
            )

        await self._make_again(fleet, aim)

    async def _make_again(self, fleet: Fleet, aim: _Aim) -> bool:
        """Returns whether there was any such pod."""
        unbound, has_found = "spec.nodeName=,status.phase=Pending", False
        async for pod in self._api.items("/api/v1/pods", fieldSelector=unbound):
            stop = None
            with contained("can't judge a Pending pod", *_names(pod).values()):
                stop = _stop(pod, self._context, fleet, aim)
            if stop:
                has_found = True
                await self._send(stop, pod)
            await asyncio.sleep(0)
        return has_found

    async def _send(self, stop: Stop, pod: Json) -> None:
        try:
            if await stop_victim(self._api, stop, dry_run=False):
                self._tell(stop.event)
        except ApiError as error:
            if not is_denial(error):
                raise
            fields = _names(pod) | {"error": str(error)}
            log.warning("can't have a Pending pod made again", extra=fields)


def _stop(listed: Json, context: Context, fleet: Fleet, aim: _Aim) -> Stop | None:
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
    if (purpose := aim(owned)) is None:
        return None
    job, would_count = None, not evictions_are_safe(workload, workload.roles)
    if would_count and sum(role.count for role in working_roles(workload)) == 1:
        job = lone_job(fleet.pods.counted(pod_record(listed).traits))
    message = f"Pod {name} was Pending, and is made again so that it {purpose}."
    of = workload.object
    regarding = Reference(of["apiVersion"], of["kind"], workload.name, of["metadata"]["uid"])
    victim = VictimPod(Reference("v1", POD.kind, name, uid), labels(listed), is_bound=False)
    event = Event(namespace, regarding, events.REQUEUED, message)
    return Stop(namespace, (victim,), job, event, is_of_a_sweep=would_count and not job)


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
