"""Nodes to avoid are used only as far as they must be."""

import numpy as np
import pytest

from tests.builders import leaves
from tests.capacity.fleets import fleet_of, gang
from webhook.fit.assignment import first_assignment
from webhook.fit.avoiding import avoiding
from webhook.fit.search import fitting
from webhook.fit.snapshot import Snapshot


@pytest.mark.parametrize(
    ("pods", "avoided", "expected"),
    [
        (2, [], ["a-00", "a-01"]),
        (2, ["a-01"], ["b-00", "b-01"]),
        (3, ["b-03", "b-01", "b-00"], ["b-01", "b-02", "b-03"]),
        (2, ["b-02", "a-00", "b-00", "b-01", "a-01"], ["b-02", "b-03"]),
        (4, ["a-00", "a-01", "b-00", "b-01", "b-02", "b-03"], ["b-00", "b-01", "b-02", "b-03"]),
        (5, ["b-00"], None),
    ],
)
def test_the_fewest_and_the_least_bad_are_let_in(pods, avoided, expected):
    fleet, request = fleet_of(leaves({"a": 2, "b": 4})), gang(pods)
    slots = np.array([fleet.table.slots[name] for name in avoided], int)

    found = avoiding(
        Snapshot(fleet),
        request,
        slots,
        lambda room: first_assignment(room, request, fitting(room, request)),
    )

    assert (found and found.hosts) == expected
