"""Who is preempted, and what becomes of them."""

import pytest

from tests.scheduler.virtual import HOUR, cluster_of, hosts, reasons, started
from tests.simulation.cluster import OUTAGE
from tests.simulation.model import Workload
from webhook.scheduler.cache.budgets import Budget
from webhook.scheduler.operations import Evict
from webhook.workloads.selectors import label_selector


def urgent(size, **fields):
    return Workload("urgent", size, **{"priority": 100, "preempts": True, **fields})


def preempted(cluster):
    return sorted(e.regarding.name for _, e in cluster.events if e.reason == "Preempted")


@pytest.mark.parametrize("kind", ["Job", "StatefulSet", "Deployment"])
def test_one_whole_victim_goes_and_comes_back(kind):
    cluster = cluster_of(grace=30, a=16)
    gangs = [Workload(f"gang-{n}", 4, kind=kind) for n in range(4)]
    for gang in gangs:
        started(cluster, gang)
        cluster.run(10)

    newcomer = started(cluster, urgent(4, seconds=100))
    cluster.run(5)
    assert "waits for preempted pods to leave" in cluster.status(newcomer).message
    cluster.run(30)

    assert preempted(cluster) == ["gang-3"]  # the youngest loses least
    assert [each.is_whole for each in (*gangs, newcomer)] == [True, True, True, False, True]
    assert not any(hosts(gangs[3]))
    cluster.run(200)
    assert gangs[3].is_whole
    assert kind != "Job" or gangs[3].failures == 0


@pytest.mark.parametrize(
    ("large", "small", "victim"), [(50, 0, "small"), (0, 50, "large"), (0, 0, "small")]
)
def test_the_lowest_priority_goes_first_and_then_the_fewest_accelerators(large, small, victim):
    cluster = cluster_of(a=16, b=2)
    started(cluster, Workload("large", 16, priority=large), Workload("small", 2, priority=small))

    newcomer = started(cluster, urgent(2))
    cluster.run(5)

    assert (preempted(cluster), newcomer.is_whole) == ([victim], True)


@pytest.mark.parametrize("newcomer", [urgent(2, preempts=False), urgent(2, priority=0), urgent(3)])
def test_nobody_is_preempted_without_the_right_or_to_no_purpose(newcomer):
    cluster = cluster_of(a=3)
    started(cluster, Workload("low", 2), Workload("high", 1, priority=200), newcomer)

    cluster.run(600)

    assert (preempted(cluster), newcomer.is_whole) == ([], False)


def test_a_minimum_run_time_puts_preemption_off():
    cluster = cluster_of(a=2)
    started(cluster, Workload("young", 2, spec={"min_runtime": 600}), newcomer := urgent(2))

    cluster.run(590)
    assert "gang.minRuntime protects" in cluster.status(newcomer).message
    cluster.run(20)

    assert 600 <= newcomer.whole_at < 605


def test_a_disruption_budget_turns_preemption_to_a_costlier_victim():
    cluster = cluster_of(a=2, b=4)
    started(cluster, Workload("small", 2, namespace="careful"), Workload("large", 4))
    cluster.replica.cache.budgets = {("careful", "all"): Budget(label_selector({}), allowed=1)}

    started(cluster, urgent(2))
    cluster.run(5)

    assert preempted(cluster) == ["large"]


def test_the_victims_room_is_the_preemptors_through_a_change_of_leader():
    cluster = cluster_of(grace=30, a=2)
    started(cluster, victim := Workload("victim", 2), rival := Workload("rival", 1))
    newcomer = started(cluster, urgent(2))
    assert cluster.evicted
    assert cluster.status(newcomer).reservations[0].hosts == ("a-00", "a-01")

    cluster.fail_over(5)
    cluster.run(60)

    assert [each.is_whole for each in (newcomer, victim, rival)] == [True, False, False]
    assert reasons(cluster, victim).count("Preempted") == 1


def test_a_victim_whose_eviction_fails_runs_on_and_is_tried_again():
    cluster = cluster_of(a=2)
    victim = started(cluster, Workload("victim", 2))
    cluster.refusal = lambda operation: (
        OUTAGE if type(operation) is Evict and cluster.now < 30 else None
    )
    newcomer = started(cluster, urgent(2))

    cluster.run(29)
    assert victim.is_whole
    cluster.run(HOUR / 10)

    assert newcomer.is_whole
