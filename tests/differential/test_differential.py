"""A few scenarios with and without closeranks. `make bench` runs 300."""

from collections import Counter

from tests.differential.comparison import RUNS
from tests.differential.running import Runner

SEEDS = (10, 1, 12, 5, 6, 7, 18, 9)


def test_whatever_runs_without_closeranks_runs_with_it_and_comes_to_no_more_harm(cluster):
    runner = Runner(cluster, at_once=len(SEEDS), outage_seconds=1)

    results = list(runner.compare(SEEDS))

    assert not [error for result in results for error in result.errors]
    assert not "\n".join(filter(None, (each.fault or each.breach for each in results)))
    assert sum((result.outcomes for result in results), Counter())[RUNS] > 2 * len(SEEDS)
