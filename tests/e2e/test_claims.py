"""Gangs whose accelerators come through claims, against the real kube-scheduler's allocator."""

import json

import pytest

from tests.builders import deployment, job, leaves, pod, priority_class
from tests.cluster.objects import plain
from tests.devices import (
    CHANNEL,
    EFA,
    channel_slice,
    claim,
    claim_template,
    claiming,
    classes,
    efa_slice,
    gpu_slice,
    wanting,
)
from tests.harness import wait_for
from tests.harness.gangs import (
    NO_RETRY,
    STRICT,
    await_event,
    await_first_try,
    await_gated,
    await_message,
    await_running,
    create_all,
    domains,
    has_not_failed,
    hosts,
    is_gated,
    note,
    pods_of,
    uids,
)
from tests.manifests.samples import closeranks

CLIQUE = "nvidia.com/gpu.clique"


@pytest.fixture
def stage(stage):
    create_all(stage.cluster, [*classes(), priority_class("urgent", 100)])
    for count in (1, 4, 8):
        stage.create(claim_template(f"gpus-{count}", wanting(count)))
    return stage


def add_nodes(stage, nodes, *more_slices, gpus=8):
    names = [node["metadata"]["name"] for node in nodes]
    create_all(stage.cluster, [made(name) for name in names for made in more_slices])
    create_all(stage.cluster, [*nodes, *(gpu_slice(name, gpus) for name in names)])
    stage.closeranks.await_free(gpus * len(nodes))


def test_a_gang_gets_a_domain_and_starts_whole_or_not_at_all(stage):
    cluster = stage.cluster
    add_nodes(stage, leaves({"a": 2, "b": 3}, gpus=0))

    first = stage.create(job("first", 3, **claiming("gpus-8")))
    running = await_first_try(cluster, first)
    second = stage.create(job("second", 3, **claiming("gpus-8")))

    assert note(cluster, first, "domain") == "b"
    assert domains(cluster, running) == {"b"}
    await_message(cluster, second, "the emptiest that is large enough has 0 free")
    assert all(map(is_gated, pods_of(cluster, second)))
    stage.closeranks.await_free(16)
    cluster.kubelet.finish(running)
    assert domains(cluster, await_first_try(cluster, second)) == {"b"}


def test_a_burst_is_never_given_the_same_devices(stage):
    add_nodes(stage, leaves({"a": 2, "b": 2, "c": 2}, gpus=0))
    jobs = [job(f"job-{n}", 4, namespace=stage.namespace, **claiming("gpus-4")) for n in range(5)]

    stored = create_all(stage.cluster, jobs)

    stage.closeranks.await_free(0)
    states = [set(map(is_gated, pods_of(stage.cluster, each))) for each in stored]
    assert states.count({False}) == 3
    for workload, state in zip(stored, states, strict=True):
        if state == {False}:
            assert len(domains(stage.cluster, await_first_try(stage.cluster, workload))) == 1


def test_gpus_are_paired_with_adapters(stage):
    """Leaf a is the tighter by plain counts, but half of its GPUs have no adapter beside them."""
    stage.create(claim_template("paired", wanting(1), wanting(1, of=EFA), matching=[(0, 1)]))

    def adapters(name):
        return efa_slice(name, [0, 0, 1, 1] if name.startswith("a") else range(4))

    add_nodes(stage, leaves({"a": 1, "b": 2}, gpus=0), adapters, gpus=4)

    running = await_first_try(stage.cluster, stage.create(job(pods=4, **claiming("paired"))))

    assert domains(stage.cluster, running) == {"b"}


def test_pods_that_share_a_claim_share_a_node(stage):
    add_nodes(stage, leaves({"a": 2}, gpus=0))
    stage.create(claim("ours", wanting(8)))

    workload = stage.create(job(pods=3, **claiming(named=["ours"])))

    assert len(set(hosts(await_first_try(stage.cluster, workload)))) == 1
    stage.closeranks.await_free(8)


def test_a_missing_template_is_named_and_waited_for(stage):
    add_nodes(stage, leaves({"a": 2}, gpus=0))
    workload = job(pods=2, **claiming("late"))

    said = stage.kubectl("create", "--filename=-", input=workload).stderr
    stored = stage.cluster.get(workload, namespace=stage.namespace)

    assert "the ResourceClaimTemplate late is missing" in said
    await_message(stage.cluster, stored, "the ResourceClaimTemplate late is missing")
    stage.create(claim_template("late", wanting(8)))
    await_first_try(stage.cluster, stored)


def test_a_compute_domain_takes_one_channel_a_node_in_one_clique(stage):
    nodes = leaves({"a": 7}, gpus=0, instance_type="p6e-gb200.36xlarge")
    for node, clique in zip(nodes, "xyxyxyy", strict=True):
        node["metadata"]["labels"][CLIQUE] = clique
    stage.create(claim_template("channel", wanting(of=CHANNEL)))
    add_nodes(stage, nodes, channel_slice, gpus=4)
    wanted = claiming("gpus-1", "channel")

    four, three = (stage.create(job(f"of-{n}", n, **wanted)) for n in (4, 3))
    running = [await_first_try(stage.cluster, each) for each in (four, three)]
    late = stage.create(job("late", 2, **wanted))

    assert [domains(stage.cluster, pods, CLIQUE) for pods in running] == [{"y"}, {"x"}]
    assert len(set(hosts(running[0] + running[1]))) == 7
    await_message(stage.cluster, late, "in one clique domain; the emptiest")


def test_a_gang_is_preempted_whole_for_its_devices(stage):
    cluster = stage.cluster
    add_nodes(stage, leaves({"a": 2}, gpus=0))
    low = stage.create(job("low", 2, spec=NO_RETRY, **claiming("gpus-8")))
    await_running(cluster, low)

    urgent = stage.create(job("urgent", 2, priorityClassName="urgent", **claiming("gpus-8")))
    taken = await_running(cluster, urgent)

    await_event(cluster, low, "Preempted")
    await_gated(cluster, low)
    cluster.kubelet.finish(taken)
    await_running(cluster, low)
    assert has_not_failed(cluster, low)


def test_only_as_many_replicas_are_evicted_as_hold_the_devices_needed(stage):
    cluster = stage.cluster
    add_nodes(stage, leaves({"a": 2}, gpus=0))
    serving = stage.create(deployment("serve", 4, **claiming("gpus-4")))
    before = await_running(cluster, serving)
    stage.closeranks.await_free(0)

    urgent = stage.create(job("urgent", 3, priorityClassName="urgent", **claiming("gpus-4")))
    await_running(cluster, urgent)

    assert len(uids(pods_of(cluster, serving)) & uids(before)) == 1


def test_single_pods_are_packed(stage):
    add_nodes(stage, leaves({"a": 4}, gpus=0))

    placed = []
    for n in range(6):
        made = stage.create(pod(f"small-{n}", namespace=stage.namespace, **claiming("gpus-1")))
        placed.append(wait_for(lambda p=made: hosts([stage.cluster.get(p)])[0], "a binding"))
        stage.closeranks.await_free(31 - n)

    assert len(set(placed)) == 1


def test_capacity_and_explain_count_claimed_accelerators(stage):
    add_nodes(stage, leaves({"a": 2}, gpus=0))
    await_running(stage.cluster, stage.create(job("first", 3, **claiming("gpus-4"))))
    await_message(
        stage.cluster, stage.create(job("second", 2, **claiming("gpus-4"))), "has room for 1"
    )
    kubeconfig = f"--kubeconfig={stage.cluster.kubeconfig}"

    report = json.loads(closeranks("capacity", kubeconfig, "--format=json").stdout)
    explained = closeranks(
        "explain", kubeconfig, "-n", stage.namespace, "job/second", "--format=json"
    ).stdout

    assert (report["totals"]["accelerators"], report["totals"]["freeAccelerators"]) == (16, 4)
    [gang] = json.loads(explained)["workloads"][0]["gangs"]
    assert [each["accelerators"] for each in gang["inTheWay"]["pods"]] == [4]


def test_of_two_gangs_that_share_a_quota_of_devices_for_one_the_later_gives_way(stage):
    cluster = stage.cluster
    add_nodes(stage, leaves({"a": 4}, gpus=0))
    hard = {"gpu.nvidia.com.deviceclass.resource.k8s.io/devices": "16"}
    quota = stage.create(plain("ResourceQuota", "team", spec={"hard": hard}))
    wait_for(lambda: cluster.get(quota)["status"].get("used"), "the quota to be counted")
    # Each gets two claims, as when they arrive together, and then wants four.
    half = {"spec": NO_RETRY | {"parallelism": 2}, "settings": STRICT, **claiming("gpus-4")}
    cluster.kubectl("cordon", "--selector=kubernetes.io/hostname")
    first, second = (stage.create(job(name, 4, **half)) for name in ("first", "second"))
    wait_for(lambda: len(cluster.list("ResourceClaim", stage.namespace)) == 4, "four claims")

    for each in (first, second):
        cluster.patch(each, {"spec": {"parallelism": 4}})

    await_event(cluster, second, "Requeued", "gives way to Job/first")
    cluster.kubectl("uncordon", "--selector=kubernetes.io/hostname")
    await_running(cluster, first, 4)


def test_pods_that_were_pending_do_not_start_on_the_devices_that_are_freed_for_a_gang(stage):
    cluster = stage.cluster
    add_nodes(stage, leaves({"a": 1}, gpus=0))
    serving = stage.create(deployment("serve", 2, **claiming("gpus-4")))
    await_running(cluster, serving)
    stage.closeranks.await_free(0)
    waiting = [
        stage.create(deployment("later", 2, **claiming("gpus-4"))),
        stage.create(job("one", 1, spec=NO_RETRY, **claiming("gpus-4"))),
        stage.create(job("sweep", 2, spec=NO_RETRY, **claiming("gpus-1"))),
    ]
    wait_for(lambda: all("Unschedulable" in str(pods_of(cluster, w)) for w in waiting), "Pending")

    urgent = stage.create(job("urgent", 2, priorityClassName="urgent", **claiming("gpus-4")))
    taken = await_running(cluster, urgent)

    for each in waiting:
        assert "being freed for a gang" in await_event(cluster, each, "Requeued")
    cluster.kubelet.finish(taken)
    for each in (serving, waiting[0]):
        cluster.delete(each)
    cluster.kubelet.finish(await_running(cluster, waiting[1]))
    await_running(cluster, waiting[2])
    assert all(has_not_failed(cluster, each) for each in waiting[1:])
