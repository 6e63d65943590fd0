"""Rolling updates in a full domain, with pods that take time to end."""

import pytest

from tests.builders import deployment, leaves
from tests.harness import hurried
from tests.harness.gangs import (
    STRICT,
    await_event,
    await_replaced,
    await_running,
    domains,
    events,
    pods_of,
    uids,
)

SURGE_FIRST = {"maxSurge": 1, "maxUnavailable": 0}


@pytest.fixture(scope="module")
def serve_options():
    return {"program": hurried.command(STUCK_SECONDS=5)}


def rolling(pods, settings=STRICT, **limits):
    return deployment(pods=pods, settings=settings, spec={"strategy": {"rollingUpdate": limits}})


def fill_and_change(stage, workload):
    """Returns it as stored, and its pods from before the change."""
    stored = stage.create(workload)
    before = await_running(stage.cluster, stored)
    assert domains(stage.cluster, before) == {"a"}
    stage.kubectl("set", "image", "deployment/train", "main=trainer:2")
    return stored, before


@pytest.mark.parametrize(
    ("pods", "limits"),
    [
        (5, {}),
        (6, {}),
        (8, {}),
        (16, {}),
        (3, {"maxSurge": 0, "maxUnavailable": 1}),
        (4, {"maxSurge": "100%", "maxUnavailable": "50%"}),
    ],
    ids=str,
)
def test_a_rollout_ends_in_the_only_leaf_that_holds_the_gang(stage, pods, limits):
    stage.add_nodes(leaves({"a": pods, "b": 2}))

    train, before = fill_and_change(stage, rolling(pods, **limits))

    assert domains(stage.cluster, await_replaced(stage.cluster, train, before)) == {"a"}
    assert not events(stage.cluster, train, "Requeued")


def test_a_rollout_that_must_surge_moves_to_another_leaf(stage):
    stage.add_nodes(leaves({"a": 4, "b": 5, "c": 3}))

    train, before = fill_and_change(stage, rolling(4, **SURGE_FIRST))

    assert domains(stage.cluster, await_replaced(stage.cluster, train, before)) == {"b"}


def test_independent_pods_surge_onto_any_free_node(stage):
    stage.add_nodes(leaves({"a": 4, "b": 2, "c": 2}))

    train, before = fill_and_change(stage, rolling(4, None, **SURGE_FIRST))

    await_replaced(stage.cluster, train, before)
    assert not events(stage.cluster, train, "Stuck")


def test_a_rollout_that_cannot_work_is_told_so_and_ends_once_its_strategy_allows(stage):
    stage.add_nodes(leaves({"a": 4, "b": 3}))
    train = stage.create(rolling(4, **SURGE_FIRST))
    assert any("maxUnavailable" in warning for warning in stage.cluster.warnings)
    before = await_running(stage.cluster, train)

    changed = stage.kubectl("set", "image", "deployment/train", "main=trainer:2")

    assert "maxUnavailable" in changed.stderr
    assert "Raise maxUnavailable" in await_event(stage.cluster, train, "Stuck")
    assert uids(before) < uids(pods_of(stage.cluster, train))
    stage.cluster.patch(train, {"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}})
    assert domains(stage.cluster, await_replaced(stage.cluster, train, before)) == {"a"}
