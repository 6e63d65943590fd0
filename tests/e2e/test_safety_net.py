"""A released gang that kube-scheduler doesn't bind gives its room back, and never fails for it."""

import pytest

from tests.builders import deployment, job, leaves, pod, stateful_set
from tests.harness import hurried, wait_for
from tests.harness.gangs import (
    NO_RETRY,
    STRICT,
    await_event,
    await_replaced,
    await_running,
    domains,
    events,
    has_not_failed,
    is_gated,
    is_live,
    note,
    pods_of,
    uids,
)
from tests.workloads.samples import grouped_pod


@pytest.fixture
def released(cluster, namespace, serve):
    """Serves two leaves, and gives a function that has a gang released into the smaller."""
    serve(leaves({"a": 2, "b": 3}), program=hurried.COMMAND)

    def release(workload):
        stored = cluster.create(workload, namespace)
        await_event(cluster, stored, "Placed", "domain a")
        return stored, pods_of(cluster, stored)

    return release


def test_a_job_whose_host_is_taken_goes_elsewhere_whole(cluster, released):
    with cluster.scheduler_stopped():
        train, first_try = released(job(pods=2, spec=NO_RETRY))
        cluster.create(pod("intruder", on="a-01"))

    assert "default-scheduler refuses pod train-" in await_event(cluster, train, "Requeued")
    assert domains(cluster, await_replaced(cluster, train, first_try)) == {"b"}
    assert has_not_failed(cluster, train)
    assert note(cluster, train, "requeued") is None


@pytest.mark.parametrize(
    "workload",
    [job(pods=2, spec=NO_RETRY), deployment(pods=2, settings=STRICT), stateful_set(pods=2)],
    ids=lambda workload: workload["kind"],
)
def test_a_gang_whose_leaf_is_cordoned_before_it_binds_goes_to_another(cluster, released, workload):
    with cluster.scheduler_stopped():
        train, first_try = released(workload)
        cluster.kubectl("cordon", "a-00", "a-01")

    await_event(cluster, train, "Requeued")
    assert domains(cluster, await_replaced(cluster, train, first_try)) == {"b"}
    assert has_not_failed(cluster, train)


def test_bare_pods_are_told_and_not_deleted(cluster, namespace, released):
    with cluster.scheduler_stopped():
        members = [
            cluster.create(grouped_pod(pods=2, member=n, settings=STRICT), namespace)
            for n in range(2)
        ]
        wait_for(lambda: not any(map(is_gated, cluster.list("Pod", namespace))), "their release")
        cluster.kubectl("cordon", "a-00", "a-01")

    [told, *_] = wait_for(
        lambda: [event for each in members for event in events(cluster, each, "Stuck")], "an Event"
    )
    assert "has lost its host" in told["message"]
    assert uids(filter(is_live, cluster.list("Pod", namespace))) == uids(members)
    cluster.kubectl("uncordon", "a-00", "a-01")
    wait_for(
        lambda: {each["status"]["phase"] for each in cluster.list("Pod", namespace)} == {"Running"},
        "both to run",
    )


def test_a_gang_that_no_scheduler_looks_at_is_told_so_and_gives_its_room_back(
    cluster, namespace, serve
):
    serve(leaves({"a": 2}), program=hurried.command(UNSCHEDULED_SECONDS=4))
    typo = job("typo", 2, spec=NO_RETRY, schedulerName="defualt-scheduler")
    typo = cluster.create(typo, namespace)
    await_event(cluster, typo, "Placed")
    rival = cluster.create(job("rival", 2), namespace)

    assert "no scheduler named 'defualt-scheduler'" in await_event(cluster, typo, "Requeued")
    await_running(cluster, rival)
    assert "no scheduler named 'defualt-scheduler'" in await_event(cluster, typo, "Stuck")
    assert list(map(is_gated, pods_of(cluster, typo))) == [True, True]
    assert has_not_failed(cluster, typo)
