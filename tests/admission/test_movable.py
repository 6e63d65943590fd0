"""Who says that work may be restarted elsewhere."""

import pytest

from tests.admission.pods import pod_of
from tests.admission.site import Site, with_setting
from tests.admission.stored import NODES, now, stored
from tests.builders import deployment, job, policy, stateful_set
from webhook.fit.gang_spec import read_gang_spec

ALL_WORK = policy(gang={"movable": True})


@pytest.mark.parametrize(
    ("settings", "default", "movable"),
    [
        ({}, False, False),
        ({}, True, True),
        ({"movable": "true"}, False, True),
        ({"movable": "false"}, True, False),
    ],
)
def test_a_workloads_annotation_wins_over_its_policy(settings, default, movable):
    site = policy(singlePods="queue", gang={"movable": default})
    gang, single = (now(stored(job(pods=n, settings=settings), site), site) for n in (2, 1))
    replica = pod_of(Site(NODES, site), deployment(pods=1, settings=settings))
    queued = read_gang_spec(replica["metadata"]["annotations"]["closeranks.dev/placement"])
    assert [spec.movable for spec in (gang, single, queued)] == [movable] * 3


def test_a_wrong_value_is_denied_and_never_read_as_consent():
    wrong = job(settings={"movable": "no"})
    [denial] = Site(NODES).admit(wrong).decision.denials
    assert "'no' is neither true nor false" in denial.message
    edited_in_an_outage = with_setting(stored(job(), ALL_WORK), "movable", "no")
    assert not now(edited_in_an_outage, ALL_WORK).movable


@pytest.mark.parametrize("build", [job, stateful_set])
def test_an_edit_takes_effect_and_rolls_nothing(build):
    site = Site(NODES)
    old = site.store(build(settings={"movable": "true"}))
    outcome = site.admit(with_setting(old, "movable", "false"), old)
    assert (outcome.template, bool(outcome.warned)) == (old["spec"]["template"], False)
    assert (now(old).movable, now(outcome.object).movable) == (True, False)


def test_the_policys_field_makes_no_gang_strict():
    assert now(stored(deployment(), ALL_WORK), ALL_WORK) is None
