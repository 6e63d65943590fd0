"""What pods ask for through dynamic resource allocation, as hashable values."""

import re
from functools import lru_cache
from typing import NamedTuple

from webhook.workloads.objects import Json, dig, mapping, sequence
from webhook.workloads.selectors import Selector, Toleration

ALL = 0  # as a count: every device that matches
CHANNEL_CLASS = "compute-domain-default-channel.nvidia.com"
# Any DeviceClass can be asked for as a resource, by its name after this.
CLASS_RESOURCE_PREFIX = "deviceclass.resource.kubernetes.io/"

# These hold for the names of drivers, and of the classes that they ship.
_ACCELERATOR = re.compile(r"(vfio\.)?(gpu|mig|tpu|npu|neuron|gaudi)\.[a-z0-9.-]+")
_FABRIC = re.compile(r"dra\.net|(compute-domain[a-z-]*|efa|rdma|dranet)\.[a-z0-9.-]+")


@lru_cache(maxsize=256)
def serves_accelerators(name: str) -> bool:
    return _ACCELERATOR.fullmatch(name) is not None


@lru_cache(maxsize=256)
def serves_fabric(name: str) -> bool:
    return _FABRIC.fullmatch(name) is not None


class PodResourceClaim(NamedTuple):
    """An entry of a pod's `resourceClaims`."""

    template: str
    claim: str  # the one that it names, or that has been made from the template


class DeviceRequest(NamedTuple):
    """A request's `exactly`, or one of its `firstAvailable`."""

    name: str  # such as `gpu`, or `gpu/large` for the latter
    device_class: str
    selectors: tuple[str, ...]  # CEL. In DeviceNeeds, those of the class come first.
    count: int  # type: ignore[assignment]  # it hides tuple.count
    admin_access: bool = False
    tolerations: tuple[Toleration, ...] = ()
    extended_resource: str = ""  # that it stands for, on the nodes that have such devices


class MatchAttribute(NamedTuple):
    attribute: str
    requests: tuple[str, ...]  # empty for all

    def binds(self, request: DeviceRequest) -> bool:
        names = request.name, request.name.partition("/")[0]
        return not self.requests or any(name in self.requests for name in names)


class ClaimSpec(NamedTuple):
    requests: tuple[tuple[DeviceRequest, ...], ...]  # each with its alternatives, in order
    constraints: tuple[MatchAttribute, ...] = ()
    unsupported: str = ""  # a field of it that we can't count


class DeviceNeeds(NamedTuple):
    """Of one pod."""

    own: tuple[ClaimSpec, ...]
    shared: tuple[ClaimSpec, ...] = ()  # allocated once, for pods that must then share a node
    sharers: int = 1
    accelerators: int = 0
    has_fabric: bool = False

    @property
    def requests(self) -> list[DeviceRequest]:
        specs = (*self.shared, *self.own)
        return [each for spec in specs for alternatives in spec.requests for each in alternatives]


class ResolvedClaims(NamedTuple):
    """What the claims of some pods come to. The three reasons are clauses."""

    needs: DeviceNeeds | None = None
    choices: tuple[tuple[Selector, ...], ...] = ()  # where claims that are allocated can be used
    shared_accelerators: int = 0  # of all the pods together
    missing: str = ""  # what must exist before the pods can run
    uncountable: str = ""  # why the index can't tell where they fit
    unknown_accelerators: str = ""


NO_CLAIMS = ResolvedClaims()


def pod_resource_claims(pod: Json) -> tuple[PodResourceClaim, ...]:
    """Of a pod or a template."""
    if not (entries := sequence(pod, "spec", "resourceClaims")):
        return ()
    statuses = sequence(pod, "status", "resourceClaimStatuses")
    made = {each["name"]: each.get("resourceClaimName") for each in statuses}
    return tuple(
        PodResourceClaim(
            str(entry.get("resourceClaimTemplateName") or ""),
            str(entry.get("resourceClaimName") or made.get(str(entry.get("name"))) or ""),
        )
        for entry in map(mapping, entries)
        if made.get(str(entry.get("name")), "") is not None  # none turned out to be needed
    )


def read_claim_spec(spec: Json) -> ClaimSpec:
    devices, requests = mapping(spec, "devices"), []
    constraints = list(map(mapping, sequence(devices, "constraints")))
    unsupported = ["distinctAttribute" for each in constraints if "matchAttribute" not in each]
    for request in map(mapping, sequence(devices, "requests")):
        name = str(request.get("name"))
        ways = {f"{name}/{dig(w, 'name')}": mapping(w) for w in sequence(request, "firstAvailable")}
        # Before resource.k8s.io/v1beta2, the fields of `exactly` stood in the request itself.
        ways = ways or {name: mapping(request, "exactly") or request}
        requests.append(tuple(_request(own, fields) for own, fields in ways.items()))
        unsupported += ["capacity" for fields in ways.values() if fields.get("capacity")]
        unsupported += ["a count that can't be read" for each in requests[-1] if each.count < 0]
    matches = (
        MatchAttribute(str(each.get("matchAttribute")), tuple(map(str, sequence(each, "requests"))))
        for each in constraints
    )
    return ClaimSpec(tuple(requests), tuple(matches), next(iter(unsupported), ""))


def read_selectors(holder: Json) -> tuple[str, ...]:
    return tuple(str(dig(each, "cel", "expression")) for each in sequence(holder, "selectors"))


def _request(name: str, fields: Json) -> DeviceRequest:
    count = str(fields.get("count") or 1)
    return DeviceRequest(
        name,
        str(fields.get("deviceClassName")),
        read_selectors(fields),
        ALL if fields.get("allocationMode") == "All" else int(count) if _is_count(count) else -1,
        bool(fields.get("adminAccess")),
        tuple(map(Toleration.read, sequence(fields, "tolerations"))),
    )


def _is_count(text: str) -> bool:
    return re.fullmatch("[1-9][0-9]{0,8}", text) is not None
