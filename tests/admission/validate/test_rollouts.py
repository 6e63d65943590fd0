"""A strict gang is told when its level leaves its rolling update no room."""

import pytest

from tests.admission.site import NEW_YEAR_2030, Site, edited
from tests.builders import deployment, leaves, policy, stateful_set
from tests.troubled_nodes import window
from tests.workloads.samples import leader_worker_set

STRICT = {"level": "bottom"}
SURGE_FIRST = {"maxSurge": 1, "maxUnavailable": 0}
IMAGE = "spec.template.spec.containers.0.image"


def rolling(pods=4, settings=STRICT, **limits):
    return deployment(pods=pods, settings=settings, spec={"strategy": {"rollingUpdate": limits}})


def groups(replicas, **limits):
    strategy = {"rollingUpdateConfiguration": limits}
    return leader_worker_set(spec={"replicas": replicas, "rolloutStrategy": strategy})


@pytest.mark.parametrize(
    ("workload", "sizes", "is_blocked"),
    [
        (rolling(**SURGE_FIRST), {"a": 4, "b": 3}, True),
        (rolling(**SURGE_FIRST), {"a": 4, "b": 4}, False),
        (rolling(**SURGE_FIRST), {"a": 5}, False),
        (rolling(maxUnavailable="24%"), {"a": 4}, True),
        (rolling(), {"a": 4}, False),
        (rolling(3), {"a": 3, "b": 2}, True),
        (rolling(maxSurge=0, maxUnavailable="1%"), {"a": 4}, False),
        (rolling(settings=None, **SURGE_FIRST), {"a": 4, "b": 3}, False),
        (edited(rolling(3), "spec.strategy", {"type": "Recreate"}), {"a": 3}, False),
        (stateful_set(), {"a": 4}, False),
        (groups(2, maxSurge=1), {"a": 4, "b": 7}, True),
        (groups(2, maxSurge="10%"), {"a": 4, "b": 7}, True),
        (groups(2, maxSurge=1), {"a": 4, "b": 8}, False),
        (groups(2), {"a": 4, "b": 4}, False),
    ],
)
def test_at_creation_it_is_held_against_the_idle_fleet(workload, sizes, is_blocked):
    assert Site(leaves(sizes)).admit(workload).warned == ["blocked-rollout"] * is_blocked


def test_a_gang_that_may_widen_can_roll():
    site = Site(leaves({"a": 4, "b": 3}), policy(colocate={"widenTo": "layer-2"}))
    assert site.admit(rolling(**SURGE_FIRST)).warned == []


def test_an_update_is_held_against_the_room_that_is_free():
    site = Site(leaves({"a": 5, "b": 6}))
    stored = site.store(rolling(**SURGE_FIRST))
    update = edited(stored, IMAGE, "trainer:2")
    site.fill("a-00", "a-01", "a-02", "a-03", "b-00", "b-01", "b-02")
    assert site.admit(update, stored).warned == []
    outcome = site.fill("a-04").admit(update, stored)
    assert outcome.warned == ["blocked-rollout"]
    assert "has no room for one more pod, and no other has room for 4" in outcome.text
    assert site.admit(stored, stored).warned == []


@pytest.mark.parametrize(
    ("workload", "image"),
    [
        (rolling(**SURGE_FIRST), IMAGE),
        (groups(1, maxSurge=1), "spec.leaderWorkerTemplate.workerTemplate.spec.containers.0.image"),
    ],
)
def test_the_nodes_of_an_open_window_are_not_free(workload, image):
    site = Site(leaves({"a": 4, "b": 5}), window("b", start=NEW_YEAR_2030 - 60))
    stored = site.store(workload)
    update = edited(stored, image, "trainer:2")

    outcome = site.fill("a-00", "a-01", "a-02", "a-03").admit(update, stored)

    assert outcome.warned == ["blocked-rollout"]
    assert "MaintenanceWindow firmware" in outcome.text
    site.now += 5 * 3600
    assert site.admit(update, stored).warned == []


def test_an_extra_group_waits_for_a_domain_that_is_free():
    site = Site(leaves({"a": 4, "b": 4}))
    stored = site.store(groups(1, maxSurge=1))
    update = edited(
        stored, "spec.leaderWorkerTemplate.workerTemplate.spec.containers.0.image", "trainer:2"
    )
    assert site.fill("a-00").admit(update, stored).warned == []
    assert site.fill("b-00").admit(update, stored).warned == ["blocked-rollout"]
