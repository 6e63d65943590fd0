"""`lint --against`, and `lint` under a policy in audit mode."""

import json

import pytest

from tests.builders import job, leaves, pod, policy
from tests.manifests.samples import closeranks, lint_json
from tests.policy_sets import loaded
from webhook.admission.context import Context
from webhook.capacity.fleet import Fleet
from webhook.capacity.snapshot import add_object
from webhook.manifests.dry_run import DryRun
from webhook.manifests.report import Report

CAP = {"name": "cap", "require": "workload.accelerators <= 32", "message": "At most 32."}
ON_P5 = {"nodeSelector": {"node.kubernetes.io/instance-type": "p5.48xlarge"}}
WORKLOADS = [job("tiny", 1, gpus=0), job("small", 2, **ON_P5), job("large", 8, **ON_P5)]
LARGE = {"match": {"names": ["large"]}}


@pytest.fixture
def files(tmp_path):
    """The arguments that compare two lists of policies."""

    def write(before, now):
        for name, objects in (
            ("old/all", before),
            ("new/all", now),
            ("jobs", WORKLOADS),
            ("nodes", leaves({"a": 8})),
        ):
            (path := tmp_path / f"{name}.yaml").parent.mkdir(exist_ok=True)
            path.write_text("\n---\n".join(map(json.dumps, objects)))
        return tmp_path / "jobs.yaml", "--policies", tmp_path / "new", "--against", tmp_path / "old"

    return write


@pytest.mark.parametrize("with_nodes", [False, True])
@pytest.mark.parametrize(
    ("before", "now", "code", "said"),
    [
        ({}, {"rules": [CAP]}, 1, "At most 32."),
        ({"rules": [CAP]}, {}, 0, "No longer denied: At most 32."),
        ({}, {"rules": [CAP | {"mode": "audit"}]}, 0, "(audit) At most 32."),
        (LARGE, LARGE | {"colocate": {"level": "layer-2"}}, 0, "network-node-layer-2"),
        (
            LARGE,
            LARGE | {"gang": {"timeLimit": "1h"}},
            0,
            "timeLimit is 1h, and was the default",
        ),
        (LARGE, LARGE | {"mode": "audit"}, 0, "Not placed. Before: A gang of 8 pods"),
    ],
)
def test_only_what_differs_is_reported(files, tmp_path, with_nodes, before, now, code, said):
    nodes = ["--nodes", tmp_path / "nodes.yaml"] * with_nodes

    exit_code, report = lint_json(*files([policy(**before)], [policy(**now)]), *nodes)

    [finding] = report["findings"]
    assert (exit_code, finding["name"]) == (code, "large")
    assert said in finding["message"]
    assert (report["summary"]["objects"], report["summary"]["changed"]) == (3, 1)


def test_a_stored_workload_is_not_told_to_wait_for_the_room_that_it_holds():
    fleet, gang = Fleet(loaded().levels), job("large", 2, **ON_P5)
    for each in (*leaves({"a": 2}), pod("large-0", on="a-00"), pod("large-1", on="a-01")):
        add_object(fleet, each)
    now, before = (Context(each, fleet) for each in (loaded(), loaded(policy(mode="audit"))))

    DryRun(now, "default", report := Report(), before).audit(gang)

    [result] = report.results
    assert [each.finding.rule for each in result.findings] == ["placement-changed"]


def test_a_new_name_or_a_standing_denial_is_no_difference(files):
    renamed = files(
        [policy(), policy("z", priority=-1, rules=[CAP])],
        [policy("other"), policy("z", priority=-1, rules=[CAP])],
    )

    result = closeranks("lint", *renamed, "--require-objects")

    assert (result.exit_code, result.stdout, result.stderr) == (
        0,
        "3 objects in 1 file: 0 errors, 0 warnings.\n",
        "",
    )


@pytest.mark.parametrize("name", ["text", "json", "sarif", "github", "junit"])
def test_every_format_names_only_the_workload_that_differs(files, name):
    result = closeranks("lint", *files([policy()], [policy(rules=[CAP])]), f"--format={name}")

    assert result.exit_code == 1
    assert [each in result.stdout for each in ("large", "small", "tiny")] == [True, False, False]


@pytest.mark.parametrize(
    ("tried", "code"),
    [
        (policy(mode="audit", rules=[CAP]), 1),
        (policy(mode="audit", priority=-2000, rules=[CAP]), 0),
        (policy(rules=[CAP | {"mode": "audit"}]), 0),
        (policy("default", mode="audit"), 0),
    ],
)
def test_an_audit_policy_that_turns_placement_off_is_warned_about(files, tried, code):
    result = closeranks("lint", *files([], [tried])[:3], "--fail-on=warning")

    assert result.exit_code == code
    assert ("site, in audit mode, outranks default" in result.stdout) == bool(code)
