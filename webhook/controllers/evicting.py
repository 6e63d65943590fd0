"""The writes of an Eviction, and those that undo a suspension."""

from collections.abc import Sequence
from contextlib import suppress

from webhook import keys
from webhook.cluster.api import Api, ApiError, Object, if_installed
from webhook.scheduler.cache.budgets import read_budget
from webhook.scheduler.cache.owners import Owner, is_requeued, why_not_suspended
from webhook.scheduler.operations import Attach, Stop, VictimPod
from webhook.wording import counted
from webhook.workloads.kinds.apps import DEPLOYMENT
from webhook.workloads.kinds.batch import JOB, TRACKING_FINALIZER
from webhook.workloads.kinds.pods import POD
from webhook.workloads.objects import Path, sequence
from webhook.workloads.reference import Reference
from webhook.workloads.selectors import matches
from webhook.workloads.workload import Kind

_ATTEMPTS = 4  # at a workload whose status changes between our look at it and our write
_PASSING = (0, 408, 409, 429, 502, 503, 504)


def is_denial(error: ApiError) -> bool:
    """As against an outage. The Eviction API answers 429 for a budget, and 500 for two."""
    return error.status not in _PASSING or "disruption budget" in error.message


async def over_budget(api: Api, stops: Sequence[Stop]) -> tuple[Stop, str] | None:
    """A dry run checks one eviction at a time, and no suspension."""
    for namespace in dict.fromkeys(stop.namespace for stop in stops):
        pods = [
            (stop, pod)
            for stop in stops
            for pod in stop.pods
            if stop.namespace == namespace and pod.is_bound and not pod.is_unreachable
        ]
        path = f"/apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets"
        for stored in [each async for each in api.items(path)] if pods else ():
            if (budget := read_budget(stored)) is None:
                continue
            selector, allowed, counts_unready = budget
            counting = ((stop, pod) for stop, pod in pods if counts_unready or not pod.is_unready)
            covered = [stop for stop, pod in counting if matches(selector, pod.labels)]
            if len(covered) > allowed:
                return covered[allowed], (
                    f"it takes {counted(len(covered), 'eviction')}, and the disruption budget "
                    f"{stored['metadata']['name']} allows {allowed or 'none'}"
                )
    return None


async def stop_victim(api: Api, stop: Stop, *, dry_run: bool) -> bool:
    """Returns whether anything was left to stop. Raises ApiError."""
    if stop.suspend:
        return await _suspend(api, stop.suspend, dry_run)
    stopped = False
    for pod in stop.pods:
        path = f"/api/v1/namespaces/{stop.namespace}/pods/{pod.reference.name}"
        write = _remove_unreachable if pod.is_unreachable else _evict
        try:
            if stop.detach_from:
                await _detach(api, path, pod, stop.detach_from, dry_run)
            elif stop.is_of_a_sweep:
                await _evict_uncounted(api, stop.namespace, pod.reference, dry_run)
            else:
                await write(api, path, pod.reference, dry_run)
            stopped = True
        except ApiError as error:
            if error.status != 404 and "UID" not in error.message.upper():  # or else it has gone
                raise
    return stopped


async def resume(api: Api, kind: Kind, namespace: str, workload: Reference, path: Path) -> None:
    """The patch fails once our annotation is gone: the suspension is then its owner's."""
    url = f"{kind.url(namespace)}/{workload.name}"
    marker = f"/metadata/annotations/{keys.REQUEUED.replace('/', '~1')}"
    is_ours: list[Object] = [
        {"op": "test", "path": "/metadata/uid", "value": workload.uid},
        {"op": "copy", "from": marker, "path": marker},
    ]
    if kind is JOB:
        # The Job controller sets a new start time on resuming. Kubernetes 1.32.0 to 1.34.1 refuses
        # that, and with it every later status, unless the old one is gone.
        cleared = {"op": "add", "path": "/status/startTime", "value": None}
        try:
            await api.patch(f"{url}/status", [*is_ours, cleared], "json")
        except ApiError as error:
            if not is_denial(error):
                raise
    resumed = {"op": "add", "path": "/" + "/".join(map(str, path)), "value": False}
    with if_installed():
        await api.patch(url, [*is_ours, {"op": "remove", "path": marker}, resumed], "json")


async def attach(api: Api, operation: Attach) -> None:
    labels = {DEPLOYMENT.revision_label: operation.revision, keys.DETACHED: None}
    path = f"/api/v1/namespaces/{operation.namespace}/pods/{operation.pod.name}"
    with if_installed():
        await api.patch(path, {"metadata": {"uid": operation.pod.uid, "labels": labels}})


async def _detach(api: Api, path: str, pod: VictimPod, owner: Reference, dry_run: bool) -> None:
    """Services still select it. Its Deployment owns it meanwhile, so that it goes with that."""
    revision = pod.labels[DEPLOYMENT.revision_label]
    metadata = {
        "uid": pod.reference.uid,
        "labels": {DEPLOYMENT.revision_label: None, keys.DETACHED: revision},
        "ownerReferences": [dict(zip(("apiVersion", "kind", "name", "uid"), owner, strict=True))],
    }
    await api.patch(path, {"metadata": metadata}, "strategic", dryRun=_mode(dry_run))


async def _suspend(api: Api, owner: Owner, dry_run: bool) -> bool:
    """On the object as it is now, so that we never take an owner's suspension for our own."""
    kind, name = owner.kind, owner.reference.name
    for attempts_left in reversed(range(_ATTEMPTS)):
        found = api.items(kind.url(owner.namespace), fieldSelector=f"metadata.name={name}")
        obj = await anext(found, None)
        if obj is None or obj["metadata"]["uid"] != owner.reference.uid:
            break
        workload = kind.read(kind, obj | {"kind": kind.kind})
        if workload.idle or is_requeued(workload):
            break
        if why := why_not_suspended(workload, is_a_gang=bool(owner.roles)):
            raise ApiError(422, "Invalid", why)
        patch: Object = {str(owner.suspend_path[-1]): True}
        for field in reversed(owner.suspend_path[:-1]):
            patch = {str(field): patch}
        # The annotation goes with it in one write, so that nothing stays suspended and forgotten.
        version = obj["metadata"]["resourceVersion"]
        patch["metadata"] = {"resourceVersion": version, "annotations": {keys.REQUEUED: "true"}}
        try:
            await api.patch(f"{kind.url(owner.namespace)}/{name}", patch, dryRun=_mode(dry_run))
            return True
        except ApiError as error:
            if error.status != 409 or not attempts_left:
                raise
    return False


async def _evict(api: Api, path: str, pod: Reference, dry_run: bool) -> None:
    eviction = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name},
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    }
    await api.create(f"{path}/eviction", eviction, dryRun=_mode(dry_run))


async def _evict_uncounted(api: Api, namespace: str, pod: Reference, dry_run: bool) -> None:
    """An evicted pod counts against its Job's `backoffLimit`, so seven would fail the whole Job.
    The Job controller counts only pods with its finalizer, and takes that off those that it stops
    itself."""
    url = POD.url(namespace)
    path = f"{url}/{pod.name}"
    stored = await anext(api.items(url, fieldSelector=f"metadata.name={pod.name}"), None)
    if stored is None or stored["status"]["phase"] in ("Succeeded", "Failed"):
        return
    if TRACKING_FINALIZER not in sequence(stored, "metadata", "finalizers"):
        await _evict(api, path, pod, dry_run)
        return

    async def patch(field: str) -> None:
        metadata = {"uid": pod.uid, field: [TRACKING_FINALIZER]}
        await api.patch(path, {"metadata": metadata}, "strategic", dryRun=_mode(dry_run))

    await patch("$deleteFromPrimitiveList/finalizers")
    try:
        await _evict(api, path, pod, dry_run)
    except ApiError:
        with suppress(ApiError):  # it runs on, and its success must count
            await patch("finalizers")
        raise


async def _remove_unreachable(api: Api, path: str, pod: Reference, dry_run: bool) -> None:
    """Does for a pod what its kubelet can't. A Job replaces it only once it has failed, and a
    StatefulSet only once it has gone."""
    disrupted = {"type": "DisruptionTarget", "status": "True", "reason": "NodeNotReady"}
    failed = {
        "metadata": {"uid": pod.uid},
        "status": {"phase": "Failed", "conditions": [disrupted]},
    }
    await api.patch(f"{path}/status", failed, "strategic", dryRun=_mode(dry_run))
    options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid}}
    await api.delete(path, options | ({"dryRun": ["All"]} if dry_run else {}))


def _mode(dry_run: bool) -> str | None:
    return "All" if dry_run else None
