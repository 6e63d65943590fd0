"""The nodes that a single pod prefers under `singlePods: pack`."""

import json
from datetime import UTC, datetime

import pytest

from tests.admission.packing import preferences, terms, using
from tests.admission.pods import KUEUE, created, pod_from, pod_of
from tests.admission.site import (
    HOSTNAME,
    PREFERRED,
    REQUIRED,
    Site,
    edited,
    one_of,
    spread,
    together,
)
from tests.builders import LAYER_3, ZONE, deployment, job, leaves, node, pod, policy

SMALL = job(pods=1, gpus=1)
TWO_ZONES = leaves({"a": 4}) + leaves({"b": 4}, zone="zone-b")


def preferring(key, value):
    term = {"weight": 1, "preference": {"matchExpressions": [one_of(key, value)]}}
    return {"nodeAffinity": {PREFERRED: [term]}}


def test_nodes_in_use_come_first_then_broken_domains_then_small_ones():
    site = using(Site(leaves({"a": 3, "b": 4, "c": 2, "d": 1})), a_02=2, b_00=8, b_03=6)
    assert preferences(pod_of(site, SMALL)) == [
        ["b-03"],
        ["a-02"],
        ["a-00"],
        ["a-01"],
        ["b-01", "b-02"],
        ["c-00", "c-01", "d-00"],
    ]


@pytest.mark.parametrize(("limit", "first"), [(None, "b"), (10 * 3600 + 60, "a")])
def test_of_two_domains_that_are_as_full_the_one_that_drains_later_comes_first(limit, first):
    site = Site(leaves({"a": 2, "b": 2}))
    for leaf, hours, deadline in (("a", 1, None), ("b", 10, limit)):
        began = datetime.fromtimestamp(site.now - hours * 3600, UTC).isoformat()
        running = pod(leaf, on=f"{leaf}-00", gpus=4, activeDeadlineSeconds=deadline)
        site.add(running | {"status": {"phase": "Running", "startTime": began}})
    assert preferences(pod_of(site, SMALL))[:2] == [[f"{first}-00"], [f"{first}-01"]]


def test_a_node_in_no_domain_is_used_before_one_that_a_gang_could_use():
    assert preferences(pod_of(Site([*leaves({"a": 1}), node("z")]), SMALL)) == [["z"], ["a-00"]]


def test_only_preferences_are_added_and_only_to_the_pod():
    site = Site(leaves({"a": 2}))
    assert not site.admit(SMALL).changed
    made = pod_of(site, SMALL)
    assert made["spec"].pop("affinity") == {"nodeAffinity": {PREFERRED: terms(pod_of(site, SMALL))}}
    assert made == pod_from(SMALL)


def test_only_nodes_that_the_pod_fits_on_are_named():
    nodes = [*leaves({"a": 3}), *leaves({"b": 1}, cordoned=True), *leaves({"c": 1}, zone="far")]
    site = using(Site(nodes), a_00=6, a_01=3, b_00=1, c_00=1)
    made = pod_of(site, job(pods=1, gpus=4, nodeSelector={ZONE: "zone-a"}))
    assert preferences(made) == [["a-01"], ["a-02"]]


def test_a_node_is_named_by_its_hostname_label():
    site = Site([node("a.internal", {HOSTNAME: "a"}), node("b")])
    assert preferences(pod_of(site, SMALL)) == [["a"], ["b"]]


def test_kept_room_is_avoided_though_it_is_in_use():
    site = using(Site(leaves({"a": 2, "b": 1, "c": 2})), a_00=4)
    site.context.kept_hosts = lambda: {"a-00", "a-01", "gone"}
    made = pod_of(site, SMALL)
    assert preferences(made) == [["b-00"], ["c-00"], ["c-01"]]
    assert preferences(made, LAYER_3) == [["b"]]
    assert preferences(made, operator="NotIn") == [["a-00", "a-01"]]


def test_a_large_fleet_gives_a_short_list_that_every_sample_meets():
    site = Site(leaves({f"leaf-{n:03}": 20 for n in range(100)}))
    made = pod_of(site, SMALL)
    named = sorted(int(host[5:8]) for tier in preferences(made) for host in tier)
    assert max(b - a for a, b in zip(named, [*named[1:], 100], strict=True)) <= 10
    assert len(json.dumps(terms(made))) < 3000


def test_a_pods_own_preference_is_never_outweighed():
    site = using(Site(TWO_ZONES), a_00=7, b_02=1)
    made = pod_of(site, job(pods=1, gpus=1, affinity=preferring(ZONE, "zone-b")))
    assert preferences(made, ZONE) == [["zone-b"]]
    assert preferences(made) == [["b-02"], ["b-00"], ["b-01"], ["b-03"]]


def test_each_zone_of_a_spread_has_the_same_weight_and_room_for_its_share():
    site = using(Site(TWO_ZONES), a_03=7)
    spreading = deployment(pods=12, gpus=1, topologySpreadConstraints=spread(ZONE))
    assert preferences(pod_of(site, spreading))[0] == ["a-00", "a-03", "b-00"]


def test_a_node_that_has_a_pod_to_keep_away_from_is_not_named():
    site = using(Site(leaves({"a": 3})), a_01=1)
    site.add(pod("peer", namespace="team", on="a-00", gpus=4, labels={"app": "train"}))
    apart = spread(HOSTNAME, "ScheduleAnyway")
    made = pod_of(site, job(pods=1, gpus=1, topologySpreadConstraints=apart))
    assert preferences(made) == [["a-01"], ["a-02"]]


def test_serving_replicas_share_nodes_but_not_all_the_same_one():
    site, serving = Site(leaves({"a": 4})), deployment(pods=4, gpus=1, settings={"role": "serving"})
    assert not site.admit(serving).affinity("podAntiAffinity", REQUIRED)
    assert preferences(pod_of(site, serving))[0] == ["a-00", "a-01"]
    fellow = pod_from(serving)["metadata"]["labels"]
    site.add(*(pod(name, namespace="team", on="a-00", gpus=1, labels=fellow) for name in "xy"))
    assert preferences(pod_of(site, serving))[0] == ["a-01"]


def test_a_pod_that_is_seen_again_or_copied_gets_one_set_of_terms():
    site = Site(leaves({"a": 2}))
    first = created(site, pod("one", gpus=1))
    assert created(site, first) == first
    assert not site.admit(first).changed
    assert not site.validate(first).warned
    assert preferences(created(site.fill("a-00"), first)) == [["a-01"]]
    assert created(site.fill("a-01"), first) == pod("one", gpus=1)


@pytest.mark.parametrize(
    "sent",
    [
        pod("p", gpus=0),
        pod("p", gpus=9),
        pod("p", on="a-00"),
        pod("p", schedulerName="another"),
        pod("p", affinity=together(HOSTNAME, required=False)),
        pod("p", affinity=preferring(ZONE, "zone-a")),
        pod("p", labels={"closeranks.dev/gang": "job-ungated"}),
        edited(pod("p"), KUEUE, "main"),
        edited(pod("p"), ("metadata", "annotations", "closeranks.dev/skip"), "true"),
    ],
)
def test_these_are_left_as_they_are(sent):
    assert created(Site(TWO_ZONES), sent) == sent


@pytest.mark.parametrize("spec", [{"singlePods": "ignore"}, {"mode": "audit"}])
def test_a_policy_can_turn_it_off(spec):
    assert pod_of(Site(TWO_ZONES, policy(**spec)), SMALL) == pod_from(SMALL)


def test_a_stale_index_names_no_node():
    site = Site(TWO_ZONES)
    site.fleet.stale = True
    assert not terms(pod_of(site, SMALL))


def test_a_pod_that_cannot_be_queued_is_packed():
    site = Site(TWO_ZONES, policy(singlePods="queue"))
    assert not terms(pod_of(site, deployment(pods=1)))
    assert terms(pod_of(site, deployment(pods=1), has_leader=False))
