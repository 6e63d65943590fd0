"""Faults that other placement webhooks and schedulers have had."""

import pytest

from tests.admission.site import (
    GANG,
    ON_P5,
    REQUIRED,
    Site,
    account,
    edited,
    on_nodes,
    one_of,
    owned,
    spread,
    with_setting,
)
from tests.builders import (
    LAYER_2,
    LAYER_3,
    ZONE,
    deployment,
    job,
    leaves,
    node,
    pod,
    policy,
    stateful_set,
)
from tests.workloads.samples import (
    SAMPLES,
    grouped_pod,
    job_set,
    leader_worker_set,
    mpi_job,
    ray_cluster,
)
from webhook.admission.gating import gate
from webhook.admission.request import Request
from webhook.server.configuration import configurations

NODES = leaves({"a": 4, "b": 6})
OPERATOR = account("operators", "manager")
DELETED = "2030-01-01T00:00:00Z"


@pytest.fixture
def site():
    return Site(NODES)


@pytest.mark.parametrize("from_before_the_install", [False, True])
def test_a_jobs_finalizer_can_be_removed_whatever_has_changed(site, from_before_the_install):
    old = (
        job(topologySpreadConstraints=spread(LAYER_3))
        if from_before_the_install
        else site.store(job())
    )
    old["metadata"] |= {"finalizers": ["orphan"], "deletionTimestamp": DELETED}
    never = {"name": "never", "require": "false", "message": "No."}
    later = Site(leaves({"c": 9}), policy(colocate={"level": "layer-2"}, rules=[never]))
    sent = edited(old, "metadata.finalizers", [])
    assert later.store(sent, old) == sent


@pytest.mark.parametrize("fields", [{}, {"deletionTimestamp": DELETED}])
def test_a_pod_update_is_allowed_and_never_patched(site, fields):
    for old in (site.store(grouped_pod()), grouped_pod(topologySpreadConstraints=spread(LAYER_3))):
        sent = edited(old, "metadata", old["metadata"] | fields | {"finalizers": []})
        assert site.store(sent, old) == sent
        assert gate(Request(sent, "team", "UPDATE", old), site.context).object is sent


def test_pods_are_sent_for_mutation_on_create_only():
    mutating = configurations(url="https://example", ca_bundle=b"")[0]
    rules = [r for w in mutating["webhooks"] for r in w["rules"] if "pods" in r["resources"]]
    assert {tuple(rule["operations"]) for rule in rules} == {("CREATE",)}


@pytest.mark.parametrize(
    ("child", "owner"),
    [
        (deployment() | {"kind": "ReplicaSet"}, ("apps/v1", "Deployment")),
        (job(), ("jobset.x-k8s.io/v1alpha2", "JobSet")),
        (job(), ("kubeflow.org/v2beta1", "MPIJob")),
        (stateful_set(), ("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet")),
        (stateful_set(), ("v1", "Pod")),
        (ray_cluster(), ("ray.io/v1", "RayJob")),
        (ray_cluster(), ("ray.io/v1", "RayService")),
    ],
)
def test_a_child_gets_no_second_rewrite(site, child, owner):
    assert not site.admit(owned(child, *owner), user=OPERATOR).changed
    placed = owned(edited(site.store(child), "metadata.name", "top-0"), *owner)
    assert not site.fill("a-00").admit(placed, user=OPERATOR).changed


@pytest.mark.parametrize("by_policy", [False, True])
def test_a_required_pin_joins_every_term(by_policy):
    by_name = {"matchFields": [one_of("metadata.name", "a-00")]}
    by_zone = {"matchExpressions": [one_of(ZONE, "zone-a")]}
    site = Site(NODES, policy(domain={"pin": "required" if by_policy else "none"}))
    sent = job(
        pods=5, affinity=on_nodes(by_name, by_zone), settings={} if by_policy else {"pin": "b"}
    )
    assert site.admit(sent).affinity("nodeAffinity", REQUIRED)["nodeSelectorTerms"] == [
        by_name | {"matchExpressions": [one_of(LAYER_3, "b")]},
        {"matchExpressions": [one_of(ZONE, "zone-a"), one_of(LAYER_3, "b")]},
    ]


@pytest.mark.parametrize("build", [deployment, stateful_set])
def test_affinity_does_not_pile_up_over_updates(site, build):
    stored = site.store(build())
    for version in range(3):
        image = "spec.template.spec.containers.0.image"
        outcome = site.admit(edited(stored, image, f"trainer:{version + 2}"), stored)
        assert (len(outcome.required + outcome.preferred), len(outcome.soft_pins)) == (1, 1)
        stored = outcome.object


def test_a_dry_run_gives_the_same_patch_and_reserves_nothing():
    site = Site(NODES, remembers=True)
    assert {site.admit(job(f"dry-{n}"), dry_run=True).note("domain") for n in range(100)} == {"a"}
    dry = site.admit(deployment(), dry_run=True).object
    assert site.admit(deployment()).object == dry


def test_applying_again_after_the_best_domain_has_changed_is_no_drift(site):
    stored = site.store(deployment())
    site.now += 3600
    assert site.admit(deployment()).object == stored  # so it holds no timestamp
    assert site.fill("a-00").admit(deployment()).note("domain") == "b"
    assert site.store(deployment(), stored) == stored


def test_opting_out_removes_our_terms_and_only_ours(site):
    pinned_already = {"matchExpressions": [one_of(LAYER_3, "a")]}
    own = on_nodes(pinned_already, {"matchExpressions": [one_of(ZONE, "zone-a")]})
    original = deployment(affinity=own, settings={"pin": "a"})
    stored = site.store(original)
    assert stored["metadata"]["annotations"]["closeranks.dev/policy"] == "default"
    assert (
        LAYER_3 in stored["spec"]["template"]["metadata"]["annotations"]["closeranks.dev/injected"]
    )
    opted_out = site.store(with_setting(stored, "skip", "true"), stored)
    assert opted_out == with_setting(original, "skip", "true")


@pytest.mark.parametrize("labelled", [False, True])
def test_nothing_keeps_an_autoscaler_from_scaling_from_zero(labelled):
    site = Site(leaves({"a": 1})).fill("a-00") if labelled else Site([node("cpu", gpus=0)])
    outcome = site.admit(job(nodeSelector=ON_P5))
    assert (outcome.required, outcome.hard_pins, outcome.soft_pins) == ([], [], [])
    assert outcome.gang_spec is None
    assert "scale from zero" in outcome.decision.warnings[0].text


def test_the_domain_holds_the_whole_gang_or_the_numbers_are_given():
    nodes = leaves({"two": 2, "four": 4})
    assert Site(nodes).admit(job()).note("domain") == "four"
    refused = Site(nodes, policy(domain={"whenFull": "deny"})).fill("four-00").admit(job())
    assert refused.denied == ["no-room"]
    assert "needs 4 x p5.48xlarge in one layer-3 domain; the emptiest has 3 free" in refused.text
    widened = Site(nodes, policy(colocate={"widenTo": "layer-2"})).fill("four-00").admit(job())
    assert (widened.required, widened.warned) == ([LAYER_2], [])


@pytest.mark.parametrize("pin", ["preferred", "required"])
def test_a_new_revision_is_not_held_in_the_domain_that_the_old_one_fills(pin):
    site = Site(leaves({"a": 2, "b": 3}), policy(colocate={}, domain={"pin": pin}))
    stored = site.store(deployment(pods=2))
    site.fill("a-00", "a-01")
    outcome = site.admit(edited(stored, "spec.template.spec.containers.0.image", "new"), stored)
    (term,) = outcome.affinity("podAffinity", REQUIRED)
    assert term["matchLabelKeys"] == ["pod-template-hash"]
    assert outcome.soft_pins + outcome.hard_pins == [{LAYER_3: "b"}]


def test_a_single_pod_gets_no_self_affinity_and_a_run_selects_only_itself(site):
    assert not site.admit(job(pods=1)).changed
    (term,) = site.admit(job(labels={"app": "train"})).affinity("podAffinity", REQUIRED)
    assert term["labelSelector"] == {"matchLabels": {GANG: "job-train"}}
    assert term["matchLabelKeys"] == ["batch.kubernetes.io/controller-uid"]


@pytest.mark.parametrize(
    ("phase", "domain"), [("Running", "b"), ("Succeeded", "a"), ("Failed", "a")]
)
def test_a_terminating_pod_holds_its_gpus_and_a_finished_one_does_not(site, phase, domain):
    leaving = edited(pod("old", on="a-00"), "metadata.deletionTimestamp", DELETED)
    assert site.add(leaving | {"status": {"phase": phase}}).admit(job()).note("domain") == domain


@pytest.mark.parametrize("build", [mpi_job, ray_cluster, job_set])
def test_a_cpu_launcher_gets_no_affinity_and_is_not_counted(site, build):
    outcome = site.admit(build())
    launcher = next(iter(outcome.templates.values()))
    assert launcher.keys() == {"spec"} and "affinity" not in launcher["spec"]
    assert (outcome.required, outcome.note("gang-size"), outcome.note("domain")) == (
        [LAYER_3],
        "4",
        "a",
    )


def test_three_replicas_of_size_two_are_three_gangs(site):
    outcome = site.admit(leader_worker_set(pods=2, spec={"replicas": 3}))
    (term,) = outcome.affinity("podAffinity", REQUIRED)
    assert "leaderworkerset.sigs.k8s.io/group-key" in term["matchLabelKeys"]
    assert (outcome.note("gang-size"), outcome.soft_pins) == ("2", [])
    assert "3 gangs of 2 pods" in outcome.text


@pytest.mark.parametrize(
    ("kind", "holder", "key"),
    [
        ("LeaderWorkerSet", (), "leaderworkerset.sigs.k8s.io/exclusive-topology"),
        ("LeaderWorkerSet", (), "leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology"),
        ("JobSet", (), "alpha.jobset.sigs.k8s.io/exclusive-topology"),
        (
            "JobSet",
            ("spec", "replicatedJobs", 1, "template"),
            "alpha.jobset.sigs.k8s.io/exclusive-topology",
        ),
        ("Job", ("spec", "template"), "kueue.x-k8s.io/podset-required-topology"),
        ("Job", ("spec", "template"), "kueue.x-k8s.io/podset-preferred-topology"),
        ("Job", ("spec", "template"), "kueue.x-k8s.io/podset-unconstrained-topology"),
    ],
)
def test_what_something_else_places_gets_no_competing_term(site, kind, holder, key):
    outcome = site.admit(
        edited(SAMPLES[kind](), (*holder, "metadata", "annotations", key), LAYER_2)
    )
    assert not any("affinity" in each["spec"] for each in outcome.templates.values())
    assert (outcome.gang_spec, outcome.note("domain")) == (None, None)


def test_a_misspelt_level_is_an_error_and_any_weakening_is_reported(site):
    misspelt = site.admit(job(settings={"level": "botom"}))
    assert misspelt.denied == ["unknown-level"]
    assert "did you mean 'bottom'?" in misspelt.text
    assert site.admit(job(pods=99)).warned == ["weakened-affinity"]
    untiered = site.admit(job(gpus=1, schedulerName="volcano", settings={"level": "hostname"}))
    assert "so the level is only preferred" in untiered.text
