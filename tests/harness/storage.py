"""Storage classes, volumes and claims as plain dicts, and the provisioners that serve them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from tests.builders import ZONE
from tests.harness.client import Client, Object, Refused
from tests.harness.gangs import await_phase
from tests.harness.watching import Watch

DRIVER = "disks.example.com"
NO_PROVISIONER = "kubernetes.io/no-provisioner"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
_IS_DUE = "volume.kubernetes.io/storage-provisioner"


def _storage(kind: str, name: str, **fields: Any) -> Object:
    return {"apiVersion": "storage.k8s.io/v1", "kind": kind, "metadata": {"name": name}, **fields}


def storage_class(name: str, provisioner: str = DRIVER, zones: Iterable[str] = ()) -> Object:
    """One that binds a claim only when its first pod is scheduled."""
    terms = [{"matchLabelExpressions": [{"key": ZONE, "values": [zone]}]} for zone in zones]
    return _storage(
        "StorageClass",
        name,
        provisioner=provisioner,
        volumeBindingMode="WaitForFirstConsumer",
        allowedTopologies=terms,
    )


def immediate_class(name: str, zone: str) -> Object:
    return storage_class(name, zones=[zone]) | {"volumeBindingMode": "Immediate"}


def attach_limit(node: str, volumes: int) -> Object:
    driver = {"name": DRIVER, "nodeID": node, "allocatable": {"count": volumes}}
    return _storage("CSINode", node, spec={"drivers": [driver]})


def tracked_driver() -> Object:
    """With it, a volume is made only where a `storage_capacity` has room."""
    return _storage("CSIDriver", DRIVER, spec={"storageCapacity": True})


def storage_capacity(of_class: str, key: str, value: str, size: str) -> Object:
    return _storage(
        "CSIStorageCapacity",
        f"{of_class}-{value}",
        storageClassName=of_class,
        nodeTopology={"matchLabels": {key: value}},
        capacity=size,
    )


def volume(name: str, key: str, value: str, of_class: str = "", **spec: Any) -> Object:
    """One that can be reached from the nodes with this label, or from all if `value` is empty."""
    term = {"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}
    usual = {
        "capacity": {"storage": "10Gi"},
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": of_class,
        "csi": {"driver": DRIVER, "volumeHandle": name},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}} if value else None,
    }
    metadata = {"name": name}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": metadata,
        "spec": usual | spec,
    }


def claim_spec(of_class: str = "", size: str = "1Gi", **spec: Any) -> Object:
    usual = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    return usual | {"storageClassName": of_class, **spec}


def claim(name: str, of_class: str = "", **spec: Any) -> Object:
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name},
        "spec": claim_spec(of_class, **spec),
    }


def mounting(name: str) -> Object:
    """An entry of a pod's `volumes`."""
    return {"name": name, "persistentVolumeClaim": {"claimName": name}}


def ephemeral(of_class: str, name: str = "scratch", **spec: Any) -> Object:
    """An entry of a pod's `volumes`, for which each pod gets a claim of its own."""
    template = {"spec": claim_spec(of_class, **spec)}
    return {"name": name, "ephemeral": {"volumeClaimTemplate": template}}


def claim_templates(of_class: str, **spec: Any) -> Object:
    """For a StatefulSet's `spec`."""
    template = {"metadata": {"name": "data"}, "spec": claim_spec(of_class, **spec)}
    return {"volumeClaimTemplates": [template]}


def bind_claim(
    cluster: Client, namespace: str, name: str, key: str, value: str, mode: str = "ReadWriteOnce"
) -> None:
    """Makes a claim, and the volume that it is bound to."""
    disk, owner = f"{namespace}-{name}", {"namespace": namespace, "name": name}
    made = cluster.create(volume(disk, key, value, accessModes=[mode], claimRef=owner))
    await_phase(cluster, made, "Available")
    bound = cluster.create(claim(name, volumeName=disk, accessModes=[mode]), namespace)
    await_phase(cluster, bound, "Bound")


@contextmanager
def provisioners(cluster: Client) -> Iterator[tuple[Watch, Watch]]:
    """Makes a volume in the zone of each claim's node or class, and offers released ones again.

    Gives its watches of claims and of volumes.
    """

    def provision(change: str, wanted: Object) -> None:
        metadata, spec = wanted["metadata"], wanted["spec"]
        notes = metadata.get("annotations", {})
        if change == "DELETED" or _IS_DUE not in notes or spec.get("volumeName"):
            return
        owner = {key: metadata[key] for key in ("namespace", "name", "uid")}
        with suppress(Refused):
            name, of_class = f"{owner['namespace']}-{owner['uid']}", spec["storageClassName"]
            if node := notes.get(SELECTED_NODE):
                zone = cluster.get("Node", node)["metadata"]["labels"][ZONE]
            else:
                [term] = cluster.get("StorageClass", of_class)["allowedTopologies"]
                [zone] = term["matchLabelExpressions"][0]["values"]
            modes = spec["accessModes"]
            cluster.create(volume(name, ZONE, zone, of_class, claimRef=owner, accessModes=modes))

    def wipe(change: str, disk: Object) -> None:
        if change != "DELETED" and disk["status"].get("phase") == "Released":
            name, version = disk["metadata"]["name"], disk["metadata"]["resourceVersion"]
            unclaimed = {"metadata": {"resourceVersion": version}, "spec": {"claimRef": None}}
            with suppress(Refused):
                if name.endswith(disk["spec"].get("claimRef", {}).get("uid", "?")):
                    cluster.delete("PersistentVolume", name)
                else:
                    cluster.patch("PersistentVolume", unclaimed, name)

    with (
        Watch(cluster, "/api/v1/persistentvolumeclaims", provision) as claims,
        Watch(cluster, "/api/v1/persistentvolumes", wipe) as volumes,
    ):
        yield claims, volumes
