"""What only a cluster shows of a workload: its real pods, its quota, and what ran before."""

import pytest

from tests.builders import job, leaves, policy
from tests.harness import wait_for
from tests.harness.gangs import (
    await_first_try,
    await_gated,
    await_running,
    create_all,
    domains,
    note,
    pods_of,
)

TAINT = {"key": "dedicated", "effect": "NoSchedule"}


@pytest.fixture(scope="module")
def serve_options():
    limited = {"namespaceSelector": {"matchLabels": {"limits": "on"}}}
    return {"policies": [policy(match=limited, gang={"timeLimit": "1h"})]}


def test_pods_that_are_given_their_toleration_later_start_as_a_gang(stage):
    stage.add_nodes(leaves({"a": 3, "b": 4}, taints=[TAINT]))
    head = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "gpu"}}
    stage.cluster.create(head | {"handler": "gpu", "scheduling": {"tolerations": [TAINT]}})

    first = stage.create(job("first", runtimeClassName="gpu"))
    assert domains(stage.cluster, await_first_try(stage.cluster, first)) == {"b"}
    await_gated(stage.cluster, stage.create(job("second", runtimeClassName="gpu")))


def test_a_gang_that_is_admitted_while_no_node_reports_a_gpu_keeps_its_gate(stage):
    nodes = leaves({"a": 3, "b": 4})
    stage.add_nodes(nodes)
    for each in nodes:
        stage.cluster.kubelet.report_accelerators(each["metadata"]["name"], 0)
    stage.closeranks.await_free(0)

    train = stage.create(job(spec={"suspend": True}))
    for each in nodes:
        stage.cluster.kubelet.report_accelerators(each["metadata"]["name"], 8)
    stage.closeranks.await_free(56)
    stage.cluster.patch(train, {"spec": {"suspend": False}})

    assert domains(stage.cluster, await_first_try(stage.cluster, train)) == {"b"}


def test_a_gang_that_its_quota_cannot_hold_is_told_at_once(stage):
    stage.add_nodes(leaves({"a": 4}))
    stage.kubectl("create", "quota", "gpus", "--hard=requests.nvidia.com/gpu=24")

    def told():
        sent = stage.kubectl("apply", "--filename=-", "--dry-run=server", input=job())
        return sent.stderr

    assert wait_for(told, "a warning").count("the ResourceQuota gpus allows 24") == 1


def test_running_pods_get_a_limit_that_comes_after_them(stage):
    def limits(workload):
        return {note(cluster, each, "limit-seconds") for each in pods_of(cluster, workload)}

    cluster, other = stage.cluster, stage.cluster.create_namespace()
    stage.add_nodes(leaves({"a": 2}))
    annotated, by_policy = create_all(
        cluster, [job(pods=2, gpus=1, namespace=each) for each in (stage.namespace, other)]
    )
    for workload in (annotated, by_policy):
        await_running(cluster, workload)
        assert limits(workload) == {None}

    stage.kubectl("annotate", "job/train", "closeranks.dev/time-limit=90m")
    cluster.kubectl("label", "namespace", other, "limits=on")

    wait_for(lambda: (limits(annotated), limits(by_policy)) == ({"5400"}, {"3600"}), "the limits")
