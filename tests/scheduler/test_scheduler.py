"""What the scheduler does over minutes and hours, in virtual time."""

from itertools import pairwise

import pytest

from tests.admission.site import pod_term
from tests.builders import GPU, LAYER_2, LAYER_3
from tests.scheduler.virtual import HOUR, cluster_of, hosts, reasons, started
from tests.simulation.cluster import OUTAGE, Cluster, fleet_of
from tests.simulation.model import Node, Pod, Workload
from webhook import keys
from webhook.scheduler import cycle
from webhook.scheduler.operations import Evict, Fault, Release

IN_PAIRS = {"level": LAYER_2, "partition_size": 2, "partition_level": LAYER_3}


def test_a_lost_pods_room_is_kept_through_a_jobs_longest_back_off():
    cluster = cluster_of(a=2)
    train = started(cluster, Workload("train", 2, replace_after=600), rival := Workload("rival", 1))

    cluster.end(train.pods[1])
    cluster.run(601)

    assert (hosts(train), hosts(rival)) == (["a-00", "a-01"], [""])


def test_room_for_a_replacement_that_never_comes_is_given_up():
    cluster = cluster_of(a=2)
    train = Workload("train", 2, replace_after=HOUR)
    started(cluster, train, rival := Workload("rival", 1))

    cluster.end(train.pods[1])
    cluster.run(700)

    assert hosts(rival) == ["a-01"]


def test_a_waiting_gang_that_loses_a_pod_does_not_start_without_it():
    cluster = cluster_of(a=3)
    first = started(cluster, Workload("first", 3), train := Workload("train", 3, replace_after=300))

    cluster.end(train.pods[0])
    cluster.finish(first)
    cluster.run(299)
    assert hosts(train) == ["", ""]
    cluster.run(2)

    assert hosts(train) == ["a-00", "a-01", "a-02"]


def test_room_for_pods_that_come_in_stages_is_kept_but_not_for_ever():
    cluster = cluster_of(a=3)
    stalled = started(cluster, Workload("stalled", 3, kind="StatefulSet", quota=1))
    rival = started(cluster, Workload("rival", 2))

    cluster.run(290)
    assert (hosts(stalled), hosts(rival)) == (["a-00"], ["", ""])
    cluster.run(20)

    assert hosts(rival) == ["a-01", "a-02"]


def test_pods_that_a_quota_held_back_join_later():
    cluster = cluster_of(a=2, b=4)
    train = started(cluster, Workload("train", 4, quota=2))
    cluster.run(20)
    assert hosts(train) == ["b-00", "b-01"]

    train.quota = None
    cluster.update(train)
    cluster.run(1)

    assert hosts(train) == ["b-00", "b-01", "b-02", "b-03"]
    assert reasons(cluster, train) == ["Waiting", "Placed", "Incomplete", "Placed"]


def test_an_unchanged_wait_is_repeated_only_before_its_event_expires():
    cluster = cluster_of(reserve_after=10 * HOUR, a=2)
    started(cluster, Workload("first", 2), train := Workload("train", 2))

    cluster.run(3 * HOUR)

    times = [at for at, event in cluster.events if event.regarding.name == train.name]
    assert len(times) == 4
    assert all(HOUR * 0.8 < later - earlier < HOUR for earlier, later in pairwise(times))


def test_a_wait_whose_numbers_keep_changing_is_told_less_and_less_often():
    cluster = cluster_of(reserve_after=10 * HOUR, a=200)
    others = [cluster.intrude(name) for name in cluster.nodes]
    train = started(cluster, Workload("train", 200))

    for other in others[1:]:
        cluster.end(other)
        cluster.run(10)

    assert 4 <= len(cluster.told(train)) <= 8


def test_a_reservation_leaves_a_domain_that_never_drains():
    cluster = cluster_of(reserve_after=5, a=3, b=3)
    cluster.intrude("a-00")
    slow = [cluster.intrude(name) for name in ("b-00", "b-01")]
    large = started(cluster, Workload("large", 3))
    cluster.run(60)
    assert "domain a is kept for it" in cluster.told(large)[-1][1]

    cluster.run(HOUR)
    for pod in slow:
        cluster.end(pod)
    young = cluster.intrude("b-00")
    small = started(cluster, Workload("small", 2))
    cluster.end(young)
    cluster.run(1)

    assert (hosts(small), hosts(large)) == (["a-01", "a-02"], ["b-00", "b-01", "b-02"])


def test_a_gang_that_no_leaf_could_hold_gets_the_next_level_at_release():
    cluster = cluster_of(a=2, b=2)

    large = started(cluster, Workload("large", 3))

    assert hosts(large) == ["a-00", "a-01", "b-00"]
    assert cluster.told(large) == [("Widened", "Released 3 pods into layer-2 domain spine.")]


def test_a_gang_is_not_widened_for_a_node_that_is_gone_for_a_moment():
    cluster = cluster_of(a=3, b=2)
    first = started(cluster, Workload("first", 3), large := Workload("large", 3))

    cluster.finish(first)
    cluster.delete_node("a-02")
    cluster.run(50)
    cluster.put_node(Node("a-02", "a", "spine"))
    cluster.run(5)

    assert hosts(large) == ["a-00", "a-01", "a-02"]


def test_a_gang_whose_required_affinity_no_domain_could_meet_says_so_and_keeps_no_room():
    cluster = cluster_of(reserve_after=1, a=2, b=2)
    large = started(
        cluster, Workload("large", 3, affinity=[pod_term(LAYER_3, **{keys.GANG: "large"})])
    )
    cluster.run(HOUR / 2)
    small = started(cluster, Workload("small", 2))

    [(reason, message)] = cluster.told(large)
    assert (reason, hosts(small)) == ("Stuck", ["a-00", "a-01"])
    assert message.startswith("No domain could hold the gang even if empty: it needs 3 x p5")
    cluster.put_node(Node("b-02", "b", "spine"))
    cluster.run(3)
    assert hosts(large) == ["b-00", "b-01", "b-02"]


def test_a_gang_that_needs_an_autoscaler_is_shown_to_it():
    cluster = cluster_of(a=2)
    large = started(cluster, Workload("large", 3))

    cluster.run(50)
    assert all(pod.gated for pod in large.pods.values())
    cluster.run(50)

    assert not any(pod.gated or pod.assignment for pod in large.pods.values())
    assert "only an autoscaler can help" in dict(cluster.told(large))["Ungated"]


def test_a_release_that_fails_is_reported_and_tried_again_with_its_room_kept():
    cluster = cluster_of(a=2)
    cluster.refusal = lambda operation: OUTAGE if cluster.now < 100 else None
    train = started(cluster, Workload("train", 2), rival := Workload("rival", 2))

    cluster.run(140)

    assert dict(cluster.told(train))["Stuck"].endswith(f"can't be released: {OUTAGE}")
    assert (hosts(train), hosts(rival)) == (["a-00", "a-01"], ["", ""])


def test_a_stale_index_holds_gangs_and_says_so():
    cluster = cluster_of(a=2)
    cluster.replica.cache.fleet.stale = True
    train = started(cluster, Workload("train", 2))
    cluster.run(HOUR / 2)
    assert [message for _, message in cluster.told(train)] == [
        "The gang can't start yet: closeranks can't see the cluster's current state."
    ]

    cluster.replica.cache.fleet.stale = False
    cluster.run(1)

    assert hosts(train) == ["a-00", "a-01"]


def test_a_fault_with_one_gang_holds_up_neither_it_nor_the_next(monkeypatch):
    allocate = cycle.allocate

    def broken_for_one(session, gang, room):
        return 1 / 0 if gang.key.label == "broken" else allocate(session, gang, room)

    monkeypatch.setattr(cycle, "allocate", broken_for_one)
    cluster = cluster_of(a=4)
    cluster.submit(Workload("broken", 2))
    cluster.submit(Workload("next", 2))
    operations = []
    cluster.on_step = operations.extend
    with pytest.raises(ZeroDivisionError):
        cluster.run(0.1)
    cluster.run(0.1)

    releases = [operation for operation in operations if isinstance(operation, Release)]
    assert [type(a.error) for a in operations if isinstance(a, Fault)] == [ZeroDivisionError]
    pinned = [(release.pod.gang.label, bool(release.assignment)) for release in releases]
    assert pinned == [("broken", False)] * 2 + [("next", True)] * 2


def test_a_fault_in_counting_one_gangs_room_does_not_stop_the_queue(monkeypatch):
    cluster = cluster_of(a=4)
    room = cluster.replica.cache.fleet.ceiling
    monkeypatch.setattr(
        cluster.replica.cache.fleet, "ceiling", lambda s: 1 / 0 if s.accelerators == 1 else room(s)
    )
    cluster.submit(Workload("broken", 2, gpus=1))
    cluster.submit(Workload("next", 2))
    operations = []
    cluster.on_step = operations.extend

    with pytest.raises(ZeroDivisionError):
        cluster.run(0.1)

    pinned = [(a.pod.gang.label, bool(a.assignment)) for a in operations if isinstance(a, Release)]
    assert pinned == [("broken", False)] * 2 + [("next", True)] * 2


def test_a_new_leader_finishes_a_half_released_partition_first():
    cluster = cluster_of(a=3, b=3)
    cluster.refusal = lambda operation: None if operation.pod.name.startswith("train-2") else OUTAGE
    train = started(cluster, Workload("train", 4, spec=IN_PAIRS))
    assert hosts(train) == ["", "", "b-00", ""]

    cluster.refusal = lambda operation: None
    cluster.fail_over()
    cluster.run(1)

    assert hosts(train) == ["a-00", "a-01", "b-00", "b-01"]
    assert cluster.told(train)[-1] == ("Placed", "3 pods joined it in layer-2 domain spine.")


def test_a_gang_is_regrouped_at_most_once_in_five_minutes():
    cluster = cluster_of(a=2, b=2, c=2)
    train = started(cluster, Workload("train", 2, spec={"regroup": True}))

    for _ in range(2):
        cluster.delete_node(train.pods[0].node)
        cluster.run(60)

    assert (hosts(train), len(cluster.evicted)) == (["", "b-01"], 1)
    assert "it is moved at most once in 5m" in cluster.told(train)[-1][1]
    cluster.run(300)
    assert hosts(train) == ["c-00", "c-01"]


def test_gangs_that_fail_together_are_regrouped_one_after_another():
    cluster = cluster_of(**dict.fromkeys("abcdef", 2))
    gangs = [Workload(f"train-{n}", 2, spec={"regroup": True}) for n in range(3)]
    started(cluster, *gangs)

    for gang in gangs:
        cluster.delete_node(gang.pods[0].node)
    cluster.run(60)

    times = [at for at, event in cluster.events if event.reason == "Regrouping"]
    assert [round(later - earlier) for earlier, later in pairwise(times)] == [5, 5]
    assert sorted(hosts(gang)[0] for gang in gangs) == ["d-00", "e-00", "f-00"]


def test_a_refused_eviction_keeps_no_room_and_is_tried_again():
    cluster = cluster_of(a=2, b=2)
    train = started(cluster, Workload("train", 2, spec={"regroup": True}))
    cluster.refusal = lambda operation: (
        "a budget is in the way" if type(operation) is Evict else None
    )
    cluster.delete_node("a-00")
    cluster.run(50)
    assert cluster.told(train)[-1][1].endswith("It can't be regrouped: a budget is in the way.")
    brief = started(cluster, Workload("brief", 2, seconds=5))
    assert hosts(brief) == ["b-00", "b-01"]

    cluster.refusal = lambda operation: None
    cluster.run(60)

    assert hosts(train) == ["b-00", "b-01"]


def test_a_waiting_gang_that_loses_two_pods_waits_for_both():
    cluster = cluster_of(a=3)
    first = started(cluster, Workload("first", 3), train := Workload("train", 3))

    train.quota = 2  # each index has a back-off of its own
    cluster.end(train.pods[1])
    cluster.end(train.pods[2])
    cluster.finish(first)
    cluster.run(80)
    assert hosts(train) == ["", ""]
    train.quota = None
    cluster.update(train)
    cluster.run(1)

    assert hosts(train) == ["a-00", "a-01", "a-02"]


@pytest.mark.parametrize("kind", ["Job", "StatefulSet"])
def test_no_pod_goes_ahead_of_an_eviction_that_may_yet_be_refused(kind):
    cluster = Cluster(fleet_of({"spine": {"a": 2, "b": 2, "c": 2}}), lag=0.2)
    spec = {**IN_PAIRS, "regroup": True}
    train = started(cluster, Workload("train", 4, kind=kind, spec=spec))
    cluster.run(5)
    cluster.refusal = lambda operation: (
        "a budget is in the way" if type(operation) is Evict else None
    )

    cluster.delete_node("a-00")
    cluster.run(200)
    assert hosts(train) == ["", "a-01", "b-00", "b-01"]
    cluster.refusal = lambda operation: None
    cluster.run(100)

    assert hosts(train) == ["c-00", "c-01", "b-00", "b-01"]


def test_a_regrouped_gang_starts_whole_in_the_room_that_was_kept_for_it():
    cluster = Cluster(fleet_of({"spine": {"a": 2, "b": 2}}), lag=0.2)
    spec = {"regroup": True, "widen_to": LAYER_2, "widen_after": HOUR}
    train = started(cluster, Workload("train", 2, replace_after=10, spec=spec))
    cluster.run(5)
    other = cluster.intrude("b-00")
    cluster.delete_node("a-00")
    cluster.run(60)

    cluster.end(other)
    cluster.run(40, until=lambda: bool(cluster.evicted))
    cluster.run(2)
    started(cluster, Workload("rival", 1))
    cluster.run(60)

    assert hosts(train) == ["b-00", "b-01"]
    assert cluster.told(train)[-1][1].startswith("Released 2 pods into layer-3 domain b")


@pytest.mark.parametrize(
    ("has_gang_object", "ending"),
    [(True, "Restart it to have it moved."), (False, "no pod of it is known to have been lost.")],
)
def test_a_new_leader_does_not_evict_a_gang_that_was_only_scaled_up(has_gang_object, ending):
    cluster = cluster_of(a=2, b=3)
    train = started(cluster, Workload("train", 2, spec={"regroup": True}))
    cluster.run(60)
    train.size = 3
    cluster.update(train)
    cluster.run(60)

    if not has_gang_object:
        cluster.gangs.clear()
    cluster.fail_over()
    cluster.run(60)

    assert hosts(train) == ["a-00", "a-01", ""]
    assert cluster.told(train)[-1][1].endswith(ending)


def test_a_new_leader_regroups_a_gang_that_has_a_gap_in_its_ranks():
    cluster = cluster_of(a=2, b=2)
    train = started(cluster, Workload("train", 2, spec={"regroup": True}))
    cluster.delete_node("a-00")
    cluster.run(2)

    cluster.fail_over()
    cluster.run(60)

    assert hosts(train) == ["b-00", "b-01"]


def test_a_gang_whose_last_rank_is_lost_is_regrouped():
    cluster = cluster_of(a=2, b=2)
    train = started(cluster, Workload("train", 2, spec={"regroup": True}))

    cluster.delete_node("a-01")
    cluster.run(60)

    assert hosts(train) == ["b-00", "b-01"]


def test_a_gang_is_not_evicted_for_a_stage_that_came_too_late():
    cluster = cluster_of(a=2, b=2)
    train = started(
        cluster, Workload("train", 2, kind="StatefulSet", quota=1, spec={"regroup": True})
    )
    cluster.run(400)
    cluster.intrude("a-01")

    train.quota = None
    cluster.update(train)
    cluster.run(60)

    assert hosts(train) == ["a-00", ""]


@pytest.mark.parametrize("reserve_after", [1, HOUR])
@pytest.mark.parametrize(("answer", "seconds"), [("denied", 1), (OUTAGE, 400)])
def test_a_gang_whose_releases_are_always_refused_lets_others_have_its_room(
    reserve_after, answer, seconds
):
    cluster = cluster_of(reserve_after, a=2)
    cluster.refusal = lambda operation: answer if operation.pod.gang.label == "train" else None
    train = started(cluster, Workload("train", 2), rival := Workload("rival", 2))

    cluster.run(seconds)
    assert hosts(rival) == ["a-00", "a-01"]
    cluster.refusal = lambda operation: None
    cluster.finish(rival)
    cluster.run(30)

    assert hosts(train) == ["a-00", "a-01"]


def spoil_at_release(cluster, node):
    """Changes a host after it is promised, and before the scheduler sees the pod."""

    def spoil(_release):
        cluster.put_node(node)
        cluster.refusal = lambda operation: None

    cluster.refusal = spoil


def test_a_pod_keeps_no_room_on_a_host_that_could_never_hold_it():
    cluster = cluster_of(a=2)
    spoil_at_release(cluster, Node("a-01", "a", "spine", gpus=7))
    train = started(cluster, Workload("train", 2), small := Workload("small", 2, gpus=2))

    cluster.run(60)
    assert (hosts(train), hosts(small)) == (["a-00", ""], ["a-01", "a-01"])
    cluster.delete_node("a-01")
    cluster.finish(small)
    cluster.run(1)
    cluster.put_node(Node("a-02", "a", "spine"))
    cluster.run(1)

    assert hosts(train) == ["a-00", "a-02"]


def test_a_replacement_whose_host_is_tainted_comes_first_for_the_next_room():
    cluster = cluster_of(a=3)
    other = cluster.intrude("a-02")
    train = started(cluster, Workload("train", 2), rival := Workload("rival", 1))
    spoil_at_release(cluster, Node("a-01", "a", "spine", tainted=True))
    cluster.end(train.pods[1])
    cluster.run(600)

    cluster.end(other)
    cluster.run(1)

    assert "has lost its host" in cluster.told(train)[-1][1]
    assert (hosts(train), rival.pods[0].gated) == (["a-00", "a-02"], True)


def test_room_that_is_kept_for_a_gang_further_back_counts_as_free():
    cluster = cluster_of(reserve_after=60, a=3)
    cluster.intrude("a-00")
    started(cluster, Workload("old", 3))
    cluster.run(100)

    urgent = started(cluster, Workload("urgent", 3, priority=10), late := Workload("late", 2))
    cluster.run(5)

    assert cluster.told(urgent)[-1][1].endswith("the emptiest has 2 free.")
    assert cluster.told(late)[-1][1].endswith(
        "the emptiest has 0 free; some room is kept for a gang that is ahead of it."
    )


def test_one_absent_pod_is_spoken_of_in_the_singular():
    cluster = cluster_of(a=3)
    train = started(cluster, Workload("train", 3, quota=2))

    cluster.run(20)

    assert "1 of its 3 pods, which was never" in dict(cluster.told(train))["Incomplete"]


def test_a_gang_with_too_many_pods_is_not_said_to_wait_for_the_rest():
    cluster = cluster_of(a=3)
    started(cluster, Workload("first", 3), train := Workload("train", 2))
    cluster.run(40)

    train.size = 3
    cluster.reconcile(train)  # the pod is seen before the workload's new size
    cluster.run(0.5)

    assert not [message for _, message in cluster.told(train) if "3 of its 2" in message]


def test_a_request_too_large_to_count_holds_up_no_other_gang(monkeypatch):
    manifest = Pod.manifest

    def with_huge_containers(pod):
        built = manifest(pod)
        if pod.workload.name == "huge":
            built["spec"]["containers"] = [{"resources": {"limits": {GPU: "8E"}}}] * 2000
        return built

    monkeypatch.setattr(Pod, "manifest", with_huge_containers)
    cluster = cluster_of(a=2)
    started(cluster, Workload("huge", 2, gpus=9), train := Workload("train", 2))

    assert hosts(train) == ["a-00", "a-01"]


def test_an_eviction_that_never_lands_does_not_hold_the_gang_for_ever(monkeypatch):
    cluster = cluster_of(a=2, b=2)
    train = started(cluster, Workload("train", 2, spec={"regroup": True}))
    cluster.delete_node("a-00")
    monkeypatch.setattr(cluster, "end", lambda pod: None)
    cluster.run(20)
    assert cluster.evicted

    cluster.put_node(Node("a-00", "a", "spine"))
    cluster.run(720)

    assert hosts(train) == ["a-00", "a-01"]


@pytest.mark.parametrize(
    ("affinity", "expected"),
    [
        ([pod_term(LAYER_3)], ["", ""]),
        ([pod_term(LAYER_2), pod_term(LAYER_3, **{keys.GANG: "second"})], ["b-00", "b-01"]),
    ],
)
def test_a_gang_is_tied_only_to_pods_that_match_all_of_its_affinity(affinity, expected):
    cluster = cluster_of(a=2, b=2)

    started(cluster, Workload("first", 2), second := Workload("second", 2, affinity=affinity))

    assert hosts(second) == expected
