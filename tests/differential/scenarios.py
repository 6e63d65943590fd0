"""What a seed stands for: a small fleet, a few workloads, and what is done to them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Literal, NamedTuple, get_args

Kind = Literal["Job", "Deployment", "StatefulSet", "Pods"]
Level = Literal["host", "leaf", "zone"]
Change = Literal["create", "scale", "roll", "suspend", "resume", "finish", "delete"]
# Each strikes the node of a workload's first pod, or that node's leaf, or every node.
Mishap = Literal[
    "drain", "uncordon", "reject", "lose GPUs", "lose all GPUs", "regain GPUs", "add a DaemonSet"
]
Verb = Change | Mishap
Hazard = Literal["rejection", "lost GPUs", "backlog", "budgets", "pod webhook", "late DaemonSet"]
Outage = Literal["closeranks is away", "kube-scheduler is away", "closeranks is uninstalled"]
Storage = Literal[
    "",
    "shared",  # one bound claim for all its pods, in the second zone
    "local",  # a claim for each pod, on the static volumes of some nodes
    "provisioned",  # a claim for each pod, of a class that allows only the second zone
    "limited",  # likewise in any zone, but some nodes can attach no volume
]

GPUS = 8  # of each node
# The last digit of a seed says which of these it is sure to have.
_THEMES = (None, *get_args(Hazard), *get_args(Outage))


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
    # Or another webhook adds the toleration to its pods, called before closeranks or after.
    tolerates: Literal["", "template", "before", "after"] = ""
    host_port: bool = False
    one_per_node: Literal["", "antiAffinity", "spread"] = ""
    avoids_lone_pod: Level | None = None
    avoided_by_lone_pod: bool = False
    default_cpu: bool = False  # takes over half a node's, by the namespace's LimitRange
    storage: Storage = ""
    budget: int | None = None  # the maxUnavailable of its PodDisruptionBudget
    # What the steps change
    revision: int = 1
    active: bool = True

    @property
    def is_strict(self) -> bool:
        """Whether it may wait for a domain, by the rule in docs/placement.md."""
        independent = self.kind == "Deployment" or (self.kind == "Job" and self.gpus == 1)
        is_single = self.kind == "Job" and self.pods == 1
        return self.asks_for_level or not (independent or is_single)

    @property
    def is_service(self) -> bool:
        return self.kind in ("Deployment", "StatefulSet")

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
    outage: Outage | None = None
    outage_step: int = 0  # the index of the step that is taken during it

    @property
    def workloads(self) -> list[Workload]:
        """Each as it is at every step that names it."""
        return [each for step in self.steps for each in step.workloads]

    @property
    def storages(self) -> set[str]:
        return {each.storage for each in self.workloads}


def scenario(seed: int) -> Scenario:
    chance, theme = Random(seed), _THEMES[seed % len(_THEMES)]
    hazards = {theme, chance.choice(get_args(Hazard)) if chance.random() < 0.25 else None}
    is_crowded = not hazards.isdisjoint(["backlog", "budgets"])
    nodes = tuple(_nodes(chance, is_crowded, all_tainted="pod webhook" in hazards))
    has_priorities = is_crowded or chance.random() < 0.25
    workloads = []
    for name in "uvw"[: chance.choice([1, 2] if is_crowded else [1, 2, 2, 3])]:
        # One that could run nowhere shows little.
        options = [
            _exposed(chance, _workload(chance, name, has_priorities), hazards) for _ in range(3)
        ]
        workloads.append(next((each for each in options if each.could_fit(nodes)), options[0]))

    quota = None
    if is_crowded:
        *early, last = workloads = [*workloads[:-1], replace(workloads[-1], urgent=True)]
        arrivals = [*([each] for each in early), _crowd(chance, nodes, early, hazards), [last]]
    else:
        arrivals = [workloads] if chance.random() < 0.4 else [[each] for each in workloads]
        # A bare pod that a quota refuses is never created.
        if chance.random() < 0.2 and all(each.kind != "Pods" for each in workloads):
            needs = [each.pods * each.gpus for each in workloads]
            quota = chance.choice([max(needs), sum(needs)])
    steps = [*(Step("create", tuple(each)) for each in arrivals), *_changes(chance, workloads)]
    _add_mishaps(chance, steps, hazards)

    refuses: Level = chance.choice(["host", "leaf", "zone"])
    plain = Scenario(seed, nodes, chance.choice(nodes), refuses, quota, tuple(steps))
    if theme not in get_args(Outage):
        return plain
    making_pods = [n for n, step in enumerate(steps) if step.verb in ("scale", "roll", "resume")]
    return replace(
        plain, outage=theme, outage_step=chance.choice([*making_pods, len(arrivals) - 1])
    )


def _nodes(chance: Random, few: bool, *, all_tainted: bool) -> Iterator[Node]:
    for leaf, zone in zip("abc", ["y", "z", chance.choice("yz")], strict=True):
        fast, disks = chance.choice([0, 0.7, 1, 1]), chance.choice([0, 1, 1, 2])
        attaches = chance.random() < 0.6
        for number in range(chance.choice([1, 2, 2, 3] if few else [2, 2, 3, 4])):
            is_fast, tainted = chance.random() < fast, all_tainted or chance.random() < 0.1
            yield Node(f"{leaf}{number}", leaf, zone, is_fast, tainted, disks, attaches)


def _exposed(chance: Random, workload: Workload, hazards: set[object]) -> Workload:
    """With the traits that make the hazards matter to it."""
    if "rejection" in hazards and workload.kind == "Pods":
        workload = replace(workload, kind="Job")  # nothing would make a rejected bare pod again
    if "pod webhook" in hazards:
        workload = replace(workload, tolerates=chance.choice(["before", "after"]))
    if "budgets" in hazards and workload.is_service:
        workload = replace(workload, budget=chance.choice([0, 1]))
    if "late DaemonSet" in hazards and chance.random() < 0.7:
        workload = replace(workload, default_cpu=True)
    return workload


def _crowd(
    chance: Random, nodes: Sequence[Node], early: Sequence[Workload], hazards: set[object]
) -> list[Workload]:
    """Work of a low priority that fills the fleet: services with budgets, or a backlog of Jobs."""
    free = max(len(nodes) - sum(each.pods * each.gpus // GPUS for each in early), 1)
    if "backlog" in hazards:
        return [Workload(f"q{n}", "Job", 1, GPUS, tolerates="template") for n in range(free + 2)]
    service = Workload("", "Deployment", 2, GPUS, tolerates="template")
    return [
        replace(
            service,
            name=f"q{n}",
            asks_for_level=chance.random() < 0.4,
            budget=chance.choice([None, 0, 1]),
        )
        for n in range((free + 1) // 2)
    ]


def _add_mishaps(chance: Random, steps: list[Step], hazards: set[object]) -> None:
    """Each comes before some step, which then has to live with it."""

    def insert(place: int, verb: Mishap) -> None:
        steps.insert(place, Step(verb, steps[place - 1].workloads[-1:] if place else ()))

    if "rejection" in hazards:
        insert(chance.choice([0, chance.randrange(len(steps))]), "reject")
    if "late DaemonSet" in hazards:
        insert(chance.randrange(1, len(steps)), "add a DaemonSet")
    if "lost GPUs" in hazards:
        place = chance.randrange(1, len(steps))
        insert(place, chance.choice(["lose GPUs", "lose all GPUs"]))
        insert(place + chance.choice([1, 2]), "regain GPUs")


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
        ("tolerates", ["template"]),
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
