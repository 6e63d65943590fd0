"""The cheapest pods to clear, held against trying every set of them."""

from collections import Counter
from itertools import combinations
from random import Random

import numpy as np
import pytest

from tests.builders import leaves, pod
from tests.capacity.fleets import fleet_of, gang, shape
from tests.devices import allocated, claim_template, claiming, classes, gpu_slice, wanting
from webhook.capacity.resolving import resolve, with_devices
from webhook.capacity.snapshot import add_object
from webhook.fit.knapsack import cheapest_cover, lower_bounds
from webhook.fit.request import PodSet
from webhook.fit.search import find
from webhook.fit.snapshot import Snapshot
from webhook.fit.victims import Candidates, cheapest_vacancy
from webhook.workloads.claims import pod_resource_claims
from webhook.workloads.shape import shape_of


def subsets(count):
    return (list(each) for size in range(count + 1) for each in combinations(range(count), size))


@pytest.mark.parametrize("seed", range(40))
def test_a_cover_is_the_cheapest_and_its_bound_is_below_it(seed):
    rng = np.random.default_rng(seed)
    gains, costs = rng.integers(1, 6, 8), rng.random(8)
    need = int(rng.integers(1, gains.sum() + 1))
    least = min(costs[each].sum() for each in subsets(8) if gains[each].sum() >= need)

    chosen = cheapest_cover(gains, costs, need)

    assert gains[chosen].sum() >= need
    assert costs[chosen].sum() == pytest.approx(least)
    assert lower_bounds(np.zeros(8, int), gains, costs, np.array([need]))[0] <= least + 1e-9


def crowded(rng, sizes):
    nodes = leaves({"a": 2, "b": 3})
    names = [node["metadata"]["name"] for node in nodes]
    pods = [
        pod(f"{name}-{number}", on=name, gpus=gpus)
        for name in names
        for number, gpus in enumerate(rng.choice(sizes))
    ]
    return fleet_of(nodes, pods), len(pods)


def vacancy_and_best(fleet, request, groups, costs):
    room, rows = Snapshot(fleet), np.arange(len(groups))

    def fits_without(leaving):
        return find(room.without(rows[np.isin(groups, leaving)]), request) is not None

    found = cheapest_vacancy(room, request, Candidates(fleet.pods.usage(rows), groups, costs))
    assert fits_without(found.groups)
    return found, min(costs[each].sum() for each in subsets(len(costs)) if fits_without(each))


@pytest.mark.parametrize("seed", range(25))
def test_for_whole_nodes_the_fewest_pods_are_found(seed):
    rng = Random(seed)
    fleet, pods = crowded(rng, [(), (8,), (1,), (4, 2), (1, 1)])

    found, least = vacancy_and_best(fleet, gang(rng.randint(1, 3)), np.arange(pods), np.ones(pods))

    assert len(found.groups) == least


def test_gangs_that_share_nodes_are_cleared_at_close_to_the_least_cost():
    ratios = []
    for seed in range(150):
        rng = Random(seed)
        fleet, pods = crowded(rng, [(8,), (4, 4), (2, 4), (4, 2, 1)])
        groups = np.array([rng.randrange(5) for _ in range(pods)])
        costs = np.array([rng.uniform(1, 10) for _ in range(5)])
        request = gang(PodSet(shape(gpus=rng.choice([4, 8])), rng.randint(1, 3)))
        found, least = vacancy_and_best(fleet, request, groups, costs)
        ratios.append(found.cost / least)

    assert np.mean(ratios) < 1.1
    assert np.median(ratios) == pytest.approx(1)


@pytest.mark.parametrize("costs", [(1, 2, 3, 4), (4, 3, 2, 1), (1, 3, 2, 4), (3, 1, 4, 2)])
def test_devices_are_cleared_on_the_hosts_that_the_pods_are_assigned_to(costs):
    nodes = leaves({"a": 2}, gpus=0)
    names = [node["metadata"]["name"] for node in nodes]
    hosts = [name for name in names for _ in range(2)]
    fleet = fleet_of(classes(), nodes, map(gpu_slice, names), [claim_template("half", wanting(4))])
    for number, host in enumerate(hosts):
        devices = [f"gpu-{number % 2 * 4 + each}" for each in range(4)]
        add_object(fleet, allocated(f"of-{number}", host, devices, f"holder-{number}"))
        add_object(fleet, pod(f"holder-{number}", on=host, **claiming("half")))
    example = pod("example", **claiming("half"))
    plain, rows = shape_of(example), np.arange(4)
    claims = resolve(fleet.claims, fleet, "default", pod_resource_claims(example), plain, 3)
    request = gang(PodSet(with_devices(plain, claims), 3))
    candidates = Candidates(fleet.pods.usage(rows), rows, np.array(costs, float))

    found = cheapest_vacancy(Snapshot(fleet), request, candidates)

    assert Counter(hosts[group] for group in found.groups) == Counter(found.assignment.hosts)
