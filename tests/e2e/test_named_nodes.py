"""On a large fleet, a released pod names the nodes of its domain."""

import pytest

from tests import builders
from tests.admission.site import on_nodes, one_of
from tests.builders import INSTANCE_TYPE, LAYER_3, job, leaves
from tests.harness import wait_for
from tests.harness.closeranks import Closeranks
from tests.harness.gangs import await_running, create_all, hosts, is_gated, pods_of
from webhook.fit.assignment import NODES_FOR_A_NAME
from webhook.workloads.affinity import NODE_TERMS
from webhook.workloads.objects import sequence

IN_A = one_of(LAYER_3, "a")
LEAF = leaves({"a": 3})


@pytest.fixture(scope="module")
def closeranks(control_plane):
    try:
        create_all(control_plane, leaves({"cpu": len(LEAF) * NODES_FOR_A_NAME}, gpus=0))
        with Closeranks(control_plane) as started:
            yield started
            assert not started.errors()
    finally:
        control_plane.reset()


@pytest.fixture
def cluster(control_plane, closeranks):
    with control_plane.undoing():
        create_all(control_plane, LEAF)
        closeranks.await_free(24)
        yield control_plane
    closeranks.await_free(0)


def terms(pod):
    return sequence(pod, *NODE_TERMS)


def test_a_pod_whose_host_goes_before_it_is_bound_takes_another_named_node(cluster, namespace):
    def released():
        pods = pods_of(cluster, train)
        return len(pods) == 2 and not any(map(is_gated, pods)) and pods

    with cluster.scheduler_stopped():
        train = cluster.create(job(pods=2, namespace=namespace))
        pods = wait_for(released, "the release")
        cluster.delete(LEAF[0])

    assert [terms(pod) for pod in pods] == 2 * [
        [
            {"matchExpressions": [IN_A], "matchFields": [one_of("metadata.name", name)]}
            for name in ("a-00", "a-01", "a-02")
        ]
    ]
    running = await_running(cluster, train)
    assert sorted(hosts(running)) == ["a-01", "a-02"]
    assert [p["metadata"]["uid"] for p in running] == [p["metadata"]["uid"] for p in pods]


def test_terms_of_its_own_get_only_the_label_as_the_api_server_allows_no_more(cluster, namespace):
    own = one_of(INSTANCE_TYPE, "p5.48xlarge")
    affinity = on_nodes({"matchExpressions": [own]})

    train = cluster.create(job(pods=2, namespace=namespace, affinity=affinity))

    assert terms(await_running(cluster, train)[0]) == [{"matchExpressions": [own, IN_A]}]


def test_pods_that_could_not_be_made_again_stay_open_to_nodes_that_join(cluster, namespace):
    for name in ("first", "second"):
        pod = builders.pod(name, namespace=namespace)
        settings = {"group": "g", "group-size": 2, "level": "bottom"}
        pod = cluster.create(pod | {"metadata": builders.metadata(name, namespace, settings)})

    wait_for(lambda: cluster.get(pod)["spec"].get("nodeName"), "the binding")

    assert terms(cluster.get(pod)) == [{"matchExpressions": [IN_A]}]
