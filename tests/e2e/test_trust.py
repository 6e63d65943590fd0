"""What a tenant with full rights in its own namespace can't do to others."""

import json
from contextlib import suppress
from copy import deepcopy

import pytest

from tests import builders
from tests.builders import LAYER_3, job, leaves, policy
from tests.harness import Client, Refused, wait_for
from tests.harness.chart import Installed
from tests.harness.client import refusal
from tests.harness.gangs import (
    await_event,
    await_gated,
    await_running,
    create_all,
    domains,
    hosts,
    is_gated,
    pods_of,
)
from tests.server.reviews import review
from webhook.admission.owners import CONTROLLER_LABELS
from webhook.workloads.affinity import PREFERRED

GANG, HOST, PLACEMENT = (f"closeranks.dev/{key}" for key in ("gang", "host", "placement"))
RBAC = "rbac.authorization.k8s.io"
SPREAD = [{"maxSkew": 1, "topologyKey": LAYER_3, "whenUnsatisfiable": "ScheduleAnyway"}]
RULES = [
    {
        "name": "image",
        "require": "workload.roles.all(r, r.template.spec.containers[0].image != 'banned')",
        "message": "That image is banned.",
    },
    {
        "name": "no-skipping",
        "require": "!object.metadata.?annotations[?'closeranks.dev/skip'].hasValue()",
        "message": "Gangs wait their turn here.",
    },
]
POLICIES = [
    policy("site", rules=RULES),
    policy(
        "vip",
        "HardwareTier",
        taint={"key": "vip"},
        nodeLabels={"tier": "vip"},
        match={"namespaces": ["vip"]},
    ),
]


@pytest.fixture(scope="module")
def closeranks(control_plane, program):
    program("helm")
    files = {"site.yaml": "\n---\n".join(map(json.dumps, POLICIES))}
    try:
        create_all(control_plane, leaves({"rack-7": 2}))
        with Installed(control_plane, replicas=1, policies={"files": files}) as installed:
            yield installed
            assert not installed.errors()
    finally:
        control_plane.reset()


@pytest.fixture
def cluster(control_plane, closeranks):
    """Keeps the install, and frees the nodes for the next test."""
    yield control_plane
    for each in (*control_plane.list("Job"), *control_plane.list("Pod", labelSelector=f"!{GANG}")):
        with suppress(Refused):  # an earlier test's may just have ended
            control_plane.delete(each)
    wait_for(lambda: not control_plane.list("Pod", labelSelector=GANG), "the gangs to go")
    closeranks.await_free(16)


@pytest.fixture
def tenant(cluster):
    """A client with every right in `tenant.namespace`, and none elsewhere."""
    namespace = cluster.create_namespace()
    named = {"metadata": {"name": "tenant", "namespace": namespace}}
    cluster.create({"apiVersion": "v1", "kind": "ServiceAccount", **named})
    binding = {
        "subjects": [{"kind": "ServiceAccount", **named["metadata"]}],
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
    }
    cluster.create({"apiVersion": f"{RBAC}/v1", "kind": "RoleBinding", **named, **binding})
    client = Client(cluster.port, cluster.token_for("tenant", namespace))
    client.tls, client.namespace = cluster.tls, namespace
    wait_for(lambda: not refusal(client, job(namespace=namespace)), "the tenant's rights")
    return client


def denial(client, obj, changes, **params):
    try:
        client.patch(obj, changes, **params)
    except Refused as error:
        return error.message
    return ""


def test_a_tenant_cannot_jump_the_queue(cluster, namespace, tenant):
    running = await_running(cluster, cluster.create(job("running", 2, namespace=namespace)))
    first = cluster.create(job("first", 2, namespace=namespace))
    await_gated(cluster, first)
    forged = job(pods=2, namespace=tenant.namespace, settings={"domain": "rack-7", "gang-size": 1})
    forged["spec"]["template"]["metadata"] = {
        "creationTimestamp": "2001-01-01T00:00:00Z",
        "annotations": {HOST: "rack-7-00", PLACEMENT: '{"startWhenFull": true}'},
    }
    late = tenant.create(forged)
    pod = await_gated(cluster, late)[0]

    ungate = {"spec": {"schedulingGates": None}}
    wait_for(lambda: denial(tenant, pod, ungate, dryRun="All"), "the guard to be in force")
    for changes in (
        ungate,
        {"metadata": {"labels": {GANG: None}}},
        {"metadata": {"annotations": {HOST: "rack-7-00"}}},
        {"metadata": {"annotations": {PLACEMENT: None}}},
    ):
        assert "Only closeranks" in denial(tenant, pod, changes)
    submitter = {"metadata": {"annotations": {"closeranks.dev/submitter": "bob"}}}
    assert "says who created the pod" in denial(tenant, pod, submitter)
    assert denial(tenant, pod, {"metadata": {"labels": {"own": "business"}}}) == ""
    assert denial(cluster, pod, ungate, dryRun="All") == ""
    skipping = job("skipping", namespace=tenant.namespace, settings={"skip": "true"})
    assert "Gangs wait their turn here." in refusal(tenant, skipping)

    cluster.kubelet.finish(running)

    await_running(cluster, first)
    assert all(map(is_gated, await_gated(cluster, late)))


def test_a_tenant_cannot_hold_room_without_pods(cluster, namespace, tenant, closeranks):
    own = {"namespace": tenant.namespace, "settings": {"pin": "rack-7"}}
    tenant.create(job("suspended", 2, spec={"suspend": True}, **own))
    tenant.create(job("elsewhere", 2, spec={"managedBy": "example.com/nobody"}, **own))
    tenant.create(job("dry", 2, **own), dryRun="All")
    held = tenant.create(job("held", 2, schedulingGates=[{"name": "example.com/never"}], **own))
    await_event(cluster, held, "Waiting", "another scheduling gate")
    # Nor can someone who calls the webhook directly.
    assert closeranks.leader().page("/mutate", review(object=job(pods=2)))[0] == 200

    train = cluster.create(job(pods=2, namespace=namespace))

    assert domains(cluster, await_running(cluster, train)) == {"rack-7"}


def test_a_copy_of_another_namespaces_pod_does_not_join_its_gang(cluster, namespace, tenant):
    busy = cluster.create(builders.pod("busy", namespace=namespace, on="rack-7-00"))
    wait_for(lambda: cluster.get(busy)["status"]["phase"] == "Running", "the node to be taken")
    train = cluster.create(job(pods=2, namespace=namespace))
    copy = deepcopy(await_gated(cluster, train)[0])
    kept = ("name", "labels", "annotations")
    copy["metadata"] = {key: copy["metadata"][key] for key in kept}
    [term] = copy["spec"]["affinity"]["podAffinity"][PREFERRED]
    del term["podAffinityTerm"][
        "matchLabelKeys"
    ]  # the API server has merged them into the selector
    # With an owner, it is not rewritten as a bare Pod would be.
    owner = tenant.create(job("owner", 2, namespace=tenant.namespace, spec={"suspend": True}))
    reference = {"apiVersion": "batch/v1", "kind": "Job", "name": "owner"}
    copy["metadata"]["ownerReferences"] = [{**reference, "uid": owner["metadata"]["uid"]}]
    copy = tenant.create(copy, tenant.namespace)
    assert is_gated(copy)
    assert (
        copy["metadata"]["labels"][GANG] == pods_of(cluster, train)[0]["metadata"]["labels"][GANG]
    )

    cluster.delete(busy)

    assert hosts(await_running(cluster, train)) == ["rack-7-00", "rack-7-01"]
    await_event(cluster, train, "Placed", "Released 2 pods")
    assert hosts([cluster.get(copy)]) == [""]


def test_nothing_that_a_tenant_writes_gets_round_a_denial(cluster, tenant):
    rewritten = tenant.create(job(pods=2, namespace=tenant.namespace), dryRun="All")
    forged = job(pods=2, namespace=tenant.namespace, topologySpreadConstraints=SPREAD)
    forged["metadata"]["annotations"] = rewritten["metadata"]["annotations"]
    assert "network-spread" in refusal(tenant, forged)

    child = builders.pod("child", namespace=tenant.namespace, tolerations=[{"operator": "Exists"}])
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "1"}
    child["metadata"]["ownerReferences"] = [{**owner, "controller": True}]
    assert "tier-not-allowed" in refusal(tenant, child)

    pod = tenant.create(builders.pod("plain", namespace=tenant.namespace, gpus=0))
    tolerate = [{"op": "add", "path": "/spec/tolerations/-", "value": {"operator": "Exists"}}]
    assert "tier-not-allowed" in denial(tenant, pod, tolerate)
    swap = [{"op": "replace", "path": "/spec/containers/0/image", "value": "banned"}]
    assert "That image is banned." in denial(tenant, pod, swap)


@pytest.mark.parametrize("label", CONTROLLER_LABELS)
@pytest.mark.parametrize(
    ("gpus", "notes"),
    [(0, {}), (8, {}), (8, {"group": "g", "group-size": "2", "submitter": "bob", "domain": "x"})],
    ids=["in a tier", "single", "in a group"],
)
def test_a_controllers_label_on_a_bare_pod_changes_nothing(cluster, label, gpus, notes):
    namespace = "vip" if not gpus else "forging"
    if not cluster.find("Namespace", namespace):
        cluster.create_namespace(namespace)

    def admitted(labels):
        pod = builders.pod("bare", namespace=namespace, gpus=gpus, labels=labels)
        pod["metadata"] |= builders.metadata("bare", namespace, notes)
        stored = cluster.create(pod, dryRun="All")
        return stored["spec"], stored["metadata"]["annotations"]

    assert admitted({label: "forged"}) == admitted({})


def test_a_controllers_pod_with_no_accelerator_costs_no_call(cluster, namespace, closeranks):
    web = cluster.create(job("web", 2, namespace=namespace, gpus=0, spec={"suspend": True}))
    before = closeranks.leader().metric("admission_decisions_total", route="mutate-pod")

    cluster.patch(web, {"spec": {"suspend": False}})

    await_running(cluster, web)
    assert closeranks.leader().metric("admission_decisions_total", route="mutate-pod") == before


def test_other_updates_of_a_pod_are_not_even_reviewed(cluster, tenant, closeranks):
    pod = tenant.create(builders.pod("plain", namespace=tenant.namespace, gpus=0))
    before = closeranks.leader().metric("admission_decisions_total")

    for fields in ({"labels": {"a": "b"}}, {"annotations": {"a": "b"}}):
        tenant.patch(pod, {"metadata": fields})
    tenant.patch(pod, {"spec": {"activeDeadlineSeconds": 600}})

    assert closeranks.leader().metric("admission_decisions_total") == before


def test_no_open_page_and_no_event_names_another_tenant(cluster, namespace, tenant, closeranks):
    await_running(cluster, cluster.create(job("secret-model", 2, namespace=namespace)))
    waiting = tenant.create(job(pods=2, namespace=tenant.namespace))
    told = "".join(tenant.warnings) + await_event(tenant, waiting, "Waiting")
    replica = closeranks.leader()
    told += replica.page("/mutate", review(object=job(pods=2)))[1]
    pages = "".join(replica.page(p)[1] for p in ("/metrics", "/readyz", "/healthz", "/no-such"))

    assert "closeranks_gangs_waiting 1" in pages
    assert [name for name in (namespace, "secret-model") if name in told + pages] == []
    assert [name for name in (tenant.namespace, "rack-7", "spine-1") if name in pages] == []
