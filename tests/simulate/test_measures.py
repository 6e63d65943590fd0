"""The fleets, copies and means behind the figures for the public traces."""

import pytest

from benchmarks.histories import FOLDER, JITTER_SECONDS, fleet_sizes, history
from benchmarks.measures import Case, Results, measure


@pytest.fixture
def trace(tmp_path, monkeypatch):
    def write(name, *rows):
        lines = ["submission_time,duration,num_gpu", *(",".join(map(str, row)) for row in rows)]
        (tmp_path / f"{name}.csv").write_text("\n".join(lines))
        return name

    monkeypatch.setenv(FOLDER, str(tmp_path))
    yield write
    history.cache_clear()


@pytest.mark.parametrize(
    ("seconds", "gpus", "sizes"), [(10, 8, [16]), (1075, 8, [16, 24]), (1, 200, [32])]
)
def test_a_fleet_is_the_fewest_leaves_that_hold_the_demand(trace, seconds, gpus, sizes):
    assert fleet_sizes(trace("t", (0, seconds, gpus), (100, 0, 1))) == sizes


def test_a_copy_has_the_same_jobs_a_little_later(trace):
    name = trace("t", *((n, n, 1) for n in range(50)))
    first, second = history(name, 1).jobs, history(name, 2).jobs
    assert first != second
    assert [job.submitted for job in first] == sorted(job.submitted for job in first)
    assert sorted(job.seconds for job in first) == list(range(50))
    assert all(0 <= job.submitted - job.seconds < JITTER_SECONDS for job in first)


def test_each_trace_counts_alike_however_long_its_waits(trace):
    def gang_behind(name, first, passer):
        """The gang waits for the job that passes it, or under StrictFIFO for the first."""
        return trace(name, (0, 1 + first, 8), (1, 1, 16), (1.5, passer - 0.5, 8))

    names = gang_behind("short", 10, 20), gang_behind("long", 1000, 8000)
    cases = [Case(name, method, 2) for name in names for method in ("kueue", "strict")]
    results = Results((case, measure(case)) for case in cases)
    assert [results.ratio(name, "strict", "gangs") for name in names] == [1 / 2, 1 / 8]
    assert results.overall("strict", "gangs") == pytest.approx(1 / 4)


def test_the_worst_fleet_is_found_where_the_mean_over_fleets_hides_it(trace):
    """StrictFIFO helps the large gang only on the fleet where the small one would pass it."""
    name = trace("t", (0, 101, 8), (1, 10, 32), (2, 1000, 16))
    cases = [Case(name, method, nodes) for method in ("kueue", "strict") for nodes in (4, 6)]
    results = Results((case, measure(case)) for case in cases)
    assert results.ratio(name, "strict", "gangs") < 1 / 4
    assert results.worst_fleet("strict") == (1, name, 6)


def test_only_the_jobs_of_the_first_days_are_run(trace):
    name = trace("t", (0, 100, 16), (10, 100, 16), (86_400, 100, 16))
    assert measure(Case(name, "kueue", 2, days=1)).gangs == 90 / 2


def test_the_method_with_limits_notes_each_gangs_expected_start(trace):
    name = trace("t", (0, 100, 16), (10, 100, 16))
    assert measure(Case(name, "queue-limits", 2)).estimates == [(190, 90)]
