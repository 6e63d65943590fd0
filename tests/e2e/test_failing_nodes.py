"""A node that rejects pods, or that fails one workload, with the real controllers retrying."""

import pytest

from tests.builders import deployment, job, leaves, pod
from tests.harness import wait_for
from tests.harness.gangs import await_event, await_first_try, await_running, domains, hosts


@pytest.fixture(scope="module")
def serve_options():
    return {"replicas": 2}


@pytest.fixture
def fleet(stage):
    """Node names that no other test has, since a node's penalty outlasts a test."""
    prefix = stage.namespace

    def add(**sizes):
        nodes = leaves({f"{prefix}-{leaf}": size for leaf, size in sizes.items()})
        stage.add_nodes(nodes)
        return [each["metadata"]["name"] for each in nodes]

    return add


def failed_pods(stage):
    return stage.cluster.list("Pod", stage.namespace, fieldSelector="status.phase=Failed")


def await_known(stage, node):
    def is_known():
        return all(replica.logged(node=node) for replica in stage.closeranks.replicas)

    wait_for(is_known, "every replica to have seen the rejection")


def test_single_pods_leave_a_node_that_rejects_them(stage, fleet):
    cluster, (bad, *_) = stage.cluster, fleet(a=4, b=8)
    cluster.kubelet.rejecting.add(bad)

    jobs = [stage.create(job(f"small-{n}", 1, gpus=1, spec={"backoffLimit": 1})) for n in range(6)]
    await_known(stage, bad)
    rejected = len(failed_pods(stage))
    service = stage.create(deployment(pods=4, gpus=1))

    running = [each for workload in (service, *jobs) for each in await_running(cluster, workload)]
    assert bad not in hosts(running)
    assert 1 <= rejected <= len(failed_pods(stage)) <= len(jobs)


def test_a_replacement_goes_to_another_host_and_other_work_does_not(stage, fleet):
    cluster, (first, *_) = stage.cluster, fleet(a=3)
    stage.create(pod("neighbour", namespace=stage.namespace, on=first, gpus=4))
    stage.closeranks.await_free(20)
    crashing = stage.create(job("crashing", 1, gpus=1))
    running = await_running(cluster, crashing)
    assert hosts(running) == [first]

    cluster.kubelet.finish(running, "Failed")

    assert hosts(await_running(cluster, crashing)) != [first]
    assert hosts(await_running(cluster, stage.create(job("other", 1, gpus=1)))) == [first]


@pytest.mark.parametrize(
    ("spare", "settings"),
    [(1, None), (0, None), (0, {"level": "bottom"})],
    ids=["to another host", "to another domain", "at a level that it asked for"],
)
def test_a_gang_leaves_a_node_that_rejects_it_and_the_next_gang_never_goes_there(
    stage, fleet, spare, settings
):
    cluster, (bad, *_) = stage.cluster, fleet(a=3 + spare, b=7)
    cluster.kubelet.rejecting.add(bad)

    first = stage.create(job("first", 3, settings=settings, spec={"backoffLimit": 1}))
    running = await_running(cluster, first)

    assert bad not in hosts(running)
    assert {name[-1] for name in domains(cluster, running)} == {"a" if spare else "b"}
    if not spare:
        await_event(cluster, first, "Requeued", bad)
    assert bad not in hosts(await_first_try(cluster, stage.create(job("second", 3))))
    assert hosts(failed_pods(stage)) == [bad]


def test_a_node_in_use_is_filled_though_an_idle_one_has_the_image(stage):
    nodes = leaves({"a": 3})
    nodes[1]["status"]["images"] = [{"names": ["trainer:1"], "sizeBytes": 12 * 10**9}]
    stage.add_nodes(nodes)
    most = {"limits": {"nvidia.com/gpu": 7, "cpu": 168, "memory": "1750Gi"}}
    large = [{"name": "main", "image": "other:1", "resources": most}]
    stage.create(pod("large", namespace=stage.namespace, on="a-00", containers=large))
    stage.closeranks.await_free(17)

    assert hosts(await_running(stage.cluster, stage.create(job(pods=1, gpus=1)))) == ["a-00"]
