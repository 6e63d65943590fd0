"""Hardware that is set aside, and replicas that keep apart."""

import pytest

from tests.admission.site import (
    HOSTNAME,
    REQUIRED,
    Site,
    apart,
    edited,
    on_nodes,
    one_of,
    pod_term,
    spread,
)
from tests.builders import LAYER_3, ZONE, deployment, job, leaves, node, pod, policy
from tests.workloads.samples import SAMPLES, cron_job, leader_worker_set, runtime_patch, train_job
from webhook.admission.validate.fleet import check_fleet

TAINT = {"key": "hardware", "value": "gpu", "effect": "NoSchedule"}
TOLERATION = {**TAINT, "operator": "Equal"}
A100 = {"accelerator": "nvidia-tesla-a100"}
TIER = policy("gpu", "HardwareTier", taint=TAINT, nodeLabels=A100, match={"names": ["ml-*"]})
LAB = [
    node("worker-1", {ZONE: "us-east-1b"}, gpus=0),
    node("worker-2", {ZONE: "us-east-1a", **A100}, taints=[TAINT]),
]


def tier_nodes():
    nodes = leaves({"a": 4}, taints=[TAINT])
    return [edited(each, "metadata.labels.accelerator", A100["accelerator"]) for each in nodes]


def test_a_matching_workload_gets_the_toleration_and_the_affinity():
    site = Site(LAB, TIER)
    outcome = site.admit(deployment("ml-a", 1, gpus=0))
    assert (outcome.template["spec"]["tolerations"], outcome.hard_pins) == ([TOLERATION], [A100])
    assert site.validate(outcome.object).denied == []


@pytest.mark.parametrize("settings", [{}, {"pin": "a"}])
def test_a_gang_is_placed_on_its_tiers_tainted_nodes(settings):
    outcome = Site(tier_nodes() + leaves({"open": 2}), TIER).admit(
        job("ml-a", 2, settings=settings)
    )
    assert (outcome.note("domain"), outcome.denied, outcome.warned) == ("a", [], [])


def test_other_workloads_are_untouched():
    assert not Site(LAB, TIER).admit(deployment("web", 10, gpus=0)).changed


@pytest.mark.parametrize(
    ("toleration", "denied"),
    [
        (TOLERATION, True),
        ({"key": "hardware", "value": "gpu"}, True),
        ({"key": "hardware", "operator": "Exists"}, True),
        ({"operator": "Exists"}, True),
        ({"operator": "Exists", "effect": "NoSchedule"}, True),
        ({"operator": "Exists", "effect": "NoExecute"}, False),
        ({"key": "hardware", "value": "fpga"}, False),
    ],
)
def test_others_may_not_tolerate_the_taint(toleration, denied):
    outcome = Site(LAB, TIER).admit(deployment("web", gpus=0, tolerations=[toleration]))
    assert outcome.denied == ["tier-not-allowed"] * denied


def trespassers():
    traits = {"tolerations": [TOLERATION]}
    yield from (build(**traits) for kind, build in SAMPLES.items() if kind != "TrainJob")
    yield cron_job(**traits)
    yield pod("bare", **traits)
    yield deployment(**traits) | {"kind": "ReplicaSet"}
    yield deployment(settings={"skip": "true"}, **traits)
    yield train_job(spec={"runtimePatches": [runtime_patch(**traits)]})
    yield train_job(spec={"podTemplateOverrides": [{"spec": traits}]})
    yield train_job(spec={"podSpecOverrides": [traits]})
    yield pod("direct", on="worker-2")


@pytest.mark.parametrize("sent", list(trespassers()), ids=lambda sent: sent["kind"])
def test_no_kind_gets_into_a_tier(sent):
    site = Site(LAB, TIER)
    assert set(site.admit(sent).denied) == set(site.validate(sent).denied) == {"tier-not-allowed"}


def test_a_pod_may_not_gain_the_toleration_later():
    old = pod("bare")
    assert Site(LAB, TIER).validate(edited(old, "spec.tolerations", [TOLERATION]), old).denied


def test_a_daemon_set_may_tolerate_anything():
    agent = deployment("agent", gpus=0, tolerations=[{"operator": "Exists"}]) | {
        "kind": "DaemonSet"
    }
    outcome = Site(LAB, TIER).admit(agent)
    assert (outcome.denied, outcome.changed) == ([], False)


def test_a_tier_in_warn_or_audit_mode_denies_nothing():
    trespasser = deployment("web", gpus=0, tolerations=[TOLERATION])
    assert Site(LAB, edited(TIER, "spec.mode", "warn")).admit(trespasser).warned == [
        "tier-not-allowed"
    ]
    audited = Site(LAB, edited(TIER, "spec.mode", "audit"))
    assert audited.admit(trespasser).decision.audit["findings"] == "tier-not-allowed"
    assert not audited.admit(deployment("ml-a", gpus=0)).changed


def test_a_tier_without_nodes_or_without_its_taint_is_reported():
    assert Site(LAB[:1], TIER).admit(deployment("ml-a", gpus=0)).warned == ["tier-nodes"]
    assert check_fleet(Site(LAB, TIER).context) == []
    (found,) = check_fleet(Site([node("worker-2", A100)], TIER).context)
    assert (
        found.text
        == "Any pod can run on 1 node of tier gpu: worker-2. Add the taint hardware=gpu:NoSchedule."
    )


def test_two_replicas_that_must_keep_apart_on_one_gpu_node_are_warned():
    own = {"app": "ml-processor"}
    on_a100 = on_nodes({"matchExpressions": [one_of("accelerator", A100["accelerator"])]})
    sent = deployment(
        "ml-processor",
        2,
        gpus=0,
        tolerations=[TOLERATION],
        affinity=on_a100 | apart(HOSTNAME, **own),
        topologySpreadConstraints=spread(ZONE, **own),
    )
    outcome = Site(LAB, TIER).admit(sent)
    assert (outcome.changed, outcome.denied) == (False, [])
    assert "Its 2 replicas need a node each, but only 1 node can run them." in outcome.text
    assert "its nodes are in 1 zone" in outcome.text


@pytest.mark.parametrize(("gpus", "single_pods"), [(0, "pack"), (1, "ignore")])
def test_serving_that_is_not_packed_gets_a_node_each_and_a_zone_spread(gpus, single_pods):
    nodes = leaves({"a": 2}) + leaves({"b": 2}, zone="zone-b")
    site = Site(nodes, policy(singlePods=single_pods))
    outcome = site.admit(deployment(gpus=gpus, settings={"role": "serving"}))
    revision = {"matchLabelKeys": ["pod-template-hash"]}
    assert outcome.affinity("podAntiAffinity", REQUIRED) == [pod_term(HOSTNAME) | revision]
    assert outcome.template["spec"]["topologySpreadConstraints"] == spread(ZONE, "ScheduleAnyway")
    assert (outcome.required, outcome.gang_spec, outcome.warned) == ([], None, [])


def test_serving_in_a_tier_is_checked_against_the_tiers_nodes():
    outcome = Site(LAB, TIER).admit(deployment("ml-a", 2, gpus=0, settings={"role": "serving"}))
    assert "only 1 node can run them" in outcome.text


@pytest.mark.parametrize(
    ("settings", "key"),
    [({"role": "serving", "level": "bottom"}, LAYER_3), ({"spread-level": "zone"}, ZONE)],
)
def test_replica_groups_are_each_packed_and_kept_apart(settings, key):
    sent = leader_worker_set(pods=2, settings=settings, spec={"replicas": 2})
    outcome = Site(leaves({"a": 4, "b": 4})).admit(sent)
    assert (outcome.required, outcome.gang_spec["spreadKey"], outcome.warned) == (
        [LAYER_3],
        key,
        [],
    )
    assert "topologySpreadConstraints" not in outcome.template["spec"]
