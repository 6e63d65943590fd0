"""What a gang is told when it doesn't fit."""

from random import Random

import pytest

from tests.builders import INSTANCE_TYPE, LAYER_3, leaves, node
from tests.capacity import chance
from tests.capacity.fleets import busy, domains, fleet_of, gang, shape
from webhook.capacity.snapshot import add_object
from webhook.fit.diagnosis import shortfall
from webhook.fit.gang_spec import ANYWHERE
from webhook.fit.request import PodSet
from webhook.fit.search import find
from webhook.fit.snapshot import IdleSnapshot, Snapshot
from webhook.workloads.shape import shape_of


def why(fleet, demand, snapshot=Snapshot):
    assert find(snapshot(fleet), demand) is None
    return shortfall(snapshot(fleet), demand)


def test_it_gives_the_need_the_best_on_offer_and_the_nodes_out_of_service():
    nodes = leaves({"a": 17, "b": 9})
    for cordoned in nodes[:2]:
        cordoned["spec"]["unschedulable"] = True
    fleet = fleet_of(nodes, busy("a-02", "a-03", "a-04"))
    expected = (
        "needs 16 x p5.48xlarge in one layer-3 domain; "
        "the emptiest has 12 free; 2 nodes are cordoned"
    )
    assert why(fleet, gang(16)) == expected
    add_object(fleet, leaves({"a": 3}, ready=False)[2])
    assert why(fleet, gang(16)) == f"{expected}; 1 node is not ready"


def test_it_hears_of_a_domain_that_could_hold_the_gang():
    fleet = fleet_of(leaves({"a": 4, "b": 3}), busy("a-00", "a-01", "a-02"))
    assert why(fleet, gang(4)).endswith("the emptiest that is large enough has 1 free")


def test_it_never_names_an_instance_type_whose_domains_are_all_too_small():
    older = leaves({"b": 3}, instance_type="p4d.24xlarge")
    fleet = fleet_of(leaves({"a": 4}), older, busy("a-00", "a-01", "a-02"))
    assert why(fleet, gang(4)) == (
        "needs 4 x p5.48xlarge in one layer-3 domain; the emptiest that is large enough has 1 free"
    )


def test_where_no_domain_is_large_enough_the_best_is_still_the_freest():
    fleet = fleet_of(leaves({"a": 4, "b": 3}), busy("a-00", "a-01", "a-02"))
    assert why(fleet, gang(5)).endswith("the emptiest has 3 free")


def test_a_gang_too_large_for_an_empty_fleet_hears_of_the_largest_domain():
    fleet = fleet_of(leaves({"a": 4, "b": 3}, cordoned=True))
    expected = "needs 5 x p5.48xlarge in one layer-3 domain; the largest has 4"
    assert why(fleet, gang(5), IdleSnapshot) == expected


@pytest.mark.parametrize(
    ("demand", "expected"),
    [
        (
            gang(8, broadest="layer-2"),
            "needs 8 x p5.48xlarge in one layer-2 domain; the emptiest has 6 free",
        ),
        (gang(8, broadest=ANYWHERE), "needs 8 x p5.48xlarge; the fleet has 6 free"),
        (
            gang(PodSet(shape(gpus=4), 7)),
            "needs room for 7 pods in one layer-3 domain; the emptiest has room for 6",
        ),
        (
            gang(6, partition=2, level="layer-2"),
            "needs 6 x p5.48xlarge in one layer-2 domain; the emptiest has 6 free, "
            "but not with each partition of 2 in one bottom domain",
        ),
        (
            gang(4, PodSet(shape(gpus=1), 1)),
            "needs room for 5 pods in one layer-3 domain; "
            "the emptiest has room for 3 of the 4 that take 8 accelerators each",
        ),
        (
            gang(3, PodSet(shape(gpus=1), 1)),
            "needs room for 4 pods in one layer-3 domain; "
            "the emptiest has room for each role alone, but not for all of them together",
        ),
        (
            gang(2, PodSet(shape(gpus=4), 3)),
            "needs room for 5 pods in one layer-3 domain; "
            "the emptiest has room for each role alone, but not for all of them together",
        ),
        (
            gang(2, PodSet(shape(gpus=4), 4), partition=2),
            "needs room for 6 pods in one layer-3 domain; "
            "the emptiest has room for each role alone, but not for all of them together",
        ),
        (
            gang(PodSet(shape(gpus=9), 1)),
            "needs room for 1 pod, but no node that it may run on has enough nvidia.com/gpu",
        ),
    ],
)
def test_each_kind_of_gang_is_told_in_its_own_terms(demand, expected):
    assert why(fleet_of(leaves({"a": 3, "b": 3})), demand) == expected


def test_a_role_of_one_pod_is_spoken_of_in_the_singular():
    fleet = fleet_of(leaves({"a": 3}), busy("a-00", "a-01", "a-02"))
    expected = "the emptiest has no room for the pod that takes 8 accelerators"
    assert why(fleet, gang(1, PodSet(shape(gpus=4), 2))).endswith(expected)


def test_one_pod_is_told_what_no_node_has_free():
    fleet = fleet_of(leaves({"a": 2}), busy("a-00", "a-01"))
    assert why(fleet, gang(PodSet(shape(gpus=1), 1), broadest=ANYWHERE)) == (
        "needs room for 1 pod, but no node that it may run on has enough free nvidia.com/gpu"
    )


def test_a_gang_that_is_tied_to_a_domain_hears_of_that_one():
    fleet = fleet_of(leaves({"a": 2, "b": 9}), busy("a-00"))
    home = next(domain for domain in domains(fleet.layout()) if domain.value == "a")
    expected = "needs 2 x p5.48xlarge in layer-3 domain a; it has 1 free"
    assert shortfall(Snapshot(fleet), gang(2), home) == expected


@pytest.mark.parametrize(
    ("demand", "cause"),
    [
        (
            gang(PodSet(shape(nodeSelector={"disk": "ssd"}), 2)),
            "no node matches their selectors, affinity, volumes and tolerations",
        ),
        (gang(PodSet(shape(gpus=9), 2)), "no node that they may run on has enough nvidia.com/gpu"),
        (gang(2, level="layer-4"), "no node that they may run on has the level layer-4"),
    ],
)
def test_where_no_node_will_do_it_says_why(demand, cause):
    assert why(fleet_of(leaves({"a": 3})), demand) == f"needs room for 2 pods, but {cause}"


def test_nodes_with_no_network_labels_are_said_to_have_none():
    expected = (
        "needs room for 2 pods, but no node that they may run on has a network topology label"
    )
    assert why(fleet_of([node("x"), node("y")]), gang(2)) == expected


def test_roles_that_can_never_meet_are_told_so():
    fleet = fleet_of(leaves({"a": 1}), [node("x", {LAYER_3: "b"}, instance_type="g6.xlarge")])
    roles = [
        PodSet(shape(nodeSelector={INSTANCE_TYPE: t}), 1) for t in ("p5.48xlarge", "g6.xlarge")
    ]
    expected = "needs room for 2 pods, but its roles run on nodes with different network levels"
    assert why(fleet, gang(*roles)) == expected


@pytest.mark.parametrize("seed", range(20))
def test_every_miss_has_a_reason_that_names_no_other_tenant(seed):
    rng = Random(seed)
    nodes, pods = chance.cluster(rng, rng.choice((1, 5, 30)))
    fleet = fleet_of(nodes, pods)
    misses = 0
    for _ in range(20):
        parts = [
            PodSet(shape_of({"spec": chance.spec(rng)}), rng.randint(1, 9))
            for _ in range(rng.randint(1, 2))
        ]
        level = rng.choice(("bottom", "layer-2", "layer-4", "hostname"))
        broadest = rng.choice((level, ANYWHERE))
        demand = gang(*parts, level=level, broadest=broadest, partition=rng.choice((0, 2)))
        for snapshot in (Snapshot(fleet), IdleSnapshot(fleet)):
            if find(snapshot, demand) is None:
                misses += 1
                reason = shortfall(snapshot, demand)
                assert reason.startswith("needs ")
                assert not any(pod["metadata"]["name"] in reason for pod in pods)
    assert misses
