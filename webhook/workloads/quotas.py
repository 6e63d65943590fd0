"""A ResourceQuota, as far as it limits pods: its amounts, and the scopes that say which pods."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from webhook.workloads.affinity import read_pod_terms
from webhook.workloads.objects import Json, dig, mapping, name_of, sequence
from webhook.workloads.quantity import amount
from webhook.workloads.resources import POD_SLOTS
from webhook.workloads.selectors import Requirement

_ALSO_BARE = ("cpu", "memory", "ephemeral-storage", "hugepages-", POD_SLOTS)


class HardLimit(NamedTuple):
    name: str  # as the quota has it, such as requests.nvidia.com/gpu
    written: str
    resource: str
    amount: int


class ResourceQuota(NamedTuple):
    name: str
    limits: tuple[HardLimit, ...]
    scopes: tuple[Requirement, ...]

    def applies_to(self, pod: Json) -> bool:
        """A template stands for its pods, less any defaults that they will be given."""
        return all(scope.accepts(_in_scope(scope.key, pod)) for scope in self.scopes)


def read_resource_quota(quota: Json) -> ResourceQuota:
    scopes = [Requirement(str(name), "Exists") for name in sequence(quota, "spec", "scopes")]
    for each in sequence(quota, "spec", "scopeSelector", "matchExpressions"):
        values = tuple(map(str, sequence(each, "values")))
        scopes.append(Requirement(str(dig(each, "scopeName")), str(dig(each, "operator")), values))
    return ResourceQuota(name_of(quota), tuple(_limits(quota)), tuple(scopes))


def _limits(quota: Json) -> Iterator[HardLimit]:
    """One on `limits.cpu` is read as one on requests, which are never more."""
    for name, quantity in mapping(quota, "spec", "hard").items():
        resource = name.removeprefix("requests.").removeprefix("limits.").removeprefix("count/")
        # Kubernetes ignores any other spelling of an extended resource.
        if name.startswith("requests.") or resource.startswith(_ALSO_BARE):
            with suppress(ValueError):  # a `${VAR}` in a file
                yield HardLimit(name, str(quantity), resource, amount(resource, str(quantity)))


def _in_scope(scope: str, pod: Json) -> str | None:
    """The pod's value for a scope, or None if it has none."""
    spec = mapping(pod, "spec")
    match scope:
        case "PriorityClass":
            return spec.get("priorityClassName") or None
        case "Terminating" | "NotTerminating":
            holds = (spec.get("activeDeadlineSeconds") is None) == (scope == "NotTerminating")
        case "BestEffort" | "NotBestEffort":
            holds = _is_best_effort(spec) == (scope == "BestEffort")
        case "CrossNamespacePodAffinity":
            terms = (mapping(pod, *term.path) for term in read_pod_terms(pod).all)
            holds = any(
                t.get("namespaces") or t.get("namespaceSelector") is not None for t in terms
            )
        case _:  # one of other objects, such as VolumeAttributesClass
            holds = False
    return "" if holds else None


def _is_best_effort(spec: Json) -> bool:
    holders = (spec, *sequence(spec, "containers"), *sequence(spec, "initContainers"))
    return not any(
        dig(holder, "resources", side, resource)
        for holder in holders
        for side in ("requests", "limits")
        for resource in ("cpu", "memory")
    )
