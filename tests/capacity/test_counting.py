"""What takes room on a node, one rule at a time."""

import pytest

from tests.builders import GPU, LAYER_2, LAYER_3, leaves, node, pod, template
from tests.capacity.fleets import busy, domains, fleet_of, members, shape
from webhook.capacity.records import RESIDENT
from webhook.capacity.snapshot import add_object
from webhook.workloads.selectors import matches
from webhook.workloads.shape import shape_of


def room(fleet, wanted=None):
    return int(fleet.room(wanted or shape(gpus=1)).fits.sum())


def gpus(count, **fields):
    return {"name": "c", "resources": {"limits": {GPU: str(count)}}, **fields}


@pytest.mark.parametrize(
    ("phase", "left"), [("Pending", 0), ("Running", 0), ("Succeeded", 8), ("Failed", 8)]
)
def test_a_terminating_pod_holds_its_room_until_it_has_finished(phase, left):
    ending = pod("old", on="n") | {"status": {"phase": phase}}
    ending["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    assert room(fleet_of([node("n"), ending])) == left


@pytest.mark.parametrize(
    ("spec", "taken"),
    [
        ({"containers": [gpus(1), gpus(2)]}, 3),
        ({"containers": [gpus(1)], "initContainers": [gpus(4), gpus(2)]}, 4),
        ({"containers": [gpus(1)], "initContainers": [gpus(2, restartPolicy="Always")]}, 3),
        ({"containers": [], "initContainers": [gpus(2, restartPolicy="Always"), gpus(4)]}, 6),
        ({"containers": [], "initContainers": [gpus(4), gpus(2, restartPolicy="Always")]}, 4),
        ({"containers": [gpus(1)], "overhead": {GPU: "1"}}, 2),
    ],
)
def test_a_pod_takes_the_most_that_it_ever_needs_at_once(spec, taken):
    assert room(fleet_of([node("n"), pod("p", on="n", **spec)])) == 8 - taken


@pytest.mark.parametrize(
    ("wanted", "given", "reason", "taken"),
    [("2", "6", "", 6), ("6", "2", "Deferred", 6), ("6", "2", "Infeasible", 2)],
)
def test_a_resized_pod_takes_the_larger_size_unless_that_is_infeasible(
    wanted, given, reason, taken
):
    resized = pod(
        "p", on="n", containers=[{"name": "c", "resources": {"requests": {"cpu": wanted}}}]
    )
    resized["status"] = {
        "conditions": [{"type": "PodResizePending", "reason": reason}],
        "containerStatuses": [{"name": "c", "resources": {"requests": {"cpu": given}}}],
    }
    assert fleet_of([node("n"), resized]).table.free["cpu"].sum() == (192 - taken) * 1000


def test_pod_level_requests_replace_those_of_the_containers():
    shared = pod("p", on="n", gpus=0, resources={"requests": {"cpu": "10"}})
    assert fleet_of([node("n"), shared]).table.free["cpu"].sum() == 182_000


def test_a_pod_counts_when_seen_before_its_node_and_when_the_node_comes_back():
    fleet = fleet_of(busy("n", gpus=3))
    assert room(fleet) == 0
    for _ in range(2):
        add_object(fleet, node("n"))
        assert room(fleet) == 5
        fleet.table.remove("n")
        assert room(fleet) == 0


@pytest.mark.parametrize("state", ["unschedulable", "not-ready", "unreachable"])
def test_a_node_out_of_service_has_no_room_now_but_counts_as_coming_back(state):
    taint = {"key": f"node.kubernetes.io/{state}", "effect": "NoSchedule"}
    counts = fleet_of([node("n", taints=[taint])]).room(shape())
    assert (counts.fits.sum(), counts.could.sum()) == (0, 1)


def test_a_new_taint_takes_effect_on_a_count_that_is_cached():
    fleet = fleet_of([node("n")])
    assert room(fleet) == 8
    add_object(fleet, node("n", taints=[{"key": "repair", "effect": "NoSchedule"}]))
    assert room(fleet) == 0


def test_taints_keep_their_meaning_when_old_ones_are_forgotten():
    def tainted(name, value):
        return node(name, taints=[{"key": "since", "value": value, "effect": "NoSchedule"}])

    fleet = fleet_of([tainted("other", "first"), tainted("n", "kept")])
    for second in range(200):
        add_object(fleet, tainted("other", str(second)))
    assert room(fleet, shape(tolerations=[{"key": "since", "value": "kept"}])) == 1


def test_a_template_tolerates_the_taint_of_a_resource_that_it_asks_for():
    fleet = fleet_of([node("n", taints=[{"key": GPU, "effect": "NoSchedule"}])])
    assert room(fleet, shape_of(template())) == 1
    assert room(fleet, shape_of(template(), is_template=False)) == 0


def test_a_daemon_set_never_makes_room():
    agent = pod("agent", on="n", gpus=1)
    agent["metadata"]["ownerReferences"] = [{"kind": "DaemonSet", "controller": True}]
    fleet = fleet_of([node("n"), agent, pod("p", on="n", gpus=2)])
    assert [fleet.pod_names[fleet.pods.uids[row]] for row in fleet.pods.below(RESIDENT)] == ["p"]


def test_a_domain_is_its_whole_path_where_ids_repeat():
    nodes = [node(f"{spine}-{i}", {LAYER_2: spine, LAYER_3: "1"}) for spine in "xy" for i in "01"]
    fleet = fleet_of(nodes)
    labels = fleet.node_labels()
    bottom = [domain for domain in domains(fleet.layout()) if domain.depth == 2]
    assert [members(domain) for domain in bottom] == [["x-0", "x-1"], ["y-0", "y-1"]]
    for domain in bottom:
        assert [n for n in labels if matches(domain.requirements(), labels[n])] == members(domain)


def test_a_domain_with_an_id_of_its_own_is_selected_by_that_alone():
    *_, last = domains(fleet_of(leaves({"a": 1, "b": 1})).layout())
    assert last.requirements() == [(LAYER_3, "In", ("b",))]


@pytest.mark.parametrize(
    ("operator", "value", "tolerated"),
    [("Gt", "950", True), ("Gt", "900", False), ("Lt", "900", False), ("Lt", "-5", True)]
    + [("Gt", value, False) for value in ("", "high", "0950")],
)
def test_a_toleration_may_compare_numbers(operator, value, tolerated):
    fleet = fleet_of([node("n", taints=[{"key": "sla", "value": value, "effect": "NoSchedule"}])])
    wanted = shape(tolerations=[{"key": "sla", "operator": operator, "value": "900"}])
    assert room(fleet, wanted) == tolerated


@pytest.mark.parametrize(
    ("held", "wanted", "left"),
    [
        ("10.0.0.1", "10.0.0.2", 1),
        ("10.0.0.1", "10.0.0.1", 0),
        ("", "::1", 0),
        ("::1", "0.0.0.0", 0),
    ],
)
def test_a_host_port_is_taken_only_on_its_own_address(held, wanted, left):
    def listening(address):
        return [gpus(1, ports=[{"containerPort": 80, "hostPort": 80, "hostIP": address}])]

    fleet = fleet_of([node("n"), pod("p", on="n", containers=listening(held))])
    assert room(fleet, shape(containers=listening(wanted))) == left


def test_a_cordon_may_be_tolerated_but_not_a_node_that_is_unready_or_being_removed():
    removed = [{"key": "karpenter.sh/disrupted", "effect": "NoSchedule"}]
    nodes = [node("a", cordoned=True), node("b", ready=False), node("c", taints=removed)]
    fleet, tolerant = fleet_of(nodes), shape(tolerations=[{"operator": "Exists"}])

    assert (room(fleet, shape()), room(fleet, tolerant)) == (0, 1)
    add_object(fleet, node("a", cordoned=True, ready=False))
    assert room(fleet, tolerant) == 0
