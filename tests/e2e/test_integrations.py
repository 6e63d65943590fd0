"""What `serve` reads and writes of other operators' objects, under the chart's own RBAC.

None of those operators runs here. tests/operators/ has the same cases with the real ones.
"""

import pytest

from tests.builders import GPU, LAYER_3, deployment, job, leaves
from tests.harness import kueue
from tests.harness.chart import Installed
from tests.harness.crds import install_crds
from tests.harness.gangs import await_running, create_all, domains, is_live, pods_of
from tests.harness.operators import Operators
from tests.harness.waiting import wait_for
from tests.workloads.samples import job_set, mpi_job, runtime, train_job

LEVEL = "kueue.x-k8s.io/podset-required-topology"
QUEUES = [
    kueue.topology("whole"),
    kueue.flavor("plain"),
    kueue.flavor("whole", "whole"),
    kueue.cluster_queue("quota", {"plain": 64}),
    kueue.cluster_queue("topology", {"whole": 64}),
]
# Only the version that Kueue served first.
OLDER_QUEUES = [each | {"apiVersion": "kueue.x-k8s.io/v1beta1"} for each in QUEUES]
VOLCANO_GROUP = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "PodGroup"}
COSCHEDULING_GROUP = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup"}
MPI_JOB_V1 = {"apiVersion": "kubeflow.org/v1", "kind": "MPIJob"}


def local_queue(name):
    return kueue.local_queue(name, name) | {"apiVersion": "kueue.x-k8s.io/v1beta1"}


@pytest.fixture(scope="module")
def cluster(control_plane, program):
    program("helm")
    cluster_wide = [*OLDER_QUEUES, runtime("mpi", mpi=True)]
    namespaced = local_queue("any"), runtime(kind="TrainingRuntime"), train_job(), job_set()
    install_crds(control_plane, cluster_wide, schemas=False, scope="Cluster")
    kinds = [*namespaced, MPI_JOB_V1, VOLCANO_GROUP, COSCHEDULING_GROUP]
    install_crds(control_plane, kinds, schemas=False)
    create_all(control_plane, [*cluster_wide, *leaves({"a": 3, "b": 4})])
    try:
        with Installed(control_plane, replicas=1) as closeranks:
            yield control_plane
            assert not closeranks.errors()
    finally:
        control_plane.reset()


@pytest.fixture
def namespace(cluster):
    with cluster.undoing():
        yield cluster.create_namespace()


def test_kueue_is_given_the_level_only_where_the_queue_has_a_topology(cluster, namespace):
    def notes(queue):
        stored = cluster.create(kueue.queued(job(), queue), namespace, dryRun="All")
        return stored["spec"]["template"]["metadata"]["annotations"]

    for name in ("quota", "topology"):
        cluster.create(local_queue(name), namespace)
    assert wait_for(lambda: notes("topology").get(LEVEL), "the queue to be seen") == LAYER_3
    assert LEVEL not in notes("quota")

    held = cluster.create(kueue.queued(job(spec={"suspend": True}), "quota"), namespace)
    cluster.patch(held, {"spec": {"suspend": False}})  # as Kueue does when it admits it
    assert domains(cluster, await_running(cluster, held)) == {"b"}


def test_a_launcher_that_the_runtime_adds_starts_in_the_same_leaf(cluster, namespace):
    workload = cluster.create(train_job(spec={"runtimeRef": {"name": "mpi"}}), namespace)
    operators = Operators(cluster, namespace)

    def whole():
        pods = [p for p in operators.reconcile(workload) if is_live(p) and "nodeName" in p["spec"]]
        return len(pods) == 4 and pods

    pods = wait_for(whole, "three nodes, and then the launcher")
    assert domains(cluster, pods) == {"b"}
    assert sum("launcher" in each["metadata"]["name"] for each in pods) == 1


def test_an_mpi_job_of_training_operators_version_gets_its_pod_group(cluster, namespace):
    cluster.create(mpi_job(schedulerName="scheduler-plugins-scheduler") | MPI_JOB_V1, namespace)
    [group] = wait_for(lambda: cluster.list("podgroups.scheduling.x-k8s.io", namespace), "a group")
    assert group["metadata"]["ownerReferences"][0]["apiVersion"] == MPI_JOB_V1["apiVersion"]


def test_volcanos_minimum_follows_a_deployment_that_is_scaled_down(cluster, namespace):
    workload = cluster.create(deployment(schedulerName="volcano"), namespace)
    [first, *_] = wait_for(lambda: pods_of(cluster, workload), "its pods")
    metadata = {"name": "podgroup-1", "ownerReferences": first["metadata"]["ownerReferences"]}
    spec = {"minMember": 4, "minResources": {GPU: "32", "cpu": "2"}}
    group = cluster.create(VOLCANO_GROUP | {"metadata": metadata, "spec": spec}, namespace)

    cluster.patch(workload, {"spec": {"replicas": 3}}, subresource="scale")

    wanted = {"minMember": 3, "minResources": {GPU: "24", "cpu": "1500m"}}
    wait_for(lambda: cluster.get(group)["spec"] == wanted, "the minimum to follow")
