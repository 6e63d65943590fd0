"""Each workload here has one volume, which all its pods share."""

import pytest

from tests.builders import LAYER_3
from tests.harness import storage
from tests.scheduler.virtual import cluster_of, hosts, started
from tests.simulation.model import Workload
from webhook.scheduler.cache.storage import read_late_class, read_volume


def limit(cluster, volumes, *nodes):
    for node in nodes:
        cluster._put(storage.attach_limit(node, volumes))
    cluster.run(1)


def small(name, size=2, **fields):
    return Workload(name, size, gpus=1, volume="a", **fields)


def test_a_shared_volume_counts_once_and_is_free_again_after_its_last_pod():
    cluster = cluster_of(a=1)
    limit(cluster, 1, "a-00")
    first, second = started(cluster, small("first", 3)), started(cluster, small("second"))
    cluster.run(60)
    assert first.is_whole
    assert all(pod.gated for pod in second.pods.values())
    assert "the attach limit of the driver disks.example.com" in str(cluster.status(second))

    cluster.end(first.pods[0])
    cluster.run(5)
    assert first.is_whole

    cluster.finish(first)
    cluster.run(5)
    assert second.is_whole


def test_pods_that_are_released_and_not_yet_bound_count():
    cluster = cluster_of(a=2)
    limit(cluster, 1, "a-00", "a-01")
    gangs = [small(f"gang-{n}", scheduled=False) for n in range(3)]

    started(cluster, *gangs)
    cluster.run(2)

    assert [gang.pods[0].gated for gang in gangs] == [False, False, True]


def test_nobody_is_stopped_for_nodes_that_can_attach_nothing_until_their_limit_is_raised():
    cluster = cluster_of(a=3)
    limit(cluster, 0, "a-01", "a-02")
    started(cluster, *(Workload(f"low-{n}", 1, gated=False) for n in range(3)))
    urgent = started(cluster, Workload("urgent", 2, priority=100, preempts=True, volume="a"))
    cluster.run(10)
    assert not cluster.evicted

    limit(cluster, 1, "a-02")
    cluster.run(10)

    assert sorted(hosts(urgent)) == ["a-00", "a-02"]


def test_only_the_work_whose_volume_is_in_the_way_is_preempted():
    cluster = cluster_of(a=1)
    limit(cluster, 1, "a-00")
    started(cluster, Workload("no-volume", 2, gpus=1), small("low"))

    urgent = started(cluster, small("urgent", priority=100, preempts=True))
    cluster.run(30)

    assert urgent.is_whole
    assert {stopped.workload.name for stopped in cluster.evicted} == {"low"}


@pytest.mark.parametrize(
    ("field", "provisioner", "driver"),
    [
        ("awsElasticBlockStore", "kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
        ("local", storage.NO_PROVISIONER, ""),
    ],
)
def test_a_volume_from_before_csi_counts_for_its_driver(field, provisioner, driver):
    volume = storage.volume("disk", LAYER_3, "a", csi=None, **{field: {"fsType": "ext4"}})

    assert read_volume(volume).attachment.driver == driver
    assert read_late_class(storage.storage_class("old", provisioner)).driver == driver
