"""From a pod's `resourceClaims` to the devices that it needs."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate

import numpy as np

from webhook.capacity.devices.claims import Claims
from webhook.capacity.fleet import Fleet
from webhook.workloads.accelerators import NEURON, NEURON_CORE, Worths, is_known
from webhook.workloads.claims import (
    ALL,
    CLASS_RESOURCE_PREFIX,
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
    waiting: int = 0,
) -> ResolvedClaims:
    """For one of so many `pods` that are alike, and so share the claims that they name.

    `waiting` pods like it are to be given room now.
    """
    served = claims.extended_resources() if fleet and fleet.devices.nodes else {}
    extended = [
        DeviceRequest(name, device_class, (), needed, extended_resource=name)
        for name, needed in shape.requests
        if (device_class := served.get(name) or name.partition(CLASS_RESOURCE_PREFIX)[2])
    ]
    if not (wanted or extended):
        return NO_CLAIMS
    resolved = _Resolver(claims, fleet).resolve(namespace, wanted, extended, shape.worths, pods)
    if fleet and not (resolved.missing or resolved.uncountable):
        why = _needs_uncounted_nodes(fleet, with_devices(shape, resolved), pods, waiting)
        return resolved._replace(uncountable=why) if why else resolved
    return resolved


def with_devices(shape: PodShape, resolved: ResolvedClaims) -> PodShape:
    if resolved is NO_CLAIMS:
        return shape
    choices = tuple(dict.fromkeys((*shape.choices, *resolved.choices)))
    return shape._replace(devices=resolved.needs, choices=choices)


def worths_for(shape: PodShape, stated: Worths, fleet: Fleet | None) -> Worths:
    """A Neuron chip has from two to eight cores, which the nodes that the pod may use tell."""
    has = fleet.table.allocatable if fleet else {}
    if not (fleet and NEURON in has and NEURON_CORE in has and NEURON_CORE in dict(shape.requests)):
        return stated
    nodes = (fleet.ceiling(shape).could > 0) & (has[NEURON] > 0)
    core = float((has[NEURON][nodes] / has[NEURON_CORE][nodes]).max(initial=0))
    return (*stated, (NEURON_CORE, core)) if core else stated


def _needs_uncounted_nodes(fleet: Fleet, shape: PodShape, pods: int, waiting: int) -> str:
    """Why the pods can't be placed by counting, if so. Nodes that can't be counted are left out,
    unless the others could never hold the pods, or are full while these may have room."""
    if shape.devices is None:
        return ""
    devices, plain = fleet.device_room(shape.devices), shape._replace(devices=None)
    reasons, nodes = [], np.zeros(fleet.table.capacity, bool)
    for why, uncounted in devices.uncounted(fleet.table.labels):
        if fleet.ceiling(plain).could[uncounted].any():
            reasons.append(why)
            nodes |= uncounted
    if not reasons:
        return ""
    counted = fleet.room(shape)
    if counted.could.sum() < max(pods, waiting):
        return reasons[0]
    if counted.fits.sum() >= waiting:
        return ""
    room = fleet.room(plain).fits * nodes
    at_best = (min(room.item(s), devices.fits_at_best(s)) for s in np.flatnonzero(room).tolist())
    return reasons[0] if any(so_far >= waiting for so_far in accumulate(at_best)) else ""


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
        extended: list[DeviceRequest],
        worths: Worths,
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
        served = {r.name: self._with_classes(ClaimSpec(((r,),))) for r in extended}
        # Where a resource's name doesn't say that it is an accelerator, its class may.
        unnamed = [spec for name, spec in served.items() if not is_known(name, worths)]
        needs = DeviceNeeds(
            (*own, *served.values()),
            tuple(shared),
            pods if shared else 1,
            self._accelerators([*own, *unnamed]),
        )
        requests = needs._replace(shared=(*shared, *allocated)).requests
        needs = needs._replace(has_fabric=any(map(serves_fabric, _names(*requests))))
        together = self._accelerators([*shared, *allocated])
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
