"""The writes that take a gang's pods away, in order to place them again."""

from collections.abc import Sequence

from webhook import keys
from webhook.cluster.api import Api, ApiError, Object
from webhook.scheduler.cache.owners import Owner
from webhook.scheduler.cache.pods import PodInfo
from webhook.wording import counted
from webhook.workloads.objects import Path, dig
from webhook.workloads.reference import Reference
from webhook.workloads.selectors import label_selector, matches


async def budget_in_the_way(api: Api, pods: Sequence[PodInfo]) -> str | None:
    """The API server checks one eviction at a time, and half a move is worse than none."""
    path = f"/apis/policy/v1/namespaces/{pods[0].gang.namespace}/poddisruptionbudgets"
    async for budget in api.items(path):
        if (selector := dig(budget, "spec", "selector")) is None:
            continue
        parsed = label_selector(selector)
        covered = sum(pod.is_bound and matches(parsed, pod.labels) for pod in pods)
        allowed = dig(budget, "status", "disruptionsAllowed") or 0
        if covered > allowed:
            name = budget["metadata"]["name"]
            return (
                f"it takes {counted(covered, 'eviction')}, "
                f"and the disruption budget {name} allows {allowed or 'none'}"
            )
    return None


async def evict(api: Api, namespace: str, pod: Reference) -> None:
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name},
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    }
    path = f"/api/v1/namespaces/{namespace}/pods/{pod.name}/eviction"
    try:
        await api.create(path, eviction)
    except ApiError as error:
        if error.status not in (404, 409):  # it has gone already
            raise


async def remove_unreachable(api: Api, pod: PodInfo) -> None:
    """Does for a pod what its kubelet can't. A Job replaces it only once it has failed, and a
    StatefulSet only once it has gone."""
    disrupted = {"type": "DisruptionTarget", "status": "True", "reason": "NodeNotReady"}
    failed = {
        "metadata": {"uid": pod.uid},
        "status": {"phase": "Failed", "conditions": [disrupted]},
    }
    path = f"/api/v1/namespaces/{pod.gang.namespace}/pods/{pod.name}"
    try:
        await api.patch(f"{path}/status", failed, "strategic")
        await api.delete(path, {"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid}})
    except ApiError as error:
        if error.status not in (404, 409):
            raise


async def set_suspended(api: Api, owner: Owner, suspended: bool) -> None:
    patch = suspend_patch(owner.reference.uid, owner.suspend_path, suspended)
    await api.patch(f"{owner.kind.url(owner.namespace)}/{owner.reference.name}", patch)


def suspend_patch(uid: str, suspend_path: Path, suspended: bool) -> Object:
    """The annotation goes with it in one write, so that nothing stays suspended and forgotten."""
    patch: Object = {str(suspend_path[-1]): suspended}
    for field in reversed(suspend_path[:-1]):
        patch = {str(field): patch}
    notes = {keys.REQUEUED: "true" if suspended else None}
    return patch | {"metadata": {"uid": uid, "annotations": notes}}
