"""Work is stopped only for a gain, whoever leads, and whatever passes meanwhile."""

import ast
import re
from pathlib import Path

import msgspec
import pytest

from tests.scheduler.virtual import HOUR, cluster_of, hosts, reasons, started
from tests.simulation.cluster import OUTAGE
from tests.simulation.model import Node, Workload
from webhook import scheduler
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.gang.lifecycle import Bound, GangState, transition
from webhook.scheduler.operations import Evict
from webhook.scheduler.status import LifecycleState

SOURCES = Path(scheduler.__file__).parent


def urgent(size, **fields):
    return Workload("urgent", size, **{"priority": 100, "preempts": True, **fields})


def borrowing(limit, seconds, first_limit=HOUR, **fields):
    """Two of the three nodes that are kept for `large` are lent to `borrower`."""
    cluster = cluster_of(reserve_after=5, a=3)
    first = Workload("first", 1, seconds=first_limit, spec={"time_limit": first_limit})
    started(cluster, first, large := Workload("large", 3))
    cluster.run(10)
    borrower = Workload("borrower", 2, seconds=seconds, spec={"time_limit": limit}, **fields)
    return cluster, large, started(cluster, borrower)


def test_a_gang_goes_through_each_state_and_its_object_says_so():
    cluster = cluster_of(a=2)
    cluster.nodes["a-01"].refuses = True
    train, seen = Workload("train", 2, quota=1), []

    def note(seconds):
        cluster.run(seconds)
        seen.append(cluster.status(train).lifecycle.state)

    first = started(cluster, Workload("first", 1), train)
    note(2)
    train.quota = None
    cluster.update(train)
    note(2)
    cluster.finish(first)
    note(2)
    cluster.nodes["a-01"].refuses = False
    cluster.put_node(cluster.nodes["a-01"])
    note(2)
    cluster.refusal = lambda _: seen.append(cluster.status(train).lifecycle.state)
    started(cluster, urgent(2))

    assert seen[:5] == list(LifecycleState)


def test_a_change_that_makes_no_sense_in_a_state_is_refused():
    with pytest.raises(ValueError, match="can't happen to a gang that is Gathering"):
        transition(GangState(GangKey("default", "train")), Bound())


def test_only_the_gang_package_assigns_a_gangs_state():
    def assigns(source):
        nodes = ast.walk(ast.parse(source.read_text()))
        targets = (n for n in nodes if isinstance(getattr(n, "ctx", None), ast.Store | ast.Del))
        return any(re.search(r"\.states?\b", ast.unparse(each)) for each in targets)

    assert [p.name for p in SOURCES.rglob("*.py") if assigns(p)] == ["gangs.py"]


@pytest.mark.parametrize("trouble", ["its host is taken", "kube-scheduler is away"])
def test_a_rollout_whose_last_pod_is_not_bound_goes_on_serving(trouble):
    cluster = cluster_of(a=4, b=4)
    service = started(cluster, Workload("service", 4, kind="StatefulSet"))
    cluster.run(60)
    cluster.roll(service)
    cluster.run(60, until=lambda: 0 not in service.pods)

    if trouble == "its host is taken":
        cluster.intrude("a-00", 1)
    else:
        service.scheduled = False
    cluster.run(HOUR)

    assert (hosts(service)[1:], cluster.evicted) == (["a-01", "a-02", "a-03"], [])


@pytest.mark.parametrize("leader_dies_after", [0, 0.5, 5])
@pytest.mark.parametrize("record", ["today's", "release 0.1's"])
def test_a_start_that_is_refused_is_taken_back_by_the_next_leader(leader_dies_after, record):
    cluster = cluster_of(a=4, b=5)
    cluster.nodes["a-03"].refuses = True
    train = started(cluster, Workload("train", 4))
    cluster.run(leader_dies_after)

    for key, gang in cluster.gangs.items() if record != "today's" else ():
        status = msgspec.structs.replace(gang.status, lifecycle=None)
        cluster.gangs[key] = msgspec.structs.replace(gang, status=status)
    cluster.fail_over()
    cluster.run(30)

    assert hosts(train) == ["b-00", "b-01", "b-02", "b-03"]


def test_a_new_leader_knows_which_nodes_refused_a_gang():
    cluster = cluster_of(a=2)
    cluster.nodes["a-01"].refuses = True
    train = started(cluster, Workload("train", 2))
    cluster.run(15)

    cluster.fail_over()
    cluster.run(10)

    assert (reasons(cluster, train).count("Placed"), hosts(train)) == (1, ["", ""])


def test_bound_pods_are_not_evicted_while_kube_scheduler_is_away():
    cluster = cluster_of(a=2, b=2)
    cluster.refusal = lambda release: OUTAGE if release.pod.name.startswith("train-1") else None
    train = started(cluster, Workload("train", 2))

    train.scheduled, cluster.refusal = False, lambda _: None
    cluster.run(HOUR)

    assert (hosts(train), cluster.evicted) == (["a-00", ""], [])


def test_a_gang_whose_scheduler_has_never_bound_a_pod_stops_nobody():
    cluster = cluster_of(a=2)
    victim = started(cluster, Workload("victim", 2), urgent(2, scheduler="defualt-scheduler"))

    cluster.run(HOUR)

    assert reasons(cluster, victim) == ["Placed"]


def test_a_gang_that_was_refused_preempts_again_only_once_those_nodes_change():
    cluster = cluster_of(a=2)
    victim = started(cluster, Workload("victim", 2))
    for node in cluster.nodes.values():
        node.refuses = "urgent"
    newcomer = started(cluster, urgent(2))

    cluster.run(HOUR)
    assert (reasons(cluster, victim).count("Preempted"), victim.is_whole) == (1, True)
    assert "it can't preempt, since its last start" in cluster.status(newcomer).message
    for name in list(cluster.nodes):
        cluster.put_node(Node(name, "a", "spine", gpus=9))
    cluster.run(60)

    assert newcomer.is_whole


def test_a_gang_whose_own_pods_are_ending_waits_for_their_room():
    cluster = cluster_of(grace=25, a=2, b=2)
    newcomer = started(cluster, urgent(2), bystander := Workload("bystander", 2))

    for pod in list(newcomer.pods.values()):
        cluster.delete(pod)
    cluster.run(60)

    assert (hosts(newcomer), reasons(cluster, bystander)) == (["a-00", "a-01"], ["Placed"])


def test_room_that_a_higher_priority_is_leaving_is_waited_for():
    cluster = cluster_of(grace=25, a=2, b=2)
    leaving = started(cluster, Workload("top", 2, priority=500), low := Workload("low", 2))
    leaving.suspended = True
    cluster.update(leaving)

    newcomer = started(cluster, urgent(2))
    cluster.run(60)

    assert (hosts(newcomer), reasons(cluster, low)) == (["a-00", "a-01"], ["Placed"])


def test_room_that_is_kept_for_a_lost_pod_yields_to_a_higher_priority():
    cluster = cluster_of(a=2)
    low = started(cluster, Workload("low", 2, replace_after=600))
    cluster.end(low.pods[1])

    newcomer = started(cluster, urgent(1))

    assert (hosts(newcomer), hosts(low)) == (["a-01"], ["a-00"])


def test_a_victim_whose_suspension_is_denied_is_passed_over_and_hears_nothing():
    cluster = cluster_of(a=2, b=3)
    small = started(cluster, Workload("small", 2), large := Workload("large", 3))
    cluster.refusal = lambda each: (
        "denied" if type(each) is Evict and each.stops[0].event.regarding.name == "small" else None
    )

    newcomer = started(cluster, urgent(2))
    cluster.run(5)

    assert (newcomer.is_whole, reasons(cluster, small)) == (True, ["Placed"])
    assert "Preempted" in reasons(cluster, large)


def test_a_gang_that_is_preempted_keeps_its_place_before_one_that_came_after_it():
    cluster = cluster_of(a=2)
    blocker = started(cluster, Workload("blocker", 2))
    first = started(cluster, Workload("first", 2), second := Workload("second", 2))
    cluster.run(60)
    cluster.finish(blocker)
    cluster.run(60)

    started(cluster, urgent(2, seconds=60))
    cluster.run(120)

    assert (first.is_whole, second.is_whole) == (True, False)


@pytest.mark.parametrize("edit", ["drop the limit", "raise the limit", "roll"])
def test_no_edit_frees_a_borrower_of_its_limit(edit):
    cluster, large, borrower = borrowing(15, 10 * HOUR, kind="StatefulSet")

    borrower.spec["time_limit"] = 9 * HOUR if edit == "raise the limit" else 0
    (cluster.roll if edit == "roll" else cluster.update)(borrower)
    cluster.run(HOUR)

    assert large.whole_at == pytest.approx(HOUR, abs=5)


def test_a_new_revision_that_asks_for_more_does_not_take_kept_room():
    cluster = cluster_of(reserve_after=5, a=4)
    service = Workload("service", 1, kind="Deployment", max_surge=4)
    started(cluster, service, Workload("first", 1, seconds=HOUR), large := Workload("large", 3))
    cluster.run(10)

    service.size = 2
    cluster.roll(service)
    cluster.run(HOUR)

    assert large.whole_at == pytest.approx(HOUR, abs=5)


@pytest.mark.parametrize(
    ("limit", "seconds", "first_limit"),
    [(600, HOUR, 2 * HOUR), (1200, 1260, 1220)],
    ids=["long before its room is needed", "by a minute"],
)
def test_a_borrower_that_overruns_is_left_to_finish(limit, seconds, first_limit):
    cluster, large, borrower = borrowing(limit, seconds, first_limit)

    cluster.run(3 * HOUR)

    assert (reasons(cluster, borrower), borrower.finished, large.is_whole) == (["Placed"], 1, 1)


def test_a_waiting_gang_outlasts_a_restart_of_the_device_plugin():
    cluster = cluster_of(a=2)
    first = started(cluster, Workload("first", 1), train := Workload("train", 2))

    for gpus, seconds in ((0, 5), (8, 120)):
        for name in list(cluster.nodes):
            cluster.put_node(Node(name, "a", "spine", gpus=gpus))
        cluster.run(seconds)
    assert all(pod.gated for pod in train.pods.values())
    cluster.finish(first)
    cluster.run(1)

    assert train.is_whole
