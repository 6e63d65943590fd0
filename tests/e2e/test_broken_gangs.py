"""A gang that loses a node says so, and under `regroup` it is made whole again."""

import json

import pytest

from tests.builders import job, leaves, policy, stateful_set
from tests.harness import hurried, wait_for
from tests.harness.gangs import (
    STRICT,
    await_event,
    await_gang,
    await_replaced,
    await_running,
    domains,
    events,
    hosts,
    pods_of,
    uids,
)
from tests.manifests.samples import closeranks

POLICIES = [
    policy("regroup", match={"names": ["regrouped"]}, gang={"onFailure": "regroup"}),
    policy("spare", match={"names": ["spared"]}, domain={"spareNodes": 1}),
]


@pytest.fixture(scope="module")
def serve_options():
    return {"policies": POLICIES, "program": hurried.COMMAND}


def explain(stage, name):
    where = ("--kubeconfig", stage.cluster.kubeconfig, "-n", stage.namespace)
    [account] = json.loads(closeranks("explain", name, *where, "--format=json").stdout)["workloads"]
    return account


def test_a_dead_node_degrades_its_gang_until_it_is_back_and_nothing_is_evicted(stage):
    cluster = stage.cluster
    stage.add_nodes(leaves({"a": 2, "b": 3}))
    train = stage.create(job(pods=2))
    before = await_running(cluster, train)

    cluster.kubelet.die("a-01")

    assert await_event(cluster, train, "Degraded") == (
        "Node a-01 is not ready, with 1 pod of the gang. "
        "Nothing is evicted, since the policy says onFailure: keep."
    )
    await_gang(cluster, train, phase="Degraded")
    assert explain(stage, "job/train")["state"] == "degraded"
    cluster.kubelet.revive("a-01")
    await_gang(cluster, train, phase="Running")
    assert uids(pods_of(cluster, train)) == uids(before)


@pytest.mark.parametrize(
    ("workload", "is_evicted"),
    [
        (stateful_set("regrouped", 2), False),
        (job("regrouped", 2, spec={"backoffLimit": 0}), True),
        (stateful_set("regrouped", 2), True),
    ],
    ids=[
        "StatefulSet",
        "Job whose pod stays Terminating",
        "StatefulSet whose pod stays Terminating",
    ],
)
def test_regroup_moves_a_gang_off_a_dead_node(stage, workload, is_evicted):
    cluster = stage.cluster
    stage.add_nodes(leaves({"a": 2, "b": 3}))
    train = stage.create(workload)
    before = await_running(cluster, train)

    cluster.kubelet.die("a-01")
    if is_evicted:
        cluster.kubelet.evict_from_dead_node(before[1])

    await_event(cluster, train, "Degraded", "Node a-01 is not ready")
    assert "move the whole gang" in await_event(cluster, train, "Regrouping")
    assert domains(cluster, await_replaced(cluster, train, before)) == {"b"}
    await_gang(cluster, train, phase="Running", domain="b")
    assert not cluster.get(train)["status"].get("failed")


def test_a_gang_that_is_regrouped_whole_keeps_its_new_room_from_a_rival(stage):
    cluster = stage.cluster
    stage.add_nodes(leaves({"a": 2, "b": 3}))
    train = stage.create(stateful_set("regrouped", 2))
    before = await_running(cluster, train)

    with cluster.kubelet.paused():  # so that its pods are slow to end
        cluster.kubelet.die("a-01")
        await_event(cluster, train, "Regrouping")
        rival = stage.create(job("rival", 3))
        await_event(cluster, rival, "Waiting", "some room is kept")

    assert domains(cluster, await_replaced(cluster, train, before)) == {"b"}
    assert not events(cluster, rival, "Placed")


def test_under_keep_a_replacement_with_no_room_is_stuck(stage):
    cluster = stage.cluster
    stage.add_nodes(leaves({"a": 2, "b": 3}))
    train = stage.create(stateful_set(pods=2, settings=STRICT))
    await_running(cluster, train)

    cluster.delete("Node", "a-01")

    assert "1 pod can't join the gang" in await_event(cluster, train, "Stuck")
    await_gang(cluster, train, phase="Stuck")
    account = explain(stage, "sts/train")
    assert (account["state"], account["gangs"][0]["status"]["phase"]) == ("waiting", "Stuck")


def test_explain_tells_a_suspended_job_from_a_failed_one(stage):
    stage.add_nodes(leaves({"a": 2}))
    stage.create(job("paused", 2, spec={"suspend": True}))
    broken = stage.create(job("broken", 2, spec={"backoffLimit": 0}))

    stage.cluster.kubelet.finish(await_running(stage.cluster, broken)[:1], "Failed")

    wait_for(lambda: explain(stage, "job/broken")["condition"] == "failed", "the Job to fail")
    assert explain(stage, "job/paused")["condition"] == "suspended"


def test_a_gang_takes_a_leaf_with_a_spare_node_and_is_mended_there(stage):
    cluster = stage.cluster
    stage.add_nodes(leaves({"a": 2, "b": 3, "c": 4}))
    train = stage.create(stateful_set("spared", 2))
    before = await_running(cluster, train)
    assert hosts(before) == ["b-00", "b-01"]

    cluster.delete("Node", "b-01")

    assert hosts(await_replaced(cluster, train, before[1:])) == ["b-00", "b-02"]
