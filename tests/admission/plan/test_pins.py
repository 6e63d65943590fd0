"""Domains that a workload names, that a policy makes binding, and that were just picked."""

import pytest

from tests.admission.site import ON_P5, Site, apart, edited, on_nodes, one_of
from tests.builders import LAYER_2, LAYER_3, ZONE, deployment, job, leaves, policy
from tests.harness.storage import ephemeral, mounting
from tests.workloads.samples import grouped_pod, leader_worker_set
from webhook.admission.picks import LIFETIME_SECONDS

NODES = leaves({"nn-a": 4, "nn-b": 5, "nn-c": 6})


@pytest.mark.parametrize(
    ("pin", "key"), [("nn-c", LAYER_3), ("spine-1", LAYER_2), ("zone-a", ZONE)]
)
def test_a_pin_is_required_at_the_level_that_has_it(pin, key):
    site = Site(NODES)
    outcome = site.admit(job(settings={"pin": pin}))
    assert (outcome.hard_pins, outcome.required, outcome.warned) == ([{key: pin}], [LAYER_3], [])
    assert site.validate(outcome.object).warned == []


@pytest.mark.parametrize(
    ("sent", "words"),
    [
        (job(settings={"pin": "nn-x"}), "No node is in a domain named 'nn-x'"),
        (
            job(pods=5, settings={"pin": "nn-a"}),
            "needs 5 x p5.48xlarge in one layer-3 domain; this one has 4",
        ),
        (job(settings={"pin": "nn-a"}, nodeSelector={"disk": "ssd"}), "no node matches"),
        (leader_worker_set(settings={"pin": "nn-c"}, spec={"replicas": 2}), "needs 8 x"),
    ],
)
def test_a_pin_that_can_never_work_is_denied(sent, words):
    outcome = Site(NODES).admit(sent)
    assert outcome.denied == ["invalid-pin"]
    assert words in outcome.text


def test_a_pin_is_checked_with_our_own_anti_affinity_in_place():
    sent = deployment(pods=8, gpus=0, settings={"pin": "nn-a", "role": "serving"})
    assert Site(NODES).admit(sent).denied == ["invalid-pin"]


def test_a_pin_to_a_busy_domain_waits():
    outcome = Site(NODES).fill("nn-a-00").admit(job(settings={"pin": "nn-a"}))
    assert (outcome.hard_pins, outcome.warned) == ([{LAYER_3: "nn-a"}], ["no-room"])


def test_offline_a_pin_is_written_and_said_to_be_unchecked():
    outcome = Site().admit(job(settings={"pin": "nn-a"}, nodeSelector=ON_P5))
    assert (outcome.hard_pins, outcome.warned) == ([{LAYER_3: "nn-a"}], ["unchecked-pin"])


def test_a_pinned_deployment_whose_domain_shrank_may_still_scale_down():
    stored = Site(NODES).store(deployment(pods=6, settings={"pin": "nn-c"}))
    assert Site(leaves({"nn-c": 2})).admit(edited(stored, "spec.replicas", 5), stored).denied == []
    assert Site(NODES).admit(edited(stored, "spec.replicas", 7), stored).denied == ["invalid-pin"]


def test_a_pin_whose_domain_has_gone_is_flagged():
    stored = Site(NODES, policy(domain={"pin": "required"})).store(deployment())
    assert Site(leaves({"nn-b": 5})).validate(stored).warned == ["lost-domain"]


@pytest.mark.parametrize(
    ("choice", "soft", "hard"),
    [
        ({"pin": "required"}, [], [{LAYER_3: "nn-a"}]),
        ({"pin": "none"}, [], []),
        ({"strategy": "most-free"}, [{LAYER_3: "nn-c"}], []),
    ],
)
def test_a_policy_says_how_the_domain_is_picked_and_written(choice, soft, hard):
    outcome = Site(NODES, policy(domain=choice)).admit(job())
    assert (outcome.soft_pins, outcome.hard_pins) == (soft, hard)


def test_a_required_pin_leaves_room_to_widen_and_is_not_called_hardcoded():
    widening = policy(domain={"pin": "required"}, colocate={"widenTo": "layer-2"})
    site = Site(leaves({"nn-a": 4}, spine="nn-top"), widening)
    outcome = site.admit(job())
    assert (outcome.hard_pins, outcome.soft_pins) == ([{LAYER_2: "nn-top"}], [{LAYER_3: "nn-a"}])
    assert site.validate(outcome.object).warned == []


@pytest.mark.parametrize(
    "sent",
    [
        job(volumes=[mounting("data")]),
        job(volumes=[ephemeral("local")]),
        job(runtimeClassName="sandbox"),
        job(affinity=apart(ZONE, app="other")),
        grouped_pod(),
    ],
)
def test_a_required_pin_that_would_be_unsafe_is_preferred_with_a_warning(sent):
    outcome = Site(NODES, policy(domain={"pin": "required"})).admit(sent)
    assert (outcome.hard_pins, outcome.soft_pins) == ([], [{LAYER_3: "nn-a"}])
    assert outcome.warned == ["unchecked-pin"]


def test_an_empty_term_still_matches_no_node():
    terms = on_nodes({}, {"matchExpressions": [one_of(ZONE, "zone-a")]})
    outcome = Site(NODES).admit(job(affinity=terms, settings={"pin": "nn-a"}))
    assert outcome.hard_pins == [{}, {ZONE: "zone-a", LAYER_3: "nn-a"}]


def test_a_hardcoded_id_is_flagged_and_followed():
    outcome = Site(NODES).admit(job(nodeSelector={LAYER_3: "nn-c"}))
    assert (outcome.warned, outcome.note("domain")) == (["hardcoded-domain"], "nn-c")


class TestRecentPicks:
    @pytest.fixture
    def site(self):
        return Site(NODES, remembers=True)

    @staticmethod
    def domains(site, *names, **request):
        return [site.admit(job(name), **request).note("domain") for name in names]

    @pytest.mark.parametrize("names", [("x", "y", "z"), ("run-", "run-", "run-")])
    def test_spread_a_burst(self, site, names):
        assert self.domains(site, *names) == ["nn-a", "nn-b", "nn-c"]

    def test_promise_nothing_once_all_domains_are_picked(self, site):
        self.domains(site, "x", "y", "z")
        outcome = site.admit(job("late"))
        assert (outcome.note("domain"), outcome.warned) == ("nn-a", [])

    def test_expire(self, site):
        self.domains(site, "x")
        site.now += LIFETIME_SECONDS
        assert self.domains(site, "y") == ["nn-a"]

    def test_do_not_turn_a_retry_away_from_its_own_pick(self, site):
        assert self.domains(site, "x", "x", "x", "y") == ["nn-a", "nn-a", "nn-a", "nn-b"]

    def test_tell_namespaces_apart(self, site):
        assert self.domains(site, "x") + self.domains(site, "x", namespace="b") == ["nn-a", "nn-b"]

    def test_count_for_pods_of_another_shape(self, site):
        site.admit(job("halves", 8, gpus=4))
        assert self.domains(site, "whole") == ["nn-b"]

    def test_count_a_reinvocation_once(self, site):
        site.admit(site.admit(job("run-")).object)
        assert self.domains(site, "y") == ["nn-b"]

    def test_leave_out_what_is_suspended_or_denied(self):
        rule = {"name": "no", "require": "workload.name != 'denied'", "message": "No."}
        site = Site(NODES, policy(rules=[rule]), remembers=True)
        site.admit(job("paused", spec={"suspend": True}))
        assert site.admit(job("denied")).denied
        assert self.domains(site, "y") == ["nn-a"]
