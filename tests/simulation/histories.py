"""Seeded random histories: a fleet, gangs that could all fit it, and things that go wrong."""

import random
from functools import partial
from typing import Any

from tests.builders import LAYER_2, LAYER_3
from tests.simulation.cluster import Cluster, fleet_of
from tests.simulation.invariants import Invariants
from tests.simulation.model import NODE_GPUS, Node, Workload

_ARRIVALS_SECONDS = 60
_LONGEST_SECONDS = 20_000


def check_history(seed: int) -> int:
    """Raises AssertionError if an invariant breaks. Returns how many pods were released."""
    chance = random.Random(seed)
    spines = {
        spine: {f"{spine}{leaf}": chance.randint(1, 4) for leaf in range(chance.randint(1, 3))}
        for spine in "ab"[: chance.randint(1, 2)]
    }
    cluster = Cluster(
        fleet_of(spines),
        seed=seed,
        lag=chance.choice([0, 0, 0.2]),
        reserve_after=chance.choice([5, 300]),
    )
    disturbed = chance.random() < 0.4
    invariants = Invariants(cluster, disturbed=disturbed)
    gangs = [_workload(chance, f"gang-{n}", spines) for n in range(chance.randint(2, 6))]
    for gang in gangs:
        cluster.after(chance.uniform(0, _ARRIVALS_SECONDS), partial(cluster.submit, gang))
    mishaps = [_lose_a_pod, _fail_over, _refuse_writes]
    mishaps += [_cordon, _lose_a_node, _intrude] * 2 if disturbed else []
    for mishap in chance.choices(mishaps, k=chance.randint(0, 4)):
        cluster.after(chance.uniform(0, _ARRIVALS_SECONDS), partial(mishap, cluster, chance))
    cluster.run(_LONGEST_SECONDS, until=lambda: all(gang.finished for gang in gangs))
    cluster.run(2 * _ARRIVALS_SECONDS)
    invariants.check_end()
    return invariants.releases


def _workload(chance: random.Random, name: str, spines: dict[str, dict[str, int]]) -> Workload:
    gpus = chance.choice([8, 8, 4, 2])
    leaves = [nodes * NODE_GPUS // gpus for nodes in chance.choice(list(spines.values())).values()]
    terms: dict[str, Any] = {"strategy": chance.choice(["best-fit", "most-free"])}
    most = max(leaves)
    match chance.choice(["leaf", "leaf", "spine", "widen", "partitions"]):
        case "spine":
            terms["level"], most = LAYER_2, sum(leaves)
        case "widen":
            terms |= {"widen_to": LAYER_2, "widen_after": chance.choice([0, 10])}
        case "partitions" if most > 1:
            terms |= {"level": LAYER_2, "partition_size": 2, "partition_level": LAYER_3}
            terms["regroup"], most = chance.random() < 0.5, sum(n - n % 2 for n in leaves)
    size = chance.randint(1, min(most, 8))
    return Workload(
        name,
        size + size % 2 if "partition_size" in terms else size,
        gpus,
        seconds=chance.uniform(5, 60),
        priority=chance.choice([0, 0, 0, 10]),
        staged=chance.random() < 0.15,
        replace_after=chance.choice([0, 10]),
        terms=terms,
    )


def _lose_a_pod(cluster: Cluster, chance: random.Random) -> None:
    if cluster.pods:
        cluster.end(chance.choice(list(cluster.pods.values())))


def _fail_over(cluster: Cluster, chance: random.Random) -> None:
    """In the middle of the next release, if one is on its way."""
    writes_left = chance.randint(0, 3)

    def die_midway(_action: object) -> None:
        nonlocal writes_left
        if (writes_left := writes_left - 1) == -1:
            cluster.after(0, cluster.fail_over)

    cluster.refusal = die_midway


def _refuse_writes(cluster: Cluster, chance: random.Random) -> None:
    until = cluster.now + chance.uniform(0, 20)
    cluster.refusal = lambda _: (
        "too many requests" if cluster.now < until and chance.random() < 0.5 else None
    )


def _cordon(cluster: Cluster, chance: random.Random) -> None:
    def set_cordon(node: Node, cordoned: bool) -> None:
        node.cordoned = cordoned
        if node.name in cluster.nodes:
            cluster.put_node(node)

    if cluster.nodes:
        node = chance.choice(list(cluster.nodes.values()))
        set_cordon(node, True)
        cluster.after(chance.uniform(1, 40), partial(set_cordon, node, False))


def _lose_a_node(cluster: Cluster, chance: random.Random) -> None:
    if len(cluster.nodes) > 1:
        node = chance.choice(list(cluster.nodes.values()))
        cluster.delete_node(node.name)
        cluster.after(chance.uniform(1, 40), partial(cluster.put_node, node))


def _intrude(cluster: Cluster, chance: random.Random) -> None:
    """On a host that has been promised, if there is one."""
    promised = [pod.pin.host for pod in cluster.pods.values() if pod.pin and not pod.node]
    for node in [*promised, *cluster.nodes]:
        if node in cluster.nodes and not cluster.used[node]:
            cluster.after(chance.uniform(1, 40), partial(cluster.end, cluster.intrude(node)))
            return
