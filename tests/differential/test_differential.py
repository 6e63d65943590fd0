"""A few scenarios with and without closeranks. `make bench` runs 300."""

from collections import Counter

from tests.differential.comparison import RUNS, compare
from tests.harness.closeranks import Closeranks

SEEDS = (0, 1, 2, 4, 6, 8, 9, 166)


def test_whatever_runs_without_closeranks_runs_with_it(cluster):
    with Closeranks(cluster) as closeranks:
        results = list(compare(cluster, SEEDS, len(SEEDS)))
        assert not closeranks.errors()

    assert not "\n".join(result.breach for result in results if result.breach)
    assert sum((result.outcomes for result in results), Counter())[RUNS] > 2 * len(SEEDS)
