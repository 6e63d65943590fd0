"""Pods that nobody asked to keep together are single pods, with a hint."""

import json

import pytest

from tests.admission.packing import preferences, using
from tests.admission.pods import created, pod_from, pod_of, watched
from tests.admission.site import GANG, REQUIRED, Site, edited, together
from tests.builders import LAYER_3, deployment, job, leaves, pod, policy
from webhook.admission.current_spec import current_spec
from webhook.fit.gang_spec import read_gang_spec
from webhook.manifests.dry_run import DryRun
from webhook.manifests.report import Report

NODES = leaves({"a": 4})
PLACEMENT = "closeranks.dev/placement"
BOTH = pytest.mark.parametrize("workload", [deployment(), job(gpus=1)], ids=["service", "sweep"])


def rules(outcome):
    return [found.rule for found in outcome.decision.findings]


def is_gated(made):
    return "schedulingGates" in made["spec"]


def has_gang_marks(made):
    return GANG in json.dumps(made) or PLACEMENT in json.dumps(made)


def as_a_release_stored_it(site, workload, **marks):
    """As a gang's template. Only the second release said that it was independent."""
    strict = Site(NODES, policy(colocate={})).store(workload)
    notes = strict["spec"]["template"]["metadata"]["annotations"]
    notes[PLACEMENT] = json.dumps(json.loads(notes[PLACEMENT]) | marks)
    journal = json.loads(notes["closeranks.dev/injected"])
    journal["edits"][-1]["value"] = notes[PLACEMENT]
    notes["closeranks.dev/injected"] = json.dumps(journal)
    resource = site.context.policies.kinds.of(strict).resource
    site.context.workloads[resource] = {("team", "train"): json.dumps(strict).encode()}
    return strict


@BOTH
def test_the_template_has_only_preferences(workload):
    outcome = Site(NODES).admit(workload)
    assert (outcome.required, outcome.preferred) == ([], [LAYER_3])
    assert (outcome.hard_pins, outcome.soft_pins) == ([], [{LAYER_3: "a"}])
    assert (outcome.note("topology-key"), outcome.note("domain")) == (LAYER_3, "a")
    assert not has_gang_marks(outcome.template)


@BOTH
@pytest.mark.parametrize("nodes", [NODES, leaves({"a": 1}), [], None], ids=str)
def test_they_are_warned_of_nothing(workload, nodes):
    site = Site(nodes).fill("a-00") if nodes else Site(nodes)
    assert rules(site.admit(workload)) == ["placed", "independent"]


@BOTH
def test_a_second_pass_keeps_the_domain(workload):
    site = Site(leaves({"a": 4, "b": 5}))
    stored = site.store(workload)
    assert not site.fill("a-00", "a-01", "a-02", "a-03").admit(stored).changed


def test_a_change_of_replicas_rolls_nothing():
    site = Site(NODES)
    stored = site.store(deployment())
    scaled = site.admit(deployment(pods=12), stored)
    assert (scaled.template, scaled.note("gang-size")) == (stored["spec"]["template"], "12")


def test_a_level_or_a_required_term_of_its_own_makes_it_a_gang():
    site = Site(NODES).fill("a-00")
    for strict in deployment(settings={"level": "bottom"}), deployment(affinity=together(LAYER_3)):
        assert rules(site.admit(strict)) == ["no-room", "placed"]
        assert is_gated(pod_of(site, strict))


def test_a_policy_may_still_ask_to_deny_them():
    site = Site(NODES, policy(domain={"whenFull": "deny"})).fill("a-00")
    assert rules(site.admit(deployment())) == site.admit(deployment()).denied == ["no-room"]


def test_the_picked_domain_comes_first_and_then_the_rest_is_packed():
    site = Site(leaves({"a": 1, "b": 3}))
    stored = watched(site, job(pods=6, gpus=1))
    made = created(using(site, a_00=5, b_02=4), pod_from(stored))
    assert not is_gated(made)
    assert preferences(made) == [["a-00", "b-02"], ["b-00"], ["b-01"]]


def test_a_replacement_prefers_the_host_that_its_fellows_have_room_on():
    site = Site(NODES)
    stored = watched(site, job(pods=16, gpus=1))
    fellow = {"namespace": "team", "gpus": 1, "labels": pod_from(stored)["metadata"]["labels"]}
    site.add(*(pod(f"run-{n}", on=f"a-0{n % 2}", **fellow) for n in range(15)))
    assert preferences(created(site, pod_from(stored)))[0] == ["a-01"]


def test_a_service_is_given_a_domain_and_hosts_that_outlast_one_node():
    site = Site(leaves({"a": 1, "b": 2, "c": 3}))
    made = pod_of(site, deployment(gpus=1))
    assert preferences(made)[0] == ["b-00", "b-01"]
    assert "podAffinity" not in made["spec"]["affinity"]
    [spread] = made["spec"]["topologySpreadConstraints"]
    assert spread["whenUnsatisfiable"] == "ScheduleAnyway"
    assert created(site, made) == made


@BOTH
@pytest.mark.parametrize("is_seen", [True, False])
def test_under_queue_each_pod_takes_its_own_turn(workload, is_seen):
    site = Site(NODES, policy(singlePods="queue"))
    stored = watched(site, workload) if is_seen else site.store(workload)
    first, second = (created(site, pod_from(stored)) for _ in range(2))
    assert is_gated(first)
    assert first["metadata"]["labels"][GANG] != second["metadata"]["labels"][GANG]
    spec = read_gang_spec(first["metadata"]["annotations"][PLACEMENT])
    assert (spec.single, spec.size) == (True, 1)
    assert bool(spec.most_per_node) == (workload["kind"] == "Deployment")


@BOTH
@pytest.mark.parametrize("marks", [{"independent": True}, {}], ids=["second", "first"])
def test_a_template_that_a_release_stored_stays_and_its_new_pods_are_put_right(workload, marks):
    site = Site(NODES)
    stored = as_a_release_stored_it(site, workload, **marks)
    assert site.admit(workload, stored).template == stored["spec"]["template"]
    assert current_spec(site.context.policies.kinds.read(stored), "team", site.context) is None

    made = created(site, pod_from(stored))

    assert not (is_gated(made) or has_gang_marks(made))
    assert REQUIRED not in json.dumps(made)
    assert preferences(made, LAYER_3) == [["a"]]
    assert preferences(made)
    assert created(site, made) == made


def test_they_are_put_right_with_no_leader_no_index_and_no_workload_in_sight():
    site = Site(NODES)
    stored = as_a_release_stored_it(site, deployment(), independent=True)
    site.context.workloads, site.fleet.stale = {}, True
    made = created(site, pod_from(stored), has_leader=False)
    assert REQUIRED not in json.dumps(made)
    assert not has_gang_marks(made)


def test_an_audit_lists_such_a_template_until_it_has_rolled():
    def audited(obj):
        run = DryRun(site.context, "team", Report())
        run.audit(obj)
        return [finding.rule for _, finding, _ in run.report.findings()]

    site = Site(NODES)
    stored = as_a_release_stored_it(site, deployment(), independent=True)
    assert audited(stored) == ["outdated-term"]
    restarted = edited(stored, "spec.template.metadata.annotations.restartedAt", "now")
    assert audited(site.store(restarted, stored)) == []
    assert audited(site.store(deployment(settings={"level": "bottom"}))) == []
