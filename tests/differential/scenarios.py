"""What a seed stands for: a small fleet, a few workloads, and what is done to them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Literal, NamedTuple

Kind = Literal["Job", "Deployment", "StatefulSet", "Pods"]
Level = Literal["host", "leaf", "zone"]
Verb = Literal[
    "create", "scale", "roll", "drain", "uncordon", "suspend", "resume", "finish", "delete"
]
Storage = Literal[
    "",
    "shared",  # one bound claim for all its pods, in the second zone
    "local",  # a claim for each pod, on the static volumes of some nodes
    "provisioned",  # a claim for each pod, of a class that allows only the second zone
    "limited",  # likewise in any zone, but some nodes can attach no volume
]

GPUS = 8  # of each node


class Node(NamedTuple):
    host: str
    leaf: str
    zone: str
    fast: bool  # has a label that some workloads select
    tainted: bool
    disks: int  # static local volumes
    attaches: bool


@dataclass(frozen=True)
class Workload:
    name: str
    kind: Kind
    pods: int
    gpus: int
    asks_for_level: bool = False
    urgent: bool = False
    ordered: bool = False  # a StatefulSet that starts one pod at a time
    max_surge: int | str = "25%"
    max_unavailable: int | str = "25%"
    selects_fast: Literal["", "nodeSelector", "runtimeClass"] = ""
    tolerates: bool = False
    host_port: bool = False
    one_per_node: Literal["", "antiAffinity", "spread"] = ""
    avoids_lone_pod: Level | None = None
    avoided_by_lone_pod: bool = False
    default_cpu: bool = False  # takes over half a node's, by the namespace's LimitRange
    storage: Storage = ""
    # What the steps change
    revision: int = 1
    active: bool = True

    @property
    def is_strict(self) -> bool:
        """Whether it may wait for a domain, by the rule in docs/placement.md."""
        independent = self.kind == "Deployment" or (self.kind == "Job" and self.gpus == 1)
        return self.asks_for_level or not independent

    def suits(self, node: Node) -> bool:
        """Whatever other pods there are."""
        in_reach = {
            "shared": node.zone == "z",
            "provisioned": node.zone == "z",
            "local": node.disks,
        }
        return bool(
            in_reach.get(self.storage, True)
            and (node.fast or not self.selects_fast)
            and (self.tolerates or not node.tainted)
        )

    def could_fit(self, nodes: Sequence[Node]) -> bool:
        is_alone = self.host_port or self.one_per_node or self.default_cpu
        return sum(map(self.suits, nodes)) * (1 if is_alone else GPUS // self.gpus) >= self.pods


class Step(NamedTuple):
    verb: Verb
    workloads: tuple[Workload, ...]  # as they are afterwards

    def __str__(self) -> str:
        return f"{self.verb} {', '.join(f'{w.name} ({w.pods})' for w in self.workloads)}"


@dataclass(frozen=True)
class Scenario:
    seed: int
    nodes: tuple[Node, ...]
    lone_pod: Node  # where one small pod runs that belongs to no workload
    lone_pod_refuses: Level  # how far it keeps away the workloads that it avoids
    quota: int | None  # of GPUs
    steps: tuple[Step, ...]

    @property
    def workloads(self) -> list[Workload]:
        """Each as it is at every step that names it."""
        return [each for step in self.steps for each in step.workloads]

    @property
    def storages(self) -> set[str]:
        return {each.storage for each in self.workloads}


def scenario(seed: int) -> Scenario:
    chance = Random(seed)
    nodes = tuple(_nodes(chance))
    has_priorities = chance.random() < 0.25
    workloads = []
    for name in "uvw"[: chance.choice([1, 2, 2, 3])]:
        # One that could run nowhere shows little.
        options = [_workload(chance, name, has_priorities) for _ in range(3)]
        workloads.append(next((each for each in options if each.could_fit(nodes)), options[0]))
    needs = [each.pods * each.gpus for each in workloads]
    # A bare pod that a quota refuses is never created.
    has_quota = chance.random() < 0.2 and all(each.kind != "Pods" for each in workloads)
    quota = chance.choice([max(needs), sum(needs)]) if has_quota else None
    arrivals = [workloads] if chance.random() < 0.4 else [[each] for each in workloads]
    steps = (*(Step("create", tuple(each)) for each in arrivals), *_changes(chance, workloads))
    refuses: Level = chance.choice(["host", "leaf", "zone"])
    return Scenario(seed, nodes, chance.choice(nodes), refuses, quota, steps)


def _nodes(chance: Random) -> Iterator[Node]:
    for leaf, zone in zip("abc", ["y", "z", chance.choice("yz")], strict=True):
        fast, disks = chance.choice([0, 0.7, 1, 1]), chance.choice([0, 1, 1, 2])
        attaches = chance.random() < 0.6
        for number in range(chance.choice([2, 2, 3, 4])):
            is_fast, tainted = chance.random() < fast, chance.random() < 0.1
            yield Node(f"{leaf}{number}", leaf, zone, is_fast, tainted, disks, attaches)


def _workload(chance: Random, name: str, has_priorities: bool) -> Workload:
    kinds: list[Kind] = ["Job", "Deployment", "StatefulSet", "Pods"]
    [kind] = chance.choices(kinds, [4, 4, 3, 1])
    surge, unavailable = chance.choice([("25%", "25%"), (1, 0), (0, 1), ("100%", 0)])
    plain = Workload(
        name,
        kind,
        pods=chance.choice([2, 2, 3, 4]),
        gpus=chance.choice([1, 4, 8, 8]),
        asks_for_level=chance.random() < 0.4,
        # Nothing would make a preempted bare pod again.
        urgent=has_priorities and (kind == "Pods" or chance.random() < 0.5),
        ordered=kind == "StatefulSet" and chance.random() < 0.5,
        max_surge=surge,
        max_unavailable=unavailable,
    )
    # Nor one that kube-scheduler refuses, for a cause that closeranks doesn't count.
    storage = ["shared", "local", "local", "provisioned"] + ["limited"] * (kind != "Pods")
    traits: list[tuple[str, list[object]]] = [
        ("selects_fast", ["nodeSelector", "runtimeClass"]),
        ("tolerates", [True]),
        ("host_port", [True]),
        ("one_per_node", ["antiAffinity", "spread"]),
        ("avoids_lone_pod", ["host", "leaf", "zone"]),
        ("avoided_by_lone_pod", [True]),
        ("default_cpu", [True]),
        *[("storage", [*storage])] * 3,
    ]
    some = chance.sample(traits, chance.choice([0, 1, 1, 2]))
    return replace(plain, **{trait: chance.choice(values) for trait, values in some})  # type: ignore[arg-type]


def _changes(chance: Random, workloads: list[Workload]) -> Iterator[Step]:
    verbs: dict[Kind, list[Verb]] = {
        "Job": ["suspend", "suspend", "drain", "finish", "delete"],
        "Deployment": ["scale", "scale", "roll", "roll", "roll", "drain", "delete"],
        "StatefulSet": ["scale", "scale", "roll", "roll", "drain", "delete"],
        "Pods": ["delete"],
    }
    present, is_drained = {each.name: each for each in workloads}, False
    for _ in range(chance.choice([1, 2, 3])):
        if not present:
            return
        before = chance.choice(list(present.values()))
        verb = chance.choice(verbs[before.kind]) if before.active else "resume"
        if verb == "drain":
            verb, is_drained = "uncordon" if is_drained else "drain", not is_drained
        sizes = [pods for pods in range(1, 7) if pods != before.pods]
        after = present[before.name] = replace(
            before,
            pods=chance.choice(sizes) if verb == "scale" else before.pods,
            revision=before.revision + (verb == "roll"),
            active=verb not in ("suspend", "finish", "delete"),
        )
        if verb in ("finish", "delete"):
            del present[before.name]
        yield Step(verb, (after,))
    yield from (
        Step("resume", (replace(w, active=True),)) for w in present.values() if not w.active
    )
