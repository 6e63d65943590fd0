"""What a pod asks of its node, counted as kube-scheduler counts it."""

import re
from functools import lru_cache
from typing import Any

from webhook.workloads.objects import Json, mapping, sequence
from webhook.workloads.quantity import LARGEST_AMOUNT, amount

Amounts = dict[str, int]

POD_SLOTS = "pods"

_FABRIC = re.compile(
    r"vpc\.amazonaws\.com/efa|rdma/.*|nvidia\.com/(hostdev|mlnxnics|rdma.*)"
    r"|networking\.gke\.io\.networks/.*"
)


@lru_cache(maxsize=1024)
def is_fabric(resource: str) -> bool:
    return _FABRIC.fullmatch(resource) is not None


def pod_requests(spec: Json, status: Json | None = None) -> Amounts:
    """The non-zero requests of a pod or template. Raises ValueError for a bad quantity."""
    resized = _resized(spec, status) if status else {}
    infeasible = bool(resized) and _resize_is_infeasible(status)

    def needs(container: Any) -> Amounts:
        own = _requests(mapping(container, "resources"))
        if not resized or (actual := resized.get(mapping(container).get("name"))) is None:
            return own
        return actual if infeasible else _largest(own, actual)

    total: Amounts = {}
    startup: Amounts = {}
    for container in sequence(spec, "initContainers"):
        if mapping(container).get("restartPolicy") == "Always":
            _add(total, needs(container))
        else:
            _largest(startup, _add(needs(container), total))
    for container in sequence(spec, "containers"):
        _add(total, needs(container))
    if startup:
        _largest(total, startup)
    if pod_level := mapping(spec, "resources"):
        _apply_pod_level(total, pod_level)
    if overhead := mapping(spec, "overhead"):
        _add(total, _amounts(overhead))
    total[POD_SLOTS] = 1
    return {name: min(needed, LARGEST_AMOUNT) for name, needed in total.items() if needed}


def _amounts(quantities: Json) -> Amounts:
    return {name: amount(name, str(quantity)) for name, quantity in quantities.items()}


def _requests(resources: Json) -> Amounts:
    # Pods get a limit as their default request, but templates don't.
    return _amounts(mapping(resources, "limits") | mapping(resources, "requests"))


def _add(total: Amounts, more: Amounts) -> Amounts:
    for resource, needed in more.items():
        total[resource] = total.get(resource, 0) + needed
    return total


def _largest(total: Amounts, other: Amounts) -> Amounts:
    for resource, needed in other.items():
        if needed > total.get(resource, 0):
            total[resource] = needed
    return total


def _apply_pod_level(total: Amounts, resources: Json) -> None:
    for resource, limit in _amounts(mapping(resources, "limits")).items():
        if resource.startswith("hugepages-"):
            total[resource] = limit
        elif resource in ("cpu", "memory"):
            total.setdefault(resource, limit)
    for resource, needed in _amounts(mapping(resources, "requests")).items():
        if resource in ("cpu", "memory") or resource.startswith("hugepages-"):
            total[resource] = needed


def _resized(spec: Json, status: Json) -> dict[str | None, Amounts]:
    """What the kubelet has given each container, if a resize has set that apart from its spec."""
    resized = {}
    for field, state in (
        ("containers", "containerStatuses"),
        ("initContainers", "initContainerStatuses"),
    ):
        asked = {each.get("name"): each.get("resources") for each in spec.get(field) or ()}
        for container in status.get(state) or ():
            if not (given := container.get("resources")):
                continue
            requests, allocated = given.get("requests"), container.get("allocatedResources")
            if given != asked.get(container.get("name")) or allocated not in (None, requests):
                resized[container.get("name")] = _largest(
                    _amounts(mapping(requests)), _amounts(mapping(allocated))
                )
    return resized


def _resize_is_infeasible(status: Json | None) -> bool:
    return any(
        condition.get("type") == "PodResizePending" and condition.get("reason") == "Infeasible"
        for condition in sequence(status, "conditions")
    )
