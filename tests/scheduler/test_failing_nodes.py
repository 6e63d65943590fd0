"""Where a gang's replacements go after a failure."""

import pytest

from tests.builders import LAYER_2
from tests.scheduler.virtual import cluster_of, hosts, started
from tests.simulation.model import Workload
from tests.troubled_nodes import REJECTED, failed

BY_DEFAULT = {"level_is_default": True}


def fail(cluster, workload, rank, **status):
    pod = workload.pods[rank]
    ended = failed(pod.node, metadata=pod.manifest()["metadata"], **status)
    cluster.replica.cache.fleet.failures.note(ended, cluster.now)
    cluster.end(pod)
    cluster.run(5)


def test_a_replacement_leaves_its_reserved_host_while_the_domain_has_another():
    cluster = cluster_of(a=3, b=4)
    train = started(cluster, Workload("train", 2))
    first, kept = hosts(train)

    taken = []
    for _ in range(4):
        fail(cluster, train, 0)
        taken.append(hosts(train)[0])

    assert hosts(train)[1] == kept
    assert taken[0] != first
    assert sorted(taken) == ["a-00", "a-00", "a-02", "a-02"]


def test_a_gang_that_has_run_is_not_stopped_for_a_preference():
    cluster = cluster_of(a=2, b=4)
    train = started(cluster, Workload("train", 2))

    fail(cluster, train, 0)

    assert (hosts(train), cluster.evicted) == (["a-00", "a-01"], [])


def test_a_job_that_its_level_ties_to_a_rejecting_node_saves_its_retries_and_says_why():
    cluster = cluster_of(a=2, b=4)
    train = started(cluster, Workload("train", 2))

    for seconds in (600, 1200):
        fail(cluster, train, 0, **REJECTED)
        cluster.run(seconds - 70)
        assert hosts(train) == ["", "a-01"]
        cluster.run(70)
        assert hosts(train) == ["a-00", "a-01"]

    assert "a kubelet's rejection of its pod" in str(cluster.told(train))
    assert not cluster.evicted


def test_a_service_has_no_retries_to_save():
    cluster = cluster_of(a=2, b=4)
    serve = started(cluster, Workload("serve", 2, kind="StatefulSet"))
    cluster.run(60)

    fail(cluster, serve, 0, **REJECTED)

    assert hosts(serve) == ["a-00", "a-01"]


@pytest.mark.parametrize(("status", "leaf"), [({}, "a"), (REJECTED, "b")])
def test_a_replacement_widens_early_only_to_leave_a_node_that_rejects_pods(status, leaf):
    cluster = cluster_of(a=2, b=4)
    train = started(cluster, Workload("train", 2, spec={"widen_to": LAYER_2, "widen_after": 600}))

    fail(cluster, train, 0, **status)

    assert [host[0] for host in hosts(train)] == [leaf, "a"]


@pytest.mark.parametrize(
    ("spec", "ranks", "leaves"),
    [
        (BY_DEFAULT, [0, 0], "ba"),
        (BY_DEFAULT, [0], "aa"),
        (BY_DEFAULT, [0, 1, 0, 1], "bb"),
        ({}, [0, 0], "aa"),
    ],
    ids=["twice", "once", "and its peer follows it", "a level that was asked for"],
)
def test_a_rank_leaves_a_full_domain_once_its_node_is_the_likely_cause(spec, ranks, leaves):
    cluster = cluster_of(a=2, b=4)
    train = started(cluster, Workload("train", 2, spec=spec))

    for rank in ranks:
        fail(cluster, train, rank)

    assert "".join(host[0] for host in hosts(train)) == leaves


@pytest.mark.parametrize(("other", "leaf"), [(4, "b"), (1, "a")])
def test_a_restart_takes_another_domain_if_its_own_has_no_spare_node(other, leaf):
    cluster = cluster_of(a=2, b=other)
    train = started(cluster, Workload("train", 2, restarts=True))

    fail(cluster, train, 0)

    assert [host[0] for host in hosts(train)] == [leaf, leaf]


def urgent(size, **fields):
    return Workload("urgent", size, priority=100, preempts=True, **fields)


def rejecting(cluster, node):
    cluster.replica.cache.fleet.failures.note(failed(node, **REJECTED), cluster.now)


@pytest.mark.parametrize(
    ("fleet", "spec"),
    [
        ({"a": 3}, {}),
        ({"a": 2, "b": 1}, BY_DEFAULT),
        ({"a": 2, "b": 1}, {"widen_to": LAYER_2, "widen_after": 600}),
    ],
)
def test_a_rejected_pods_replacement_preempts_rather_than_fail_again(fleet, spec):
    cluster = cluster_of(grace=12, **fleet)
    train = started(cluster, urgent(2, spec=spec))
    low = started(cluster, Workload("low", 1))
    [taken], kept = hosts(low), hosts(train)[1]

    fail(cluster, train, 0, **REJECTED)
    cluster.run(15)

    assert hosts(train) == [taken, kept]
    assert [each.workload for each in cluster.evicted] == [low]


def test_a_rejected_pods_replacement_tries_again_where_it_can_preempt_nobody():
    cluster = cluster_of(a=3)
    train = started(cluster, urgent(2))
    started(cluster, Workload("peer", 1, priority=100))

    fail(cluster, train, 0, **REJECTED)

    assert (hosts(train), cluster.evicted) == (["a-00", "a-01"], [])


def test_nobody_is_stopped_before_a_free_node_has_rejected_the_gang_itself():
    cluster = cluster_of(a=3)
    started(cluster, Workload("low", 1))
    rejecting(cluster, "a-01")

    train = started(cluster, urgent(2))

    assert (train.is_whole, cluster.evicted) == (True, [])


@pytest.mark.parametrize("node", ["a-00", "a-01", "a-02"])
def test_victims_are_not_chosen_on_a_node_that_rejects_pods(node):
    cluster = cluster_of(a=3)
    started(cluster, *(Workload(f"low-{n}", 1) for n in range(3)))
    rejecting(cluster, node)

    train = started(cluster, urgent(2))
    cluster.run(10)

    assert train.is_whole
    assert node not in hosts(train)
