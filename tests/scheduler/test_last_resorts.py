"""A gang that would wait for ever at any level, though nobody asked it to."""

import pytest

from tests.scheduler.virtual import ASKED_OR_NOT, BY_DEFAULT, HOUR, cluster_of, hosts, started
from tests.simulation.model import Node, Workload


def two_types():
    cluster = cluster_of(a=2)
    for name in ("b-00", "b-01", "b-02"):
        cluster.put_node(Node(name, "b", "spine", instance_type="p5e.48xlarge"))
    return cluster


@ASKED_OR_NOT
def test_behind_services_on_each_instance_type_it_starts_across_them(spec):
    cluster = two_types()
    for node in ("a-00", "b-00", "b-01"):
        cluster.intrude(node, 1, restarts=True)
    train = started(cluster, Workload("train", 2, spec=spec))

    cluster.run(40)

    assert hosts(train) == (["a-01", "b-02"] if spec else ["", ""])


def test_it_waits_for_one_type_while_work_on_that_will_end():
    cluster = two_types()
    for node in ("a-00", "b-00", "b-01"):
        cluster.intrude(node, 1, restarts=node != "a-00")
    train = started(cluster, Workload("train", 2, spec=BY_DEFAULT))

    cluster.run(HOUR / 4)

    assert hosts(train) == ["", ""]


@ASKED_OR_NOT
def test_a_lost_rank_takes_another_type_if_its_own_has_no_node_left(spec):
    cluster = two_types()
    train = started(cluster, Workload("train", 2, spec=spec))

    cluster.delete_node("a-01")
    cluster.run(65)

    assert hosts(train) == ["a-00", "b-00" if spec else ""]


@ASKED_OR_NOT
@pytest.mark.parametrize("scheduler", ["volcano", "default-scheduler"])
def test_behind_services_it_is_left_to_a_batch_scheduler_that_may_reclaim(spec, scheduler):
    cluster = cluster_of(a=2)
    cluster.intrude("a-00", 1, restarts=True)
    train = started(cluster, Workload("train", 2, spec=spec, scheduler=scheduler))

    cluster.run(HOUR / 4)

    is_left = bool(spec) and scheduler == "volcano"
    assert [pod.gated for pod in train.pods.values()] == [not is_left] * 2
    assert is_left == ("only its own scheduler can help" in str(cluster.told(train)))
