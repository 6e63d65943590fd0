"""A FitQuery as the API server knows it."""

from typing import NamedTuple

import msgspec

from webhook.cluster.api import Api, Object, if_installed
from webhook.cluster.gangs import GROUP, VERSION, collection_path
from webhook.scheduler.what_if.query import Spec

KIND, PLURAL = "FitQuery", "fitqueries"

SUMMARY = (
    "A FitQuery asks whether a Job would start now in its namespace, and else when. `closeranks "
    "fits` creates it, reads the answer and deletes it. It reserves nothing."
)
DESCRIPTIONS = {
    "spec": "The Job that is asked about.",
    "spec.gpus": "Its accelerators in all. Without it, a range of sizes is answered.",
    "spec.gpusPerPod": "Those of each pod. Without it, the Job has the fewest pods that will do.",
    "spec.timeLimitSeconds": "Its time limit. Without it, the policy's.",
    "spec.level": "As in the annotation closeranks.dev/level.",
    "spec.instanceType": "The only instance type that it may run on.",
    "spec.tolerations": "The keys of the taints that it tolerates, besides its accelerator's.",
    "spec.labels": "Of the Job and its pods, for policies and shares to match.",
    "spec.priority": "Of its pods.",
    "spec.priorityClassName": "Of its pods.",
    "spec.preemptionPolicy": "Of its pods.",
    "spec.user": "Who would submit it.",
    "spec.groups": "That user's groups.",
    "status": "The answer of closeranks.",
    "status.error": "Why there is no answer.",
    "status.largestNow": "The accelerators of the largest such Job that was found to start now.",
    "status.sizes": "The answer for each size.",
    "status.sizes.gpus": "The Job's accelerators in all.",
    "status.sizes.pods": "The number of its pods.",
    "status.sizes.gpusPerPod": "The accelerators of each.",
    "status.sizes.startsNow": "Whether it would start without waiting for other work to finish.",
    "status.sizes.expectedStart": "When it would start, where time limits tell.",
    "status.sizes.position": "The place that it would have in the queue, from 1.",
    "status.sizes.timeLimitSeconds": "The time limit that it would have.",
    "status.sizes.longestLimitSeconds": "The longest time limit with which it would start now.",
    "status.sizes.reason": (
        "Free, Backfill, Move, Reclaim or Preemption if it would start now. Else NoRoom, "
        "KeptRoom, Quota, ShareLimit, NeverFits or Denied."
    ),
    "status.sizes.message": "The reason, in words.",
}
COLUMNS = [
    {"name": "GPUs", "type": "integer", "jsonPath": ".spec.gpus"},
    {"name": "User", "type": "string", "jsonPath": ".spec.user"},
]


class FitQuery(NamedTuple):
    spec: Spec | str  # or what is wrong with it
    is_answered: bool


def queries_path(namespace: str | None = None, name: str = "") -> str:
    return collection_path(PLURAL, namespace) + (name and f"/{name}")


async def is_served(api: Api) -> bool:
    """Anyone may ask this, whereas a missing kind and a missing right both give a tenant 403."""
    with if_installed():
        served = await api.get(f"/apis/{GROUP}/{VERSION}")
        return any(each["name"] == PLURAL for each in served["resources"])
    return False


def to_object(spec: Spec) -> Object:
    typed = {"apiVersion": f"{GROUP}/{VERSION}", "kind": KIND}
    return typed | {"metadata": {"generateName": "fits-"}, "spec": msgspec.to_builtins(spec)}


def from_object(obj: Object) -> FitQuery:
    try:
        spec: Spec | str = msgspec.convert(obj.get("spec"), Spec)
    except msgspec.ValidationError as error:
        spec = f"the query is not valid: {error}"
    return FitQuery(spec, "status" in obj)
