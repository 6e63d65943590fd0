"""`hold`, `resume`, `top` and `requeue`, and the limit that ends work, under the chart."""

import json

import pytest

from tests.builders import deployment, job, leaves, pod, policy, stateful_set
from tests.harness import Refused, wait_for
from tests.harness.gangs import (
    await_event,
    await_gang,
    await_gated,
    await_replaced,
    await_running,
    events,
    has_not_failed,
    is_gated,
    pods_of,
)
from tests.harness.tenants import tenant
from tests.manifests.samples import closeranks as run


def test_on_call_reorders_the_queue_and_a_tenant_cannot_undo_it(cluster, namespace, install):
    closeranks = install(leaves({"a": 2}))
    ada, as_ada = tenant(cluster, namespace, "ada")

    def ask(*words, who=cluster.kubeconfig, code=0):
        done = run(*words, "-n", namespace, "--kubeconfig", who)
        assert done.exit_code == code, done.output
        return done.output

    running = cluster.create(job("running", 2, namespace=namespace))
    pods, waiting = await_running(cluster, running), []
    for name in ("first", "second", "third"):
        waiting.append(cluster.create(job(name, 2, namespace=namespace)))
        await_gang(cluster, waiting[-1], position=len(waiting))
    first, second, third = waiting
    cluster.create(deployment("web", 1, namespace=namespace, gpus=0))

    assert "Put on hold" in ask("hold", "job/first", "--reason", "bad data")
    await_event(cluster, first, "Held", "by the administrator admin: bad data.")
    await_gang(cluster, first, "bad data")
    assert "bad data" in ask("queue", who=ada)
    assert "Only an administrator" in ask("resume", "job/first", who=ada, code=2)
    assert "only an administrator" in ask("top", "job/third", who=ada, code=2)
    assert "doesn't queue" in ask("hold", "deploy/web", code=2)
    assert "not running" in ask("requeue", "job/third", code=2)
    assert "no Job 'typo'" in ask("hold", "job/typo", code=2)
    ask("hold", "job/second", who=ada)
    ask("resume", "job/second", who=ada)
    ask("top", "job/third", "--reason", "a deadline")
    await_gang(cluster, third, position=1)

    # With no replica to call, the API server still guards them.
    for replica in list(closeranks.replicas):
        closeranks.terminate(replica)
    wait_for(lambda: not any(r.running for r in closeranks.replicas), "closeranks to stop")
    hold, top = sorted(as_ada.list("Control", namespace), key=lambda c: c["spec"]["action"])
    own = {"administrator": False, "user": f"system:serviceaccount:{namespace}:ada"}
    named = {"metadata": {"name": "mine", "namespace": namespace}}
    for write in (
        lambda: as_ada.delete(hold),
        lambda: as_ada.replace(hold | {"spec": hold["spec"] | own}),
        lambda: as_ada.create(top | named | {"spec": top["spec"] | own}),
        lambda: as_ada.create(hold | named | {"spec": hold["spec"] | {"administrator": False}}),
    ):
        with pytest.raises(Refused, match="closeranks-controls"):
            write()
    closeranks.join(closeranks.add_replica())
    closeranks.leader()

    assert "pods are ending" in ask("requeue", "job/running", "--reason", "a slow link")
    await_event(cluster, running, "Requeued", "a slow link")
    cluster.kubelet.finish(await_running(cluster, third))
    pods = await_replaced(cluster, running, pods)
    assert has_not_failed(cluster, running)
    await_gated(cluster, first)
    ask("resume", "job/first", "--reason", "fixed")
    await_event(cluster, first, "Resumed", "fixed")
    await_gang(cluster, first, position=1)
    cluster.kubelet.finish(pods)
    await_running(cluster, first)
    assert all(map(is_gated, pods_of(cluster, second)))

    def outcomes():
        runs = json.loads(ask("history", "--format=json"))["runs"]
        return [(r["outcome"], r["reason"], r["stops"]) for r in runs if r["name"] == "running"]

    wait_for(lambda: len(outcomes()) == 2, "both runs")
    assert outcomes() == [("Interrupted", "Requeue", 1), ("Succeeded", "", 1)]


def test_a_policys_limit_ends_notebooks_for_good_and_the_gang_behind_them_starts(
    cluster, namespace, install
):
    match = {"selector": {"matchExpressions": [{"key": "keep", "operator": "DoesNotExist"}]}}
    ending = policy(priority=1, match=match, gang={"maxRuntime": "5s"})
    install(leaves({"a": 2}), policies={"files": {"site.yaml": json.dumps(ending)}})
    small = {"namespace": namespace, "gpus": 1}
    notebook = cluster.create(stateful_set("notebook", 1, **small))
    bare = cluster.create(pod("bare", **small))
    skipping = cluster.create(deployment("skipping", 1, settings={"skip": "true"}, **small))
    batch = cluster.create(job("batch", 1, **small))
    for each in (notebook, skipping, batch):
        await_running(cluster, each, 1)
    gang = job("gang", 2, namespace=namespace)
    gang["metadata"]["labels"] = {"keep": "true"}
    gang = cluster.create(gang)

    await_running(cluster, gang)

    for each, saying in (
        (notebook, "scale it to 0"),
        (bare, "delete this pod"),
        (batch, "fail it"),
    ):
        await_event(cluster, each, "Ended", "The policy site ends work after 5s.")
        warning, end = (e for e in events(cluster, each) if e["reason"].startswith("End"))
        assert (warning["reason"], end["reason"]) == ("EndingSoon", "Ended")
        assert saying in warning["message"]
    assert [cluster.get(each)["spec"]["replicas"] for each in (notebook, skipping)] == [0, 0]
    assert not cluster.find(bare)
    assert cluster.get(batch)["status"]["conditions"][0]["reason"] == "DeadlineExceeded"
    assert not events(cluster, gang, "EndingSoon")
