"""Which host each rank gets."""

from collections import Counter
from itertools import combinations, groupby
from random import Random

import numpy as np
import pytest

from tests.builders import LAYER_3, ZONE, leaves
from tests.capacity import chance
from tests.capacity.fleets import busy, domains, fleet_of, gang, identity, members, shape
from tests.capacity.twin import Twin, path
from webhook.fit.packing import pack, shares
from webhook.fit.request import PodSet
from webhook.fit.search import find
from webhook.fit.snapshot import Snapshot
from webhook.workloads.selectors import Requirement
from webhook.workloads.shape import shape_of

SEEDS = range(20)


def hosts_in(fleet, value, demand):
    domain = next(domain for domain in domains(fleet.layout()) if domain.value == value)
    return pack(Snapshot(fleet), demand, domain)


def leaves_of(hosts):
    return "".join(host[0] for host in hosts)


def fewest(rooms, wanted):
    sizes = range(1, len(rooms) + 1)
    return next(n for n in sizes if any(sum(c) >= wanted for c in combinations(rooms, n)))


def scene(seed):
    """A random source, a busy fleet and its twin, and the domains with a few nodes."""
    rng = Random(seed)
    nodes, pods = chance.cluster(rng, 30)
    fleet = fleet_of(nodes, pods)
    return rng, fleet, Twin(nodes, pods), [d for d in domains(fleet.layout()) if len(d.slots) > 1]


def test_shares_fill_the_fewest_rooms_exactly():
    rng = Random(0)
    for _ in range(500):
        rooms = [rng.randint(1, 9), *rng.choices(range(9), k=rng.randint(0, 6))]
        wanted = rng.randint(1, sum(rooms))
        chosen = dict(shares(np.array(rooms), wanted))
        assert sum(chosen.values()) == wanted
        assert all(0 < share <= rooms[index] for index, share in chosen.items())
        assert len(chosen) == fewest(rooms, wanted)


@pytest.mark.parametrize("seed", SEEDS)
def test_every_pod_of_any_gang_fits_where_it_is_put(seed):
    rng, fleet, twin, homes = scene(seed)
    packed = 0
    for domain in homes * 3:
        roles = [(chance.spec(rng), rng.randint(1, 3)) for _ in range(rng.randint(1, 3))]
        parts = [PodSet(shape_of({"spec": spec}), pods) for spec, pods in roles]
        hosts = pack(Snapshot(fleet), gang(*parts, partition=rng.choice((0, 0, 2))), domain)
        if hosts:
            packed += 1
            specs = [spec for spec, pods in roles for _ in range(pods)]
            for rank, (spec, host) in enumerate(zip(specs, hosts, strict=True)):
                assert host in members(domain)
                assert twin.fits(spec, host)
                twin.pods[rank] = {"spec": {**spec, "nodeName": host}}
            for rank in range(len(hosts)):
                del twin.pods[rank]
    assert packed


@pytest.mark.parametrize("seed", SEEDS)
def test_alike_pods_pack_whenever_they_fit_in_the_fewest_children_and_in_rank_order(seed):
    rng, fleet, twin, homes = scene(seed)
    spec = chance.spec(rng) | {"tolerations": [{"operator": "Exists"}]}
    fits = {name: twin.fits(spec, name) for name in twin.nodes}
    places = {name: (*path(node)[2], name) for name, node in twin.nodes.items()}
    for domain in homes:
        room = sum(fits[name] for name in members(domain))
        pods = rng.randint(1, room + 1)
        hosts = pack(Snapshot(fleet), gang(PodSet(shape_of({"spec": spec}), pods)), domain)
        assert (hosts is not None) == (pods <= room)
        if hosts is None:
            continue
        assert hosts == sorted(hosts, key=places.get)
        for depth in range(domain.depth, len(domain.pool.levels) + 1):
            for parent, inside in groupby(hosts, key=lambda host, d=depth: places[host][:d]):
                used = [places[host][depth] for host in inside]
                children = Counter()
                for name in members(domain):
                    if places[name][:depth] == parent:
                        children[places[name][depth]] += fits[name]
                assert len(set(used)) == fewest(list((+children).values()), len(used))


@pytest.mark.parametrize("seed", SEEDS)
def test_partitions_pack_whenever_they_can_and_each_is_in_one_domain(seed):
    rng, fleet, twin, homes = scene(seed)
    spec = {"containers": [{"resources": {"limits": {"nvidia.com/gpu": "2"}}}]}
    room = twin.room(spec)
    for domain in (home for home in homes if home.pool.levels):
        kind, keys, start = identity(domain)
        size, count = rng.randint(1, 5), rng.randint(1, 6)
        could_hold = sum(
            free // size
            for (k, levels, values), free in room.items()
            if (k, levels, values[: domain.depth], len(values)) == (kind, keys, start, len(keys))
        )
        demand = gang(PodSet(shape_of({"spec": spec}), size * count), partition=size)
        hosts = pack(Snapshot(fleet), demand, domain)
        assert (hosts is not None) == (count <= could_hold)
        for first in range(0, len(hosts or ()), size):
            assert len({path(twin.nodes[host]) for host in hosts[first : first + size]}) == 1


def test_part_node_pods_share_nodes():
    hosts = hosts_in(fleet_of(leaves({"a": 4})), "a", gang(PodSet(shape(gpus=4), 4)))
    assert hosts == ["a-00", "a-00", "a-01", "a-01"]


def test_part_node_pods_fill_a_gap_before_they_break_a_whole_node():
    fleet = fleet_of(leaves({"a": 3}), busy("a-02", gpus=4))
    assert hosts_in(fleet, "a", gang(PodSet(shape(gpus=2), 2))) == ["a-02", "a-02"]


def test_a_gang_across_leaves_takes_the_roomiest_and_then_the_tightest():
    fleet = fleet_of(leaves({"a": 2, "b": 5, "c": 4, "d": 1}))
    assert leaves_of(hosts_in(fleet, "spine-1", gang(7))) == "aabbbbb"


def test_the_largest_pods_are_placed_first_but_hosts_come_in_rank_order():
    fleet = fleet_of(leaves({"a": 2}), busy("a-01", gpus=4))
    hosts = hosts_in(fleet, "a", gang(PodSet(shape(gpus=2), 2), 1))
    assert hosts == ["a-01", "a-01", "a-00"]


def test_consecutive_partitions_share_a_leaf_while_it_has_room():
    fleet = fleet_of(leaves({"a": 3, "b": 5, "c": 2}))
    assert leaves_of(hosts_in(fleet, "spine-1", gang(6, partition=2))) == "bbbbcc"


def test_partitions_that_outgrow_a_leaf_stay_under_one_spine_where_they_can():
    fleet = fleet_of(leaves({"a": 4, "b": 3}, spine="x"), leaves({"c": 2}, spine="y"))
    assert leaves_of(hosts_in(fleet, "core", gang(6, partition=2))) == "aaaabb"


@pytest.mark.parametrize(("level", "expected"), [(LAYER_3, 2), (ZONE, 1)])
def test_partitions_keep_apart_when_asked_and_able(level, expected):
    fleet = fleet_of(leaves({"a": 4, "b": 4}))
    hosts = hosts_in(fleet, "spine-1", gang(4, partition=2, spread_level=level))
    assert len(set(leaves_of(hosts))) == expected


def test_pods_that_repel_each_other_get_a_node_each():
    fleet, apart = fleet_of(leaves({"a": 2})), shape(gpus=1)._replace(per_node=1)
    assert hosts_in(fleet, "a", gang(PodSet(apart, 2))) == ["a-00", "a-01"]
    assert hosts_in(fleet, "a", gang(PodSet(apart, 3))) is None


def listening(port, address=""):
    ports = [{"hostPort": port, "hostIP": address}]
    return shape(containers=[{"name": "main", "ports": ports}])


def repelling(role, /, **selector):
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": selector}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    return shape(gpus=len(role), labels={"app": "x", "role": role}, affinity=apart)


@pytest.mark.parametrize(
    ("one", "other", "may_share"),
    [
        (listening(80), listening(81), True),
        (listening(80, "10.0.0.1"), listening(80, "10.0.0.2"), True),
        (listening(80), listening(80, "10.0.0.2"), False),
        (repelling("ps", role="ps"), repelling("worker", role="worker"), True),
        (repelling("ps", role="ps"), repelling("worker", app="x"), False),
    ],
)
def test_roles_that_each_keep_apart_share_a_node_if_they_dont_clash(one, other, may_share):
    fleet = fleet_of(leaves({"a": 2}))
    hosts = hosts_in(fleet, "a", gang(PodSet(one, 2), PodSet(other, 2)))
    assert hosts == (["a-00", "a-01"] * 2 if may_share else None)


def test_a_partition_that_half_fits_a_leaf_leaves_that_room_to_the_next():
    fleet = fleet_of(leaves({"a": 1, "b": 2}), busy("b-01", gpus=4))
    demand = gang(1, PodSet(shape(gpus=4), 3), partition=2)
    assert hosts_in(fleet, "spine-1", demand) == ["b-00", "b-01", "a-00", "a-00"]


def test_packing_takes_nothing_from_the_fleet():
    fleet = fleet_of(leaves({"a": 2}))
    assert hosts_in(fleet, "a", gang(2)) == hosts_in(fleet, "a", gang(2)) == ["a-00", "a-01"]


def test_pods_that_are_tied_to_a_node_get_it_before_those_that_could_go_anywhere():
    def on(*hosts):
        terms = ((Requirement("kubernetes.io/hostname", "In", hosts),),)
        return shape()._replace(choices=(terms,))

    fleet = fleet_of(leaves({"a": 4}))
    anywhere = on("a-00", "a-01", "a-02", "a-03")
    request = gang(PodSet(on("a-00"), 1), PodSet(on("a-02"), 1), PodSet(anywhere, 2))

    hosts = pack(Snapshot(fleet), request, find(Snapshot(fleet), gang(4)))

    assert hosts == ["a-00", "a-02", "a-01", "a-03"]
