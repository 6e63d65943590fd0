"""Trying a policy before it is enforced, and what enforcing does to what exists."""

import pytest

from tests.admission.site import Site, edited
from tests.builders import deployment, job, leaves, policy

CAP = {"name": "cap", "require": "workload.accelerators <= 32", "message": "At most 32."}


def test_the_audit_log_says_what_enforcing_would_do():
    site = Site(leaves({"a": 5}), policy(mode="audit", rules=[CAP])).fill("a-00")

    fits, waits = site.admit(job(pods=4)), site.admit(job(pods=5))

    assert not (fits.changed or waits.changed or waits.denied or waits.warned)
    assert fits.decision.audit.keys() == {"would-be-gang"}
    assert waits.decision.audit["would-be-gang"].startswith("It would be a gang of 5 pods")
    assert waits.decision.audit["would-wait"].endswith("the emptiest has 4 free.")
    assert waits.decision.audit["would-be-denied"] == "It would be denied by site/cap."


def test_independent_pods_and_excepted_workloads_would_pass():
    excepted = policy(
        "old", "PolicyException", rule="site/cap", reason="Old.", expires="2031-01-01"
    )
    site = Site(leaves({"a": 5}), policy(mode="audit", rules=[CAP]), excepted).fill("a-00")

    assert site.admit(deployment(pods=5)).decision.audit.keys() == {"findings"}


@pytest.mark.parametrize(
    ("mode", "denied", "warned"),
    [("audit", [], []), ("warn", [], ["site/cap"]), (None, ["site/cap"], [])],
)
def test_one_rule_can_be_tried_while_its_policy_goes_on_placing(mode, denied, warned):
    outcome = Site(leaves({"a": 5}), policy(rules=[CAP | {"mode": mode}])).admit(job(pods=5))

    assert (outcome.denied, outcome.warned) == (denied, warned)
    assert outcome.changed == (not denied)


@pytest.mark.parametrize(
    ("path", "value", "is_denied"),
    [
        ("metadata.labels", {"owner": "vision"}, False),
        ("spec.replicas", 5, False),
        ("spec.template.spec.containers.0.image", "trainer:2", False),
        ("spec.replicas", 50, True),
        ("spec.template.spec.containers.0.resources", {"limits": {"nvidia.com/gpu": "8"}}, True),
    ],
)
def test_a_workload_that_breaks_a_rule_may_change_and_shrink_but_not_grow(path, value, is_denied):
    stored = Site(leaves({"a": 6})).store(deployment(pods=6, gpus=7))
    site = Site(leaves({"a": 6}), policy(rules=[CAP]))

    for outcome in (
        ask(edited(stored, path, value), stored) for ask in (site.admit, site.validate)
    ):
        assert outcome.denied == ["site/cap"] * is_denied
        assert ("may not grow" in outcome.text) == is_denied
