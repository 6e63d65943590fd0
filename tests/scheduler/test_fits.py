"""What `fits` answers is what then happens to such a Job."""

import re
from dataclasses import replace

import pytest

from tests.builders import LAYER_2, policy
from tests.scheduler.virtual import (
    HOUR,
    cluster_of,
    in_the_way,
    movable,
    share,
    shared,
    started,
    work,
)
from tests.simulation.cluster import Cluster, fleet_of
from tests.simulation.model import Workload
from tests.troubled_nodes import window
from webhook.controllers.fit_answers import answer
from webhook.controllers.probes import Probes
from webhook.errors import InputError
from webhook.scheduler.what_if.query import Spec
from webhook.views import fits


def ask(cluster, namespace="default", **fields):
    cache, asked = cluster.replica.cache, Spec(**fields)
    context = replace(
        cluster.replica.context, fleet=cache.fleet, quotas=cache.quotas, clock=lambda: cluster.now
    )
    context.has_rival, context.kept_hosts = (
        cache.has_rival,
        cluster.scheduler.gangs.ledger.kept_hosts,
    )
    probes = Probes(asked, namespace, context, cache.fleet)
    steps = answer(asked, probes, cluster.scheduler, lambda: cluster.now)
    try:
        while True:
            next(steps)
            cluster.run(0)  # the scheduler's steps come in between
    except StopIteration as end:
        return end.value


def about(cluster, gpus, namespace="default", **fields):
    [found] = ask(cluster, namespace, gpus=gpus, **fields).sizes
    return found


def limited(name, size, seconds, **fields):
    return Workload(name, size, seconds=seconds, spec={"time_limit": seconds}, **fields)


@pytest.fixture
def draining():
    """Two of four nodes are free, and kept for a gang that needs all four after 20 minutes."""
    cluster = cluster_of(a=4)
    started(cluster, limited("secret-1", 2, 1200), limited("secret-2", 4, 60))
    cluster.run(400)
    return cluster


def test_free_nodes_in_two_leaves_are_no_room_for_a_gang_that_one_leaf_could_hold():
    cluster = cluster_of(a=4, b=4)
    started(cluster, limited("x", 3, 600), limited("y", 3, 1200))

    status = ask(cluster, gpus=16)

    [found] = status.sizes
    assert (found.starts_now, found.reason, status.largest_now) == (False, "NoRoom", 8)
    real = started(cluster, Workload("real", 2))
    cluster.run(700)
    assert found.expected_start.timestamp() == pytest.approx(real.whole_at, abs=5)


def test_a_gang_gives_up_the_default_level_behind_work_that_never_ends():
    cluster = cluster_of(a=2, b=2)
    for node in ("a-00", "b-00"):
        cluster.intrude(node, 1, restarts=True)
    cluster.run(1)

    found = about(cluster, 16)

    assert not found.starts_now
    assert found.expected_start.timestamp() == pytest.approx(cluster.now + 30, abs=2)
    assert about(cluster, 16, level="bottom").expected_start is None
    assert about(cluster, 16, level=LAYER_2).starts_now


def test_it_waits_behind_the_queue_and_leaves_kept_room_alone(draining):
    found = about(draining, 16)

    assert (found.starts_now, found.reason, found.position) == (False, "KeptRoom", 2)
    assert "secret" not in repr(ask(draining))
    real = started(draining, Workload("real", 2))
    draining.run(900)
    assert found.expected_start.timestamp() == pytest.approx(real.whole_at, abs=5)


@pytest.mark.parametrize(("more", "starts"), [(0, True), (61, False)])
def test_the_longest_limit_is_the_one_that_backfills(draining, more, starts):
    limit = about(draining, 16).longest_limit_seconds + more

    assert about(draining, 16, time_limit_seconds=limit).starts_now == starts
    assert started(draining, limited("real", 2, limit)).is_whole == starts


def test_a_single_pod_may_only_borrow_kept_room(draining):
    assert about(draining, 1).reason == "KeptRoom"
    assert about(draining, 1, time_limit_seconds=600).reason == "Backfill"


def test_asking_leaves_no_trace(draining):
    gangs, writes, events = draining.scheduler.gangs, draining.gang_writes, len(draining.events)
    before = set(gangs.queue.gangs), set(gangs.states), gangs.ledger.version

    ask(draining)
    draining.run(5)

    assert (set(gangs.queue.gangs), set(gangs.states), gangs.ledger.version) == before
    assert (draining.gang_writes, len(draining.events)) == (writes, events)


def test_with_no_size_it_lists_sizes_and_the_largest_that_starts():
    cluster = cluster_of(a=4, b=4)
    started(cluster, limited("x", 4, HOUR), limited("y", 1, 2 * HOUR, gpus=4))

    status = ask(cluster)

    starts = {each.gpus: each.starts_now for each in status.sizes}
    assert starts == dict.fromkeys((1, 2, 4, 8, 16, 24), True) | {32: False, 64: False}
    assert status.largest_now == 24
    assert re.match(
        r"64 +8 pods of 8 +by 02:0\d UTC \(in 2h\) ", fits.all_sizes(status, cluster.now)[-1]
    )


def test_an_owner_gets_borrowed_room_back_and_a_borrower_keeps_to_its_limit():
    cluster = shared(share("a", 16), share("b", 16, limit=32), x=4)
    started(cluster, *(work("b", f"b-{n}") for n in range(4)))
    usage = cluster.scheduler.shares()

    reasons = [about(cluster, *each).reason for each in ((16, "a"), (24, "a"), (8, "b"))]

    assert reasons == ["Reclaim", "NoRoom", "ShareLimit"]
    assert (cluster.scheduler.shares(), cluster.evicted) == (usage, [])
    real = started(cluster, work("a", "real", 2))
    cluster.run(5)
    assert real.is_whole


def test_a_higher_priority_preempts_unless_its_class_forbids_that():
    cluster = cluster_of(a=2)
    started(cluster, Workload("low", 2))

    assert about(cluster, 16, priority=9).reason == "Preemption"
    assert about(cluster, 16, priority=9, preemption_policy="Never").reason == "NoRoom"
    assert not cluster.evicted


def test_a_single_pod_of_a_higher_priority_is_left_to_preempt():
    cluster = cluster_of(a=1)
    started(cluster, Workload("low", 1, gated=False))

    assert [about(cluster, 1, priority=n).reason for n in (0, 9)] == ["NoRoom", "Preemption"]


@pytest.mark.parametrize(("traits", "reason"), [({}, "Move"), ({"budgets": (0,)}, "NoRoom")])
def test_it_starts_if_work_can_be_moved_out_of_its_way(traits, reason):
    cluster = in_the_way(movable("victim", **traits), grace=0)
    cluster.run(1)

    found = about(cluster, 16)

    assert (found.reason, cluster.evicted) == (reason, [])
    real = started(cluster, Workload("real", 2))
    cluster.run(10)
    assert real.is_whole == found.starts_now


@pytest.mark.parametrize("gpus", [8, 16])
@pytest.mark.parametrize(("more", "starts"), [(0, True), (61, False)])
def test_it_starts_before_a_window_if_it_ends_first_and_else_after_it(gpus, more, starts):
    cluster, booked = cluster_of(a=2), window(start=300, duration="2m", name="secret")
    cluster.define(booked)
    cluster.run(30)
    limit = about(cluster, gpus).longest_limit_seconds + more

    found = about(cluster, gpus, time_limit_seconds=limit)

    assert (found.starts_now, "secret" in repr(found)) == (starts, False)
    real = started(cluster, limited("real", gpus // 8, limit))
    cluster.run(420)
    assert found.expected_start.timestamp() == pytest.approx(real.whole_at, abs=5)


def test_a_quota_that_is_partly_used_holds_it_back():
    cluster = Cluster(fleet_of({"spine": {"a": 8}}), quotas={"default": 32})
    started(cluster, Workload("own", 2))
    cluster.run(5)

    status = ask(cluster, gpus=24)

    assert (status.sizes[0].reason, status.largest_now) == ("Quota", 16)
    assert "has 16 of its 32" in status.sizes[0].message


def test_the_namespaces_policy_gives_the_level_and_the_limit():
    cluster = cluster_of(a=2, b=2)
    started(cluster, *(limited(f, 1, HOUR, volume=f) for f in "ab"))
    cluster.define(
        policy(
            priority=1,
            match={"namespaces": ["wide"]},
            colocate={"level": LAYER_2},
            gang={"maxRuntime": "2h"},
        )
    )

    wide, usual = about(cluster, 16, "wide"), about(cluster, 16)

    assert (wide.starts_now, wide.longest_limit_seconds) == (True, 2 * HOUR)
    assert not usual.starts_now


def test_what_can_never_start_says_so():
    cluster = cluster_of(a=2)

    assert about(cluster, 24).reason in ("NeverFits", "Denied")
    assert about(cluster, 16, level="no such level").reason == "Denied"
    with pytest.raises(InputError, match=r"There are: p5\.48xlarge"):
        about(cluster, 8, instance_type="typo")
    with pytest.raises(InputError, match="the most is 4096"):
        about(cluster, 1_000_000)
