"""Counting devices. tests/e2e/test_device_counts.py holds the counts against kube-scheduler's."""

import random

import numpy as np
import pytest

from tests.builders import node, pod
from tests.capacity.fleets import fleet_of
from tests.devices import (
    EFA,
    GPUS,
    allocated,
    claim_template,
    claiming,
    classes,
    efa_slice,
    gpu,
    gpu_slice,
    resource_slice,
    wanting,
)
from webhook.capacity.devices import selectors
from webhook.capacity.records import Footprint
from webhook.capacity.resolving import resolve, with_devices
from webhook.capacity.snapshot import add_object
from webhook.capacity.summary import accelerators
from webhook.capacity.usage import Usage
from webhook.fit.snapshot import Snapshot
from webhook.workloads.claims import pod_resource_claims
from webhook.workloads.shape import shape_of

OWN = f"device.attributes['{GPUS}']"


def claims_of(fleet, *requests, waiting=0, on=None, **spec):
    add_object(fleet, claim_template("wanted", *requests, **spec))
    example = pod("example", **claiming("wanted"), nodeSelector=on)
    shape = shape_of(example)
    resolved = resolve(
        fleet.claims, fleet, "default", pod_resource_claims(example), shape, 1, waiting
    )
    return resolved, with_devices(shape, resolved)


def fits(snapshot, shape):
    counts, slots = snapshot.by_node(shape), snapshot.fleet.table.slots
    return {name: int(counts[slot]) for name, slot in slots.items() if counts[slot]}


def one_node(*objects):
    return fleet_of(classes(), [node("n", gpus=0)], objects)


def holder(name, *numbers, on="n"):
    devices = [f"gpu-{number}" for number in numbers]
    return [allocated(f"of-{name}", on, devices, name), pod(name, on=on, **claiming("any"))]


@pytest.mark.parametrize("field", ["generation", "resourceSliceCount"])
def test_a_slices_field_that_is_no_integer_is_named(field):
    edited = gpu_slice("n")
    edited["spec"]["pool"][field] = "n/a"

    with pytest.raises(ValueError, match=f"spec.pool.{field} should be an integer, not 'n/a'"):
        one_node(edited)


def test_a_selector_runs_once_for_each_kind_of_device():
    names = [f"n-{n}" for n in range(300)]
    slices = [gpu_slice(name, 8, "H100" if n % 2 else "A100") for n, name in enumerate(names)]
    fleet = fleet_of(classes(), [node(name, gpus=0) for name in names], slices)
    selectors._holds.cache_clear()

    _, shape = claims_of(fleet, wanting(8, f"{OWN}.productName == 'H100'"))

    assert len(fits(Snapshot(fleet), shape)) == 150
    assert selectors._holds.cache_info().misses == 3  # the class's, and two products


@pytest.mark.parametrize(
    ("wanted", "slices", "why"),
    [
        (wanting(1, f"{OWN}.produktName == 'x'"), [gpu_slice("n")], "has no field 'produktName'"),
        (wanting(1, "device.driver =="), [gpu_slice("n")], "`device.driver ==` fails"),
        (wanting(capacity={"requests": {"memory": "1Gi"}}), [gpu_slice("n")], "has capacity"),
        (
            wanting(),
            [resource_slice("n", GPUS, [gpu("n", 0, consumesCounters=[{}])])],
            "consumesCounters",
        ),
        (wanting(), [resource_slice("", GPUS, [gpu("n", 0)])], "a slice that several nodes share"),
    ],
)
def test_what_cant_be_counted_is_named(wanted, slices, why):
    assert why in claims_of(one_node(*slices), wanted)[0].uncountable


def partitionable(name):
    return resource_slice(name, GPUS, [gpu(name, n, consumesCounters=[{}]) for n in range(8)])


def test_a_node_that_cant_be_counted_is_left_out_while_the_others_will_do():
    nodes = [node(name, {"pool": name[0]}, gpus=0) for name in ("a1", "a2", "mig")]
    fleet = fleet_of(classes(), nodes, [gpu_slice("a1"), gpu_slice("a2"), partitionable("mig")])

    def is_counted(**request):
        return not claims_of(fleet, wanting(8), **request)[0].uncountable

    assert fits(Snapshot(fleet), claims_of(fleet, wanting(8))[1]) == {"a1": 1, "a2": 1}
    assert [is_counted(waiting=pods) for pods in (1, 2, 3)] == [True, True, False]
    assert is_counted(waiting=3, on={"pool": "a"})
    assert not is_counted(on={"pool": "m"})
    for obj in (*holder("x", 0, on="a1"), *holder("y", 0, on="a2")):
        add_object(fleet, obj)
    # One pod may have room there, and must not wait. Two have none, and wait as a gang.
    assert [is_counted(waiting=pods) for pods in (1, 2)] == [False, True]


def test_a_slice_that_several_nodes_share_affects_only_those():
    shared = resource_slice("", GPUS, [gpu("rack", 0)])
    in_rack = {"matchExpressions": [{"key": "rack", "operator": "In", "values": ["1"]}]}
    shared["spec"]["nodeSelector"] = {"nodeSelectorTerms": [in_rack]}
    fleet = fleet_of(classes(), [node(n, {"rack": n}, gpus=0) for n in "12"], [shared])

    reasons = [claims_of(fleet, wanting(), on={"rack": n})[0].uncountable for n in "12"]

    assert list(map(bool, reasons)) == [True, False]


@pytest.mark.parametrize(
    ("slices", "exactly_four", "all_of_them"),
    [
        ([gpu_slice("n", 8), gpu_slice("n", 4, generation=2)], 1, 1),
        ([gpu_slice("n", 8, slices=2)], 2, 0),
        ([gpu_slice("n", 8, slices=2), gpu_slice("n", 4, slices=2, part=1)], 0, 0),
    ],
    ids=["the newest generation", "an incomplete pool", "a name twice"],
)
def test_pools(slices, exactly_four, all_of_them):
    fleet = one_node(*slices)

    counts = [
        fits(Snapshot(fleet), claims_of(fleet, wanting(n))[1]).get("n", 0) for n in (4, "All")
    ]

    assert counts == [exactly_four, all_of_them]


def test_a_what_if_frees_the_very_devices_that_a_pod_has():
    fleet = one_node(gpu_slice("n", 4), efa_slice("n", [0]), *holder("a", 0), *holder("b", 1))
    _, paired = claims_of(fleet, wanting(), wanting(of=EFA), matching=[(0, 1)])

    without = [Snapshot(fleet).without(fleet.pods.rows_of([f"default/{name}"])) for name in "ab"]

    assert [fits(each, paired) for each in (Snapshot(fleet), *without)] == [{}, {"n": 1}, {}]


def test_room_that_is_kept_takes_each_device_as_it_comes_free():
    fleet = one_node(gpu_slice("n"), *holder("a", 0, 1), *holder("b", 2))
    small, whole = (claims_of(fleet, wanting(count))[1] for count in (1, 8))
    usage = Usage(
        [Footprint(devices=whole.devices)], np.array([0]), np.array([fleet.table.slots["n"]])
    )

    kept = Snapshot(fleet).taking(usage)

    assert fits(Snapshot(fleet), small) == {"n": 5}
    assert fits(kept, small) == fits(kept.without(fleet.pods.rows_of(["default/a"])), small) == {}
    assert fits(kept.freeing(usage), small) == {"n": 5}


def test_a_pods_devices_are_free_once_it_has_left_though_its_claim_lingers():
    fleet = one_node(gpu_slice("n"), *holder("a", 0, 1))
    before = accelerators(fleet)[1].sum(), fleet.pods.accelerators["default"]

    fleet.pods.remove("default/a")

    assert (before, accelerators(fleet)[1].sum()) == ((6, 2), 8)


def test_an_extended_resource_that_a_class_serves_counts_once():
    nodes = [node("n", gpus=0), node("plugin")]
    fleet = fleet_of(
        classes(extendedResourceName="nvidia.com/gpu"),
        nodes,
        [gpu_slice("n")],
        holder("a", 0, 1, 2),
    )
    shape = shape_of(pod("plain", gpus=2))

    resolved = resolve(fleet.claims, fleet, "default", (), shape, 1)

    assert fits(Snapshot(fleet), with_devices(shape, resolved)) == {"n": 2, "plugin": 4}
    assert with_devices(shape, resolved).accelerators == 2
    assert [each.sum() for each in accelerators(fleet)] == [16, 13]


@pytest.mark.parametrize("seed", range(30))
def test_the_order_of_events_makes_no_difference(seed):
    chance, names = random.Random(seed), [f"n-{n}" for n in range(70)]
    last = {name: gpu_slice(name, chance.choice([4, 8]), generation=2) for name in names}
    objects = [*classes(), *(node(name, gpus=0) for name in names), *last.values()]
    objects += [gpu_slice(name, 2) for name in chance.sample(names, 20)]
    used = {
        name: chance.sample(range(4), chance.randint(1, 4)) for name in chance.sample(names, 40)
    }
    objects += [each for name, numbers in used.items() for each in holder(name, *numbers, on=name)]
    chance.shuffle(objects)
    fleet = fleet_of(classes())
    _, shape = claims_of(fleet, wanting(2))

    for obj in objects:
        add_object(fleet, obj)
        if chance.random() < 0.1:
            fleet.room(shape)

    free = {name: len(last[name]["spec"]["devices"]) - len(used.get(name, ())) for name in names}
    assert fits(Snapshot(fleet), shape) == {name: n // 2 for name, n in free.items() if n > 1}
    assert fleet.room(shape).fits.sum() == sum(n // 2 for n in free.values())
    assert fleet.pods.accelerators["default"] == sum(map(len, used.values()))
