"""Nothing that can't be taken back is done because of a state that soon passes."""

import time

import pytest

from tests.builders import job, leaves, pod, stateful_set
from tests.harness import hurried, wait_for
from tests.harness.gangs import (
    await_event,
    await_gated,
    await_running,
    is_gated,
    pods_of,
    uids,
)

UNSCHEDULED_SECONDS = 3


@pytest.fixture(scope="module")
def serve_options():
    return {"program": hurried.command(UNSCHEDULED_SECONDS=UNSCHEDULED_SECONDS)}


@pytest.mark.parametrize("is_taken", [True, False], ids=["its node is taken", "no scheduler"])
def test_pods_that_serve_stay_when_the_last_pod_of_their_rollout_cannot_bind(stage, is_taken):
    cluster = stage.cluster
    stage.add_nodes(leaves({"a": 3}))
    serving = stage.create(stateful_set("serve", 3, spec={"podManagementPolicy": "Parallel"}))
    old = await_running(cluster, serving)

    def roll(partition):
        main = {"containers": [{"name": "main", "image": "trainer:2"}]}
        strategy = {"rollingUpdate": {"partition": partition}}
        spec = {"template": {"spec": main}, "updateStrategy": strategy}
        cluster.patch(serving, {"spec": spec}, kind="strategic")

    def released():
        return [p for p in pods_of(cluster, serving) if not is_gated(p) and uids([p]) - uids(old)]

    roll(partition=1)
    wait_for(lambda: len(released()) == 2, "all but the last pod to be replaced")
    _, *rolled = await_running(cluster, serving)
    with cluster.scheduler_stopped():
        roll(partition=0)
        wait_for(lambda: len(released()) == 3, "the last pod's release")
        if is_taken:
            intruder = cluster.create(pod("intruder", on=old[0]["spec"]["nodeName"], gpus=1))
        else:
            time.sleep(UNSCHEDULED_SECONDS + 1)
    if is_taken:
        time.sleep(UNSCHEDULED_SECONDS + 1)
        cluster.delete(intruder)

    assert uids(rolled) <= uids(pods_of(cluster, serving))
    assert uids(rolled) < uids(await_running(cluster, serving))


def test_a_waiting_gang_stays_gated_while_the_device_plugin_restarts(stage):
    cluster = stage.cluster
    stage.add_nodes(leaves({"a": 3}))
    first = await_running(cluster, stage.create(job("first", 2)))
    waiting = stage.create(job("waiting", 2))
    gated = await_gated(cluster, waiting)
    await_event(cluster, waiting, "Waiting")

    for accelerators, seconds in ((0, 3), (8, 0.5)):
        for node in ("a-00", "a-01", "a-02"):
            cluster.kubelet.report_accelerators(node, accelerators)
        time.sleep(seconds)

    assert all(is_gated(cluster.get(each)) for each in gated)
    cluster.kubelet.finish(first)
    assert uids(await_running(cluster, waiting)) == uids(gated)
