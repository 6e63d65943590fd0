"""Moves, against the real controllers and kube-scheduler."""

import re

from click.testing import CliRunner

from tests.builders import deployment, job, leaves, stateful_set
from tests.harness import wait_for
from tests.harness.gangs import (
    NO_RETRY,
    await_event,
    await_gang,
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
from webhook.cli.main import main

MOVABLE = {"movable": "true"}


def running(stage, workload):
    stored = stage.create(workload)
    return stored, await_running(stage.cluster, stored)


def command(stage, *args):
    result = CliRunner().invoke(main, [*args, "--kubeconfig", str(stage.cluster.kubeconfig)])
    assert result.exit_code == 0, result.output
    return result.output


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
        assert "needs this workload's room in layer-3 domain a" in await_event(
            cluster, workload, "Moved"
        )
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


def test_people_are_told_what_would_have_to_move_and_it_does_once_they_allow_it(stage):
    cluster = stage.cluster
    stage.add_nodes(leaves({"a": 3}))
    pair, _ = running(stage, job("pair", 2))
    small, old = running(stage, job("small", 1, gpus=1, spec=NO_RETRY))
    stage.add_nodes(leaves({"b": 2, "c": 1}))
    large = stage.create(job("large", 3))
    await_gang(cluster, large, position=1)

    explained = command(stage, "explain", "job/large", "-n", stage.namespace)
    assert 'start now in layer-3 domain a, if these had closeranks.dev/movable: "true"' in explained
    assert re.search(r"/Job/pair +2 +16 +b-00.*b-01\n.*/Job/small +1 +1 +c-00", explained)
    assert re.search(r"Moves .*Job/pair +2 .*Job/large", command(stage, "capacity"), re.DOTALL)
    assert uids(pods_of(cluster, small)) == uids(old)

    stage.kubectl("annotate", "job", "small", pair["metadata"]["name"], f"{keys.MOVABLE}=true")

    await_running(cluster, large)
    assert hosts(await_replaced(cluster, small, old)) == ["c-00"]


def test_a_place_is_held_against_a_pod_that_comes_before_the_replacement(stage):
    """A StatefulSet makes its new pod only once the old one has ended."""
    cluster = stage.cluster
    service, old = with_a_replica_in_the_way(stage, stateful_set)

    with cluster.kubelet.paused():
        large = stage.create(job("large", 2))
        await_event(cluster, service, "Moved")
        late = stage.create(job("late", 1, gpus=4))
        await_event(cluster, late, "Waiting")

    await_running(cluster, large)
    assert hosts(await_replaced(cluster, service, old)) == ["b-00"]
    assert hosts(pods_of(cluster, late)) == [""]
