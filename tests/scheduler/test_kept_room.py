"""Room that is kept for a gang's turn: who may borrow it, and when it is given back."""

import random

import pytest

from tests.builders import LAYER_2, LAYER_3
from tests.scheduler.virtual import HOUR, cluster_of, hosts, reasons, started
from tests.simulation.model import Workload


def limited(name, size, limit, seconds=None, **fields):
    return Workload(name, size, seconds=seconds or limit, spec={"time_limit": limit}, **fields)


def draining():
    """Three nodes, all kept for `large`, of which one is busy until an hour has passed."""
    cluster = cluster_of(reserve_after=5, a=3)
    started(cluster, limited("first", 1, HOUR), large := Workload("large", 3))
    cluster.run(10)
    return cluster, large


def test_work_that_ends_before_the_room_is_needed_borrows_it():
    cluster, large = draining()

    started(
        cluster,
        endless := Workload("no-limit", 1),
        slow := limited("slow", 1, 2 * HOUR),
        brief := limited("brief", 2, 600),
    )

    assert (hosts(endless), hosts(slow), hosts(brief)) == ([""], [""], ["a-01", "a-02"])
    assert "it borrows kept room" in cluster.told(brief)[-1][1]
    cluster.run(HOUR)
    assert large.whole_at == HOUR


def test_work_that_overruns_in_borrowed_room_is_put_back_and_borrows_no_more():
    cluster, large = draining()
    liar = started(cluster, limited("liar", 2, 600, seconds=10 * HOUR))

    cluster.run(590)
    assert hosts(liar) == ["a-01", "a-02"]
    cluster.run(HOUR)

    assert "overrun its time limit" in dict(cluster.told(liar))["Requeued"]
    assert (reasons(cluster, liar).count("Placed"), liar.failures) == (1, 0)
    assert (large.whole_at, hosts(liar)) == (HOUR, ["", ""])


def test_a_new_leader_holds_work_to_its_promise_too():
    cluster, large = draining()
    liar = started(cluster, limited("liar", 2, 600, seconds=10 * HOUR))
    cluster.run(60)

    cluster.fail_over()
    cluster.run(HOUR)

    assert (large.whole_at, hosts(liar)) == (HOUR, ["", ""])


def test_a_limit_does_nothing_to_work_that_borrowed_no_room():
    cluster = cluster_of(reserve_after=5, a=2)
    late = started(cluster, limited("late", 2, 60, seconds=HOUR), rival := Workload("rival", 2))

    cluster.run(2 * HOUR)

    assert (reasons(cluster, late), rival.whole_at) == (["Placed"], HOUR)


def test_work_that_overruns_runs_on_once_nobody_waits_for_its_room():
    cluster, large = draining()
    liar = started(cluster, limited("liar", 2, 600, seconds=10 * HOUR))

    cluster.finish(large)
    cluster.run(HOUR / 2)

    assert reasons(cluster, liar) == ["Placed"]


def test_no_room_is_kept_behind_a_pod_that_may_never_end():
    cluster = cluster_of(a=3)
    cluster.intrude("a-00", 1, restarts=True)
    large = started(cluster, Workload("large", 3))
    cluster.run(600)

    small = started(cluster, Workload("small", 2))

    assert hosts(small) == ["a-01", "a-02"]
    assert "it would wait behind 1 pod on a-00, which may never end" in (
        cluster.status(large).message
    )


def test_room_that_has_stopped_draining_is_given_back():
    cluster = cluster_of(a=3)
    cluster.intrude("a-00", 1)
    large = started(cluster, Workload("large", 3))
    cluster.run(600)
    small = started(cluster, Workload("small", 2))

    cluster.run(HOUR / 2)
    assert hosts(small) == ["", ""]
    cluster.run(HOUR)

    assert hosts(small) == ["a-01", "a-02"]
    assert "would stand idle too long behind" in cluster.status(large).message


def test_no_room_is_kept_behind_a_pod_that_has_run_for_long():
    cluster = cluster_of(a=3)
    cluster.intrude("a-00", 1)
    cluster.run(5 * HOUR)
    started(cluster, Workload("large", 3))
    cluster.run(600)

    assert hosts(started(cluster, Workload("small", 2))) == ["a-01", "a-02"]


def test_room_that_comes_free_all_at_once_is_kept_however_long_that_takes():
    cluster = cluster_of(a=3)
    started(cluster, Workload("first", 3))
    cluster.run(5 * HOUR)
    large = started(cluster, Workload("large", 3))
    cluster.run(600)

    assert "is kept for it" in cluster.status(large).message


def test_the_room_is_kept_whose_pods_are_likely_to_end_first():
    cluster = cluster_of(a=2, b=2)
    cluster.intrude("a-00", 1)
    cluster.run(5 * HOUR)
    cluster.intrude("b-00", 4)
    large = started(cluster, Workload("large", 2))
    cluster.run(600)

    assert cluster.status(large).reservations[0].hosts == ("b-00", "b-01")


def test_gangs_that_wait_for_other_nodes_leave_a_gang_its_kept_room():
    cluster = cluster_of(a=4, b=2)
    started(cluster, *(Workload(f"on-{n}", 2, volume=leaf) for n, leaf in enumerate("aab")))
    waiting = [Workload(f"for-{n}", 2, volume=leaf) for n, leaf in enumerate("aab")]
    started(cluster, *waiting)
    cluster.run(600)

    assert all(cluster.status(each).reservations for each in waiting)


def test_a_gang_that_is_joining_is_not_starved_by_small_gangs():
    cluster = cluster_of(a=2, b=2)
    spec = {"level": LAYER_2, "partition_size": 2, "partition_level": LAYER_3, "min_partitions": 1}
    started(cluster, Workload("small", 1, seconds=100))
    train = started(cluster, Workload("train", 4, spec=spec))
    assert sum(map(bool, hosts(train))) == 2

    for number in range(40):
        cluster.submit(Workload(f"small-{number}", 1, seconds=100))
        cluster.run(45)

    assert train.whole_at < 500


def test_a_start_is_expected_when_the_limits_in_its_way_end():
    cluster = cluster_of(a=2)
    second, third = limited("second", 2, 600), Workload("third", 2)
    started(cluster, limited("first", 2, HOUR), second, third, fourth := Workload("fourth", 2))

    cluster.run(10)

    expected = [cluster.status(each).expected_start for each in (second, third, fourth)]
    assert [each and each.timestamp() for each in expected] == [HOUR, HOUR + 600, None]
    assert cluster.status(fourth).message.endswith("what is in its way has no time limit.")
    assert "time limit" not in cluster.status(third).message


def test_an_expected_start_counts_the_room_that_is_about_to_be_kept():
    cluster = cluster_of(a=2)
    large, small = limited("large", 2, HOUR), limited("small", 1, 5 * HOUR)
    started(cluster, limited("one", 1, HOUR), limited("two", 1, 2 * HOUR), large, small)

    for seconds in (10, 600):  # before room is kept, and after
        cluster.run(seconds)
        expected = [cluster.status(each).expected_start.timestamp() for each in (large, small)]
        assert expected == [2 * HOUR, 3 * HOUR]


@pytest.mark.parametrize("seed", range(6))
def test_a_queue_whose_work_runs_to_its_limits_starts_as_it_was_first_told(seed):
    chance, cluster = random.Random(seed), cluster_of(a=4, b=4, order="age")
    started(cluster, *(limited(f"old-{n}", 1, chance.randint(6, 30) * 60) for n in range(8)))
    queue = [
        limited(f"new-{n}", chance.randint(1, 4), chance.randint(6, 30) * 60) for n in range(6)
    ]
    started(cluster, *queue)
    cluster.run(10)
    told = [cluster.status(each).expected_start.timestamp() for each in queue]

    cluster.run(3 * HOUR)

    assert [each.whole_at for each in queue] == pytest.approx(told, abs=30)


def test_an_expected_start_moves_up_when_work_ends_early():
    cluster = cluster_of(a=2)
    first = started(cluster, limited("first", 2, HOUR), limited("second", 2, 600))
    third = started(cluster, Workload("third", 2))
    cluster.run(100)

    cluster.finish(first)
    cluster.run(10)

    assert cluster.status(third).expected_start.timestamp() == 700


def test_an_expected_start_is_withdrawn_when_work_outlives_its_limit():
    cluster = cluster_of(a=2)
    started(cluster, limited("late", 2, 600, seconds=HOUR), train := Workload("train", 2))
    cluster.run(10)
    assert cluster.status(train).expected_start

    cluster.run(700)

    assert cluster.status(train).expected_start is None


def test_a_queue_in_which_nothing_happens_wakes_the_scheduler_seldom():
    cluster, _ = draining()
    cluster.run(60)
    wakings = 0
    end = cluster.now + 600
    while cluster.now < end:
        cluster.run(cluster.scheduler.next_step_at - cluster.now)
        wakings += 1
    assert wakings < 150
