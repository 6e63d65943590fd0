"""Gangs start whole and close together on the real scheduler, or wait and say why."""

import subprocess

from tests import builders
from tests.builders import LAYER_2, job, leaves, policy, priority_class
from tests.harness import wait_for
from tests.harness.closeranks import COMMAND
from tests.harness.gangs import (
    await_event,
    await_gated,
    await_running,
    domains,
    events,
    hosts,
    is_gated,
    note,
    pods_of,
)


def test_each_pod_is_released_with_a_required_domain_and_a_preferred_host(
    cluster, namespace, serve
):
    serve(leaves({"a": 2, "b": 4, "c": 8}))
    train = cluster.create(job(pods=4, namespace=namespace))

    pods = await_running(cluster, train)

    assert hosts(pods) == ["b-00", "b-01", "b-02", "b-03"]
    affinity = pods[2]["spec"]["affinity"]["nodeAffinity"]
    [required] = affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
    [preferred] = affinity["preferredDuringSchedulingIgnoredDuringExecution"]
    assert [e["values"] for e in required["matchExpressions"]] == [["b"]]
    assert [e["values"] for e in preferred["preference"]["matchExpressions"]] == [["b-02"]]
    assert await_event(cluster, train, "Placed").startswith("Released 4 pods into layer-3 domain b")
    assert "schedulingGates" not in train["spec"]["template"]["spec"]


def test_part_node_pods_are_packed(cluster, namespace, serve):
    serve(leaves({"a": 4}))
    train = cluster.create(job(pods=4, gpus=4, namespace=namespace))

    assert hosts(await_running(cluster, train)) == ["a-00", "a-00", "a-01", "a-01"]


def test_a_wide_gang_takes_the_fewest_leaves_with_its_ranks_in_order(cluster, namespace, serve):
    serve(leaves({"a": 1, "b": 4, "c": 1, "d": 3, "e": 2}))
    train = cluster.create(job(pods=7, namespace=namespace))

    placed = hosts(await_running(cluster, train))

    assert placed == sorted(placed)
    assert {host[0] for host in placed} == {"b", "d"}
    assert (note(cluster, train, "topology-key"), note(cluster, train, "domain")) == (
        LAYER_2,
        "spine-1",
    )


def test_a_gang_waits_holding_nothing_says_why_and_starts_when_it_can(cluster, namespace, serve):
    nodes = leaves({"a": 6, "b": 3})
    for cordoned in nodes[:2]:
        cordoned["spec"]["unschedulable"] = True
    closeranks = serve(nodes)
    train = cluster.create(job(pods=6, namespace=namespace))

    assert await_event(cluster, train, "Waiting") == (
        "The gang needs 6 x p5.48xlarge in one layer-3 domain; the emptiest has 4 free; "
        "2 nodes are cordoned."
    )
    assert all(map(is_gated, await_gated(cluster, train)))
    assert closeranks.leader().metric("gangs_waiting") == 1
    small = cluster.create(job("small", 4, namespace=namespace))
    cluster.kubelet.finish(await_running(cluster, small))

    cluster.kubectl("uncordon", "a-00", "a-01")

    assert domains(cluster, await_running(cluster, train)) == {"a"}
    wait_for(lambda: note(cluster, train, "domain") == "a", "the domain to be written back")
    await_event(cluster, train, "Placed")
    assert [event["reason"] for event in events(cluster, train)] == ["Waiting", "Placed"]


def test_the_queue_goes_by_priority_and_then_by_age(cluster, namespace, serve):
    serve(leaves({"a": 2}))
    cluster.create(priority_class("polite", 100, preemptionPolicy="Never"))
    running = await_running(cluster, cluster.create(job("first", 2, namespace=namespace)))
    queued = {}
    for name, traits in (("old", {}), ("new", {}), ("urgent", {"priorityClassName": "polite"})):
        queued[name] = cluster.create(job(name, 2, namespace=namespace, **traits))
        await_gated(cluster, queued[name])

    for name in ("urgent", "old", "new"):
        cluster.kubelet.finish(running)
        running = await_running(cluster, queued.pop(name))
        assert all(is_gated(pod) for other in queued.values() for pod in pods_of(cluster, other))


def test_small_gangs_cannot_starve_a_large_one(cluster, namespace, serve):
    serve(leaves({"a": 4}), "--reserve-after=1s")
    one, two = (cluster.create(job(name, 2, namespace=namespace)) for name in ("one", "two"))
    first, second = await_running(cluster, one), await_running(cluster, two)
    large = cluster.create(job("large", 4, namespace=namespace))
    assert "layer-3 domain a is kept for it" in await_event(cluster, large, "Waiting")

    cluster.kubelet.finish(first)
    late = cluster.create(job("late", 2, namespace=namespace))
    assert "kept for a gang that is ahead of it" in await_event(cluster, late, "Waiting")
    cluster.kubelet.finish(second)

    cluster.kubelet.finish(await_running(cluster, large))
    await_running(cluster, late)


def test_a_gang_that_outranks_running_pods_preempts_as_few_as_it_needs(cluster, namespace, serve):
    closeranks = serve(leaves({"a": 4, "b": 2}))
    cluster.create(priority_class("high", 1000))
    for host in ("a-00", "a-01", "b-00", "b-01"):
        cluster.create(builders.pod(f"on-{host}", on=host))
    closeranks.await_free(16)

    urgent = cluster.create(job(pods=3, namespace=namespace, priorityClassName="high"))

    assert domains(cluster, await_running(cluster, urgent)) == {"a"}
    assert len(cluster.list("Pod", "default")) == 3
    assert "will be preempted" in await_event(cluster, urgent, "Placed")


def test_a_gang_widens_once_it_has_waited(cluster, namespace, serve):
    widen = policy(colocate={"widenTo": "layer-2", "widenAfter": "3s"})
    closeranks = serve(
        leaves({"a": 4, "b": 2}) + leaves({"c": 3}, spine="spine-2"), policies=[widen]
    )
    cluster.create(builders.pod("busy", on="a-00"))
    closeranks.await_free(64)
    train = cluster.create(job(pods=4, namespace=namespace))

    pods = await_running(cluster, train)

    assert domains(cluster, pods) == {"a", "b"}
    assert "may widen to layer-2 after 3s" in await_event(cluster, train, "Waiting")
    assert "layer-2 domain spine-1" in await_event(cluster, train, "Widened")
    wait_for(lambda: note(cluster, train, "domain") == "spine-1", "the domain to be written back")
    assert note(cluster, train, "topology-key") == LAYER_2


def test_when_full_start_leaves_the_pods_to_the_scheduler(cluster, namespace, serve):
    closeranks = serve(leaves({"a": 3}), policies=[policy(domain={"whenFull": "start"})])
    cluster.create(builders.pod("busy", on="a-00"))
    closeranks.await_free(16)
    train = cluster.create(job(pods=3, namespace=namespace))

    assert "whenFull: start" in await_event(cluster, train, "Ungated")
    wait_for(lambda: sorted(hosts(pods_of(cluster, train))) == ["", "a-01", "a-02"], "two pods")


def test_release_all_removes_our_gate_and_no_other(cluster, namespace, serve):
    closeranks = serve(leaves({"a": 2}))
    theirs = [{"name": "example.com/quota"}]
    held = cluster.create(job("held", 2, namespace=namespace, schedulingGates=theirs))
    assert "another scheduling gate, example.com/quota" in await_event(cluster, held, "Waiting")
    closeranks.leader().kill()

    command = [*COMMAND, "release", "--all", f"--kubeconfig={cluster.kubeconfig}"]
    dry = subprocess.run([*command, "--dry-run"], capture_output=True, text=True)
    assert (dry.stdout.splitlines()[-1], len(await_gated(cluster, held))) == (
        "Would release 2 pods.",
        2,
    )
    done = subprocess.run(command, capture_output=True, text=True)

    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "Released 2 pods.")
    assert [pod["spec"]["schedulingGates"] for pod in pods_of(cluster, held)] == [theirs] * 2


def test_a_gang_that_release_all_lets_go_is_not_tied_to_the_leaf_of_its_first_pod(
    cluster, namespace, serve
):
    closeranks = serve(leaves({"a": 4, "b": 2}))
    first = await_running(cluster, cluster.create(job("first", 4), namespace))
    held = cluster.create(job("held", 4), namespace)
    await_gated(cluster, held)
    closeranks.leader().kill()

    command = [*COMMAND, "release", "--all", f"--kubeconfig={cluster.kubeconfig}"]
    subprocess.run(command, capture_output=True, check=True)

    wait_for(lambda: sorted(hosts(pods_of(cluster, held))) == ["", "", "b-00", "b-01"], "two pods")
    cluster.kubelet.finish(first)
    assert domains(cluster, await_running(cluster, held)) == {"a", "b"}


def test_a_gang_whose_pod_group_has_no_crd_is_told_so(cluster, namespace, serve):
    serve(leaves({"a": 4}))
    train = cluster.create(job(namespace=namespace, schedulerName="scheduler-plugins-scheduler"))

    assert await_event(cluster, train, "Stuck") == (
        "Its scheduler waits for the PodGroup job-train, "
        "but scheduling.x-k8s.io/v1alpha1 is not installed."
    )
