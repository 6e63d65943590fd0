"""The real Kueue: for quota alone, and with a Topology."""

import time
from functools import partial

import pytest

from tests.builders import LAYER_2, LAYER_3, job, pod
from tests.harness import kueue, wait_for
from tests.harness.gangs import await_event, await_gated, create_all, domains, is_gated, uids
from tests.operators.life import NO_LEAF, OPERATORS, QUIET_SECONDS, real_cluster
from tests.operators.workloads import KINDS, TOLERANT, train_job
from tests.workloads.samples import grouped_pod, runtime
from webhook import keys

PODS_READY = "[waitForPodsReady, {timeout: 25s, requeuingStrategy: {backoffBaseSeconds: 1}}]"
SETUP = [
    kueue.topology("whole"),
    kueue.topology("spines", (LAYER_2, "kubernetes.io/hostname")),
    kueue.flavor("plain"),
    kueue.flavor("whole", "whole"),
    kueue.flavor("spines", "spines"),
    kueue.cluster_queue("quota", {"plain": 64}),
    kueue.cluster_queue("small", {"plain": 32}),
    kueue.cluster_queue("topology", {"plain": 0, "whole": 64}),
    kueue.cluster_queue("only-topology", {"whole": 64}),
    kueue.cluster_queue("spines", {"spines": 64}),
    kueue.cluster_queue("borrower", {"plain": 32}, cohortName="all"),
    kueue.cluster_queue(
        "owner", {"plain": 32}, cohortName="all", preemption={"reclaimWithinCohort": "Any"}
    ),
]
# Kueue refuses to change their size while they run.
FIXED_SIZE = ("Job", "StatefulSet", "PyTorchJob", "MPIJob", "RayCluster")


@pytest.fixture(scope="module")
def site():
    with real_cluster(OPERATORS | {"kueue": [PODS_READY]}) as running:
        create_all(running[0], SETUP)
        yield running


def use(life, cluster_queue, name="main"):
    queue = life.create(kueue.local_queue(cluster_queue, name))
    wait_for(lambda: "'Ready'" in str(life.cluster.get(queue).get("status")), "an active queue")


def deactivating(life):
    """Kueue then evicts it, and admits it again once it is active."""

    def set_inactive(value):
        for each in life.cluster.list("workloads.kueue.x-k8s.io", life.namespace):
            life.cluster.patch(each, {"spec": {"active": not value}})

    return set_inactive


def live_out(life, kind, saying):
    life.waits_and_starts(kueue.queued(KINDS[kind]()), saying)
    life.stays_as_it_is()
    if kind != "Deployment":
        life.is_suspended_and_resumed(deactivating(life))
    if kind not in FIXED_SIZE:
        life.scales()


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "RayService"])
def test_for_quota_alone_the_gate_places(life, kind):
    use(life, "quota")
    live_out(life, kind, NO_LEAF)
    assert all("closeranks.dev/host" in each["metadata"]["annotations"] for each in life.running())
    life.heals_before_a_rival()


@pytest.mark.parametrize(
    "kind", [kind for kind in KINDS if kind not in ("Deployment", "RayService")]
)
def test_with_a_topology_kueue_places(life, kind):
    use(life, "topology")
    live_out(life, kind, "Kueue says: couldn't assign flavors")
    assert not life.cluster.list("Gang", life.namespace)
    rival = life.cluster.create_namespace()
    life.namespaces.append(rival)
    life.cluster.create(kueue.local_queue("topology"), rival)
    life.heals_before_a_rival(kueue.queued(job("rival", 4, **TOLERANT)), rival)


@pytest.mark.parametrize("cluster_queue", ["quota", "topology"])
def test_bare_pods_are_one_group(life, cluster_queue):
    use(life, cluster_queue)
    for member in range(4):
        life.create(kueue.queued(grouped_pod(member=member, **TOLERANT)))
    life.await_whole()
    assert len(life.cluster.list("workloads.kueue.x-k8s.io", life.namespace)) == 1


@pytest.mark.parametrize("cluster_queue", ["quota", "topology"])
@pytest.mark.parametrize("kind", ["Job", "JobSet", "TrainJob", "StatefulSet"])
def test_a_default_local_queue_needs_no_label(life, cluster_queue, kind):
    use(life, cluster_queue, "default")
    stored = life.submit(KINDS[kind]())
    assert stored["metadata"]["labels"][kueue.QUEUE] == "default"
    life.await_whole()


@pytest.mark.parametrize("cluster_queue", ["quota", "topology"])
def test_a_train_job_whose_launcher_works_has_it_in_the_same_leaf(life, cluster_queue):
    use(life, cluster_queue)
    life.submit(kueue.queued(train_job("deepspeed-distributed")))
    life.await_whole()
    life.stays_as_it_is()


@pytest.mark.parametrize("cluster_queue", ["quota", "topology"])
def test_a_train_job_may_leave_its_size_and_resources_to_its_runtime(life, cluster_queue):
    use(life, cluster_queue)
    own = runtime("own", "TrainingRuntime", **TOLERANT)
    own["spec"]["mlPolicy"]["numNodes"] = 4
    [trainer] = own["spec"]["template"]["spec"]["replicatedJobs"]
    [container] = trainer["template"]["spec"]["template"]["spec"]["containers"]
    container["resources"] = train_job()["spec"]["trainer"]["resourcesPerNode"]
    life.create(own)
    spec = {"runtimeRef": {"name": "own", "kind": "TrainingRuntime"}}
    life.submit(kueue.queued(train_job()) | {"spec": spec})
    life.await_whole()
    life.stays_as_it_is()


def test_a_ray_service_that_had_to_wait_stays_suspended_without_closeranks_too(life):
    """KubeRay leaves the RayCluster for Kueue to resume, and Kueue resumes only the RayService."""
    life.create(kueue.queued(KINDS["RayService"](settings={"skip": "true"})))
    [cluster] = wait_for(lambda: life.cluster.list("RayCluster", life.namespace), "its cluster")
    use(life, "quota")
    workloads = partial(life.cluster.list, "workloads.kueue.x-k8s.io", life.namespace)
    wait_for(lambda: "admission" in workloads()[0]["status"], "its admission")
    time.sleep(QUIET_SECONDS * 2)
    assert life.cluster.get(cluster)["spec"]["suspend"]


def test_a_gang_that_lacks_quota_is_told_so_in_kueues_words(life):
    use(life, "small")
    life.submit(kueue.queued(job("first", 4, **TOLERANT)))
    life.await_whole()
    second = life.submit(kueue.queued(job("second", 2, **TOLERANT)))
    wait_for(lambda: "insufficient unused quota" in life.explain(second), "Kueue's reason")


def test_a_gang_starts_in_the_room_that_kueue_reclaims_for_it_across_leaves(life):
    """Kueue takes the latest work first, which here is on half of two leaves."""
    use(life, "owner")
    use(life, "borrower", "borrowing")
    earlier, later = ("a-00", "b-00", "b-01", "c-00"), ("a-01", "a-02", "b-02", "b-03")
    for hosts, running in ((earlier, 4), (later, 8)):
        for host in hosts:
            filler = job(host, 1, nodeSelector={keys.HOSTNAME: host}, **TOLERANT)
            filler["spec"]["activeDeadlineSeconds"] = 3600  # so that its leaf is worth a wait
            life.create(kueue.queued(filler, "borrowing"))
        wait_for(lambda n=running: len(life.running()) == n, "the borrower's Jobs")
        time.sleep(1)  # admission times are in whole seconds

    workload = life.submit(kueue.queued(job(**TOLERANT)))

    await_event(life.cluster, workload, "Widened", "layer-2 domain")

    def hosts_of_the_gang():
        pods = [each for each in life.running() if keys.GANG in each["metadata"]["labels"]]
        return tuple(sorted(each["spec"]["nodeName"] for each in pods))

    wait_for(lambda: hosts_of_the_gang() == later, "it to start on the victims' nodes")
    assert len(life.running()) == 8


def test_a_gang_that_outwaits_wait_for_pods_ready_is_admitted_again_and_starts(life):
    use(life, "quota")
    blocker = life.create(pod("blocker", namespace=life.namespace, on="b-00", **TOLERANT))
    life.closeranks.await_free(7 * 8)
    workload = life.submit(kueue.queued(job(**TOLERANT)))
    first = await_gated(life.cluster, workload)

    def held_again():
        pods = [each for each in life.pods() if is_gated(each)]
        return len(pods) == 4 and not uids(pods) & uids(first)

    wait_for(held_again, "Kueue to evict it, and to admit it again", 90)
    life.cluster.delete(blocker)
    life.await_whole()
    assert not life.cluster.get(workload)["status"].get("failed")


def test_a_level_that_the_topology_lacks_gives_way_to_the_next(life):
    use(life, "spines")
    life.create(kueue.queued(job(**TOLERANT)))
    assert any(f"no {LAYER_3}, so {LAYER_2} is used" in each for each in life.cluster.warnings)
    wait_for(lambda: len(life.running()) == 4, "it to start")


def test_a_gang_that_came_before_its_queue_with_a_topology_still_starts(life):
    life.submit(kueue.queued(job(pods=8, settings={"level": "layer-2"}, **TOLERANT)))
    use(life, "only-topology")
    wait_for(lambda: len(life.running()) == 8, "it to start")
    assert domains(life.cluster, life.running()) == {"a", "b", "c"}
