"""Moves, against the real controllers and kube-scheduler."""

from tests.builders import deployment, job, leaves
from tests.harness import wait_for
from tests.harness.gangs import (
    NO_RETRY,
    await_event,
    await_replaced,
    await_running,
    domains,
    events,
    has_not_failed,
    hosts,
    pods_of,
    uids,
)
from webhook import keys

MOVABLE = {"movable": "true"}


def running(stage, workload):
    stored = stage.create(workload)
    return stored, await_running(stage.cluster, stored)


def with_a_replica_in_the_way(stage, build=deployment):
    """On leaf a, of two nodes. Leaf b, of one, is free."""
    stage.add_nodes(leaves({"a": 2}))
    service, old = running(stage, build("service", 1, gpus=6, settings=MOVABLE))
    stage.add_nodes(leaves({"b": 1}))
    return service, old


def test_a_job_a_deployment_and_a_small_gang_make_way_and_run_again_at_once(stage):
    cluster = stage.cluster
    stage.add_nodes(leaves({"a": 4}))
    victims = [
        running(stage, job("pair", 2, settings=MOVABLE, spec=NO_RETRY)),
        running(stage, job("small", 1, gpus=4, settings=MOVABLE, spec=NO_RETRY)),
        running(stage, deployment("service", 1, gpus=2, settings=MOVABLE)),
    ]
    stage.add_nodes(leaves({"b": 2, "c": 1}))

    large, taken = running(stage, job("large", 4))

    assert domains(cluster, taken) == {"a"}
    new = [await_replaced(cluster, workload, old) for workload, old in victims]
    assert [domains(cluster, pods) for pods in new] == [{"b"}, {"c"}, {"c"}]
    assert all(keys.MOVED in each["metadata"]["annotations"] for pods in new for each in pods)
    for workload, _ in victims:
        assert "needs its room in layer-3 domain a" in await_event(cluster, workload, "Moved")
    assert all(has_not_failed(cluster, workload) for workload, _ in victims[:2])
    assert "Moved 4 pods" in await_event(cluster, large, "MakingRoom")
    assert not events(cluster, victims[0][0], "Waiting")


def test_a_replica_serves_until_its_replacement_is_ready_and_stays_if_the_gang_goes(stage):
    cluster = stage.cluster
    service, old = with_a_replica_in_the_way(stage)

    with cluster.kubelet.paused():
        large = stage.create(job("large", 2))
        await_event(cluster, service, "Moving")
        wait_for(lambda: "b-00" in hosts(pods_of(cluster, service)), "its replacement's node")
        assert uids(old) < uids(pods_of(cluster, service))
        stage.kubectl("delete", "job", large["metadata"]["name"])
        wait_for(lambda: uids(pods_of(cluster, service)) == uids(old), "the replacement to go")

    [replica] = pods_of(cluster, service)
    assert replica["metadata"]["labels"] == old[0]["metadata"]["labels"]
    assert not events(cluster, service, "Moved")


def test_nothing_moves_until_its_workload_says_that_it_may(stage):
    cluster = stage.cluster
    stage.add_nodes(leaves({"a": 2}))
    small, old = running(stage, job("small", 1, gpus=1, spec=NO_RETRY))
    stage.add_nodes(leaves({"b": 1}))
    large = stage.create(job("large", 2))
    await_event(cluster, large, "Waiting")
    assert uids(pods_of(cluster, small)) == uids(old)

    stage.kubectl("annotate", "job", "small", f"{keys.MOVABLE}=true")

    await_running(cluster, large)
    assert hosts(await_replaced(cluster, small, old)) == ["b-00"]
