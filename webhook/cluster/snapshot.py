"""One reading of a live cluster, for commands that look once and exit."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from pathlib import Path
from typing import TypeVar

from webhook.backends import kueue_queues
from webhook.capacity.devices import claims
from webhook.capacity.fleet import Fleet, FleetPolicies
from webhook.capacity.snapshot import PodObserver, add_object
from webhook.cluster.api import Api, ApiError, connect
from webhook.errors import InputError
from webhook.workloads.kinds import trainer_runtime
from webhook.workloads.objects import Json, name_of

T = TypeVar("T")

_Listing = tuple[str, str, str | None]  # a kind, its path, and a field selector
_NODES = ("Node", "/api/v1/nodes", None)
_PODS = ("Pod", "/api/v1/pods", "status.phase!=Succeeded,status.phase!=Failed")
ABOUT_DEVICES = {
    "ResourceSlice": "resourceslices",
    "DeviceClass": "deviceclasses",
    "ResourceClaimTemplate": "resourceclaimtemplates",
    "ResourceClaim": "resourceclaims",
}


def read_once(kubeconfig: Path | None, read: Callable[[Api], Awaitable[T]]) -> T:
    """Connects, reads and disconnects. Raises InputError."""

    async def connected() -> T:
        async with connect(kubeconfig) as api:
            return await read(api)

    try:
        return asyncio.run(connected())
    except ApiError as error:
        raise InputError(f"the cluster can't be read: {error}") from None


def load_cluster(
    kubeconfig: Path | None,
    policies: FleetPolicies,
    *,
    on_pod: PodObserver | None = None,
) -> Fleet:
    """`read_fleet`, for a caller with no connection of its own. Raises InputError."""
    return read_once(kubeconfig, lambda api: read_fleet(api, policies, on_pod=on_pod))


async def read_fleet(
    api: Api, policies: FleetPolicies, *, on_pod: PodObserver | None = None
) -> Fleet:
    """Needs `list` on nodes, and on pods in all namespaces. Raises ApiError."""
    return await _read_fleet(api, policies, (_NODES, _PODS), on_pod)


async def read_nodes(api: Api, policies: FleetPolicies) -> Fleet:
    """A fleet with no pods. Raises ApiError."""
    return await _read_fleet(api, policies, (_NODES,), None)


async def _read_fleet(
    api: Api, policies: FleetPolicies, listings: Iterable[_Listing], on_pod: PodObserver | None
) -> Fleet:
    fleet = Fleet.under(policies)
    for kind, path, selector in listings:
        async for item in api.items(path, fieldSelector=selector):
            try:
                add_object(fleet, item | {"kind": kind}, on_pod)
            except ValueError as error:
                raise InputError(f"{kind} {name_of(item)!r}: {error}") from None
    found: list[Json] = []
    for version in claims.VERSIONS:
        found = found or await _read_all(api, f"{claims.GROUP}/{version}", ABOUT_DEVICES)
    fleet.devices.known = bool(found)
    for obj in found:
        add_object(fleet, obj)
    return fleet


async def _read_all(api: Api, api_version: str, kinds: Mapping[str, str]) -> list[Json]:
    """Nothing, unless each of these kinds, given with its plural, may be listed."""
    try:
        return [
            obj | {"apiVersion": api_version, "kind": kind}
            for kind, plural in kinds.items()
            async for obj in api.items(f"/apis/{api_version}/{plural}")
        ]
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        return []


async def read_integrations(api: Api) -> list[Json]:
    """Kueue's queues and Trainer's runtimes, of each operator whose kinds may all be listed."""
    kueue = {kind: plural for kind, (plural, _) in kueue_queues.READERS.items()}
    found: list[Json] = []
    for version in kueue_queues.VERSIONS:
        found = found or await _read_all(api, f"{kueue_queues.GROUP}/{version}", kueue)
    trainer = f"{trainer_runtime.GROUP}/{trainer_runtime.VERSION}"
    return found + await _read_all(api, trainer, trainer_runtime.PLURALS)
