"""Holds, a place at the top, and requeueing on request."""

import pytest

from tests.builders import policy
from tests.scheduler.virtual import HOUR, cluster_of, hosts, reasons, started
from tests.simulation.histories import check_history_with_holds
from tests.simulation.model import Workload
from webhook.scheduler.gang.info import GangInfo


def gated(workload):
    return bool(workload.pods) and all(pod.gated for pod in workload.pods.values())


@pytest.fixture
def queue():
    """A full fleet, and three gangs that wait."""
    cluster = cluster_of(a=2)
    gangs = [Workload(name, 2, seconds=100) for name in ("running", "first", "second", "third")]
    started(cluster, *gangs)
    return cluster, *gangs


def test_a_held_gang_is_passed_and_then_has_its_place_again_under_any_leader(queue):
    cluster, _, first, second, third = queue
    hold = cluster.control(first, "Hold", reason="bad data")
    cluster.run(50)
    cluster.fail_over()
    cluster.run(100)
    assert (gated(first), gated(second)) == (True, False)
    assert cluster.status(first).message.startswith(
        "Put on hold by the administrator sam: bad data."
    )

    cluster.lift(hold)
    cluster.run(100)

    assert (gated(first), gated(third)) == (False, True)


@pytest.mark.parametrize("traits", [{}, {"size": 9}, {"spec": {"start_when_full": True}}])
def test_nothing_lets_a_held_gang_out_and_it_takes_no_room_from_others(traits):
    cluster = cluster_of(a=2)
    low = started(cluster, Workload("low", 2, seconds=3 * HOUR))
    held = Workload("held", **{"size": 2, "priority": 9, **traits})
    cluster.control(held, "Hold")
    cluster.submit(held)

    cluster.run(4 * HOUR)

    assert gated(held)
    assert low.finished
    assert "Preempted" not in reasons(cluster, low)
    assert not cluster.status(held).reservations


@pytest.mark.parametrize("administrator", [True, False])
def test_only_an_administrators_top_counts(queue, administrator):
    cluster, _, first, _, third = queue
    cluster.control(third, "Top", administrator=administrator)

    cluster.run(150)

    assert (gated(first), gated(third)) == (administrator, not administrator)


def test_a_held_owner_reclaims_nothing_and_top_passes_another_teams_borrower():
    cluster = cluster_of(a=2)
    cluster.define(policy("owners", "Share", match={"namespaces": ["owners"]}, accelerators=16))
    names = "running", "older", "urgent", "owners"
    running, older, urgent, owner = (Workload(n, 2, seconds=100, namespace=n) for n in names)
    cluster.control(owner, "Hold")
    started(cluster, running, older, urgent, owner)
    cluster.control(urgent, "Top")

    cluster.run(150)

    assert not cluster.evicted
    assert [gated(each) for each in (older, urgent, owner)] == [True, False, True]


@pytest.mark.parametrize("kind", ["Job", "StatefulSet"])
def test_a_gang_that_is_held_and_requeued_gives_up_its_room_until_it_is_resumed(kind):
    cluster, other = cluster_of(a=2), Workload("other", 2, seconds=100)
    gang = started(cluster, Workload("gang", 2, kind=kind, seconds=HOUR), other)
    cluster.run(60)
    hold = cluster.control(gang, "Hold")
    cluster.run(1)

    assert cluster.requeue(gang, reason="slow") is None
    cluster.run(300)

    assert other.finished
    assert gated(gang)
    assert ("Requeued", "Put back in the queue by the administrator sam: slow.") in cluster.told(
        gang
    )
    cluster.lift(hold)
    cluster.run(10)
    assert all(hosts(gang))


@pytest.mark.parametrize("kind", ["Job", "StatefulSet"])
@pytest.mark.parametrize("grace", [0, 30])
def test_no_work_that_is_behind_a_requeued_gang_takes_its_room(kind, grace):
    cluster, behind = cluster_of(a=2, grace=grace), Workload("behind", 1, seconds=HOUR)
    gang = started(cluster, Workload("gang", 2, kind=kind, seconds=HOUR), behind)
    cluster.run(60)
    old = {pod.uid for pod in gang.pods.values()}

    assert cluster.requeue(gang) is None
    cluster.run(1)
    cluster.fail_over()
    cluster.run(90)

    assert old.isdisjoint(cluster.pods)
    assert (gang.is_whole, gated(behind)) == (True, True)


@pytest.mark.parametrize("seed", range(40))
def test_the_invariants_hold_in_random_histories_with_holds(seed):
    check_history_with_holds(seed)


def test_a_scheduler_that_ignores_holds_is_caught(monkeypatch):
    monkeypatch.setattr(GangInfo, "hold", None)

    with pytest.raises(AssertionError, match="is released while on hold"):
        list(map(check_history_with_holds, range(40)))
