"""What audit mode reports, and what a new rule does to stored workloads."""

import json

from tests.builders import deployment, job, leaves, policy
from tests.harness import wait_for
from tests.harness.client import refusal
from tests.harness.gangs import await_running
from tests.manifests.samples import lint_json
from webhook.policy.loading import load_policies

AUDIT = policy("default", priority=-1000, mode="audit")
ENFORCE = policy("default", priority=-1000, singlePods="queue")
CAP = {"name": "cap", "require": "workload.accelerators <= 16", "message": "At most 16."}


def publish(closeranks, policies):
    closeranks.write_policies(policies)
    revision = load_policies(closeranks.policies).revision
    wait_for(lambda: closeranks.replicas[0].metric("policy_info", revision=revision), "the reload")


def test_audit_mode_says_what_enforcing_would_do(cluster, namespace, serve, tmp_path):
    closeranks = serve(leaves({"a": 2, "b": 2, "c": 1}))
    publish(closeranks, [AUDIT])
    [replica], live = closeranks.replicas, ("--cluster", "--kubeconfig", cluster.kubeconfig)
    await_running(cluster, cluster.create(job("wide", 3), namespace))
    await_running(cluster, cluster.create(job("next", 2), namespace))
    closeranks.await_free(0)
    cluster.create(job("late", 2), namespace)
    (tmp_path / "fleet.yaml").write_text(json.dumps(ENFORCE))

    code, report = lint_json(*live, "--policies", closeranks.policies)
    _, changes = lint_json(*live, "--policies", tmp_path, "--against", closeranks.policies)

    found = {(each["name"], each["rule"]) for each in report["findings"]}
    assert code == 0
    assert found >= {("wide", "would-be-gang"), ("wide", "scattered"), ("late", "would-wait")}
    assert not found & {("wide", "would-wait"), ("late", "scattered")}
    assert replica.metric("audit_outcomes_total", outcome="gang") == 3
    assert replica.metric("scattered_workloads") == sum(rule == "scattered" for _, rule in found)
    assert "would-wait" in replica.logged(message="admission", object="late")[0]["audit"]
    assert {
        each["name"] for each in changes["findings"] if each["rule"] == "placement-changed"
    } == {"wide", "next", "late"}


def test_what_breaks_a_new_rule_cant_be_scaled_up_and_a_reload_names_what_it_drops(
    cluster, namespace, serve
):
    closeranks = serve(leaves({"a": 6}))
    stored = cluster.create(deployment(pods=4), namespace)
    await_running(cluster, stored)
    publish(closeranks, [policy(rules=[CAP])])

    def scale(replicas):
        return cluster.kubectl(
            "scale", "deployment/train", f"--replicas={replicas}", "-n", namespace, check=False
        )

    assert "may not grow" in scale(5).stderr
    assert scale(3).returncode == 0
    publish(closeranks, [])
    assert not refusal(cluster, job(pods=4, namespace=namespace))
    assert scale(5).returncode == 0
    [told] = closeranks.replicas[0].logged(message="a policy edit has dropped some policies")
    assert told["dropped"] == "PlacementPolicy/site, Rule/site/cap"
