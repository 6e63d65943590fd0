"""Independent pods get the tightest domain when that is free, and never wait for it."""

from tests.builders import deployment, job, leaves
from tests.harness import wait_for
from tests.harness.gangs import await_event, await_running, domains, hosts, is_gated, pods_of, uids


def test_a_deployment_starts_in_the_tightest_leaf_and_grows_beyond_it(stage):
    stage.add_nodes(leaves({"a": 2, "b": 10}))
    serving = stage.create(deployment(pods=2))
    first = await_running(stage.cluster, serving)
    assert domains(stage.cluster, first) == {"a"}

    stage.kubectl("scale", "deployment/train", "--replicas=10")

    assert uids(first) < uids(await_running(stage.cluster, serving, 10))
    await_event(stage.cluster, serving, "Widened")


def test_a_sweep_starts_over_several_leaves_while_no_leaf_has_room(stage):
    stage.add_nodes(leaves({"a": 3, "b": 2}))
    await_running(stage.cluster, stage.create(job("other", 2, settings={"pin": "a"})))

    sweep = stage.create(job("sweep", 20, gpus=1))

    assert domains(stage.cluster, await_running(stage.cluster, sweep)) == {"a", "b"}
    await_event(stage.cluster, sweep, "Widened")


def test_as_many_replicas_start_as_there_is_room_for(stage):
    stage.add_nodes(leaves({"a": 3, "b": 1}))
    other = await_running(stage.cluster, stage.create(job("other", 2)))

    serving = stage.create(deployment(pods=3))

    assert "its pods are independent" in await_event(stage.cluster, serving, "Unpinned")
    wait_for(
        lambda: sorted(hosts(pods_of(stage.cluster, serving))) == ["", "a-02", "b-00"], "two pods"
    )
    assert not any(map(is_gated, pods_of(stage.cluster, serving)))
    stage.cluster.kubelet.finish(other)
    await_running(stage.cluster, serving)
