"""Seeded random histories: a fleet, gangs that could all fit it, and things that go wrong."""

import random
from functools import partial
from typing import Any

from tests.builders import LAYER_2, LAYER_3
from tests.simulation.cluster import OUTAGE, Cluster, fleet_of
from tests.simulation.invariants import Invariants
from tests.simulation.model import NODE_GPUS, Node, Workload
from webhook.scheduler.config import Options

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
        grace=chance.choice([0, 2, 2, 30]),
        yields=chance.random() < 0.3,
        options=Options(chance.choice([5, 300]), chance.choice(["fair", "age"])),
    )
    disturbed = chance.random() < 0.4
    invariants = Invariants(cluster, disturbed=disturbed)
    gangs = [_workload(chance, f"gang-{n}", spines, disturbed) for n in range(chance.randint(2, 6))]
    for gang in gangs:
        cluster.after(chance.uniform(0, _ARRIVALS_SECONDS), partial(cluster.submit, gang))
    mishaps = [_lose_a_pod, _lose_a_pod, _roll, _roll, _fail_over, _resign, _lag, _refuse_writes]
    mishaps += (
        [_cordon, _lose_a_node, _lose_contact, _refuse_pods, _intrude] * 2 if disturbed else []
    )
    for mishap in chance.choices(mishaps, k=chance.randint(0, 6)):
        cluster.after(chance.uniform(0, _ARRIVALS_SECONDS), partial(mishap, cluster, chance))
    cluster.run(_LONGEST_SECONDS, until=lambda: all(gang.finished for gang in gangs))
    cluster.run(2 * _ARRIVALS_SECONDS)
    invariants.check_end()
    return invariants.releases


def _workload(
    chance: random.Random, name: str, spines: dict[str, dict[str, int]], disturbed: bool
) -> Workload:
    gpus = chance.choice([8, 8, 4, 2])
    leaves = [nodes * NODE_GPUS // gpus for nodes in chance.choice(list(spines.values())).values()]
    spec: dict[str, Any] = {"strategy": chance.choice(["best-fit", "most-free"])}
    most = max(leaves)
    match chance.choice(["leaf", "leaf", "spine", "widen", "partitions"]):
        case "spine":
            spec["level"], most = LAYER_2, sum(leaves)
        case "widen":
            spec |= {"widen_to": LAYER_2, "widen_after": chance.choice([0, 10])}
        case "partitions" if most > 1:
            spec |= {"level": LAYER_2, "partition_size": 2, "partition_level": LAYER_3}
            spec["regroup"], most = chance.random() < 0.5, sum(n - n % 2 for n in leaves)
    size = chance.randint(1, min(most, 8))
    kind: Any = chance.choice(["Job", "Job", "Job", "StatefulSet", "Deployment", "Deployment"])
    seconds = chance.uniform(5, 60)
    spec["time_limit"] = chance.choice([0, 2 * seconds, 2 * seconds, seconds / 2])
    spec["min_runtime"] = chance.choice([0, 0, 10])
    return Workload(
        name,
        size + size % 2 if "partition_size" in spec else size,
        gpus,
        seconds=seconds,
        priority=chance.choice([0, 0, 5, 10]),
        preempts=chance.random() < 0.7,
        kind=kind,
        namespace=chance.choice(["team-a", "team-b"]),
        restarts=kind == "Job" and chance.random() < 0.3,
        max_surge=chance.choice([0, 1, 2]),
        max_unavailable=chance.choice([1, 2]),
        replace_after=chance.choice([0, 10]),
        spec=spec,
    )


def _lose_a_pod(cluster: Cluster, chance: random.Random) -> None:
    if cluster.pods:
        chance.choice([cluster.end, cluster.delete])(chance.choice(list(cluster.pods.values())))


def _roll(cluster: Cluster, chance: random.Random) -> None:
    if rolling := [w for w in cluster.workloads if w.kind != "Job" and w.is_whole]:
        cluster.roll(chance.choice(rolling))


def _resign(cluster: Cluster, chance: random.Random) -> None:
    cluster.resign(chance.uniform(0, 15))


def _lag(cluster: Cluster, chance: random.Random) -> None:
    replica = cluster.replica
    replica.lag = chance.uniform(1, 8)
    cluster.after(chance.uniform(5, 30), lambda: setattr(replica, "lag", 0))


def _fail_over(cluster: Cluster, chance: random.Random) -> None:
    """In the middle of the next release, if one is on its way."""
    writes_left = chance.randint(0, 3)

    def die_midway(_action: object) -> None:
        nonlocal writes_left
        if (writes_left := writes_left - 1) == -1:
            cluster.after(0, partial(cluster.fail_over, chance.choice([0, 12])))

    cluster.refusal = die_midway


def _refuse_writes(cluster: Cluster, chance: random.Random) -> None:
    until = cluster.now + chance.uniform(0, 20)
    cluster.refusal = lambda _: OUTAGE if cluster.now < until and chance.random() < 0.5 else None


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


def _lose_contact(cluster: Cluster, chance: random.Random) -> None:
    def set_ready(node: Node, ready: bool) -> None:
        node.ready = ready
        if node.name in cluster.nodes:
            cluster.put_node(node)

    if cluster.nodes:
        node = chance.choice(list(cluster.nodes.values()))
        set_ready(node, False)
        cluster.after(chance.uniform(1, 200), partial(set_ready, node, True))


def _refuse_pods(cluster: Cluster, chance: random.Random) -> None:
    def relent() -> None:
        node.refuses = False
        if node.name in cluster.nodes:
            cluster.put_node(node)

    if cluster.nodes:
        node = chance.choice(list(cluster.nodes.values()))
        node.refuses = True
        cluster.after(chance.uniform(1, 200), relent)


def _intrude(cluster: Cluster, chance: random.Random) -> None:
    """On a host that has been assigned, if there is one."""
    assigned = [
        pod.assignment.host for pod in cluster.pods.values() if pod.assignment and not pod.node
    ]
    for node in [*assigned, *cluster.nodes]:
        if node in cluster.nodes and not cluster.used[node]:
            cluster.after(chance.uniform(1, 40), partial(cluster.end, cluster.intrude(node)))
            return
