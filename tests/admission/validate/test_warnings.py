"""Nothing that was asked for is dropped, and no gang is left to fail, without a word."""

import pytest

from tests.admission.site import Site, edited, with_setting
from tests.builders import INSTANCE_TYPE, LAYER_3, deployment, job, leaves, node, pod
from tests.workloads.samples import SAMPLES, cron_job, job_set, ray_cluster
from webhook.workloads.objects import dotted

LEVEL = {"level": "bottom"}
DEADLINE = {"activeDeadlineSeconds": 60}


@pytest.fixture
def site():
    return Site(leaves({"a": 4}))


@pytest.mark.parametrize(
    ("workload", "field"),
    [
        (job(spec=DEADLINE), "spec.activeDeadlineSeconds"),
        (SAMPLES["TrainJob"](spec=DEADLINE), "spec.activeDeadlineSeconds"),
        (SAMPLES["MPIJob"](spec={"runPolicy": DEADLINE}), "spec.runPolicy.activeDeadlineSeconds"),
        (
            SAMPLES["RayJob"](spec={**DEADLINE, "preRunningDeadlineSeconds": 9}),
            "spec.preRunningDeadlineSeconds",
        ),
        (
            edited(job_set(), "spec.replicatedJobs.1.template.spec.activeDeadlineSeconds", 60),
            "spec.replicatedJobs[1].template.spec.activeDeadlineSeconds",
        ),
    ],
)
def test_a_gang_that_will_wait_is_told_that_its_deadline_runs(site, workload, field):
    assert site.admit(workload).warned == []
    outcome = site.fill("a-00").admit(workload)
    assert outcome.warned == ["no-room", "deadline"]
    assert dotted(outcome.decision.warnings[1].path) == field


@pytest.mark.parametrize("kind", ["Job", "Pod"])
def test_a_pods_own_deadline_starts_with_the_pod(site, kind):
    assert site.fill("a-00").admit(SAMPLES[kind](**DEADLINE)).warned == ["no-room"]


@pytest.mark.parametrize("kind", ["RayCluster", "RayJob"])
@pytest.mark.parametrize("workers", [0, 1])
def test_a_ray_cluster_that_opts_in_is_a_gang_before_it_scales(site, kind, workers):
    stored = site.store(SAMPLES[kind](pods=workers, settings=LEVEL))
    outcome = site.admit(SAMPLES[kind](pods=4, settings=LEVEL), stored)
    assert (outcome.required, outcome.note("gang-size"), outcome.warned) == ([LAYER_3], "4", [])
    assert outcome.gang_spec


@pytest.mark.parametrize(
    "workload",
    [
        job(pods=1, settings=LEVEL),
        job(pods=1, settings={"spread-level": "layer-3"}),
        cron_job(pods=1, settings=LEVEL),
        SAMPLES["MPIJob"](pods=1, settings=LEVEL),
        with_setting(pod("alone"), "level", "bottom"),
        deployment(settings=LEVEL) | {"kind": "ReplicaSet"},
    ],
)
def test_a_setting_on_what_is_no_gang_is_said_to_do_nothing(site, workload):
    assert site.admit(workload).warned == ["ignored-setting"]
    assert site.admit(with_setting(workload, "skip", "true")).warned == []


def test_a_worker_group_that_stays_out_is_named(site):
    workload = ray_cluster(settings=LEVEL)
    groups = workload["spec"]["workerGroupSpecs"]
    groups.append(groups[0] | {"groupName": "spare", "replicas": 0})
    outcome = site.admit(workload)
    assert outcome.warned == ["ignored-setting"]
    assert "'workers/spare', which is scaled to zero" in outcome.text


def test_a_job_that_grows_too_late_for_its_level_is_told(site):
    stored = site.store(job(pods=1, settings=LEVEL))
    assert site.admit(job(pods=4, settings=LEVEL), stored).warned == ["not-rolled"]


@pytest.mark.parametrize(
    ("traits", "cause"),
    [
        ({"gpus": 16}, "no node that they may run on has enough nvidia.com/gpu"),
        ({"nodeSelector": {INSTANCE_TYPE: "p5e.48xlarge"}}, "no node matches their selectors"),
        ({"nodeSelector": {"bare": "yes"}}, "no node that it can run on has a layer-3 label"),
    ],
)
def test_labels_are_blamed_only_where_they_are_missing(site, traits, cause):
    outcome = site.add(node("bare", {"bare": "yes"})).admit(job(**traits))
    assert outcome.warned == ["weakened-affinity"]
    assert cause in outcome.text
