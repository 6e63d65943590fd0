"""From the released version, as this repository's history has it, to this one."""

import pytest

from tests.builders import deployment, job, leaves, stateful_set
from tests.harness import wait_for
from tests.harness.chart import CHART
from tests.harness.closeranks import COMMAND
from tests.harness.gangs import (
    await_event,
    await_gated,
    await_replaced,
    await_running,
    domains,
    hosts,
    is_gated,
    pods_of,
    uids,
)
from tests.harness.released import unpack_released, why_not_released

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def gangs(namespace, prefix, pods):
    parallel = {"podManagementPolicy": "Parallel"}
    return [
        job(f"{prefix}-job", pods, namespace=namespace),
        deployment(f"{prefix}-deployment", pods, namespace=namespace),
        stateful_set(f"{prefix}-set", pods, namespace=namespace, spec=parallel),
    ]


def test_an_upgrade_rolls_nothing_and_starts_the_held_gangs_whole(
    tmp_path, cluster, namespace, install
):
    if reason := why_not_released():
        pytest.skip(reason)
    closeranks = install(
        leaves({"a": 2, "b": 2, "c": 2}),
        command=unpack_released(tmp_path),
        chart=tmp_path / "deploy" / "chart",
    )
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

    closeranks.chart, closeranks.command = CHART, COMMAND
    closeranks.upgrade()
    for old in list(closeranks.replicas):
        closeranks.join(closeranks.add_replica())
        closeranks.terminate(old)
        assert old.wait() == 0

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
