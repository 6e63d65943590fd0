"""Whose the pods in the cache are. Each answer takes some microseconds, so keep it."""

from collections.abc import Mapping

from webhook import keys
from webhook.policy.shares import Attribution
from webhook.scheduler.cache.cache import Cache
from webhook.scheduler.cache.pods import PodInfo
from webhook.topology.families import INSTANCE_TYPE_KEYS
from webhook.workloads.objects import Json
from webhook.workloads.reference import Reference


def of_pod(cache: Cache, pod: PodInfo) -> Attribution:
    head = pod_head(pod.name, pod.labels, pod.controller, pod.submitter)
    return cache.attribute(head, pod.gang.namespace)


def workloads_above(cache: Cache, pod: PodInfo) -> list[str]:
    """Their uids."""
    head = pod_head(pod.name, pod.labels, pod.controller, pod.submitter)
    return [each["metadata"]["uid"] for each in cache.parents(head, pod.gang.namespace)]


def of_row(cache: Cache, row: int) -> Attribution:
    """For a bound pod, in a gang or not."""
    pods = cache.fleet.pods
    traits = pods.traits(row)
    head = pod_head(pods.name(row), dict(traits.labels), traits.owner, traits.submitter)
    return cache.attribute(head, traits.namespace)


def instance_type(cache: Cache, slot: int) -> str:
    values = (cache.fleet.table.labels.value(slot, key) for key in INSTANCE_TYPE_KEYS)
    return next(filter(None, values), "")


def pod_head(name: str, labels: Mapping[str, str], owner: Reference | None, submitter: str) -> Json:
    metadata: Json = {"name": name, "labels": labels, "annotations": {keys.SUBMITTER: submitter}}
    if owner:
        reference = {"apiVersion": owner.api_version, "kind": owner.kind, "name": owner.name}
        metadata["ownerReferences"] = [{**reference, "controller": True}]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata}
