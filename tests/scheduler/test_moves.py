"""Moves, in virtual time. Leaf a has the gang's size, and leaf b has the places."""

from collections import Counter

import pytest

from tests.scheduler.virtual import hosts, in_the_way, movable, reasons
from tests.simulation.histories import check_moves
from tests.simulation.model import Node, Workload
from tests.simulation.results import results
from webhook.scheduler import config

PACKED = {"gated": False}


@pytest.mark.parametrize(("grace", "leader_dies_after"), [(30, 0.01), (30, None), (300, 10)])
@pytest.mark.parametrize(
    "traits",
    [{}, PACKED, {"restarts": True}, {"kind": "StatefulSet"}, {"kind": "Deployment", **PACKED}],
    ids=["gang", "packed", "made again late", "stateful", "replica"],
)
def test_a_victim_has_its_place_whoever_leads_and_however_long_it_takes_to_end(
    traits, leader_dies_after, grace
):
    victim = movable("victim", gpus=8, **traits)
    cluster = in_the_way(victim, grace=grace)
    large = cluster.submit(Workload("large", 2))
    if leader_dies_after:
        cluster.after(leader_dies_after, cluster.fail_over)
    cluster.run(5)
    rival = cluster.submit(Workload("rival", 1))

    cluster.run(grace + 30)

    assert (sorted(hosts(large)), hosts(victim), hosts(rival)) == (["a-00", "a-01"], ["b-00"], [""])
    assert victim.kind != "Job" or not victim.failures
    assert reasons(cluster, victim).count("Moved") == 1
    assert not cluster.scheduler.gangs.evictions


@pytest.mark.parametrize(
    "traits",
    [
        pytest.param({"budgets": (0,)}, id="a budget protects it"),
        pytest.param({"volume": "a"}, id="its volume ties it to its leaf"),
        pytest.param({"size": 2, "gpus": 2, **PACKED}, id="its Job would count a failure"),
    ],
)
def test_nothing_moves_if_one_victim_cannot(traits):
    cluster = in_the_way(movable("willing", gpus=6), movable("tied", **traits), nodes=3, places=2)
    large = cluster.submit(Workload("large", 3))

    cluster.run(60)

    assert not cluster.evicted
    assert not large.is_whole


def test_a_gang_is_not_split_to_be_moved():
    cluster = in_the_way(movable("pair", 2, 8, spec={"widen_to": ""}), nodes=3)
    cluster.put_node(Node("c-00", "c", "spine"))
    cluster.submit(Workload("large", 3))

    cluster.run(60)

    assert not cluster.evicted


def test_a_higher_priority_moves_what_it_could_preempt():
    victim = movable("victim")
    cluster = in_the_way(victim)
    urgent = cluster.submit(Workload("urgent", 2, priority=10, preempts=True))

    cluster.run(60)

    assert urgent.is_whole
    assert "Preempted" not in reasons(cluster, victim)
    assert hosts(victim) == ["b-00"]


def test_a_workload_is_moved_again_only_after_a_pause_under_any_leader(monkeypatch):
    monkeypatch.setattr(config, "MOVE_AGAIN_SECONDS", 300)
    victim = movable("victim", **PACKED)
    cluster = in_the_way(victim)
    cluster.submit(Workload("first", 2))
    cluster.run(60)
    cluster.put_node(Node("b-01", "b", "spine"))
    cluster.put_node(Node("c-00", "c", "spine"))
    cluster.fail_over()
    second = cluster.submit(Workload("second", 2))

    cluster.run(200)
    assert hosts(victim) == ["b-00"]
    cluster.run(100)
    assert (hosts(victim), second.is_whole) == (["c-00"], True)


@pytest.mark.parametrize("change", ["the gang has room", "it is movable no longer"])
def test_a_move_that_has_stopped_nobody_is_called_off_if(change):
    victim = movable("victim")
    cluster = in_the_way(victim)

    def refuse_the_first_write(write):
        if write.verb != "suspend" or write.dry_run:
            return None
        cluster.refused_write = lambda write: None
        if change == "the gang has room":
            cluster.put_node(Node("c-00", "c", "spine"))
            cluster.put_node(Node("c-01", "c", "spine"))
        else:
            victim.annotations.clear()
            cluster.update(victim)
        return "too many requests"

    cluster.refused_write = refuse_the_first_write
    cluster.submit(Workload("large", 2))
    cluster.run(60)

    assert not cluster.evicted
    assert not cluster.scheduler.gangs.evictions


def test_the_invariants_hold_in_random_histories_with_moves():
    assert sum(results(check_moves, range(50)), Counter())["Move"] >= 5


@pytest.mark.parametrize("seed", [141, 541])
def test_a_move_that_meets_an_outage_is_not_tried_again_at_once(seed):
    check_moves(seed)
