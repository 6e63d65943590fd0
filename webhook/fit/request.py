"""What a gang needs, apart from who it is."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from webhook.capacity.layout import Span
from webhook.fit.gang_spec import Provisioning
from webhook.policy.placement import Strategy
from webhook.workloads.accelerators import is_accelerator
from webhook.workloads.shape import PodShape


class PodSet(NamedTuple):
    shape: PodShape
    pods: int


Group = tuple[PodSet, ...]  # in rank order


def merged(pod_sets: Group) -> list[PodSet]:
    """One pod_set for each shape. The hardest to fit comes first."""
    if len(pod_sets) == 1:
        return list(pod_sets)
    counts: Counter[PodShape] = Counter()
    for shape, pods in pod_sets:
        counts[shape] += pods
    return sorted(map(PodSet._make, counts.items()), key=_difficulty, reverse=True)


def _difficulty(pod_set: PodSet) -> tuple[int, int, int]:
    return (
        pod_set.shape.accelerators,
        len(pod_set.shape.choices) + len(pod_set.shape.selector),
        pod_set.pods,
    )


def partitioned(pod_sets: Group, size: int) -> tuple[Group, ...]:
    """Runs of `size` consecutive ranks."""
    groups: list[list[PodSet]] = []
    space = 0
    for shape, pods in pod_sets:
        while pods:
            if not space:
                groups.append([])
                space = size
            taken = min(pods, space)
            groups[-1].append(PodSet(shape, taken))
            pods, space = pods - taken, space - taken
    return tuple(map(tuple, groups))


@dataclass(frozen=True)
class TopologyRequest:
    groups: tuple[Group, ...]  # the partitions, or one group if there are none
    level: str  # the gang's own, as a name or key
    broadest: str  # the broadest that it may take now
    tree: str  # the broadest that it may ever take, which decides the hierarchy
    strategy: Strategy = "best-fit"
    partition_level: str = ""
    spread_level: str = ""  # partitions, or else sibling gangs, keep apart at this level
    siblings: tuple[str, ...] = ()  # a node of each group to keep apart from
    spare_nodes: int = 0  # a domain that has so many nodes to spare is preferred
    mixes_types: bool = False  # it need not stay on one instance type

    @cached_property
    def pod_sets(self) -> list[PodSet]:
        return merged(tuple(pod_set for group in self.groups for pod_set in group))

    @property
    def pods(self) -> int:
        return sum(pod_set.pods for pod_set in self.pod_sets)

    @property
    def scarce_resource(self) -> str:
        shape = self.pod_sets[0].shape
        names = [name for name, _ in shape.requests]
        accelerators = (name for name in names if is_accelerator(name, shape.worths))
        return next(accelerators, "cpu" if "cpu" in names else names[0])

    @property
    def span(self) -> Span:
        # Partitions that keep apart need all the room of the gang's own level.
        gathers = not (self.spread_level and self.partition_level)
        return Span(self.level, self.broadest, gathers)

    @property
    def simple(self) -> bool:
        """Whether a domain's count alone says if the gang fits."""
        return len(self.pod_sets) == 1 and not self.partition_level


class NodeRequest(NamedTuple):
    """What a gang asks of an autoscaler."""

    name: str
    gang: str  # for people: its namespace and workload
    settings: Provisioning
    pod_sets: tuple[PodSet, ...]  # each shape has one choice of nodes, and no selector
