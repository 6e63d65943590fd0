"""What `gang.maxRuntime` does to each kind of workload."""

import json
import math

import pytest

from tests.admission.site import Site
from tests.builders import deployment, job, pod, policy, stateful_set
from webhook.admission.endings import ending, max_runtime

NOTEBOOK = {"apiVersion": "kubeflow.org/v1", "kind": "Notebook", "name": "mine", "uid": "nb"}
STOPPED = {"annotations": {"kubeflow-resource-stopped": "1970-01-01T00:00:00Z"}, "uid": "nb"}


def pod_of(workload, site):
    child = pod("child", namespace="team")
    child["metadata"]["uid"] = "child"
    if workload:
        workload["metadata"] |= {"uid": "top", "namespace": "team"}
        kind = site.context.policies.kinds.of(workload)
        site.context.workloads[kind.resource] = {("team", "train"): json.dumps(workload).encode()}
        owner = {"apiVersion": workload["apiVersion"], "kind": kind.kind, "name": "train"}
        if kind.kind == "Deployment":
            owner |= {"kind": "ReplicaSet", "name": "train-1"}
            child["metadata"]["labels"] = {"pod-template-hash": "1"}
        child["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    return child


def in_a_notebook(workload):
    workload["metadata"]["ownerReferences"] = [NOTEBOOK | {"controller": True}]
    return workload


@pytest.mark.parametrize(
    ("workload", "is_a_gang", "target", "patch"),
    [
        (None, False, "pods/child", None),
        (job(pods=4), False, "pods/child", None),
        (job(pods=4), True, "jobs/train", {"spec": {"activeDeadlineSeconds": 1}}),
        (job(pods=1), False, "jobs/train", {"spec": {"activeDeadlineSeconds": 1}}),
        (stateful_set(pods=1), False, "statefulsets/train", {"spec": {"replicas": 0}}),
        (deployment(), False, "deployments/train", {"spec": {"replicas": 0}}),
        (in_a_notebook(stateful_set(pods=1)), False, "notebooks/mine", {"metadata": STOPPED}),
    ],
)
def test_each_kind_is_ended_so_that_it_stays_ended(workload, is_a_gang, target, patch):
    site = Site(None)

    how = ending(pod_of(workload, site), is_a_gang, 0, site.context)

    assert how.url.endswith(f"/namespaces/team/{target}")
    assert how.patch == (patch and {"metadata": {"uid": "top"}} | patch)


@pytest.mark.parametrize(
    ("policies", "seconds"),
    [
        ([], math.inf),
        ([policy(gang={"timeLimit": "1h"})], math.inf),
        ([policy(gang={"maxRuntime": "1h"})], 3600),
        ([policy(gang={"maxRuntime": "1h"}, mode="warn")], math.inf),
        ([policy(gang={"maxRuntime": "1h"}), policy("higher", priority=9, colocate={})], 3600),
    ],
)
def test_only_an_enforced_policy_ends_work_and_no_annotation_prevents_it(policies, seconds):
    site, settings = Site(None, *policies), {"skip": "true", "time-limit": "9d"}

    child = pod_of(stateful_set(pods=1, settings=settings), site)

    assert max_runtime(child, "team", site.context)[1] == seconds
