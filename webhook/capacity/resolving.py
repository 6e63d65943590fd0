"""From a pod's `resourceClaims` to the devices that it needs."""

import re
from collections.abc import Sequence
from functools import lru_cache

from webhook.capacity.devices.claims import Claims
from webhook.capacity.fleet import Fleet
from webhook.workloads.claims import (
    ALL,
    NO_CLAIMS,
    ClaimSpec,
    DeviceNeeds,
    DeviceRequest,
    PodResourceClaim,
    ResolvedClaims,
    serves_accelerators,
    serves_fabric,
)
from webhook.workloads.selectors import Selector
from webhook.workloads.shape import PodShape

_DOMAIN = re.compile(r"""["']([a-z0-9-]+(?:\.[a-z0-9-]+)+)["']""")


def resolve(
    claims: Claims,
    fleet: Fleet | None,
    namespace: str,
    wanted: Sequence[PodResourceClaim],
    shape: PodShape,
    pods: int,
) -> ResolvedClaims:
    """For one of so many `pods` that are alike, and so share the claims that they name."""
    served = claims.extended_resources() if fleet and fleet.devices.nodes else {}
    extended = [
        ClaimSpec(((DeviceRequest(name, served[name], (), needed, extended_resource=name),),))
        for name, needed in shape.requests
        if name in served
    ]
    if not (wanted or extended):
        return NO_CLAIMS
    return _Resolver(claims, fleet).resolve(namespace, wanted, extended, pods)


def with_devices(shape: PodShape, resolved: ResolvedClaims) -> PodShape:
    if resolved is NO_CLAIMS:
        return shape
    choices = tuple(dict.fromkeys((*shape.choices, *resolved.choices)))
    return shape._replace(devices=resolved.needs, choices=choices)


class _Resolver:
    """Each reason is the first that it met."""

    def __init__(self, claims: Claims, fleet: Fleet | None) -> None:
        self._claims = claims
        self._fleet = fleet if fleet and fleet.devices.known else None
        self._missing = self._unknown = ""
        self._uncountable = "" if self._fleet or not fleet else "no ResourceSlice can be seen"

    def resolve(
        self,
        namespace: str,
        wanted: Sequence[PodResourceClaim],
        extended: list[ClaimSpec],
        pods: int,
    ) -> ResolvedClaims:
        own, shared, allocated = (list[ClaimSpec]() for _ in range(3))
        choices: list[tuple[Selector, ...]] = []
        for template, name in wanted:
            claim = self._claims.claims.get((namespace, name))
            spec = claim.spec if claim else self._claims.templates.get((namespace, template))
            if spec is None:
                what = f"ResourceClaimTemplate {template}" if template else f"ResourceClaim {name}"
                self._missing = self._missing or f"the {what} is missing"
                self._unknown = self._unknown or self._missing
            elif claim and claim.is_allocated and not template:
                allocated.append(self._with_classes(spec))
                choices += filter(None, [claim.reach])
            else:
                (own if template or pods == 1 else shared).append(self._with_classes(spec))
        needs = DeviceNeeds(
            (*own, *map(self._with_classes, extended)),
            tuple(shared),
            pods if shared else 1,
            self._accelerators(own),
        )
        requests = needs._replace(shared=(*shared, *allocated)).requests
        needs = needs._replace(has_fabric=any(map(serves_fabric, _names(*requests))))
        together = self._accelerators([*shared, *allocated])
        if self._fleet and not self._missing:
            self._uncountable = self._uncountable or self._fleet.device_room(needs).obstacle
        return ResolvedClaims(
            needs, tuple(choices), together, self._missing, self._uncountable, self._unknown
        )

    def _with_classes(self, spec: ClaimSpec) -> ClaimSpec:
        if spec.unsupported:
            self._uncountable = self._uncountable or f"a claim has {spec.unsupported}"
        requests = tuple(tuple(map(self._with_class, each)) for each in spec.requests)
        return spec._replace(requests=requests)

    def _with_class(self, request: DeviceRequest) -> DeviceRequest:
        found = self._claims.classes.get(("", request.device_class))
        if found is None:
            if self._fleet:
                self._missing = (
                    self._missing or f"the DeviceClass {request.device_class} is missing"
                )
            return request
        return request._replace(selectors=found.selectors + request.selectors)

    def _accelerators(self, specs: list[ClaimSpec]) -> int:
        """The most that they may be given."""
        return sum(max(map(self._accelerators_of, each)) for s in specs for each in s.requests)

    def _accelerators_of(self, request: DeviceRequest) -> int:
        names, name = _names(request), request.device_class
        if request.admin_access:
            return 0
        if not any(map(serves_accelerators, names)):
            if len(names) == 1 and not serves_fabric(name):
                why = "names no driver" if ("", name) in self._claims.classes else "is missing"
                self._unknown = self._unknown or f"the DeviceClass {name} {why}"
            return 0
        count = request.count
        if count == ALL and self._fleet:
            count = self._fleet.device_room(DeviceNeeds((ClaimSpec(((request,),)),))).most_devices
        if count <= 0:
            self._unknown = self._unknown or f"it is not known how many of {name} it would get"
        return max(count, 1)


def _names(*requests: DeviceRequest) -> list[str]:
    """Of their classes, and of the drivers that their selectors name."""
    return [name for each in requests for name in (each.device_class, *_drivers(each.selectors))]


@lru_cache(maxsize=256)
def _drivers(selectors: tuple[str, ...]) -> list[str]:
    return _DOMAIN.findall(" ".join(selectors))
