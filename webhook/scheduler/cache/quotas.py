"""What the scheduler keeps of a ResourceQuota, in the units of a pod's requests."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from webhook.workloads.objects import Json, mapping
from webhook.workloads.quantity import amount
from webhook.workloads.resources import POD_SLOTS


class Limit(NamedTuple):
    resource: str
    hard: int
    left: int


class Quota(NamedTuple):
    name: str
    limits: tuple[Limit, ...]

    def admits(self, requests: Mapping[str, int], freed: Mapping[str, int] = Counter()) -> bool:
        return all(
            requests[resource] <= left + freed.get(resource, 0)
            for resource, _, left in self.limits
            if requests.get(resource)
        )

    def could_admit(self, requests: Mapping[str, int]) -> bool:
        return all(requests.get(resource, 0) <= hard for resource, hard, _ in self.limits)


def read_quota(quota: Json) -> Quota:
    """A limit on `limits.cpu` is read as one on requests, which are never more."""
    used, limits = mapping(quota, "status", "used"), []
    for name, quantity in mapping(quota, "status", "hard").items():
        resource = name.removeprefix("requests.").removeprefix("limits.")
        resource = POD_SLOTS if name == "count/pods" else resource
        hard = amount(resource, quantity)
        limits.append(Limit(resource, hard, hard - amount(resource, used.get(name, "0"))))
    return Quota(quota["metadata"]["name"], tuple(limits))
