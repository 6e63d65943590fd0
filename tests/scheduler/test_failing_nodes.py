"""Where a gang's replacements go after a failure."""

import pytest

from tests.builders import LAYER_2
from tests.capacity.test_failures import REJECTED, failed
from tests.scheduler.virtual import cluster_of, hosts, started
from tests.simulation.model import Workload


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


@pytest.mark.parametrize("status", [{}, REJECTED], ids=["failed", "rejected"])
def test_a_gang_that_has_run_is_not_stopped_for_a_preference(status):
    cluster = cluster_of(a=2, b=4)
    train = started(cluster, Workload("train", 2))

    fail(cluster, train, 0, **status)

    assert (hosts(train), cluster.evicted) == (["a-00", "a-01"], [])


@pytest.mark.parametrize(("status", "leaf"), [({}, "a"), (REJECTED, "b")])
def test_a_replacement_widens_early_only_to_leave_a_node_that_rejects_pods(status, leaf):
    cluster = cluster_of(a=2, b=4)
    train = started(cluster, Workload("train", 2, spec={"widen_to": LAYER_2, "widen_after": 600}))

    fail(cluster, train, 0, **status)

    assert [host[0] for host in hosts(train)] == [leaf, "a"]


@pytest.mark.parametrize(("other", "leaf"), [(4, "b"), (1, "a")])
def test_a_restart_takes_another_domain_if_its_own_has_no_spare_node(other, leaf):
    cluster = cluster_of(a=2, b=other)
    train = started(cluster, Workload("train", 2, restarts=True))

    fail(cluster, train, 0)

    assert [host[0] for host in hosts(train)] == [leaf, leaf]
