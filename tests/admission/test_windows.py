"""Admission's pick, and single pods, beside unwell nodes and windows."""

from datetime import datetime

import pytest

from tests.admission.packing import preferences
from tests.admission.pods import created, pod_from, pod_of
from tests.admission.site import NEW_YEAR_2030 as NOW
from tests.admission.site import Site
from tests.builders import job, leaves, policy
from tests.troubled_nodes import HOUR, PROBATION, came_back, marked, window
from webhook.admission.current_spec import current_spec
from webhook.workloads.kinds.pods import POD


def limited(limit, pods=2, **more):
    return job(pods=pods, settings={"time-limit": limit} if limit else {}, **more)


def test_an_unwell_node_is_in_no_pick_and_comes_last_for_a_single_pod():
    nodes = leaves({"a": 2, "b": 3})
    site = Site([marked(nodes[0]), *nodes[1:]])

    assert site.admit(job(pods=2)).note("domain") == "b"
    made = pod_of(site, job(pods=1, gpus=1))
    assert preferences(made, operator="NotIn") == [["a-00"]]
    assert "required" not in str(made["spec"])
    full = site.fill("b-00", "b-01").admit(job(pods=2))
    assert not full.note("domain")
    assert "has 1 free; a health agent's report rules out some nodes" in full.text


@pytest.mark.parametrize(
    ("limit", "lead", "best", "when_full"),
    [
        ("119m", "0", "a", "a"),
        ("121m", "0", "b", None),
        ("", "1h", "b", "a"),
        ("", "3h", "b", None),
    ],
)
def test_the_pick_heeds_a_window(limit, lead, best, when_full):
    site = Site(leaves({"a": 2, "b": 3}), window(leadTime=lead))

    assert site.admit(limited(limit)).note("domain") == best
    full = site.fill("b-00", "b-01").admit(limited(limit))
    assert full.note("domain") == when_full
    assert ("Window firmware (2030-01-01 02:00 until" in full.text) == (when_full is None)


@pytest.mark.parametrize(
    ("limit", "setting", "is_gated"),
    [
        ("1h", "pack", False),
        ("3h", "pack", True),
        ("", "pack", False),
        ("1h", "ignore", False),
        ("3h", "ignore", True),
    ],
)
def test_a_single_pod_takes_a_turn_only_if_a_window_closes_nodes_to_it(limit, setting, is_gated):
    site = Site(leaves({"a": 2, "b": 3}), window(), policy(singlePods=setting))

    made = pod_of(site, limited(limit, 1, gpus=1))

    assert bool(made["spec"].get("schedulingGates")) == is_gated
    assert "required" not in str(made["spec"])
    assert bool(current_spec(POD.read(POD, made), "team", site.context)) == is_gated
    site.now += 7 * HOUR
    assert not pod_of(site, limited(limit, 1, gpus=1))["spec"].get("schedulingGates")


def test_a_pod_that_will_be_pending_takes_a_turn_before_the_window_closes_to_it():
    site = Site(leaves({"a": 1}), window()).fill("a-00")

    assert pod_of(site, limited("1h", 1, gpus=1))["spec"].get("schedulingGates")


def test_a_pod_takes_a_turn_if_it_comes_before_the_job_that_has_its_limit_is_seen():
    site = Site(leaves({"a": 1}), window())

    made = created(site, pod_from(site.store(limited("3h", 1, gpus=1))))

    assert made["spec"].get("schedulingGates")


def test_a_node_on_probation_is_last_for_a_gang_and_first_for_a_short_pod():
    nodes = leaves({"a": 2, "b": 3})
    site = Site([came_back(nodes[1], NOW - HOUR), nodes[0], *nodes[2:]], PROBATION)

    assert site.admit(job(pods=2)).note("domain") == "b"
    assert preferences(pod_of(site, limited("1h", 1, gpus=1)))[0] == ["a-01"]
    assert preferences(pod_of(site, limited("9h", 1, gpus=1)))[0] == ["a-00"]


@pytest.mark.parametrize("start", ["2027-03-23T06:00:00", "2027-03-23T05:00:00Z"])
@pytest.mark.parametrize(
    ("now", "expected"),
    [
        ("2020-01-01T00:00Z", "2027-03-23T05:00Z"),
        ("2027-03-23T08:59Z", "2027-03-23T05:00Z"),
        ("2027-03-23T09:00Z", "2027-03-30T04:00Z"),
        ("2031-12-02T08:30Z", "2031-12-02T05:00Z"),
    ],
)
def test_a_window_that_repeats_follows_its_zones_clocks(start, now, expected):
    site = Site(leaves({"a": 1}), window(start=start, repeatEvery="7d", timeZone="Europe/Berlin"))

    [found] = site.fleet.windows.upcoming(datetime.fromisoformat(now).timestamp())

    assert found.starts.tolist() == [datetime.fromisoformat(expected).timestamp()]
