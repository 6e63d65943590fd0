"""The order of the queue."""

from unittest.mock import create_autospec

import pytest

from tests.scheduler.virtual import HOUR, cluster_of, hosts, started
from tests.simulation.model import Workload
from webhook.scheduler.cycle import Cycle


def two_teams(order, **late_fields):
    """`busy` holds most of the fleet, and has a gang queued before that of `idle`."""
    cluster = cluster_of(order=order, a=4)
    started(cluster, Workload("long", 3, namespace="busy"), brief := Workload("brief", 1))
    early = started(cluster, Workload("early", 1, namespace="busy", **late_fields))
    late = started(cluster, Workload("late", 1, namespace="idle"))
    cluster.run(5)
    return cluster, brief, [early, late]


@pytest.mark.parametrize(
    ("order", "priority", "positions"),
    [("fair", 0, [2, 1]), ("age", 0, [1, 2]), ("fair", 1, [1, 2])],
)
def test_within_a_priority_the_namespace_that_holds_least_goes_first(order, priority, positions):
    cluster, brief, waiting = two_teams(order, priority=priority)
    assert [cluster.status(each).position for each in waiting] == positions

    cluster.finish(brief)
    cluster.run(1)

    assert [hosts(each) for each in waiting] == [["a-03" * (at == 1)] for at in positions]


def test_a_namespace_that_holds_much_is_not_starved():
    cluster, brief, (early, late) = two_teams("fair")
    cluster.finish(late)

    for number in range(30):
        started(cluster, Workload(f"idle-{number}", 1, namespace="idle", seconds=600))
        cluster.finish(brief)
        cluster.run(300)

    assert HOUR <= early.whole_at <= HOUR + 700


def test_a_burst_from_one_namespace_alternates_with_anothers():
    cluster = cluster_of(a=4)
    first = started(cluster, Workload("first", 4))
    waiting = [Workload(f"{team}-{n}", 1, namespace=team) for team in "xy" for n in range(4)]
    started(cluster, *waiting)

    cluster.finish(first)
    cluster.run(1)

    assert [each.name for each in waiting if each.is_whole] == ["x-0", "x-1", "y-0", "y-1"]


def test_a_cycle_looks_at_few_of_many_teams_that_wait_behind_kept_room(monkeypatch):
    cluster = cluster_of(reserve_after=5, a=2)
    started(cluster, Workload("long", 1), Workload("large", 2, namespace="first"))
    cluster.run(6)
    for number in range(100):
        cluster.submit(Workload(f"small-{number}", 1, namespace=f"team-{number}"))
    cluster.run(6)
    spy = create_autospec(Cycle._longest_limit, side_effect=Cycle._longest_limit)
    monkeypatch.setattr(Cycle, "_longest_limit", spy)

    cluster.submit(Workload("another", 1, namespace="late"))
    cluster.run(0.1)

    assert 0 < spy.call_count <= 4
