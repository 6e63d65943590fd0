"""Taking work off nodes that are unwell, or whose window is near."""

from collections import Counter

import pytest

from tests.scheduler.virtual import cluster_of, hosts, movable, reasons, started
from tests.simulation.histories import check_upkeep
from tests.simulation.model import Node, Workload
from tests.simulation.results import HISTORIES, assert_caught, results
from tests.troubled_nodes import window
from webhook import keys
from webhook.scheduler import config, placement


def fall_ill(cluster):
    cluster.unwell.add("a-00")
    cluster.put_node(cluster.nodes["a-00"])
    cluster.run(config.RELABEL_SECONDS + config.UNWELL_SECONDS + 1)


def close_soon(cluster):
    closing = window(start=1000)
    closing["spec"]["nodeSelector"] = {"matchLabels": {keys.HOSTNAME: "a-00"}}
    cluster.define(closing)
    cluster.run(config.RELABEL_SECONDS + 1)


@pytest.mark.parametrize("leader_dies", [False, True])
@pytest.mark.parametrize(
    ("cause", "kind"),
    [
        (fall_ill, "Job"),
        (close_soon, "Job"),
        (close_soon, "StatefulSet"),
        (close_soon, "Deployment"),
    ],
)
def test_a_movable_gang_keeps_its_good_nodes_and_needs_one_spare(cause, kind, leader_dies):
    cluster = cluster_of(a=3, b=3, grace=30)
    train = movable("train", 3, 8, kind=kind, priority=5, preempts=True)
    low = Workload("low", 3)
    started(cluster, train, low)
    cluster.put_node(Node("a-03", "a", "spine"))

    cause(cluster)
    if leader_dies:
        cluster.fail_over()
    rival = cluster.submit(Workload("rival", 1, priority=5, volume="a", spec={"time_limit": 2000}))
    cluster.run(60)

    assert (sorted(hosts(train)), hosts(rival)) == (["a-01", "a-02", "a-03"], [""])
    assert {pod.workload for pod in cluster.evicted} == {train}
    assert reasons(cluster, train).count("Moved") == 1
    assert not cluster.scheduler.gangs.evictions


def test_a_movable_gang_with_no_spare_node_runs_on():
    cluster = cluster_of(a=3, b=1)
    train = started(cluster, movable("train", 3, 8))

    fall_ill(cluster)

    assert (train.is_whole, cluster.evicted) == (True, [])


@pytest.mark.parametrize("windows", [[], [window("b", start=0.5)]])
def test_only_beside_a_window_is_a_single_pod_nominated_for_its_host(windows):
    cluster = cluster_of(a=1, b=2)
    cluster.define(*windows)
    single = Workload("single", 1, spec={"single": True, "level": "", "size": 1})

    cluster.reconcile(single)  # a pod, and no workload that could be put back in the queue
    cluster.run(1)

    assert (hosts(single), single.pods[0].nominated) == (["a-00"], "a-00" * len(windows))


def test_the_invariants_hold_in_random_histories_with_unwell_nodes_and_windows():
    seen = sum(results(check_upkeep, range(HISTORIES // 12)), Counter())

    assert seen["Move off a node"]
    assert seen["Maintenance off a node"]


@pytest.mark.parametrize(
    ("ignored", "complaint", "first"),
    [("unwell_nodes", "an unwell node", 1), ("windows", "into a window", 0)],
)
def test_a_scheduler_that_ignores_them_is_caught(monkeypatch, ignored, complaint, first):
    monkeypatch.setattr(placement, ignored, lambda *_, **__: ())

    assert_caught(complaint, check_upkeep, first)
