"""The judge must excuse only a wait that has a cause."""

from dataclasses import replace

import pytest

from tests.differential.reckoning import (
    FULL_DOMAIN,
    NO_DOMAIN,
    NO_QUOTA,
    NO_ROOM,
    UNSOUND_DOMAIN,
    cause_of_wait,
)
from tests.differential.scenarios import Node, Scenario, Step, Workload
from tests.differential.state import Disk, Pod, State

NODES = tuple(
    Node(f"{leaf}{n}", leaf, "y", fast=True, tainted=False, disks=1, attaches=True)
    for leaf in "ab"
    for n in range(2)
)
GANG = Workload("u", "Job", pods=2, gpus=8)
OTHER = Workload("v", "Job", pods=4, gpus=8)


def cause(workload, own, taken="", disks="", has_run=False, quota=None, rejecting=""):
    """`own` has a host, or "", for each pod. A pod of the old revision has a `*` after it."""
    pods = {Pod(f"v-{host}", "v", 1, host) for host in taken.split()}
    for n, host in enumerate(own):
        pods.add(Pod(f"u-{n}", "u", workload.revision - ("*" in host), host.rstrip("*")))
    free = tuple(Disk(host, "") for host in disks.split())
    state = State({"u": workload, "v": OTHER}, frozenset(pods), free, frozenset())
    state = replace(state, rejecting=frozenset(rejecting.split()))
    return cause_of_wait(
        Scenario(0, NODES, NODES[0], "host", quota, ()), state, workload, has_run=has_run
    )


@pytest.mark.parametrize(
    ("taken", "expected"), [("a0", None), ("a0 b0", NO_DOMAIN), ("a0 a1 b0 b1", NO_ROOM)]
)
def test_a_strict_gang_may_wait_only_while_no_leaf_has_room(taken, expected):
    assert cause(GANG, ["", ""], taken) == expected


def test_independent_pods_may_not_wait_for_a_leaf():
    assert cause(replace(GANG, kind="Deployment"), ["", ""], "a0 b0") is None


def test_a_gang_that_no_leaf_could_hold_may_not_wait_for_one():
    assert cause(replace(GANG, pods=3), ["", "", ""], "a0") is None


def test_only_a_gang_that_has_run_may_stay_in_a_full_leaf_beside_an_idle_one():
    assert cause(GANG, ["a1", ""], "a0", has_run=True) == FULL_DOMAIN
    assert cause(GANG, ["a1", ""], "a0") is None


def test_only_a_gang_whose_owner_asked_for_its_leaf_may_wait_beside_a_node_that_rejects_pods():
    asked = replace(GANG, asks_for_level=True)
    assert cause(asked, ["a1", ""], has_run=True, rejecting="a0") == UNSOUND_DOMAIN
    assert cause(asked, ["a1", ""], has_run=True, rejecting="b0") is None
    unasked = replace(GANG, asks_for_level=False)
    assert cause(unasked, ["a1", ""], has_run=True, rejecting="a0") is None


def test_a_rollout_may_wait_only_if_it_can_neither_begin_in_its_leaf_nor_move():
    rolled = replace(GANG, kind="Deployment", asks_for_level=True, revision=2)
    assert cause(rolled, ["a0*", "a1*", ""], "b0") == NO_DOMAIN
    assert cause(rolled, ["a0*", "a1*", ""]) is None
    assert cause(rolled, ["a0*", ""], "b0") is None


def test_a_leaf_needs_a_volume_for_each_pod():
    local = replace(GANG, storage="local")
    assert cause(local, ["", ""], disks="a0 b0") == NO_DOMAIN
    assert cause(local, ["", ""], disks="a0 b0 b1") is None


def test_pods_may_be_missing_only_for_a_quota():
    assert cause(GANG, ["b0"], "a0", quota=16) == NO_QUOTA
    assert cause(GANG, ["b0"], "a0", quota=24) is None


@pytest.mark.parametrize(("others", "expected"), [("limited", NO_ROOM), ("local", None)])
def test_a_limit_on_attached_volumes_holds_for_every_workload_of_that_driver(others, expected):
    gang = replace(GANG, storage="shared")
    nodes = tuple(node._replace(zone="z", attaches=False) for node in NODES)
    steps = (Step("create", (gang, replace(OTHER, storage=others))),)
    pods = frozenset(Pod(f"u-{n}", "u", 1, "") for n in range(2))
    state = State({"u": gang}, pods, (), frozenset())
    scenario = Scenario(0, nodes, nodes[0], "host", None, steps)

    assert cause_of_wait(scenario, state, gang, has_run=False) == expected
