"""Whose a workload is: its submitter, and its share."""

import json

import pytest

from tests.admission.site import TENANT, Site, edited, owned, with_setting
from tests.builders import deployment, job, leaves, pod, policy
from tests.workloads.samples import cron_job
from webhook.admission.attribution import attribute
from webhook.admission.decide import decide
from webhook.admission.request import Request
from webhook.admission.submitters import with_submitter

SUBMITTER = "closeranks.dev/submitter"
CONTROLLER = {"username": "system:kube-controller-manager"}
BOB = {"username": "bob"}


def store(site, obj, old=None, user=TENANT):
    request = Request(obj, "team", "UPDATE" if old else "CREATE", old, user=user)
    return with_submitter(decide(request, site.context), request, site.context).object


def submitter(obj):
    return obj["metadata"].get("annotations", {}).get(SUBMITTER)


def watched(site, resource, obj):
    site.context.workloads[resource] = {("team", obj["metadata"]["name"]): json.dumps(obj).encode()}


@pytest.fixture
def site():
    return Site(leaves({"a": 4}))


@pytest.mark.parametrize("workload", [job(), job(pods=1), deployment(), cron_job(), pod("lone")])
def test_the_submitter_is_who_the_api_server_says(site, workload):
    assert submitter(store(site, with_setting(workload, "submitter", "bob"))) == "ada"


@pytest.mark.parametrize("workload", [job(gpus=0), job(settings={"skip": "true"})])
def test_other_work_has_none_and_cannot_claim_one(site, workload):
    assert store(site, workload) == workload
    assert submitter(store(site, with_setting(workload, "submitter", "bob"))) is None


def test_an_update_neither_changes_nor_drops_it(site):
    stored = store(site, deployment())
    for update in (with_setting(stored, "submitter", "bob"), deployment()):
        assert submitter(store(site, update, stored, BOB)) == "ada"


def test_an_edit_does_not_make_older_work_the_editors(site):
    assert submitter(store(site, deployment(pods=2), deployment(pods=1), BOB)) is None
    assert submitter(store(site, deployment(), deployment(gpus=0), BOB)) == "bob"


def test_a_child_has_its_parents_whatever_its_template_says(site):
    child = owned(with_setting(job(), "submitter", "bob"), "batch/v1", "CronJob")
    assert submitter(store(site, child, user=CONTROLLER)) is None

    watched(site, "cronjobs.batch", store(site, edited(cron_job(), "metadata.name", "top")))

    assert submitter(store(site, child, user=CONTROLLER)) == "ada"
    assert submitter(store(site, child, user={"username": "eve"})) == "eve"


def test_an_operators_child_is_left_as_it_was_sent_unless_it_names_another(site):
    parent = with_setting(job("top"), "submitter", "ada") | {"kind": "JobSet"}
    watched(site, "jobsets.jobset.x-k8s.io", parent)
    child = owned(job(), "jobset.x-k8s.io/v1alpha2", "JobSet")

    for sent in (child, with_setting(child, "submitter", "ada")):
        assert store(site, sent, user=CONTROLLER) == sent
    assert submitter(store(site, with_setting(child, "submitter", "bob"), user=CONTROLLER)) is None


def test_a_pod_is_in_the_share_of_its_workload_once_that_is_seen():
    vision = policy(
        "vision", "Share", match={"selector": {"matchLabels": {"lab": "vision"}}}, accelerators=8
    )
    site, child = Site(None, vision), owned(pod("top-0"), "batch/v1", "Job")
    assert attribute(child, "team", site.context) == ((), "", False)

    parent = edited(job("top"), "metadata.labels.lab", "vision")
    watched(site, "jobs.batch", store(site, parent))

    assert attribute(child, "team", site.context) == (site.context.policies.shares, "ada", True)
