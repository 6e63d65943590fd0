import re
import shutil

import pytest

from tests.manifests.samples import GANG, NEEDS_TEAM, SPREAD, closeranks, nodes, values, write
from tests.reference import ROOT
from webhook.documents import dump

EXAMPLES = ROOT / "policies/examples"
HEAD = """\
apiVersion: closeranks.dev/v1alpha1
kind: PolicyTest
metadata: {name: mine}
spec:
  input: job.yaml
  cases:
    - name: one
"""


@pytest.fixture
def run(tmp_path):
    def run_case(case, **files):
        """The case's first line is line 8."""
        text = HEAD + "".join(f"      {line}\n" for line in case.splitlines())
        given = {"job": GANG, "spread": SPREAD, "teams": NEEDS_TEAM, "test": text, **files}
        return closeranks("test", write(tmp_path, {f"{k}.yaml": v for k, v in given.items()}))

    return run_case


def test_the_shipped_examples_pass_together():
    result = closeranks("test", ROOT / "policies")
    assert (result.exit_code, result.stderr) == (0, ""), result.stdout


@pytest.mark.parametrize("example", sorted(path.name for path in EXAMPLES.glob("*.yaml")))
def test_an_example_passes_alone_and_fails_without_its_policy(tmp_path, example):
    shutil.copytree(EXAMPLES / "inputs", tmp_path / "inputs")
    text = (EXAMPLES / example).read_text()
    assert closeranks("test", write(tmp_path, {example: text})).exit_code == 0
    tests = dump(value for value in values(text) if value["kind"] == "PolicyTest")
    assert closeranks("test", write(tmp_path, {example: tests})).exit_code == 1


def test_the_manual_s_examples_load_together_and_pass(tmp_path):
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/policy.md").read_text(), re.DOTALL)
    shutil.copytree(EXAMPLES / "inputs", tmp_path / "inputs")
    result = closeranks("test", write(tmp_path, {"manual.yaml": "---\n".join(blocks)}))
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize(
    ("case", "line", "said"),
    [
        ("expect: {denied: true}", 8, "expected a denial, got none"),
        ("input: spread.yaml\nexpect: {changed: false}", 9, "no denial, got one by network-spread"),
        (
            "input: spread.yaml\nexpect:\n  deniedBy: [no-room]",
            10,
            "expected a denial by no-room, got one by network-spread",
        ),
        ("namespace: research\nexpect: {warnings: []}", 9, "no warning, got teams/needs-team"),
        ("expect: {warnings: [no-room]}", 8, "expected warnings of no-room, got none"),
        ("expect:\n  findings:\n  - rule: placed\n  - rule: plced", 11, "no finding of plced"),
        ("expect: {findings: [{rule: placed, severity: warning}]}", 8, "no warning of placed"),
        ("expect: {findings: [{rule: placed, message: 5 pods}]}", 8, "that says '5 pods'"),
        ("expect: {changed: false}", 8, "expected no change, got one"),
        ("oldObject: job.yaml\nexpect: {changed: true}", 9, "expected a change, got none"),
        (
            "expect:\n  fields:\n    spec:\n      parallelism: '4'",
            11,
            'spec.parallelism: expected "4", got 4',
        ),
        ("expect: {fields: {spec: {completions: null}}}", 8, "expected nothing, got 4"),
        ("expect: {fields: {status: {a: 1}}}", 8, "status.a: expected 1, got nothing"),
        ("expect: {fields: {spec: {}}}", 8, "spec: expected {}, got {"),
        ("patch: {a: 1}\nexpect: {fields: {a: true}}", 9, "expected true, got 1"),
        ("patch: {a: [{b: 1}]}\nexpect: {fields: {a: [{b: 2}]}}", 9, "a[0]: expected an item like"),
        ("patch: {kind: Jbo}\nexpect: {denied: false}", 5, "never sees a Jbo of batch/v1"),
    ],
)
def test_a_failure_says_where_what_was_expected_and_what_came(run, case, line, said):
    result = run(case)
    verdict, detail, *_, tally = result.stdout.splitlines()
    assert (result.exit_code, verdict) == (1, "FAIL mine: one")
    assert f"test.yaml:{line}: " in detail
    assert said in detail
    assert tally.startswith("0 passed, 1 failed")


def test_a_failure_shows_what_admission_found(run):
    shown = run("namespace: research\nexpect: {denied: true}").stdout
    assert "found warning: Add a team label. [teams/needs-team]" in shown


@pytest.mark.parametrize(
    ("case", "line", "said"),
    [
        ("expect: {}", 8, "spec.cases[0].expect: expects nothing"),
        ("expect: {fields: {}, findings: []}", 8, "expects nothing"),
        ("patch: {}", 7, "spec.cases[0].expect: is required"),
        ("expect: {denied: false, deniedBy: [a]}", 8, "expects a denial, but"),
        ("expect:\n  deneid: true", 9, "did you mean 'denied'?"),
        ("input: null\nexpect: {denied: false}", 4, "the case 'one' has no input"),
        ("input: gone.yaml\nexpect: {denied: false}", 8, "input: there is no file"),
        ("input: two.yaml\nexpect: {denied: false}", 8, "should hold one object, and holds 2"),
        ("input: {spec: {}}\nexpect: {denied: false}", 8, "needs an apiVersion and a kind"),
        ("nodes:\n- count: 0\nexpect: {denied: false}", 9, "spec.cases[0].nodes[0].count: "),
        ("nodes:\n- allocatable: {cpu: many}\nexpect: {denied: false}", 9, "not a quantity"),
    ],
)
def test_a_test_that_can_not_be_run_exits_with_2(run, case, line, said):
    result = run(case, two=f"{GANG}---\n{GANG}")
    assert result.exit_code == 2
    assert f"test.yaml:{line}: error: " in result.stderr
    assert said in result.stderr


def test_a_faulty_test_hides_no_other(run):
    result = run("expect: {}", z=HEAD + "      expect: {changed: true}\n")
    assert result.exit_code == 2
    assert "1 passed, 0 failed, 1 could not be run" in result.stdout


def test_a_folder_with_no_tests_is_said(tmp_path):
    result = closeranks("test", write(tmp_path, {"teams.yaml": NEEDS_TEAM}))
    assert result.exit_code == 2
    assert "holds no PolicyTest" in result.stderr


def test_a_faulty_policy_stops_the_run(run):
    result = run("expect: {changed: true}", teams=NEEDS_TEAM.replace("warn", "wran"))
    assert (result.exit_code, result.stdout) == (2, "")
    assert "teams.yaml:5: spec.mode" in result.stderr


def test_rules_see_all_that_a_case_gives(run):
    seen = (
        "request.operation == 'UPDATE' && oldObject.metadata.name == 'spread'"
        " && request.userInfo.username == 'ada' && 'ops' in request.userInfo.groups"
        " && namespaceObject.metadata.labels.tier == 'gold' && fleet.largestGang.bottom == 3"
    )
    policy = NEEDS_TEAM.replace("object.metadata.?labels.?team.hasValue()", f'"!({seen})"')
    case = (
        "namespace: research\nnamespaceLabels: {tier: gold}\nuser: {username: ada, groups: [ops]}\n"
        "oldObject: spread.yaml\nnodes: nodes.yaml\nexpect: {warnings: [teams/needs-team]}"
    )
    assert run(case, teams=policy, nodes=nodes(count=3)).exit_code == 0
    assert run(case, teams=policy, nodes=nodes(count=4)).exit_code == 1


def test_names_stay_text(run):
    test = HEAD.replace("name: one", 'name: "\\e[2J\\n"') + "      expect: {changed: true}\n"
    assert run("", test=test).stdout.startswith("ok   mine: \\x1b[2J\\n\n")
