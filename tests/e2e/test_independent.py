"""Independent pods get the tightest domain when that is free, and never wait for it."""

from collections import Counter

import pytest
from click.testing import CliRunner

from tests.builders import deployment, job, leaves, pod
from tests.harness.gangs import await_running, domains, hosts, uids
from webhook.cli.main import main


def test_a_deployment_starts_in_the_tightest_leaf_and_grows_beyond_it(stage):
    stage.add_nodes(leaves({"a": 2, "b": 10}))
    serving = stage.create(deployment(pods=2))
    first = await_running(stage.cluster, serving)
    assert domains(stage.cluster, first) == {"a"}

    stage.kubectl("scale", "deployment/train", "--replicas=10")

    assert uids(first) < uids(await_running(stage.cluster, serving, 10))
    assert not stage.cluster.list("Gang", stage.namespace)
    where = ("--kubeconfig", str(stage.cluster.kubeconfig), "-n", stage.namespace)
    told = CliRunner().invoke(main, ["explain", "deployment/train", *where]).stdout
    assert "10 running" in told
    assert "independent" in told


def test_a_sweep_is_packed_over_several_leaves_while_no_leaf_has_room(stage):
    stage.add_nodes(leaves({"a": 3, "b": 2, "c": 2}))
    await_running(stage.cluster, stage.create(job("other", 2, settings={"pin": "a"})))

    sweep = await_running(stage.cluster, stage.create(job("sweep", 20, gpus=1)))

    assert len(set(hosts(sweep))) <= 4


@pytest.mark.parametrize("settings", [{}, {"role": "serving"}], ids=["plain", "serving"])
def test_the_replicas_of_a_service_never_all_share_a_node(stage, settings):
    stage.add_nodes(leaves({"a": 1, "b": 6}))
    stage.create(pod("tenant", namespace=stage.namespace, on="a-00", gpus=2))

    for pods in (2, 4, 6):
        service = stage.create(deployment(f"of-{pods}", pods, gpus=1, settings=settings))
        by_host = Counter(hosts(await_running(stage.cluster, service)))
        assert 2 <= len(by_host) <= 3, by_host
