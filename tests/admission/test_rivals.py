"""Which single pods are held for a waiting gang under `singlePods: pack`."""

import pytest

from tests.admission.pods import pod_of
from tests.admission.site import Site
from tests.builders import deployment, job, leaves, policy
from webhook.admission.gating import stored_spec

SMALL = job(pods=1, gpus=1)


def contended(*policies, kept=("a-00", "a-01")):
    site = Site(leaves({"a": 2, "b": 1}), *policies)
    site.context.has_rival = lambda shape, priority: priority <= 0
    site.context.kept_hosts = lambda: kept
    site.context.clock = lambda: 0
    return site


def is_held(made):
    return bool(made["spec"].get("schedulingGates"))


@pytest.mark.parametrize("kept", [(), ("a-00", "a-01")])
def test_a_pod_is_held_if_it_has_no_room_but_the_gangs(kept):
    site = contended(kept=kept).fill("b-00", *{"a-00", "a-01"}.difference(kept))
    made = pod_of(site, SMALL)
    assert is_held(made)
    assert stored_spec(made).behind_a_gang


def test_a_burst_passes_only_as_far_as_other_room_holds_it():
    site = contended()
    assert [is_held(pod_of(site, SMALL)) for _ in range(5)] == [False] * 4 + [True]
    site.context.clock = lambda: 2
    assert not is_held(pod_of(site, SMALL))


@pytest.mark.parametrize(
    ("workload", "state"),
    [
        (deployment(pods=1, gpus=1), {}),
        (job(pods=1, gpus=1, priority=1), {}),
        (SMALL, {"has_leader": False}),
    ],
)
def test_these_never_wait_for_closeranks(workload, state):
    assert not is_held(pod_of(contended().fill("b-00"), workload, **state))


def test_ignore_holds_no_pod():
    assert not is_held(pod_of(contended(policy(singlePods="ignore")).fill("b-00"), SMALL))
