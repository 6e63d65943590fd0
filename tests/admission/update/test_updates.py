"""An update gets the earlier decision back, unless it replaces the pods anyway."""

import pytest

from tests.admission.site import (
    GANG,
    Site,
    account,
    edited,
    owned,
    spread,
    templates,
    together,
    with_setting,
)
from tests.builders import LAYER_2, LAYER_3, deployment, job, leaves, metadata
from tests.workloads.samples import SAMPLES, cron_job, grouped_pod

IMAGE = "spec.template.spec.containers.0.image"
CRON = account("kube-system", "cronjob-controller")


@pytest.fixture
def site():
    return Site(leaves({"a": 4, "b": 6}))


@pytest.mark.parametrize("kind", sorted(SAMPLES.keys() - {"Pod"}))
def test_a_replace_with_the_original_gets_the_stored_object_back(site, kind):
    stored = site.store(SAMPLES[kind]())
    site.fill("a-00")
    assert site.store(SAMPLES[kind](), stored) == stored
    assert not site.admit(stored, stored).changed


@pytest.mark.parametrize("replicas", [0, 1, 6, 99])
def test_a_change_of_replicas_changes_the_size_and_rolls_nothing(site, replicas):
    stored = site.store(deployment())
    for sent in (edited(stored, "spec.replicas", replicas), deployment(pods=replicas)):
        outcome = site.admit(sent, stored)
        assert outcome.template == stored["spec"]["template"]
        assert outcome.note("gang-size") == str(replicas)


def test_a_new_template_is_decided_anew_whether_patched_or_replaced(site):
    stored = site.store(deployment())
    site.fill("a-00")
    patched = site.admit(edited(stored, IMAGE, "trainer:2"), stored)
    assert (patched.preferred, patched.soft_pins) == ([LAYER_3], [{LAYER_3: "b"}])
    assert site.admit(edited(deployment(), IMAGE, "trainer:2"), stored).object == patched.object


def test_a_new_level_replaces_the_old_term(site):
    stored = site.store(deployment())
    assert site.admit(with_setting(stored, "level", "layer-2"), stored).required == [LAYER_2]


@pytest.mark.parametrize(
    ("workload", "settings", "said"),
    [
        (job(), {"level": "layer-2"}, ["applies to pods that wait"]),
        (job(), {"skip": "true"}, ["applies to pods that wait"]),
        (job(), {"pin": "b"}, ["keeps the placement"]),
        (job(), {"level": "layer-2", "pin": "b"}, ["applies to", "keeps the closeranks.dev/pin"]),
        (job(schedulerName="volcano"), {"level": "layer-2"}, ["keeps the placement"]),
    ],
)
def test_a_job_keeps_its_template_and_is_told_what_a_change_does(site, workload, settings, said):
    sent = stored = site.store(workload)
    for name, value in settings.items():
        sent = with_setting(sent, name, value)
    outcome = site.admit(sent, stored)
    assert (outcome.changed, outcome.warned) == (False, ["not-rolled"] * len(said))
    assert all(words in outcome.text for words in said)


def test_a_deployment_that_grows_into_a_gang_is_not_rolled_but_told(site):
    for traits, warned in (({"subdomain": "train"}, ["not-rolled"]), ({}, [])):
        stored = site.store(deployment(pods=1, **traits))
        outcome = site.admit(deployment(pods=4, **traits), stored)
        assert (outcome.changed, outcome.warned) == (False, warned)


@pytest.mark.parametrize("build", [job, deployment])
def test_a_workload_from_before_the_install_is_not_rewritten(site, build):
    assert not site.admit(edited(build(), "metadata.labels", {"x": "y"}), build()).changed


def test_a_queue_may_edit_a_suspended_jobs_template(site):
    stored = site.store(job(spec={"suspend": True}))
    sent = edited(stored, "spec.template.spec.nodeSelector", {"flavor": "x"})
    assert not site.admit(edited(sent, "spec.suspend", False), stored).changed


def test_the_domain_that_the_scheduler_records_is_kept(site):
    stored = site.store(job())
    assert not site.admit(with_setting(stored, "domain", "b"), stored).changed


def test_an_update_that_adds_a_violation_is_denied(site):
    old = deployment(topologySpreadConstraints=spread(LAYER_3))
    assert site.admit(edited(old, IMAGE, "trainer:2"), old).denied == []
    worse = deployment(topologySpreadConstraints=spread(LAYER_3) + spread(LAYER_2))
    assert site.admit(worse, old).denied == site.validate(worse, old).denied == ["network-spread"]


class TestACopyOfALiveObject:
    def test_under_another_name_is_a_gang_of_its_own(self, site):
        copy = edited(site.store(job()), "metadata.name", "again")
        assert site.admit(copy).object == site.admit(job("again")).object

    def test_without_its_journal_keeps_no_term_for_the_old_gang(self, site):
        copy = site.store(job()) | {"metadata": metadata("again", None)}
        del copy["spec"]["template"]["metadata"]["annotations"]
        outcome = site.admit(copy)
        assert (outcome.required, outcome.warned) == ([LAYER_3], [])
        assert "job-train" not in str(outcome.object)

    def test_that_now_names_a_backend_loses_our_affinity(self, site):
        copy = edited(site.store(job()), "metadata.labels", {"kueue.x-k8s.io/queue-name": "q"})
        outcome = site.admit(copy)
        assert (outcome.required, outcome.soft_pins, outcome.gang_spec) == ([], [], None)

    def test_that_now_has_its_own_term_loses_ours(self, site):
        copy = site.store(deployment())
        own = together(LAYER_2, required=False)["podAffinity"]
        copy["spec"]["template"]["spec"]["affinity"]["podAffinity"] |= own
        assert site.admit(copy).required == []

    def test_from_another_fleet_loses_a_key_that_no_node_has(self, site):
        other = Site(
            [edited(n, "metadata.labels", {"crusoe.ai/pod.id": "p"}) for n in leaves({"x": 4})]
        )
        assert other.admit(site.store(job())).required == ["crusoe.ai/pod.id"]

    def test_keeps_no_gate_that_nothing_would_lift(self, site):
        gates = {"schedulingGates": [{"name": "example.com/quota"}, {"name": GANG}]}
        for sent in (job(**gates), grouped_pod(settings={"skip": "true"}, **gates)):
            assert site.admit(sent).template["spec"]["schedulingGates"] == [
                {"name": "example.com/quota"}
            ]
        gated = edited(site.store(grouped_pod()), "spec.schedulingGates", [{"name": GANG}])
        assert not site.admit(gated).changed


class TestACronJob:
    def test_is_checked_but_not_placed(self, site):
        assert not site.admit(cron_job()).changed
        assert site.admit(cron_job(topologySpreadConstraints=spread(LAYER_3))).denied

    def test_hands_its_settings_to_its_jobs(self, site):
        stored = site.store(cron_job(settings={"level": "layer-2"}))
        assert templates(stored) == templates(cron_job())
        made = job("train-29000000") | {"spec": stored["spec"]["jobTemplate"]["spec"]}
        made["metadata"] |= stored["spec"]["jobTemplate"]["metadata"]
        assert site.admit(owned(made, "batch/v1", "CronJob"), user=CRON).required == [LAYER_2]

    def test_takes_a_setting_back(self, site):
        stored = site.store(cron_job(settings={"level": "layer-2"}))
        sent = edited(stored, "metadata.annotations", {**stored["metadata"]["annotations"]})
        del sent["metadata"]["annotations"]["closeranks.dev/level"]
        assert site.store(sent, stored) == cron_job()

    def test_never_hands_on_a_domain(self, site):
        outcome = site.admit(cron_job(settings={"pin": "a"}))
        assert (outcome.changed, outcome.warned) == (False, ["unchecked-pin"])

    def test_has_a_fault_in_its_job_template_located_there(self, site):
        sent = edited(
            cron_job(), "spec.jobTemplate.metadata", metadata("x", None, {"level": "top"})
        )
        assert site.admit(sent).decision.denials[0].path[:2] == ("spec", "jobTemplate")

    def test_has_a_job_that_cannot_be_placed_run_with_a_warning(self, site):
        made = owned(job(settings={"pin": "gone"}), "batch/v1", "CronJob")
        outcome = site.admit(made, user=CRON)
        assert (outcome.denied, outcome.warned) == ([], ["invalid-pin"])
