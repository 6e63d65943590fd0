"""Whole-gang preemption, against the real Job controller and kube-scheduler."""

import pytest

from tests.builders import job, leaves, pod, priority_class
from tests.harness import wait_for
from tests.harness.gangs import (
    NO_RETRY,
    await_event,
    await_gated,
    await_running,
    events,
    has_not_failed,
    hosts,
    pods_of,
    uids,
)


@pytest.fixture
def stage(stage):
    stage.cluster.create(priority_class("urgent", 100))
    stage.cluster.create(priority_class("normal", 50))
    return stage


def running(stage, workload):
    stored = stage.create(workload)
    return stored, await_running(stage.cluster, stored)


def urgent(pods):
    return job("urgent", pods, priorityClassName="urgent")


def test_one_gang_is_taken_whole_and_runs_again_without_having_failed(stage):
    cluster = stage.cluster
    stage.add_nodes(leaves({"a": 6}))
    names = [f"low-{n}" for n in range(3)]
    before = {name: uids(running(stage, job(name, 2, spec=NO_RETRY))[1]) for name in names}

    _, taken = running(stage, urgent(2))

    [victim] = (w for w in cluster.list("Job", stage.namespace) if events(cluster, w, "Preempted"))
    assert "It goes back in the queue" in await_event(cluster, victim, "Preempted")
    await_gated(cluster, victim)
    del before[victim["metadata"]["name"]]
    for name, pods in before.items():
        assert uids(pods_of(cluster, cluster.get("Job", name, stage.namespace))) == pods
    cluster.kubelet.finish(taken)
    assert hosts(await_running(cluster, victim)) == hosts(taken)
    assert has_not_failed(cluster, victim)


def test_the_lowest_priority_goes_though_the_other_leaf_is_tighter(stage):
    stage.add_nodes(leaves({"a": 2, "b": 4}))
    low, _ = running(stage, job("low", 4))
    normal, kept = running(stage, job("normal", 2, priorityClassName="normal"))

    running(stage, urgent(2))

    await_event(stage.cluster, low, "Preempted")
    assert uids(pods_of(stage.cluster, normal)) == uids(kept)


def test_a_victims_host_port_counts_as_freed(stage):
    def with_port(workload):
        [container] = workload["spec"]["template"]["spec"]["containers"]
        container["ports"] = [{"containerPort": 29500, "hostPort": 29500}]
        return workload

    stage.add_nodes(leaves({"a": 2}))
    victim, _ = running(stage, with_port(job("victim", 2, gpus=2)))

    running(stage, with_port(urgent(2)))

    await_event(stage.cluster, victim, "Preempted")


def test_a_small_job_in_no_gang_is_suspended_and_so_does_not_fail(stage):
    cluster = stage.cluster
    stage.add_nodes(leaves({"a": 2}))
    small, _ = running(stage, job("small", 1, gpus=1, spec=NO_RETRY))
    bare = stage.create(pod("bare", namespace=stage.namespace, gpus=1))
    wait_for(lambda: hosts([cluster.get(bare)]) != [""], "the bare pod to be bound")

    _, taken = running(stage, urgent(2))

    await_event(cluster, small, "Preempted")
    cluster.kubelet.finish(taken)
    await_running(cluster, small)
    assert has_not_failed(cluster, small)
