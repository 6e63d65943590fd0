"""Kueue's queues, for tests and benchmarks."""

from tests.builders import GPU, INSTANCE_TYPE, LAYER_1, LAYER_2, LAYER_3
from tests.harness.client import Object

QUEUE = "kueue.x-k8s.io/queue-name"
LEVELS = (LAYER_1, LAYER_2, LAYER_3, "kubernetes.io/hostname")


def _object(kind: str, name: str, **spec: object) -> Object:
    head = {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind}
    return head | {"metadata": {"name": name}, "spec": spec}


def topology(name: str, levels: tuple[str, ...] = LEVELS) -> Object:
    return _object("Topology", name, levels=[{"nodeLabel": key} for key in levels])


def flavor(name: str, topology: str = "", instance_type: str = "p5.48xlarge") -> Object:
    spec = {"nodeLabels": {INSTANCE_TYPE: instance_type}, "topologyName": topology}
    return _object("ResourceFlavor", name, **(spec if topology else {}))


def cluster_queue(name: str, gpus: dict[str, int], **spec: object) -> Object:
    """`gpus` are each flavor's quota."""
    plenty = [{"name": each, "nominalQuota": "1P"} for each in ("cpu", "memory")]
    flavors = [
        {"name": each, "resources": [{"name": GPU, "nominalQuota": quota}, *plenty]}
        for each, quota in gpus.items()
    ]
    groups = [{"coveredResources": [GPU, "cpu", "memory"], "flavors": flavors}]
    return _object("ClusterQueue", name, namespaceSelector={}, resourceGroups=groups, **spec)


def local_queue(cluster_queue: str, name: str = "main") -> Object:
    return _object("LocalQueue", name, clusterQueue=cluster_queue)


def queued(workload: Object, queue: str = "main") -> Object:
    return workload | {"metadata": workload["metadata"] | {"labels": {QUEUE: queue}}}
