"""The rest of a gang's life on the real scheduler: failures, suspension, scaling and updates."""

import pytest

from tests import builders
from tests.builders import deployment, job, leaves, policy, stateful_set
from tests.harness import hurried, wait_for
from tests.harness.gangs import (
    STRICT,
    await_event,
    await_gang,
    await_gated,
    await_message,
    await_replaced,
    await_running,
    domains,
    events,
    hosts,
    is_gated,
    note,
    pods_of,
    uids,
)


def kubectl(cluster, workload, verb, *flags):
    metadata = workload["metadata"]
    target = f"{workload['kind']}/{metadata['name']}"
    return cluster.kubectl(*verb.split(), target, "-n", metadata["namespace"], *flags)


def roll(cluster, workload):
    before = pods_of(cluster, workload)
    kubectl(cluster, workload, "set image", "main=trainer:2")
    return await_replaced(cluster, workload, before)


def test_a_replacement_takes_its_old_host_which_is_kept_for_it(cluster, namespace, serve):
    serve(leaves({"a": 4}))
    train = cluster.create(job(pods=4, namespace=namespace))
    before = await_running(cluster, train)
    rival = cluster.create(job("rival", 2, gpus=4, namespace=namespace))
    await_event(cluster, rival, "Waiting")

    cluster.kubelet.finish([before[1]], "Failed")

    assert hosts(await_replaced(cluster, train, [before[1]])) == hosts(before)
    await_gated(cluster, rival)


def test_a_gang_whose_domain_is_lost_is_placed_afresh(cluster, namespace, serve):
    serve(leaves({"a": 2, "b": 3}))
    train = cluster.create(deployment(pods=2, namespace=namespace, settings=STRICT))
    before = await_running(cluster, train)
    assert domains(cluster, before) == {"a"}

    cluster.kubectl("delete", "node", "a-00", "a-01")

    assert domains(cluster, await_replaced(cluster, train, before)) == {"b"}
    wait_for(lambda: note(cluster, train, "domain") == "b", "the new domain to be written back")


def test_a_suspended_job_holds_nothing_and_is_placed_when_resumed(cluster, namespace, serve):
    serve(leaves({"a": 2, "b": 3}))
    train = cluster.create(job(pods=2, namespace=namespace, spec={"suspend": True}))
    other = await_running(cluster, cluster.create(job("other", 2, namespace=namespace)))
    [taken] = domains(cluster, other)

    cluster.patch(train, {"spec": {"suspend": False}})
    assert domains(cluster, await_running(cluster, train)) == {"a", "b"} - {taken}

    cluster.kubelet.finish(other)
    cluster.patch(train, {"spec": {"suspend": True}})
    large = await_running(cluster, cluster.create(job("large", 3, namespace=namespace)))
    assert domains(cluster, large) == {"b"}
    cluster.patch(train, {"spec": {"suspend": False}})
    assert domains(cluster, await_running(cluster, train)) == {"a"}


def test_a_job_that_is_deleted_or_suspended_after_a_long_wait_has_no_pod_released(
    cluster, namespace, serve
):
    closeranks = serve(leaves({"a": 8}), program=hurried.command(SETTLE_SECONDS=1))
    cluster.create(builders.pod("busy", on="a-00"))
    # Until all their pods exist, or on a busy machine the first few would start.
    others = [cluster.create(builders.pod(f"other-{n}", on=f"a-0{n}")) for n in range(1, 8)]
    closeranks.await_free(0)
    jobs = [cluster.create(job(name, 8), namespace) for name in ("deleted", "foreground", "paused")]
    for each in jobs:
        await_message(cluster, each, "needs 8 x")
        await_event(cluster, each, "Waiting")
    cluster.kubelet.finish(others)
    closeranks.await_free(56)

    cluster.delete(jobs[0])
    cluster.delete(jobs[1], propagationPolicy="Foreground")
    cluster.patch(jobs[2], {"spec": {"suspend": True}})

    wait_for(lambda: not cluster.list("Pod", namespace), "their pods to go")
    await_running(cluster, cluster.create(job("next", 7), namespace))
    assert {event["reason"] for each in jobs for event in events(cluster, each)} == {"Waiting"}
    assert closeranks.leader().metric("gang_wait_seconds_count") == 1


def test_a_waiting_gang_follows_its_annotations_and_keeps_its_place(cluster, namespace, serve):
    closeranks = serve(leaves({"a": 3, "b": 2}))
    cluster.create(builders.pod("busy", on="a-00"))
    closeranks.await_free(32)
    train = cluster.create(job(pods=3), namespace)
    await_event(cluster, train, "Waiting")
    since = await_gang(cluster, train)["waitingSince"]
    cluster.kubectl("cordon", "b-00", "b-01")
    closeranks.await_free(16)

    kubectl(cluster, train, "annotate", "closeranks.dev/level=layer-2")

    assert await_gang(cluster, train, "in one layer-2 domain")["waitingSince"] == since
    cluster.kubectl("uncordon", "b-00", "b-01")
    assert domains(cluster, await_running(cluster, train)) == {"a", "b"}


@pytest.mark.parametrize(
    "edit", [{"colocate": {"widenTo": "layer-2"}}, {"mode": "audit"}], ids=["widenTo", "audit"]
)
def test_a_waiting_gang_follows_its_policy(cluster, namespace, serve, edit):
    closeranks = serve(leaves({"a": 3, "b": 1}), policies=[policy()])
    cluster.create(builders.pod("busy", on="a-00"))
    closeranks.await_free(24)
    train = cluster.create(job(pods=3), namespace)
    await_event(cluster, train, "Waiting")

    closeranks.write_policies([policy(**edit)])

    assert domains(cluster, await_running(cluster, train)) == {"a", "b"}


def test_scaling_stays_in_the_domain_and_says_when_that_is_full(cluster, namespace, serve):
    serve(leaves({"a": 4, "b": 6}))
    train = cluster.create(deployment(pods=2, namespace=namespace, settings=STRICT))
    first = await_running(cluster, train)

    kubectl(cluster, train, "scale", "--replicas=5")

    assert await_event(cluster, train, "Waiting") == (
        "1 pod can't join the gang: the next needs 1 x p5.48xlarge in layer-3 domain a; "
        "it has 0 free."
    )
    placed = [pod for pod in pods_of(cluster, train) if not is_gated(pod)]
    assert sorted(hosts(placed)) == ["a-00", "a-01", "a-02", "a-03"]
    assert uids(first) < uids(placed)
    wait_for(lambda: note(cluster, train, "gang-size") == "5", "the size to be written back")

    kubectl(cluster, train, "scale", "--replicas=0")
    wait_for(lambda: not cluster.list("Pod", namespace), "the pods to go")
    kubectl(cluster, train, "scale", "--replicas=6")
    assert domains(cluster, await_running(cluster, train, 6)) == {"b"}


def test_a_rolling_update_moves_to_a_domain_that_holds_all_of_it(cluster, namespace, serve):
    serve(leaves({"a": 4, "b": 5}) + leaves({"c": 1}))
    train = cluster.create(deployment(pods=4, namespace=namespace, settings=STRICT))
    assert domains(cluster, await_running(cluster, train)) == {"a"}

    assert len(domains(cluster, roll(cluster, train))) == 1


def test_a_rolling_update_needs_no_second_domain(cluster, namespace, serve):
    serve(leaves({"a": 4, "b": 1}))
    train = cluster.create(deployment(pods=4, namespace=namespace, settings=STRICT))
    await_running(cluster, train)

    assert domains(cluster, roll(cluster, train)) == {"a"}


@pytest.mark.parametrize("management", ["OrderedReady", "Parallel"])
def test_a_stateful_set_starts_and_rolls_in_one_domain(cluster, namespace, serve, management):
    serve(leaves({"a": 1, "b": 3, "c": 2}))
    spec = {"podManagementPolicy": management}
    train = cluster.create(stateful_set(pods=3, namespace=namespace, spec=spec))

    assert hosts(await_running(cluster, train)) == ["b-00", "b-01", "b-02"]
    assert hosts(roll(cluster, train)) == ["b-00", "b-01", "b-02"]


def test_a_replacement_whose_host_is_taken_gets_the_next_room_in_its_domain(
    cluster, namespace, serve
):
    serve(leaves({"a": 2, "b": 1}), program=hurried.COMMAND)
    train = cluster.create(job(pods=2, namespace=namespace, settings=STRICT))
    before = await_running(cluster, train)
    with cluster.scheduler_stopped():
        cluster.kubelet.finish(before[1:], "Failed")
        await_event(cluster, train, "Placed", "1 pod joined")
        intruder = cluster.create(builders.pod("intruder", on="a-01"))

    assert "has lost its host" in await_event(cluster, train, "Stuck")
    rival = cluster.create(job("rival", 2, gpus=4, namespace=namespace))
    assert hosts(await_running(cluster, rival)) == ["b-00", "b-00"]
    cluster.kubelet.finish([intruder])

    after = await_running(cluster, train)
    assert (hosts(after), uids(after) & uids(before)) == (hosts(before), uids(before[:1]))
