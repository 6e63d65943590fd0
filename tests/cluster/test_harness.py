"""The control plane that other tests stand on does what they take for granted."""

import json
import signal
import subprocess
import sys
import time
from contextlib import closing
from itertools import islice

import pytest

from tests.cluster.objects import WIDGETS, config_map, plain, widget
from tests.harness import ProgramMissing, Refused, programs, wait_for


def start_job(cluster, namespace):
    ready = [{"type": "Ready", "status": "True"}]
    cluster.create(plain("Node", "a", status={"allocatable": {"pods": 9}, "conditions": ready}))
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "example"}]}
    spec = {"parallelism": 2, "completions": 2, "template": {"spec": pod}}
    job = cluster.create({**plain("Job", "job", spec=spec), "apiVersion": "batch/v1"}, namespace)
    wait_for(lambda: cluster.get(job)["status"].get("ready") == 2, "two ready pods")
    return job, cluster.list("Pod", namespace)


def test_a_job_is_scheduled_runs_and_completes(cluster, namespace):
    job, pods = start_job(cluster, namespace)
    assert [pod["spec"]["nodeName"] for pod in pods] == ["a", "a"]
    cluster.kubelet.finish(pods)
    wait_for(lambda: cluster.get(job)["status"].get("succeeded") == 2, "completion")


def test_a_terminating_pod_stays_only_while_the_kubelet_is_paused(cluster, namespace):
    job, (pod, _) = start_job(cluster, namespace)
    with cluster.kubelet.paused():
        cluster.delete(pod)
        wait_for(lambda: cluster.get(job)["status"].get("terminating"), "the Job to notice")
        assert cluster.get(pod)["status"]["phase"] == "Running"
    wait_for(lambda: not cluster.find(pod), "the pod to go")


def test_a_pod_takes_time_to_end_but_no_more_than_its_grace_period(cluster, namespace):
    _, (slow, hurried) = start_job(cluster, namespace)
    # After one failure, the Job's controller takes its time over the next pod's finalizer.
    cluster.patch(hurried, {"metadata": {"finalizers": None}})
    began = time.monotonic()
    cluster.delete(slow)
    wait_for(lambda: not cluster.find(slow), "the pod to go")
    assert time.monotonic() - began >= cluster.kubelet.termination_seconds > 0

    cluster.kubelet.termination_seconds = 600
    cluster.delete(hurried, gracePeriodSeconds=1)
    wait_for(lambda: not cluster.find(hurried), "the pod to be killed")


def test_a_deleted_pod_is_marked_as_failed_before_it_goes(cluster, namespace):
    _, (pod, _) = start_job(cluster, namespace)
    cluster.patch(pod, {"metadata": {"finalizers": None}})
    query = {"watch": 1, "resourceVersion": pod["metadata"]["resourceVersion"]}
    with closing(cluster.connect()) as connection:
        stream = cluster.send(connection, "GET", f"/api/v1/namespaces/{namespace}/pods", **query)
        cluster.delete(pod)
        removal = next(event for event in map(json.loads, stream) if event["type"] == "DELETED")
    assert removal["object"]["status"]["phase"] == "Failed"


def test_a_rejecting_node_fails_new_pods_and_keeps_those_that_run(cluster, namespace):
    _, (earlier, _) = start_job(cluster, namespace)
    cluster.kubelet.rejecting.add("a")
    new = cluster.create(plain("Pod", "new", spec=earlier["spec"]), namespace)
    wait_for(lambda: cluster.get(new)["status"]["phase"] == "Failed", "the new pod to fail")
    assert cluster.get(new)["status"]["reason"] == "UnexpectedAdmissionError"
    assert cluster.get(earlier)["status"]["phase"] == "Running"


def test_pods_of_a_deleted_node_fail_as_disrupted(cluster, namespace):
    _, (kept, other) = start_job(cluster, namespace)
    cluster.patch(kept, {"metadata": {"finalizers": ["example.com/keep"]}}, kind="strategic")
    cluster.delete("Node", "a")
    wait_for(lambda: not cluster.find(other), "the pod to be collected")
    wait_for(lambda: cluster.get(kept)["status"]["phase"] == "Failed", "the kept pod to fail")
    conditions = {c["type"]: c.get("reason") for c in cluster.get(kept)["status"]["conditions"]}
    assert conditions["DisruptionTarget"] == "DeletionByPodGC"


def test_reset_removes_all_that_was_made(cluster, namespace):
    start_job(cluster, namespace)
    cluster.install_crd(WIDGETS)
    cluster.create(widget("w"))
    cluster.reset()
    kinds = ("Node", "Job", "Pod", "CustomResourceDefinition")
    wait_for(lambda: not any(map(cluster.list, kinds)), "an empty cluster")
    assert not cluster.find("Namespace", namespace)
    cluster.install_crd(WIDGETS)
    assert cluster.list("Widget") == []


def test_reset_gives_each_deletion_a_version_that_a_watch_can_resume_from(cluster):
    nodes = [cluster.create(plain("Node", name)) for name in "abc"]
    query = {"watch": 1, "resourceVersion": nodes[-1]["metadata"]["resourceVersion"]}
    with closing(cluster.connect()) as connection:
        stream = cluster.send(connection, "GET", "/api/v1/nodes", **query)
        cluster.reset()
        events = [json.loads(line) for line in islice(stream, 3)]
    assert [event["type"] for event in events] == ["DELETED"] * 3
    assert len({event["object"]["metadata"]["resourceVersion"] for event in events}) == 3


def test_warnings_and_refusals_reach_the_test(cluster):
    cluster.create({**config_map("a"), "colour": "red"})
    assert cluster.warnings == ['unknown field "colour"']
    with pytest.raises(Refused, match="already exists"):
        cluster.create(config_map("a"))
    assert cluster.kubectl("get", "configmap", "a", "-o", "name").stdout == "configmap/a\n"


def test_a_child_dies_with_its_killed_parent(tmp_path):
    script = (
        "import os, sys, pathlib; from tests.harness import Process\n"
        "child = Process(['sleep', '120'], pathlib.Path(sys.argv[1]))\n"
        "print(child.pid, flush=True); os.kill(os.getpid(), 9)"
    )
    parent = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "log"],
        capture_output=True,
        cwd=programs.TOOLS.parent,
    )
    assert parent.returncode == -signal.SIGKILL
    state = ["ps", "-o", "stat=", "-p", str(int(parent.stdout))]
    wait_for(lambda: subprocess.run(state, capture_output=True).stdout[:1] in b"Z", "its end")


def test_a_program_that_cannot_be_had_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(programs, "TOOLS", tmp_path / "tools")
    with pytest.raises(ProgramMissing, match="etcd is not on PATH, and micromamba"):
        programs.program("etcd")
