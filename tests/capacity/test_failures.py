"""Which nodes are avoided, for whom, in what order and for how long."""

from itertools import count
from random import Random

import pytest

from tests.builders import leaves
from tests.capacity.fleets import fleet_of
from tests.troubled_nodes import MINUTE, NOW, REJECTED, failed
from webhook.capacity.avoidance import avoided


def seeing(*pods, now=NOW, nodes=None):
    fleet = fleet_of(nodes or leaves({"a": 5}))
    for pod in pods:
        fleet.failures.note(pod, now)
    return fleet


def order(fleet, job="train", now=NOW, namespace="team"):
    return [fleet.table.names[slot] for slot in avoided(fleet, namespace, [f"Job/{job}"], now)]


def test_a_failure_counts_for_its_own_workload_and_for_a_while():
    fleet = seeing(failed("a-01"))

    assert order(fleet) == order(fleet, now=NOW + 29 * MINUTE) == ["a-01"]
    assert order(fleet, "other") == order(fleet, namespace="other") == []
    assert order(fleet, now=NOW + 30 * MINUTE) == []


@pytest.mark.parametrize(
    ("status", "for_everyone"),
    [
        (REJECTED, True),
        ({"reason": "OutOfnvidia.com/gpu"}, True),
        ({"reason": "Evicted", "message": "Pod was rejected: The node had DiskPressure"}, True),
        ({"reason": "SysctlForbidden", "message": "Pod was rejected: forbidden sysctl"}, False),
    ],
)
def test_a_rejection_counts_for_everyone_unless_the_pod_was_at_fault(status, for_everyone):
    fleet = seeing(failed("a-01", **status))
    assert (order(fleet), order(fleet, "other")) == (["a-01"], ["a-01"] * for_everyone)


@pytest.mark.parametrize(
    "how",
    [
        {"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}},
        {"conditions": [{"type": "DisruptionTarget", "status": "True"}]},
        {"reason": "Evicted", "message": "The node was low on resource: memory."},
        {"reason": "Preempting"},
        {"reason": "DeadlineExceeded"},
    ],
)
def test_a_pod_that_was_stopped_has_not_failed(how):
    assert order(seeing(failed("a-01", **how))) == []


def test_the_penalty_doubles_with_each_relapse_but_not_with_a_burst():
    fleet, now, penalties = seeing(), NOW, []
    for _ in range(7):
        for second in range(40):
            fleet.failures.note(failed("a-01", now + second, **REJECTED), now + second)
        penalties.append(next(m for m in count() if not order(fleet, now=now + m * MINUTE)))
        now += penalties[-1] * MINUTE

    assert penalties == [10, 20, 40, 80, 160, 320, 480]
    now += 24 * 60 * MINUTE
    fleet.failures.note(failed("a-01", now, **REJECTED), now)
    assert order(fleet, now=now + 10 * MINUTE) == []


def test_the_order_is_the_same_however_the_pods_are_seen():
    nodes = leaves({"a": 6})
    nodes[4]["spec"]["unschedulable"] = True
    pods = [
        failed("a-00", NOW - 90, **REJECTED),
        failed("a-00", NOW - 5),
        *(failed("a-01", NOW - age) for age in (10, 20)),
        failed("a-02", NOW - 60),  # the rank that failed first
        failed("a-03", NOW - 30),
    ]
    for seed in range(10):
        fleet = seeing(*Random(seed).sample(pods * 2, 2 * len(pods)), nodes=nodes)
        assert order(fleet) == ["a-04", "a-03", "a-02", "a-01", "a-00"]


def test_old_failed_pods_and_clocks_that_are_ahead_do_no_lasting_harm():
    old = [failed("a-00", NOW - 3600), failed("a-01", NOW - 3600, **REJECTED)]
    fleet = seeing(*old, failed("a-02", NOW + 10**6, **REJECTED))

    assert (order(fleet), order(fleet, now=NOW + 10 * MINUTE)) == (["a-02"], [])
