"""Kubernetes' own gangs, in the form of the types that k8s.io/api publishes for 1.37."""

import json

import pytest

from tests.admission.site import Site, with_setting
from tests.builders import LAYER_2, LAYER_3, LAYER_4, ZONE, deployment, job, leaves, pod, policy
from tests.manifests.samples import closeranks, lint_json
from tests.workloads.native_groups import MEMBER, pod_group, scheduling
from tests.workloads.samples import job_set, mpi_job, pytorch_job
from webhook.admission.current_spec import current_spec
from webhook.admission.request import Request
from webhook.admission.single_pods import mutate_pod
from webhook.workloads.native_groups import groups_among

NODES = leaves({"a": 4, "b": 4}) + leaves({"c": 4, "d": 2}, spine="spine-2")
QUEUE = policy(singlePods="queue")


def native_job(key=LAYER_2, gang=None, pods=4, **traits):
    return job(pods=pods, spec={"scheduling": scheduling(key, gang)}, **traits)


def site(*groups, policies=()):
    made = Site(NODES, *policies)
    made.context.native_groups = groups_among(groups, "team")
    return made


def now(made, stored):
    return current_spec(made.context.policies.kinds.read(stored), "team", made.context)


@pytest.mark.parametrize("key", [LAYER_2, LAYER_3, ZONE])
def test_a_jobs_key_is_its_level_and_it_is_still_gated(key):
    admitted = site().admit(native_job(key))
    assert (admitted.gang_spec["key"], admitted.warned) == (key, [])
    assert (admitted.required, admitted.preferred) == ([], [key])
    assert admitted.object["spec"]["scheduling"] == scheduling(key)
    assert now(site(), admitted.object).broadest_level == key


def test_a_pod_group_says_the_same_for_any_kind():
    admitted = site(pod_group()).admit(pytorch_job(**MEMBER))
    assert admitted.note("topology-key") == LAYER_2
    assert "requiredDuringScheduling" not in json.dumps(admitted.object)
    assert all(MEMBER.items() <= each["spec"].items() for each in admitted.templates.values())


def test_nothing_takes_it_past_its_key():
    widening = policy(colocate={"widenTo": "layer-1"}, domain={"whenFull": "start"})
    made = site(policies=[widening])
    assert now(made, made.store(native_job())).broadest_level == LAYER_2

    asked = site().admit(with_setting(native_job(), "level", "layer-1"))
    assert (asked.note("topology-key"), asked.warned) == (LAYER_2, ["ignored-setting"])

    too_large = site().admit(native_job(LAYER_3, pods=6))
    assert too_large.note("topology-key") == LAYER_3
    assert "kube-scheduler may leave its group Pending" in too_large.text


def test_a_gang_of_small_pods_is_not_taken_for_a_sweep():
    assert site().admit(native_job(None, gpus=1)).gang_spec["key"] == LAYER_3
    basic = job(gpus=1, spec={"scheduling": {"schedulingPolicy": {"basic": {}}}})
    assert "independent" in site().admit(basic).text


@pytest.mark.parametrize(
    ("gang", "partitions"), [({"minCount": 1}, 1), ({"minCount": 3}, 2), ({}, 3)]
)
def test_no_fewer_partitions_start_than_hold_its_minimum(gang, partitions):
    settings = {"partition-size": 2, "min-partitions": 1}
    admitted = site().admit(native_job(gang=gang, pods=6, settings=settings))
    assert admitted.gang_spec["minPartitions"] == partitions


def two_jobs():
    workload = job_set()
    workers = workload["spec"]["replicatedJobs"][1]
    workers["replicas"], workers["template"]["spec"]["scheduling"] = 2, scheduling()
    return workload


def with_launcher():
    workload = mpi_job(**MEMBER)
    workload["spec"]["mpiReplicaSpecs"]["Launcher"]["template"]["spec"] |= MEMBER
    return workload


@pytest.mark.parametrize(
    ("workload", "group", "why"),
    [
        (job(**MEMBER), pod_group(count=5), "needs 5 pods"),
        (job(**MEMBER), pod_group(parentCompositePodGroupName="all"), "CompositePodGroup"),
        (native_job("example.com/row"), pod_group(), "a level of no Topology"),
        (native_job(LAYER_4), pod_group(), "no node has"),
        (deployment(**MEMBER), pod_group(), "other replicas or revisions"),
        (with_launcher(), pod_group(), "not the same pods"),
        (two_jobs(), pod_group(), "not the same pods"),
    ],
)
def test_a_group_that_is_not_our_gang_is_left_to_kube_scheduler(workload, group, why):
    admitted = site(group).admit(workload)
    assert not admitted.changed
    assert why in admitted.text


def test_a_pod_group_that_comes_later_is_followed():
    admitted = site().admit(job(**MEMBER))
    assert (admitted.required, "has not been seen" in admitted.text) == ([], True)
    assert now(site(pod_group()), admitted.object).broadest_level == LAYER_2
    assert now(site(pod_group(count=9)), admitted.object) is None


@pytest.mark.parametrize(
    ("groups", "queues"),
    [
        ([pod_group()], False),
        ([], False),
        ([pod_group(None, schedulingPolicy={"basic": {}})], True),
    ],
)
def test_its_pods_never_take_turns_one_by_one(groups, queues):
    made, member = site(*groups, policies=[QUEUE]), pod("member", namespace="team", **MEMBER)
    request = Request(made.store(member), "team", user={"username": "ada"})
    assert ("schedulingGates" in mutate_pod(request, made.context).object["spec"]) is queues


def test_lint_and_explain_read_a_pod_group_among_the_files():
    files = json.dumps(pod_group()) + json.dumps(job(**MEMBER))
    assert f"required on {LAYER_2}" in json.dumps(lint_json("-", stdin=files)[1])
    explained = closeranks("explain", "-f", "-", stdin=files).stdout
    assert "Its Kubernetes group asks for the level layer-2" in explained
