"""A gang whose pods name one of Kubernetes' own PodGroups."""

import pytest

from tests.builders import LAYER_1, LAYER_2, LAYER_3
from tests.scheduler.virtual import HOUR, cluster_of, hosts, started
from tests.simulation.model import Workload
from webhook.fit.gang_spec import ANYWHERE
from webhook.workloads.native_groups import NativeGroup


def put_group(cluster, group):
    cache = cluster.replica.cache
    cache.native_groups = {("default", "team"): group} if group else {}
    cache.native_group_changed("default", "team")
    return cluster


def member(size, **traits):
    return Workload("train", size, native_group="team", **traits)


def gated(workload):
    return sum(pod.gated for pod in workload.pods.values())


@pytest.mark.parametrize(
    "spec", [{"widen_to": ANYWHERE}, {"level": LAYER_1}, {"widen_to": LAYER_2, "widen_after": 60}]
)
def test_it_is_never_released_across_two_values_of_its_key(spec):
    cluster = put_group(cluster_of(a=3, b=3), NativeGroup(LAYER_3, 3))
    first = started(cluster, Workload("first", 1), Workload("second", 3))
    train = started(cluster, member(3, spec=spec))
    cluster.put_node(cluster_of(c=1).nodes["c-00"])

    cluster.run(HOUR)
    assert gated(train) == 3
    cluster.finish(first)
    cluster.run(1)

    assert len({host[0] for host in hosts(train)}) == 1


def test_its_minimum_may_start_and_no_fewer():
    cluster = put_group(cluster_of(a=4), NativeGroup(min_count=3))
    first = started(cluster, Workload("first", 1), Workload("second", 1))
    pairs = {"partition_size": 1, "partition_level": LAYER_3, "min_partitions": 2}
    train = started(cluster, member(4, spec=pairs))

    cluster.run(60)
    assert gated(train) == 4
    cluster.finish(first)
    cluster.run(1)

    assert gated(train) == 1


def test_it_does_not_start_without_pods_that_its_minimum_needs():
    cluster = put_group(cluster_of(a=4), NativeGroup(min_count=4))
    train = started(cluster, member(4, quota=3))

    cluster.run(HOUR)
    assert gated(train) == 3
    put_group(cluster, NativeGroup(min_count=3)).run(1)

    assert gated(train) == 0


def test_it_waits_for_its_pod_group_and_holds_no_room_meanwhile():
    cluster = put_group(cluster_of(a=2), None)
    train = started(cluster, member(2), rival := Workload("rival", 2))
    cluster.run(60)
    assert "its PodGroup team doesn't exist" in cluster.status(train).message
    assert (gated(train), gated(rival)) == (2, 0)

    cluster.finish(rival)
    put_group(cluster, NativeGroup(min_count=2)).run(1)

    assert hosts(train) == ["a-00", "a-01"]


def test_it_starts_whole_where_pod_groups_cannot_be_read():
    assert hosts(started(cluster_of(a=2), member(2))) == ["a-00", "a-01"]


@pytest.mark.parametrize("group", [NativeGroup("example.com/row"), NativeGroup(has_parent=True)])
def test_a_group_that_we_cannot_place_is_left_to_kube_scheduler(group):
    cluster = put_group(cluster_of(a=2), group)
    train = started(cluster, member(2))
    cluster.run(1)
    assert [(pod.gated, pod.assignment) for pod in train.pods.values()] == [(False, None)] * 2
