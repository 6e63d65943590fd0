"""Which domain a gang gets."""

from random import Random

import pytest

from tests.builders import INSTANCE_TYPE, LAYER_2, LAYER_3, ZONE, leaves, node, pod
from tests.capacity import chance
from tests.capacity.fleets import busy, domains, fleet_of, gang, identity, members, shape
from tests.capacity.twin import Twin
from webhook.capacity.snapshot import add_object
from webhook.fit.gang_spec import ANYWHERE
from webhook.fit.request import PodSet
from webhook.fit.search import common_domain, find, fitting, selecting
from webhook.fit.snapshot import IdleSnapshot, Snapshot
from webhook.workloads.selectors import matches
from webhook.workloads.shape import shape_of

SEEDS = range(25)


def pick(fleet, demand, snapshot=Snapshot):
    domain = find(snapshot(fleet), demand)
    return domain and domain.value


def naive_ranking(twin, spec, pods, *, may_widen, most_free):
    """Narrowest first, then tightest or freest, then smallest, then by name."""
    free, total = twin.room(spec), twin.room(spec, empty=True)
    ranked = []
    for domain, room in free.items():
        instance_type, keys, path = domain
        height = len(keys) - len(path)
        if room >= pods and (may_widen or (keys and not height)):
            tightness = -room if most_free else room
            rank = (height if path else 99, tightness, total[domain], keys, instance_type, path)
            ranked.append((rank, domain))
    return [domain for _, domain in sorted(ranked)]


@pytest.mark.parametrize("seed", SEEDS)
def test_domains_come_in_the_order_of_a_naive_ranking(seed):
    rng = Random(seed)
    nodes, pods = chance.cluster(rng, 40)
    fleet, twin = fleet_of(nodes, pods), Twin(nodes, pods)
    for _ in range(6):
        spec, size = chance.spec(rng), rng.choice((1, 2, 3, 5, 12))
        may_widen, most_free = rng.random() < 0.5, rng.random() < 0.3
        demand = gang(
            PodSet(shape_of({"spec": spec}), size),
            broadest=ANYWHERE if may_widen else "bottom",
            strategy="most-free" if most_free else "best-fit",
        )
        expected = naive_ranking(twin, spec, size, may_widen=may_widen, most_free=most_free)
        assert list(map(identity, fitting(Snapshot(fleet), demand))) == expected


@pytest.mark.parametrize("seed", SEEDS)
def test_the_order_of_events_and_nodes_that_have_gone_change_no_pick(seed):
    rng = Random(seed)
    nodes, pods = chance.cluster(rng, 30)
    other = fleet_of(chance.cluster(rng, 40)[0])
    for obj in rng.sample(nodes + pods, 60):
        add_object(other, obj)
    for gone in range(30, 40):
        other.table.remove(f"n{gone}")
    demand = gang(PodSet(shape(gpus=2), 2), broadest=ANYWHERE)
    first, second = (
        [(identity(domain), members(domain)) for domain in fitting(Snapshot(fleet), demand)]
        for fleet in (fleet_of(nodes, pods), other)
    )
    assert first == second != []


@pytest.mark.parametrize("seed", SEEDS)
def test_what_selects_a_domain_selects_its_nodes_and_none_from_elsewhere(seed):
    nodes, _ = chance.cluster(Random(seed), 12)
    fleet = fleet_of(nodes)
    labels, demand = fleet.node_labels(), gang(PodSet(shape(gpus=1), 1), broadest=ANYWHERE)
    could = fleet.room(shape(gpus=1)).could
    eligible = {name for name in labels if could[fleet.table.slots[name]]}
    for domain in fitting(IdleSnapshot(fleet), demand):
        selector = selecting(fleet, demand, domain)
        selected = {name for name in eligible if matches(selector, labels[name])}
        assert selected >= eligible & set(members(domain))
        instance_type, keys, path = identity(domain)
        for name in selected:
            assert labels[name][INSTANCE_TYPE] == instance_type
            assert tuple(map(labels[name].get, keys[: domain.depth])) == path


@pytest.mark.parametrize(("pods", "leaf"), [(2, "two"), (3, "four"), (4, "four"), (10, None)])
def test_a_gang_takes_the_tightest_domain_that_holds_it(pods, leaf):
    assert pick(fleet_of(leaves({"two": 2, "four": 4, "nine": 9})), gang(pods)) == leaf


def test_of_two_equally_tight_domains_the_large_one_is_spared():
    fleet = fleet_of(leaves({"large": 4, "small": 2}), busy("large-00", "large-01"))
    assert pick(fleet, gang(2)) == "small"


def test_small_gangs_leave_the_large_domain_whole():
    fleet = fleet_of(leaves({"a": 16, "b": 6, "c": 4}))
    for _ in range(5):
        domain = find(Snapshot(fleet), gang(2))
        for name in [n for n in members(domain) if fleet.room(shape()).fits[fleet.table.slots[n]]][
            :2
        ]:
            add_object(fleet, pod(name, on=name))
    assert pick(fleet, gang(16)) == "a"


def test_leaves_that_share_an_id_do_not_pool_their_room():
    fleet = fleet_of(node(f"{s}{i}", {LAYER_2: s, LAYER_3: "1"}) for s in "xy" for i in "01")
    assert pick(fleet, gang(3)) is None


@pytest.mark.parametrize(
    ("pods", "broadest", "expected"),
    [(3, "layer-2", "a"), (4, "layer-2", "x"), (6, "layer-2", None), (6, "layer-1", "core")],
)
def test_a_gang_widens_no_further_than_it_must_or_may(pods, broadest, expected):
    fleet = fleet_of(leaves({"a": 3, "b": 2}, spine="x"), leaves({"c": 2}, spine="y"))
    assert pick(fleet, gang(pods, broadest=broadest)) == expected


def test_a_gang_that_asks_for_a_zone_still_gathers_in_a_leaf():
    fleet = fleet_of(leaves({"a": 2, "b": 3}))
    assert pick(fleet, gang(3, level="zone")) == "b"


def test_a_gang_stays_on_one_instance_type_unless_its_roles_differ():
    others = [node(f"p4-{i}", {LAYER_3: "a"}, instance_type="p4d.24xlarge") for i in "01"]
    fleet = fleet_of([node(f"p5-{i}", {LAYER_3: "a"}) for i in "01"], others)
    assert pick(fleet, gang(3)) is None
    roles = [
        PodSet(shape(nodeSelector={INSTANCE_TYPE: name}), 2)
        for name in ("p5.48xlarge", "p4d.24xlarge")
    ]
    assert pick(fleet, gang(*roles)) == "a"


def test_roles_that_fit_one_at_a_time_but_not_together_move_on():
    fleet = fleet_of(leaves({"a": 2, "b": 3}))
    assert pick(fleet, gang(2, PodSet(shape(gpus=4), 2))) == "b"


def test_a_gang_keeps_away_from_its_siblings():
    fleet = fleet_of(leaves({"a": 2, "b": 2}), leaves({"c": 9}, zone="zone-b"))
    assert pick(fleet, gang(2, spread_level=ZONE, siblings=("a-00", "gone"))) == "c"


def test_a_domain_with_spare_nodes_is_preferred_but_not_waited_for():
    fleet = fleet_of(leaves({"exact": 4, "one-more": 5, "roomy": 9}))
    assert [pick(fleet, gang(4, spare_nodes=n)) for n in (0, 1, 2, 9)] == [
        "exact",
        "one-more",
        "roomy",
        "exact",
    ]


def test_a_search_within_a_domain_looks_nowhere_else():
    fleet = fleet_of(leaves({"a": 2}, spine="x"), leaves({"b": 4, "c": 3}, spine="y"))
    spine = next(domain for domain in domains(fleet.layout()) if domain.value == "y")
    assert [domain.value for domain in fitting(Snapshot(fleet), gang(2), spine)] == ["c", "b"]


def test_each_snapshot_sees_the_room_that_it_stands_for():
    nodes = [*leaves({"a": 3}), *leaves({"b": 4}, cordoned=True)]
    fleet = fleet_of(nodes, [pod("low", on="a-00"), pod("high", on="a-01", priority=9)])
    snapshots = (
        Snapshot(fleet),
        Snapshot(fleet).without(fleet.pods.below(9)),
        Snapshot(fleet).without(fleet.pods.below(10)),
        IdleSnapshot(fleet),
    )
    largest = [max(n for n in range(1, 9) if find(snapshot, gang(n))) for snapshot in snapshots]
    assert largest == [1, 2, 3, 4]


def test_an_empty_fleet_has_no_domain():
    assert pick(fleet_of(), gang(2, broadest=ANYWHERE)) is None


@pytest.mark.parametrize(
    ("nodes", "path"),
    [
        (["a-01", "a-00", "gone"], ("core", "x", "a")),
        (["b-00", "a-01"], ("core", "x")),
        (["a-00", "c-00"], ("core",)),
    ],
)
def test_the_common_domain_is_the_narrowest_around_the_nodes(nodes, path):
    fleet = fleet_of(leaves({"a": 2, "b": 1}, spine="x"), leaves({"c": 1}, spine="y"))
    assert common_domain(fleet.layout(), nodes).path == path
