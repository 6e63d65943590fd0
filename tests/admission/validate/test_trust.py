"""Nothing that a tenant can write on an object gets round a denial."""

import json

import pytest

from tests.admission.site import GANG, TENANT, Site, account, edited, owned, spread, with_setting
from tests.builders import LAYER_3, deployment, job, leaves, pod, policy
from tests.workloads.samples import cron_job
from webhook.admission.request import Request
from webhook.admission.subject import Subject
from webhook.admission.update.digest import digest

NODES = leaves({"a": 4, "b": 8})
SPREADING = {"topologySpreadConstraints": spread(LAYER_3)}
SMALL = {"name": "small", "require": "workload.pods <= 4", "message": "At most 4 pods."}
ADMIN = {"username": "admin", "groups": ["system:masters"]}
DEPLOYER = account("argocd", "argocd-application-controller")


def journal(*edits, inputs=""):
    return json.dumps({"version": 1, "inputs": inputs, "edits": edits}, separators=(",", ":"))


def test_our_output_keys_excuse_nothing():
    site = Site(NODES)
    forged = edited(
        site.store(job()), "spec.template.spec.topologySpreadConstraints", spread(LAYER_3)
    )
    assert site.admit(forged).denied == site.validate(forged).denied == ["network-spread"]


def test_forged_output_keys_are_replaced_or_removed():
    site = Site(NODES)
    forged = {"gang-size": 1, "domain": "b", "policy": "other", "topology-key": "x"}
    assert (
        site.admit(job(settings=forged, labels={GANG: "theirs"})).object == site.admit(job()).object
    )
    terms = {"annotations": {"closeranks.dev/placement": "{}"}, "labels": {GANG: "theirs"}}
    single = edited(job(pods=1, settings={"domain": "b"}), "spec.template.metadata", terms)
    assert site.admit(single).object == job(pods=1)


def test_a_journal_that_calls_a_violation_ours_excuses_nothing():
    """Even with the right digest, which anyone can compute."""
    site = Site(NODES, policy(rules=[SMALL]))
    claimed = job(pods=1, spec={"completions": 8})
    kinds = site.context.policies.kinds
    inputs = digest(Subject(Request(claimed, "team"), site.context, kinds.read(claimed)))
    lie = {"op": "set", "value": 8, "path": ["spec", "parallelism"], "was": 1}
    forged = with_setting(job(pods=8), "injected", journal(lie, inputs=inputs))
    assert site.admit(forged).denied == site.validate(forged).denied == ["site/small"]


def test_a_journal_cannot_bring_a_violation_in():
    path = ["spec", "template", "spec", "topologySpreadConstraints"]
    lie = {"op": "set", "path": path, "value": [], "was": spread(LAYER_3)}
    forged = with_setting(job(topologySpreadConstraints=[]), "injected", journal(lie))
    assert Site(NODES).admit(forged).denied == ["network-spread"]


@pytest.mark.parametrize(("path", "value"), [(["kind"], "Job"), (["metadata", "name"], "train")])
def test_a_journal_cannot_change_what_the_object_is(path, value):
    lie = {"op": "set", "path": path, "value": value, "was": "other"}
    stored = Site(NODES).store(with_setting(job(), "injected", journal(lie)))
    assert (stored["kind"], stored["metadata"]["name"]) == ("Job", "train")


@pytest.mark.parametrize(
    ("child", "owner", "user"),
    [
        (job, ("jobset.x-k8s.io/v1alpha2", "JobSet"), TENANT),
        (job, ("jobset.x-k8s.io/v1alpha2", "JobSet"), account("team", "default")),
        (job, ("jobset.x-k8s.io/v1alpha2", "JobSet"), ADMIN),
        (job, ("jobset.x-k8s.io/v1alpha2", "JobSet"), {}),
        (job, ("batch/v1", "CronJob"), TENANT),
        (job, ("batch/v1", "CronJob"), DEPLOYER),
        (pod, ("apps/v1", "DaemonSet"), DEPLOYER),
        (deployment, ("jobset.x-k8s.io/v1alpha2", "JobSet"), DEPLOYER),
        (job, ("example.com/v1", "Pipeline"), account("pipelines", "controller")),
    ],
)
def test_an_owner_reference_from_anyone_but_that_owners_controller_excuses_nothing(
    child, owner, user
):
    site, forged = Site(NODES), owned(child("train", **SPREADING), *owner)
    assert site.admit(forged, user=user).denied == ["network-spread"]
    assert site.validate(forged, user=user).denied == ["network-spread"]


@pytest.mark.parametrize(
    ("child", "owner", "user"),
    [
        (pod, ("batch/v1", "Job"), account("kube-system", "job-controller")),
        (pod, ("apps/v1", "ReplicaSet"), {"username": "system:kube-controller-manager"}),
        (pod, ("apps/v1", "ReplicaSet"), ADMIN),
        (job, ("jobset.x-k8s.io/v1alpha2", "JobSet"), account("jobset-system", "manager")),
        (job, ("batch/v1", "CronJob"), account("kube-system", "cronjob-controller")),
    ],
)
def test_what_was_let_in_earlier_can_still_make_its_children(child, owner, user):
    site, made = Site(NODES), owned(child("train", **SPREADING), *owner)
    assert site.admit(made, user=user).denied == site.validate(made, user=user).denied == []


@pytest.mark.parametrize(
    ("kinds", "denied"), [(["Job"], True), (["Job", "CronJob"], False), ([], False)]
)
def test_a_cron_job_does_not_get_round_a_rule_for_jobs(kinds, denied):
    site = Site(NODES, policy(match={"kinds": kinds}, rules=[SMALL]))
    made, controller = owned(job(pods=8), "batch/v1", "CronJob"), account("kube-system", "cron")
    assert bool(site.admit(cron_job(pods=8)).denied) is not denied
    assert bool(site.admit(made, user=controller).denied) is denied
    assert bool(site.validate(made, user=controller).denied) is denied


def test_a_job_that_a_pod_submits_is_placed():
    outcome = Site(NODES).admit(owned(job(), "v1", "Pod"), user=account("team", "driver"))
    assert outcome.required == [LAYER_3]


def test_no_message_names_another_tenants_pods():
    site = Site(leaves({"a": 4})).add(pod("secret-model", namespace="rival", on="a-00"))
    text = site.admit(job()).text
    assert "the emptiest has 3 free" in text
    assert "secret-model" not in text and "rival" not in text
