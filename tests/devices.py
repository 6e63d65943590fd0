"""The objects of dynamic resource allocation, shaped like those of NVIDIA's driver and DRANET."""

from collections.abc import Iterable, Mapping
from typing import Any

from tests.builders import Json

GPUS, EFA = "gpu.nvidia.com", "efa.networking.k8s.aws"
CHANNEL = "compute-domain-default-channel.nvidia.com"
PCIE_ROOT = "resource.kubernetes.io/pcieRoot"
_NET, _DOMAINS = "dra.net", "compute-domain.nvidia.com"
_ADAPTER = "Elastic Fabric Adapter (EFA)"


def _object(kind: str, name: str, spec: Json) -> Json:
    return {
        "apiVersion": "resource.k8s.io/v1",
        "kind": kind,
        "metadata": {"name": name},
        "spec": spec,
    }


def _selectors(expressions: Iterable[str]) -> list[Json]:
    return [{"cel": {"expression": each}} for each in expressions]


def device_class(name: str, *expressions: str, **spec: Any) -> Json:
    return _object("DeviceClass", name, {"selectors": _selectors(expressions), **spec})


def classes(**of_gpus: Any) -> list[Json]:
    def having(driver: str, name: str, value: str) -> str:
        return f"device.driver == '{driver}' && device.attributes['{driver}'].{name} == '{value}'"

    return [
        device_class(GPUS, having(GPUS, "type", "gpu"), **of_gpus),
        device_class(EFA, having(_NET, "pciDevice", _ADAPTER)),
        device_class(CHANNEL, having(_DOMAINS, "type", "channel")),
    ]


def device(name: str, attributes: Mapping[str, Any], **fields: Any) -> Json:
    kinds = {str: "string", int: "int", bool: "bool"}
    typed = {k: v if isinstance(v, dict) else {kinds[type(v)]: v} for k, v in attributes.items()}
    return {"name": name, "attributes": typed, **fields}


def gpu(
    node: str, number: int, product: str = "H100", root: int | None = None, **fields: Any
) -> Json:
    attributes = {
        "type": "gpu",
        "uuid": f"GPU-{node}-{number}-5c1f-4b0e-9d52",
        "productName": product,
        "brand": "Nvidia",
        "cudaComputeCapability": {"version": "9.0.0" if product == "H100" else "8.0.0"},
        PCIE_ROOT: f"pci0000:{number if root is None else root:02}",
    }
    memory = {"memory": {"value": "80Gi" if product == "H100" else "40Gi"}}
    return device(f"gpu-{number}", attributes, capacity=memory, **fields)


def resource_slice(
    node: str,
    driver: str,
    devices: list[Json],
    *,
    generation: int = 1,
    slices: int = 1,
    part: int = 0,
) -> Json:
    pool = {"name": node, "generation": generation, "resourceSliceCount": slices}
    spec = {"driver": driver, "nodeName": node, "pool": pool, "devices": devices}
    return _object("ResourceSlice", f"{node}-{driver}-{generation}-{part}", spec)


def gpu_slice(node: str, count: int = 8, product: str = "H100", **pool: int) -> Json:
    return resource_slice(node, GPUS, [gpu(node, n, product) for n in range(count)], **pool)


def efa_slice(node: str, roots: Iterable[int]) -> Json:
    """An adapter under each of these PCIe roots."""
    adapters = [
        device(
            f"efa-{n}",
            {"pciDevice": _ADAPTER, "mac": f"{node}:{n}", PCIE_ROOT: f"pci0000:{root:02}"},
        )
        for n, root in enumerate(roots)
    ]
    return resource_slice(node, _NET, adapters)


def channel_slice(node: str) -> Json:
    channels = [
        device("channel-0", {"type": "channel", "id": 0}),
        device("daemon-0", {"type": "daemon"}),
    ]
    return resource_slice(node, _DOMAINS, channels)


def wanting(count: int | str = 1, *expressions: str, of: str = GPUS, **fields: Any) -> Json:
    """The fields of a request. `count` may be "All"."""
    amount = {"allocationMode": count} if isinstance(count, str) else {"count": count}
    return {"deviceClassName": of, "selectors": _selectors(expressions), **amount, **fields}


def claim_spec(*requests: Json | list[Json], matching: Iterable[Iterable[int]] = ()) -> Json:
    """A list is a `firstAvailable`. Each of `matching` has the requests that share a PCIe root."""

    def request(name: str, wanted: Json | list[Json]) -> Json:
        if isinstance(wanted, dict):
            return {"name": name, "exactly": wanted}
        return {
            "name": name,
            "firstAvailable": [{"name": f"s{n}", **w} for n, w in enumerate(wanted)],
        }

    constraints = [
        {"matchAttribute": PCIE_ROOT, "requests": [f"r{n}" for n in each]} for each in matching
    ]
    named = [request(f"r{n}", each) for n, each in enumerate(requests)]
    return {"devices": {"requests": named, "constraints": constraints}}


def claim_template(name: str, *requests: Json | list[Json], **spec: Any) -> Json:
    return _object("ResourceClaimTemplate", name, {"spec": claim_spec(*requests, **spec)})


def claim(name: str, *requests: Json | list[Json], **spec: Any) -> Json:
    return _object("ResourceClaim", name, claim_spec(*requests, **spec))


def allocated(
    name: str, node: str, devices: Iterable[str], pod: str, namespace: str = "default"
) -> Json:
    """A claim as kube-scheduler leaves it, for the pod with this name and uid."""
    results = [{"request": "r0", "driver": GPUS, "pool": node, "device": each} for each in devices]
    consumer = {"resource": "pods", "name": pod, "uid": f"{namespace}/{pod}"}
    status = {"allocation": {"devices": {"results": results}}, "reservedFor": [consumer]}
    metadata = {"name": name, "namespace": namespace}
    return claim(name, wanting(len(results))) | {"metadata": metadata, "status": status}


def claiming(*templates: str, named: Iterable[str] = ()) -> Json:
    """Keywords for a builder of workloads."""
    entries = [{"name": each, "resourceClaimTemplateName": each} for each in templates]
    entries += [{"name": each, "resourceClaimName": each} for each in named]
    return {"gpus": 0, "resourceClaims": entries}
