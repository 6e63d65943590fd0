"""The objects by which pods have volumes, and GPUs that a DRA driver publishes."""

from collections.abc import Iterator

from tests import devices
from tests.builders import LAYER_3, Json
from tests.harness import storage
from tests.simulation.model import Pod, Workload


def manifests_of(workload: Workload) -> Iterator[Json]:
    """What its owner makes beside it."""
    own = {"metadata": {"name": workload.name, "namespace": workload.namespace}}
    if workload.volume:
        yield storage.volume(workload.name, LAYER_3, workload.volume)
        claim = storage.claim(workload.name, volumeName=workload.name) | own
        bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
        yield claim | {"metadata": claim["metadata"] | bound}
    if workload.has_claims:
        yield devices.claim_template(workload.name, devices.wanting(workload.gpus)) | own


def claim_of(pod: Pod) -> Json:
    """As the controller makes it from the template, and as kube-scheduler then allocates it."""
    claim = devices.claim(pod.uid, devices.wanting(pod.gpus))
    if pod.node:
        claim = devices.allocated(pod.uid, pod.node, [f"gpu-{n}" for n in pod.devices], pod.uid)
        claim["status"]["reservedFor"][0]["uid"] = pod.uid
    owners = [{"kind": "Pod", "uid": pod.uid}]
    metadata = {"name": pod.uid, "namespace": pod.namespace, "ownerReferences": owners}
    return claim | {"metadata": metadata}
