"""The judge must count every loss, and excuse only one that has a cause."""

from collections import Counter
from dataclasses import replace

import pytest

from tests.differential.harm import (
    ASKED_FOR,
    FAILED_JOBS,
    IN_THE_WAY,
    LOST_REPLICAS,
    NO_SOUND_NODE,
    STOPPED_PODS,
    UNDONE_START,
    WHOLE_GANG,
    Harm,
    Record,
    excess,
)
from tests.differential.scenarios import Node, Scenario, Step, Workload
from tests.differential.state import Pod, State

NODES = tuple(
    Node(host, "a", "y", fast=True, tainted=False, disks=0, attaches=True) for host in "xyz"
)
SCENARIO = Scenario(0, NODES, NODES[0], "host", None, ())
GANG = Workload("u", "Job", pods=2, gpus=8)
SWEEP = Workload("u", "Job", pods=8, gpus=1)
SERVICE = Workload("u", "Deployment", pods=2, gpus=1, max_unavailable=1)
URGENT = Workload("v", "Job", pods=1, gpus=4, urgent=True)


def pods(hosts, since=1):
    return [Pod(f"u-{n}", "u", 1, host, True, bound_at=since) for n, host in enumerate(hosts)]


def harms(workload, running, stopped, *, after=None, urgent_on="", started=(), drain=False, **more):
    """The urgent pod is created at 10, and bound once the others have stopped."""
    workloads = {"u": after or workload, "v": URGENT}
    before = State({"u": workload}, frozenset(running), ())
    record = Record(Step("create", (URGENT,)), before, workloads)
    for pod in started:
        record.saw(None, pod)
    for pod in stopped:
        record.saw(pod, None)
    record.drained.update(stopped if drain else ())
    record.saw(None, Pod("v-0", "v", 1, urgent_on, created_at=10))
    found = record.harms(SCENARIO, State(workloads, frozenset(), (), **more))
    return [(harm.measure, harm.amount, harm.cause) for harm in found]


def stops(count, cause):
    return [(STOPPED_PODS, 1, cause)] * count


@pytest.mark.parametrize(("urgent_on", "cause"), [("x", WHOLE_GANG), ("z", None), ("", None)])
def test_a_whole_gang_may_go_only_if_a_higher_priority_then_runs_in_its_room(urgent_on, cause):
    assert harms(GANG, pods("xy"), pods("xy"), urgent_on=urgent_on) == stops(2, cause)


def test_a_gang_that_was_never_whole_may_give_its_nodes_back_and_no_other():
    record = Record(Step("create", (GANG,)), State({}, frozenset(), ()), {"u": GANG})
    for tries in (pods("x", since=1), pods("yz", since=2)):
        for pod in tries:
            record.saw(None, pod)
        for pod in tries:
            record.saw(pod, None)

    found = record.harms(SCENARIO, State({"u": GANG}, frozenset(), ()))

    assert Counter(harm.cause for harm in found) == {UNDONE_START: 1, None: 2}


@pytest.mark.parametrize(("count", "cause"), [(4, IN_THE_WAY), (5, None), (8, None)])
def test_a_sweep_may_lose_no_more_runs_than_are_in_the_way(count, cause):
    running = pods("x" * 8)
    assert harms(SWEEP, running, running[:count], urgent_on="x") == stops(count, cause)


@pytest.mark.parametrize(("since", "cause"), [(5, IN_THE_WAY), (15, None)])
def test_a_pod_may_not_be_started_in_room_that_a_higher_priority_waits_for(since, cause):
    single, late = replace(GANG, pods=1), pods("x", since)
    assert harms(single, [], late, started=late, urgent_on="x") == stops(1, cause)


def test_what_an_owner_ends_is_no_harm():
    running = pods("xy")
    assert not harms(GANG, running, running, after=replace(GANG, active=False))
    assert not harms(SERVICE, running, running[1:], after=replace(SERVICE, pods=1))


@pytest.mark.parametrize(("count", "cause"), [(1, ASKED_FOR), (2, None)])
def test_a_rollout_may_take_no_more_replicas_than_its_strategy_allows(count, cause):
    found = harms(SERVICE, pods("xy"), pods("xy")[:count], after=replace(SERVICE, revision=2))
    assert found == [(LOST_REPLICAS, count, cause)]


@pytest.mark.parametrize(("hosts", "count", "cause"), [("xy", 1, ASKED_FOR), ("xx", 2, None)])
def test_one_drain_may_not_take_all_of_a_service(hosts, count, cause):
    found = harms(SERVICE, pods(hosts), pods(hosts)[:count], drain=True)
    assert found == [(LOST_REPLICAS, count, cause)]


@pytest.mark.parametrize(("pods", "cause"), [(2, None), (3, NO_SOUND_NODE)])
def test_a_job_may_fail_only_if_it_needed_the_node_that_rejects_pods(pods, cause):
    found = harms(replace(GANG, pods=pods), [], [], failed={"u"}, rejecting={"x"})
    assert found == [(FAILED_JOBS, 1, cause)]


def test_stops_are_compared_in_all_and_services_one_by_one():
    ours = [Harm(STOPPED_PODS, "u", 1, None), Harm(LOST_REPLICAS, "u", 1, None)]
    stock = [harm._replace(workload="w") for harm in ours]
    assert list(excess(ours, stock)) == ours[1:]
    assert list(excess(ours, [])) == ours
