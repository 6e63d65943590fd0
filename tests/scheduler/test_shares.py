"""Teams own a share, lend it, and get it back."""

import pytest

from tests.builders import LAYER_2
from tests.scheduler.virtual import cluster_of, hosts, reasons, share, shared, started, work
from tests.simulation.teams import check_teams

LONG = 400  # seconds, in which room is first kept
SINGLE = {"single": True, "level": ""}


def several(cluster, team, count, name="", **fields):
    workloads = [work(team, f"{name or team}-{number}", **fields) for number in range(count)]
    started(cluster, *workloads)
    return workloads


def running(workloads):
    return [each.name for each in workloads if each.is_whole]


def stopped(cluster):
    return sorted(pod.workload.name for pod in cluster.evicted if pod.rank == 0)


def usage(cluster):
    return {u.name: (u.owned, u.used, u.borrowed, u.waiting) for u in cluster.scheduler.shares()}


def test_an_owner_gets_one_whole_leaf_back_as_soon_as_its_victims_have_ended():
    cluster = shared(share("a", "50%"), share("b", "50%"), grace=30, x=4, y=4)
    theirs = []
    for number in range(8):  # so that the newest four are in both leaves
        theirs.append(work("b", f"b-{number}", volume="xy"[number % 2]))
        started(cluster, theirs[-1])
        cluster.run(5)
    assert usage(cluster)["b"] == (32, 64, 32, 0)

    gang = started(cluster, work("a", "gang", 4))
    cluster.run(29)
    assert "waits for borrowed work to leave" in cluster.status(gang).message
    cluster.run(2)

    assert {host[0] for host in hosts(gang)} == {"y"}
    assert stopped(cluster) == ["b-1", "b-3", "b-5", "b-7"]
    assert "Reclaimed" in reasons(cluster, theirs[1])
    cluster.run(LONG)
    assert len(stopped(cluster)) == 4
    assert usage(cluster) == {"a": (32, 32, 0, 0), "b": (32, 32, 0, 32), "": (0, 0, 0, 0)}
    assert "its share b uses 32 of the 32 that it owns" in cluster.status(theirs[1]).message
    cluster.finish(gang)
    cluster.run(60)
    assert len(running(theirs)) == 8


@pytest.mark.parametrize("fields", [{"spec": SINGLE}, {"preempts": False}, {"kind": "Deployment"}])
def test_any_work_of_an_owner_reclaims_whatever_the_priorities(fields):
    cluster = shared(share("a", 8), grace=5, x=2)
    theirs = several(cluster, "no-share", 2, priority=1000, preempts=True)

    own = started(cluster, work("a", "own", **fields))
    cluster.run(LONG)

    assert (own.is_whole, len(running(theirs)), len(stopped(cluster))) == (True, 1, 1)


def test_pods_that_were_never_gated_count_and_are_reclaimed_one_by_one():
    cluster = shared(share("a", 16), share("b", 16), x=4)
    started(cluster, work("b", "sweep", 32, gpus=1, gated=False))
    cluster.run(5)
    assert usage(cluster)["b"] == (16, 32, 16, 0)

    own = started(cluster, work("a", "own"))
    cluster.run(60)

    assert (own.is_whole, len(cluster.evicted)) == (True, 8)


def test_no_team_is_taken_below_what_it_owns():
    cluster = shared(share("a", 32), share("b", 24), share("c", 8), x=4, y=4)
    several(cluster, "b", 4, volume="x")
    several(cluster, "c", 1, volume="y")
    several(cluster, "no-share", 3, volume="y")

    gang = started(cluster, work("a", "gang", 4))
    cluster.run(LONG)

    assert (stopped(cluster), gang.is_whole) == ([], False)
    assert "it is within its share a" in cluster.status(gang).message


def test_the_leaf_is_found_in_which_every_team_has_enough_to_give():
    cluster = shared(share("a", 16), share("b", 16), share("c", 8), share("d", 8), x=2, y=2, z=2)
    for team, leaf in ("cy", "dy", "cz", "bz", "bx", "bx"):
        started(cluster, work(team, f"{team}-{leaf}-{len(cluster.workloads)}", volume=leaf))
        cluster.run(10)

    gang = started(cluster, work("a", "gang", 2))
    cluster.run(10)

    assert (hosts(gang), stopped(cluster)) == (["z-00", "z-01"], ["b-z-3", "c-z-2"])


def test_a_gang_that_fits_in_its_share_only_in_part_is_borrowed_whole():
    cluster = shared(share("a", 24), share("b", 8), x=4)
    large = started(cluster, work("b", "large", 4))

    own = started(cluster, work("a", "own"))
    cluster.run(LONG)

    assert (own.is_whole, large.is_whole, stopped(cluster)) == (True, False, ["large"])


def test_a_gang_within_its_share_does_not_pay_for_what_its_team_borrowed_later():
    cluster = shared(share("a", 16), share("b", 16), x=2, y=1, z=1)
    started(cluster, work("b", "gang", 2))
    cluster.run(10)
    several(cluster, "b", 1)

    started(cluster, work("a", "own", 2))
    cluster.run(20)

    assert stopped(cluster) == []


def test_priority_takes_its_own_teams_room_and_no_other_teams():
    cluster = shared(share("a", 8), share("b", 16), x=3)
    several(cluster, "a", 1, priority=50)
    several(cluster, "b", 2)

    first, second = several(cluster, "a", 2, "urgent", priority=100, preempts=True)
    cluster.run(LONG)

    assert (stopped(cluster), first.is_whole, second.is_whole) == (["a-0"], True, False)


def test_an_urgent_gang_takes_its_own_teams_room_together_with_what_others_borrowed():
    cluster = shared(share("a", 16), x=2, y=1)
    several(cluster, "a", 1, "near", volume="x")
    several(cluster, "a", 1, "far", volume="y")
    several(cluster, "no-share", 1)

    urgent = started(cluster, work("a", "urgent", 2, priority=100, preempts=True))
    cluster.run(LONG)

    assert urgent.is_whole
    assert stopped(cluster) == ["far-0", "near-0", "no-share-0"]


def test_two_owners_that_reclaim_at_once_each_start_in_the_room_that_was_cleared_for_them():
    cluster = shared(share("a", 8), share("b", 8), grace=30, x=1, y=1)
    several(cluster, "other", 2)
    first = started(cluster, work("a", "first"))
    cluster.run(10)
    cluster.grace = 1
    second = started(cluster, work("b", "second"))

    cluster.run(5)
    assert running([first, second]) == ["second"]
    cluster.run(20)
    assert running([first, second]) == ["first", "second"]


def test_work_over_a_limit_waits_beside_idle_nodes_and_is_told():
    cluster = shared(share("a", 8, limit=16), grace=10, x=8)
    first, _, third = several(cluster, "a", 3)
    never = started(cluster, work("a", "never", 3))
    cluster.run(LONG)

    assert not third.is_whole
    assert "uses 16 of its limit of 16" in cluster.told(third)[0][1]
    assert cluster.status(never).phase == "Stuck"
    assert not cluster.status(third).reservations

    cluster.delete(first.pods[0])
    cluster.set_suspended(first, True)
    cluster.run(9)
    assert not third.is_whole
    cluster.run(2)
    assert third.is_whole


@pytest.mark.parametrize("spec", [{"start_when_full": True}, SINGLE])
def test_work_that_would_be_left_to_kube_scheduler_keeps_to_the_limit_too(spec):
    cluster = shared(share("a", 8, limit=8), x=4)
    cluster.replica.cache.has_cluster_autoscaler = True

    both = several(cluster, "a", 2, spec=spec)
    cluster.run(LONG)

    assert running(both) == ["a-0"]


def test_a_gang_grows_as_far_as_its_limit():
    cluster = shared(share("a", 8, limit=24), x=8)
    gang = started(cluster, work("a", "gang", 2, kind="Deployment"))

    gang.size = 6
    cluster.update(gang)
    cluster.run(LONG)

    assert len(list(filter(None, hosts(gang)))) == 3


def test_at_its_limit_a_team_makes_way_for_its_own_urgent_work():
    cluster = shared(share("a", 16, limit=16), grace=10, x=8)
    low = several(cluster, "a", 2)

    urgent = started(cluster, work("a", "urgent", priority=100, preempts=True))
    cluster.run(9)
    assert not urgent.is_whole
    cluster.run(LONG)

    assert (urgent.is_whole, len(running(low)), len(stopped(cluster))) == (True, 1, 1)


def test_idle_room_is_lent_by_weight():
    cluster = shared(share("a", 8, weight=3), share("b", 8), x=10)
    blocker = started(cluster, work("a", "blocker", 10, budgets=(0,)))
    b, a = several(cluster, "b", 10, priority=100, preempts=True), several(cluster, "a", 10)

    cluster.finish(blocker)
    cluster.run(10)

    assert (len(running(a)), len(running(b))) == (1 + 6, 1 + 2)


def test_idle_room_goes_to_the_team_that_has_used_least_lately():
    cluster = shared(share("a", 0), share("b", 0), x=1)
    first, second = several(cluster, "a", 2, seconds=LONG)
    [late] = several(cluster, "b", 1)

    cluster.run(LONG + 10)

    assert (first.finished, second.is_whole, late.is_whole) == (True, False, True)


def test_one_persons_sweep_does_not_hold_up_a_colleague():
    cluster = shared(share("a", 16), x=2)
    several(cluster, "a", 20, by="ada", seconds=LONG, spec=SINGLE)
    cluster.run(60)

    colleague = started(cluster, work("a", "colleague", by="bob", spec=SINGLE))
    cluster.run(5)
    assert cluster.status(colleague).position == 1
    cluster.run(LONG)

    assert colleague.is_whole


def test_editing_shares_stops_nothing_until_an_owner_needs_its_room():
    cluster = cluster_of(x=4)
    theirs = several(cluster, "b", 4)

    for shares in ([share("b", 32)], [share("a", 24), share("b", 8, limit=8)]):
        cluster.define(*shares)
        cluster.run(LONG)
        assert len(running(theirs)) == 4
    own = started(cluster, work("a", "own", 2))
    cluster.run(60)
    assert (own.is_whole, len(running(theirs))) == (True, 2)

    cluster.define()
    cluster.finish(own)
    cluster.run(60)
    assert (len(running(theirs)), cluster.scheduler.shares()) == (4, [])


def test_a_gang_that_waits_reclaims_once_its_team_is_given_a_share():
    cluster = cluster_of(x=2)
    several(cluster, "b", 2)
    own = started(cluster, work("a", "own", 2, spec={"level": LAYER_2}))
    cluster.run(60)

    cluster.define(share("a", 16))
    cluster.run(5)

    assert own.is_whole


def test_a_new_leader_finishes_a_reclaim_and_stops_no_more():
    cluster = shared(share("a", 16), share("b", 16), grace=30, x=4)
    several(cluster, "b", 4)
    own = started(cluster, work("a", "own", 2))
    cluster.run(5)

    cluster.fail_over(3)
    cluster.run(LONG)

    assert (own.is_whole, len(stopped(cluster))) == (True, 2)


def test_borrowed_work_that_would_not_come_back_is_left_and_the_rest_of_its_team_goes():
    cluster = shared(share("a", 8), share("default", 8), x=2)
    several(cluster, "default", 1)
    cluster.run(10)
    bare = cluster.intrude(next(name for name in cluster.nodes if not cluster.used[name]))

    own = started(cluster, work("a", "own"))
    cluster.run(60)

    assert (own.is_whole, stopped(cluster), bare.uid in cluster.pods) == (True, ["default-0"], True)


def test_different_hardware_is_counted_apart():
    large = share("a", 8, instanceTypes=["p5*"])
    cluster = shared(large, share("b", "50%"), x=2, y=2)
    for name in ("y-00", "y-01"):
        cluster.nodes[name].instance_type = "p4d.24xlarge"
        cluster.put_node(cluster.nodes[name])
    several(cluster, "a", 2, "old", volume="y")
    several(cluster, "b", 2, volume="x")
    assert usage(cluster) == {"a": (8, 0, 0, 0), "b": (16, 16, 8, 0), "": (0, 16, 16, 0)}

    new = started(cluster, work("a", "new"))
    cluster.run(60)

    assert hosts(new)[0].startswith("x")
    assert [name[0] for name in stopped(cluster)] == ["b"]


def test_random_histories_of_teams():
    reclaimed = 0
    for seed in range(50):
        try:
            reclaimed += check_teams(seed)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}: {error}") from error
    assert reclaimed >= 15


def test_a_stateful_set_that_preempts_its_own_teams_work_keeps_within_its_limit():
    check_teams(276)
