"""`closeranks queue`, on Gangs that a real API server holds."""

import json
import os
import subprocess
import sysconfig
import time

from tests.cluster.objects import config_map, grant
from tests.manifests.samples import closeranks
from webhook.cluster.crds import gang_crd
from webhook.cluster.gangs import to_object
from webhook.scheduler.status import Gang, Phase, Spec, Status, WorkloadReference, timestamp


def add_gang(cluster, namespace, name, waited=0, **fields):
    uid = cluster.create(config_map(name), namespace)["metadata"]["uid"]
    owner = WorkloadReference(api_version="v1", kind="ConfigMap", name=name, uid=uid)
    usual = {
        "phase": Phase.WAITING,
        "waiting_pods": 4,
        "waiting_since": timestamp(time.time() - waited),
    }
    spec, status = Spec(workload=owner, size=4, label=name), Status(**usual | fields)
    cluster.create(to_object(Gang(namespace=namespace, spec=spec, status=status)))


def test_waiting_gangs_are_listed_by_position_then_priority_and_age(cluster, namespace, program):
    cluster.install_crd(gang_crd())
    add_gang(cluster, namespace, "a-young", waited=10)
    add_gang(cluster, namespace, "b-old", waited=600)
    add_gang(cluster, namespace, "c-urgent", priority=5)
    add_gang(cluster, namespace, "d-second", position=2, priority=9)
    add_gang(cluster, namespace, "e-running", phase=Phase.RUNNING, waiting_pods=0)
    start = {"expected_start": timestamp(4_000_000_000), "message": "No\x1b[2J\nroom."}
    add_gang(cluster, "default", "f-first", waited=3 * 86_400, position=1, **start)

    def queue(*flags):
        return closeranks("queue", "--kubeconfig", cluster.kubeconfig, *flags).stdout

    first, *rest = json.loads(queue("-A", "--format=json"))["gangs"]
    assert first.pop("waitingSeconds") >= 3 * 86_400
    assert first == {
        "namespace": "default",
        "kind": "ConfigMap",
        "name": "f-first",
        "position": 1,
        "pods": 4,
        "priority": 0,
        "expectedStart": "2096-10-02T07:06:40Z",
        "message": "No\x1b[2J\nroom.",
    }
    assert [each["name"] for each in rest] == ["d-second", "c-urgent", "b-old", "a-young"]
    assert [(each["position"], each["expectedStart"]) for each in rest[1:]] == [(None, None)] * 3
    assert len(queue("-n", namespace).splitlines()) == 1 + 4
    assert queue("-n", "kube-public") == "No gang waits in the namespace 'kube-public'.\n"

    plugin = subprocess.check_output(
        [program("kubectl"), "closeranks", "queue", f"--kubeconfig={cluster.kubeconfig}"],
        env=os.environ | {"PATH": sysconfig.get_path("scripts")},
        text=True,
    )
    _, row = plugin.splitlines()
    assert row.split()[:6] == ["1", "default", "ConfigMap/f-first", "4", "0", "3d"]
    assert row.endswith("No\\x1b[2J\\nroom.")


def test_what_stands_in_the_way_is_named(cluster, namespace):
    def complaint(kubeconfig, *flags):
        result = closeranks("queue", "--kubeconfig", kubeconfig, *flags)
        assert (result.exit_code, result.stdout) == (2, "")
        return result.stderr

    grant(cluster, namespace, "ada", [])
    ada = cluster.kubeconfig_for("ada", namespace)
    assert "closeranks crds | kubectl apply" in complaint(cluster.kubeconfig)
    assert "may not list Gangs in the namespace 'default'" in complaint(ada)
    assert "Name your own with --namespace" in complaint(ada, "-A")
    assert "either" in complaint(ada, "-A", "-n", namespace)
    assert "not a valid namespace" in complaint(ada, "-n", "a/b")
