"""The pod webhook."""

import pytest

from tests.admission.site import GANG, PREFERRED, REQUIRED, Site, edited, together, with_setting
from tests.builders import (
    LAYER_2,
    LAYER_3,
    LAYER_4,
    ZONE,
    deployment,
    job,
    leaves,
    pod,
    policy,
    stateful_set,
)
from tests.workloads.samples import SAMPLES, grouped_pod
from webhook.admission.gating import gate
from webhook.admission.request import Request


@pytest.fixture
def site():
    return Site(leaves({"a": 4}))


def pod_of(site, workload):
    return {"apiVersion": "v1", "kind": "Pod", **site.admit(workload).template}


def gated(site, sent, operation="CREATE"):
    return gate(Request(sent, "team", operation), site.context)


@pytest.mark.parametrize("kind", sorted(SAMPLES.keys() - {"VolcanoJob"}))
def test_a_gangs_pod_is_gated_once(site, kind):
    once = gated(site, pod_of(site, SAMPLES[kind]())).object
    assert once["spec"]["schedulingGates"] == [{"name": GANG}]
    assert gated(site, once).object is once


def test_other_gates_stay(site):
    sent = pod_of(site, job(schedulingGates=[{"name": "quota"}]))
    assert gated(site, sent).object["spec"]["schedulingGates"] == [
        {"name": "quota"},
        {"name": GANG},
    ]


def test_these_pods_are_not_gated(site):
    member = pod_of(site, job())
    for sent in (
        pod("plain"),
        pod_of(site, job(pods=99)),
        pod_of(site, job(schedulerName="volcano")),
        edited(member, "spec.nodeName", "a-00"),
        with_setting(member, "placement", "{"),
    ):
        assert gated(site, sent).object is sent
    assert gated(site, member, "UPDATE").object is member


def test_with_a_stale_index_a_pod_goes_free_with_a_warning(site):
    member = pod_of(site, job())
    site.fleet.stale = True
    decision = gated(site, member)
    assert decision.object["spec"] == member["spec"]
    assert [found.rule for found in decision.warnings] == ["not-counted"]


@pytest.mark.parametrize("state", ["gated", "stale", "no spec"])
def test_a_new_pod_cannot_bring_a_promised_host(site, state):
    sent = with_setting(with_setting(pod_of(site, job()), "host", "a-00"), "partition", "0")
    site.fleet.stale = state == "stale"
    sent = with_setting(sent, "placement", "") if state == "no spec" else sent
    notes = gated(site, sent).object["metadata"]["annotations"]
    assert notes.keys().isdisjoint({"closeranks.dev/host", "closeranks.dev/partition"})


def test_the_bare_pods_of_a_group_agree_on_gang_size_and_domain():
    site = Site(leaves({"a": 4, "b": 4}), remembers=True)
    members = [site.admit(grouped_pod(member=index)) for index in range(4)]
    seen = {
        (m.template["metadata"]["labels"][GANG], m.gang_spec["size"], m.note("domain"))
        for m in members
    }
    assert seen == {("pod-train", 4, "a")}


def pod_affinity(sent):
    """The keys of its required terms, and of its preferred ones."""
    terms = sent["spec"]["affinity"]["podAffinity"]
    return (
        [term["topologyKey"] for term in terms.get(REQUIRED, [])],
        [term["podAffinityTerm"]["topologyKey"] for term in terms.get(PREFERRED, [])],
    )


@pytest.mark.parametrize("kind", sorted(SAMPLES.keys() - {"VolcanoJob"}))
def test_the_gate_replaces_our_required_term(site, kind):
    sent = pod_of(site, SAMPLES[kind]())
    assert pod_affinity(sent) == ([LAYER_3], [])
    assert pod_affinity(gated(site, sent).object) == ([], [LAYER_3])


def test_a_gang_that_may_widen_prefers_both_levels():
    site = Site(leaves({"a": 4}), policy(colocate={"widenTo": "layer-2"}))
    assert pod_affinity(gated(site, pod_of(site, job())).object) == ([], [LAYER_3, LAYER_2])


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        (together(LAYER_3), ([LAYER_3], [])),
        (together(LAYER_4), ([LAYER_3], [])),
        (together(ZONE), ([ZONE], [LAYER_3])),
    ],
)
def test_a_users_own_term_stays_required(site, own, expected):
    once = gated(site, pod_of(site, stateful_set(affinity=own))).object
    assert once["spec"]["schedulingGates"] == [{"name": GANG}]
    assert pod_affinity(once) == expected


def test_both_webhooks_may_be_called_again_on_a_bare_pod(site):
    once = gated(site, site.store(grouped_pod())).object
    assert not site.admit(once).changed
    assert gated(site, once).object is once
    opted_out = with_setting(grouped_pod(), "skip", "true")
    assert site.admit(with_setting(once, "skip", "true")).object == opted_out


def test_with_no_leader_only_independent_pods_lose_the_required_term(site):
    def ungated(workload):
        request = Request(pod_of(site, workload), "team")
        sent = gate(request, site.context, has_leader=False).object
        assert "schedulingGates" not in sent["spec"]
        return pod_affinity(sent)

    assert ungated(job()) == ([LAYER_3], [])
    assert ungated(deployment()) == ([], [LAYER_3])


@pytest.mark.parametrize("nodes", [leaves({"a": 4}), []], ids=["behind", "not yet filled"])
def test_pods_are_gated_though_the_index_was_stale_for_their_workload(site, nodes):
    earlier = Site(nodes)
    earlier.fleet.stale = True
    sent = pod_of(earlier, stateful_set())
    assert gated(site, sent).object["spec"]["schedulingGates"] == [{"name": GANG}]
