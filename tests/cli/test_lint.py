import json
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.manifests.samples import (
    CONFIG_MAP,
    GANG,
    HELM_TEMPLATE,
    LAYER_3,
    NEEDS_TEAM,
    SPREAD,
    SPREAD_LINE,
    annotated,
    at_least_warnings,
    closeranks,
    lint_json,
    nodes,
    values,
    write,
)
from tests.reference import ROOT, reference
from webhook.manifests import dry_run
from webhook.manifests.report import NOTHING_READ
from webhook.policy.catalogue import RULES


def test_a_gang_is_clean_and_its_change_is_reported():
    code, report = lint_json("-", stdin=GANG)
    assert (code, at_least_warnings(report)) == (0, [])
    assert report["findings"]
    assert report["summary"] == {"files": 1, "objects": 1, "changed": 1, "errors": 0, "warnings": 0}


@pytest.mark.parametrize("name", ["text", "json", "sarif", "github", "junit"])
def test_a_denial_exits_with_1_and_gives_its_line_in_every_format(name):
    result = closeranks("lint", "-", "--format", name, stdin="\n" * 1000 + SPREAD)
    assert result.exit_code == 1
    assert str(1000 + SPREAD_LINE) in result.stdout


@pytest.mark.parametrize(
    "saved",
    [
        SPREAD.replace("\n", "\r\n").encode("utf-16"),
        SPREAD.replace(": 4", ': "4"').replace(": 8", ': "8"'),
        json.dumps({"apiVersion": "v1", "kind": "List", "items": values(SPREAD)}),
        f"---\n---\non: push\n---\n{SPREAD}---\n",
    ],
    ids=["powershell", "quoted-numbers", "json-list", "among-others"],
)
def test_how_a_file_was_saved_changes_no_finding(saved):
    def findings(stdin):
        return sorted((f["rule"], f["message"]) for f in lint_json("-", stdin=stdin)[1]["findings"])

    assert findings(saved) == findings(SPREAD) != []


def test_one_bad_file_hides_nothing_and_exit_2_wins(tmp_path):
    write(tmp_path, {"a.yaml": "kind: [", "b.yaml": SPREAD, "c.yaml": HELM_TEMPLATE})
    result = closeranks("lint", tmp_path, tmp_path / "gone.yaml")
    assert result.exit_code == 2
    assert f"b.yaml:{SPREAD_LINE}: error: Job/spread" in result.stdout
    assert "c.yaml:4: skipped: an unrendered template" in result.stdout
    assert "a.yaml:1: error: is not valid YAML" in result.stderr
    assert "gone.yaml: error: no such file" in result.stderr


def test_a_fault_of_ours_on_one_object_hides_nothing(monkeypatch):
    decide = dry_run.decide
    monkeypatch.setattr(
        dry_run, "decide", lambda r, c: decide(r, c) if r.object["kind"] == "Job" else 1 / 0
    )
    code, report = lint_json("-", stdin=f"{CONFIG_MAP}---\n{SPREAD}")
    assert (code, report["summary"]["errors"]) == (2, 1)
    assert "ConfigMap/settings could not be checked" in report["unreadable"][0]["reason"]


@pytest.mark.parametrize(
    ("stdin", "options", "code"),
    [("on: push", [], 0), (HELM_TEMPLATE, [], 0), ("a: 1", ["--require-objects"], 2), ("", [], 2)],
)
def test_reading_no_object_is_said(stdin, options, code):
    result = closeranks("lint", "-", *options, stdin=stdin)
    assert result.exit_code == code
    assert NOTHING_READ in result.stderr


def test_a_placeholder_is_not_denied_but_a_misspelling_is():
    code, report = lint_json("-", stdin=annotated(GANG, "closeranks.dev/level", "${LEVEL}"))
    [warning] = at_least_warnings(report)
    assert (code, warning["line"]) == (0, 6)
    assert "${LEVEL} can't be checked" in warning["message"]
    assert lint_json("-", stdin=annotated(GANG, "closeranks.dev/level", "botom"))[0] == 1


def test_a_placeholder_s_warning_can_be_silenced_and_a_denial_can_not():
    def ignoring(rule, manifest):
        line = f"  annotations:\n    closeranks.dev/ignore: other, {rule}\n"
        return lint_json("-", stdin=manifest.replace("  annotations:\n", line))

    _, report = ignoring("unknown-level", annotated(GANG, "closeranks.dev/level", "$LEVEL"))
    assert at_least_warnings(report) == []
    assert ignoring("network-spread", annotated(SPREAD, "note", "any"))[0] == 1


def test_a_hardcoded_network_id_is_flagged_at_its_line():
    pinned = GANG.replace("nodeSelector:\n", f"nodeSelector:\n        {LAYER_3}: nn-0123abcd\n")
    code, report = lint_json("-", stdin=pinned)
    found = [(finding["rule"], finding["line"]) for finding in at_least_warnings(report)]
    assert (code, found) == (0, [("hardcoded-domain", 13)])


@pytest.mark.parametrize(
    ("written", "slip"), [("kind: Job", "kind: job"), ("Job", "'Job '"), ("batch/v1", "apps/v1")]
)
def test_a_misspelt_workload_does_not_pass_for_some_other_kind(written, slip):
    code, report = lint_json("-", stdin=SPREAD.replace(written, slip))
    [note] = report["unreadable"]
    assert (code, note["line"]) == (2, 3)
    assert note["reason"].endswith("did you mean Job of batch/v1?")


def test_another_group_may_have_a_kind_named_job():
    assert lint_json("-", stdin=GANG.replace("batch/v1", "example.com/v1"))[0] == 0


def test_rules_see_the_namespace_that_the_api_server_would_fill_in(tmp_path):
    rule = "object.metadata.namespace == 'research' && !request.dryRun"
    policy = NEEDS_TEAM.replace("object.metadata.?labels.?team.hasValue()", rule)
    options = ["-", "-n", "research", "--policies", write(tmp_path, {"p.yaml": policy})]
    assert at_least_warnings(lint_json(*options, stdin=GANG)[1]) == []
    [job] = values(closeranks("mutate", *options, stdin=GANG).stdout)
    assert job["metadata"].keys() == {"name", "annotations"}


def test_a_namespace_that_is_a_placeholder_takes_the_option_s_value(tmp_path):
    job = GANG.replace("metadata:\n", "metadata:\n  namespace: ${NAMESPACE}\n")
    policies = write(tmp_path, {"p.yaml": NEEDS_TEAM})
    _, report = lint_json("-", "-n", "research", "--policies", policies, stdin=job)
    assert [finding["rule"] for finding in at_least_warnings(report)] == ["teams/needs-team"]


def test_the_inputs_of_policy_tests_are_not_linted_with_their_repository(tmp_path):
    write(tmp_path, {"job.yaml": GANG, "policies/p.yaml": NEEDS_TEAM, "policies/bad.yaml": SPREAD})
    code, report = lint_json(tmp_path, "--policies", tmp_path / "policies")
    assert (code, report["summary"]["files"]) == (0, 1)


def test_a_folder_with_no_policy_and_a_list_with_no_node_are_said(tmp_path):
    write(tmp_path, {"nodes.json": nodes(count=0)})
    options = ["--policies", tmp_path, "--nodes", tmp_path / "nodes.json"]
    said = closeranks("lint", "-", *options, stdin=GANG).stderr
    assert "holds no policy" in said
    assert "holds no node" in said


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (f"```yaml\n{GANG}```\n", "Markdown fence"),
        (GANG.replace("apiVersion: ", "apiVersion:\xa0"), "no-break space"),
        ("// A Job.\n" + json.dumps(values(GANG)[0], indent=2), "// comments"),
    ],
)
def test_a_slip_of_pasting_is_named(saved, cause):
    result = closeranks("lint", "-", stdin=saved)
    assert result.exit_code == 2
    assert cause in result.stderr


def test_policies_follow_the_namespace_and_warnings_fail_on_request(tmp_path):
    options = ["-", "--policies", write(tmp_path, {"teams.yaml": NEEDS_TEAM})]
    strict = [*options, "--fail-on", "warning"]
    code, report = lint_json(*options, "-n", "research", stdin=GANG)
    assert (code, [f["rule"] for f in at_least_warnings(report)]) == (0, ["teams/needs-team"])
    assert lint_json(*strict, "-n", "research", stdin=GANG)[0] == 1
    assert lint_json(*strict, stdin=GANG)[0] == 0
    ignored = annotated(GANG, "closeranks.dev/ignore", "teams/needs-team")
    assert lint_json(*strict, "-n", "research", stdin=ignored)[0] == 0


@pytest.mark.parametrize(("team", "warnings"), [("vision", 0), ("speech", 1)])
def test_a_namespace_in_a_later_file_reaches_the_rules(tmp_path, team, warnings):
    policy = NEEDS_TEAM.replace("{namespaces: [research]}", "{kinds: [Job]}").replace(
        "object.metadata.?labels.?team.hasValue()",
        "namespaceObject.metadata.labels.team == 'vision'",
    )
    namespace = (
        f"{{apiVersion: v1, kind: Namespace, metadata: {{name: a, labels: {{team: {team}}}}}}}"
    )
    write(tmp_path, {"in/a.yaml": GANG, "in/z.yaml": namespace, "policies/p.yaml": policy})
    _, report = lint_json(tmp_path / "in", "-n", "a", "--policies", tmp_path / "policies")
    assert (report["summary"]["warnings"], report["summary"]["errors"]) == (warnings, 0)


def test_nodes_are_used_for_the_decision_and_are_not_linted_as_manifests(tmp_path):
    write(tmp_path, {"job.yaml": GANG, "nodes.json": nodes(count=2)})
    _, report = lint_json(tmp_path, "--nodes", tmp_path / "nodes.json")
    assert report["summary"]["objects"] == 1
    assert at_least_warnings(report), "four ranks can't fit on two nodes"


def test_every_rule_is_listed_with_its_remedy():
    listed = closeranks("lint", "--list-rules").stdout
    assert all(f"{rule.id}\n" in listed and rule.remedy in listed for rule in RULES.values())


def test_the_manual_lists_exactly_the_rules_that_there_are():
    section = (ROOT / "docs/lint.md").read_text().split("\n## Rules\n")[1].split("\n## ")[0]
    assert sorted(re.findall(r"^\| `([a-z-]+)` \|", section, re.MULTILINE)) == sorted(RULES)


@pytest.mark.parametrize(
    "arguments", [[], ["x", "--cluster"], ["x", "--kubeconfig", "y"], ["-", "--nodes", "-"]]
)
def test_options_that_make_no_sense_together_are_refused(arguments):
    result = closeranks("lint", *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "Usage:" in result.stderr


def test_the_pre_commit_hook_passes_unrelated_files_and_stops_a_denial(tmp_path):
    [hook] = values((ROOT / ".pre-commit-hooks.yaml").read_text())[0]
    _, *arguments = hook["entry"].split()
    write(tmp_path, {"ci.yaml": "on: push", "empty.yaml": "", "job.yaml": SPREAD})
    assert closeranks(*arguments, tmp_path / "ci.yaml", tmp_path / "empty.yaml").exit_code == 0
    assert closeranks(*arguments, *tmp_path.iterdir()).exit_code == 1


def test_a_large_run_shows_progress_only_on_a_terminal(tmp_path):
    write(tmp_path, {f"{n}.yaml": CONFIG_MAP for n in range(200)})
    assert closeranks("lint", tmp_path).stderr == ""
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "webhook", "lint", tmp_path]
    shown = b""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=terminal):
        os.close(terminal)
        with suppress(OSError):  # how Linux says that the other end has closed
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert b"Checking" in shown
    assert b"100%" in shown


def test_lint_of_files_imports_nothing_that_only_a_server_needs():
    command = [sys.executable, "-X", "importtime", "-m", "webhook", "lint", "-"]
    done = subprocess.run(command, input=GANG, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "yaml" in imported
    assert not imported & {"aiohttp", "kubernetes_asyncio", "cryptography", "rich"}


def test_real_world_manifests_all_lint():
    corpus = reference("corpus/manifests")
    code, report = lint_json(corpus)
    assert (code, report["unreadable"]) == (1, [])
    assert report["summary"]["files"] == len(list(corpus.rglob("*.yaml")))
    assert ["helm" in note["file"] for note in report["skipped"]] == [True]


def test_the_aws_sample_that_spreads_on_layer_2_is_denied_at_its_key():
    sample = reference("corpus/manifests/templated/rlinf-statefulset-spread-on-layer2.yaml")
    code, report = lint_json(sample)
    [denial] = [finding for finding in report["findings"] if finding["severity"] == "error"]
    assert (code, denial["line"]) == (1, 56)
