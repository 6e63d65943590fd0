"""`closeranks doctor`, and the probe behind the alert, on the chart's install."""

import json
import subprocess
import sys

from tests.builders import deployment, leaves, node, policy
from tests.harness import free_port, wait_for
from tests.harness.chart import CONFIGURATIONS, NAMESPACE
from tests.harness.closeranks import COMMAND

PROBING_OFTEN = (
    sys.executable,
    "-c",
    "from webhook.controllers import reachability; reachability._EVERY_SECONDS = 0.5\n"
    "from webhook.cli.main import main; main()",
)


def doctor(kubeconfig, *flags):
    command = [*COMMAND, "doctor", f"--kubeconfig={kubeconfig}", *flags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    print(done.stdout, done.stderr)
    return done


def test_a_sound_install_passes_and_a_broken_one_fails_and_alerts(cluster, install):
    closeranks = install(leaves({"a": 2}), command=PROBING_OFTEN, replicas=1)
    [replica] = closeranks.replicas
    wait_for(lambda: replica.metric("webhooks_reachable") == 1, "a probe to be answered")
    # The Deployment's pod asks for no accelerator, and runs on a made-up node.
    wait_for(
        lambda: cluster.get("Deployment", "closeranks", NAMESPACE)["status"].get("readyReplicas"),
        "the Deployment to be ready",
    )

    sound = doctor(cluster.kubeconfig)

    assert sound.returncode == 0
    passed = {line.split()[1] for line in sound.stdout.splitlines() if line.startswith("ok")}
    assert passed >= {"replicas", "webhooks", "leader", "rights", "crds", "policies", "nodes"}

    closed = free_port()  # as behind a firewall: the replica is well, and no call comes
    for kind in CONFIGURATIONS:
        configuration = cluster.get(kind, "closeranks")
        for webhook in configuration["webhooks"]:
            webhook["clientConfig"]["service"]["port"] = closed
        cluster.replace(configuration)
    wait_for(lambda: replica.metric("webhooks_reachable") == 0, "a probe to fail")
    replica.kill()
    cluster.delete("Lease", "closeranks", NAMESPACE)
    cluster.delete("RoleBinding", "closeranks", NAMESPACE)
    crd = cluster.get("CustomResourceDefinition", "controls.closeranks.dev")
    del crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"]
    cluster.replace(crd)
    bare = node("bare")
    bare["metadata"]["labels"] = {}
    cluster.create(bare)
    old = {"app.kubernetes.io/name": "karpenter", "app.kubernetes.io/version": "1.4.0"}
    karpenter = deployment("karpenter", 0, namespace="kube-system", gpus=0)
    karpenter["metadata"]["labels"] = old
    cluster.create(karpenter)

    broken = doctor(cluster.kubeconfig, "--format=json")

    assert broken.returncode == 1
    faults = [each for each in json.loads(broken.stdout)["findings"] if each["status"] != "ok"]
    assert all(each["remedy"] for each in faults)
    said = "\n".join("{status} {check} {message}".format(**each) for each in faults)
    for expected in (
        "error webhooks The API server doesn't reach workloads.closeranks.dev",
        "error webhooks The API server doesn't reach validate.closeranks.dev",
        "connection refused",
        "error leader",
        "error rights The ServiceAccount closeranks may not: get, update leases.",
        "error crds The CRD controls.closeranks.dev is outdated",
        "warning nodes No topology labels are on 1 accelerator node: bare.",
        "warning versions Karpenter is 1.4.0.",
    ):
        assert expected in said
    mistyped = f"--from-literal=team.yaml={json.dumps(policy(colocate={'levle': 'bottom'}))}"
    cluster.kubectl("create", "configmap", "closeranks-policies", "-n", NAMESPACE, mistyped)
    assert (
        "don't load: configmap/closeranks-policies/team.yaml" in doctor(cluster.kubeconfig).stdout
    )
    # Someone who may read nothing is not told that all is well.
    cluster.kubectl("create", "serviceaccount", "nobody", "-n", NAMESPACE)
    assert doctor(cluster.kubeconfig_for("nobody", NAMESPACE)).returncode == 2
