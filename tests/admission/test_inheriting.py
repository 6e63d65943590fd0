"""A policy that chooses a level doesn't exempt its workloads from how the fleet is shared."""

from tests.admission.pods import pod_of
from tests.admission.site import Site
from tests.admission.stored import NODES, now, stored
from tests.builders import job, policy

FLEET = policy("shared-fleet", singlePods="queue", gang={"timeLimit": "24h", "minRuntime": "1m"})


def large(**spec):
    return policy("large-training", priority=1, colocate={"widenTo": "layer-2"}, **spec)


def spec_under(*policies):
    return now(stored(job(), *policies), *policies)


def test_the_limits_come_from_the_highest_policy_that_gives_them():
    lowest = policy("lowest", priority=-1, gang={"timeLimit": "1h"})
    spec = spec_under(large(gang={"minRuntime": "2m"}), FLEET, lowest)
    assert (spec.widen_to, spec.time_limit, spec.min_runtime) == ("layer-2", 86_400, 120)


def test_a_policy_can_still_say_that_there_is_no_limit():
    assert spec_under(large(gang={"timeLimit": 0}), FLEET).time_limit == 0


def test_nothing_comes_from_a_policy_that_does_not_match_or_only_audits():
    for other in ({"mode": "audit"}, {"match": {"namespaces": ["other"]}}):
        assert spec_under(large(), policy(gang={"timeLimit": "1h"}, **other)).time_limit == 0


def test_single_pods_still_take_turns():
    work_queue = job(spec={"completions": 99})
    assert "schedulingGates" in pod_of(Site(NODES, large(), FLEET), work_queue)["spec"]
