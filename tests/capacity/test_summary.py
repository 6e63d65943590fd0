"""Free accelerators and fragmentation."""

import pytest

from tests.builders import leaves, node, pod
from tests.capacity.fleets import busy, fleet_of
from webhook.capacity.summary import accelerators, by_level


@pytest.mark.parametrize(
    ("taken", "fragmentation"),
    [
        ([], 0),
        (["b-00", "b-01"], 0),
        (["a-00", "b-00"], 0.5),
        (["a-00", "a-01", "b-00"], 0),
        (["a-00", "a-01", "b-00", "b-01"], 0),
    ],
)
def test_only_free_room_that_could_be_gathered_counts_as_fragmented(taken, fragmentation):
    levels = by_level(fleet_of(leaves({"a": 2, "b": 2}), busy(*taken)))
    assert levels["layer-3"].fragmentation == fragmentation
    assert levels["layer-2"].fragmentation == 0


def test_nodes_out_of_service_or_overbooked_add_nothing():
    nodes = [*leaves({"a": 2}), *leaves({"b": 3}, cordoned=True), *leaves({"c": 3}, ready=False)]
    summary = by_level(fleet_of(nodes, busy("a-00", "a-00")))["layer-3"]
    assert (summary.free, summary.largest) == (8, 8)


@pytest.mark.parametrize(("name", "count", "left"), [("neuron", 16, 0), ("neuroncore", 3, 14)])
def test_neuron_chips_count_once_under_whichever_name_they_are_taken(name, count, left):
    host = node("n", gpus=0)
    host["status"]["allocatable"] |= {"aws.amazon.com/neuron": 16, "aws.amazon.com/neuroncore": 32}
    tenant = pod(
        "p", on="n", containers=[{"resources": {"limits": {f"aws.amazon.com/{name}": count}}}]
    )
    assert [each.sum() for each in accelerators(fleet_of([host, tenant]))] == [16, left]
