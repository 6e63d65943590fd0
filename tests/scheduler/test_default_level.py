"""A level that only the packaged default chose is not waited for for ever. Any other is."""

import pytest

from tests.scheduler.virtual import ASKED_OR_NOT, BY_DEFAULT, HOUR, cluster_of, hosts, started
from tests.simulation.model import Node, Workload
from webhook.backends.kueue_queues import preemptor_of
from webhook.workloads.workload import Role


def half_taken(*, restarts):
    cluster = cluster_of(a=2, b=2)
    for node in ("a-00", "b-00"):
        cluster.intrude(node, 1, restarts=restarts)
    return cluster


@ASKED_OR_NOT
def test_behind_pods_that_never_end_it_takes_the_narrowest_level_with_room(spec):
    cluster = half_taken(restarts=True)
    train = started(cluster, Workload("train", 2, spec=spec))

    cluster.run(40)

    assert hosts(train) == (["a-01", "b-01"] if spec else ["", ""])
    reason, message = cluster.told(train)[-1]
    assert not spec or (reason == "Widened" and "a broader level, since" in message)


def test_behind_work_that_will_end_it_waits_until_a_service_moves_in():
    cluster = half_taken(restarts=False)
    train = started(cluster, Workload("train", 2, spec=BY_DEFAULT))
    cluster.run(HOUR / 2)
    assert hosts(train) == ["", ""]

    for node in ("a-00", "b-00"):
        cluster.intrude(node, 1, restarts=True)
    cluster.run(70)

    assert hosts(train) == ["a-01", "b-01"]


def test_a_cordon_is_waited_out_only_for_as_long_as_a_drain_takes():
    cluster = cluster_of(a=2, b=1)
    cluster.put_node(Node("a-00", "a", "spine", cordoned=True))
    train = started(cluster, Workload("train", 2, spec=BY_DEFAULT))

    cluster.run(HOUR)

    assert 900 <= train.whole_at <= 1000


@ASKED_OR_NOT
def test_it_widens_when_half_its_deadline_has_gone(spec, monkeypatch):
    def with_a_deadline(workload):
        built = manifest(workload)
        built["spec"]["activeDeadlineSeconds"] = 600
        return built

    manifest = Workload.manifest
    monkeypatch.setattr(Workload, "manifest", with_a_deadline)
    cluster = half_taken(restarts=False)
    train = started(cluster, Workload("train", 2, spec=spec))

    cluster.run(590)

    assert train.whole_at == (300 if spec else None)


@ASKED_OR_NOT
@pytest.mark.parametrize("change", ["lost", "added"])
def test_a_rank_with_no_room_beside_the_others_goes_further_after_a_minute(spec, change):
    cluster = cluster_of(a=2, b=3)
    train = started(cluster, Workload("train", 2, spec=spec))
    if change == "lost":
        cluster.delete_node("a-01")
    else:
        train.size = 3
        cluster.update(train)

    cluster.run(55)
    assert hosts(train)[-1] == ""
    cluster.run(10)

    assert hosts(train)[-1] == ("b-00" if spec else "")


@ASKED_OR_NOT
def test_behind_a_service_that_fills_the_fleet_it_is_shown_to_the_autoscaler(spec):
    cluster = half_taken(restarts=True)
    cluster.intrude("a-01", 1, restarts=True)
    cluster.replica.cache.has_cluster_autoscaler = True
    train = started(cluster, Workload("train", 2, spec=spec))

    cluster.run(40)

    assert [pod.gated for pod in train.pods.values()] == [not spec] * 2
    assert not spec or "only an autoscaler can help" in dict(cluster.told(train))["Ungated"]


def test_the_room_that_kueue_has_preempted_for_it_is_used_wherever_it_is():
    uid = "1f1c675a-711f-4a13-a3bd-da3d50e6f893"
    message = f"Preempted to accommodate a workload (UID: 1, JobUID: {uid}) due to reclamation"
    condition = {"type": "Preempted", "status": "True", "message": message}
    cluster = half_taken(restarts=False)
    train = started(cluster, Workload(uid, 2, spec=BY_DEFAULT))

    preemptor = preemptor_of({"status": {"conditions": [condition]}})
    cluster.replica.cache.change_kueue_preemptor(None, preemptor)
    cluster.run(1)

    assert hosts(train) == ["a-01", "b-01"]
    assert preemptor_of({"status": {"conditions": [condition | {"status": "False"}]}}) is None


@ASKED_OR_NOT
@pytest.mark.parametrize("is_busy", [False, True])
def test_a_gang_starts_where_it_could_grow_as_far_as_it_says(spec, is_busy, monkeypatch):
    monkeypatch.setattr(Role, "largest_count", 4)
    cluster = cluster_of(a=2, b=4)
    for number in range(4 * is_busy):
        cluster.intrude(f"b-0{number}")

    ray = started(cluster, Workload("ray", 1, spec=spec))

    assert hosts(ray) == (["b-00"] if not is_busy else ["a-00"] if spec else [""])


@pytest.mark.parametrize("scheduler", ["default-scheduler", "yunikorn"])
def test_a_replacement_is_tied_to_its_domain_where_no_nomination_is_heeded(scheduler):
    cluster = cluster_of(a=2, b=3)
    train = started(cluster, Workload("train", 2, spec=BY_DEFAULT))
    cluster.run(5)
    train.scheduler = scheduler  # only now, since no other scheduler is played

    cluster.end(train.pods[1])
    cluster.run(5)

    assert bool(train.pods[1].assignment.required) == (scheduler == "yunikorn")


def test_a_pod_that_could_not_be_taken_back_is_not_tied_to_the_defaults_domain():
    cluster = cluster_of(a=2, b=3)
    train = started(cluster, Workload("train", 2, spec=BY_DEFAULT))
    cluster.run(5)
    cluster.nodes["a-01"].refuses = True

    cluster.end(train.pods[1])
    cluster.run(5)

    assert hosts(train) == ["a-00", "b-00"]
