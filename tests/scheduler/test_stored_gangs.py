"""A new leader goes on from Gang objects as release 0.1 wrote them.

gangs-0.1.json has what that release's scheduler had stored at the end of each scene below.
"""

import json
from pathlib import Path

import pytest

from tests.scheduler.virtual import HOUR, cluster_of, hosts, started
from tests.simulation.model import Workload
from webhook.cluster.gangs import from_object
from webhook.scheduler.gang.record import key_of

STORED = Path(__file__).with_name("gangs-0.1.json")


def kept_room():
    cluster = cluster_of(reserve_after=60, a=3)
    started(cluster, Workload("first", 1, seconds=HOUR), Workload("large", 3))
    cluster.run(100)
    started(cluster, Workload("small", 2))
    return cluster


def lost_pod():
    cluster = cluster_of(a=2)
    train = started(cluster, Workload("train", 2, replace_after=300), Workload("rival", 1))
    cluster.run(10)
    cluster.end(train.pods[1])
    return cluster


def preemption():
    cluster = cluster_of(grace=30, a=2, b=2)
    started(cluster, Workload("bystander", 2))
    cluster.run(10)
    started(cluster, Workload("victim", 2), Workload("rival", 2))
    started(cluster, Workload("urgent", 2, priority=100, preempts=True))
    return cluster


def borrowed_room():
    cluster = cluster_of(reserve_after=5, a=3)
    first = Workload("first", 1, seconds=HOUR, spec={"time_limit": HOUR})
    started(cluster, first, Workload("large", 3))
    cluster.run(10)
    started(cluster, Workload("borrower", 2, spec={"time_limit": 60}))
    return cluster


def upgraded(scene):
    cluster = scene()
    cluster.run(5)
    gangs = list(map(from_object, json.loads(STORED.read_text())[scene.__name__]))
    assert [gang.status.lifecycle for gang in gangs] == [None] * len(cluster.gangs)
    cluster.gangs = {key_of(gang): gang for gang in gangs}
    cluster.fail_over()
    return cluster


def test_kept_room_stays_kept():
    cluster = upgraded(kept_room)

    cluster.run(HOUR)

    assert cluster.named("large").whole_at == pytest.approx(HOUR, abs=5)


def test_a_lost_pods_room_stays_its_replacements():
    cluster = upgraded(lost_pod)

    cluster.run(400)

    assert (hosts(cluster.named("train")), cluster.evicted) == (["a-00", "a-01"], [])


def test_a_preemption_ends_with_no_second_victim():
    cluster = upgraded(preemption)

    cluster.run(60)

    assert [each.name for each in cluster.workloads if each.is_whole] == ["bystander", "urgent"]
    assert {pod.workload.name for pod in cluster.evicted} == {"victim"}


def test_a_borrower_is_still_held_to_its_limit():
    cluster = upgraded(borrowed_room)

    cluster.run(HOUR)

    assert cluster.named("large").whole_at == pytest.approx(HOUR, abs=5)
