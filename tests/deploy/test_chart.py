"""What the chart renders. tests/e2e/test_install.py installs it."""

import json
import os
import re
import subprocess
from base64 import b64encode
from itertools import product
from pathlib import Path

import pytest
import yaml

from tests.builders import policy
from tests.harness.chart import CHART, CONFIGURATIONS, DEPLOY, NAMESPACE
from webhook.cli.serve import command as serve
from webhook.controllers.workloads import gang_kinds
from webhook.doctor.rights import needed
from webhook.policy.schema import policy_schema
from webhook.server.configuration import configurations
from webhook.workloads.kinds import Kinds

EVERYTHING = {
    "image": {"digest": "sha256:" + "0" * 64, "pullSecrets": ["registry"]},
    "reserveAfter": "1h30m",
    "queueOrder": "age",
    "labelNodes": True,
    "capacityBlocks": True,
    "provisioning": {"placeholders": True, "provisioningRequests": True},
    "commonLabels": {"owner": "platform"},
    "serviceAccount": {"annotations": {"example.com/role": "closeranks"}},
    "extraArgs": ["--log-level=debug"],
    "extraEnv": [{"name": "NO_PROXY", "value": "10.0.0.0/8"}],
    "webhooks": {"strict": True, "allNamespaces": True, "extraResources": ["runs.example.com"]},
    "policies": {"files": {"team.yaml": "# {{ not a template }} é\r\na: '\tb'\n\n"}},
    "certificates": {"source": "cert-manager", "clientCAConfigMap": "api-server-ca"},
    "networkPolicy": {"enabled": True, "from": [{"ipBlock": {"cidr": "192.0.2.0/24"}}]},
    "monitoring": dict.fromkeys(("serviceMonitor", "prometheusRule", "dashboard"), True),
    "priorityClassName": "system-cluster-critical",
    "podLabels": {"team": "platform"},
    "nodeSelector": {"pool": "system"},
    "tolerations": [{"key": "system", "operator": "Exists"}],
}


@pytest.fixture(scope="module")
def template(program):
    def run(values):
        flags = ("--namespace", NAMESPACE, "--kube-version=1.31.0", "--values=-")
        command = [program("helm"), "template", "closeranks", CHART, *flags]
        return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)

    return run


@pytest.fixture(scope="module")
def render(template):
    def run(values):
        done = template(values)
        assert done.returncode == 0, done.stderr
        documents = filter(None, yaml.load_all(done.stdout, yaml.CSafeLoader))
        return {(each["kind"], each["metadata"]["name"]): each for each in documents}

    return run


@pytest.fixture(scope="module")
def default(render):
    return render({})


@pytest.fixture(scope="module")
def everything(render):
    return render(EVERYTHING)


def webhooks(rendered):
    """Those that see real writes."""
    found = (hook for kind in CONFIGURATIONS for hook in rendered[kind, "closeranks"]["webhooks"])
    dry_runs = {"name": "is-a-dry-run", "expression": "request.?dryRun.orValue(false)"}
    real = (hook for hook in found if dry_runs not in hook.get("matchConditions", ()))
    return {hook["name"].partition(".")[0]: hook for hook in real}


def rights(rendered):
    rules = rendered["ClusterRole", "closeranks"]["rules"]
    return {r for x in rules for r in product(x["apiGroups"], x["resources"], x["verbs"])}


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["default", "everything"])
def test_rendering_twice_gives_the_same_bytes_with_nothing_that_is_filled_in_later(
    template, values
):
    first = template(values).stdout
    assert "kind: Deployment" in first
    assert template(values).stdout == first
    assert not re.search(r"caBundle:|BEGIN|tls\.key", first)


def test_the_plain_manifests_are_the_charts_render(program, tmp_path):
    environment = os.environ | {"HELM": str(program("helm"))}
    subprocess.run(["sh", DEPLOY / "render.sh", tmp_path], env=environment, check=True)
    for name in ("closeranks.yaml", "uninstall/release.yaml"):
        assert (DEPLOY / name).read_text() == (tmp_path / name).read_text(), "make manifests"


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["default", "everything"])
def test_doctor_checks_just_the_rights_that_the_chart_grants(render, values):
    rendered = render(values | {"provisioning": {}})
    roles = [("ClusterRole", "closeranks"), ("Role", "closeranks")]
    granted = set()
    for role in map(rendered.get, [*roles, ("Role", "closeranks-autoscaler-status")]):
        where = [role["metadata"].get("namespace", "")]
        for rule in role["rules"]:
            names = rule.get("resourceNames", [""])
            granted |= {*product(rule["apiGroups"], rule["resources"], rule["verbs"], where, names)}
    pod = rendered["Deployment", "closeranks"]["spec"]["template"]["spec"]
    assert set(needed(NAMESPACE, pod, webhooks(rendered)["workloads"])) == granted


def test_by_default_webhooks_fail_open_soon_and_only_where_they_were_asked_for(default):
    for hook in webhooks(default).values():
        assert (hook["failurePolicy"], hook["timeoutSeconds"]) == ("Ignore", 3)
        assert hook["namespaceSelector"]["matchLabels"] == {"closeranks.dev/enabled": "true"}
        assert all("*" not in r["resources"] + r["apiGroups"] for r in hook["rules"])
    [name] = (name for kind, name in default if kind == CONFIGURATIONS[0])
    assert name < "kueue-mutating-webhook-configuration"  # they are called in order of name


def test_nothing_ever_matches_kube_system_or_our_own_namespace(default, everything):
    left_out = {
        "key": "kubernetes.io/metadata.name",
        "operator": "NotIn",
        "values": ["kube-system", NAMESPACE],
    }
    for rendered in (default, everything):
        guard = rendered["ValidatingAdmissionPolicy", "closeranks"]["spec"]["matchConstraints"]
        for each in (*webhooks(rendered).values(), guard):
            assert each["namespaceSelector"]["matchExpressions"] == [left_out]


def test_strict_mode_fails_closed_except_for_the_gate(everything):
    assert {name: hook["failurePolicy"] for name, hook in webhooks(everything).items()} == {
        "workloads": "Fail",
        "bare-pods": "Fail",
        "gang-pods": "Ignore",
        "single-pods": "Ignore",
        "validate": "Fail",
    }


def test_no_pod_is_mutated_on_update(default):
    rules = (
        r for hook in default[CONFIGURATIONS[0], "closeranks"]["webhooks"] for r in hook["rules"]
    )
    assert [rule["operations"] for rule in rules if "pods" in rule["resources"]] == [["CREATE"]] * 3


def test_webhook_config_prints_the_charts_webhooks(default, everything):
    options = {"strict": True, "all_namespaces": True, "extra_resources": ["runs.example.com"]}
    for rendered, given in ((default, {}), (everything, options)):
        printed = configurations(url="https://host", ca_bundle=b"CA", **given)
        expected = []
        for hook in webhooks(rendered).values():
            url = "https://host" + hook["clientConfig"]["service"]["path"]
            expected.append(
                hook | {"clientConfig": {"url": url, "caBundle": b64encode(b"CA").decode()}}
            )
        assert [hook for each in printed for hook in each["webhooks"]] == expected


@pytest.mark.parametrize(
    "policies",
    [
        {"existingConfigMap": "ours"},
        {"files": {"a.yaml": (CHART / "../../policies/examples/accelerators.yaml").read_text()}},
    ],
)
def test_where_policy_may_add_accelerators_their_pods_are_sent_to_us(render, policies):
    printed = configurations(url="https://host", ca_bundle=b"", extra_accelerators=True)
    [condition] = webhooks(render({"policies": policies}))["single-pods"]["matchConditions"]
    assert [condition] == printed[0]["webhooks"][-1]["matchConditions"]
    assert "r'^(.*/.*)$'" in condition["expression"]


def test_every_kind_that_can_be_a_gang_is_sent_to_us_and_may_be_followed(default):
    rules = webhooks(default)["workloads"]["rules"]
    sent = {pair for rule in rules for pair in product(rule["apiGroups"], rule["resources"])}
    followed = {(kind.group, kind.plural) for kind in gang_kinds(Kinds())}
    assert sent == followed | {("batch", "cronjobs")}
    assert {(*pair, verb) for pair in followed for verb in ("list", "watch", "patch")} <= rights(
        default
    )


def test_options_grant_and_withdraw_their_own_rights(default, everything):
    runs = {("example.com", "runs", verb) for verb in ("list", "watch", "patch")}
    blocks = {("karpenter.k8s.aws", "ec2nodeclasses", verb) for verb in ("list", "watch")}
    assert rights(everything) - rights(default) == {("", "nodes", "patch"), *runs, *blocks}
    withdrawn = rights(default) - rights(everything)
    assert {resource for _, resource, _ in withdrawn} == {f"{k.lower()}s" for k in CONFIGURATIONS}
    assert "secrets" not in json.dumps(everything["Role", "closeranks"])


def test_serve_takes_the_arguments_that_the_chart_gives_it(everything):
    pod = everything["Deployment", "closeranks"]["spec"]["template"]["spec"]
    [container] = pod["containers"]
    settings = serve.make_context("serve", container["args"][1:]).params
    assert (settings["reserve_after"], settings["label_nodes"]) == (5400, True)
    assert settings["queue_order"] == "age"
    assert settings["listen"] == ("", container["ports"][0]["containerPort"])
    assert settings["drain_seconds"] < pod["terminationGracePeriodSeconds"]
    folders = {settings["policies"], settings["cert_dir"], settings["client_ca_file"].parent}
    assert folders == {Path(mount["mountPath"]) for mount in container["volumeMounts"]}


def test_the_api_server_takes_every_option_that_needs_no_operator(cluster, everything):
    cluster.create_namespace(NAMESPACE, enabled=False)
    for each in everything.values():
        if not each["apiVersion"].startswith("monitoring."):
            cluster.create(each, dryRun="All", fieldValidation="Strict")
            assert cluster.warnings == []


def test_a_policy_file_arrives_byte_for_byte(everything):
    assert everything["ConfigMap", "closeranks-policies"]["data"] == EVERYTHING["policies"]["files"]


def test_the_alerts_and_the_dashboard_arrive_whole(everything):
    alerts = yaml.safe_load((CHART / "files/alerts.yaml").read_text())
    assert everything["PrometheusRule", "closeranks"]["spec"] == alerts
    dashboard = everything["ConfigMap", "closeranks-dashboard"]["data"]["closeranks.json"]
    assert dashboard == (CHART / "files/dashboard.json").read_text()


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"webhooks": {"stritc": True}}, "stritc"),
        ({"webhooks": {"strict": "yes"}}, "strict"),
        ({"webhooks": {"timeoutSeconds": 31}}, "timeoutSeconds"),
        ({"webhooks": {"extraResources": ["runs"]}}, "extraResources"),
        ({"reserveAfter": "soon"}, "reserveAfter"),
        ({"certificates": {"source": "vault"}}, "source"),
        ({"policies": {"files": {"team": {"yaml": "a: b"}}}}, "files"),
        ({"policies": {"files": {"team": "a: b"}}}, "a file name with its extension"),
        ({"policies": {"files": {"a.yaml": "a"}, "existingConfigMap": "mine"}}, "not both"),
    ],
)
def test_a_bad_value_is_refused_by_name(template, values, cause):
    done = template(values)
    assert done.returncode != 0
    assert cause in done.stderr


def test_every_value_is_in_the_schema_and_the_manual():
    def names(values, schema, prefix=""):
        for name, value in values.items():
            inner = schema["properties"][name]
            if "properties" in inner:
                yield from names(value, inner, f"{prefix}{name}.")
            else:
                yield prefix + name

    values = yaml.safe_load((CHART / "values.yaml").read_text())
    schema = json.loads((CHART / "values.schema.json").read_text())
    manual = (DEPLOY.parent / "docs/install.md").read_text()
    assert [name for name in names(values, schema) if f"`{name}`" not in manual] == []


def test_a_server_side_dry_run_finds_no_drift_in_what_the_replicas_filled_in(cluster, default):
    cluster.create_namespace(NAMESPACE, enabled=False)
    secret = default["Secret", "closeranks-tls"]
    hooked = [default[kind, "closeranks"] for kind in CONFIGURATIONS]
    manifests = {"apiVersion": "v1", "kind": "List", "items": [secret, *hooked]}
    flags = ("--server-side", "--field-manager=gitops", "--filename=-")
    cluster.kubectl("apply", *flags, input=manifests)
    filling = b64encode(b"filled in").decode()
    cluster.patch(secret, {"data": {"ca.crt": filling}})
    for each in hooked:
        paths = (f"/webhooks/{n}/clientConfig/caBundle" for n in range(len(each["webhooks"])))
        cluster.patch(each, [{"op": "add", "path": path, "value": filling} for path in paths])

    assert cluster.kubectl("diff", *flags, input=manifests).stdout == ""


def test_the_extra_values_reach_their_objects(everything):
    pod = everything["Deployment", "closeranks"]["spec"]["template"]
    [container] = pod["spec"]["containers"]
    ours = [each for (kind, _), each in everything.items() if kind != "CustomResourceDefinition"]

    assert all(each["metadata"]["labels"]["owner"] == "platform" for each in (*ours, pod))
    assert (container["args"][-1], container["env"]) == (
        "--log-level=debug",
        EVERYTHING["extraEnv"],
    )
    notes = everything["ServiceAccount", "closeranks"]["metadata"]["annotations"]
    assert notes == EVERYTHING["serviceAccount"]["annotations"]


@pytest.mark.parametrize(
    ("values", "granted"),
    [
        (
            {"resourceClaims": True},
            {"resourceslices", "deviceclasses", "resourceclaims", "resourceclaimtemplates"},
        ),
        ({"capacityBlocks": True}, {"ec2nodeclasses"}),
        ({"provisioning": {"placeholders": True}}, {"pods"}),
        (
            {"provisioning": {"provisioningRequests": True}},
            {"podtemplates", "provisioningrequests"},
        ),
    ],
)
def test_a_right_is_granted_only_with_its_feature(render, values, granted):
    def all_rights(given):
        roles = render({"resourceClaims": False} | given)
        rules = (x for kind in ("Role", "ClusterRole") for x in roles[kind, "closeranks"]["rules"])
        return {right for x in rules for right in product(x["resources"], x["verbs"])}

    assert {resource for resource, _ in all_rights(values) - all_rights({})} == granted


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("a: [", "is not valid YAML"),
        (
            json.dumps(policy(colocate={"levle": "bottom"})),
            "spec: colocate: levle is an unknown field",
        ),
        ("a: 1\n---\n" + json.dumps(policy(mode="audti")), '"audti" should be one of enforce'),
        (json.dumps(policy(rules=[{"name": "a", "require": "true"}])), "message is required"),
        (json.dumps(policy("site", "Placement")), '"Placement" should be one of'),
    ],
)
def test_a_broken_policy_file_is_refused(template, text, why):
    done = template({"policies": {"files": {"team.yaml": text}}})

    assert done.returncode
    assert "policies.files: team.yaml" in done.stderr
    assert why in done.stderr


def test_every_example_passes_the_charts_check_whose_schema_is_current(render):
    files = (DEPLOY.parent / "policies").rglob("*.yaml")

    assert render({"policies": {"files": {each.name: each.read_text() for each in files}}})
    assert json.loads((CHART / "files/policy-schema.json").read_text()) == policy_schema()
