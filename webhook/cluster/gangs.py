"""A Gang as the API server knows it: its path, its name and its object."""

import hashlib
import re
from urllib.parse import quote

import msgspec

from webhook import keys
from webhook.cluster.api import Api, ApiError, Object
from webhook.scheduler.status import Gang, Spec

GROUP, VERSION, KIND, PLURAL = "closeranks.dev", "v1alpha1", "Gang", "gangs"


def collection_path(plural: str, namespace: str | None = None) -> str:
    scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
    return f"/apis/{GROUP}/{VERSION}{scope}/{plural}"


def gangs_path(namespace: str | None = None) -> str:
    return collection_path(PLURAL, namespace)


def gang_name(spec: Spec) -> str:
    # Bare pods stay the same gang, whichever of them stands for it.
    is_bare = (spec.workload.api_version, spec.workload.kind) == ("v1", "Pod")
    identity = (spec.label, spec.run, spec.revision, "" if is_bare else spec.workload.uid)
    digest = hashlib.sha256(msgspec.json.encode(identity)).hexdigest()[:8]
    stem = re.sub("[^a-z0-9]+", "-", spec.label.lower())[:54].strip("-")
    return f"{stem or 'gang'}-{digest}"


def to_object(gang: Gang) -> Object:
    return {
        "apiVersion": f"{GROUP}/{VERSION}",
        "kind": KIND,
        "metadata": {
            "name": gang_name(gang.spec),
            "namespace": gang.namespace,
            "labels": {keys.GANG: gang.spec.label},
            "ownerReferences": [msgspec.to_builtins(gang.spec.workload)],
        },
        "spec": msgspec.to_builtins(gang.spec),
        "status": msgspec.to_builtins(gang.status),
    }


def from_object(obj: Object) -> Gang | None:
    """None for one that closeranks, in this version, can't have written."""
    try:
        gang = msgspec.convert(obj | {"namespace": obj["metadata"]["namespace"]}, Gang)
    except msgspec.ValidationError:
        return None
    return gang if gang_name(gang.spec) == obj["metadata"]["name"] else None


async def read_gangs(
    api: Api, namespace: str | None, label: str | None = None
) -> list[Gang] | None:
    """None if the CRD is not installed. Raises ApiError."""
    objects = api.items(gangs_path(namespace), labelSelector=label and f"{keys.GANG}={label}")
    try:
        return [gang async for obj in objects if (gang := from_object(obj))]
    except ApiError as error:
        if error.status != 404:
            raise
        return None
