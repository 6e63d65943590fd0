"""A gang keeps its gate where its template can't tell, and needs no gate to run."""

import pytest

from tests.admission.pods import created, pod_from, pod_of, watched
from tests.admission.site import REQUIRED, Site, edited, together
from tests.admission.stored import now, stored
from tests.builders import GPU, LAYER_3, job, leaves, node, policy
from tests.devices import claiming
from tests.workloads.samples import grouped_pod

NODES = leaves({"a": 4})
TAINT = {"key": "dedicated", "effect": "NoSchedule"}
LEVEL = {"level": "bottom"}


def is_gated(made):
    return "schedulingGates" in made["spec"]


def is_tied(made):
    return REQUIRED in made["spec"]["affinity"]["podAffinity"]


def without_gpus(nodes):
    return [edited(each, ("status", "allocatable", GPU), "0") for each in nodes]


@pytest.mark.parametrize(
    ("workload", "policies", "expected"),
    [
        (job(), [], True),
        (grouped_pod(), [], True),
        (job(), [policy(singlePods="queue", gang={"timeLimit": "1h"})], True),
        (job(settings=LEVEL), [], False),
        (job(settings={"partition-size": "2"}), [], False),
        (job(labels={"app": "train"}, affinity=together(LAYER_3)), [], False),
        (job(), [policy(colocate={})], False),
    ],
)
def test_whether_only_the_packaged_default_chose_the_level(workload, policies, expected):
    assert now(stored(workload, *policies), *policies).level_is_default is expected


@pytest.mark.parametrize(("settings", "expected"), [(None, []), (LEVEL, [LAYER_3])])
def test_a_gang_that_cannot_be_counted_is_tied_only_if_it_asked(settings, expected):
    outcome = Site(NODES).admit(job(settings=settings, **claiming("gpus")))
    assert (outcome.required, outcome.gang_spec, outcome.warned) == (
        expected,
        None,
        ["not-counted"],
    )


@pytest.mark.parametrize("settings", [None, LEVEL])
@pytest.mark.parametrize("is_seen", [True, False])
def test_a_pod_that_gets_no_gate_is_tied_only_if_its_workload_asked(settings, is_seen):
    site, workload = Site(NODES), job(settings=settings)
    sent = pod_from(watched(site, workload) if is_seen else site.store(workload))
    leaderless = created(site, sent, has_leader=False)
    site.fleet.stale = True
    for made in (leaderless, created(site, sent)):
        assert (is_gated(made), is_tied(made)) == (False, bool(settings))


def test_so_is_the_pod_of_a_template_that_a_release_stored_with_a_term_and_no_gate():
    earlier, site = Site(NODES, policy(colocate={})), Site(NODES)
    sent = pod_from(watched(earlier, job(**claiming("gpus"))))
    site.context.workloads = earlier.context.workloads
    assert is_tied(sent)
    assert not is_tied(created(site, sent))


@pytest.mark.parametrize(
    "nodes",
    [
        leaves({"a": 4}, taints=[TAINT]),
        [*leaves({"a": 4}, taints=[TAINT]), *leaves({"b": 1})],
        without_gpus(NODES),
        [*NODES[:2], *without_gpus(NODES[2:])],
    ],
    ids=["tainted", "most tainted", "no GPUs", "some without GPUs"],
)
def test_pods_are_gated_if_a_toleration_or_a_device_plugin_would_let_them_fit(nodes):
    site = Site(nodes)
    outcome = site.admit(job())
    assert (outcome.required, outcome.warned) == ([], ["weakened-affinity"])
    assert "still start as a gang" in outcome.text
    assert is_gated(pod_of(site, job()))


@pytest.mark.parametrize(
    "nodes",
    [
        leaves({"a": 3}, taints=[TAINT]),
        [*leaves({"a": 2}), *without_gpus(leaves({"b": 1}))],
        leaves({"cpu": 9}, gpus=0),
        [node(f"n{n}", taints=[TAINT]) for n in range(4)],
    ],
    ids=["too few", "too few with all GPUs", "none has GPUs", "no topology"],
)
def test_they_are_left_to_an_autoscaler_if_nothing_would(nodes):
    assert not is_gated(pod_of(Site(nodes), job()))


@pytest.mark.parametrize("build", [lambda: job(pods=9), lambda: grouped_pod(pods=9)])
def test_under_queue_the_pods_of_a_gang_that_is_too_large_take_turns(build):
    site, workload = Site(NODES, policy(singlePods="queue")), build()
    sent = site.store(workload) if workload["kind"] == "Pod" else pod_from(watched(site, workload))
    first, second = created(site, sent), created(site, sent)
    assert is_gated(first)
    assert first["metadata"]["labels"] != second["metadata"]["labels"]


def test_a_bare_pod_is_not_denied_for_room_once_its_fellows_are_in():
    site = Site(NODES, policy(domain={"whenFull": "deny"})).fill("a-00")
    assert site.admit(grouped_pod()).denied == ["no-room"]
    site.context.has_pods = {("team", "pod-train")}.__contains__
    assert not site.admit(grouped_pod(member=1)).denied
