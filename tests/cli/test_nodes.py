"""`closeranks nodes`, and what `capacity` and `lint` say of health and windows."""

import json
import time

import pytest

from tests.builders import job, leaves, pod
from tests.manifests.samples import closeranks, write
from tests.troubled_nodes import HOUR, PROBATION, came_back, marked, rfc3339, window

NOW = int(time.time())


@pytest.fixture
def given(tmp_path):
    def flags(*policies, nodes=None):
        if nodes is None:
            nodes = leaves({"a": 3, "b": 1, "c": 1})
            marked(nodes[0], "GpuMemWatch", "True", NOW - HOUR)
            came_back(nodes[1], NOW - 2 * HOUR)
        items = [*nodes, pod("notebook", namespace="research", on="a-00", gpus=2)]
        fleet = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
        files = {f"policies/{n}.json": json.dumps(p, indent=1) for n, p in enumerate(policies)}
        write(tmp_path, {"fleet.json": fleet, "job.json": json.dumps(job(pods=2)), **files})
        return (
            "--nodes",
            tmp_path / "fleet.json",
            *["--policies", tmp_path / "policies"] * bool(files),
        )

    return flags


POLICIES = PROBATION, window("b", NOW - HOUR), window("c", NOW + HOUR, name="cables")


def test_each_node_is_listed_with_its_cause_its_times_and_its_work(given):
    found = json.loads(closeranks("nodes", *given(*POLICIES), "--format=json").stdout)["nodes"]

    assert [(node["name"], *node["notices"][0].values()) for node in found] == [
        ("a-00", "unwell", "GpuMemWatch=True", rfc3339(NOW - HOUR), None),
        ("b-00", "in-window", "firmware", rfc3339(NOW - HOUR), rfc3339(NOW + 3 * HOUR)),
        (
            "a-01",
            "probation",
            "recovered from a fault",
            rfc3339(NOW - 2 * HOUR),
            rfc3339(NOW + 166 * HOUR),
        ),
        ("c-00", "window-ahead", "cables", rfc3339(NOW + HOUR), rfc3339(NOW + 5 * HOUR)),
    ]
    assert found[0]["running"] == [
        {"namespace": "research", "kind": "Pod", "name": "notebook", "pods": 1, "accelerators": 2}
    ]


def test_capacity_shows_the_same_and_counts_no_such_node_as_free(given, tmp_path):
    flags, page = given(*POLICIES), tmp_path / "fleet.html"
    totals = json.loads(closeranks("capacity", *flags, "--format=json").stdout)["totals"]
    texts = (
        closeranks("nodes", *flags).stdout,
        closeranks("capacity", *flags, "--html", page).stdout,
    )

    assert (totals["freeNodes"], totals["unwellNodes"], totals["nodesInWindows"]) == (3, 1, 1)
    for text in (*texts, page.read_text()):
        assert all(each in text for each in ("GpuMemWatch=True", "cables", "research/Pod/notebook"))


def test_it_says_when_marks_are_ignored_and_when_it_has_no_policies(given):
    result = closeranks("nodes", *given(nodes=list(map(marked, leaves({"a": 2})))))

    assert result.stdout.count("ignored") == 2
    assert "Check the health agent" in result.stderr
    assert "give --policies" in result.stderr


@pytest.mark.parametrize(
    ("written", "rule", "field"),
    [
        (window(start=NOW - 5 * HOUR), "window-past", "start"),
        (window("z", NOW + HOUR), "window-nodes", "nodeSelector"),
        (window("c", NOW - 5 * HOUR, repeatEvery="7d"), None, None),
    ],
)
def test_lint_warns_of_a_window_that_does_nothing(given, tmp_path, written, rule, field):
    result = closeranks("lint", tmp_path / "job.json", *given(written))

    warnings = [line for line in result.stdout.splitlines() if "window-" in line]
    assert (result.exit_code, len(warnings)) == (0, bool(rule))
    if rule:
        lines = json.dumps(written, indent=1).splitlines()
        number = next(n for n, line in enumerate(lines, 1) if f'"{field}"' in line)
        assert rule in warnings[0]
        assert f"0.json:{number}" in result.stdout
