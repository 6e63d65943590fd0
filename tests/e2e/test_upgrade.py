"""From each released version, as this repository's history has it, to this one."""

import pytest

from tests.builders import deployment, job, leaves, priority_class, stateful_set
from tests.harness import wait_for
from tests.harness.chart import CHART
from tests.harness.closeranks import COMMAND
from tests.harness.gangs import (
    NO_RETRY,
    STRICT,
    await_event,
    await_gang,
    await_gated,
    await_replaced,
    await_running,
    domains,
    has_not_failed,
    hosts,
    is_gated,
    pods_of,
    uids,
)
from tests.harness.released import FIRST_RELEASE, SECOND_RELEASE, unpack_released, why_not_released
from tests.manifests.samples import lint_json

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


@pytest.fixture
def install_release(tmp_path, install):
    def install_release(commit, nodes, **values):
        if reason := why_not_released(commit):
            pytest.skip(reason)
        command = unpack_released(commit, tmp_path)
        return install(nodes, command=command, chart=tmp_path / "deploy" / "chart", **values)

    return install_release


def upgrade(closeranks, **values):
    closeranks.chart, closeranks.command = CHART, COMMAND
    closeranks.upgrade(**values)
    for old in list(closeranks.replicas):
        closeranks.join(closeranks.add_replica())
        closeranks.terminate(old)
        assert old.wait() == 0
    closeranks.leader()


def gangs(namespace, prefix, pods):
    parallel = {"podManagementPolicy": "Parallel"}
    return [
        job(f"{prefix}-job", pods, namespace=namespace),
        deployment(f"{prefix}-deployment", pods, namespace=namespace, settings=STRICT),
        stateful_set(f"{prefix}-set", pods, namespace=namespace, spec=parallel),
    ]


def test_an_upgrade_rolls_nothing_and_starts_the_held_gangs_whole(
    cluster, namespace, install_release
):
    closeranks = install_release(FIRST_RELEASE, leaves({"a": 2, "b": 2, "c": 2}))
    started, held = gangs(namespace, "started", 2), gangs(namespace, "held", 2)
    everything = {"apiVersion": "v1", "kind": "List", "items": started + held}

    def kubectl(verb, obj):
        return cluster.kubectl(verb, "--filename=-", input=obj, check=verb != "diff")

    def state(workload):
        stored, pods = cluster.get(workload), pods_of(cluster, workload)
        return stored["spec"], uids(pods), hosts(pods)

    def await_phases(*groups):
        wanted = {w["metadata"]["name"]: phase for phase, group in groups for w in group}

        def phases():
            found = cluster.list("Gang", namespace)
            return {g["spec"]["workload"]["name"]: g["status"]["phase"] for g in found}

        wait_for(lambda: wanted.items() <= phases().items(), f"the Gangs {wanted}")

    for workload in started:
        kubectl("apply", workload)
        await_running(cluster, workload)
    for workload in held:
        kubectl("apply", workload)
        for pod in await_gated(cluster, workload):
            assert pod["spec"]["affinity"]["podAffinity"][REQUIRED]
        await_event(cluster, cluster.get(workload), "Waiting")
    before = list(map(state, started + held))
    assert not cluster.list("CustomResourceDefinition")

    upgrade(closeranks)

    await_phases(("Running", started), ("Waiting", held))
    diff = kubectl("diff", everything)
    assert (diff.returncode, diff.stdout, diff.stderr) == (0, "", "")
    kubectl("apply", everything)
    assert list(map(state, started + held)) == before

    # A pod of the old version's making is replaced in its place, ahead of those that wait.
    pods = pods_of(cluster, started[2])
    cluster.delete(pods[1])
    assert hosts(await_replaced(cluster, started[2], pods[1:])) == hosts(pods)

    for number, (old, new) in enumerate(zip(started, held, strict=True)):
        leaf = domains(cluster, pods_of(cluster, old))
        cluster.delete(old)
        assert domains(cluster, await_running(cluster, new)) == leaf
        assert all(is_gated(pod) for each in held[number + 1 :] for pod in pods_of(cluster, each))
    assert [uids(pods_of(cluster, each)) for each in held] == [pods for _, pods, _ in before[3:]]
    await_phases(("Running", held))


def test_an_upgrade_keeps_the_queue_and_the_room_that_is_kept(cluster, namespace, install_release):
    nodes = leaves({"a": 4, "b": 2, "c": 2, "d": 2})
    closeranks = install_release(SECOND_RELEASE, nodes, replicas=1, reserveAfter="1s")
    started = gangs(namespace, "started", 2)
    in_the_way = job("in-the-way", 2, namespace=namespace, settings={"time-limit": "1h"})
    large, small = job("large", 4, namespace=namespace), job("small", 2, namespace=namespace)
    everything = {"apiVersion": "v1", "kind": "List", "items": [*started, in_the_way, large, small]}

    def apply(workload):
        cluster.kubectl("apply", "--filename=-", input=workload)
        return cluster.get(workload)

    def state():
        return [(cluster.get(w)["spec"], uids(pods_of(cluster, w))) for w in everything["items"]]

    for workload in (*started, in_the_way):
        await_running(cluster, apply(workload))
    kept = await_gang(cluster, apply(large), "is kept for it")
    await_gang(cluster, apply(small), position=2)
    before = state()

    upgrade(closeranks, reserveAfter="5m")

    # The new leader has looked at the queue once it has put a newcomer behind it.
    await_gang(cluster, cluster.create(job("last", 2), namespace), position=3)
    assert await_gang(cluster, cluster.get(large), waitingSince=kept["waitingSince"], position=1)
    await_gated(cluster, small)
    diff = cluster.kubectl("diff", "--filename=-", input=everything, check=False)
    assert (diff.returncode, diff.stdout, diff.stderr) == (0, "", "")
    assert state() == before

    pods = pods_of(cluster, started[2])
    cluster.delete(pods[1])
    assert hosts(await_replaced(cluster, started[2], pods[1:])) == hosts(pods)
    cluster.kubelet.finish(pods_of(cluster, in_the_way))
    assert domains(cluster, await_running(cluster, large)) == {"a"}
    cluster.delete(started[0])
    await_running(cluster, small)


def test_a_stored_deployment_stays_as_it_is_and_outgrows_its_leaf(
    cluster, namespace, install_release
):
    closeranks = install_release(SECOND_RELEASE, leaves({"a": 2, "b": 3}), replicas=1)
    stored = cluster.create(deployment(pods=2), namespace)
    before = await_running(cluster, stored)

    upgrade(closeranks)
    cluster.kubectl("scale", "deployment/train", "--replicas=5", "-n", namespace)

    assert uids(before) < uids(await_running(cluster, stored, 5))
    assert cluster.get(stored)["spec"]["template"] == stored["spec"]["template"]
    _, report = lint_json("--cluster", "--kubeconfig", cluster.kubeconfig)
    assert "outdated-term" in {finding["rule"] for finding in report["findings"]}


def test_an_upgrade_in_the_middle_of_a_preemption_finishes_it(cluster, namespace, install_release):
    closeranks = install_release(SECOND_RELEASE, leaves({"a": 3, "b": 3}), replicas=1)
    cluster.create(priority_class("urgent", 100))
    cluster.create(priority_class("normal", 50))

    def running(name, pods, **traits):
        stored = cluster.create(job(name, pods, spec=NO_RETRY, **traits), namespace)
        return stored, await_running(cluster, stored)

    spared, spared_pods = running("spared", 3, priorityClassName="normal")
    (gang, taken), (single, [single_pod]) = running("gang", 2), running("single", 1)
    with cluster.kubelet.paused():
        urgent = cluster.create(job("urgent", 3, priorityClassName="urgent"), namespace)
        wait_for(lambda: not pods_of(cluster, single), "the single pod's eviction")
        await_event(cluster, gang, "Preempted")
        # That release holds a Job of one pod suspended until the preemptor has started.
        assert cluster.get(single)["spec"]["suspend"]
        upgrade(closeranks)

    started = await_running(cluster, urgent)
    assert sorted(hosts(started)) == sorted(hosts([*taken, single_pod]))
    cluster.kubelet.finish(started)
    for victim in (gang, single):
        await_running(cluster, victim)
        assert has_not_failed(cluster, victim)
    assert uids(pods_of(cluster, spared)) == uids(spared_pods)
