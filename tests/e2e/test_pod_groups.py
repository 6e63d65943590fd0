"""What `serve` does for a batch scheduler. None runs here, so their pods are never bound."""

import pytest

from tests.builders import LAYER_3, deployment, job, leaves, policy, stateful_set
from tests.harness.crds import install_crds
from tests.harness.gangs import await_event, is_gated, note, pods_of
from tests.harness.waiting import wait_for
from tests.workloads.samples import SAMPLES

COSCHEDULING = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup"}
KAI = {"apiVersion": "scheduling.run.ai/v2alpha2", "kind": "PodGroup"}
COSCHEDULED = {"schedulerName": "scheduler-plugins-scheduler"}
CUSTOM = ["JobSet", "PyTorchJob", "MPIJob", "RayCluster", "RayJob"]
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


@pytest.fixture(scope="module")
def serve_options(control_plane):
    install_crds(control_plane, [COSCHEDULING, KAI])
    install_crds(control_plane, [SAMPLES[kind]() for kind in CUSTOM], schemas=False)

    def for_label(name, **spec):
        match = {"when": f"object.metadata.?labels.?placement.orValue('') == '{name}'"}
        return policy(name, priority=10, match=match, **spec)

    kai = {"backend": "kai", "queue": "research", "topology": "network"}
    return {
        "policies": [
            for_label("tight", gang=kai),
            for_label("loose", gang=kai, colocate={"strength": "preferred"}),
            for_label("unnamed", gang={"backend": "kai"}),
        ]
    }


@pytest.fixture(autouse=True)
def _nodes(stage):
    stage.add_nodes(leaves({"a": 3, "b": 4, "c": 5}))


def under(placement, workload):
    return workload | {"metadata": workload["metadata"] | {"labels": {"placement": placement}}}


def named(group, workload):
    name = f"{workload['kind'].lower()}-{workload['metadata']['name']}"
    return group | {"metadata": {"name": name, "namespace": workload["metadata"]["namespace"]}}


def await_group(stage, group, workload, **spec):
    """The workload's own PodGroup, once it has these fields."""
    owner = {field: workload[field] for field in ("apiVersion", "kind")}
    owner |= {"name": "train", "uid": workload["metadata"]["uid"], "controller": True}

    def found():
        stored = stage.cluster.find(named(group, workload))
        is_owned = stored and stored["metadata"].get("ownerReferences") == [owner]
        return is_owned and spec.items() <= stored["spec"].items() and stored

    return wait_for(found, f"a PodGroup with {spec}")


def await_pods(stage, workload):
    def all_four():
        return len(pods := pods_of(stage.cluster, workload)) == 4 and pods

    return wait_for(all_four, "four pods")


@pytest.mark.parametrize("kind", ["Job", "Deployment", "StatefulSet", *CUSTOM])
def test_coscheduling_gets_a_pod_group_that_the_workload_owns(stage, kind):
    workload = stage.create(SAMPLES[kind](**COSCHEDULED))
    await_group(stage, COSCHEDULING, workload, minMember=4)
    assert note(stage.cluster, workload, "domain") == "b"


@pytest.mark.parametrize("build", [deployment, stateful_set])
def test_kai_gets_a_pod_group_with_the_level_and_we_pick_no_domain(stage, build):
    workload = stage.create(under("tight", build()))
    level = {"topology": "network", "requiredTopologyLevel": LAYER_3}
    group = await_group(
        stage, KAI, workload, minMember=4, queue="research", topologyConstraint=level
    )
    for pod in await_pods(stage, workload):
        assert pod["metadata"]["annotations"]["pod-group-name"] == group["metadata"]["name"]
        assert pod["spec"]["schedulerName"] == "kai-scheduler"
        assert "affinity" not in pod["spec"] and not is_gated(pod)


def test_a_pod_group_follows_the_scale_and_keeps_what_others_wrote(stage):
    workload = stage.create(deployment(**COSCHEDULED))
    group = await_group(stage, COSCHEDULING, workload, minMember=4)
    stage.cluster.patch(group, {"spec": {"scheduleTimeoutSeconds": 90}})
    for replicas in (5, 2):
        stage.cluster.patch(workload, {"spec": {"replicas": replicas}}, subresource="scale")
        await_group(stage, COSCHEDULING, workload, minMember=replicas, scheduleTimeoutSeconds=90)


def test_a_deleted_pod_group_is_made_again_each_time(stage):
    workload = stage.create(job(**COSCHEDULED))
    uids = set()
    for _ in range(2):
        group = await_group(stage, COSCHEDULING, workload, minMember=4)
        uids.add(group["metadata"]["uid"])
        stage.cluster.delete(group)
    assert await_group(stage, COSCHEDULING, workload)["metadata"]["uid"] not in uids


def test_a_pod_group_loses_a_level_that_is_no_longer_asked_for(stage):
    workload = stage.create(under("tight", deployment()))
    await_group(stage, KAI, workload, minMember=4)
    preferred = {"topology": "network", "preferredTopologyLevel": LAYER_3}
    for placement, level in (("loose", preferred), ("unnamed", {})):
        rolled = {"template": {"metadata": {"annotations": {"rolled-for": placement}}}}
        stage.cluster.patch(workload, under(placement, {"metadata": {}, "spec": rolled}))
        await_group(stage, KAI, workload, topologyConstraint=level)


def test_a_pod_group_of_someone_elses_is_reported_and_left_until_it_goes(stage):
    theirs = named(COSCHEDULING, job(namespace=stage.namespace)) | {"spec": {"minMember": 9}}
    theirs = stage.create(theirs)
    workload = stage.create(job(**COSCHEDULED))
    await_event(stage.cluster, workload, "Stuck", "one of that name belongs to something else")
    assert stage.cluster.get(theirs) == theirs
    stage.cluster.delete(theirs)
    await_group(stage, COSCHEDULING, workload, minMember=4)


@pytest.mark.parametrize(
    ("scheduler", "label", "value"),
    [
        ("scheduler-plugins-scheduler", "scheduling.x-k8s.io/pod-group", "job-train"),
        ("yunikorn", "yunikorn.apache.org/app-id", "{namespace}.job-train"),
    ],
)
def test_a_backend_with_no_topology_gets_pods_that_the_gate_has_pinned(
    stage, scheduler, label, value
):
    workload = stage.create(job(schedulerName=scheduler))
    await_event(stage.cluster, workload, "Placed")
    in_b = {"matchExpressions": [{"key": LAYER_3, "operator": "In", "values": ["b"]}]}
    for pod in await_pods(stage, workload):
        assert pod["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"] == [in_b]
        assert pod["metadata"]["labels"][label] == value.format(namespace=stage.namespace)
        assert pod["spec"]["schedulerName"] == scheduler and not is_gated(pod)
