"""A gang that a ResourceQuota could never hold is told so."""

import pytest

from tests.admission.site import Site, edited
from tests.builders import GPU, deployment, job, leaves, policy, stateful_set
from tests.workloads.samples import SAMPLES, grouped_pod
from webhook.manifests.dry_run import take_in

GPUS = f"requests.{GPU}"


def site(hard, namespace="team", **spec):
    metadata = {"name": "team-gpus", "namespace": namespace}
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata}
    built = Site(leaves({"a": 8}))
    take_in(built.context, [quota | {"spec": {"hard": hard, **spec}}], "team")
    return built


def is_told(built, workload):
    return "over-quota" in built.admit(workload).warned


@pytest.mark.parametrize("kind", sorted(SAMPLES))
def test_every_kind_is_told_of_a_quota_that_is_one_gpu_short(kind):
    assert is_told(site({GPUS: "31"}), SAMPLES[kind]())
    assert not is_told(site({GPUS: "32"}), SAMPLES[kind]())


def test_the_warning_names_the_quota_and_the_limit():
    assert (
        "The gang can never start whole: the ResourceQuota team-gpus allows 3 of count/pods, "
        "which is too little for its 4 pods."
    ) in site({"count/pods": 3}).admit(grouped_pod()).text


@pytest.mark.parametrize(
    ("fields", "is_too_small"),
    [
        ({"limit": 31}, True),
        ({"limit": 32}, False),
        ({}, False),
        ({"limit": 31, "instanceTypes": ["p4*"]}, False),  # on other hardware it is in no share
    ],
)
def test_a_gang_is_told_of_its_shares_limit(fields, is_too_small):
    share = policy("vision", "Share", match={"namespaces": ["team"]}, accelerators=8, **fields)

    said = Site(leaves({"a": 8}), share).admit(job(pods=4)).text

    assert ("32 accelerators, and its share vision has a limit of 31." in said) == is_too_small


def test_a_gang_that_grows_past_it_is_told():
    built = site({GPUS: "32"})
    assert built.admit(stateful_set(pods=5), built.store(stateful_set())).warned == ["over-quota"]


def test_what_may_start_in_part_needs_only_that_part():
    partitions = job(settings={"partition-size": 2, "min-partitions": 1})
    elastic = edited(SAMPLES["PyTorchJob"](), "spec.elasticPolicy.minReplicas", 2)
    for workload in (partitions, elastic):
        assert not is_told(site({GPUS: "16"}), workload)
        assert is_told(site({GPUS: "15"}), workload)
    assert not is_told(site({GPUS: "8"}), deployment())


@pytest.mark.parametrize(
    "built", [site({GPUS: "1"}, "other"), site({f"limits.{GPU}": "1"}), site({GPUS: "${GPUS}"})]
)
def test_these_limit_nothing(built):
    assert not is_told(built, job())


def selecting(scope, operator, *values):
    expression = {"scopeName": scope, "operator": operator, "values": list(values)}
    return {"scopeSelector": {"matchExpressions": [expression]}}


WITH_CPU = edited(job(), "spec.template.spec.containers.0.resources.requests.cpu", "1")
NEAR_OTHERS = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {}, "namespaces": ["x"]}
PREFERENCES = "podAntiAffinity.preferredDuringSchedulingIgnoredDuringExecution"
CROSSING = edited(
    job(), f"spec.template.spec.affinity.{PREFERENCES}", [{"podAffinityTerm": NEAR_OTHERS}]
)


@pytest.mark.parametrize(
    ("scope", "inside", "outside"),
    [
        ({"scopes": ["Terminating"]}, job(activeDeadlineSeconds=9), job()),
        ({"scopes": ["NotTerminating"]}, job(), job(activeDeadlineSeconds=9)),
        ({"scopes": ["BestEffort"]}, job(), WITH_CPU),
        ({"scopes": ["NotBestEffort"]}, WITH_CPU, job()),
        ({"scopes": ["CrossNamespacePodAffinity"]}, CROSSING, job()),
        (selecting("PriorityClass", "In", "low"), job(priorityClassName="low"), job()),
        (selecting("PriorityClass", "NotIn", "low"), job(), job(priorityClassName="low")),
        (selecting("PriorityClass", "Exists"), job(priorityClassName="low"), job()),
    ],
)
def test_a_quota_counts_only_for_the_pods_in_its_scope(scope, inside, outside):
    assert is_told(site({"pods": "3"}, **scope), inside)
    assert not is_told(site({"pods": "3"}, **scope), outside)
