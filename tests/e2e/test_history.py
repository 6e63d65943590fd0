"""The record of runs, as the chart installs it."""

import json
import time

import pytest

from tests.builders import job, leaves, pod, policy
from tests.harness import Refused, wait_for
from tests.harness.gangs import await_gated, await_running, pods_of
from tests.harness.tenants import tenant
from tests.manifests.samples import closeranks as run

NODES = leaves({"a": 2})


def listed(kubeconfig, *words):
    done = run(*words, "--kubeconfig", kubeconfig, "--format=json")
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def await_history(cluster, count):
    def found():
        runs = listed(cluster.kubeconfig, "history", "-A")["runs"]
        return runs if len(runs) >= count else None

    return wait_for(found, f"{count} ended runs")


def test_runs_outlive_their_workloads_and_their_leaders_and_can_be_simulated(
    cluster, namespace, install
):
    share = policy("lab", "Share", match={"namespaces": [namespace]}, accelerators=16)
    closeranks = install(NODES, policies={"files": {"site.yaml": json.dumps(share)}})
    ada, as_ada = tenant(cluster, namespace, "ada")
    first = as_ada.create(job("first", 2, namespace=namespace))
    pods = await_running(cluster, first)
    second = as_ada.create(job("second", 2, namespace=namespace))
    await_gated(cluster, second)
    wait_for(lambda: cluster.list("RunLog", namespace), "the start to be stored")
    cluster.kubelet.finish(pods)
    await_running(cluster, second)
    await_history(cluster, 1)

    # The second ends, and its pods go, while nobody leads.
    closeranks.leader().kill()
    cluster.delete(second)
    wait_for(lambda: not pods_of(cluster, second), "its pods to go")
    single = cluster.create(pod("single", namespace=namespace, gpus=1, restartPolicy="Never"))
    wait_for(lambda: cluster.get(single)["status"]["phase"] == "Running", "the pod to run")
    cluster.kubelet.finish([cluster.get(single)], "Failed")
    await_history(cluster, 3)
    # A replica that has seen none of it finds the finished pods of two of them.
    second_leader = closeranks.leader()
    closeranks.join(closeranks.add_replica())
    closeranks.terminate(second_leader)
    wait_for(lambda: not second_leader.running, "it to stop")
    last = as_ada.create(job("last", 2, namespace=namespace))
    pods = await_running(cluster, last)
    time.sleep(1)  # A pod's times are whole seconds, and both pods must share one.
    cluster.kubelet.finish(pods)

    runs = await_history(cluster, 4)

    assert [(r["name"], r["outcome"], r["accelerators"], r["share"]) for r in runs] == [
        ("first", "Succeeded", 16, "lab"),
        ("second", "Deleted", 16, "lab"),
        ("single", "Failed", 1, "lab"),
        ("last", "Succeeded", 16, "lab"),
    ]
    assert runs[0]["user"].endswith(":ada")
    assert runs[0]["domains"]["layer-3"] == ["a"]
    assert runs[1]["wait"] >= 1
    assert runs[1]["start"] >= runs[0]["end"]

    def logged():
        return [line["run"] for r in closeranks.replicas for line in r.logged(message="run")]

    wait_for(lambda: len(logged()) >= 4, "the last line")
    assert sorted(logged(), key=runs.index) == runs
    [row] = listed(ada, "usage", "--by=share", "-n", namespace)["rows"]
    total = sum(each["acceleratorHours"] for each in runs)
    assert row == {"name": "lab", "acceleratorHours": pytest.approx(total, abs=1e-4)}
    assert listed(ada, "history", "-n", namespace, "--until=1h")["runs"] == []

    history = run("history", "-A", "--since=1h", "--format=csv", "--kubeconfig", cluster.kubeconfig)
    words = "simulate", "-", "--format=json", "--kubeconfig", cluster.kubeconfig
    done = run(*words, stdin=history.stdout)
    assert done.exit_code == 0, done.output
    assert [(s["name"], s["jobs"]) for s in json.loads(done.stdout)["byShare"]] == [("lab", 4)]

    assert "you may not list RunLogs" in run("history", "-A", "--kubeconfig", ada).stderr
    [stored] = as_ada.list("RunLog", namespace)
    forged = stored | {"metadata": {"name": "runs-0000000009", "namespace": namespace}}
    for write in (as_ada.delete, as_ada.replace, lambda _: as_ada.create(forged)):
        with pytest.raises(Refused, match="Only closeranks"):
            write(stored)
