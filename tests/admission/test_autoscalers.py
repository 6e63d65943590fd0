"""What pods get, and don't get, for an autoscaler's sake."""

import json

import pytest

from tests.admission.pods import created, pod_from, pod_of, watched
from tests.admission.site import HOSTNAME, PREFERRED, Site, edited, on_nodes, one_of
from tests.builders import LAYER_3, ZONE, deployment, job, leaves, node, policy, stateful_set

NODES = leaves({"a": 4, "b": 4})
KARPENTER = {"karpenter.sh/nodepool": "default"}
SINCE_1_5 = KARPENTER | {"karpenter.sh/do-not-sync-taints": "true"}
IN_ORDER = on_nodes(*({"matchExpressions": [one_of(ZONE, zone)]} for zone in ("zone-a", "zone-b")))


def is_protected(made):
    return "karpenter.sh/do-not-disrupt" in made["metadata"].get("annotations", {})


def beside(labels):
    return Site([*NODES, node("system", labels, gpus=0)])


@pytest.mark.parametrize(
    ("workload", "setting", "expected"),
    [
        (job(), None, True),
        (job(pods=99), None, True),
        (job(), False, False),
        (stateful_set(), None, False),
        (stateful_set(pods=99), None, False),
        (stateful_set(settings={"time-limit": "1h"}), None, True),
        (stateful_set(), True, True),
        (deployment(), True, False),
    ],
)
def test_a_gang_keeps_its_nodes_from_an_autoscaler_only_if_it_ends(workload, setting, expected):
    site = Site(NODES, policy(provisioning={"doNotDisrupt": setting}))
    assert is_protected(pod_of(site, workload)) is expected


def test_the_new_pods_of_a_stored_stateful_set_follow_the_policy_of_today():
    earlier, site = Site(NODES, policy(provisioning={"doNotDisrupt": True})), Site(NODES)
    stored = watched(earlier, stateful_set())
    site.context.workloads = earlier.context.workloads
    assert not is_protected(created(site, pod_from(stored)))


def test_no_host_is_named_where_karpenter_may_be_too_old_for_that():
    old, new = (pod_of(beside(each), job(pods=1, gpus=1)) for each in (KARPENTER, SINCE_1_5))
    assert HOSTNAME not in json.dumps(old)
    assert LAYER_3 in json.dumps(old)
    assert HOSTNAME in json.dumps(new)


@pytest.mark.parametrize("workload", [job(pods=1), deployment(), job(pods=99)])
def test_no_preference_costs_a_pod_its_first_choice_under_karpenter(workload):
    choosing = edited(workload, "spec.template.spec.affinity", IN_ORDER)
    assert PREFERRED in json.dumps(pod_of(beside({}), choosing)["spec"])
    assert pod_of(beside(SINCE_1_5), choosing)["spec"]["affinity"] == IN_ORDER
    assert pod_of(Site([]), choosing)["spec"]["affinity"] == IN_ORDER
