"""The chart and the plain manifests, from install to uninstall."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import product

from tests import builders
from tests.builders import LAYER_3, deployment, job, leaves, pod, policy, stateful_set
from tests.cluster.objects import config_map
from tests.harness import hurried, wait_for
from tests.harness.chart import CONFIGURATIONS, DEPLOY, NAMESPACE, Applied
from tests.harness.client import refusal
from tests.harness.closeranks import COMMAND
from tests.harness.crds import install_crds
from tests.harness.gangs import (
    STRICT,
    await_event,
    await_gang,
    await_replaced,
    await_running,
    domains,
    full_with_one_waiting,
    is_gated,
    note,
    pods_of,
)

POLICIES = [
    policy(
        "moving",
        match={"selector": {"matchLabels": {"moves": "yes"}}},
        gang={"onFailure": "regroup"},
    ),
    policy(
        "racks",
        "Topology",
        levels=[{"name": "rack"}],
        inventory={"configMap": {"name": "racks", "key": "racks.json"}},
    ),
]
RACKS = {"apiVersion": "topology.gpustack.ai/v1alpha1", "nodes": {"plain": {"rack": "r1"}}}
COSCHEDULED = {"schedulerName": "scheduler-plugins-scheduler"}
POD_GROUP = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup"}
REQUEST = re.compile(
    r"(\w+) /(?:api|apis/([^/]+))/v\w+(?:/namespaces/[^/?]+(?=/))?/(\w+)(/[^/?]+)?(/\w+)?(.*)"
)


def right_needed(line):
    method, group, resource, name, subresource, query = REQUEST.fullmatch(line).groups("")
    reading = "get" if name else "watch" if "watch=" in query else "list"
    verb = {"GET": reading, "POST": "create", "PUT": "update"}.get(method, method.lower())
    return group, resource + subresource, verb


def rights_granted(cluster):
    roles = (cluster.get(kind, "closeranks", NAMESPACE) for kind in ("ClusterRole", "Role"))
    rules = (rule for role in roles for rule in role["rules"])
    return {r for x in rules for r in product(x["apiGroups"], x["resources"], x["verbs"])}


def run_the_release_job(cluster):
    """Plays the container of the uninstall Job's pod."""
    selector = "app.kubernetes.io/component=release"
    [pod] = wait_for(
        lambda: cluster.list("Pod", NAMESPACE, labelSelector=selector), "the Job's pod"
    )
    kubeconfig = cluster.kubeconfig_for(pod["spec"]["serviceAccountName"], NAMESPACE)
    command = [*COMMAND, *pod["spec"]["containers"][0]["args"], f"--kubeconfig={kubeconfig}"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    wait_for(lambda: cluster.get(pod)["status"]["phase"] == "Running", "the pod to be bound")
    cluster.kubelet.finish([pod])
    return done.stdout + done.stderr


def left_behind(cluster):
    kinds = (*CONFIGURATIONS, "ClusterRole", "ClusterRoleBinding", "ValidatingAdmissionPolicy")
    kinds += ("ValidatingAdmissionPolicyBinding", "Deployment", "Service", "Secret")
    kinds += ("CustomResourceDefinition",)
    selector = "app.kubernetes.io/name=closeranks"
    found = (each for kind in kinds for each in cluster.list(kind, labelSelector=selector))
    return [each["metadata"]["name"] for each in found]


def test_serve_does_its_whole_job_with_the_charts_rights_and_needs_them_all(
    cluster, namespace, install
):
    install_crds(cluster, [POD_GROUP], schemas=False)
    closeranks = install(
        [*leaves({"a": 2, "b": 2, "c": 2, "d": 2}), builders.node("plain", gpus=0)],
        command=hurried.COMMAND,
        proxied=True,
        labelNodes=True,
        policies={"files": {"site.yaml": "\n---\n".join(map(json.dumps, POLICIES))}},
    )
    # Its pods pass the namespace's `restricted` standard, or they would not have been created.
    wait_for(lambda: len(cluster.list("Pod", NAMESPACE)) == 2, "the Deployment's pods")
    spread = {"maxSkew": 1, "topologyKey": LAYER_3, "whenUnsatisfiable": "ScheduleAnyway"}
    spreading = job(namespace=namespace, topologySpreadConstraints=[spread])
    assert "denied the request" in refusal(cluster, spreading)

    moving = job("moving", 2, namespace=namespace)
    moving["metadata"]["labels"] = {"moves": "yes"}
    moving = cluster.create(moving)
    before = await_running(cluster, moving)
    assert domains(cluster, before) == {"a"}
    await_event(cluster, moving, "Placed")
    cluster.kubelet.die("a-01")
    after = await_replaced(cluster, moving, before)
    assert domains(cluster, after) == {"b"}
    wait_for(lambda: note(cluster, moving, "domain") == "b", "the new domain to be written back")
    await_gang(cluster, moving, phase="Running")
    cluster.kubelet.finish(after)
    wait_for(lambda: not cluster.list("Gang", namespace), "its Gang to be deleted")

    scaled = [
        cluster.create(deployment("one", 2, gpus=1, namespace=namespace, settings=STRICT)),
        cluster.create(stateful_set("two", 2, gpus=1, namespace=namespace)),
        cluster.create(deployment("three", 2, gpus=1, namespace=namespace, **COSCHEDULED)),
    ]
    [group] = wait_for(lambda: cluster.list("PodGroup", namespace), "a PodGroup")
    for workload in scaled:
        cluster.patch(workload, {"spec": {"replicas": 3}}, subresource="scale")
    wait_for(lambda: cluster.get(group)["spec"]["minMember"] == 3, "the PodGroup to grow")
    wait_for(
        lambda: {note(cluster, each, "gang-size") for each in scaled[:2]} == {"3"}, "the new sizes"
    )

    cluster.create(config_map("racks", **{"racks.json": json.dumps(RACKS)}), NAMESPACE)
    wait_for(lambda: "r1" in cluster.get("Node", "plain")["metadata"]["labels"].values(), "a label")

    used = {right_needed(line) for proxy in closeranks.proxies.values() for line in proxy.requests}
    granted = rights_granted(cluster)
    # Other operators' kinds are not installed here.
    served = {group["name"] for group in cluster.request("GET", "/apis")["groups"]} | {""}
    unused = {right for right in granted - used if right[0] in served}
    unused.discard(("scheduling.k8s.io", "podgroups", "watch"))  # nor is this one of a served group
    unused -= {right for right in unused if right[1] == "shareusages"}  # see test_shares.py
    unused -= {right for right in unused if right[1] == "controls"}  # see test_controls.py
    unused -= {right for right in unused if right[1] == "fitqueries"}  # see test_fits.py
    unused.discard(("batch", "jobs/status", "patch"))  # which test_controls.py needs to requeue
    unused.discard(("", "configmaps", "patch"))  # see test_nodes.py
    unused.discard(("closeranks.dev", "runlogs", "delete"))  # which waits for 90 days
    # The leader looks for requests for nodes that were left behind, and takes a 403 for none.
    optional = {
        ("authentication.k8s.io", "selfsubjectreviews", "create"),  # which every user may
        ("", "podtemplates", "list"),
        ("autoscaling.x-k8s.io", "provisioningrequests", "list"),
    }
    assert (used - granted - optional, unused) == (set(), set())
    assert not any("Forbidden" in replica.output for replica in closeranks.replicas)


def test_an_upgrade_keeps_the_certificates_and_uninstalling_leaves_no_pod_gated(
    cluster, namespace, install
):
    closeranks = install(leaves({"a": 2}), replicas=1)
    _, waiting = full_with_one_waiting(cluster, namespace)
    keys, bundles = cluster.get("Secret", "closeranks-tls", NAMESPACE)["data"], closeranks.bundles()
    closeranks.leader().kill()  # so that nothing mends what the upgrade might break

    closeranks.upgrade(webhooks={"strict": True})

    assert cluster.get("Secret", "closeranks-tls", NAMESPACE)["data"] == keys
    assert closeranks.bundles() == bundles == {keys["ca.crt"]}
    wait_for(
        lambda: "failed calling webhook" in refusal(cluster, job(namespace=namespace)),
        "strict mode to refuse Jobs",
    )
    replacement = pod("replacement", namespace=namespace)
    owners = pods_of(cluster, waiting)[0]["metadata"]["ownerReferences"]
    replacement["metadata"]["ownerReferences"] = owners
    assert refusal(cluster, replacement) == ""
    owners[0]["controller"] = False
    assert "failed calling webhook" in refusal(cluster, replacement)
    for untouched in ("kube-system", NAMESPACE):
        enabled = {"metadata": {"labels": {"closeranks.dev/enabled": "true"}}}
        cluster.patch("Namespace", enabled, untouched)
        assert refusal(cluster, job(namespace=untouched)) == ""
    cluster.patch("Namespace", {"metadata": {"labels": None}}, "kube-system")
    for change in ({"finalizers": ["example.com/hold"]}, {"finalizers": None}):
        cluster.patch(waiting, {"metadata": change})
    cluster.patch(pods_of(cluster, waiting)[0], {"metadata": {"labels": {"seen": "yes"}}})

    # As if the leader had died between suspending it and resuming it.
    requeued = job("requeued", 2, settings={"requeued": "true"}, spec={"suspend": True})
    requeued = cluster.create(requeued)

    with ThreadPoolExecutor(1) as pool:
        uninstalling = pool.submit(closeranks.helm, "uninstall", "closeranks")
        printed = run_the_release_job(cluster)
        uninstalling.result()

    assert printed.endswith("Resumed 1 workload.\nReleased 2 pods.\n")
    assert cluster.get(requeued)["spec"]["suspend"] is False
    assert not any(map(is_gated, cluster.list("Pod")))
    wait_for(lambda: left_behind(cluster) == ["runlogs.closeranks.dev"], "the rest to go")


def test_the_plain_manifests_install_and_uninstall(cluster, namespace, install):
    install(leaves({"a": 2}), how=Applied)
    _, waiting = full_with_one_waiting(cluster, namespace)

    cluster.kubectl("apply", "-k", DEPLOY / "uninstall")
    assert run_the_release_job(cluster).endswith("Released 2 pods.\n")
    for folder in (DEPLOY / "uninstall", DEPLOY):
        cluster.kubectl("delete", "-k", folder, "--ignore-not-found", "--wait=false")

    wait_for(lambda: not left_behind(cluster), "all of it to go")
    cluster.kubelet.finish(pods_of(cluster, job("running", namespace=namespace)))
    assert domains(cluster, await_running(cluster, waiting)) == {"a"}
