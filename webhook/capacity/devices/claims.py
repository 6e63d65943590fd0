"""ResourceClaims, their templates and DeviceClasses, by namespace and name."""

from collections import ChainMap
from collections.abc import MutableMapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby
from sys import intern
from typing import NamedTuple

import msgspec

from webhook.capacity.devices.slices import PoolId
from webhook.workloads.claims import (
    CHANNEL_CLASS,
    CLASS_RESOURCE_PREFIX,
    ClaimSpec,
    read_claim_spec,
    read_selectors,
)
from webhook.workloads.objects import Json, annotations, api_group, dig, mapping, name_of, sequence
from webhook.workloads.selectors import Selector, node_term

GROUP = "resource.k8s.io"
VERSIONS = ("v1", "v1beta2", "v1beta1")  # the first that a cluster serves is read
_EXTENDED = "resource.kubernetes.io/extended-resource-claim"
_CHANNEL = {"name": "channel", "exactly": {"deviceClassName": CHANNEL_CLASS}}

Key = tuple[str, str]


class DeviceClass(NamedTuple):
    selectors: tuple[str, ...]
    extended_resource: str
    created: str


class ResourceClaim(NamedTuple):
    spec: ClaimSpec
    is_allocated: bool = False
    devices: tuple[tuple[PoolId, tuple[str, ...]], ...] = ()  # that it keeps from others
    reach: tuple[Selector, ...] = ()  # a node must match one of these; empty for any
    consumers: tuple[str, ...] = ()  # pods, by uid
    consumer_names: tuple[str, ...] = ()
    pod: str = ""  # the uid of the one that it was made for
    is_extended: bool = False  # kube-scheduler made it, for an extended resource


@dataclass(slots=True)
class Claims:
    classes: MutableMapping[Key, DeviceClass] = field(default_factory=dict)
    templates: MutableMapping[Key, ClaimSpec] = field(default_factory=dict)
    claims: MutableMapping[Key, ResourceClaim] = field(default_factory=dict)

    def extended_resources(self) -> dict[str, str]:
        """The class that serves each: the newest, and of those the first by name."""
        serving = [
            (name, each) for (_, name), each in self.classes.items() if each.extended_resource
        ]
        serving = sorted(sorted(serving, reverse=True), key=lambda each: each[1].created)
        by_own_name = {CLASS_RESOURCE_PREFIX + name: name for _, name in self.classes}
        return by_own_name | {each.extended_resource: name for name, each in serving}

    def over(self, other: "Claims") -> "Claims":
        return Claims(
            ChainMap(self.classes, other.classes),
            ChainMap(self.templates, other.templates),
            ChainMap(self.claims, other.claims),
        )

    def add(self, obj: Json, namespace: str) -> None:
        """Ignores other kinds."""
        key = namespace, name_of(obj)
        match api_group(obj), obj.get("kind"):
            case "resource.k8s.io", "DeviceClass":
                self.classes["", key[1]] = read_class(obj)
            case "resource.k8s.io", "ResourceClaimTemplate":
                self.templates[key] = read_template(obj)
            case "resource.k8s.io", "ResourceClaim":
                self.claims[key] = read_claim(obj)
            case "resource.nvidia.com", "ComputeDomain":  # whose controller makes the template
                name = str(dig(obj, "spec", "channel", "resourceClaimTemplate", "name"))
                self.templates[key[0], name] = _spec({"devices": {"requests": [_CHANNEL]}})


def read_class(obj: Json) -> DeviceClass:
    spec, created = mapping(obj, "spec"), dig(obj, "metadata", "creationTimestamp")
    return DeviceClass(
        read_selectors(spec), str(spec.get("extendedResourceName") or ""), str(created)
    )


def read_template(obj: Json) -> ClaimSpec:
    return _spec(mapping(obj, "spec", "spec"))


def read_claim(obj: Json) -> ResourceClaim:
    allocation = mapping(obj, "status", "allocation")
    results = map(mapping, sequence(allocation, "devices", "results"))
    held = sorted(
        ((intern(str(r.get("driver"))), intern(str(r.get("pool")))), intern(str(r.get("device"))))
        for r in results
        if not r.get("adminAccess")
    )
    consumers = [mapping(each) for each in sequence(obj, "status", "reservedFor")]
    owners = (
        each for each in sequence(obj, "metadata", "ownerReferences") if dig(each, "kind") == "Pod"
    )
    pod = next((intern(str(dig(each, "uid"))) for each in owners), "")
    # A claim that was made for a pod goes with it, and nothing else asks where it is.
    terms = () if pod else sequence(allocation, "nodeSelector", "nodeSelectorTerms")
    return ResourceClaim(
        _spec(mapping(obj, "spec")),
        bool(allocation),
        tuple(
            (pool, tuple(name for _, name in own)) for pool, own in groupby(held, lambda r: r[0])
        ),
        tuple(map(node_term, terms)),
        tuple(intern(str(each.get("uid"))) for each in consumers),
        tuple(str(each.get("name")) for each in consumers),
        pod,
        _EXTENDED in annotations(obj),
    )


def _spec(spec: Json) -> ClaimSpec:
    return _read_spec(msgspec.json.encode(spec))


@lru_cache(maxsize=1024)
def _read_spec(encoded: bytes) -> ClaimSpec:
    return read_claim_spec(msgspec.json.decode(encoded))
