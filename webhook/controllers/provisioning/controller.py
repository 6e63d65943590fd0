"""Keeps in our namespace the objects of the requests that the scheduler wants, and no others.

It lists them afresh each time, so whatever an earlier leader left is found, and kept or deleted.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress

from webhook import keys
from webhook.cluster.api import Api, ApiError, Object
from webhook.cluster.faults import contained
from webhook.controllers.provisioning.objects import (
    KINDS,
    PlaceholderSettings,
    at_version,
    collection,
    objects_of,
)
from webhook.fit.request import NodeRequest
from webhook.scheduler.cache.cache import Answer, Cache
from webhook.workloads.objects import dig, labels, sequence

log = logging.getLogger(__name__)

_BUSY_SECONDS, _IDLE_SECONDS = 2, 60
_TAKEOVER_SECONDS = 10  # for a new leader's scheduler to ask for what it still wants
_QUIET_SECONDS = 3  # for released pods to be bound, before a placeholder could take their room
_DEPLOYMENT = "closeranks"
_ENDINGS = ("Failed", "CapacityRevoked")


async def stored_objects(api: Api, namespace: str | None, selector: str) -> list[Object]:
    """A kind that isn't installed, or that we have no right to, has none of ours."""
    found = []
    for kind, (versions, _) in KINDS.items():
        for version in versions:
            try:
                items = api.items(collection(kind, namespace, version), labelSelector=selector)
                found += [each | {"apiVersion": version, "kind": kind} async for each in items]
                break
            except ApiError as error:
                if error.status not in (403, 404):
                    raise
    return found


async def delete(api: Api, obj: Object) -> None:
    metadata = obj["metadata"]
    stored_in = collection(obj["kind"], metadata["namespace"], obj.get("apiVersion"))
    path = f"{stored_in}/{metadata['name']}"
    try:
        await api.delete(path, {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}})
    except ApiError as error:
        if error.status not in (404, 409):
            raise


class Provisioner:
    """For one term of leading."""

    def __init__(
        self, api: Api, cache: Cache, settings: PlaceholderSettings, wake: Callable[[], None]
    ) -> None:
        self._api = api.lane()
        self._cache = cache
        self._namespace = cache.own_namespace
        self._settings = settings
        self._wake = wake
        self._wanted: dict[str, NodeRequest] = {}
        self._withdrawn: set[str] = set()
        self._began_at = time.monotonic()
        self._quiet_until = 0.0
        self._changed = asyncio.Event()
        self._writing = asyncio.Lock()

    def put(self, request: NodeRequest) -> None:
        self._wanted[request.name] = request
        self._changed.set()

    def withdraw(self, name: str) -> None:
        self._wanted.pop(name, None)
        self._cache.node_requests.pop(name, None)
        self._withdrawn.add(name)
        self._changed.set()

    async def vacate(self, host: str) -> None:
        """Before a pod goes there. Placeholders that have no node would move in, so they go too,
        and are made again later. Raises ApiError."""
        path = collection("Pod", self._namespace)
        async with self._writing:
            self._quiet_until = time.monotonic() + _QUIET_SECONDS
            for node in ("", host):
                there = {
                    "labelSelector": keys.NODE_REQUEST,
                    "fieldSelector": f"spec.nodeName={node}",
                }
                async for pod in self._api.items(path, **there):
                    await delete(self._api, pod | {"kind": "Pod"})

    async def run(self) -> None:
        self._cache.node_requests.clear()
        while True:
            self._changed.clear()
            is_busy = True
            try:
                async with self._writing:
                    is_busy = time.monotonic() < self._quiet_until or await self._reconcile()
            except ApiError as error:
                log.warning("can't reconcile requests for nodes yet", extra={"error": str(error)})
            with suppress(TimeoutError):
                async with asyncio.timeout(_BUSY_SECONDS if is_busy else _IDLE_SECONDS):
                    await self._changed.wait()

    async def _reconcile(self) -> bool:
        """Returns whether there was anything to see to."""
        withdrawn = set(self._withdrawn)
        found = await stored_objects(self._api, self._namespace, keys.NODE_REQUEST)
        stored = {_identity(each): each for each in found}
        made = {}
        for name, request in self._wanted.items():
            with contained("can't ask for nodes", *request.gang.partition("/")[::2]):
                made[name] = list(objects_of(request, self._settings))
        wanted = {_identity(each) for objects in made.values() for each in objects}
        knows_all = time.monotonic() >= self._began_at + _TAKEOVER_SECONDS
        # Placeholders that have no node go first, or they would move into the others' room.
        for obj in sorted(found, key=lambda each: bool(dig(each, "spec", "nodeName"))):
            name = labels(obj)[keys.NODE_REQUEST]
            is_decided = knows_all or name in withdrawn or name in made
            if is_decided and (
                _identity(obj) not in wanted or dig(obj, "status", "phase") == "Failed"
            ):
                await delete(self._api, obj)
        self._withdrawn -= withdrawn
        for name, objects in made.items():
            answer = await self._complete(name, objects, stored)
            if name in self._wanted and self._cache.answer_node_request(name, answer):
                self._wake()
        return bool(found or made)

    async def _complete(
        self, name: str, objects: list[Object], stored: dict[tuple[str, str], Object]
    ) -> Answer | None:
        missing = [each for each in objects if _identity(each) not in stored]
        owners = await self._owners() if missing else []
        for obj in missing:
            obj["metadata"]["ownerReferences"] = owners
            try:
                if name in self._wanted:
                    await self._create(obj)
            except ApiError as error:
                if error.status != 409:
                    return Answer(_refusal(obj["kind"], error), is_final=False)
        conditions = sequence(stored.get(_identity(objects[-1])), "status", "conditions")
        for each in conditions:
            if each["type"] in _ENDINGS and each["status"] == "True":
                why = each.get("message") or each.get("reason")
                return Answer(f"the autoscaler says: {why}", is_final=True)
        return None

    async def _create(self, obj: Object) -> None:
        """At the newest version that the cluster serves."""
        kind, (versions, _) = obj["kind"], KINDS[obj["kind"]]
        for version in versions:
            try:
                path = collection(kind, self._namespace, version)
                await self._api.create(path, at_version(obj, version))
                return
            except ApiError as error:
                if error.status != 404 or version == versions[-1]:
                    raise

    async def _owners(self) -> list[Object]:
        """So that they go with an uninstall."""
        path = f"/apis/apps/v1/namespaces/{self._namespace}/deployments"
        return [
            {
                "apiVersion": "apps/v1",
                "kind": "Deployment",
                "name": _DEPLOYMENT,
                "uid": each["metadata"]["uid"],
            }
            async for each in self._api.items(path, fieldSelector=f"metadata.name={_DEPLOYMENT}")
        ]


def _identity(obj: Object) -> tuple[str, str]:
    return obj["kind"], obj["metadata"]["name"]


def _refusal(kind: str, error: ApiError) -> str:
    if error.status == 404:
        return f"this cluster has no {kind} API"
    if error.status == 403 and "cannot create resource" in error.message:
        return f"closeranks may not create a {kind}, which the chart's `provisioning` values allow"
    return f"a {kind} can't be created: {error.message}"
