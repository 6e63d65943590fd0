"""Pods that nobody asked to keep together prefer one domain, and never wait for it."""

import pytest

from tests.admission.site import Site
from tests.builders import LAYER_3, deployment, job, leaves, policy

NODES = leaves({"a": 4})


def rules(outcome):
    return [found.rule for found in outcome.decision.findings]


@pytest.mark.parametrize("workload", [deployment(), job(gpus=1)])
def test_they_are_not_told_to_wait(workload):
    outcome = Site(NODES).fill("a-00", "a-01", "a-02", "a-03").admit(workload)
    assert rules(outcome) == ["placed", "independent"]
    assert (outcome.required, outcome.gang_spec["independent"]) == ([LAYER_3], True)


def test_a_level_makes_them_wait():
    outcome = Site(NODES).fill("a-00").admit(deployment(settings={"level": "bottom"}))
    assert rules(outcome) == ["no-room", "placed"]
    assert "independent" not in outcome.gang_spec


def test_a_policy_may_still_ask_to_deny_them():
    site = Site(NODES, policy(domain={"whenFull": "deny"})).fill("a-00")
    assert rules(site.admit(deployment())) == site.admit(deployment()).denied == ["no-room"]


def test_those_that_no_gate_would_free_get_only_a_preference():
    outcome = Site(NODES).admit(deployment(resourceClaims=[{"name": "gpu"}]))
    assert (outcome.required, outcome.preferred, outcome.gang_spec) == ([], [LAYER_3], None)
