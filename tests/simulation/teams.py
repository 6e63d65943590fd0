"""Seeded random histories of teams with shares, judged by naive counts of the made-up cluster."""

import random
from collections import Counter
from functools import partial
from typing import Any

from tests.builders import policy
from tests.simulation import mishaps
from tests.simulation.cluster import Cluster, fleet_of
from tests.simulation.harm import Harm
from tests.simulation.invariants import Invariants
from tests.simulation.model import NODE_GPUS, Pod, Workload
from webhook import keys
from webhook.policy.shares import NO_SHARE
from webhook.scheduler.config import Options
from webhook.scheduler.operations import Evict, Operation
from webhook.scheduler.status import EvictionReason

_TEAMS, _NO_SHARE = "abc", "other"
_ARRIVALS_SECONDS, _LONGEST_SECONDS = 60, 20_000


def check_teams(seed: int) -> int:
    """Raises AssertionError if an invariant breaks. Returns how many victims were reclaimed."""
    chance = random.Random(seed)
    leaves = {f"leaf{number}": chance.randint(2, 3) for number in range(chance.randint(1, 3))}
    cluster = Cluster(
        fleet_of({"spine": leaves}),
        seed=seed,
        lag=chance.choice([0, 0, 0.2]),
        grace=chance.choice([0, 2, 10]),
        yields=chance.random() < 0.3,
        dra=seed % 8 == 7,
        options=Options(chance.choice([5, 300]), chance.choice(["fair", "age"])),
    )
    owned = Counter(chance.choices(_TEAMS, k=sum(leaves.values())) * NODE_GPUS)
    largest = max(leaves.values())
    limits = {t: max(owned[t], largest * NODE_GPUS) for t in _TEAMS if chance.random() < 0.3}
    cluster.define(*(_share(team, owned[team], limits.get(team)) for team in _TEAMS))
    invariants = Invariants(cluster, disturbed=False)
    refusals, judge = mishaps.Refusals(cluster), _Judge(cluster, owned, limits)
    harm = Harm(cluster, lambda: cluster.scheduler is None or bool(refusals.outages))

    def check_step(operations: list[Operation]) -> None:
        for each in (invariants, harm, judge):
            each.check_step(operations)

    def note_binding(pod: Pod) -> None:
        harm.note_binding(pod)
        for each in judge.outranked_by(pod):
            harm.note_outranked(each)

    cluster.on_step, cluster.on_rest = check_step, judge.check_rest
    cluster.on_stop, cluster.on_bind = harm.check_stop, note_binding
    workloads = [_workload(chance, f"work-{n}", largest) for n in range(chance.randint(5, 10))]
    for each in workloads:
        cluster.after(chance.uniform(0, _ARRIVALS_SECONDS), partial(cluster.submit, each))
    possible: list[mishaps.Mishap] = [mishaps.hold, mishaps.requeue, mishaps.lose_a_pod]
    possible += [mishaps.resign, refusals.death, refusals.outage]
    for mishap in chance.choices(possible, k=chance.randint(0, 5)):
        cluster.after(chance.uniform(0, _ARRIVALS_SECONDS), partial(mishap, cluster, chance))
    cluster.run(_LONGEST_SECONDS, until=lambda: all(each.finished for each in workloads))
    cluster.run(300)
    invariants.check_end()
    return judge.reclaimed


class _Judge:
    def __init__(self, cluster: Cluster, owned: Counter[str], limits: dict[str, int]) -> None:
        self.reclaimed = 0
        self._cluster, self._owned, self._limits = cluster, owned, limits
        self._stopped: set[str] = set()  # pods

    def check_step(self, operations: list[Operation]) -> None:
        for each in operations:
            if isinstance(each, Evict):
                self._check_eviction(each)
        bound = self._bound()
        for pod in self._cluster.pods.values():
            successor = pod.workload and pod.workload.pods.get(pod.rank)
            if pod.terminating and successor and successor.node:  # the two count as one
                bound[pod.namespace] -= pod.gpus
        for team, limit in self._limits.items():
            assert bound[team] <= limit, f"{team} is over its limit"
        self._check_positions()

    def _check_positions(self) -> None:
        """What the leader remembers of each gang's standing is what it would work out afresh."""
        assert self._cluster.scheduler
        gangs = self._cluster.scheduler.gangs
        if teams := gangs.teams:
            queued = [each.gang for each in gangs.queue.gangs.values()]

            def found() -> object:
                each = (position for gang in queued for position in teams.positions(gang))
                return [(p.tier, p.allotment, p.used) for p in each], teams.borrowers()

            remembered = found()
            teams._outdate([*_TEAMS, NO_SHARE])
            assert remembered == found(), "a standing is out of date"

    def _check_eviction(self, evict: Evict) -> None:
        cluster, owned = self._cluster, self._owned
        gang = cluster.named(evict.beneficiary.label)
        stops = [s for s in evict.stops if s.pods[0].reference.uid not in self._stopped]
        victims = [cluster.named(stop.event.regarding.uid) for stop in stops]
        self._stopped.update(pod.reference.uid for stop in stops for pod in stop.pods)
        others = [each for each in victims if each.namespace != gang.namespace]
        assert not others or evict.reason is EvictionReason.RECLAIM, "priority crosses teams"
        self.reclaimed += len(others)
        if not others or cluster.replica.unseen or cluster.troubles:
            return
        staying: Counter[str] = Counter()
        for pod in cluster.pods.values():
            if not (pod.gated or pod.terminating or pod.uid in self._stopped):
                staying[pod.namespace] += pod.gpus
        needed = sum(pod.gpus for pod in gang.pods.values() if pod.gated)
        assert staying[gang.namespace] + needed <= owned[gang.namespace], "a borrower reclaims"
        for each in others:
            team = each.namespace
            coming = sum(w.size * w.gpus for w in cluster.workloads if self._has_room_kept(w, team))
            would_use = staying[team] + coming + each.size * each.gpus
            assert would_use > owned[team], f"{each.name} is stopped within its share"

    def _has_room_kept(self, workload: Workload, team: str) -> bool:
        assert self._cluster.scheduler
        gangs = self._cluster.scheduler.gangs
        is_kept = any(map(gangs.ledger.of, gangs.of_workload(workload.name)))
        return is_kept and workload.namespace == team and not workload.is_whole

    def outranked_by(self, pod: Pod) -> list[Workload]:
        """An owner comes before all work that would have to borrow."""
        bound, owned = self._bound(), self._owned
        if bound[pod.namespace] > owned[pod.namespace]:
            return []
        others = (each for each in self._cluster.workloads if each.namespace != pod.namespace)
        return [w for w in others if bound[w.namespace] + w.size * w.gpus > owned[w.namespace]]

    def check_rest(self) -> None:
        assert self._cluster.scheduler
        counted = {
            each.name or _NO_SHARE: each.used for each in self._cluster.scheduler.shares() or ()
        }
        assert Counter(counted) == self._bound(), "the shares' figures are wrong"

    def _bound(self) -> Counter[str]:
        bound: Counter[str] = Counter()
        for pod in self._cluster.pods.values():
            bound[pod.namespace] += pod.gpus if pod.node else 0
        return bound


def _share(team: str, owned: int, limit: int | None) -> dict[str, Any]:
    return policy(team, "Share", match={"namespaces": [team]}, accelerators=owned, limit=limit)


def _workload(chance: random.Random, name: str, largest: int) -> Workload:
    size, kinds = chance.randint(1, largest), ["Job", "Job", "StatefulSet", "Deployment"]
    is_single = size == 1 and chance.random() < 0.5
    kind: Any = "Job" if is_single else chance.choice(kinds)
    return Workload(
        name,
        size,
        chance.choice([8, 8, 4]),
        seconds=chance.uniform(20, 90),
        priority=chance.choice([0, 0, 10]),
        preempts=chance.random() < 0.7,
        kind=kind,
        namespace=chance.choice([*_TEAMS, _NO_SHARE]),
        annotations={keys.SUBMITTER: chance.choice(["ada", "bob"])},
        spec={"single": True, "level": ""} if is_single else {},
    )
