"""Accelerator pods in no gang, as the real scheduler places them."""

import re
from collections import Counter

import pytest
from click.testing import CliRunner

from tests.builders import LAYER_3, deployment, job, leaves, pod, policy
from tests.harness import wait_for
from tests.harness.closeranks import Closeranks
from tests.harness.gangs import (
    await_gang,
    await_gated,
    await_running,
    create_all,
    domains,
    full_with_one_waiting,
    hosts,
    is_gated,
    pods_of,
)
from webhook.cli.main import main


@pytest.fixture(scope="module")
def shared_closeranks(control_plane):
    queue = policy(singlePods="queue", match={"names": ["queued-*"]})
    try:
        with Closeranks(control_plane, "--reserve-after=1s", policies=[queue]) as closeranks:
            yield closeranks
    finally:
        control_plane.reset()


def test_small_jobs_fill_nodes_one_after_another_and_leave_a_gang_its_leaf(stage):
    stage.add_nodes(leaves({"a": 4, "b": 3}))
    jobs = [job(f"small-{n}", 1, gpus=1, namespace=stage.namespace) for n in range(12)]

    pods = [p for j in create_all(stage.cluster, jobs) for p in await_running(stage.cluster, j)]

    assert Counter(hosts(pods)) == {"b-00": 8, "b-01": 4}
    assert domains(stage.cluster, await_running(stage.cluster, stage.create(job()))) == {"a"}


def test_serving_replicas_are_spread_over_zones_without_a_node_each(stage):
    stage.add_nodes(leaves({"a": 6}) + leaves({"b": 6}, zone="zone-b"))
    serving = stage.create(deployment(pods=12, gpus=1, settings={"role": "serving"}))
    taken = hosts(await_running(stage.cluster, serving))
    assert len(set(taken)) <= 3
    assert abs(sum(host.startswith("a") for host in taken) - 6) <= 1


def test_only_a_pod_with_an_accelerator_costs_a_call(stage):
    def calls(sent):
        before = replica.metric("admission_decisions_total", route="mutate-pod") or 0
        stage.cluster.create(sent, stage.namespace, dryRun="All")
        return replica.metric("admission_decisions_total", route="mutate-pod") - before

    def limited(limits, where="containers"):
        sent = pod("p", namespace=stage.namespace, gpus=0)
        sent["spec"][where] = [{"name": "own", "image": "x", "resources": {"limits": limits}}]
        return sent

    replica = stage.closeranks.replicas[0]
    assert calls(limited({"nvidia.com/gpu": 1})) == 1
    assert calls(limited({"aws.amazon.com/neuroncore": "2"}, "initContainers")) == 1
    for limits in ({}, {"cpu": "1"}, {"nvidia.com/gpu": 0}, {"example.com/dongle": 1}):
        assert calls(limited(limits)) == 0


def test_small_jobs_keep_out_of_room_that_is_kept_for_a_gang(stage):
    def is_steered_away():
        made = cluster.create(pod("probe", namespace=stage.namespace), dryRun="All")
        return "NotIn" in str(made["spec"]["affinity"])

    cluster = stage.cluster
    stage.add_nodes(leaves({"a": 4, "b": 3}))
    running = await_running(cluster, stage.create(job("early", 2, nodeSelector={LAYER_3: "a"})))
    large = stage.create(job("large", 4))
    wait_for(is_steered_away, "the kept room to be known")
    shown = CliRunner().invoke(main, ["capacity", f"--kubeconfig={cluster.kubeconfig}"]).stdout
    assert re.search(r"/Job/large +its turn +a +4 +16 of 32", shown), shown

    for name in ("packed", "queued-job"):
        assert domains(cluster, await_running(cluster, stage.create(job(name, 1)))) == {"b"}
    cluster.kubelet.finish(running)
    await_running(cluster, large)


def test_a_small_job_is_held_only_while_it_would_take_a_waiting_gangs_room(stage):
    cluster = stage.cluster
    stage.add_nodes(leaves({"a": 2}))
    first, large = full_with_one_waiting(cluster, stage.namespace)
    await_gang(cluster, large, position=1)
    small = stage.create(job("small", 1, gpus=1))
    await_gated(cluster, small)
    await_gang(cluster, small, "since a gang waits for the same nodes")

    cluster.kubelet.finish(first)

    second = await_running(cluster, large)
    wait_for(lambda: not is_gated(pods_of(cluster, small)[0]), "the pod to be handed back")
    cluster.kubelet.finish(second)
    await_running(cluster, small)


def test_queued_pods_are_gated_and_then_released(stage):
    cluster = stage.cluster
    stage.add_nodes(leaves({"a": 1}))
    serving = stage.create(deployment("queued-service", 0, gpus=2))
    bare = stage.create(pod("queued-pod", namespace=stage.namespace, gpus=4))
    assert is_gated(bare)
    wait_for(lambda: hosts([cluster.get(bare)]) == ["a-00"], "the pod to be bound")

    stage.kubectl("scale", "deployment/queued-service", "--replicas=2")

    for made in await_running(cluster, serving, 2):
        assert '"single":true' in made["metadata"]["annotations"]["closeranks.dev/placement"]
