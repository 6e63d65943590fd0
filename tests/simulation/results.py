"""Runs many random histories."""

import os

import pytest

from tests.simulation.histories import check_history

HISTORIES = int(os.environ.get("HISTORIES", "150"))


def results(check, seeds):
    for seed in seeds:
        try:
            yield check(seed)
        except Exception as broken:
            broken.add_note(f"in {check.__name__}({seed})")
            raise


def assert_caught(complaint, check=check_history, first=0):
    """`first` is where the search begins: a history in which the fault is known to show."""
    with pytest.raises(AssertionError, match=complaint):
        list(results(check, range(first, first + 500)))
