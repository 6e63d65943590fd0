"""With no settings, single pods wait for a gang's sake only where they would be in its way."""

from pathlib import Path

import pytest

from tests.builders import leaves
from tests.simulate.command import simulate, starts

HOUR = 3600
LEAF = leaves({"a": 2})


def test_room_goes_to_the_gang_before_a_later_single_pod():
    rows = [("first", 0, 100, 16), ("gang", 10, 100, 16), ("small", 20, HOUR, 1)]
    assert starts(rows, fleet=LEAF) == {"first": 0, "gang": 100, "small": 200}


def test_single_pods_that_were_held_for_a_gang_keep_their_order():
    small = [(f"small-{n}", 20 + n, 100, 8) for n in range(20)]
    began = starts([("first", 0, HOUR, 16), ("gang", 10, 100, 16), *small], fleet=LEAF)
    assert [began[name] for name, *_ in small] == [HOUR + 100 * (1 + n // 2) for n in range(20)]


def test_a_single_pod_takes_free_room_that_is_kept_for_nobody():
    rows = [("first", 0, 100, 8), ("gang", 10, 100, 16), ("small", 20, 10, 1)]
    assert starts(rows, fleet=LEAF)["small"] == 20


@pytest.mark.parametrize(("hours", "most_hours"), [(0.5, 1), (2, 16)])
def test_a_stream_of_single_pods_does_not_starve_a_gang(hours, most_hours):
    """Behind longer jobs, it has to earn its kept room by waiting."""
    seconds = int(hours * HOUR)
    rows = [(f"small-{n}", n * seconds // 2, seconds - 1, 8) for n in range(40)]
    rows.append(("gang", seconds + 1, 100, 16))
    assert starts(rows, fleet=LEAF)["gang"] - seconds < most_hours * HOUR


def test_a_single_pod_whose_limit_ends_in_time_borrows_kept_room_and_is_held_to_it():
    rows = [
        ("first", 0, HOUR, 8, "", 0, HOUR),
        ("gang", 10, 100, 16, "", 0, ""),
        ("no-limit", 400, 100, 1, "", 0, ""),
        ("liar", 500, 9 * HOUR, 1, "", 0, 600),
    ]
    _, schedule = simulate(rows, "--runs=runs.csv", fleet=LEAF)
    began = {job: start for job, (start, _, _) in schedule.items()}
    assert began == {"first": 0, "gang": HOUR, "no-limit": HOUR + 100, "liar": HOUR + 100}
    runs = Path("runs.csv").read_text().splitlines()
    assert "liar,500,3600,a-01,overrun,," in runs
