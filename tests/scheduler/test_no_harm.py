"""As little is stopped as will do, and the room that it frees goes to the gang that it was for."""

import pytest

from tests.builders import GPU, LAYER_2, LAYER_3
from tests.scheduler.virtual import BY_DEFAULT, cluster_of, hosts, reasons, started
from tests.simulation.cluster import Cluster, fleet_of
from tests.simulation.model import Node, Workload

SINGLE = {"single": True, "level": ""}


def urgent(size, **fields):
    return Workload("urgent", size, **{"priority": 100, "preempts": True, **fields})


def bystanders(count, **fields):
    return [Workload(f"low-{n}", 1, **fields) for n in range(count)]


@pytest.mark.parametrize(("max_unavailable", "victims"), [(1, 0), (0, 1)])
def test_a_rollout_takes_its_old_pods_room_and_at_most_one_more(max_unavailable, victims):
    cluster = cluster_of(grace=30, a=6)
    service = urgent(3, kind="Deployment", max_unavailable=max_unavailable)
    started(cluster, service, *bystanders(3))

    cluster.roll(service)
    cluster.run(200)

    assert (len(cluster.evicted), service.is_whole) == (victims, True)


def stopped(cluster):
    """The running pods, by their workloads' names, whoever stopped them."""
    pods = (*cluster.evicted, *cluster.kube_scheduler.preempted)
    return sorted(pod.workload.name for pod in pods if pod.node)


@pytest.mark.parametrize("kind", ["Job", "Deployment"])
@pytest.mark.parametrize("dra", [False, True])
def test_a_sweep_or_a_service_loses_only_the_pods_whose_room_is_needed(kind, dra):
    cluster = Cluster(fleet_of({"spine": {"a": 4}}), grace=10, dra=dra)
    started(cluster, Workload("sweep", 32, gpus=1, kind=kind, gated=False))

    newcomer = started(cluster, urgent(2, gpus=2))
    cluster.run(200)

    assert (stopped(cluster), newcomer.whole_at) == (["sweep"] * 4, pytest.approx(10, abs=1))


@pytest.mark.parametrize("kind", ["Job", "Deployment", "StatefulSet"])
@pytest.mark.parametrize("dra", [False, True])
def test_pending_pods_are_not_started_in_a_victims_room(kind, dra):
    cluster = Cluster(fleet_of({"spine": {"a": 2}}), grace=30, lag=0.05, dra=dra)
    started(cluster, Workload("victim", 1), Workload("other", 1), *bystanders(12, gated=False))
    cluster.run(5)

    newcomer = started(cluster, urgent(2, kind=kind))
    cluster.run(200)

    assert stopped(cluster) == ["other", "victim"]
    assert newcomer.whole_at < (70 if kind == "StatefulSet" else 40)


@pytest.mark.parametrize("seed", range(6))
def test_a_victim_that_ends_pod_by_pod_in_a_paused_cycle_is_the_only_one(seed):
    cluster = Cluster(fleet_of({"spine": {"a": 4, "b": 4}}), seed=seed, grace=30, yields=True)
    started(cluster, Workload("low-a", 4), Workload("low-b", 4))
    started(cluster, *(Workload(f"waiting-{n}", 1, preempts=True) for n in range(6)))
    started(cluster, *bystanders(4, gated=False))
    newcomer = started(cluster, urgent(4))
    cluster.run(5)
    ending = list(cluster.evicted)

    cluster.on_step = lambda _: ending and cluster.end(ending.pop())
    cluster.update(newcomer)
    cluster.run(200)

    assert stopped(cluster) in (["low-a"] * 4, ["low-b"] * 4)
    assert newcomer.is_whole


@pytest.mark.parametrize("obstacle", ["an admission rule", "two budgets"])
def test_no_victim_is_stopped_while_another_cant_be(obstacle):
    cluster = cluster_of(a=4)
    budgets = (2, 2) if obstacle == "two budgets" else ()
    guarded = Workload("guarded", 2, kind="StatefulSet", budgets=budgets)
    started(cluster, Workload("plain", 2), guarded)
    if not budgets:
        cluster.refused_write = lambda write: "no" if write[:2] == ("evict", "guarded") else None
    answers = []
    evicted = cluster.scheduler.evicted
    cluster.scheduler.evicted = lambda evict, failure, now: (
        answers.append((failure and failure.is_denied, stopped(cluster))),
        evicted(evict, failure, now),
    )

    newcomer = started(cluster, urgent(4))
    cluster.run(60)

    assert answers[0] == (True, [])
    assert (newcomer.is_whole, "Preempted" in reasons(cluster, guarded)) == (True, False)
    assert not any("minRuntime" in message for _, message in cluster.told(newcomer))


@pytest.mark.parametrize("gated", [True, False])
def test_a_budget_does_not_hold_off_an_urgent_gang_for_good(gated):
    cluster = cluster_of(grace=10, a=2)
    started(cluster, Workload("service", 2, kind="Deployment", budgets=(1,), gated=gated))

    newcomer = started(cluster, urgent(2))
    cluster.run(200)

    assert (stopped(cluster), newcomer.whole_at < 30) == (["service"] * 2, True)


def test_a_victim_whose_gang_object_cant_be_written_is_preempted_all_the_same():
    cluster = cluster_of(a=2)
    cluster.refused_write = lambda write: "no" if write[:2] == ("record", "victim") else None
    started(cluster, Workload("victim", 2), newcomer := urgent(2))

    cluster.run(5)

    assert newcomer.is_whole


def test_a_preemptor_keeps_its_room_while_kube_scheduler_is_away():
    cluster = cluster_of(a=2)
    started(cluster, Workload("service", 2, kind="Deployment", gated=False))
    cluster.kube_scheduler.leave(150)

    newcomer = started(cluster, urgent(2), Workload("rival", 2))
    cluster.run(200)

    assert (stopped(cluster), newcomer.whole_at) == (["service"] * 2, pytest.approx(150, abs=1))
    assert "Requeued" not in reasons(cluster, newcomer)


def test_a_preemptor_that_starts_elsewhere_holds_the_room_that_it_went_to():
    cluster = cluster_of(grace=30, a=1, b=1)
    top = started(cluster, Workload("top", 1, priority=500), Workload("victim", 1))
    newcomer = started(cluster, urgent(1), rival := Workload("rival", 1, priority=50))

    cluster.finish(top)
    cluster.run(5)

    assert (hosts(newcomer), rival.pods[0].gated) == (["a-00"], True)


@pytest.mark.parametrize("leader_changes", [False, True])
def test_a_gang_that_has_lost_all_its_pods_keeps_its_priority(leader_changes):
    cluster = cluster_of(a=1)
    top = started(cluster, Workload("top", 1, priority=500, replace_after=60), urgent(1))

    cluster.end(top.pods[0])
    cluster.run(10)
    if leader_changes:
        cluster.fail_over()
    cluster.run(60)

    assert hosts(top) == ["a-00"]


def test_devices_that_are_in_use_dont_make_a_gang_too_large_for_the_fleet():
    cluster = Cluster(fleet_of({"spine": {"a": 2, "b": 2}}), dra=True)
    pairs = {"level": LAYER_2, "partition_size": 2, "partition_level": LAYER_3}
    first = Workload("first", 4, seconds=100, spec=pairs)
    started(cluster, first, second := Workload("second", 4, spec=pairs))

    cluster.run(101)

    assert (second.is_whole, reasons(cluster, second)[0]) == (True, "Waiting")


def test_a_rollout_takes_back_the_host_that_a_pending_pod_has_slipped_into():
    cluster = cluster_of(a=3)
    service = started(cluster, urgent(3, kind="StatefulSet"), *bystanders(1, gated=False))

    cluster.roll(service)
    cluster.run(100)

    assert (service.is_whole, set(stopped(cluster))) == (True, {"low-0"})


def test_a_single_pod_is_not_left_to_an_autoscaler_while_it_could_take_a_preemptors_devices():
    cluster = Cluster(fleet_of({"spine": {"a": 1}}), grace=30, dra=True)
    cluster.replica.cache.has_cluster_autoscaler = True
    started(cluster, Workload("victim", 1))
    newcomer = started(cluster, urgent(1))
    single = started(cluster, Workload("single", 1, 4, spec=SINGLE))

    cluster.run(20)
    assert single.pods[0].gated
    cluster.run(20)

    assert newcomer.is_whole
    assert not single.pods[0].gated


def backlog(cluster):
    """Single pods that would take any room that a preemptor lets go of."""
    started(cluster, *bystanders(2, gated=False))
    started(cluster, *(Workload(f"queued-{n}", 1, spec=SINGLE) for n in range(2)))


def test_a_preemptor_keeps_the_broader_level_that_it_has_had_cleared():
    cluster = cluster_of(a=2, b=2, grace=30)
    peers = (Workload(f"peer-{leaf}", 1, priority=100, volume=leaf) for leaf in "ab")
    victims = (Workload(f"victim-{leaf}", 1, volume=leaf) for leaf in "ab")
    started(cluster, *peers, *victims)
    for pod in cluster.pods.values():
        pod.restarts = pod.priority > 0
        cluster.show(pod)
    backlog(cluster)
    writes = []
    cluster.refused_write = writes.append

    newcomer = started(cluster, urgent(2, spec=BY_DEFAULT))
    cluster.run(35)
    cluster.end(cluster.evicted[0])  # one node comes free well before the other
    cluster.run(200)

    assert stopped(cluster) == ["victim-a", "victim-b"]
    assert newcomer.whole_at == pytest.approx(61, abs=1)
    assert [each.verb for each in writes].count("nominate") == 2, "it let go of its room"


def test_a_preemptor_that_no_leaf_can_hold_goes_on_when_some_node_loses_its_devices():
    cluster = cluster_of(a=1, b=1, grace=30)
    started(cluster, Workload("victim-a", 1), Workload("victim-b", 1))
    backlog(cluster)
    newcomer = started(cluster, urgent(2))
    cluster.end(cluster.evicted[0])
    without_devices = Node("c-00", "c", "spine").manifest()
    without_devices["status"]["allocatable"][GPU] = "0"

    cluster.replica.see_node("c-00", without_devices)
    cluster.run(200)

    assert stopped(cluster) == ["victim-a", "victim-b"]
    assert newcomer.whole_at == pytest.approx(31, abs=1)
