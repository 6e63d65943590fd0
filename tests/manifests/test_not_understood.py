"""`lint` never passes a workload that it could not read."""

import json

import pytest

from tests import builders
from tests.manifests.samples import GANG, at_least_warnings, closeranks, lint_json, values, write
from tests.workloads.samples import SAMPLES, runtime

GPUS = "              nvidia.com/gpu: 8\n"
CONTAINER = "spec.template.spec.containers[0]"
# The text to replace, what replaces it, and the line and the reason that are given.
SLIPS = {
    "GB": (GPUS, f"{GPUS}              memory: 512GB\n", 21, "did you mean 512Gi?"),
    "words": (": 8", ": eight", 20, "'eight' is not a quantity such as 2, 500m or 16Gi"),
    "negative": (": 8", ": -8", 20, "may not be negative"),
    "no dash": ("- name: trainer", "  name: trainer", 14, "containers: should be a list"),
    "limit": ("limits:", "limit:", 19, "unknown field; did you mean 'limits'?"),
    "dedented": ("  limits:", "limits:", 19, f"{CONTAINER}.limits: belongs under resources"),
    "dashed": (GPUS, f"              - {GPUS.strip()}\n", 19, "limits: should be a map of fields"),
    "selector": ("  node.kub", "  - node.kub", 12, "nodeSelector: should be a map of fields"),
    "count": ("parallelism: 4", "parallelism: four", 7, "'four' should be a whole number"),
    "fraction": ("completions: 4", "completions: 2.5", 8, "2.5 should be a whole number"),
    "template": ("    spec:\n", "  - spec:\n", 9, "spec.template: should be a map of fields"),
}


@pytest.mark.parametrize(("old", "new", "line", "reason"), SLIPS.values(), ids=SLIPS)
def test_a_slip_is_named_and_gets_no_advice(old, new, line, reason):
    code, report = lint_json("-", stdin=GANG.replace(old, new))
    [note] = report["unreadable"]
    assert (code, note["line"], report["findings"]) == (2, line, [])
    assert reason in note["reason"]
    assert closeranks("mutate", stdin=GANG.replace(old, new)).stdout == ""


def test_explain_and_a_policy_test_name_it_too(tmp_path):
    slipped = GANG.replace(": 8", ": 8x")
    case = {"name": "one", "input": values(slipped)[0], "expect": {"warnings": []}}
    write(tmp_path, {"test.yaml": json.dumps(builders.policy("t", "PolicyTest", cases=[case]))})
    for result in (closeranks("explain", "-f", "-", stdin=slipped), closeranks("test", tmp_path)):
        assert result.exit_code == 2
        assert f"{CONTAINER}.resources.limits.nvidia.com/gpu: '8x' is not" in result.stderr


def test_the_api_server_refuses_each_of_those(cluster):
    def refused(text):
        return cluster.kubectl(
            "create", "--dry-run=server", "--filename=-", input=values(text)[0], check=False
        ).returncode

    assert not refused(GANG)
    assert [name for name, slip in SLIPS.items() if not refused(GANG.replace(*slip[:2]))] == []


@pytest.mark.parametrize("kind", SAMPLES)
def test_every_kind_is_checked(kind):
    clean = json.dumps(SAMPLES[kind]())
    code, report = lint_json("-", stdin=clean + json.dumps(runtime()))
    assert (code, [f for f in report["findings"] if f["rule"] == "not-read"]) == (0, [])
    assert lint_json("-", stdin=clean.replace('gpu": "8"', 'gpu": "8x"'))[0] == 2


@pytest.mark.parametrize(
    "text",
    [
        GANG.replace(": 8", ": ${GPUS}").replace("parallelism: 4", "parallelism: $NODES"),
        GANG.replace(": 8", ": null").replace("limits:", "$patch: replace\n            limits:"),
        GANG.partition("  template:")[0],
    ],
    ids=["placeholders", "a patch", "a patch with no template"],
)
def test_what_is_yet_to_be_filled_in_is_no_slip(text):
    assert lint_json("-", stdin=text)[0] == 0


def clique_set(**traits):
    clique = {"labels": {"team": "a"}, "spec": {"podSpec": builders.template(**traits)["spec"]}}
    head = {"apiVersion": "grove.io/v1alpha1", "kind": "PodCliqueSet", "metadata": {"name": "llm"}}
    return head | {"spec": {"template": {"cliques": [clique]}}}


def rules_broken(obj, *arguments):
    code, report = lint_json("-", *arguments, stdin=json.dumps(obj))
    return code, [finding["rule"] for finding in at_least_warnings(report)]


def test_an_unknown_kind_that_asks_for_accelerators_is_said_to_be_unread():
    assert rules_broken(clique_set()) == (0, ["not-read"])
    assert rules_broken(clique_set(gpus=0, resourceClaims=[{"name": "gpus"}])) == (0, ["not-read"])
    assert rules_broken(clique_set(gpus=0)) == (0, [])
    quiet = clique_set() | {"metadata": builders.metadata("llm", None, {"ignore": "not-read"})}
    assert rules_broken(quiet) == (0, [])
    pool = {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "gpu"}}
    assert rules_broken(pool | {"spec": {"limits": {builders.GPU: 64}}}) == (0, [])


def test_its_pods_are_judged_as_the_cluster_will_judge_them(tmp_path):
    rules = [
        {"name": "no-gpus", "require": "workload.accelerators == 0", "message": "No GPUs here."},
        {"name": "team", "require": "'team' in object.metadata.labels", "message": "Name a team."},
    ]
    write(tmp_path, {"site.yaml": json.dumps(builders.policy(rules=rules))})
    code, broken = rules_broken(clique_set(), "--policies", tmp_path)
    assert (code, sorted(broken)) == (1, ["not-read", "site/no-gpus"])


def test_a_name_that_a_policy_adds_counts(tmp_path):
    added = builders.policy("site", "Accelerators", resources={"example.com/npu": 1})
    write(tmp_path, {"site.yaml": json.dumps(added)})
    for obj, is_unread in ((clique_set(), True), (builders.job(), False)):
        renamed = json.loads(json.dumps(obj).replace(builders.GPU, "example.com/npu"))
        assert ("not-read" in rules_broken(renamed, "--policies", tmp_path)[1]) is is_unread


def test_accelerators_outside_a_known_kinds_containers_are_said_to_be_unread():
    job = builders.job()
    job["spec"]["template"] = job["spec"]["template"]["spec"]
    assert rules_broken(job) == (0, ["not-read"])
