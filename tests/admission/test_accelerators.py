"""How many accelerators a workload has, as a rule sees them."""

import re

import pytest

from tests.admission.pods import pod_of
from tests.admission.site import Site, edited
from tests.builders import job, leaves, node, pod, policy
from tests.devices import GPUS, classes, device_class, gpu_slice
from webhook.capacity.summary import accelerators

BY_CLASS = "deviceclass.resource.kubernetes.io/"
CORE = "aws.amazon.com/neuroncore"
STATED = policy(
    "site",
    "Accelerators",
    resources={
        "example.com/npu": 1,
        "nvidia.com/mig-*": 0.5,
        "nvidia.com/mig-1g.*": "1/7",
        "nvidia.com/mig-1g.20gb": "1/4",
        "habana.ai/gaudi": 0,
    },
)


def asking(limits, pods=6, **traits):
    return edited(
        job(pods=pods, **traits), "spec.template.spec.containers.0.resources", {"limits": limits}
    )


def has(accelerators):
    rule = {
        "name": "count",
        "require": f"workload.accelerators == {accelerators}",
        "message": "No.",
    }
    return policy(rules=[rule])


def offering(nodes, resources):
    for each in nodes:
        each["status"]["allocatable"] |= resources
    return nodes


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({BY_CLASS + GPUS: 8}, 48),
        ({"amd.com/cpx_nps4": 8}, 48),
        ({"alibabacloud.com/gpu-count": 8}, 48),
        ({"nvidia.com/gpu.shared": 1}, 6),
        ({"nvidia.com/mig-1g.10gb": 1}, 6),
        ({"nvidia.com/gpu": 1, "nvidia.com/gpumem": 3000, "nvidia.com/gpucores": 50}, 6),
        ({"nvidia.com/gpu": 1, "nvidia.com/gpumem-percentage": 50}, 6),
        ({"huawei.com/Ascend910B": 1, "huawei.com/Ascend910B-memory": 2000}, 6),
        ({"volcano.sh/vgpu-number": 2, "volcano.sh/vgpu-memory": 3000}, 12),
        ({CORE: 1}, 3),
        ({BY_CLASS + "efa.networking.k8s.aws": 4}, 0),
        ({"example.com/npu": 8}, 0),
    ],
)
def test_built_in_names(limits, expected):
    assert not Site(None, has(expected)).admit(asking(limits)).denied


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({"example.com/npu": 8}, 56),
        ({"nvidia.com/mig-1g.10gb": 1}, 1),
        ({"nvidia.com/mig-1g.20gb": 1}, 2),
        ({"nvidia.com/mig-3g.40gb": 2}, 7),
        ({"habana.ai/gaudi": 8}, 0),
        ({"nvidia.com/gpu": 1}, 7),
    ],
)
def test_policy_adds_names_and_says_what_a_unit_is_worth(limits, expected):
    assert not Site(None, has(expected), STATED).admit(asking(limits, 7)).denied


@pytest.mark.parametrize("cores", [32, 64, 128])
def test_nodes_tell_how_many_cores_a_neuron_chip_has(cores):
    nodes = offering(leaves({"a": 2}, gpus=0), {"aws.amazon.com/neuron": 16, CORE: cores})
    assert not Site(nodes, has(32)).admit(asking({CORE: cores}, 2)).denied


@pytest.mark.parametrize("resource", [BY_CLASS + GPUS, BY_CLASS + "large", "example.com/large"])
def test_a_class_that_is_asked_for_as_a_resource_is_counted_and_placed(resource):
    own = device_class(
        "large", f"device.driver == '{GPUS}'", extendedResourceName="example.com/large"
    )
    nodes = leaves({"a": 1, "b": 2}, gpus=0)
    fleet = [*nodes, *classes(), own, *(gpu_slice(each["metadata"]["name"]) for each in nodes)]
    site = Site(fleet)

    assert not Site(fleet, has(16)).admit(asking({resource: 8}, 2)).denied
    assert site.admit(asking({resource: 8}, 2)).note("domain") == "b"
    assert accelerators(site.fleet)[0].sum() == 24


def test_a_pod_with_a_name_that_policy_adds_is_packed():
    site = Site(offering(leaves({"a": 3}, gpus=0), {"example.com/npu": 8}), STATED)
    site.add(pod("old", on="a-01", containers=[{"resources": {"limits": {"example.com/npu": 1}}}]))

    made = pod_of(site, asking({"example.com/npu": 1}, 1))

    assert re.search(r"a-\d+", str(made["spec"]["affinity"]))[0] == "a-01"


def test_bound_pods_and_nodes_are_counted_again_when_policy_changes():
    slices = {"nvidia.com/mig-1g.10gb": 14}
    site = Site(offering([node("n", gpus=0)], slices))
    site.add(pod("p", on="n", containers=[{"resources": {"limits": dict.fromkeys(slices, 7)}}]))

    def figures():
        return [*map(sum, accelerators(site.fleet)), site.fleet.pods.accelerators["default"]]

    before = figures()
    site.fleet.worths = Site(None, STATED).context.policies.worths

    assert (before, figures()) == ([14, 7, 7], [2, 1, 1])


def test_a_count_that_is_wrong_breaks_the_rule():
    assert Site(None, has(47)).admit(asking({"amd.com/cpx_nps4": 8})).denied
