"""The running sums of recent picks equal a plain list of them, added up afresh."""

import math
from dataclasses import dataclass
from fractions import Fraction
from random import Random

import pytest

from tests.capacity import chance
from tests.capacity.fleets import domains, fleet_of, gang, identity
from tests.capacity.twin import Twin
from webhook.admission.picks import LIFETIME_SECONDS, RecentPicks
from webhook.fit.gang_spec import ANYWHERE
from webhook.fit.request import PodSet
from webhook.fit.search import find
from webhook.fit.snapshot import Snapshot
from webhook.workloads.shape import shape_of

GANGS = [(namespace, name) for namespace in "xy" for name in "abc"]


@dataclass
class Pick:
    gang: tuple
    made: float
    domain: tuple
    nodes: Fraction

    def is_inside(self, domain):
        *pool, path = domain
        return [*self.domain[:2]] == pool and self.domain[2][: len(path)] == path


def most_per_node(twin, spec):
    return max(twin.fits(spec, name, empty=True) for name in twin.nodes)


def naive_room(twin, spec, picks, now, apart_from):
    counted = [pick for pick in picks if now < pick.made + LIFETIME_SECONDS]
    if own := [pick for pick in counted if pick.gang == apart_from]:
        counted = [pick for pick in counted if pick is not own[-1]]
    most = most_per_node(twin, spec)
    return {
        domain: free - math.ceil(most * sum(p.nodes for p in counted if p.is_inside(domain)))
        for domain, free in twin.room(spec).items()
    }


@pytest.mark.parametrize("seed", range(10))
def test_the_room_less_recent_picks_is_that_of_a_naive_count(seed):
    rng = Random(seed)
    nodes, pods = chance.cluster(rng, 20)
    fleet, twin = fleet_of(nodes, pods), Twin(nodes, pods)
    recent, picks, now, bent = RecentPicks(), [], 0.0, 0
    for _ in range(40):
        now += rng.choice((0, 0, 0.5, 2.5))
        who, spec, size = rng.choice(GANGS), chance.spec(rng), rng.randint(1, 5)
        if rng.random() < 0.2:
            recent.forget(who)
            picks = [pick for pick in picks if pick.gang != who]
        shape, apart_from = shape_of({"spec": spec}), rng.choice((who, None))
        snapshot = recent.taken_from(Snapshot(fleet), now, apart_from=apart_from)
        by_cell = snapshot.by_cell(shape, fleet.layout())
        room = {identity(domain): by_cell[domain.cell] for domain in domains(fleet.layout())}
        assert room == naive_room(twin, spec, picks, now, apart_from)
        bent += room != twin.room(spec)

        demand = gang(PodSet(shape, size), broadest=ANYWHERE)
        if domain := find(snapshot, demand):
            recent.note(who, fleet, demand, domain, now)
            share = Fraction(size * 1024 // most_per_node(twin, spec), 1024)
            picks.append(Pick(who, now, identity(domain), share))
    assert bent
