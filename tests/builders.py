"""Nodes and workloads for tests and benchmarks, as plain dicts."""

from collections.abc import Iterable, Mapping
from typing import Any

Json = dict[str, Any]

GPU = "nvidia.com/gpu"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
ZONE = "topology.kubernetes.io/zone"
LAYER_1, LAYER_2, LAYER_3, LAYER_4 = (
    f"topology.k8s.aws/network-node-layer-{layer}" for layer in (1, 2, 3, 4)
)


def node(
    name: str,
    labels: Mapping[str, str] | None = None,
    *,
    gpus: int = 8,
    instance_type: str = "p5.48xlarge",
    taints: Iterable[Json] = (),
    cordoned: bool = False,
    ready: bool = True,
) -> Json:
    room = {"cpu": "192", "memory": "2000Gi", "pods": "110", **({GPU: str(gpus)} if gpus else {})}
    own = {"kubernetes.io/hostname": name, INSTANCE_TYPE: instance_type, **(labels or {})}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": own},
        "spec": {"taints": list(taints), "unschedulable": cordoned},
        "status": {
            "allocatable": room,
            "capacity": room,
            "conditions": [{"type": "Ready", "status": str(ready)}],
        },
    }


def leaves(
    sizes: Mapping[str, int], *, spine: str = "spine-1", zone: str = "zone-a", **traits: Any
) -> list[Json]:
    """`leaves({"a": 2})` gives the nodes a-00 and a-01, whose layer-3 domain is `a`."""
    return [
        node(
            f"{leaf}-{i:02}", {ZONE: zone, LAYER_1: "core", LAYER_2: spine, LAYER_3: leaf}, **traits
        )
        for leaf, size in sizes.items()
        for i in range(size)
    ]


def template(*, gpus: int = 8, labels: Mapping[str, str] | None = None, **spec: Any) -> Json:
    resources = {"limits": {GPU: str(gpus)}} if gpus else {"requests": {"cpu": "1"}}
    container = {"name": "main", "image": "trainer:1", "resources": resources}
    metadata = {"metadata": {"labels": dict(labels)}} if labels else {}
    return {**metadata, "spec": {"containers": [container], **spec}}


def metadata(name: str, namespace: str | None, settings: Mapping[str, Any] | None = None) -> Json:
    """A name that ends in a dash is a generateName. `settings` are our annotations, unprefixed."""
    fields: Json = {"generateName" if name.endswith("-") else "name": name}
    if namespace:
        fields["namespace"] = namespace
    if settings:
        fields["annotations"] = {f"closeranks.dev/{k}": str(v) for k, v in settings.items()}
    return fields


def job(
    name: str = "train",
    pods: int = 4,
    *,
    namespace: str | None = None,
    settings: Mapping[str, Any] | None = None,
    spec: Json | None = None,
    **pod: Any,
) -> Json:
    """An Indexed Job. Further keywords go to `template`."""
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": metadata(name, namespace, settings),
        "spec": {
            "parallelism": pods,
            "completions": pods,
            "completionMode": "Indexed",
            "template": template(**{"restartPolicy": "Never", **pod}),
            **(spec or {}),
        },
    }


def deployment(
    name: str = "train",
    pods: int = 4,
    *,
    namespace: str | None = None,
    settings: Mapping[str, Any] | None = None,
    spec: Json | None = None,
    **pod: Any,
) -> Json:
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": metadata(name, namespace, settings),
        "spec": {
            "replicas": pods,
            "selector": {"matchLabels": {"app": name}},
            "template": template(labels={"app": name}, **pod),
            **(spec or {}),
        },
    }


def stateful_set(name: str = "train", pods: int = 4, **traits: Any) -> Json:
    built = deployment(name, pods, **traits)
    return {**built, "kind": "StatefulSet", "spec": {"serviceName": name, **built["spec"]}}


def pod(name: str, *, namespace: str = "default", on: str | None = None, **traits: Any) -> Json:
    """A bare Pod, bound to the node `on` if that is given."""
    built = template(**traits, **({"nodeName": on} if on else {}))
    fields = {**built.get("metadata", {}), "name": name, "namespace": namespace}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": fields, "spec": built["spec"]}


def policy(name: str = "site", kind: str = "PlacementPolicy", /, **spec: Any) -> Json:
    return {
        "apiVersion": "closeranks.dev/v1alpha1",
        "kind": kind,
        "metadata": {"name": name},
        "spec": spec,
    }


def priority_class(name: str, value: int, **fields: Any) -> Json:
    head = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    return {**head, "metadata": {"name": name}, "value": value, **fields}
