"""What the scheduler is told about a stored gang, after its annotations or the policies change."""

import pytest

from tests.admission.site import Site, edited, together, with_setting
from tests.admission.stored import NODES, now, stored
from tests.builders import LAYER_2, LAYER_3, LAYER_4, deployment, job, policy, stateful_set
from tests.workloads.samples import SAMPLES

REGROUP = policy(gang={"onFailure": "regroup"})


@pytest.mark.parametrize("kind", sorted(SAMPLES.keys() - {"VolcanoJob"}))
def test_it_follows_the_annotations(kind):
    workload = stored(SAMPLES[kind]())
    assert (now(workload).level, now(workload).widen_to) == ("bottom", None)
    assert now(with_setting(workload, "level", "layer-2")).level == "layer-2"
    assert now(with_setting(workload, "skip", "true")) is None


def test_it_follows_the_policy():
    widening = policy(colocate={"widenTo": "layer-2", "widenAfter": "1m"}, domain={"spareNodes": 1})
    spec = now(stored(job()), widening)
    assert (spec.widen_to, spec.widen_after, spec.spare_nodes) == ("layer-2", 60, 1)
    assert now(stored(job()), policy(colocate={"strength": "preferred"})).widen_to == ""


@pytest.mark.parametrize(
    "change",
    [
        policy(mode="audit"),
        policy(gang={"backend": "none"}),
        policy("default", match={"namespaces": ["other"]}),
    ],
)
def test_nobody_asks_for_it_any_longer(change):
    assert now(stored(job()), change) is None


def test_a_gang_that_only_its_level_made_ends_with_that_annotation():
    workload = stored(job(gpus=0, settings={"level": "bottom"}))
    assert now(workload)
    del workload["metadata"]["annotations"]["closeranks.dev/level"]
    assert now(workload) is None


@pytest.mark.parametrize(("name", "value"), [("level", "lyer-2"), ("partition-size", "3")])
def test_an_invalid_setting_leaves_the_stored_spec(name, value):
    spec = now(with_setting(stored(job()), name, value))
    assert (spec.level, spec.partition_size) == (LAYER_3, 0)


def test_its_own_affinity_sets_the_level_as_it_was_corrected():
    def own(key, **how):
        workload = job(labels={"app": "train"}, affinity=together(key, **how))
        spec = now(with_setting(stored(workload), "level", "layer-1"))
        return spec.level, spec.widen_to

    assert own(LAYER_2) == (LAYER_2, None)
    assert own(LAYER_2, required=False) == (LAYER_2, "")
    assert own(LAYER_4) == (LAYER_3, None)


def test_a_when_on_the_request_holds_as_it_did_at_admission():
    for_ada = policy(
        match={"when": "request.userInfo.username == 'ada'"}, colocate={"level": "layer-2"}
    )
    not_for_ada = policy(
        match={"when": "request.userInfo.username != 'ada'"}, colocate={"level": "layer-2"}
    )
    assert now(stored(job(), for_ada), for_ada).level == "layer-2"
    assert now(stored(job(), not_for_ada), not_for_ada).level == "bottom"


def test_regroup_needs_evictions_to_be_safe():
    assert now(stored(job(), REGROUP), REGROUP).regroup
    assert now(stored(stateful_set()), REGROUP).regroup
    assert not now(stored(job()), REGROUP).regroup
    assert not now(stored(SAMPLES["Pod"]()), REGROUP).regroup


def with_fabric(workload):
    limits = ("spec", "template", "spec", "containers", "0", "resources", "limits")
    return edited(workload, (*limits, "vpc.amazonaws.com/efa"), "1")


@pytest.mark.parametrize(
    ("workload", "policies", "independent"),
    [
        (deployment(), [], True),
        (job(gpus=1), [], True),
        (deployment(), [policy(domain={"strategy": "most-free"})], True),
        (job(gpus=2), [], False),
        (stateful_set(gpus=1), [], False),
        (deployment(settings={"level": "bottom"}), [], False),
        (deployment(), [policy(colocate={})], False),
        (deployment(), [policy("default", gang={"backend": "auto"})], False),
        (deployment(subdomain="train"), [], False),
        (deployment(hostNetwork=True), [], False),
        (with_fabric(deployment()), [], False),
        (deployment(affinity=together(LAYER_3, required=False)), [], False),
        (deployment(nodeSelector={LAYER_2: "spine-1"}), [], False),
    ],
)
def test_which_workloads_are_independent(workload, policies, independent):
    nodes = [edited(n, ("status", "allocatable", "vpc.amazonaws.com/efa"), "4") for n in NODES]
    workload = Site(nodes, *policies).store(workload)
    assert (now(workload, *policies) is None) is independent
