"""The models that closeranks is measured against do what Kueue and Slurm do."""

from collections import Counter

import pytest

from benchmarks.baselines import BestEffortFIFO, Host, SlurmBackfill, StrictFIFO, Untuned
from webhook.simulate.history import Job


def hosts(*sizes):
    return [
        Host("spine", leaf, f"{leaf}{n}")
        for leaf, size in zip("abcd", sizes, strict=False)
        for n in range(size)
    ]


def starts(queue, *jobs):
    return {run.job.id: run.start for run in queue.run(jobs)}


@pytest.mark.parametrize(
    ("pods", "taken"), [(2, {"d": 2}), (3, {"b": 3}), (6, {"a": 4, "d": 2}), (7, {"a": 4, "b": 3})]
)
def test_kueue_takes_the_roomiest_leaves_and_then_the_tightest_that_holds_the_rest(pods, taken):
    [run] = BestEffortFIFO(hosts(4, 3, 3, 2)).run([Job("x", 0, 1, 8 * pods)])
    assert Counter(name[0] for name in run.nodes) == taken


@pytest.mark.parametrize(
    ("queue", "node"), [(Untuned, "a0"), (BestEffortFIFO, "b0"), (SlurmBackfill, "b0")]
)
def test_one_pod_takes_the_tightest_leaf_unless_kueue_is_untuned(queue, node):
    [run] = queue(hosts(3, 2)).run([Job("x", 0, 1, 1)])
    assert run.nodes == [node]


@pytest.mark.parametrize(("queue", "node"), [(BestEffortFIFO, "a1"), (SlurmBackfill, "a0")])
def test_in_a_leaf_kueue_takes_the_tightest_node_and_slurm_the_first(queue, node):
    jobs = [Job("x", 0, 9, 4), Job("y", 0, 9, 6), Job("z", 0, 9, 2)]
    assert [run.nodes for run in queue(hosts(3)).run(jobs)] == [["a0"], ["a1"], [node]]


@pytest.mark.parametrize(("topology", "start"), [(True, 100), (False, 0)])
def test_a_gang_waits_for_a_leaf_only_with_topology(topology, start):
    jobs = Job("x", 0, 100, 16), Job("y", 0, 100, 16), Job("z", 0, 1, 16)
    queue = BestEffortFIFO(hosts(3, 3), topology=topology)
    assert starts(queue, *jobs)["z"] == start


@pytest.mark.parametrize(
    ("queue", "gang", "long", "short"),
    [
        (StrictFIFO, 600, 700, 700),
        (BestEffortFIFO, 5002, 2, 600),
        (SlurmBackfill, 600, 700, 30),
    ],
)
def test_who_may_pass_a_blocked_gang(queue, gang, long, short):
    assert starts(
        queue(hosts(2)),
        Job("first", 0, 600, 8, limit=1200),
        Job("gang", 1, 100, 16, limit=200),
        Job("long", 2, 5000, 8, limit=5000),
        Job("short", 3, 100, 8, limit=200),
    ) == {"first": 0, "gang": gang, "long": long, "short": short}


def test_slurm_reserves_nothing_beyond_its_window():
    jobs = Job("first", 0, 600, 8), Job("gang", 1, 100, 16), Job("long", 2, 5000, 8)
    assert starts(SlurmBackfill(hosts(2)), *jobs) == {"first": 0, "gang": 5030, "long": 30}
