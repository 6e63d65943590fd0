"""Matching, priority, strength, rules, modes and exceptions."""

import pytest

from tests.admission.site import JOB_SPEC, ON_P5, Site, edited, spread
from tests.builders import LAYER_2, LAYER_3, deployment, job, leaves, policy
from tests.workloads.samples import leader_worker_set, mpi_job, volcano_job

NODES = leaves({"a": 4, "b": 6})
NEEDS_TEAM = {
    "name": "needs-team",
    "require": "object.metadata.?labels.?team.hasValue()",
    "message": "Add a team label.",
}


def holds(expression, sent, nodes=NODES, **request):
    site = Site(nodes, policy(rules=[{"name": "r", "require": expression, "message": "No."}]))
    outcome = site.admit(sent, **request)
    assert "could not be evaluated" not in outcome.text
    return not outcome.denied and not site.validate(outcome.object, **request).denied


@pytest.mark.parametrize(
    ("match", "matched"),
    [
        ({"kinds": ["Job"], "namespaces": ["te*"], "names": ["tr*"]}, True),
        ({"kinds": ["Deployment"]}, False),
        ({"kinds": ["Job.batch.volcano.sh"]}, False),
        ({"namespaces": ["other"]}, False),
        ({"selector": {"matchLabels": {"team": "x"}}}, False),
        ({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "team"}}}, True),
        ({"when": "workload.pods >= 4 && workload.accelerators > 0"}, True),
        ({"when": "workload.pods >= 8"}, False),
    ],
)
def test_every_field_of_a_match_must_hold(match, matched):
    outcome = Site(NODES, policy(match=match)).admit(job())
    assert outcome.note("policy") == ("site" if matched else "default")


def test_a_kind_with_its_group_tells_two_jobs_apart():
    site = Site(NODES, policy(match={"kinds": ["Job.batch.volcano.sh"]}))
    assert site.admit(volcano_job()).note("policy") == "site"


def test_a_when_that_fails_does_not_match_and_is_reported_once():
    outcome = Site(NODES, policy(match={"when": "object.spec.absent == 1"})).admit(job())
    assert (outcome.note("policy"), outcome.warned) == ("default", ["policy-error"])


def test_the_highest_priority_places_and_the_rules_of_all_apply():
    high = policy("high", priority=9, colocate={"level": "layer-2"})
    site = Site(NODES, high, policy("low", rules=[NEEDS_TEAM]))
    denied = site.admit(job())
    assert (denied.denied, denied.changed, denied.text) == (
        ["low/needs-team"],
        False,
        "Add a team label.",
    )
    assert site.admit(edited(job(), "metadata.labels", {"team": "x"})).required == [LAYER_2]


def test_the_workloads_level_beats_the_policys():
    site = Site(NODES, policy(colocate={"level": "layer-2"}))
    assert site.admit(job(settings={"level": "bottom"})).required == [LAYER_3]


@pytest.mark.parametrize(
    ("spec", "required", "told"),
    [
        ({"colocate": {"strength": "preferred"}}, [], {"widenTo": ""}),
        (
            {"domain": {"whenFull": "start"}},
            [],
            {"widenTo": "", "startWhenFull": True, "levelIsDefault": True},
        ),
        (
            {"colocate": {"widenTo": "layer-2", "widenAfter": "10m"}},
            [LAYER_2],
            {"widenTo": LAYER_2, "widenAfter": 600},
        ),
    ],
)
def test_only_the_broadest_level_allowed_is_required(spec, required, told):
    outcome = Site(NODES, policy(**spec)).admit(job())
    assert (outcome.required, outcome.preferred, outcome.note("domain")) == (
        required,
        [LAYER_3],
        "a",
    )
    assert outcome.gang_spec == JOB_SPEC | told


@pytest.mark.parametrize(
    ("when_full", "warned", "denied"),
    [("wait", ["no-room"], []), ("deny", [], ["no-room"]), ("start", [], [])],
)
def test_when_full(when_full, warned, denied):
    outcome = Site(NODES, policy(domain={"whenFull": when_full})).fill("b-00").admit(job(pods=6))
    assert (outcome.warned, outcome.denied) == (warned, denied)


def test_no_backend_means_affinity_and_a_domain_but_no_gate():
    outcome = Site(NODES, policy(gang={"backend": "none"})).admit(job())
    assert (outcome.required, outcome.note("domain"), outcome.gang_spec) == ([LAYER_3], "a", None)


def test_regrouping_makes_evictions_free_before_any_rule_of_the_users():
    theirs = {"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [0]}}
    site = Site(NODES, policy(gang={"onFailure": "regroup"}))
    outcome = site.admit(job(spec={"podFailurePolicy": {"rules": [theirs]}}))
    ours, second = outcome.object["spec"]["podFailurePolicy"]["rules"]
    assert (ours["action"], ours["onPodConditions"][0]["type"]) == ("Ignore", "DisruptionTarget")
    assert (second, outcome.gang_spec["regroup"]) == (theirs, True)


@pytest.mark.parametrize(
    "sent", [job(restartPolicy="OnFailure"), mpi_job(), job(schedulerName="volcano")]
)
def test_what_cannot_be_regrouped_is_told(sent):
    outcome = Site(NODES, policy(gang={"onFailure": "regroup"})).admit(sent)
    assert "regroup" not in (outcome.gang_spec or {})
    assert "will not be regrouped" in outcome.text


@pytest.mark.parametrize(
    ("expression", "sent"),
    [
        ("workload.kind == 'Job' && workload.name == 'train' && workload.gangs == 1", job()),
        ("workload.pods == 4 && workload.accelerators == 32", mpi_job()),
        ("workload.gangs == 3", leader_worker_set(spec={"replicas": 3})),
        ("workload.families == ['p5']", job(nodeSelector=ON_P5)),
        ("workload.roles.map(r, r.acceleratorsPerPod) == [0, 8]", mpi_job()),
        ("has(object.spec.template.spec.affinity)", job()),
        ("workload.roles.all(r, has(r.template.spec.affinity))", job()),
        ("fleet.known && fleet.largestGang['bottom'] == 6", job()),
        (
            "fleet.largestGang['layer-2'] == 20 && fleet.freeAccelerators['layer-3'] == 48",
            job(gpus=4),
        ),
        ("request.operation == 'CREATE' && request.namespace == 'team' && !request.dryRun", job()),
        ("request.userInfo.username == 'ada' && request.kind.group == 'batch'", job()),
        ("oldObject == null && namespaceObject.metadata.name == 'team'", job()),
    ],
)
def test_what_a_rule_sees(expression, sent):
    assert holds(expression, sent)
    assert not holds(f"!({expression})", sent)


def test_offline_a_rule_sees_that_the_fleet_is_unknown():
    assert holds("!fleet.known", job(), nodes=None)


def test_a_rule_may_compare_an_update_with_the_old_object():
    never_grows = "oldObject == null || object.spec.replicas <= oldObject.spec.replicas"
    assert holds(never_grows, deployment(pods=3), old=deployment())
    assert not holds(never_grows, deployment(pods=5), old=deployment())


def test_a_rule_that_cannot_be_evaluated_denies():
    rule = NEEDS_TEAM | {"require": "object.metadata.labels.team != ''"}
    assert Site(NODES, policy(rules=[rule])).admit(job()).denied == ["site/needs-team"]


def test_warn_mode_places_and_turns_denials_into_warnings():
    site = Site(NODES, policy(mode="warn", rules=[NEEDS_TEAM]))
    outcome = site.admit(job())
    assert (outcome.denied, outcome.warned, outcome.required) == (
        [],
        ["site/needs-team"],
        [LAYER_3],
    )
    spreading = site.admit(deployment(topologySpreadConstraints=spread(LAYER_3)))
    assert (spreading.denied, spreading.changed) == ([], False)


def test_audit_mode_only_records_and_a_tenant_cannot_hide_from_it():
    site = Site(NODES, policy(mode="audit", rules=[NEEDS_TEAM]))
    outcome = site.admit(job(settings={"ignore": "site/needs-team"}))
    assert (outcome.changed, outcome.denied, outcome.warned) == (False, [], [])
    assert outcome.decision.audit["findings"] == "site/needs-team"
    assert "(audit) A gang of 4 pods" in outcome.text


def test_an_exception_holds_for_its_rule_and_match_until_it_expires():
    terms = {"rule": "site/needs-team", "reason": "Moving in.", "expires": "2030-01-02"}
    excuse = policy("move", "PolicyException", match={"names": ["train"]}, **terms)
    site = Site(NODES, policy(rules=[NEEDS_TEAM]), excuse)
    excused = site.admit(job())
    assert (excused.denied, excused.required) == ([], [LAYER_3])
    assert "Excepted by move until 2030-01-02: Moving in." in excused.text
    assert site.admit(job("other")).denied == ["site/needs-team"]
    assert site.admit(job(topologySpreadConstraints=spread(LAYER_3))).denied == ["network-spread"]
    site.now += 24 * 3600
    late = site.admit(job())
    assert late.denied == ["site/needs-team"]
    assert "ran out on 2030-01-02" in late.text


def test_ignore_hides_warnings_but_no_denial():
    site, ignoring = Site(NODES), {"ignore": "wider-level, network-spread"}
    assert site.admit(job(pods=8, settings=ignoring)).warned == []
    assert site.admit(job(settings=ignoring, topologySpreadConstraints=spread(LAYER_3))).denied
