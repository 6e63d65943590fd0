"""Gives a time limit to pods that run without one, once a policy or an annotation has one for them.

They started before that, or before closeranks was enforced. A pod that has a limit keeps it.
"""

import asyncio
import logging
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from webhook import keys
from webhook.admission.context import Context
from webhook.admission.owned_pod import OwnedPod, read_owned
from webhook.admission.request import Request
from webhook.admission.stored import controller_of
from webhook.admission.time_limit import stated_limit
from webhook.capacity.fleet import Fleet
from webhook.capacity.records import RESIDENT, PodTraits
from webhook.cluster.api import Api, ApiError
from webhook.cluster.faults import contained
from webhook.workloads.kinds.pods import POD
from webhook.workloads.objects import Json, annotations, dig

_PAUSE_SECONDS = 5.0
_LONGEST_PAUSE_SECONDS = 600.0  # after refusals, as the Job controller backs off
_ROWS_AT_ONCE = 256
_TYPE = {"apiVersion": "v1", "kind": POD.kind}

log = logging.getLogger(__name__)


class _Seen(NamedTuple):
    workload: tuple[str, str]  # its resource and name
    inputs: int  # a hash of all that its limit rests on


class TimeLimits:
    def __init__(
        self, api: Api, context: Context, fleet: Fleet, is_leader: Callable[[], bool]
    ) -> None:
        self._api = api
        self._context = context
        self._pods = fleet.pods
        self._is_leader = is_leader
        self._seen: dict[PodTraits, _Seen] = {}

    async def run(self) -> None:
        pause = _PAUSE_SECONDS
        while True:
            await asyncio.sleep(pause)
            is_done = not self._is_leader() or await self._look()
            pause = _PAUSE_SECONDS if is_done else min(2 * pause, _LONGEST_PAUSE_SECONDS)

    async def _look(self) -> bool:
        """Returns whether no write was refused."""
        before, self._seen, is_done = self._seen, {}, True
        for traits in await self._without_a_limit():
            await asyncio.sleep(0)
            seen = before.get(traits)
            if seen and seen.inputs == self._inputs(traits, seen.workload):
                self._seen[traits] = seen
                continue
            name = traits.owner.name if traits.owner else ""
            with contained("failed to give pods their time limit", traits.namespace, name):
                try:
                    self._seen[traits] = await self._give_limits(traits)
                except ApiError as error:
                    fields = {"namespace": traits.namespace, "error": str(error)}
                    log.warning("could not give pods their time limit", extra=fields)
                    is_done = False
        return is_done

    async def _without_a_limit(self) -> set[PodTraits]:
        """A gang's limit is in its spec."""
        pods, found = self._pods, set[PodTraits]()
        rows = pods.with_accelerators()
        rows = rows[(pods.priorities[rows] < RESIDENT) & np.isinf(pods.lifetimes["limit"][rows])]
        for some in np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1):
            # A row may have been emptied meanwhile, or given to another pod.
            alike = map(pods.traits, some.tolist())
            found.update(each for each in alike if each.footprint.accelerators and not each.gang)
            await asyncio.sleep(0)
        return found

    async def _give_limits(self, traits: PodTraits) -> _Seen:
        """Its pods are listed only if one like them would get a limit."""
        namespace, context = traits.namespace, self._context
        sketch = POD.read(POD, _sketch(traits))
        owned = read_owned(sketch, Request(sketch.object, namespace), context)
        top = owned.subject.workload if owned and not owned.is_owner_unseen else None
        workload = (top.kind.resource, top.name) if top else _controller(traits, context)
        seen = _Seen(workload, self._inputs(traits, workload))
        if not (owned and context.is_enabled(namespace) and _may_have_a_limit(owned)):
            return seen
        selector = ",".join(f"{key}={value}" for key, value in traits.labels)
        async for pod in self._api.items(POD.url(namespace), labelSelector=selector):
            if limit := self._limit_for(pod, namespace):
                name, uid = pod["metadata"]["name"], pod["metadata"]["uid"]
                patch = {"metadata": {"uid": uid, "annotations": {keys.LIMIT_SECONDS: str(limit)}}}
                await self._api.patch(f"{POD.url(namespace)}/{name}", patch)
            await asyncio.sleep(0)
        return seen

    def _limit_for(self, pod: Json, namespace: str) -> int:
        row = self._pods.rows.get(dig(pod, "metadata", "uid"))
        if row is None or annotations(pod).keys() & {keys.LIMIT_SECONDS, keys.PLACEMENT}:
            return 0
        footprint = self._pods.traits(row).footprint
        if not footprint.accelerators or footprint.priority == RESIDENT:
            return 0
        read = POD.read(POD, pod | _TYPE)
        owned = read_owned(read, Request(read.object, namespace), self._context)
        return math.ceil(owned.time_limit) if owned and not owned.is_owner_unseen else 0

    def _inputs(self, traits: PodTraits, workload: tuple[str, str]) -> int:
        context, namespace = self._context, traits.namespace
        stored = context.workloads.get(workload[0], {}).get((namespace, workload[1]))
        version = dig(context.namespaces.get(namespace), "metadata", "resourceVersion")
        return hash((stored, version, context.is_enabled(namespace), context.policies.revision))


def _may_have_a_limit(sketch: OwnedPod) -> bool:
    """A sketch lacks what its template says."""
    workload = sketch.subject.workload
    stated = min((stated_limit(workload, role) for role in workload.roles), default=math.inf)
    return bool(sketch.time_limit) or stated < math.inf


def _sketch(traits: PodTraits) -> Json:
    """As much of such a pod as the index knows."""
    metadata: Json = {"labels": dict(traits.labels)}
    if owner := traits.owner:
        named = {"apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name}
        metadata["ownerReferences"] = [named | {"controller": True}]
    requests = {name: str(n) for name, n in traits.footprint.requests if "/" in name}
    spec = {"restartPolicy": "Never", "containers": [{"resources": {"limits": requests}}]}
    return _TYPE | {"metadata": metadata, "spec": spec}


def _controller(traits: PodTraits, context: Context) -> tuple[str, str]:
    found = controller_of(_sketch(traits), context)
    return (found[0].resource, found[1]) if found else ("", "")
