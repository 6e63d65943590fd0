"""The workloads that a cluster is running, for `lint --cluster`."""

from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from webhook.cluster.api import Api, ApiError
from webhook.cluster.snapshot import read_once
from webhook.manifests.report import Note
from webhook.workloads.kinds import Kinds
from webhook.workloads.objects import Json, dig, mapping, sequence
from webhook.workloads.workload import Kind

_ENDINGS = ("Complete", "Completed", "Succeeded", "Failed")


@dataclass(slots=True)
class Running:
    workloads: list[Json] = field(default_factory=list)
    namespaces: list[Json] = field(default_factory=list)
    refused: list[Note] = field(default_factory=list)


def read_running(kubeconfig: Path | None, namespace: str | None, kinds: Kinds) -> Running:
    return read_once(kubeconfig, lambda api: _read(api, quote(namespace or "", safe=""), kinds))


async def _read(api: Api, namespace: str, kinds: Kinds) -> Running:
    running = Running()
    try:
        running.namespaces = await _namespaces(api, namespace)
    except ApiError as error:
        if error.status != 403:
            raise
        running.refused.append(Note("namespaces", None, error.message))
    for kind in (served for each in kinds.by_resource.values() for served in each.versions):
        try:
            running.workloads += await _top_level(api, kind, namespace, kinds)
        except ApiError as error:
            if error.status == 0:
                raise
            if error.status != 404:  # which says that the kind isn't installed
                running.refused.append(Note(kind.resource, None, error.message))
    return running


async def _namespaces(api: Api, name: str) -> list[Json]:
    if name:
        return [await api.get(f"/api/v1/namespaces/{name}")]
    typed = {"apiVersion": "v1", "kind": "Namespace"}
    return [typed | item async for item in api.items("/api/v1/namespaces")]


async def _top_level(api: Api, kind: Kind, namespace: str, kinds: Kinds) -> list[Json]:
    typed = {"apiVersion": f"{kind.group}/{kind.version}".lstrip("/"), "kind": kind.kind}
    return [
        obj
        async for item in api.items(kind.url(namespace))
        if not kinds.owner(obj := typed | item) and not _finished(mapping(item, "status"))
    ]


def _finished(status: Json) -> bool:
    return status.get("phase") in _ENDINGS or any(
        dig(condition, "type") in _ENDINGS and dig(condition, "status") == "True"
        for condition in sequence(status, "conditions")
    )
