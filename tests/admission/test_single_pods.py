"""Accelerator pods that are in no gang: their time limit, and `singlePods: queue`."""

import pytest

from tests.admission.pods import KUEUE, created, pod_from, pod_of, watched
from tests.admission.site import GANG, Site, edited, owned, with_setting
from tests.builders import deployment, job, leaves, pod, policy
from webhook.admission.current_spec import current_spec
from webhook.fit.gang_spec import read_gang_spec

NODES = leaves({"a": 4, "b": 4})
QUEUE = policy(singlePods="queue")
LIMIT = "closeranks.dev/limit-seconds"


def notes(obj):
    return obj["metadata"].get("annotations", {})


def is_gated(obj):
    return {"name": GANG} in obj["spec"].get("schedulingGates", [])


def spec_now(obj, site):
    return current_spec(site.context.policies.kinds.read(obj), "team", site.context)


@pytest.mark.parametrize(
    ("workload", "seconds"),
    [
        (job(pods=1), "14400"),
        (job(pods=1, settings={"time-limit": "90m"}), "5400"),
        (job(pods=1, spec={"activeDeadlineSeconds": 70}), "70"),
        (job(pods=1, spec={"completions": 9}), "14400"),
        (job(pods=1, settings={"skip": "true"}), None),
        (job(pods=1, gpus=0), None),
        (deployment(pods=1), None),
        (deployment(pods=1, settings={"time-limit": "1h"}), "3600"),
    ],
)
def test_a_pod_carries_its_workloads_limit_and_the_template_stays(workload, seconds):
    site = Site(NODES, policy(gang={"timeLimit": "4h"}))
    assert not site.admit(workload).changed
    assert notes(pod_of(site, workload)).get(LIMIT) == seconds


def test_a_bare_pod_carries_its_own_limit_and_not_a_copied_one():
    site = Site(NODES, policy(gang={"timeLimit": "4h"}))
    copied = with_setting(pod("one"), "limit-seconds", "5")
    assert LIMIT not in notes(created(site, copied))
    assert notes(created(site, with_setting(copied, "time-limit", "1.5s")))[LIMIT] == "2"
    once = created(site, pod("one", restartPolicy="Never"))
    assert notes(once)[LIMIT] == "14400"
    assert not site.admit(once).warned


def test_a_one_pod_job_queues_as_a_workload():
    site = Site(NODES, policy(singlePods="queue", gang={"minRuntime": "1m"}))
    stored = watched(site, job(pods=1, gpus=1, settings={"time-limit": "1h"}))
    assert notes(stored)["closeranks.dev/gang-size"] == "1"
    assert not site.admit(stored).changed
    made = created(site, pod_from(stored))
    assert is_gated(made)
    assert "affinity" not in made["spec"]
    spec = spec_now(stored, site)
    assert spec == read_gang_spec(notes(made)["closeranks.dev/placement"])
    assert (spec.single, spec.kind, spec.level) == (True, "jobs.batch", "")
    assert (spec.time_limit, spec.min_runtime) == (3600, 60)


@pytest.mark.parametrize(
    "workload",
    [
        deployment(pods=1),
        deployment(pods=12, gpus=1, settings={"role": "serving"}),
        job(pods=2, spec={"completions": 9}),
    ],
)
def test_the_pods_of_other_workloads_queue_each_on_its_own(workload):
    site = Site(NODES, QUEUE)
    assert site.admit(workload).gang_spec is None
    first, second = pod_of(site, workload), pod_of(site, workload)
    assert is_gated(first)
    assert first["metadata"]["labels"][GANG] != second["metadata"]["labels"][GANG]
    spec = spec_now(first, site)
    assert (spec.single, spec.kind, spec.size) == (True, "pods", 1)
    assert created(site, first) == first


def test_bare_pods_of_one_generate_name_are_gangs_of_their_own():
    site = Site(NODES, QUEUE)
    sent = edited(pod(""), "metadata", {"generateName": "run-" * 20})
    made = [created(site, site.store(sent)) for _ in range(2)]
    assert len({each["metadata"]["labels"][GANG] for each in made}) == 2
    assert is_gated(made[0])
    assert created(site, site.store(made[0])) == made[0]


def test_the_pod_of_an_unknown_operator_queues():
    assert is_gated(created(Site(NODES, QUEUE), owned(pod("step"), "example.com/v1", "Workflow")))


@pytest.mark.parametrize("build", [job, deployment])
@pytest.mark.parametrize(
    "traits",
    [
        {"gpus": 0},
        {"nodeName": "a-00"},
        {"schedulerName": "another"},
        {"settings": {"skip": "true"}},
    ],
)
def test_these_never_queue(build, traits):
    made = pod_of(Site(NODES, QUEUE), build(pods=1, **traits))
    assert not is_gated(made)
    assert GANG not in made["metadata"].get("labels", {})


def test_nor_do_node_agents_or_kueues_pods():
    site = Site(NODES, QUEUE)
    for sent in (owned(pod("agent"), "apps/v1", "DaemonSet"), owned(pod("static"), "v1", "Node")):
        assert created(site, sent) is sent
    assert not is_gated(pod_of(site, edited(job(pods=1), KUEUE, "main")))
    assert not is_gated(created(site, site.store(edited(pod("one"), KUEUE, "main"))))


@pytest.mark.parametrize("build", [job, deployment])
def test_nothing_is_gated_that_nobody_could_release(build):
    site = Site(NODES, QUEUE)
    assert not is_gated(pod_of(site, build(pods=1), has_leader=False))
    site.fleet.stale = True
    assert not is_gated(pod_of(site, build(pods=1)))


def test_a_pod_whose_workload_has_not_been_seen_is_not_gated():
    assert not is_gated(created(Site(NODES, QUEUE), pod_from(deployment(pods=1))))


def test_a_policy_matches_the_workload_and_not_its_pod():
    site = Site(NODES, policy(singlePods="queue", match={"kinds": ["Deployment"], "names": ["a"]}))
    assert is_gated(pod_of(site, deployment("a", 1)))
    assert not is_gated(pod_of(site, deployment("b", 1)))


@pytest.mark.parametrize("later", [policy(), policy(singlePods="queue", mode="audit")])
def test_it_is_no_longer_held_once_the_policy_stops_asking(later):
    site, after = Site(NODES, QUEUE), Site(NODES, later)
    after.context.workloads = site.context.workloads
    for held in (site.store(job(pods=1)), pod_of(site, deployment(pods=1)), site.store(pod("p"))):
        assert spec_now(held, site).single
        assert spec_now(held, after) is None


def test_audit_mode_says_what_it_would_do_and_changes_nothing():
    site = Site(NODES, policy(singlePods="queue", mode="audit", gang={"timeLimit": "1h"}))
    outcome = site.admit(job(pods=1))
    assert not outcome.changed
    assert "(audit) Its pod takes its turn" in outcome.text
    sent = pod_from(watched(site, job(pods=1)))
    assert created(site, sent) is sent
