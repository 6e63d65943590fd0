"""`closeranks explain KIND/NAME`, on workloads that a real cluster holds."""

import json

import pytest

from tests.builders import LAYER_3, deployment, job, leaves, pod, policy
from tests.cluster.objects import grant, plain
from tests.harness import wait_for
from tests.harness.gangs import (
    STRICT,
    await_event,
    await_gang,
    await_gated,
    await_message,
    await_running,
    pods_of,
)
from tests.manifests.samples import closeranks

FOR_PATIENT = policy(
    "patient",
    priority=1,
    match={"when": "object.metadata.name == 'patient'"},
    colocate={"widenTo": "layer-2", "widenAfter": "10m"},
)


@pytest.fixture(scope="module")
def serve_options():
    return {"policies": [FOR_PATIENT]}


def run(stage, *arguments, kubeconfig=None):
    kubeconfig = kubeconfig or stage.cluster.kubeconfig
    return closeranks("explain", *arguments, "--kubeconfig", kubeconfig, "-n", stage.namespace)


def explain(stage, *arguments, **options):
    result = run(stage, *arguments, "--format=json", **options)
    assert (result.exit_code, result.stderr) == (0, "")
    [account] = json.loads(result.stdout)["workloads"]
    return account


def waits(account):
    return [wait for gang in account["gangs"] for wait in gang["waits"]]


def test_a_running_gang_is_shown_with_its_nodes_and_the_room_that_it_was_picked_from(stage):
    stage.add_nodes(leaves({"a": 2, "b": 4, "c": 8}))
    train = stage.create(job())
    pods = await_running(stage.cluster, train)
    await_event(stage.cluster, train, "Placed")
    await_gang(stage.cluster, train, phase="Running")
    [gang] = stage.cluster.list("Gang", stage.namespace)

    *lines, event = run(stage, "job/train").stdout.splitlines()

    assert lines == [
        f"Job/train in {stage.namespace}: placed",
        "  Pods      4 running",
        "            4 in b, on b-00, b-01, b-02, b-03",
        f"  Phase     Running (gang/{gang['metadata']['name']})",
        "  Gang      4 pods, gang-scheduled by closeranks (policy 'default')",
        f"  Level     layer-3, required ({LAYER_3})",
        "            The policy 'default' asks for the level bottom, which is layer-3 on its "
        "nodes.",
        "  Domain    b",
        "            Best fit takes the tightest domain that has room, so that large ones stay "
        "whole.",
        "  Room      DOMAIN  TYPE         PODS NOW  WHEN IDLE",
        "            b       p5.48xlarge  4         4",
        "            c       p5.48xlarge  8         8",
        "            a       p5.48xlarge  2         2",
    ]
    assert "s ago  Placed  Released 4 pods into layer-3 domain b" in event

    stage.cluster.kubelet.finish(pods)
    assert explain(stage, "jobs.batch", "train")["state"] == "finished"


def test_a_wait_is_told_in_the_schedulers_words_beside_the_room_as_it_is_now(stage):
    stage.add_nodes(leaves({"a": 6, "b": 3}))
    stage.kubectl("cordon", "a-00", "a-01")
    stage.closeranks.await_free(7 * 8)
    train = stage.create(job(pods=6))
    said = await_event(stage.cluster, train, "Waiting")
    await_message(stage.cluster, train, said)
    stage.create(pod("other", namespace=stage.namespace, on="a-05"))

    account = explain(stage, "job/train")

    assert (account["state"], account["gangs"][0]["pods"]) == ("waiting", {"gated": 6})
    assert said == (
        "The gang needs 6 x p5.48xlarge in one layer-3 domain; the emptiest has 4 free; "
        "2 nodes are cordoned."
    )
    [wait] = waits(account)
    assert wait.startswith(said) and account["events"][0]["message"] == said
    assert ["a", "p5.48xlarge", "3", "6"] in [
        line.split() for line in run(stage, "job/train").stdout.splitlines()
    ]


def test_a_pod_stands_for_its_workload_and_a_rollout_shows_both_revisions(stage):
    stage.add_nodes(leaves({"a": 2}))
    surge = {"strategy": {"rollingUpdate": {"maxSurge": 2, "maxUnavailable": 0}}}
    serve = stage.create(deployment(pods=2, spec=surge, settings=STRICT))
    first, _ = await_running(stage.cluster, serve)
    stage.kubectl("set", "image", "deployment/train", "main=trainer:2")
    await_gated(stage.cluster, serve)
    await_message(stage.cluster, serve, "the emptiest has 0 free")

    account = explain(stage, f"po/{first['metadata']['name']}")

    assert (account["kind"], account["state"]) == ("Deployment", "waiting")
    assert {state for gang in account["gangs"] for state in gang["pods"]} == {"gated", "running"}
    assert "the emptiest has 0 free" in waits(account)[0]


def test_runs_of_one_generate_name_are_told_apart(stage):
    stage.add_nodes(leaves({"a": 2}))
    first = stage.create(job("run-", 2))
    await_running(stage.cluster, first)
    second = stage.create(job("run-", 2))
    await_gated(stage.cluster, second)

    accounts = [explain(stage, f"job/{each['metadata']['name']}") for each in (first, second)]

    assert [[gang["pods"] for gang in each["gangs"]] for each in accounts] == [
        [{"running": 2}],
        [{"gated": 2}],
    ]


def test_a_wait_that_is_not_for_room_names_its_cause(stage):
    stage.add_nodes(leaves({"a": 4}))
    data = [{"name": "data", "persistentVolumeClaim": {"claimName": "corpus"}}]
    await_message(stage.cluster, stage.create(job("claims", 2, volumes=data)), "corpus")
    await_gated(stage.cluster, stage.create(job("queued", 2, schedulingGates=[{"name": "x.io/q"}])))
    nowhere = stage.create(job("nowhere", 2, nodeSelector={"pool": "none"}))
    wait_for(
        lambda: sum("conditions" in p["status"] for p in pods_of(stage.cluster, nowhere)) == 2,
        "the scheduler's verdict",
    )

    assert "the claim corpus of pod claims-0-" in waits(explain(stage, "job/claims"))[0]
    assert waits(explain(stage, "job/queued"))[1] == (
        "The scheduling gate x.io/q, which isn't closeranks', holds 2 pods."
    )
    account = explain(stage, "job/nowhere")
    assert "didn't match Pod's node affinity/selector" in waits(account)[0]
    assert account["level"]["strength"] == "preferred"
    assert "no node matches their selectors" in account["level"]["why"][1]


def test_a_gang_with_no_pods_shows_what_refused_them(stage):
    stage.add_nodes(leaves({"a": 4}))
    stage.create(job("paused", spec={"suspend": True}))
    stage.create(plain("ResourceQuota", "none", spec={"hard": {"pods": "0"}}))
    stage.create(job())

    assert explain(stage, "job/paused")["why"] == [
        "It is suspended, and joins the queue when it is resumed."
    ]
    events = wait_for(lambda: explain(stage, "job/train")["events"], "the Job controller's warning")
    assert (events[0]["reason"], "quota" in events[0]["message"]) == ("FailedCreate", True)


def test_a_workload_that_admission_never_saw_says_so(stage):
    stage.add_nodes(leaves({"a": 4}))
    stage.namespace = stage.cluster.create_namespace(enabled=False)
    stage.create(job(spec={"suspend": True}))

    assert "lacks the label closeranks.dev/enabled=true" in explain(stage, "job/train")["why"][0]
    stage.kubectl("label", "namespace", stage.namespace, "closeranks.dev/enabled=true")
    assert "Recreate it" in explain(stage, "job/train")["why"][0]


def test_a_policy_that_is_not_at_hand_is_not_guessed_at(stage):
    stage.add_nodes(leaves({"a": 4}))
    stage.create(job("patient", spec={"suspend": True}))
    widens = "With no room, it widens to layer-2 after 10m."

    without = explain(stage, "job/patient")
    given = explain(stage, "job/patient", "--policies", stage.closeranks.policies)

    assert without["level"]["why"] == ["The policy 'patient' chose it.", widens]
    assert without["notes"] == ["To see why the policy 'patient' chose this, give --policies."]
    assert given["level"]["why"][0].startswith("The policy 'patient' asks for the level bottom")


def test_someone_who_may_not_read_nodes_or_gangs_still_gets_the_events(stage):
    stage.add_nodes(leaves({"a": 2}))
    await_running(stage.cluster, stage.create(job("first", 2)))
    said = await_event(stage.cluster, stage.create(job(pods=2)), "Waiting")
    rule = {"apiGroups": ["", "batch"], "resources": ["jobs", "pods", "events"]}
    grant(stage.cluster, stage.namespace, "ada", [rule | {"verbs": ["get", "list"]}])
    kubeconfig = stage.cluster.kubeconfig_for("ada", stage.namespace)
    in_her_file = ("config", "set-context", "--current", f"--kubeconfig={kubeconfig}")
    stage.cluster.kubectl(*in_her_file, f"--namespace={stage.namespace}")

    def as_ada():  # with no -n: the namespace is her context's
        result = closeranks("explain", "job/train", "--kubeconfig", kubeconfig)
        return result.stdout if result.exit_code == 0 else None

    text = wait_for(as_ada, "her rights to take effect")
    assert f"gate holds 2 pods. Its latest Event says: {said}" in " ".join(text.split())
    assert "You may not read its Gang" in text
    assert "You may not read the fleet's free room" in text


def test_a_manifest_is_tried_against_the_cluster_and_a_missing_name_is_an_error(stage, tmp_path):
    stage.add_nodes(leaves({"a": 2, "b": 4}))
    (tmp_path / "job.json").write_text(json.dumps(job()))

    assert explain(stage, "-f", tmp_path / "job.json", "--cluster")["domain"]["value"] == "b"
    result = run(stage, "job/train")
    assert result.exit_code == 2
    assert f"there is no Job 'train' in the namespace '{stage.namespace}'" in result.stderr
