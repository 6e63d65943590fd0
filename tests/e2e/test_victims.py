"""Preemption stops as little as will do, for a gain that happens, and loses no work for good."""

import time

import pytest

from tests.builders import deployment, job, leaves, priority_class
from tests.harness import wait_for
from tests.harness.gangs import (
    NO_RETRY,
    STRICT,
    await_event,
    await_gang,
    await_running,
    events,
    has_not_failed,
    hosts,
    is_gated,
    pods_of,
    uids,
)
from tests.harness.programs import KUBERNETES_VERSION
from tests.harness.refusing import refusing

# For something that must not happen. On a busy machine the tests prove less, but still pass.
WHILE_SECONDS = 1.5


@pytest.fixture
def stage(stage):
    stage.cluster.create(priority_class("urgent", 100))
    return stage


def running(stage, workload):
    stored = stage.cluster.create(workload, workload["metadata"].get("namespace", stage.namespace))
    return stored, await_running(stage.cluster, stored)


def urgent(pods, **traits):
    return job("urgent", pods, priorityClassName="urgent", **traits)


def budget(stage, name, selector, **spec):
    head = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name}}
    stored = stage.create(head | {"spec": {"selector": {"matchLabels": selector}, **spec}})
    wait_for(lambda: stage.cluster.get(stored)["status"]["expectedPods"], "the budget's status")


def surviving(cluster, workload, before):
    return uids(before) & uids(pods_of(cluster, workload))


def conditions(cluster, workload):
    found = cluster.get(workload)["status"].get("conditions", [])
    return {each["type"] for each in found if each["status"] == "True"}


def test_a_tenant_who_writes_our_annotation_stops_nobody_and_resumes_nothing(stage):
    cluster, claimed = stage.cluster, {"requeued": "true"}
    elsewhere = cluster.create_namespace(enabled=False)
    stage.add_nodes(leaves({"a": 6}))
    suspended = job("suspended", 1, settings=claimed, spec={"suspend": True})
    suspended = cluster.create(suspended, elsewhere)

    for namespace in (elsewhere, stage.namespace):
        cluster.create(deployment("serve", 2, gpus=1, settings=claimed), namespace)

    running(stage, job("train", 2))
    assert cluster.get(suspended)["spec"]["suspend"]


def test_our_own_suspension_is_ended_though_the_namespace_is_not_enabled(stage):
    """It may have been enabled then, and the second release suspended Jobs anywhere."""
    cluster = stage.cluster
    elsewhere = cluster.create_namespace(enabled=False)
    stage.add_nodes(leaves({"a": 1}))
    ours = job("ours", 1, settings={"requeued": "true"}, spec={"suspend": True})
    ours = cluster.create(ours, elsewhere, fieldManager="closeranks")

    wait_for(lambda: not cluster.get(ours)["spec"]["suspend"], "the Job to be resumed")


def test_a_work_queue_that_has_begun_to_finish_loses_only_the_worker_in_the_way(stage):
    cluster = stage.cluster
    stage.add_nodes(leaves({"a": 4}))
    open_ended = {"completions": None, "completionMode": "NonIndexed"}
    workers, (done, *working) = running(stage, job("workers", 4, spec=open_ended))
    cluster.kubelet.finish([done])
    wait_for(lambda: cluster.get(workers)["status"].get("succeeded"), "a worker to succeed")

    running(stage, urgent(2))

    assert len(surviving(cluster, workers, working)) == 2
    assert "Complete" not in conditions(cluster, workers)


def test_a_sweep_loses_only_the_runs_whose_accelerators_are_needed(stage):
    stage.add_nodes(leaves({"a": 2}))
    sweep, before = running(stage, job("sweep", 16, gpus=1, spec=NO_RETRY))

    running(stage, urgent(2, gpus=2))

    wait_for(lambda: len(pods_of(stage.cluster, sweep)) == 16, "its runs to be made again")
    assert len(surviving(stage.cluster, sweep, before)) == 12
    assert has_not_failed(stage.cluster, sweep)


def test_pending_pods_do_not_start_in_the_room_that_a_victim_frees(stage):
    cluster = stage.cluster
    stage.add_nodes(leaves({"a": 2}))
    _, (first, _) = running(stage, job("victim", 2))
    backlog = [stage.create(job(f"pending-{n}", 1)) for n in range(4)]
    pending = [wait_for(lambda j=each: pods_of(cluster, j), "its pod")[0] for each in backlog]

    with cluster.kubelet.paused():
        newcomer = stage.create(urgent(2))
        wait_for(lambda: "deletionTimestamp" in cluster.get(first)["metadata"], "the preemption")
        # One node comes free well before the other.
        cluster.kubelet.finish([first], "Failed")
        cluster.delete(first, gracePeriodSeconds=0)
        time.sleep(WHILE_SECONDS)
        assert hosts(map(cluster.get, pending)) == [""] * 4

    await_running(cluster, newcomer)
    assert hosts(map(cluster.get, pending)) == [""] * 4


def test_a_gang_that_names_a_scheduler_which_does_not_run_stops_nobody(stage):
    cluster = stage.cluster
    stage.add_nodes(leaves({"a": 2}))
    victim, before = running(stage, job("victim", 2))

    typo = stage.create(urgent(2, schedulerName="defualt-scheduler"))

    await_gang(cluster, typo)
    time.sleep(WHILE_SECONDS)
    assert surviving(cluster, victim, before) == uids(before)


def test_a_victim_that_cannot_be_suspended_is_passed_over_and_not_told_that_it_was_taken(stage):
    cluster = stage.cluster
    stage.add_nodes(leaves({"a": 5}))
    other, _ = running(stage, job("larger", 3))
    frozen, before = running(stage, job("frozen", 2))

    with refusing(cluster, "UPDATE", "jobs", "request.name == 'frozen'"):
        running(stage, urgent(2))

    await_event(cluster, other, "Preempted")
    assert surviving(cluster, frozen, before) == uids(before)
    assert not events(cluster, frozen, "Preempted")


def test_a_gang_that_needs_the_room_of_a_victim_that_cannot_be_suspended_still_starts(stage):
    cluster = stage.cluster
    stage.add_nodes(leaves({"a": 4}))
    for name in ("other", "frozen"):
        running(stage, job(name, 2))

    with refusing(cluster, "UPDATE", "jobs", "request.name == 'frozen'"):
        newcomer, _ = running(stage, urgent(4))

    assert not [each for each in events(cluster, newcomer) if "run time" in each["message"]]


def test_a_victim_with_a_pod_under_two_budgets_is_not_stopped_for_nothing(stage):
    """The API server refuses to evict such a pod, whatever the budgets allow."""
    stage.add_nodes(leaves({"a": 2}))
    _, (_, twice) = running(stage, deployment("serve", 2, settings=STRICT))
    stage.cluster.patch(twice, {"metadata": {"labels": {"canary": "true"}}})
    budget(stage, "all", {"app": "serve"}, maxUnavailable=2)
    budget(stage, "canary", {"canary": "true"}, maxUnavailable=2)

    running(stage, urgent(2))


@pytest.mark.parametrize("settings", [STRICT, None], ids=["a gang", "independent pods"])
def test_a_budget_does_not_hold_off_a_higher_priority(stage, settings):
    stage.add_nodes(leaves({"a": 2}))
    running(stage, deployment("serve", 2, settings=settings))
    budget(stage, "careful", {"app": "serve"}, maxUnavailable=1)

    running(stage, urgent(2))


def test_unready_pods_that_their_budget_lets_go_are_taken_before_those_that_one_protects(stage):
    cluster = stage.cluster
    stage.add_nodes(leaves({"a": 2, "b": 2}))
    broken, unready = running(stage, deployment("broken", 2, settings=STRICT))
    healthy, before = running(stage, deployment("healthy", 2, settings=STRICT))
    for pod in unready:
        failing = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
        cluster.patch(pod, failing, kind="strategic", subresource="status")
    for name in ("broken", "healthy"):
        budget(stage, name, {"app": name}, minAvailable=2, unhealthyPodEvictionPolicy="AlwaysAllow")

    running(stage, urgent(2))

    await_event(cluster, broken, "Preempted")
    assert surviving(cluster, healthy, before) == uids(before)


def test_a_job_of_one_pod_is_resumed_at_once_so_that_no_rollback_leaves_it_suspended(stage):
    cluster = stage.cluster
    stage.add_nodes(leaves({"a": 1}))
    small, [pod] = running(stage, job("small", 1, spec=NO_RETRY))

    with cluster.kubelet.paused():
        newcomer = stage.create(urgent(2, gpus=4))
        wait_for(lambda: "deletionTimestamp" in cluster.get(pod)["metadata"], "the preemption")
        wait_for(lambda: not cluster.get(small)["spec"]["suspend"], "the Job to be resumed")
        assert all(map(is_gated, pods_of(cluster, newcomer)))

    cluster.kubelet.finish(await_running(cluster, newcomer))
    await_running(cluster, small)
    assert has_not_failed(cluster, small)


def test_a_job_that_its_owner_suspends_while_it_is_preempted_stays_suspended(stage):
    cluster = stage.cluster
    stage.add_nodes(leaves({"a": 2}))
    victim = stage.apply(job("victim", 2))
    await_running(cluster, victim)

    # closeranks resumes a Job once its pods are going, so this keeps the suspension open.
    with refusing(cluster, "DELETE", "pods", "!request.dryRun"):
        newcomer = stage.create(urgent(2))
        wait_for(lambda: cluster.get(victim)["spec"]["suspend"], "the preemption")
        stage.apply(job("victim", 2, spec={"suspend": True}))

    await_running(cluster, newcomer)
    time.sleep(WHILE_SECONDS)
    assert cluster.get(victim)["spec"]["suspend"]


def test_jobs_in_a_namespace_that_is_not_enabled_are_left_to_kube_scheduler(stage):
    cluster = stage.cluster
    elsewhere = cluster.create_namespace(enabled=False)
    stage.add_nodes(leaves({"a": 2}))
    others = [running(stage, job(name, 1, namespace=elsewhere))[0] for name in "ab"]

    running(stage, urgent(2))

    assert [cluster.get(each)["metadata"]["generation"] for each in others] == [1, 1]


@pytest.mark.skipif(KUBERNETES_VERSION != "1.33.4", reason="needs KUBERNETES_VERSION=1.33.4")
@pytest.mark.parametrize("pods", [1, 2])
def test_a_preempted_job_keeps_a_true_status_where_kubernetes_cannot_resume_one(stage, pods):
    """There, the API server refuses a resumed Job's new start time, and all its status with that.

    The Job then counts its deadline from its first start.
    """
    cluster = stage.cluster
    stage.add_nodes(leaves({"a": pods}))
    victim, _ = running(stage, job("victim", pods, spec={"activeDeadlineSeconds": 3600}))
    time.sleep(1)  # start times are in whole seconds
    _, taken = running(stage, urgent(2, gpus=4 * pods))
    cluster.kubelet.finish(taken)

    await_running(cluster, victim)

    wait_for(lambda: cluster.get(victim)["status"]["ready"] == pods, "the Job's status to follow")
    assert "Suspended" not in conditions(cluster, victim)
