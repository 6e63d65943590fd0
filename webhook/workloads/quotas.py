"""A ResourceQuota, as far as it limits pods: its amounts, and the scopes that say which pods."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from webhook.workloads.affinity import read_pod_terms
from webhook.workloads.objects import Json, dig, mapping, name_of, sequence
from webhook.workloads.quantity import amount
from webhook.workloads.resources import POD_SLOTS
from webhook.workloads.selectors import Requirement

CLAIMS = "resourceclaims.resource.k8s.io"
DEVICES_OF_CLASS = ".deviceclass.resource.k8s.io/devices"  # after the name of the class
_ALSO_BARE = ("cpu", "memory", "ephemeral-storage", "hugepages-", POD_SLOTS, CLAIMS)


class HardLimit(NamedTuple):
    name: str  # as the quota has it, such as requests.nvidia.com/gpu
    written: str
    resource: str
    amount: int
    used: int = 0


class ResourceQuota(NamedTuple):
    name: str
    limits: tuple[HardLimit, ...]
    scopes: tuple[Requirement, ...]

    def applies_to(self, pod: Json) -> bool:
        """A template stands for its pods, less any defaults that they will be given."""
        return self.covers(dict(scopes_of(pod)))

    def covers(self, scopes: Mapping[str, str]) -> bool:
        return all(scope.accepts(scopes.get(scope.key)) for scope in self.scopes)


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
        is_bare = resource.startswith(_ALSO_BARE) or resource.endswith(DEVICES_OF_CLASS)
        if name.startswith("requests.") or is_bare:
            with suppress(ValueError):  # a `${VAR}` in a file
                used = amount(resource, str(mapping(quota, "status", "used").get(name, 0)))
                yield HardLimit(
                    name, str(quantity), resource, amount(resource, str(quantity)), used
                )


def scopes_of(pod: Json) -> tuple[tuple[str, str], ...]:
    """Those that it is in, each with its value there."""
    spec = mapping(pod, "spec")
    scopes = {
        "NotTerminating" if spec.get("activeDeadlineSeconds") is None else "Terminating": "",
        "BestEffort" if _is_best_effort(spec) else "NotBestEffort": "",
    }
    if name := spec.get("priorityClassName"):
        scopes["PriorityClass"] = str(name)
    terms = (mapping(pod, *term.path) for term in read_pod_terms(pod).all)
    if any(t.get("namespaces") or t.get("namespaceSelector") is not None for t in terms):
        scopes["CrossNamespacePodAffinity"] = ""
    return tuple(scopes.items())


def _is_best_effort(spec: Json) -> bool:
    holders = (spec, *sequence(spec, "containers"), *sequence(spec, "initContainers"))
    return not any(
        dig(holder, "resources", side, resource)
        for holder in holders
        for side in ("requests", "limits")
        for resource in ("cpu", "memory")
    )
