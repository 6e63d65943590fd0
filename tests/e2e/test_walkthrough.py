"""GPUStack's hierarchical placement walkthrough, with a Job in place of its ModelDeployment."""

import pytest

from tests.builders import ZONE, job, node, policy
from tests.cluster.objects import config_map
from tests.harness import wait_for
from tests.harness.gangs import (
    await_event,
    await_gated,
    await_running,
    domains,
    events,
    hosts,
    pods_of,
    uids,
)
from tests.harness.stage import Stage
from tests.topology.formats import snapshot

REGION, WORKER = "topology.kubernetes.io/region", "node-role.kubernetes.io/worker"
INVENTORY_KEYS = [f"topology.gpustack.ai/{level}" for level in ("region", "zone", "rack")]
RACK = INVENTORY_KEYS[-1]
OWN_NAMESPACE = "kube-public"

# One GPU each. Only rack-02 can hold two pods.
PLACES = {
    "worker-a": ("zone-a", "rack-01"),
    "worker-b": ("zone-a", "rack-02"),
    "worker-c": ("zone-a", "rack-02"),
    "worker-d": ("zone-a", "rack-03"),
    "worker-e": ("zone-b", "rack-11"),
    "worker-f": ("zone-c", "rack-21"),
}


def topology(name, keys, **spec):
    levels = [{"name": key.rpartition("/")[2], "key": key} for key in keys]
    return policy(name, "Topology", levels=levels, **spec)


CLOUD_ZONES = topology("cloud-zones", [REGION, ZONE], nodeSelector={"matchLabels": {WORKER: ""}})
DATA_CENTER = topology(
    "data-center",
    INVENTORY_KEYS,
    inventory={"configMap": {"name": "topology-inventory", "key": "snapshot.yaml"}},
    maxStaleness="10m",
)


@pytest.fixture
def stage(serve, cluster, namespace):
    """With a server of its own, since the steps change its policies."""
    return Stage(cluster, serve([], "--label-nodes", policies=[CLOUD_ZONES]), namespace)


def worker(name, zone):
    labels = {WORKER: "", REGION: "region-a", ZONE: zone}
    return node(name, labels, gpus=1, instance_type="g5.xlarge")


def pair(name, level):
    return job(name, 2, gpus=1, settings={"level": level})


def node_labels(stage):
    listed = stage.cluster.list("Node")
    return {each["metadata"]["name"]: each["metadata"]["labels"] for each in listed}


def publish(stage, revision, places):
    nodes = {
        name: dict(zip(INVENTORY_KEYS, ("region-a", *place), strict=True))
        for name, place in places.items()
    }
    inventory = config_map("topology-inventory", **{"snapshot.yaml": snapshot(nodes, revision)})
    stage.cluster.kubectl("apply", f"--namespace={OWN_NAMESPACE}", "--filename=-", input=inventory)
    return nodes


def await_labels(stage, wanted):
    def labelled():
        found = node_labels(stage)
        return all(labels.items() <= found[name].items() for name, labels in wanted.items())

    wait_for(labelled, "the nodes to have the inventory's labels")


def await_ready(stage, saying):
    def posted():
        found = stage.cluster.list("Event", OWN_NAMESPACE, fieldSelector="reason=Ready")
        return any(saying in event["message"] for event in found)

    wait_for(posted, f"the Event Ready: {saying}")


def discover_zones(stage):
    stage.add_nodes([worker(name, zone) for name, (zone, _) in PLACES.items()])
    stage.closeranks.await_free(6, "zone")
    await_ready(stage, "Topology 'cloud-zones'")


def place_in_a_zone(stage):
    cluster = stage.cluster
    running = [stage.create(pair(name, ZONE)) for name in ("first", "second")]
    for each in running:
        assert domains(cluster, await_running(cluster, each), ZONE) == {"zone-a"}

    # Two GPUs are free, but in two zones.
    third = stage.create(pair("third", ZONE))
    await_event(cluster, third, "Waiting", "needs 2 x g5.xlarge in one zone domain")
    assert hosts(await_gated(cluster, third)) == ["", ""]

    cluster.kubelet.finish(pods_of(cluster, running.pop()))
    assert domains(cluster, await_running(cluster, third), ZONE) == {"zone-a"}
    for each in (*running, third):
        cluster.kubelet.finish(pods_of(cluster, each))


def publish_an_inventory(stage):
    wanted = publish(stage, "inventory-42", PLACES)
    stage.closeranks.write_policies([DATA_CENTER])
    await_labels(stage, wanted)
    await_ready(stage, "Topology 'data-center' at revision 'inventory-42'")
    stage.closeranks.await_free(6, "rack")


def place_in_a_rack(stage):
    gang = stage.create(pair("qwen-distributed", RACK))
    assert stage.cluster.warnings == []
    assert sorted(hosts(await_running(stage.cluster, gang))) == ["worker-b", "worker-c"]
    return gang


def move_a_node(stage, gang):
    cluster = stage.cluster
    pods, labels = pods_of(cluster, gang), node_labels(stage)
    waiting = stage.create(pair("next", RACK))
    await_event(cluster, waiting, "Waiting", "in one rack domain")
    assert not events(cluster, gang, "Split")

    await_labels(
        stage, publish(stage, "inventory-43", PLACES | {"worker-b": ("zone-a", "rack-03")})
    )

    await_ready(stage, "Topology 'data-center' at revision 'inventory-43'")
    await_event(cluster, gang, "Split", "its nodes are in rack-02, rack-03")
    labels["worker-b"][RACK] = "rack-03"
    assert node_labels(stage) == labels  # the hash of the levels too
    assert uids(pods_of(cluster, gang)) == uids(pods)

    cluster.kubelet.finish(pods)
    assert sorted(hosts(await_running(cluster, waiting))) == ["worker-b", "worker-d"]
    assert [event["type"] for event in events(cluster, gang, "Split")] == ["Warning"]


def test_the_five_steps(stage):
    discover_zones(stage)
    place_in_a_zone(stage)
    assert node_labels(stage) == {
        name: worker(name, zone)["metadata"]["labels"] for name, (zone, _) in PLACES.items()
    }, "a Topology that reads labels writes none"
    publish_an_inventory(stage)
    gang = place_in_a_rack(stage)
    move_a_node(stage, gang)
