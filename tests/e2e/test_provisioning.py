"""Gangs whose nodes don't exist yet, with a played autoscaler."""

import signal

import pytest

from tests.builders import INSTANCE_TYPE, LAYER_2, LAYER_3, job, leaves, node, policy
from tests.devices import claim_template, claiming, classes, gpu_slice, wanting
from tests.harness import wait_for
from tests.harness.cloud import Autoscaler, Cloud
from tests.harness.crds import install_crds
from tests.harness.gangs import (
    await_event,
    await_first_try,
    await_gang,
    await_gated,
    await_message,
    await_running,
    create_all,
    domains,
    hosts,
    pods_of,
    uids,
)
from tests.manifests.samples import closeranks

REQUEST = "closeranks.dev/node-request"


def named(prefix, **provisioning):
    when = f"object.metadata.name.startsWith('{prefix}')"
    settings = {"method": "placeholders", "maxNodes": 6, **provisioning}
    return policy(prefix, priority=2, match={"when": when}, provisioning=settings)


POLICIES = [
    named("train"),
    named("eager", whenBusyAfter="2s"),
    named("hasty", timeout="3s"),
    named("request", method="provisioning-request"),
]


@pytest.fixture(scope="module")
def serve_options():
    return {"policies": POLICIES}


def placeholders(cluster):
    return cluster.list("Pod", labelSelector=REQUEST)


def await_placeholders(cluster, count):
    wait_for(lambda: len(placeholders(cluster)) == count, f"{count} placeholders")
    return placeholders(cluster)


def test_from_no_nodes_a_gang_starts_whole_once_they_have_come_and_have_labels(stage):
    cluster = stage.cluster
    workload = job(pods=3, nodeSelector={INSTANCE_TYPE: "p5.48xlarge"})
    said = stage.kubectl("create", "--filename=-", input=workload).stderr
    stored = cluster.get(workload, namespace=stage.namespace)

    await_gang(cluster, stored, "waits for 3 nodes", phase="Provisioning")
    asking = await_placeholders(cluster, 3)
    await_gated(cluster, stored)
    with Autoscaler(cluster) as autoscaler, Cloud(cluster):
        running = await_first_try(cluster, stored)

    assert "will wait while nodes are asked for" in said
    assert (autoscaler.bought, domains(cluster, running)) == (3, {"new"})
    assert not placeholders(cluster)
    assert {pod["metadata"]["namespace"] for pod in asking} == {"kube-public"}
    written = str([pod["spec"] for pod in asking])
    assert "p5.48xlarge" in written
    assert "topology.k8s.aws" not in written
    assert "trainer:1" not in written


def test_only_the_missing_nodes_are_bought_and_it_takes_the_level_that_they_give(stage):
    cluster = stage.cluster
    stage.add_nodes(leaves({"a": 2}))

    with Autoscaler(cluster) as autoscaler, Cloud(cluster):
        stored = stage.create(job(pods=4))
        running = await_first_try(cluster, stored)
        cluster.delete(running[0])
        wait_for(lambda: len(uids(pods_of(cluster, stored)) - uids(running)) == 1, "a new pod")
        again = await_running(cluster, stored)

    assert autoscaler.bought == 2
    assert domains(cluster, running) == {"a", "new"}
    assert set(hosts(again)) == set(hosts(running))
    await_gang(cluster, stored, phase="Running", topologyKey=LAYER_2)


def test_a_gang_whose_domains_are_busy_asks_only_after_its_wait(stage):
    cluster = stage.cluster
    stage.add_nodes(leaves({"a": 2}))
    await_running(cluster, stage.create(job("first", 2)))

    with Autoscaler(cluster) as autoscaler, Cloud(cluster):
        patient = stage.create(job("train", 2, settings={"level": "layer-3"}, gpus=7))
        await_message(cluster, patient, "Nodes are asked for once it has waited for 5m")
        stage.kubectl("delete", "job/train")
        running = await_first_try(cluster, stage.create(job("eager", 2)))

    assert (autoscaler.bought, domains(cluster, running)) == (2, {"new"})


def test_two_gangs_dont_each_hold_half_of_a_pool(stage):
    cluster = stage.cluster
    first, second = (stage.create(job(name, 3)) for name in ("train-1", "train-2"))
    await_placeholders(cluster, 6)

    with Autoscaler(cluster, most=3), Cloud(cluster):
        wait_for(lambda: any(all(hosts(pods_of(cluster, w))) for w in (first, second)), "a start")

    await_placeholders(cluster, 3)


def test_a_request_that_times_out_is_withdrawn_and_the_gang_is_told(stage):
    cluster = stage.cluster
    stored = stage.create(job("hasty", 2))
    await_placeholders(cluster, 2)

    told = await_event(cluster, stored, "ProvisioningFailed")

    assert "2 nodes is withdrawn, since no nodes have come in 3s" in told
    await_placeholders(cluster, 0)
    await_gated(cluster, stored)


@pytest.mark.parametrize("end", ["delete", "suspend"])
def test_a_gang_that_goes_takes_its_request_along(stage, end):
    stored = stage.create(job(pods=2))
    await_placeholders(stage.cluster, 2)

    if end == "delete":
        stage.kubectl("delete", "job/train")
    else:
        stage.cluster.patch(stored, {"spec": {"suspend": True}})

    await_placeholders(stage.cluster, 0)


@pytest.mark.parametrize(
    ("traits", "why"),
    [
        ({"pods": 7}, "it lacks 7 nodes, and provisioning.maxNodes is 6"),
        ({"nodeSelector": {LAYER_3: "gone"}}, "in a domain, that its pods name"),
        ({"schedulingGates": [{"name": "example.com/later"}]}, "has another scheduling gate"),
        ({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "no"}}]}, "is missing"),
    ],
)
def test_a_gang_that_couldnt_run_anyway_asks_for_nothing(stage, traits, why):
    await_message(stage.cluster, stage.create(job(**traits)), why)

    assert not placeholders(stage.cluster)


def test_the_cap_holds_for_all_gangs_together(stage):
    stage.create(job("train-1", 4))
    await_placeholders(stage.cluster, 4)
    second = stage.create(job("train-2", 3))

    await_message(stage.cluster, second, "other gangs have asked for 4 nodes")
    stage.kubectl("delete", "job/train-1")

    await_gang(stage.cluster, second, phase="Provisioning")
    await_placeholders(stage.cluster, 3)


def test_placeholders_claim_the_gangs_devices(stage):
    cluster = stage.cluster
    create_all(cluster, classes())
    stage.create(claim_template("gpus", wanting(8)))
    create_all(cluster, leaves({"a": 2}, gpus=0, instance_type="m5.large"))

    with (
        Autoscaler(cluster, make=lambda n: [gpu_slice(n), node(n, gpus=0)]) as autoscaler,
        Cloud(cluster),
    ):
        running = await_running(cluster, stage.create(job(pods=2, **claiming("gpus"))))

    assert (autoscaler.bought, domains(cluster, running)) == (2, {"new"})
    wait_for(lambda: not cluster.list("ResourceClaimTemplate", "kube-public"), "the template to go")


def test_a_provisioning_request_is_made_answered_and_deleted(stage):
    cluster = stage.cluster
    stored = stage.create(job("request-1", 2))
    await_message(cluster, stored, "this cluster has no ProvisioningRequest API")
    install_crds(
        cluster,
        [{"apiVersion": "autoscaling.x-k8s.io/v1", "kind": "ProvisioningRequest"}],
        schemas=False,
    )

    with Autoscaler(cluster, most=2) as autoscaler, Cloud(cluster):
        running = await_running(cluster, stored)
        refused = await_event(cluster, stage.create(job("request-2", 3)), "ProvisioningFailed")

    assert (autoscaler.bought, domains(cluster, running)) == (2, {"new"})
    assert "the autoscaler says: no capacity" in refused
    for kind in ("ProvisioningRequest", "PodTemplate"):
        wait_for(lambda k=kind: not cluster.list(k), f"each {kind} to go")


def test_the_emergency_exit_withdraws_requests(stage):
    stage.create(job(pods=2))
    await_placeholders(stage.cluster, 2)

    result = closeranks("release", "--all", f"--kubeconfig={stage.cluster.kubeconfig}")

    assert "Withdrew 1 request for nodes." in result.stdout
    await_placeholders(stage.cluster, 0)


def test_a_new_leader_keeps_a_request_and_deletes_what_no_gang_wants(stage):
    cluster, served = stage.cluster, stage.closeranks
    kept = stage.create(job("train-1", 2))
    before = uids(await_placeholders(cluster, 2))
    await_gang(cluster, kept, phase="Provisioning")
    stage.create(job("train-2", 3))
    await_placeholders(cluster, 5)

    old = served.replicas.pop()
    old.signal(signal.SIGTERM)
    old.wait()
    stage.kubectl("delete", "job/train-2")
    served.add_replica(old.port).await_ready()

    assert uids(await_placeholders(cluster, 2)) == before
    with Autoscaler(cluster) as autoscaler, Cloud(cluster):
        await_running(cluster, kept)
    assert autoscaler.bought == 2
