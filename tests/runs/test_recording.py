import base64
import math
import random

import pytest

from benchmarks import records
from tests.runs.watching import Cluster
from webhook.controllers.run_logs import MOST_BYTES
from webhook.runs.record import unpack
from webhook.runs.views import accelerator_hours, described

FIRST_VERSION = (
    "eJw9TkEOwjAM+0vOAWXr2pUnwIl71UNGA5o0tqoUBL8nQ0CU2LF9SEIAalrTWdf7HQ+nBAhnkfQbIjUOy6BYC4+z"
    "sjYnVnyMt3FZnWy3nX9OXC4CaLFvibDx9K3/6ghDUOkiBuM0oBhVYas2TPySsjGAARiiBrCfq5Ryz1XWp45F5Jrr"
    "52AT4xv6EzLs"
)


def seconds(run):
    return run.accelerator_seconds(-math.inf, math.inf)


@pytest.fixture
def cluster():
    return Cluster()


def test_a_gang_is_one_run_and_pays_for_no_wait_not_even_a_replacements(cluster):
    cluster.bind("t-0", job="t", waited=500)
    cluster.bind("t-1", job="t", on="a-01", waited=500)
    cluster.wait(100)
    cluster.finish("t-1", "Failed")
    cluster.wait(50)
    cluster.bind("t-2", job="t", on="b-00", waited=50)
    cluster.wait(30)
    cluster.finish("t-0")
    cluster.finish("t-2")

    [run] = cluster.ended()

    assert seconds(run) == 8 * (180 + 100 + 30)
    shown = described("team", run)
    assert (shown["kind"], shown["name"], shown["outcome"]) == ("Job", "t", "Succeeded")
    assert (shown["accelerators"], shown["pods"], shown["wait"], shown["duration"]) == (
        16,
        2,
        500,
        180,
    )
    assert shown["domains"]["layer-3"] == ("a", "b")


def test_a_gang_that_ends_in_the_second_of_its_start_is_still_one_run(cluster):
    for act in (lambda name: cluster.bind(name, job="t"), cluster.finish):
        act("t-0")
        act("t-1")

    assert [(run.accelerators, run.pods) for run in cluster.ended()] == [(16, 2)]


def test_a_gang_that_ends_in_the_second_of_its_last_binding_has_had_all_its_pods(cluster):
    cluster.bind("t-0", job="t")
    cluster.wait(1)
    cluster.bind("t-1", job="t", waited=1)
    for name in ("t-0", "t-1"):
        cluster.finish(name)

    assert [(run.accelerators, run.pods) for run in cluster.ended()] == [(16, 2)]


def test_each_pod_of_a_sweep_is_a_run_and_a_pod_with_no_accelerator_is_none(cluster):
    for name, gpus in (("s-0", 1), ("s-1", 2), ("web", 0)):
        cluster.bind(name, job="s", gang=False, gpus=gpus)
        cluster.wait(10)
        cluster.finish(name)

    assert [(run.pod, seconds(run)) for run in cluster.ended()] == [("s-0", 10), ("s-1", 20)]


def test_a_stopped_gang_that_starts_again_before_it_has_ended_has_two_runs(cluster):
    cluster.bind("old", job="t")
    cluster.wait(100)
    cluster.terminate("old", "PreemptionByScheduler")
    cluster.wait(5)
    cluster.bind("new", job="t")
    cluster.flush()
    cluster.change_leader()
    cluster.wait(5)
    cluster.finish("old", "Failed")
    cluster.flush()
    cluster.change_leader()
    cluster.wait(15)
    cluster.finish("new")

    assert [(r.outcome, r.reason, r.stops, seconds(r)) for r in cluster.ended()] == [
        ("Interrupted", "PreemptionByScheduler", 1, 880),
        ("Succeeded", "", 1, 160),
    ]


@pytest.mark.parametrize("job", [None, "t"])
def test_what_goes_while_no_replica_watches_is_charged_until_the_last_one_stopped(cluster, job):
    cluster.bind("t-0", job=job)
    cluster.flush()
    cluster.wait(1000)
    cluster.stop()
    cluster.wait(500)
    cluster.remove("t-0")
    cluster.bind("short", gpus=1)
    cluster.wait(7)
    cluster.finish("short")
    cluster.wait(5000)
    cluster.start()

    assert [(r.outcome, seconds(r)) for r in cluster.ended()] == [
        ("Unknown", 8000),
        ("Succeeded", 7),
    ]


def test_a_finished_pod_that_is_listed_again_much_later_is_not_recorded_again(cluster):
    cluster.bind("once")
    cluster.finish("once")
    cluster.flush()
    cluster.wait(7200)
    cluster.replicas[0].see(cluster.pods["once"])

    assert len(cluster.ended()) == 1
    assert not cluster.replicas[0].pods.by_uid


def test_usage_counts_the_part_of_a_run_that_is_in_the_period_even_if_it_goes_on(cluster):
    began = cluster.now
    cluster.bind("t-0", job="t")
    cluster.wait(3600)
    cluster.bind("t-1", job="t")
    cluster.flush()
    runs = [("team", run) for run in unpack(cluster.log[-1])]

    assert accelerator_hours(runs, "namespace", began + 1800, began + 7200) == [("team", 4 + 16)]
    assert accelerator_hours(runs, "namespace", 0, began - 1) == []


@pytest.mark.parametrize("seed", range(12))
def test_no_run_is_lost_or_doubled_whenever_the_leader_changes(cluster, seed):
    chance, live, truth, runs = random.Random(seed), {}, 0, 0

    def end(name):
        nonlocal truth
        _, gpus, start = live.pop(name)
        truth += gpus * (cluster.now - start)
        if chance.random() < 0.3:
            cluster.terminate(name)
        else:
            cluster.finish(name, chance.choice(["Succeeded", "Failed"]))
        if cluster.pods[name]["status"]["phase"] == "Running" or chance.random() < 0.5:
            cluster.remove(name)

    for number in range(150):
        cluster.wait(chance.choice([1, 1, 5, 60]))
        if chance.random() < 0.5 or not live:
            job, gpus = chance.choice([None, "x", "y"]), chance.choice([1, 8])
            runs += job is None or all(other != job for other, _, _ in live.values())
            cluster.bind(f"p-{number}", job=job, gpus=gpus)
            live[f"p-{number}"] = job, gpus, cluster.now
        else:
            end(chance.choice(list(live)))
        if chance.random() < 0.1:
            cluster.change_leader()
            cluster.flush()
        elif chance.random() < 0.6:
            cluster.flush()
    cluster.wait(1)
    for name in list(live):
        end(name)

    ended = cluster.ended()

    assert len({run.id for run in ended}) == len(ended) == runs
    assert sum(map(seconds, ended)) == pytest.approx(truth, rel=1e-4)


def test_the_first_version_of_the_format_opens():
    [run] = unpack(base64.b64decode(FIRST_VERSION))

    assert described("team", run) == {
        "id": "0123456789abcd",
        "namespace": "team",
        "kind": "Job",
        "name": "train",
        "pod": "",
        "user": "ada",
        "share": "vision",
        "accelerators": 16,
        "pods": 2,
        "instanceType": "p5.48xlarge",
        "priority": 5,
        "timeLimit": 7200,
        "submitted": "2027-01-15T08:00:00Z",
        "start": "2027-01-15T08:01:00Z",
        "end": "2027-01-15T09:01:00Z",
        "wait": 60,
        "duration": 3600,
        "acceleratorHours": 16,
        "outcome": "Interrupted",
        "reason": "Preemption",
        "stops": 1,
        "domains": {"layer-3": ("a",)},
    }


def test_200_000_runs_are_within_the_bound():
    assert records.stored_bytes(records.logs(2000)) * 100 < MOST_BYTES / 2
