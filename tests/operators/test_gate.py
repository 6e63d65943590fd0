"""The real operators, with the closeranks gate."""

import pytest

from tests.builders import INSTANCE_TYPE, LAYER_4, leaves
from tests.harness import wait_for
from tests.harness.gangs import await_event, create_all, events, is_gated, uids
from tests.harness.projects import documents
from tests.operators.life import NO_LEAF, OPERATORS, real_cluster
from tests.operators.workloads import KINDS, TOLERANT, pytorch_job, train_job
from tests.workloads.samples import runtime, runtime_patch

SHIPPED_RUNTIMES = (
    *(f"{name}-distributed" for name in ("torch", "deepspeed", "mlx", "jax", "xgboost")),
    "torch-distributed-with-cache",
    *(f"torchtune-{model}" for model in ("llama3.2-1b", "llama3.2-3b", "qwen2.5-1.5b")),
)


@pytest.fixture(scope="module")
def site():
    with real_cluster(OPERATORS) as running:
        yield running


@pytest.mark.parametrize("kind", KINDS)
def test_the_life_of(life, kind):
    life.waits_and_starts(KINDS[kind](), NO_LEAF)
    life.stays_as_it_is()
    life.heals_before_a_rival()
    life.is_suspended_and_resumed()
    life.scales()


@pytest.mark.parametrize("name", SHIPPED_RUNTIMES)
def test_every_runtime_that_trainer_ships_starts_whole_in_one_leaf(life, name):
    shipped = {each["metadata"]["name"] for each in documents("trainer-runtimes.yaml")}
    assert shipped == set(SHIPPED_RUNTIMES)
    spec = {"capacity": {"storage": "1Ti"}, "accessModes": ["ReadWriteOnce"]}
    volume = {"metadata": {"name": life.namespace}, "spec": spec | {"hostPath": {"path": "/data"}}}
    life.cluster.create({"apiVersion": "v1", "kind": "PersistentVolume", **volume})
    workload = life.submit(train_job(name))

    def has_begun():
        pods = life.cluster.list("Pod", life.namespace, fieldSelector="status.phase=Running")
        life.cluster.kubelet.finish(p for p in pods if "initializer" in p["metadata"]["name"])
        return life.pods()

    wait_for(has_begun, "its initializers to finish")
    life.await_whole()
    await_event(life.cluster, workload, "Placed")
    # It is told that it waits if its pods are slow to be created.
    assert {each["reason"] for each in events(life.cluster, workload)} <= {"Waiting", "Placed"}


def test_a_runtimes_own_names_selectors_and_tolerations_hold(life):
    deeper = leaves({"p6": 4}, instance_type="p6-b200.48xlarge", spine="spine-2")
    for each in deeper:
        each["metadata"]["labels"][LAYER_4] = "rack"
    p5 = {"key": INSTANCE_TYPE, "operator": "In", "values": ["p5.48xlarge"]}
    terms = {"nodeSelectorTerms": [{"matchExpressions": [p5]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    life.create(runtime("own", "TrainingRuntime", job="trainer", affinity=affinity, **TOLERANT))
    workload = train_job(settings={"pin": "b"})
    workload["spec"] |= {"runtimeRef": {"name": "own", "kind": "TrainingRuntime"}}
    del workload["spec"]["runtimePatches"]
    try:
        create_all(life.cluster, deeper)
        life.closeranks.await_free(12 * 8)
        life.submit(workload)
        assert "p5.48xlarge" in str(life.await_whole()[0]["spec"]["affinity"])
    finally:
        life.cluster.erase(lambda key: "/minions/p6-" in key)


def test_a_patch_of_its_own_keeps_its_affinity(life):
    term = {"matchExpressions": [{"key": INSTANCE_TYPE, "operator": "Exists"}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    workload = train_job()
    patch = runtime_patch(affinity={"nodeAffinity": required}, **TOLERANT)
    workload["spec"]["runtimePatches"] = [patch]
    life.waits_and_starts(workload, NO_LEAF)
    assert str(term["matchExpressions"][0]) in str(life.running()[0]["spec"]["affinity"])


def test_an_elastic_pytorch_job_starts_with_as_many_as_one_leaf_holds(life):
    elastic = {"elasticPolicy": {"rdzvBackend": "c10d", "minReplicas": 2, "maxReplicas": 6}}
    workload = pytorch_job(pods=7, spec=elastic)
    del workload["spec"]["pytorchReplicaSpecs"]["Master"]
    life.submit(workload)
    wait_for(lambda: len(life.running()) >= 2, "its least number of workers")


def test_a_new_worker_group_joins_a_ray_services_cluster_and_does_not_replace_it(life):
    workload = KINDS["RayService"](pods=3)
    life.cluster.patch("Node", {"spec": {"unschedulable": True}}, "a-00")
    try:
        life.closeranks.await_free(7 * 8)
        life.submit(workload)
        before = life.await_whole(3)
        groups = workload["spec"]["rayClusterConfig"]["workerGroupSpecs"]
        groups.append(groups[0] | {"groupName": "more", "replicas": 1, "minReplicas": 1})
        life.submit(workload)
        after = life.await_whole()
    finally:
        life.cluster.patch("Node", {"spec": {"unschedulable": False}}, "a-00")
    assert uids(before) < uids(after) and not any(map(is_gated, after))
    assert len(life.cluster.list("RayCluster", life.namespace)) == 1
