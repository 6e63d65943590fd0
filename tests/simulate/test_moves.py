"""Moves in `simulate`, on two leaves of two nodes. Small jobs are left on both."""

import csv
from pathlib import Path

import pytest

from tests.simulate.command import simulate

HOUR = 3600
MOVABLE = {"gang": {"movable": True}}


def scattered(large=4, small=2, *, priority=0, limit=""):
    """Once the fillers have ended, `large` is on a-00 and `small` on b-00."""
    return [
        ["large", 0, 10 * HOUR, large, "t", priority, limit],
        ["filler-0", 1, 100, 8 - large, "t", 0, ""],
        ["filler-1", 2, 100, 8, "t", 0, ""],
        ["small", 3, 10 * HOUR, small, "t", priority, limit],
    ]


def crowded():
    """Half of the fleet is free, but no two of the jobs of 5 GPUs can share a node."""
    sizes = enumerate([5, 5, 5, 1])
    return [[f"job-{n}", n, 10 * HOUR - n, gpus, "t", 0, ""] for n, gpus in sizes]


def runs(rows, *options, **spec):
    simulate(rows, "--runs=runs.csv", *options, **spec)
    with Path("runs.csv").open() as file:
        found = [row for row in csv.DictReader(file) if not row["job_id"].startswith("filler")]
    return [(row["job_id"], float(row["start"]), row["nodes"], row["outcome"]) for row in found]


def gang(at=HOUR, name="gang"):
    return [name, at, 600, 16, "t", 0, ""]


@pytest.mark.parametrize("single_pods", ["pack", "queue"])
def test_the_job_that_loses_least_is_restarted_at_once_beside_the_other(single_pods):
    assert runs([*scattered(), gang()], singlePods=single_pods, **MOVABLE) == [
        ("large", 0, "a-00", "finished"),
        ("small", 3, "b-00", "move"),
        ("small", HOUR, "a-00", "finished"),
        ("gang", HOUR, "b-00 b-01", "finished"),
    ]


def test_a_move_loses_the_time_since_the_last_checkpoint():
    summary, schedule = simulate([*scattered(), gang()], "--checkpoint=30m", **MOVABLE)
    assert summary["lostGpuHours"] == 1
    assert schedule["small"][1] == 3 + 10.5 * HOUR


@pytest.mark.parametrize(
    ("rows", "spec"),
    [
        pytest.param(scattered(), {}, id="nothing is movable"),
        pytest.param(scattered(priority=1), MOVABLE, id="it has a higher priority"),
        pytest.param(crowded(), MOVABLE, id="one of those in the way has nowhere to go"),
    ],
)
def test_nothing_moves_if(rows, spec):
    found = runs([*rows, gang()], **spec)
    moved = [each for each in found if each[3] != "finished"]
    assert not moved
    assert found[-1][1] >= 10 * HOUR


def test_nothing_moves_for_room_that_is_about_to_come_free():
    found = runs([*scattered(limit=10 * HOUR), gang(10 * HOUR - 60)], **MOVABLE)
    assert [each[3] for each in found] == ["finished"] * 3


def test_work_is_moved_once_its_minimum_run_time_is_over():
    found = runs([*scattered(), gang()], gang={"movable": True, "minRuntime": "2h"})
    assert found[-1][:2] == ("gang", 2 * HOUR)
