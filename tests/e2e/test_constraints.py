"""What else limits a gang's pods on the real scheduler. Leaf `a` is the one it would else get."""

import json
from base64 import b64encode
from collections import Counter

import pytest

from tests.admission.site import HOSTNAME, REQUIRED, apart, pod_term, spread, together
from tests.builders import LAYER_2, LAYER_3, ZONE, deployment, job, leaves, node, pod
from tests.harness import wait_for
from tests.harness.gangs import (
    await_event,
    await_first_try,
    await_message,
    await_phase,
    await_running,
    domains,
    hosts,
)
from tests.harness.webhooks import mutating_webhooks

STRICT = {"level": "bottom"}


def core(kind, name, **spec):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def two_zones():
    return leaves({"a": 2}) + leaves({"b": 3}, spine="spine-2", zone="zone-b")


def placed(stage, workload):
    return await_first_try(stage.cluster, stage.create(workload))


def leaves_of(stage, workload):
    return domains(stage.cluster, placed(stage, workload))


def run_lone_pod(stage, host, name="lone", namespace=None, **traits):
    lone = pod(name, namespace=namespace or stage.namespace, on=host, gpus=0, **traits)
    created = stage.cluster.create(lone)
    await_phase(stage.cluster, created, "Running")
    return created


def test_a_gang_that_its_quota_could_never_hold_starts_once_the_quota_is_raised(stage):
    cluster = stage.cluster
    stage.add_nodes(leaves({"a": 4, "b": 6}))
    quota = stage.create(core("ResourceQuota", "pods", hard={"pods": "3"}))
    wait_for(lambda: cluster.get(quota)["status"].get("hard"), "the quota to be counted")
    train = stage.create(deployment(pods=4, settings=STRICT))

    assert "could never hold the gang's 4 pods" in await_event(cluster, train, "Stuck")
    assert not any(pod["spec"].get("nodeName") for pod in cluster.list("Pod", stage.namespace))
    cluster.patch(quota, {"spec": {"hard": {"pods": "4"}}})
    assert domains(cluster, await_running(cluster, train)) == {"a"}


def test_pods_with_one_host_port_get_a_node_each(stage):
    stage.add_nodes(leaves({"a": 2, "b": 3, "c": 4}))
    found = []
    for name in ("one", "two"):
        train = job(name, 3, gpus=2)
        ports = [{"containerPort": 29500, "hostPort": 29500}]
        train["spec"]["template"]["spec"]["containers"][0]["ports"] = ports
        found.append(hosts(placed(stage, train)))

    assert found == [["b-00", "b-01", "b-02"], ["c-00", "c-01", "c-02"]]


def test_pods_that_must_be_apart_get_a_node_each(stage):
    stage.add_nodes(two_zones())

    running = placed(stage, deployment(pods=3, gpus=1, settings=STRICT, affinity=apart(HOSTNAME)))

    assert sorted(hosts(running)) == ["b-00", "b-01", "b-02"]


@pytest.mark.parametrize("key", [HOSTNAME, LAYER_3, ZONE])
def test_a_gang_keeps_away_from_a_pod_that_its_anti_affinity_names(stage, key):
    stage.add_nodes(two_zones())
    run_lone_pod(stage, "a-00", labels={"app": "noisy"})

    assert leaves_of(stage, job(pods=2, affinity=apart(key, app="noisy"))) == {"b"}


@pytest.mark.parametrize(
    ("reach", "expected"),
    [({}, "a"), ({"namespaceSelector": {}}, "b"), ({"namespaces": ["kube-system"]}, "a")],
)
def test_a_gang_keeps_away_from_a_pod_whose_anti_affinity_reaches_its_namespace(
    stage, reach, expected
):
    stage.add_nodes(two_zones())
    affinity = {"podAntiAffinity": {REQUIRED: [pod_term(HOSTNAME, app="train") | reach]}}
    run_lone_pod(stage, "a-00", namespace="default", affinity=affinity)

    assert leaves_of(stage, deployment(pods=2, settings=STRICT)) == {expected}


def test_a_gang_waits_for_such_a_pod_to_go_and_says_so(stage):
    stage.add_nodes(leaves({"a": 2}))
    lone = run_lone_pod(stage, "a-00", affinity=apart(ZONE, app="train"))
    train = stage.create(deployment(pods=2, settings=STRICT))
    await_message(stage.cluster, train, "another pod's podAntiAffinity rules out")

    stage.cluster.delete(lone, gracePeriodSeconds=0)

    await_first_try(stage.cluster, train)


def test_pods_that_follow_another_pod_are_not_held_and_run_beside_it(stage):
    stage.add_nodes(two_zones())
    run_lone_pod(stage, "b-00", labels={"app": "db"})

    train = stage.create(job(pods=2, settings=STRICT, affinity=together(ZONE, app="db")))

    assert domains(stage.cluster, await_running(stage.cluster, train)) == {"b"}


@pytest.mark.parametrize(("host", "expected"), [("b-00", "b"), ("in-no-zone", "a")])
def test_pods_that_follow_each_other_follow_a_like_pod_if_it_is_in_a_zone(stage, host, expected):
    stage.add_nodes([*two_zones(), node("in-no-zone", gpus=0)])
    run_lone_pod(stage, host, labels={"team": "x"})

    train = job(pods=2, labels={"team": "x"}, affinity=together(ZONE, team="x"))

    assert leaves_of(stage, train) == {expected}


def test_a_spread_counts_the_pods_of_other_workloads(stage):
    stage.add_nodes(two_zones())
    run_lone_pod(stage, "a-00", labels={"team": "x"})
    constraints = spread(HOSTNAME, team="x")

    train = job(pods=2, labels={"team": "x"}, topologySpreadConstraints=constraints)

    assert leaves_of(stage, train) == {"b"}


def test_a_spread_that_selects_only_other_pods_keeps_a_gang_from_their_crowded_zone(stage):
    stage.add_nodes(two_zones())
    for name in ("one", "two"):
        run_lone_pod(stage, "a-00", name, labels={"app": "cache"})

    train = job(pods=2, topologySpreadConstraints=spread(ZONE, app="cache"))

    assert leaves_of(stage, train) == {"b"}


def test_a_spread_allows_a_second_pod_on_a_node_once_every_node_has_one(stage):
    stage.add_nodes(leaves({"a": 2}))
    for name in ("one", "two"):
        constraints = spread(HOSTNAME, team="x")
        train = job(name, 2, gpus=2, labels={"team": "x"}, topologySpreadConstraints=constraints)

        assert Counter(hosts(placed(stage, train))) == {"a-00": 1, "a-01": 1}


def runtime_class(**fields):
    kind = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass"}
    return {**kind, "metadata": {"name": "sandbox"}, "handler": "sandbox", **fields}


def test_a_gang_that_its_runtime_class_confines_to_small_leaves_gets_the_next_level(stage):
    stage.add_nodes(leaves({"a": 4}) + leaves({"b": 2, "c": 2}, spine="spine-2", zone="zone-b"))
    stage.create(runtime_class(scheduling={"nodeSelector": {ZONE: "zone-b"}}))

    running = placed(stage, job(pods=4, runtimeClassName="sandbox"))

    assert domains(stage.cluster, running, LAYER_2) == {"spine-2"}


def test_a_runtime_classes_overhead_is_counted(stage):
    stage.add_nodes(two_zones())
    stage.create(runtime_class(overhead={"podFixed": {"cpu": "100"}}))

    assert leaves_of(stage, job(pods=3, gpus=2, runtimeClassName="sandbox")) == {"b"}


def test_a_limit_ranges_default_request_is_counted(stage):
    stage.add_nodes(two_zones())
    limits = [{"type": "Container", "defaultRequest": {"cpu": "100"}}]
    stage.create(core("LimitRange", "cpu", limits=limits))

    assert leaves_of(stage, job(pods=3, gpus=2)) == {"b"}


def test_an_injected_sidecar_is_counted(stage):
    stage.add_nodes(two_zones())
    sidecar = {"name": "mesh", "image": "mesh:1", "resources": {"requests": {"cpu": "100"}}}
    patch = [{"op": "add", "path": "/spec/containers/-", "value": sidecar}]
    answer = {"patchType": "JSONPatch", "patch": b64encode(json.dumps(patch).encode()).decode()}
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}
    webhook = {"name": "mesh.example.com", "rules": [rule | {"resources": ["pods"]}]}
    probe = pod("probe", namespace=stage.namespace)

    with mutating_webhooks(stage.cluster, "mesh", [webhook], lambda request: answer):
        wait_for(
            lambda: stage.cluster.create(probe, dryRun="All")["spec"]["containers"][1:], "a sidecar"
        )

        assert leaves_of(stage, job(pods=3, gpus=2)) == {"b"}
