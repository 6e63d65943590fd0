"""Kept room, time limits, fair turns and quotas, and what a user is told of them."""

import json
from datetime import datetime

import pytest

from tests.builders import GPU, deployment, job, leaves
from tests.cluster.objects import grant, plain
from tests.harness import wait_for
from tests.harness.closeranks import Closeranks
from tests.harness.gangs import (
    NO_RETRY,
    STRICT,
    await_event,
    await_gang,
    await_gated,
    await_message,
    await_running,
    has_not_failed,
    hosts,
    uids,
)
from tests.manifests.samples import closeranks


@pytest.fixture(scope="module")
def shared_closeranks(control_plane):
    try:
        with Closeranks(control_plane, "--reserve-after=1s") as closeranks:
            yield closeranks
    finally:
        control_plane.reset()


def limited(name, pods, limit, **traits):
    return job(name, pods, settings={"time-limit": limit}, **traits)


def asked(stage, *words, kubeconfig=None):
    where = ("--kubeconfig", kubeconfig or stage.cluster.kubeconfig, "-n", stage.namespace)
    return closeranks(*words, *where).stdout


def draining(stage):
    """Four nodes, all kept for `large`, of which two are busy for an hour."""
    stage.add_nodes(leaves({"a": 4}))
    first = await_running(stage.cluster, stage.create(limited("first", 2, "1h")))
    large = stage.create(job("large", 4))
    await_message(stage.cluster, large, "is kept for it")
    return first, large


def test_work_that_ends_in_time_borrows_kept_room_and_is_held_to_its_limit(stage):
    cluster = stage.cluster
    first, large = draining(stage)
    slow = stage.create(limited("slow", 2, "2h"))
    await_message(cluster, slow, "some room is kept for a gang that is ahead of it")

    brief = stage.create(limited("brief", 2, "2s", spec=NO_RETRY))

    await_running(cluster, brief)
    cluster.kubelet.finish(first)
    await_event(cluster, brief, "Requeued", "overrun its time limit")
    await_running(cluster, large)
    await_gated(cluster, brief)
    assert has_not_failed(cluster, brief)


def test_a_waiting_gang_is_told_when_it_starts_or_that_nobody_can_know(stage):
    _, large = draining(stage)
    behind = stage.create(job("behind", 4))

    await_message(stage.cluster, behind, "can't be estimated")

    # Each Gang is written on its own, in no fixed order.
    wait_for(lambda: await_gang(stage.cluster, large, position=1).get("expectedStart"), "a start")
    await_gang(stage.cluster, behind, position=2)
    first, second = json.loads(asked(stage, "queue", "--format=json"))["gangs"]
    running = stage.cluster.get("Job", "first", stage.namespace)
    began = await_gang(stage.cluster, running, timeLimit="1h")["startTime"]
    waited = datetime.fromisoformat(first["expectedStart"]) - datetime.fromisoformat(began)
    assert waited.total_seconds() == pytest.approx(3600, abs=60)
    assert (second["name"], second["expectedStart"]) == ("behind", None)
    await_gang(stage.cluster, large, expectedStart=first["expectedStart"], accelerators=32)
    text = asked(stage, "explain", "job/large")
    assert "at the latest" in text and "It should end by" in text


def test_explain_names_the_fewest_pods_in_the_way_as_far_as_the_reader_may_see(stage):
    cluster = stage.cluster
    stage.add_nodes(leaves({"a": 2, "b": 2}))
    other = cluster.create_namespace()
    for name, namespace, node in [
        ("theirs", other, "a-00"),
        ("ours", stage.namespace, "a-01"),
        *((f"crowd-{n}", other, f"b-0{n % 2}") for n in range(4)),
    ]:
        on = {"kubernetes.io/hostname": node}
        await_running(cluster, cluster.create(job(name, 1, gpus=1, nodeSelector=on), namespace))
    await_message(cluster, stage.create(job("large", 2)), "is kept for it")
    rule = {"apiGroups": ["", "batch", "closeranks.dev"], "resources": ["jobs", "pods", "gangs"]}
    grant(cluster, stage.namespace, "ada", [rule | {"verbs": ["get", "list"]}])

    def in_the_way(kubeconfig):
        text = wait_for(
            lambda: asked(stage, "explain", "job/large", "--format=json", kubeconfig=kubeconfig),
            "the reader's rights",
        )
        found = json.loads(text)["workloads"][0]["gangs"][0]["inTheWay"]
        return [pod["name"].partition("-")[0] for pod in found["pods"]], found["isComplete"]

    assert in_the_way(cluster.kubeconfig) == (["theirs", "ours"], True)
    assert in_the_way(cluster.kubeconfig_for("ada", stage.namespace)) == (["ours"], False)
    assert "in layer-3 domain a, where room is kept for it" in asked(stage, "explain", "job/large")


def test_no_room_is_kept_behind_a_service(stage):
    stage.add_nodes(leaves({"a": 3}))
    await_running(stage.cluster, stage.create(deployment("service", 1, gpus=1)))

    await_message(stage.cluster, stage.create(job("large", 3)), "which may never end")

    await_running(stage.cluster, stage.create(job("small", 2)))


def test_the_namespace_that_holds_least_goes_first(stage):
    cluster = stage.cluster
    stage.add_nodes(leaves({"a": 4}))
    await_running(cluster, stage.create(job("long", 2)))
    brief = await_running(cluster, stage.create(job("brief", 2)))
    await_gang(cluster, early := stage.create(job("early", 2)), position=1)
    late = cluster.create(job("late", 2), cluster.create_namespace())
    await_gang(cluster, late, position=1)

    cluster.kubelet.finish(brief)

    assert hosts(await_running(cluster, late)) == hosts(brief)
    await_gated(cluster, early)


def add_quota(stage, gpus):
    quota = stage.create(
        plain("ResourceQuota", "team", spec={"hard": {f"requests.{GPU}": str(gpus)}})
    )
    wait_for(lambda: stage.cluster.get(quota)["status"].get("used"), "the quota to be counted")


def test_of_two_gangs_that_share_a_quota_for_one_the_later_gives_way(stage):
    cluster = stage.cluster
    stage.add_nodes(leaves({"a": 8}))
    add_quota(stage, gpus=32)
    # Each gets two pods, as when they arrive together, and then wants four.
    half = {**NO_RETRY, "parallelism": 2}
    cluster.kubectl("cordon", "--selector=kubernetes.io/hostname")
    first, second = (
        stage.create(job(name, 4, spec=half, settings=STRICT)) for name in ("first", "second")
    )
    for each in (first, second):
        await_gated(cluster, each)
    for each in (first, second):
        stage.kubectl(
            "patch", "job", each["metadata"]["name"], '--patch={"spec":{"parallelism":4}}'
        )
    await_event(cluster, second, "Requeued", "gives way to Job/first")
    cluster.kubectl("uncordon", "--selector=kubernetes.io/hostname")

    cluster.kubelet.finish(await_running(cluster, first, 4))

    await_running(cluster, second, 4)
    assert has_not_failed(cluster, second)


def test_a_gang_that_has_lost_a_pod_gets_its_quota_back_from_one_that_has_not_started(stage):
    cluster = stage.cluster
    stage.add_nodes(leaves({"a": 4}))
    add_quota(stage, gpus=16)
    running = stage.create(job("running", 2))
    lost, survivor = await_running(cluster, running)
    await_gang(cluster, running, phase="Running")

    cluster.kubelet.finish([lost], "Failed")  # the Job controller then pauses for ten seconds
    waiting = stage.create(job("waiting", 2, spec=NO_RETRY))

    await_event(cluster, waiting, "Requeued", "gives way to Job/running")
    whole = await_running(cluster, running)
    assert uids([survivor]) < uids(whole)
    cluster.kubelet.finish(whole)
    await_running(cluster, waiting)
    assert has_not_failed(cluster, waiting)
