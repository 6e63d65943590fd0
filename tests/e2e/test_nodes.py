"""Unwell nodes, probation and maintenance windows, on the control plane."""

import json
import time

import pytest

from tests.builders import deployment, job, leaves, policy
from tests.harness import wait_for
from tests.harness.gangs import (
    await_event,
    await_gang,
    await_gated,
    await_message,
    await_replaced,
    await_running,
    domains,
    has_not_failed,
    hosts,
    pods_of,
    rank,
)
from tests.manifests.samples import closeranks
from tests.troubled_nodes import PROBATION, rfc3339, window
from webhook import keys
from webhook.capacity.probation import CONFIG_MAP


@pytest.fixture(scope="module")
def serve_options():
    return {"policies": [PROBATION]}


def use(stage, *policies):
    replica = stage.closeranks.replicas[0]
    before = len(replica.logged(message="policies in force"))
    stage.closeranks.write_policies(
        [PROBATION, policy(stage.namespace, match={"names": ["x"]}), *policies]
    )
    wait_for(lambda: len(replica.logged(message="policies in force")) > before, "the new policies")


def listed(stage, *flags):
    given = "--kubeconfig", stage.cluster.kubeconfig, "-n", "kube-public", "--format=json"
    result = closeranks("nodes", *given, *flags)
    return {node["name"]: node for node in json.loads(result.stdout)["nodes"]}


def mark(stage, node, kind, status):
    condition = {"type": kind, "status": status, "lastTransitionTime": rfc3339(time.time())}
    patch = json.dumps({"status": {"conditions": [condition]}})
    stage.kubectl("patch", "node", node, "--subresource=status", "--patch", patch)


def test_an_unwell_node_degrades_its_gang_and_takes_no_other(stage):
    cluster = stage.cluster
    stage.add_nodes(leaves({"a": 2, "b": 3}))
    first = stage.create(job("first", 2))
    assert domains(cluster, await_running(cluster, first)) == {"a"}

    mark(stage, "a-00", "GpuMemWatch", "True")
    mark(stage, "b-00", "AcceleratedHardwareReady", "False")

    await_gang(cluster, first, "a-00 is unwell (GpuMemWatch=True)", phase="Degraded")
    stage.closeranks.await_free(16)
    assert sorted(hosts(await_running(cluster, stage.create(job("second", 2))))) == ["b-01", "b-02"]
    assert hosts(await_running(cluster, stage.create(job("small", 1, gpus=1)))) == ["b-00"]
    assert [each["name"] for each in listed(stage)["a-00"]["running"]] == ["first"]
    assert stage.closeranks.replicas[0].metric("nodes", state="unwell") == 2


def test_a_packed_pod_waits_for_a_window_and_runs_there_once_it_has_gone(stage):
    cluster = stage.cluster
    stage.add_nodes(leaves({"a": 1}))
    use(stage, window(start=time.time() + 3600))

    long = stage.create(job("long", 1, gpus=1, settings={"time-limit": "2h"}))
    short = stage.create(job("short", 1, gpus=1, settings={"time-limit": "30m"}))

    await_running(cluster, short)
    await_gated(cluster, long)
    await_message(cluster, long, "the MaintenanceWindow firmware")
    use(stage)
    assert hosts(await_running(cluster, long)) == ["a-00"]


def test_pods_that_were_pending_before_a_window_keep_out_of_it_even_under_ignore(stage):
    cluster, ignore = stage.cluster, policy("ignore", singlePods="ignore")
    stage.add_nodes(leaves({"a": 1}))
    use(stage, ignore)
    running = await_running(cluster, stage.create(job("running", 1)))
    pending = [stage.create(build(build.__name__, 1, gpus=1)) for build in (job, deployment)]
    wait_for(
        lambda: all("Unschedulable" in str(pods_of(cluster, each)) for each in pending), "Pending"
    )

    use(stage, ignore, window(start=time.time()))

    for each in pending:
        await_gated(cluster, each)
        await_event(cluster, each, "Requeued", "keeps out of the MaintenanceWindow firmware")
    cluster.kubelet.finish(running)
    stage.add_nodes(leaves({"b": 1}))
    assert {hosts(await_running(cluster, each))[0] for each in pending} == {"b-00"}
    assert has_not_failed(cluster, pending[0])
    use(stage)


def test_a_movable_gang_leaves_one_node_and_keeps_the_others(stage):
    cluster, closing = stage.cluster, window(start=time.time() + 1200)
    closing["spec"]["nodeSelector"] = {"matchLabels": {keys.HOSTNAME: "a-00"}}
    stage.add_nodes(leaves({"a": 4}))
    train = stage.create(job("train", 3, settings={"movable": "true"}))
    before = await_running(cluster, train)
    await_gang(cluster, train, phase="Running")

    use(stage, closing)

    assert sorted(hosts(await_replaced(cluster, train, before))) == ["a-01", "a-02", "a-03"]
    assert has_not_failed(cluster, train)
    use(stage)


def test_movable_work_leaves_before_a_window_and_a_drain_stops_the_rest(stage):
    cluster, movable = stage.cluster, {"movable": "true"}
    stage.add_nodes(leaves({"a": 3}))
    moved = stage.create(job("moved", 1, gpus=1, settings=movable))
    serving = stage.create(deployment("serving", 1, gpus=1, settings=movable))
    old = {each["kind"]: await_running(cluster, each) for each in (moved, serving)}
    stays = stage.create(job("stays", 2))
    before = await_running(cluster, stays)
    stage.add_nodes(leaves({"b": 3}))

    use(stage, window(start=time.time() + 1200))
    for each in (moved, serving):
        assert domains(cluster, await_replaced(cluster, each, old[each["kind"]])) == {"b"}
    assert hosts(await_running(cluster, stays)) == hosts(before)

    use(stage, window(start=time.time(), drain=True))
    assert domains(cluster, await_replaced(cluster, stays, before)) == {"b"}
    assert all(has_not_failed(cluster, each) for each in (moved, stays))
    use(stage)


def test_where_gangs_fail_first_is_stored_for_the_next_leader(stage):
    cluster = stage.cluster
    stage.add_nodes(leaves({"p": 2, "q": 3}))
    for name in ("one", "two"):
        failing = stage.create(job(name, 2))
        [first] = [each for each in await_running(cluster, failing) if rank(each) == 0]
        assert hosts([first]) == ["p-00"]
        cluster.kubelet.finish([first], "Failed")
        await_replaced(cluster, failing, [first])
        stage.kubectl("delete", "job", name, "--cascade=foreground")

    def on_probation():
        return listed(stage, "--policies", stage.closeranks.policies).get("p-00")

    assert wait_for(on_probation, "p-00")["notices"][0]["cause"] == "gangs failed here first"
    stage.closeranks.await_free(40)
    assert domains(cluster, await_running(cluster, stage.create(job("three", 2)))) == {"q"}
    cluster.get("ConfigMap", CONFIG_MAP, "kube-public")
    newcomer = stage.closeranks.add_replica()
    newcomer.await_ready()
    wait_for(lambda: newcomer.metric("nodes", state="probation") == 1, "a new replica to know")
