"""Each kind's pods, made as its operator makes them, are held and placed as one gang."""

import pytest

from tests.builders import GPU, job, leaves, metadata, node, pod, policy, template
from tests.harness import hurried
from tests.harness.crds import install_crds
from tests.harness.gangs import (
    STRICT,
    await_event,
    await_gang,
    domains,
    events,
    hosts,
    is_gated,
    is_live,
    ours,
    uids,
)
from tests.harness.lws_webhook import lws_webhook
from tests.harness.operators import LWS, Operators
from tests.harness.waiting import wait_for
from tests.workloads.samples import (
    grouped_pod,
    job_set,
    leader_worker_set,
    mpi_job,
    pytorch_job,
    ray_cluster,
    ray_job,
    ray_service,
    replicated_job,
    train_job,
    volcano_job,
)

SWEEP = policy(
    "sweep",
    "WorkloadKind",
    group="example.com",
    kind="Sweep",
    roles=[{"template": "spec.pools.*.pod", "replicas": "spec.pools.*.size"}],
    runLabel="example.com/run",
    rankLabel="example.com/rank",
)
LEADER_FIRST = {"startupPolicy": "LeaderReady"}
WORKERS_FIRST = {"launcherCreationPolicy": "WaitForWorkersReady"}
NOT_VOLCANO = {"schedulerName": "default-scheduler"}


def sweep():
    pools = {"judge": {"size": 1, "pod": template(gpus=0)}, "fit": {"size": 4, "pod": template()}}
    head = {"apiVersion": "example.com/v1", "kind": "Sweep", "metadata": metadata("train", None)}
    return head | {"spec": {"pools": pools}}


def jobs(*replicated, **traits):
    return job_set(spec={"replicatedJobs": list(replicated)}, **traits)


def after(name, status):
    return {"dependsOn": [{"name": name, "status": status}]}


def group(size, leader, worker, **spec):
    templates = {"size": size, "workerTemplate": worker}
    templates |= {"leaderTemplate": leader} if leader else {}
    return leader_worker_set(spec={"leaderWorkerTemplate": templates, **spec})


def mpi_with_working_launcher(settings=None, **spec):
    built = mpi_job(pods=3, settings=settings, spec={"runLauncherAsWorker": True, **spec})
    built["spec"]["mpiReplicaSpecs"]["Launcher"]["template"] = template()
    return built


def task(name, pods, *, gpus=8, after=()):
    needs = {"dependsOn": {"name": list(after)}} if after else {}
    return {"name": name, "replicas": pods, "template": template(gpus=gpus), **needs}


# Each has four pods that fill a node. Then: how many of them exist before any runs, and how many
# CPU-only pods there are before the gang starts, and after.
CASES = {
    "JobSet": (
        jobs(replicated_job("driver", 1, gpus=0), replicated_job("workers", 2, replicas=2)),
        *(4, 1, 1),
    ),
    "JobSet, dependsOn": (
        jobs(replicated_job("first", 1), replicated_job("rest", 3) | after("first", "Ready")),
        *(1, 0, 0),
    ),
    "LeaderWorkerSet": (leader_worker_set(), 4, 0, 0),
    "LeaderWorkerSet, leader first": (leader_worker_set(spec=LEADER_FIRST), 1, 0, 0),
    "LeaderWorkerSet, one template": (group(4, None, template(), **LEADER_FIRST), 1, 0, 0),
    "LeaderWorkerSet, CPU leader": (
        group(5, template(gpus=0), template(), **LEADER_FIRST),
        *(4, 1, 1),
    ),
    "PyTorchJob": (pytorch_job(), 4, 0, 0),
    "MPIJob, launcher last": (mpi_job(spec=WORKERS_FIRST), 4, 0, 1),
    "MPIJob, GPU launcher last": (mpi_with_working_launcher(**WORKERS_FIRST), 3, 0, 0),
    "TrainJob": (train_job(), 4, 0, 0),
    "RayCluster": (ray_cluster(), 4, 1, 1),
    "RayCluster, GPU head": (
        ray_cluster(pods=3, spec={"headGroupSpec": {"template": template()}}),
        *(4, 0, 0),
    ),
    "RayJob": (ray_job(), 4, 1, 2),
    "RayService": (ray_service(), 4, 1, 1),
    "Volcano Job": (volcano_job(spec=NOT_VOLCANO), 4, 0, 0),
    "Volcano Job, dependsOn through a CPU task": (
        volcano_job(
            spec=NOT_VOLCANO
            | {
                "tasks": [
                    task("first", 1),
                    task("relay", 1, gpus=0, after=["first"]),
                    task("rest", 3, after=["relay"]),
                ]
            }
        ),
        *(1, 0, 1),
    ),
    "a custom kind": (sweep(), 4, 1, 1),
}


@pytest.fixture(scope="module")
def serve_options(control_plane):
    install_crds(control_plane, [workload for workload, *_ in CASES.values()])
    return {
        "policies": [SWEEP],
        "extra_resources": ["sweeps.example.com"],
        "program": hurried.command(STUCK_SECONDS=5),
    }


@pytest.fixture(scope="module", autouse=True)
def _lws_labels(control_plane, shared_closeranks):
    with lws_webhook(control_plane):
        yield


@pytest.fixture
def operators(stage):
    return Operators(stage.cluster, stage.namespace)


def crowd(stage):
    """Room for seven pods, but for four in one leaf only once the returned pod has gone."""
    stage.add_nodes([*leaves({"a": 3, "b": 4, "c": 1}), node("cpu", gpus=0, instance_type="m5")])
    blocker = stage.cluster.create(pod("blocker", on="b-00"))
    stage.closeranks.await_free(7 * 8)
    return blocker


def has_gpus(each):
    return GPU in each["spec"]["containers"][0]["resources"].get("limits", {})


def settle(operators, workload, *, gated=0, running=0, helpers=0):
    """Plays the operators until the live pods are just these. Returns (with GPUs, without)."""
    wanted = [(False, "Running")] * helpers + [(True, "Gated")] * gated
    wanted += [(True, "Running")] * running

    def settled():
        pods = list(filter(is_live, operators.reconcile(workload)))
        states = [(has_gpus(p), "Gated" if is_gated(p) else p["status"]["phase"]) for p in pods]
        return sorted(states) == wanted and pods

    pods = wait_for(settled, f"{gated} gated, {running} running and {helpers} CPU-only pods")
    return list(filter(has_gpus, pods)), [each for each in pods if not has_gpus(each)]


@pytest.mark.parametrize("case", CASES)
def test_a_gang_waits_whole_and_starts_in_one_leaf(stage, operators, case):
    sent, first, early_helpers, helpers = CASES[case]
    blocker = crowd(stage)
    workload = stage.create(sent)
    settle(operators, workload, gated=first, helpers=early_helpers)
    await_event(stage.cluster, workload, "Waiting", "needs 4 x p5.48xlarge in one layer-3 domain")
    settle(operators, workload, gated=first, helpers=early_helpers)

    stage.cluster.delete(blocker)
    gang, others = settle(operators, workload, running=4, helpers=helpers)
    assert sorted(hosts(gang)) == ["b-00", "b-01", "b-02", "b-03"]
    await_event(stage.cluster, workload, "Placed")
    assert {each["reason"] for each in events(stage.cluster, workload)} == {"Waiting", "Placed"}
    assert [ours(each) for each in others] == [{}] * helpers

    assert operators.warnings == []
    for key, child in operators.stored.items():
        if child["kind"] != "Pod":
            assert ours(child) == ours(operators.relabel(child)) == ours(operators.sent[key])


def test_bare_pods_wait_whole_and_start_in_one_leaf(stage, operators):
    blocker = crowd(stage)
    members = [stage.create(grouped_pod(member=index)) for index in range(4)]
    assert all(map(is_gated, members))
    wait_for(lambda: any(events(stage.cluster, each, "Waiting") for each in members), "an Event")
    settle(operators, members[0], gated=4)
    stage.cluster.delete(blocker)
    gang, _ = settle(operators, members[0], running=4)
    assert domains(stage.cluster, gang) == {"b"}


def test_a_train_job_that_leaves_its_size_to_the_runtime_has_its_job_set_placed(stage, operators):
    stage.add_nodes(leaves({"a": 2, "b": 2, "c": 1}))
    settings = {"level": "layer-2", "partition-size": 2}
    workload = stage.create(train_job(settings=settings, spec={"trainer": {}}))
    gang, _ = settle(operators, workload, running=4)
    await_event(stage.cluster, operators.stored["JobSet", "train"], "Placed")
    halves = [domains(stage.cluster, half) for half in (gang[:2], gang[2:])]
    assert halves in ([{"a"}, {"b"}], [{"b"}, {"a"}])


def test_each_replica_of_a_leader_worker_set_is_a_gang_of_its_own(stage, operators):
    stage.add_nodes(leaves({"a": 3, "b": 3, "c": 2}))
    workload = stage.create(leader_worker_set(pods=3, spec={"replicas": 3}))
    pods, _ = settle(operators, workload, gated=3, running=6)
    groups = {}
    for each in (each for each in pods if not is_gated(each)):
        groups.setdefault(each["metadata"]["labels"][LWS + "group-index"], []).append(each)
    assert sorted(sorted(domains(stage.cluster, g)) for g in groups.values()) == [["a"], ["b"]]


@pytest.mark.parametrize(
    ("sent", "child"),
    [(jobs(replicated_job("workers", 4)), "Job"), (leader_worker_set(), "StatefulSet")],
    ids=["JobSet", "LeaderWorkerSet"],
)
def test_a_gang_whose_operator_remakes_all_its_pods_keeps_its_leaf(stage, operators, sent, child):
    cluster = stage.cluster
    stage.add_nodes(leaves({"a": 4}))
    workload = stage.create(sent)
    before, _ = settle(operators, workload, running=4)
    rival = cluster.create(job("rival", 4), cluster.create_namespace())
    await_event(cluster, rival, "Waiting")

    operators.restart(child)
    wait_for(lambda: not cluster.list("Pod", stage.namespace), "all its pods to go")
    await_gang(cluster, workload, "Their room is kept")

    after, _ = settle(operators, workload | {"status": {"restarts": 1}}, running=4)
    assert not uids(after) & uids(before)
    assert not events(cluster, rival, "Placed")


def test_a_ray_cluster_with_a_level_and_no_workers_is_one_gang_once_it_scales(stage, operators):
    blocker = crowd(stage)
    workload = stage.create(ray_cluster(pods=0, settings=STRICT))
    settle(operators, workload, helpers=1)

    scale = [{"op": "replace", "path": "/spec/workerGroupSpecs/0/replicas", "value": 4}]
    workload = stage.cluster.patch(workload, scale)

    settle(operators, workload, gated=4, helpers=1)
    stage.cluster.delete(blocker)
    gang, _ = settle(operators, workload, running=4, helpers=1)
    assert domains(stage.cluster, gang) == {"b"}


def test_an_extra_group_that_no_leaf_has_room_for_stalls_a_rollout_and_says_so(stage, operators):
    stage.add_nodes(leaves({"a": 4, "b": 3}))
    surge = {"type": "RollingUpdate", "rollingUpdateConfiguration": {"maxSurge": 1}}
    workload = stage.create(leader_worker_set(spec={"rolloutStrategy": surge}))
    assert any("maxSurge" in warning for warning in stage.cluster.warnings)
    settle(operators, workload, running=4)

    operators.surge(workload)

    settle(operators, workload, running=4, gated=4)
    assert "The rollout can't go on" in await_event(stage.cluster, workload, "Stuck")


def test_roles_of_different_shapes_are_released_together(stage, operators):
    blocker = crowd(stage)
    # Either role would fit by itself.
    workload = stage.create(jobs(replicated_job("prefill", 2), replicated_job("decode", 4, gpus=4)))
    settle(operators, workload, gated=6)
    await_event(stage.cluster, workload, "Waiting", "in one layer-3 domain")
    settle(operators, workload, gated=6)
    stage.cluster.delete(blocker)
    gang, _ = settle(operators, workload, running=6)
    assert domains(stage.cluster, gang) == {"b"}


def test_a_launcher_that_works_is_rank_0_of_the_first_partition(stage, operators):
    stage.add_nodes(leaves({"a": 2, "b": 2}))
    workload = stage.create(mpi_with_working_launcher({"level": "layer-2", "partition-size": 2}))
    gang, _ = settle(operators, workload, running=4)  # by name: the launcher, then the workers
    assert [len(domains(stage.cluster, half)) for half in (gang[:2], gang[2:])] == [1, 1]


def test_a_job_that_follows_a_finished_one_needs_no_room_for_it(stage, operators):
    stage.add_nodes(leaves({"a": 4}))
    tune = replicated_job("tune", 1) | after("warm", "Complete")
    score = replicated_job("score", 2, gpus=4) | after("tune", "Ready")
    workload = stage.create(jobs(replicated_job("warm", 2), tune, score))
    first, _ = settle(operators, workload, running=2)
    stage.cluster.kubelet.finish(first)
    stage.closeranks.await_free(4 * 8)
    for host in hosts(first):
        stage.cluster.create(pod(f"blocker-{host}", on=host))
    done = {"name": "warm", "succeeded": 1, "ready": 0, "active": 0, "failed": 0, "suspended": 0}
    status = {"status": {"replicatedJobsStatus": [done]}}
    stage.cluster.patch(workload, status, subresource="status")
    settle(operators, workload, running=3)


def test_a_volcano_job_is_left_to_volcano_unless_it_names_another_scheduler(stage, operators):
    stage.add_nodes(leaves({"a": 4}))
    workload = stage.create(volcano_job())
    operators.reconcile(workload)
    assert workload["spec"]["networkTopology"] == {"mode": "hard", "highestTierAllowed": 1}
    assert [ours(each["spec"]) for each in operators.stored.values()] == [{}] * 4
