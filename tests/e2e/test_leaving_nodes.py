"""Nodes that an autoscaler, or the end of a Capacity Block, takes away."""

import time

import pytest

from tests.builders import job, leaves, policy
from tests.harness import wait_for
from tests.harness.crds import install_crds
from tests.harness.gangs import (
    await_first_try,
    await_message,
    await_running,
    create_all,
    domains,
    pods_of,
)

NODE_CLASS = {
    "apiVersion": "karpenter.k8s.aws/v1",
    "kind": "EC2NodeClass",
    "metadata": {"name": "gpu"},
}
MOVABLE = policy(
    priority=1,
    match={"when": "object.metadata.name.startsWith('movable')"},
    provisioning={"doNotDisrupt": False},
)


@pytest.fixture(scope="module")
def serve_options(control_plane):
    install_crds(control_plane, [NODE_CLASS], scope="Cluster")
    return {"policies": [MOVABLE]}


def test_strict_gangs_ask_not_to_be_disrupted_unless_somebody_says_otherwise(stage):
    karpenter, cluster_autoscaler = (
        "karpenter.sh/do-not-disrupt",
        "cluster-autoscaler.kubernetes.io/safe-to-evict",
    )
    own = job("own", 2)
    own["spec"]["template"]["metadata"] = {"annotations": {karpenter: "false"}}

    def notes(workload):
        stored = stage.create(workload)
        [pod, *_] = wait_for(lambda: pods_of(stage.cluster, stored), "a pod")
        return [
            pod["metadata"].get("annotations", {}).get(k) for k in (karpenter, cluster_autoscaler)
        ]

    from_zero = notes(job("ungated", 2, gpus=9)), notes(job("movable-0", 2, gpus=9))
    stage.add_nodes(leaves({"a": 2}))

    assert from_zero == (["true", "false"], [None, None])
    assert notes(job("plain", 2)) == ["true", "false"]
    assert notes(own) == ["false", "false"]
    assert notes(job("movable", 2)) == notes(job("independent", 2, gpus=1)) == [None, None]


@pytest.mark.parametrize("taint", ["karpenter.sh/disrupted", "ToBeDeletedByClusterAutoscaler"])
def test_a_node_that_is_being_drained_takes_no_gang_whatever_it_tolerates(stage, taint):
    create_all(stage.cluster, leaves({"a": 2}, taints=[{"key": taint, "effect": "NoSchedule"}]))
    stage.add_nodes(leaves({"b": 3}))

    stored = stage.create(job("plain", 2, tolerations=[{"operator": "Exists"}]))

    assert domains(stage.cluster, await_first_try(stage.cluster, stored)) == {"b"}


def test_a_gang_that_tolerates_a_cordon_takes_such_nodes_last(stage):
    cluster, tolerant = stage.cluster, {"tolerations": [{"operator": "Exists"}]}
    create_all(cluster, leaves({"a": 2}, cordoned=True))
    stage.add_nodes(leaves({"b": 3}))

    for name, leaf in (("first", "b"), ("second", "a")):
        stored = stage.create(job(name, 2, **tolerant))
        assert domains(cluster, await_first_try(cluster, stored)) == {leaf}


@pytest.mark.parametrize(
    ("source", "instance_type", "minutes_left"),
    [("annotation", "p5.48xlarge", 80), ("node class", "p6e-gb200.36xlarge", 50)],
)
def test_a_gang_is_kept_off_a_capacity_block_that_drains_within_its_limit(
    stage, source, instance_type, minutes_left
):
    cluster, nodes = stage.cluster, leaves({"a": 4}, instance_type=instance_type)
    end = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 2 * 3600))
    for each in nodes:
        each["metadata"]["labels"]["karpenter.k8s.aws/capacity-reservation-id"] = "cr-1"
        if source == "annotation":
            each["metadata"]["annotations"] = {"closeranks.dev/capacity-ends": end}
    if source == "node class":
        status = {"status": {"capacityReservations": [{"id": "cr-1", "endTime": end}]}}
        cluster.patch(cluster.create(NODE_CLASS), status, subresource="status")
    stage.add_nodes(nodes)

    long = stage.create(job("long", 2, settings={"time-limit": f"{minutes_left + 1}m"}))
    short = stage.create(job("short", 2, settings={"time-limit": f"{minutes_left - 5}m"}))

    await_running(cluster, short)
    await_message(cluster, long, "a Capacity Block that drains by")
    create_all(cluster, leaves({"b": 2}, instance_type=instance_type))
    assert domains(cluster, await_running(cluster, long)) == {"b"}
