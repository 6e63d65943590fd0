"""Which `maxRuntime` a running pod has, and how its workload is ended so that it stays ended."""

import math
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from webhook.admission.attribution import parents
from webhook.admission.context import Context
from webhook.admission.stored import StoredSubject, controller_of, top_owner
from webhook.workloads.kinds.batch import CRON_JOB, JOB
from webhook.workloads.kinds.pods import POD
from webhook.workloads.objects import Json, Path, api_group, dig, sequence
from webhook.workloads.reference import Reference
from webhook.workloads.workload import Kind, Workload

# Its controller undoes any change of its StatefulSet, and Kubeflow's own culler sets this.
_NOTEBOOK, _NOTEBOOK_STOPPED = ("kubeflow.org", "Notebook"), "kubeflow-resource-stopped"


class Ending(NamedTuple):
    workload: Reference
    url: str
    patch: Json | None  # None deletes it, which is only done to a pod
    will: str
    done: str


def max_runtime(pod: Json, namespace: str, context: Context) -> tuple[str, float]:
    """The policy's name, and seconds or infinity. No annotation gets round it, not even `skip`."""
    owner, controller = top_owner(pod, namespace, context), controller_of(pod, context)
    if owner is None and controller and controller[0].template != "checked":
        return "", math.inf  # its workload has gone, or has yet to be seen
    policy = StoredSubject(owner or POD.read(POD, pod), namespace, context).policy
    return (policy.name, policy.spec.ends_work_after) if policy else ("", math.inf)


def ending(pod: Json, is_in_a_gang: bool, now: float, context: Context) -> Ending:
    namespace = pod["metadata"]["namespace"]
    workload = _topmost(pod, namespace, context)
    kind, top = workload.kind, workload.object

    def by(target: Reference, url: str, path: Path, value: object, will: str, done: str) -> Ending:
        for step in reversed(path):
            value = {step: value}
        assert isinstance(value, dict)
        value.setdefault("metadata", {})["uid"] = target.uid
        return Ending(target, f"{url}/{target.name}", value, will, done)

    for owner in sequence(top, "metadata", "ownerReferences"):
        if (api_group(owner), owner["kind"]) == _NOTEBOOK:
            notebook = Reference(owner["apiVersion"], owner["kind"], owner["name"], owner["uid"])
            url = f"/apis/{notebook.api_version}/namespaces/{namespace}/notebooks"
            stamp = datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
            done = "closeranks has stopped it. Start it again when you need it."
            path = ("metadata", "annotations", _NOTEBOOK_STOPPED)
            return by(notebook, url, path, stamp, "stop it", done)
    own, url = _reference(top), kind.url(namespace)
    if kind is JOB and (is_in_a_gang or not _has_other_runs(top)):
        done = "closeranks has failed it, with the reason DeadlineExceeded."
        return by(own, url, ("spec", "activeDeadlineSeconds"), 1, "fail it", done)
    if kind is not JOB and workload.suspend_path:
        done = "closeranks has suspended it. Resume it when you need it."
        return by(own, url, workload.suspend_path, True, "suspend it", done)
    if _has_replicas(kind, top):
        done = "closeranks has scaled it to 0. Scale it up when you need it."
        return by(own, url, ("spec", "replicas"), 0, "scale it to 0", done)
    url = f"{POD.url(namespace)}/{pod['metadata']['name']}"
    return Ending(_reference(pod), url, None, "delete this pod", "closeranks has deleted this pod.")


def _topmost(pod: Json, namespace: str, context: Context) -> Workload:
    """Which would undo a change of any other. A CronJob leaves its Jobs alone."""
    for head in reversed(list(parents(pod, namespace, context))):
        if (kind := context.policies.kinds.of(head)) and kind is not CRON_JOB:
            encoded = context.workloads[kind.resource][namespace, head["metadata"]["name"]]
            return kind.read(kind, msgspec.json.decode(encoded))
    return POD.read(POD, pod)


def _has_other_runs(job: Json) -> bool:
    return any((dig(job, "spec", count) or 1) > 1 for count in ("parallelism", "completions"))


def _has_replicas(kind: Kind, obj: Json) -> bool:
    return kind.endless and dig(obj, "spec", "replicas") is not None


def _reference(obj: Json) -> Reference:
    metadata = obj["metadata"]
    return Reference(obj["apiVersion"], obj["kind"], metadata["name"], metadata["uid"])
