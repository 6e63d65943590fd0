"""Gangs beside unwell nodes, probation and windows. The clock starts in 1970."""

import pytest

from tests.policy_sets import loaded
from tests.scheduler.virtual import cluster_of, hosts, reasons, started
from tests.simulation.model import Workload
from tests.troubled_nodes import DAY, HOUR, PROBATION, came_back, marked, window
from webhook.scheduler.cache.budgets import Budget
from webhook.scheduler.status import Phase

MINUTE = 60


def closing(minutes, leaf="a", **more):
    return window(leaf, minutes * MINUTE, "4m", **more)


def under(cluster, *policies):
    cluster.replica.cache.fleet.follow(loaded(*policies))
    return cluster


def edit(cluster, name, change=marked, *args):
    cluster.replica.see_node(name, change(cluster.nodes[name].manifest(), *args))


def limited(name, pods, minutes, spec=None, **more):
    spec = {"time_limit": minutes * MINUTE, **(spec or {})}
    return Workload(name, pods, seconds=minutes * MINUTE or float("inf"), spec=spec, **more)


def leaves_of(workload):
    return {host[:1] for host in hosts(workload)}


def test_a_gang_waits_for_an_unwell_node_to_recover_and_is_told_why():
    cluster = under(cluster_of(a=3))
    edit(cluster, "a-01")
    train = started(cluster, Workload("train", 3))
    cluster.run(10)

    assert "a health agent's report rules out some nodes" in cluster.status(train).message
    edit(cluster, "a-01", marked, "KernelReady", "True")
    cluster.run(1)
    assert hosts(train) == ["a-00", "a-01", "a-02"]


def test_a_gang_starts_once_most_of_its_pool_is_marked():
    cluster = under(cluster_of(a=3))
    edit(cluster, "a-01")
    train = started(cluster, Workload("train", 3))

    edit(cluster, "a-02")
    cluster.run(1)

    assert all(hosts(train))


def test_a_queued_single_pod_takes_an_unwell_node_last():
    cluster = under(cluster_of(a=2))
    edit(cluster, "a-00")
    one, two = (Workload(name, 1, spec={"single": True, "level": ""}) for name in ("one", "two"))

    started(cluster, one, two)

    assert hosts(one) + hosts(two) == ["a-01", "a-00"]


def test_a_running_gang_is_degraded_while_its_node_is_unwell_and_is_not_stopped():
    cluster = under(cluster_of(a=3, b=3))
    train = started(cluster, Workload("train", 2))

    edit(cluster, hosts(train)[0])
    cluster.run(10 * MINUTE)

    status = cluster.status(train)
    assert (status.phase, cluster.evicted) == (Phase.DEGRADED, [])
    assert "Node a-00 is unwell (KernelReady=False)" in status.message
    edit(cluster, "a-00", marked, "KernelReady", "True")
    cluster.run(5)
    assert cluster.status(train).phase is Phase.RUNNING


@pytest.mark.parametrize(("other", "expected"), [(3, {"b"}), (1, {"a"})])
def test_a_gang_leaves_a_node_on_probation_but_not_for_a_broader_domain(other, expected):
    cluster = under(cluster_of(a=2, b=other), PROBATION)
    cluster.run(DAY)
    edit(cluster, "a-01", came_back, DAY - HOUR)

    train = started(cluster, Workload("train", 2, spec={"widen_to": ""}))

    assert leaves_of(train) == expected


def test_only_work_that_ends_first_starts_and_the_rest_is_told_when_the_window_ends():
    cluster = under(cluster_of(a=4), closing(2, leadTime="3m"))
    long, endless, short = limited("long", 2, 3), limited("endless", 1, 0), limited("short", 2, 1)
    started(cluster, long, endless, short)
    cluster.run(30)

    assert all(hosts(short))
    for each, why in (
        (long, "begins before its time limit would end"),
        (endless, "is too near for work with no time limit"),
    ):
        status = cluster.status(each)
        named = "the MaintenanceWindow firmware (1970-01-01 00:02 until 1970-01-01 00:06 UTC)"
        assert f"{named}, which {why}, rules out" in status.message
        assert status.expected_start.timestamp() == 6 * MINUTE
    cluster.run(6 * MINUTE)
    assert long.whole_at == endless.whole_at == pytest.approx(6 * MINUTE, abs=1)


def test_a_gang_starts_at_once_when_its_window_is_removed():
    cluster = under(cluster_of(a=2), closing(1))
    train = started(cluster, limited("train", 2, 3))

    under(cluster).run(1)

    assert all(hosts(train))


def test_a_gang_whose_limit_fits_between_no_two_windows_is_told_so():
    cluster = under(cluster_of(a=2), window(start=HOUR, repeatEvery="1d"))
    train = started(cluster, limited("train", 2, 21 * 60))
    cluster.run(10)

    assert "repeats too often for its time limit ever to fit" in cluster.status(train).message


def test_a_booking_is_for_its_team_alone_which_takes_it_first():
    booking = window("b", start=1, duration="1d", usableBy={"namespaces": ["vision-*"]})
    cluster = under(cluster_of(a=2, b=4), booking)
    cluster.run(2)
    own = Workload("own", 2, namespace="vision-1")
    first, second = Workload("first", 2), Workload("second", 2)

    started(cluster, own, first, second)

    assert [leaves_of(each) for each in (own, first, second)] == [{"b"}, {"a"}, {""}]


def test_a_running_gang_is_made_whole_until_the_window_opens_and_is_not_stopped_by_it():
    cluster = cluster_of(a=2)
    train = started(cluster, limited("train", 2, 9))
    under(cluster, closing(1))

    cluster.end(train.pods[0])
    cluster.run(2 * MINUTE)
    assert (hosts(train), cluster.evicted) == (["a-00", "a-01"], [])

    cluster.end(train.pods[0])
    cluster.run(60)
    assert hosts(train) == ["", "a-01"]


def test_gkes_label_is_a_window_for_as_long_as_it_is_there():
    def scheduled(manifest):
        manifest["metadata"]["labels"]["cloud.google.com/scheduled-maintenance-time"] = "120"
        return manifest

    cluster = under(cluster_of(a=2))
    edit(cluster, "a-00", scheduled)
    train = started(cluster, limited("train", 2, 3))
    cluster.run(10)

    assert "GKE's maintenance (1970-01-01 00:02" in cluster.status(train).message
    edit(cluster, "a-00", lambda manifest: manifest)
    cluster.run(1)
    assert all(hosts(train))


@pytest.mark.parametrize("spec", [{"start_when_full": True}, {"single": True, "level": ""}])
def test_work_that_does_not_wait_for_room_still_waits_for_a_window(spec):
    cluster = under(cluster_of(a=1), closing(1))
    cluster.replica.cache.has_cluster_autoscaler = True
    train = started(cluster, limited("train", 1, 3, spec))
    cluster.run(MINUTE)

    assert (hosts(train), "Ungated" in reasons(cluster, train)) == ([""], False)
    cluster.run(4 * MINUTE + 1)
    assert hosts(train) == ["a-00"]


def test_a_gang_that_is_left_to_kube_scheduler_is_told_what_kept_it_from_free_nodes():
    cluster = under(cluster_of(a=2))
    edit(cluster, "a-00")
    train = started(cluster, Workload("train", 2, spec={"start_when_full": True}))

    assert "has 1 free; a health agent's report rules out" in dict(cluster.told(train))["Ungated"]


@pytest.mark.parametrize("lasts", [MINUTE, 3 * MINUTE])
def test_under_regroup_a_rank_leaves_a_node_that_stays_unwell(lasts):
    cluster = under(cluster_of(a=3))
    train = started(cluster, Workload("train", 2, spec={"regroup": True}))

    edit(cluster, "a-00")
    cluster.run(lasts)
    edit(cluster, "a-00", marked, "KernelReady", "True")
    cluster.run(3 * MINUTE)

    assert hosts(train) == ["a-00" if lasts == MINUTE else "a-02", "a-01"]


def test_a_window_that_drains_puts_work_back_in_the_queue_but_not_that_of_its_users():
    cluster = cluster_of(a=4)
    own, other = Workload("own", 2, namespace="vision"), Workload("other", 2)
    started(cluster, own, other)
    under(cluster, closing(1, drain=True, usableBy={"namespaces": ["vision"]})).run(50)
    assert cluster.evicted == []

    cluster.run(MINUTE)

    assert ({pod.workload for pod in cluster.evicted}, hosts(other)) == ({other}, ["", ""])
    assert any("by the MaintenanceWindow firmware" in told for _, told in cluster.told(other))
    cluster.run(4 * MINUTE)
    assert (all(hosts(other)), other.failures) == (True, 0)
    assert {gang.spec.workload.kind for gang in cluster.gangs.values()} == {"Job"}


def test_a_new_leader_finishes_a_drain():
    cluster = cluster_of(a=2, b=2)
    train, drain = started(cluster, Workload("train", 2)), closing(1, drain=True)

    def is_stored():
        return any(gang.spec.workload.kind == "Node" for gang in cluster.gangs.values())

    under(cluster, drain).run(2 * MINUTE, until=is_stored)
    assert is_stored()
    cluster.fail_over()
    under(cluster, drain).run(30)

    assert (leaves_of(train), train.failures, is_stored()) == ({"b"}, 0, False)


def test_a_drain_waits_for_a_disruption_budget():
    cluster = cluster_of(a=2, b=2)
    train, cache = started(cluster, Workload("train", 2)), cluster.replica.cache
    cache.budgets = {("default", "all"): Budget((), allowed=1)}

    under(cluster, closing(1, drain=True)).run(2 * MINUTE)
    assert cluster.evicted == []
    cache.budgets = {}
    cluster.run(40)

    assert leaves_of(train) == {"b"}


def test_no_room_is_kept_where_a_window_will_have_closed_once_it_is_free():
    cluster = under(cluster_of(0, a=2, b=2), closing(4))
    started(cluster, limited("on-a", 1, 2), limited("on-b", 2, 3))
    train = started(cluster, limited("train", 2, 3))
    cluster.run(10)

    assert "domain b is kept for it" in cluster.status(train).message
    assert cluster.status(train).expected_start.timestamp() == pytest.approx(3 * MINUTE, abs=1)
    assert leaves_of(started(cluster, limited("filler", 1, 3.5))) == {"a"}
