"""Which released pods name their nodes, and what becomes of them."""

import pytest

from tests.scheduler.virtual import cluster_of, hosts, reasons, started
from tests.simulation.histories import check_history
from tests.simulation.model import Node, Workload
from webhook.fit import assignment
from webhook.workloads.selectors import NODE_NAME

LARGE = 3 * assignment.NODES_FOR_A_NAME


def names(pod):
    return [
        name for each in pod.assignment.required if each.key == NODE_NAME for name in each.values
    ]


@pytest.mark.parametrize(("nodes", "named"), [(LARGE, ["a-00", "a-01", "a-02"]), (LARGE - 1, [])])
def test_nodes_are_named_only_where_they_are_a_small_part_of_the_fleet(nodes, named):
    train = started(cluster_of(a=3, b=nodes - 3), Workload("train", 2))

    assert [names(pod) for pod in train.pods.values()] == [named, named]


def test_a_running_gangs_replacement_names_none():
    cluster = cluster_of(a=3, b=LARGE)
    train = started(cluster, Workload("train", 2))
    cluster.run(60)

    cluster.end(train.pods[0])
    cluster.run(5)

    assert (hosts(train)[0][0], names(train.pods[0])) == ("a", [])


def test_a_start_whose_named_nodes_fail_is_placed_again_with_the_node_that_has_joined():
    cluster = cluster_of(a=2, **{f"b{n}": 1 for n in range(LARGE)})
    train = cluster.submit(Workload("train", 2))
    cluster.run(5, until=lambda: any(pod.assignment for pod in train.pods.values()))
    assert hosts(train) == ["", ""]

    cluster.delete_node("a-01")
    cluster.put_node(Node("a-02", "a", "spine"))
    cluster.run(120)

    assert sorted(hosts(train)) == ["a-00", "a-02"]
    assert "Requeued" in reasons(cluster, train)


def test_the_invariants_hold_with_names(monkeypatch):
    monkeypatch.setattr(assignment, "NODES_FOR_A_NAME", 1)
    for seed in range(8):
        check_history(seed)
