"""Resource claims on Kubernetes 1.33, where their API is beta."""

import pytest

from tests.builders import INSTANCE_TYPE, job, leaves, policy
from tests.devices import (
    GPUS,
    claim_template,
    claiming,
    classes,
    gpu,
    gpu_slice,
    resource_slice,
    wanting,
)
from tests.harness import ControlPlane, wait_for
from tests.harness.closeranks import Closeranks
from tests.harness.gangs import await_first_try, await_message, domains, is_gated, pods_of
from webhook.capacity.summary import accelerators
from webhook.cluster.snapshot import load_cluster
from webhook.policy.loading import load_policies

_GATE = ("--feature-gates=DynamicResourceAllocation=true,DRAPartitionableDevices=true",)
PROVISIONING = policy(
    match={"when": "object.metadata.name == 'large'"},
    provisioning={"method": "placeholders", "maxNodes": 6},
)


def in_v1beta1(obj):
    for device in obj["spec"].get("devices", ()):
        device["basic"] = {field: device.pop(field) for field in device.keys() - {"name"}}
    for request in obj["spec"].get("spec", {}).get("devices", {}).get("requests", ()):
        request |= request.pop("exactly")
    return obj | {"apiVersion": "resource.k8s.io/v1beta1"}


def partitionable(name):
    memory = {"memory": {"value": "80Gi"}}
    uses = [{"counterSet": "gpu", "counters": memory}]
    made = resource_slice(name, GPUS, [gpu(name, n, consumesCounters=uses) for n in range(8)])
    made["spec"]["sharedCounters"] = [{"name": "gpu", "counters": memory}]
    return made


@pytest.fixture(params=[["v1beta1"], ["v1beta1", "v1beta2"]], ids="+".join)
def plane(request, control_plane):
    served = ",".join(f"resource.k8s.io/{version}=true" for version in request.param)
    with ControlPlane(
        version="1.33.4",
        apiserver_flags=(*_GATE, f"--runtime-config={served}"),
        scheduler_flags=_GATE,
        controller_flags=_GATE,
    ) as own:
        yield own


def test_a_gang_with_a_claim_starts_whole_or_waits_or_asks_for_nodes(plane):
    namespace, nodes = plane.create_namespace(), leaves({"a": 1, "b": 3}, gpus=0)
    slices = [gpu_slice(each["metadata"]["name"]) for each in nodes]
    nodes += leaves({"mig": 1}, gpus=0, instance_type="p4d.24xlarge")  # which can't be counted
    slices.append(partitionable("mig-00"))
    about_devices = map(in_v1beta1, [*classes(), *slices, claim_template("gpus", wanting(8))])
    everything = {"apiVersion": "v1", "kind": "List", "items": [*about_devices]}
    plane.kubectl("create", f"--namespace={namespace}", "--filename=-", input=everything)
    for each in nodes:
        plane.create(each)

    with Closeranks(plane, policies=[PROVISIONING]) as closeranks:
        first = plane.create(job("first", 3, **claiming("gpus")), namespace)
        assert domains(plane, await_first_try(plane, first)) == {"b"}

        second = plane.create(job("second", 3, **claiming("gpus")), namespace)
        await_message(plane, second, "needs 3 x p5.48xlarge in one layer-3 domain")
        assert all(map(is_gated, pods_of(plane, second)))
        read_once = load_cluster(plane.kubeconfig, load_policies())
        assert [each.sum() for each in accelerators(read_once)] == [40, 16]

        large = plane.create(
            job("large", 5, nodeSelector={INSTANCE_TYPE: "p5.48xlarge"}, **claiming("gpus")),
            namespace,
        )
        wait_for(lambda: plane.list("ResourceClaimTemplate", "kube-public"), "its template")
        plane.delete(large)
        wait_for(lambda: not plane.list("ResourceClaimTemplate", "kube-public"), "it to go")
        assert not closeranks.errors()
