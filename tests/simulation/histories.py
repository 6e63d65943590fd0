"""Seeded random histories: a fleet, work that could all fit it, and things that go wrong."""

import random
from collections import Counter
from functools import partial
from typing import Any

from tests.builders import LAYER_2, LAYER_3
from tests.simulation import mishaps
from tests.simulation.cluster import Cluster, fleet_of
from tests.simulation.harm import Harm
from tests.simulation.invariants import Invariants
from tests.simulation.mishaps import Mishap, Refusals
from tests.simulation.model import NODE_GPUS, Node, Workload
from tests.simulation.upkeep import Upkeep
from tests.simulation.writer import Write
from webhook import keys
from webhook.scheduler.config import Options
from webhook.scheduler.operations import Operation

_ARRIVALS_SECONDS = 60
_LONGEST_SECONDS = 3000
_WITH_QUOTA = "team-q"
_SAME_END_SECONDS = 10  # a new leader may wait again for a gang to gather, or a write to show

_Spines = dict[str, dict[str, int]]


def check_history(seed: int) -> Counter[str]:
    """Raises AssertionError if an invariant breaks. Returns how often each thing happened."""
    return _History(seed).play()


def check_history_with_holds(seed: int) -> Counter[str]:
    history, chance = _History(seed), random.Random(f"holds {seed}")
    for _ in range(chance.randint(1, 4)):
        hold = partial(mishaps.hold, history.cluster, chance)
        history.cluster.after(chance.uniform(0, 1.5 * _ARRIVALS_SECONDS), hold)
    return history.play()


def check_moves(seed: int) -> Counter[str]:
    """With most work movable, and two leaves of one node, in which few gangs fit."""
    history, chance = _History(seed), random.Random(seed)
    for workload in history.workloads:
        workload.spec["time_limit"] = 0  # no move is worth a wait that is known to be this short
        if chance.random() < 0.9:
            workload.annotations[keys.MOVABLE] = "true"
    for leaf in "yz":
        node = Node(f"{leaf}-00", leaf, leaf)
        history.cluster.after(chance.uniform(10, 40), partial(history.cluster.put_node, node))
    return history.play()


def check_upkeep(seed: int) -> Counter[str]:
    """With nodes that fall ill, windows, and much work that is movable and runs long enough."""
    history, chance = _History(seed), random.Random(f"upkeep {seed}")
    for workload in history.workloads:
        if workload.gated and chance.random() < 0.6:
            workload.annotations[keys.MOVABLE] = "true"
            workload.seconds, workload.spec["time_limit"] = 3 * workload.seconds, 0
    cluster = history.cluster
    for node in list(cluster.nodes.values())[::3]:
        cluster.after(chance.uniform(30, 70), partial(cluster.put_node, _beside(node)))
    upkeep = Upkeep(cluster, chance)
    history.watchers.append(upkeep.check_step)
    return history.play() + upkeep.stops


def _beside(node: Node) -> Node:
    return Node(f"{node.name}-spare", node.leaf, node.spine)


def check_changes_of_leader(seed: int) -> int:
    """The same history ends alike with one leader and with many. Returns how many there were.

    Nothing lags in it, so that chance alone can't part the two. Nor is anything refused: a new
    leader rightly tries a refused write or pod again, and gives it the full time.
    """
    steady, changing = _History(seed, is_exact=True), _History(seed, is_exact=True)
    cluster, chance, changes = changing.cluster, random.Random(seed), list[float]()

    def perhaps_die(cause: object) -> None:
        is_of_eviction = isinstance(cause, Write) and cause.verb in ("nominate", "suspend", "evict")
        if (
            cause
            and changes.count(cluster.now) < 3
            and chance.random() < 0.1 + 0.2 * is_of_eviction
        ):
            changes.append(cluster.now)
            cluster.after(0, cluster.fail_over)

    changing.refusals.rules.append(perhaps_die)
    changing.watchers.append(perhaps_die)
    steady.play()
    changing.play()
    for one, other in zip(steady.workloads, changing.workloads, strict=True):
        lost = [
            sum(pod.workload is workload for pod in each.cluster.evicted if pod.node)
            for workload, each in ((one, steady), (other, changing))
        ]
        assert lost[0] == lost[1], f"{one.name} loses {lost[1]} pods, and with one leader {lost[0]}"
        assert abs(one.finished_at - other.finished_at) <= _SAME_END_SECONDS, (
            f"{one.name} ends at {other.finished_at:.0f}, and with one leader {one.finished_at:.0f}"
        )
    return len(changes)


class _History:
    def __init__(self, seed: int, *, is_exact: bool = False) -> None:
        chance = random.Random(seed)
        spines = {
            spine: {f"{spine}{leaf}": chance.randint(1, 4) for leaf in range(chance.randint(1, 2))}
            for spine in "ab"[: chance.choice([1, 1, 2])]
        }
        disturbed = chance.random() < 0.6
        self.workloads = [_gang(chance, f"gang-{n}", spines) for n in range(chance.randint(3, 6))]
        singles = chance.choice([0, 1, 3]) if disturbed else 0
        self.workloads += [_single_pods(chance, f"single-{n}") for n in range(singles)]
        largest = max(w.size * w.gpus * (w.namespace == _WITH_QUOTA) for w in self.workloads)
        self.cluster = cluster = Cluster(
            fleet_of(spines),
            seed=seed,
            lag=chance.choice([0, 0, 0.2]) * (not is_exact),
            grace=chance.choice([0, 2, 10, 30]),
            yields=chance.random() < 0.3 and not is_exact,
            dra=(dra := chance.random() < 0.12),
            quotas={
                _WITH_QUOTA: largest + chance.choice([0, 8, 16]) + 1000 * dra
            },  # no claim counts
            options=Options(chance.choice([5, 300]), chance.choice(["fair", "age"])),
        )
        self.refusals = refusals = Refusals(cluster)
        self._invariants = invariants = Invariants(cluster, disturbed=disturbed)
        self._harm = harm = Harm(cluster, self._is_held_up)
        self.watchers = [invariants.check_step, harm.check_step]
        cluster.on_step, cluster.on_rest = self._check_step, invariants.check_rest
        cluster.on_stop, cluster.on_bind = harm.check_stop, harm.note_binding

        for workload in self.workloads:
            # What may preempt tends to come when there is work in its way.
            at = chance.uniform(workload.priority * 2, _ARRIVALS_SECONDS)
            cluster.after(at, partial(cluster.submit, workload))
            if not (workload.gated or workload.is_a_sweep):  # it need never be whole
                cluster.after(at + 2 * workload.seconds, partial(cluster.finish, workload))
        possible: list[Mishap] = [mishaps.roll, mishaps.suspend, mishaps.lose_a_pod] * 2
        possible += [mishaps.edit, mishaps.scale_down]
        if not is_exact:
            possible += [refusals.death, refusals.outage] * 2 + [mishaps.resign, mishaps.lag]
        if disturbed and not is_exact:
            possible += [refusals.denial, mishaps.lose_kube_scheduler, mishaps.refuse_pods] * 2
        if disturbed:
            possible += [mishaps.cordon, mishaps.lose_a_node, mishaps.lose_contact, mishaps.intrude]
        for mishap in chance.choices(possible, k=chance.randint(0, 8)):
            own = random.Random(chance.random())
            cluster.after(own.uniform(0, 1.5 * _ARRIVALS_SECONDS), partial(mishap, cluster, own))

    def play(self) -> Counter[str]:
        self.cluster.run(_LONGEST_SECONDS, until=lambda: all(w.finished for w in self.workloads))
        self.cluster.run(300)
        self._invariants.check_end()
        return self._harm.stops + Counter(Release=self._invariants.releases)

    def _check_step(self, operations: list[Operation]) -> None:
        for watcher in self.watchers:
            watcher(operations)

    def _is_held_up(self) -> bool:
        cluster = self.cluster
        is_away = cluster.scheduler is None or cluster.now < cluster.kube_scheduler.away_until
        return bool(is_away or cluster.replica.lag or self.refusals.outages)


def _gang(chance: random.Random, name: str, spines: _Spines) -> Workload:
    gpus, spine = chance.choice([8, 8, 4, 2]), chance.choice(list(spines.values()))
    leaves = [nodes * NODE_GPUS // gpus for nodes in spine.values()]
    spec: dict[str, Any] = {"strategy": chance.choice(["best-fit", "most-free"])}
    most, volume = max(leaves), ""
    match chance.choice(["leaf", "leaf", "volume", "spine", "widen", "partitions"]):
        case "volume":
            volume, most = chance.choice(list(zip(spine, leaves, strict=True)))
        case "spine":
            spec["level"], most = LAYER_2, sum(leaves)
        case "widen":
            spec |= {"widen_to": LAYER_2, "widen_after": chance.choice([0, 10])}
        case "partitions" if most > 1:
            spec |= {"level": LAYER_2, "partition_size": 2, "partition_level": LAYER_3}
            spec["regroup"], most = chance.random() < 0.5, sum(n - n % 2 for n in leaves)
    size = chance.randint(1, min(most, 6))
    kind: Any = chance.choice(["Job", "Job", "Job", "StatefulSet", "Deployment"])
    seconds = chance.uniform(10, 90)
    spec["time_limit"] = chance.choice([0, 2 * seconds, 2 * seconds, seconds / 3])
    spec["min_runtime"] = chance.choice([0, 0, 10])
    # Only a Job can give way, so gangs of other kinds could each hold half a quota for good.
    namespaces = ["team-a", "team-b"] + [_WITH_QUOTA] * (kind == "Job")
    return Workload(
        name,
        size + size % 2 if "partition_size" in spec else size,
        gpus,
        seconds=seconds,
        priority=chance.choice([0, 0, 5, 10]),
        preempts=chance.random() < 0.8,
        kind=kind,
        namespace=chance.choice(namespaces),
        restarts=kind == "Job" and chance.random() < 0.3,
        max_surge=chance.choice([0, 1, 2]),
        max_unavailable=chance.choice([1, 2]),
        replace_after=chance.choice([0, 1, 10]),
        spec=spec,
        budgets=_budgets(chance, size),
        volume=volume,
    )


def _single_pods(chance: random.Random, name: str) -> Workload:
    """A one-pod Job, a sweep, or replicas. There may be more of them than room."""
    kind: Any = chance.choice(["Job", "Job", "Deployment"])
    size = chance.choice([1, 1, 4, 8])
    return Workload(
        name,
        size,
        chance.choice([1, 2, 4, 8]),
        seconds=chance.uniform(20, 120),
        priority=chance.choice([0, 0, 0, 5]),
        preempts=chance.random() < 0.5,
        kind=kind,
        namespace=chance.choice(["team-a", "team-b"]),
        gated=False,
        budgets=_budgets(chance, size),
    )


def _budgets(chance: random.Random, size: int) -> tuple[int, ...]:
    return chance.choice([(0,), (1,), (size,), (size, size)]) if chance.random() < 0.2 else ()
