"""ResourceQuotas and disruption budgets, as the API server and their controllers keep them."""

from collections.abc import Iterable, Iterator, Mapping

from tests.builders import GPU, Json
from tests.simulation.model import WORKLOAD_LABEL, Pod, Workload


def quota_used(namespace: str, pods: Iterable[Pod]) -> int:
    return sum(pod.gpus for pod in pods if pod.workload and pod.workload.namespace == namespace)


def quota_manifest(namespace: str, gpus: int, pods: Iterable[Pod]) -> Json:
    def amounts(count: int) -> Mapping[str, str]:
        return {f"requests.{GPU}": str(count)}

    return {
        "kind": "ResourceQuota",
        "metadata": {"name": "gpus", "namespace": namespace},
        "spec": {"hard": amounts(gpus)},
        "status": {"hard": amounts(gpus), "used": amounts(quota_used(namespace, pods))},
    }


def disruptions_allowed(workload: Workload, max_unavailable: int) -> int:
    healthy = sum(bool(pod.node) for pod in workload.pods.values())
    return max(healthy - max(workload.size - max_unavailable, 0), 0)


def budget_manifests(workload: Workload) -> Iterator[Json]:
    for number, most in enumerate(workload.budgets):
        yield {
            "kind": "PodDisruptionBudget",
            "metadata": {"name": f"{workload.name}-{number}", "namespace": workload.namespace},
            "spec": {"selector": {"matchLabels": {WORKLOAD_LABEL: workload.name}}},
            "status": {"disruptionsAllowed": disruptions_allowed(workload, most)},
        }


def why_not_evicted(pod: Pod) -> str | None:
    """The Eviction API's answer. No budget counts for a pod that is not running."""
    workload = pod.workload
    if workload is None or pod.terminating or not (pod.node and workload.budgets):
        return None
    if len(workload.budgets) > 1:
        return "this pod has more than one disruption budget"
    is_allowed = disruptions_allowed(workload, workload.budgets[0])
    return None if is_allowed else "it would violate the pod's disruption budget"
