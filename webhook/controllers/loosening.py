"""For an uninstall: takes the required podAffinity that nobody asked for out of stored templates.

With no gate to take its place, it would keep a service in one domain for ever. A changed template
would roll the pods, so the rollout is held until the controller counts them as up to date. An
annotation says what to put back, so that a second run finishes what the first could not.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Annotated

import msgspec

from webhook import keys
from webhook.admission.gating import stored_spec
from webhook.admission.mutate.colocation import REQUIRED_PEERS, prefer_our_affinity
from webhook.cluster.api import Api, ApiError, Object, if_installed
from webhook.wording import period
from webhook.workloads.draft import Draft
from webhook.workloads.kinds.apps import DEPLOYMENT, REPLICA_SET, STATEFUL_SET
from webhook.workloads.kinds.pods import POD
from webhook.workloads.objects import annotation_path, annotations, dig, labels, mapping, sequence
from webhook.workloads.workload import Kind

KINDS = (STATEFUL_SET, DEPLOYMENT)

_TEMPLATE = ("spec", "template")
_PARTITION = ("spec", "updateStrategy", "rollingUpdate", "partition")
_NO_ORDINAL = 2**31 - 1  # a StatefulSet updates no pod below its partition
_CONTROLLER_SECONDS, _LOOK_SECONDS = 30.0, 0.25


class _Before(msgspec.Struct):
    """What the workload had."""

    paused: bool = False
    partition: Annotated[int, msgspec.Meta(ge=0, le=_NO_ORDINAL)] = 0
    revision: str = ""


def is_tied(workload: Object) -> bool:
    """Another controller would only put back the template of a workload that it owns."""
    if _controller(workload) or "deletionTimestamp" in workload["metadata"]:
        return False
    return keys.LOOSENING in annotations(workload) or _loosened(workload) != workload


async def loosen(api: Api, kind: Kind, workload: Object) -> None:
    """Raises ApiError, also if its controller doesn't answer."""
    with if_installed():
        await (_StatefulSet if kind is STATEFUL_SET else _Deployment)(api, kind, workload).loosen()


class _Workload(ABC):
    def __init__(self, api: Api, kind: Kind, obj: Object) -> None:
        self.api, self.obj, self.namespace = api, obj, obj["metadata"]["namespace"]
        self._url = f"{kind.url(self.namespace)}/{obj['metadata']['name']}"

    async def loosen(self) -> None:
        await self.observed()
        if (before := self._noted()) is None:
            draft = Draft(_loosened(self.obj))
            before = self.hold(draft)
            draft.put(annotation_path(keys.LOOSENING), msgspec.json.encode(before).decode())
            self.obj = await self.api.replace(self._url, draft.object)
            await self.observed()
        owners = await self.bring_up_to_date(before)
        await self.api.patch(self._url, {"spec": self.as_it_was(before)})
        await self.observed()
        for pod in [pod async for pod in self.owned(POD, owners) if _is_stranded(pod)]:
            own = pod["metadata"]
            unchanged = {"preconditions": {"resourceVersion": own["resourceVersion"]}}
            with if_installed():
                await self.api.delete(f"{POD.url(self.namespace)}/{own['name']}", unchanged)
        await self.api.patch(self._url, {"metadata": {"annotations": {keys.LOOSENING: None}}})

    @abstractmethod
    def hold(self, draft: Draft) -> _Before:
        """Edits it so that no rollout begins."""

    @abstractmethod
    async def bring_up_to_date(self, before: _Before) -> list[Object]:
        """Returns the owners of its pods."""

    @abstractmethod
    def as_it_was(self, before: _Before) -> Object:
        """The patch of its spec that ends the hold."""

    async def observed(self) -> None:
        async def is_observed() -> bool:
            self.obj = await self.api.get(self._url)
            return _is_observed(self.obj)

        await _until(is_observed)

    async def owned(self, kind: Kind, owners: list[Object]) -> AsyncIterator[Object]:
        uids = {each["metadata"]["uid"] for each in owners}
        own = mapping(self.obj, "spec", "selector", "matchLabels")
        selector = ",".join(f"{key}={value}" for key, value in own.items())
        async for each in self.api.items(kind.url(self.namespace), labelSelector=selector):
            if _controller(each) in uids:
                yield each

    def _noted(self) -> _Before | None:
        with suppress(ValueError, RecursionError):
            return msgspec.json.decode(annotations(self.obj).get(keys.LOOSENING, ""), type=_Before)
        return None


class _StatefulSet(_Workload):
    """A pod is up to date if it has the label of the newest revision."""

    def hold(self, draft: Draft) -> _Before:
        partition = draft.put(_PARTITION, _NO_ORDINAL) if self._rolls else 0
        return _Before(partition=partition or 0, revision=self.obj["status"]["updateRevision"])

    async def bring_up_to_date(self, before: _Before) -> list[Object]:
        label, newest = STATEFUL_SET.revision_label, self.obj["status"]["updateRevision"]

        async def counts_them() -> bool:
            count = 0
            for pod in [pod async for pod in self.owned(POD, [self.obj])]:
                own, revision = pod["metadata"], labels(pod).get(label)
                if revision not in (before.revision, newest) or _is_stranded(pod):
                    continue
                count += "deletionTimestamp" not in own
                if revision != newest:
                    patch = {"metadata": {"uid": own["uid"], "labels": {label: newest}}}
                    with if_installed():
                        await self.api.patch(f"{POD.url(self.namespace)}/{own['name']}", patch)
            await self.observed()
            return bool(self.obj["status"].get("updatedReplicas", 0) >= count)

        await _until(counts_them)
        return [self.obj]

    def as_it_was(self, before: _Before) -> Object:
        strategy = {"rollingUpdate": {"partition": before.partition}}
        return {"updateStrategy": strategy} if self._rolls else {}

    @property
    def _rolls(self) -> bool:
        return bool(self.obj["spec"]["updateStrategy"]["type"] == "RollingUpdate")


class _Deployment(_Workload):
    """A ReplicaSet is up to date if it has the same template, whatever the hash in its name."""

    def hold(self, draft: Draft) -> _Before:
        draft.put(("spec", "paused"), True)
        return _Before(paused=bool(self.obj["spec"].get("paused")))

    async def bring_up_to_date(self, before: _Before) -> list[Object]:
        replica_sets: list[Object] = []

        async def are_alike() -> bool:
            replica_sets[:] = [each async for each in self.owned(REPLICA_SET, [self.obj])]
            tied = [new for each in replica_sets if (new := _loosened(each)) != each]
            for each in tied:
                patch = [
                    {"op": "replace", "path": "/spec/template", "value": dig(each, *_TEMPLATE)}
                ]
                url = f"{REPLICA_SET.url(self.namespace)}/{each['metadata']['name']}"
                with if_installed():
                    await self.api.patch(url, patch, "json")
            return not tied and all(map(_is_observed, replica_sets))

        await _until(are_alike)
        return replica_sets

    def as_it_was(self, before: _Before) -> Object:
        return {"paused": before.paused or None}


def _loosened(workload: Object) -> Object:
    template, draft = Draft(mapping(workload, *_TEMPLATE)), Draft(workload)
    if _nobody_asked(template.object):
        prefer_our_affinity(template)
        draft.put(_TEMPLATE, template.object)
    return draft.object


def _nobody_asked(template: Object) -> bool:
    spec = stored_spec(template)
    return spec is not None and (spec.level_is_default or spec.independent)


def _is_stranded(pod: Object) -> bool:
    """It has no node yet, and its term can't be changed."""
    terms = (
        mapping(term, "labelSelector", "matchLabels") for term in sequence(pod, *REQUIRED_PEERS)
    )
    is_ours = _nobody_asked(pod) and any(keys.GANG in each for each in terms)
    return is_ours and not pod["spec"].get("nodeName")


def _controller(obj: Object) -> str | None:
    owners = sequence(obj, "metadata", "ownerReferences")
    return next((each["uid"] for each in owners if each.get("controller")), None)


def _is_observed(obj: Object) -> bool:
    return bool(dig(obj, "status", "observedGeneration") == obj["metadata"]["generation"])


async def _until(is_done: Callable[[], Awaitable[bool]]) -> None:
    for _ in range(round(_CONTROLLER_SECONDS / _LOOK_SECONDS)):
        if await is_done():
            return
        await asyncio.sleep(_LOOK_SECONDS)
    raise ApiError(
        0, "Timeout", f"its controller has not answered for {period(_CONTROLLER_SECONDS)}"
    )
