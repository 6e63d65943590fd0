"""What the watches pass on to the scheduler, of all that a tenant can write."""

import json

import msgspec
import pytest

from tests import builders
from tests.admission.site import Site, with_setting
from tests.admission.stored import NODES, now, stored
from tests.builders import LAYER_3, job, policy
from webhook import keys
from webhook.capacity.records import pod_record
from webhook.controllers.index import PodStore
from webhook.scheduler.cache.cache import Cache
from webhook.workloads.workload import LONGEST_LIMIT_SECONDS

BUYING = {"method": "placeholders", "whenBusyAfter": 0, "maxNodes": 1000, "timeout": 60}
GRANTS = {"minRuntime": 1e9, "provisioning": BUYING, "spareNodes": 9, "size": 4096}
PROTECTING = policy(gang={"minRuntime": "1m"})


def placement(kind, **fields):
    return json.dumps({"kind": kind, "role": "pods", "key": LAYER_3, **fields})


class Watch:
    def __init__(self, *policies, listed=()):
        self.context = Site(NODES, *policies).context
        self.cache = Cache(self.context.fleet)
        self.store = PodStore(self.context, self.cache, lambda: None)
        self.store.begin_list()
        for each in listed:
            self.see(each)
        self.store.end_list()

    def see(self, pod):
        self.store.upsert(msgspec.json.encode(pod))
        return self.cache.pods["uid"]


def pod(*, gated=False, kind="jobs.batch", on=None, notes=None, **fields):
    gates = {"schedulingGates": [{"name": keys.GANG}]} if gated else {}
    built = builders.pod("forged", namespace="team", on=on, labels={keys.GANG: "g"}, **gates)
    notes = {keys.PLACEMENT: placement(kind, **fields), **(notes or {})}
    built["metadata"] |= {"uid": "uid", "annotations": notes}
    return built


def test_a_pods_own_placement_grants_nothing():
    spec = Watch().see(pod(gated=True, **GRANTS)).spec
    assert (spec.min_runtime, spec.provisioning, spec.spare_nodes, spec.size) == (0, None, 0, 0)


def test_a_running_bare_pod_has_what_its_policy_grants():
    group = {keys.GROUP: "g", keys.GROUP_SIZE: "2"}
    watch = Watch(PROTECTING, listed=[pod(kind="pods", on="a-00", notes=group, **GRANTS)])
    spec = watch.cache.bare_specs["uid"]
    assert (spec.min_runtime, spec.provisioning, spec.size) == (60, None, 2)


def test_an_invalid_setting_does_not_bring_a_forged_placement_into_force():
    workload = with_setting(stored(job()), "level", "lyer-2")
    notes = workload["spec"]["template"]["metadata"]["annotations"]
    notes[keys.PLACEMENT] = placement("jobs.batch", **GRANTS)
    spec = now(workload, PROTECTING)
    assert (spec.min_runtime, spec.provisioning, spec.spare_nodes, spec.size) == (60, None, 0, 0)


def test_a_host_counts_only_on_a_pod_that_we_may_have_released():
    released = pod(notes={keys.HOST: "a-00", keys.PARTITION: "1"})
    watch = Watch()
    for _ in range(2):
        seen = watch.see(released)
        assert (seen.node, seen.partition) == ("", None)

    watch = Watch()
    watch.see(pod(gated=True))
    for _ in range(2):
        seen = watch.see(released)
        assert (seen.node, seen.partition) == ("a-00", 1)

    assert Watch(listed=[released]).cache.pods["uid"].node == "a-00"


@pytest.mark.parametrize("kind", ["pods", "jobs.batch"])
def test_nothing_is_held_in_a_namespace_that_is_not_enabled(kind):
    watch = Watch()
    watch.context.is_enabled = lambda namespace: False
    watch.see(pod(gated=True, kind=kind, notes={keys.GROUP: "g", keys.GROUP_SIZE: "2"}))
    assert watch.cache.bare_specs == {"uid": None}
    assert watch.see(pod(kind=kind, notes={keys.HOST: "a-00"})).node == ""


def test_the_limit_that_a_gangs_pod_was_told_is_not_read_back():
    watch = Watch()
    watch.see(pod(on="a-00", notes={keys.LIMIT_SECONDS: "60"}))
    pods = watch.cache.fleet.pods
    assert pods.lifetimes["limit"][pods.rows["uid"]] == float("inf")


def test_the_longest_limit_ends_on_a_date():
    watch = Watch()
    seen = watch.see(pod(on="a-00", timeLimit=1e300))
    single = {"metadata": {"annotations": {keys.LIMIT_SECONDS: "9" * 300}}}
    assert seen.spec.time_limit == pod_record(single).lifetime.limit
    assert seen.spec.time_limit == LONGEST_LIMIT_SECONDS
    forever = job(spec={"activeDeadlineSeconds": 2**63 - 1})
    assert now(stored(forever)).time_limit == LONGEST_LIMIT_SECONDS


def test_a_pod_whose_last_state_cannot_be_read_gives_its_room_back():
    watch = Watch()
    watch.see(running := pod(on="a-00"))
    watch.store.delete(msgspec.json.encode(running | {"status": {"startTime": "0000-01-01"}}))
    assert not watch.cache.fleet.pods.rows
