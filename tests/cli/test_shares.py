"""Shares, checked before they are merged: `lint --nodes`, `test` and `simulate`."""

import json
import re

import pytest

from tests.builders import job, leaves, node, policy
from tests.manifests.samples import closeranks, write

P4D = "p4d.24xlarge"
FLEET = leaves({"a": 2, "b": 2})
MIXED = [*FLEET, node("old", instance_type=P4D)]


def share(name, accelerators, match=None, **fields):
    match = match or {"namespaces": [name]}
    return policy(name, "Share", match=match, accelerators=accelerators, **fields)


def labelled(value, field="selector"):
    return {field: {"matchLabels": {"team": value}}}


def options(folder, shares, nodes=FLEET):
    (folder / "policies").mkdir()
    write(folder / "policies", {f"{n}.yaml": json.dumps(each) for n, each in enumerate(shares)})
    write(folder, {"nodes.json": json.dumps({"apiVersion": "v1", "kind": "List", "items": nodes})})
    return "--policies", folder / "policies", "--nodes", folder / "nodes.json"


@pytest.mark.parametrize(
    ("shares", "nodes", "said"),
    [
        ([share("a", 16), share("b", "50%")], FLEET, ""),
        ([share("a", 24), share("b", "50%")], FLEET, "promise 40 accelerators (a, b), and the"),
        ([share("a", 16, instanceTypes=["p4*"])], MIXED, f"the fleet's {P4D} has 8"),
        ([share("a", 8, instanceTypes=["p6*"])], FLEET, "The fleet's are: p5.48xlarge"),
        ([share("a", 8)], MIXED, f"counts the accelerators of {P4D}, p5.48xlarge as alike"),
        ([share("a", "50%"), share("b", "50%")], MIXED, ""),
        ([share("a", 8), share("b", 8, {"namespaces": ["*"]})], FLEET, "a workload in a."),
        ([share("a", 8), share("b", 8, labelled("b"))], FLEET, "share-overlap"),
        ([share(n, 8, labelled(n)) for n in "ab"], FLEET, ""),
        ([share(n, 8, labelled(n, "namespaceSelector")) for n in "ab"], FLEET, ""),
        ([share(f"a{n}", 8, labelled("a"), instanceTypes=[f"p{n}*"]) for n in "45"], MIXED, ""),
    ],
)
def test_lint_says_when_shares_promise_too_much_or_overlap(tmp_path, shares, nodes, said):
    write(tmp_path, {"job.json": json.dumps(job(pods=1))})
    arguments = tmp_path / "job.json", "--fail-on=warning", *options(tmp_path, shares, nodes)

    result = closeranks("lint", *arguments)

    assert result.exit_code == bool(said), result.output
    assert said in result.output


def test_a_policy_test_fails_where_a_share_is_hidden_by_another(tmp_path):
    cases = [{"name": "mine", "namespace": "b", "expect": {"share": "b"}}]
    test = policy("teams", "PolicyTest", input=job(), cases=cases)
    options(tmp_path, [share("a", 8, {"namespaces": ["*"]}), share("b", 8), test])

    result = closeranks("test", tmp_path / "policies")

    assert (result.exit_code, "expected b, got a" in result.output) == (1, True)


def test_simulate_gives_each_teams_delay_beside_what_it_would_be_alone(tmp_path):
    rows = ["submission_time,duration,num_gpu,team", *["0,3600,8,b"] * 4, "1200,600,16,a"]
    write(tmp_path, {"jobs.csv": "\n".join([*rows, "9000,60,24,a"])})
    shares = share("a", "50%"), share("b", "50%")
    arguments = tmp_path / "jobs.csv", "--checkpoint=10m", *options(tmp_path, shares)

    summary = json.loads(closeranks("simulate", *arguments, "--format=json").stdout)

    fields = "name", "owned", "jobsTooLarge", "meanDelaySeconds", "aloneDelaySeconds"
    # Two of b's four lose ten minutes and wait ten. Alone, two wait an hour.
    expected = [["a", 16, 1, 0, 0], ["b", 16, 0, 600, 1800]]
    assert [[each[field] for field in fields] for each in summary["byShare"]] == expected
    assert [each["jobsWithinShare"] for each in summary["byShare"]] == [1, 2]
    assert re.search("b +16 +4 +0 +10.0 min +30.0 min", closeranks("simulate", *arguments).stdout)


def test_simulate_keeps_a_job_in_the_share_that_its_labels_put_it_in(tmp_path):
    rows = ["submission_time,duration,num_gpu,team,share", "0,60,8,lab,a", *["0,60,8,lab,b"] * 2]
    write(tmp_path, {"jobs.csv": "\n".join([*rows, "0,60,8,moved-out,b"])})
    shares = [share(name, "50%", {"namespaces": ["lab"], **labelled(name)}) for name in "ab"]

    result = closeranks(
        "simulate", tmp_path / "jobs.csv", "--format=json", *options(tmp_path, shares)
    )

    by_share = json.loads(result.stdout)["byShare"]
    assert [(each["name"], each["jobs"]) for each in by_share] == [("a", 1), ("b", 2)]
    assert "matches no job" not in result.stderr


def test_simulate_takes_turns_between_the_people_of_a_share(tmp_path):
    rows = ["submission_time,duration,num_gpu,team,user", *["0,600,8,a,ada"] * 20, "60,600,8,a,bob"]
    write(tmp_path, {"jobs.csv": "\n".join(rows)})
    arguments = tmp_path / "jobs.csv", *options(tmp_path, [share("a", "100%")])

    closeranks("simulate", *arguments, "--schedule", tmp_path / "out.csv")

    assert (tmp_path / "out.csv").read_text().splitlines()[-1].startswith("21,600,1200,")


@pytest.mark.parametrize(("movable", "waits"), [("true", [0, 600]), ("false", [5999, 0])])
def test_an_owners_work_that_is_in_the_way_is_moved_if_it_may_be(tmp_path, movable, waits):
    """Each leaf has one job of b, within its share, and one that borrows. No node is free."""
    jobs = [f"{at},7200,8,{team},{movable}" for at, team in enumerate(["b", "other"] * 2)]
    rows = ["submission_time,duration,num_gpu,team,movable", *jobs, "1201,600,16,a,false"]
    write(tmp_path, {"jobs.csv": "\n".join(rows)})
    shares = share("a", "50%"), share("b", "50%")
    arguments = tmp_path / "jobs.csv", "--checkpoint=10m", *options(tmp_path, shares)

    summary = json.loads(closeranks("simulate", *arguments, "--format=json").stdout)

    longest = {team["name"]: team["longestSeconds"] for team in summary["byTeam"]}
    assert [longest["a"], longest["b"]] == waits
