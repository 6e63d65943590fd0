"""Instance families, and the network levels that their nodes will have once they exist."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from webhook.topology.levels import Level
from webhook.workloads.selectors import Selector
from webhook.workloads.shape import PodShape

INSTANCE_TYPE_KEYS = ("node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type")
FAMILY_KEYS = ("karpenter.k8s.aws/instance-family", "eks.amazonaws.com/instance-family")


def family_of(instance_type: str) -> str:
    """`p5` for `p5.48xlarge`, and for HyperPod's `ml.p5.48xlarge`."""
    return instance_type.removeprefix("ml.").partition(".")[0]


@dataclass(frozen=True, slots=True)
class Families:
    levels: Mapping[str, tuple[Level, ...]] = field(default_factory=dict)
    without_topology: tuple[str, ...] = ()  # patterns
    ultra_servers: frozenset[str] = frozenset()

    def entry_for(self, instance_type: str) -> str:
        """Its family, unless it is a size that the table excepts from that."""
        size = instance_type.removeprefix("ml.")
        return size if size in self.without_topology else family_of(instance_type)

    def lacks_topology(self, family: str) -> bool:
        return family not in self.levels and any(
            fnmatchcase(family, pattern) for pattern in self.without_topology
        )

    def common_levels(self, families: Iterable[str]) -> tuple[Level, ...]:
        """The levels that all of `families` have; none if one of them is unknown."""
        each = [self.levels.get(family, ()) for family in families]
        return tuple(level for level in each[0] if all(level in e for e in each)) if each else ()

    def selected_by(self, shape: PodShape) -> frozenset[str]:
        """The families that a pod is confined to. Empty if it isn't confined."""
        limits = [self._named(shape.selector)]
        for terms in shape.choices:
            named = [self._named(term) for term in terms]
            if all(named):
                limits.append(frozenset().union(*named))
        return _intersection(limits)

    @property
    def _known(self) -> set[str]:
        return {*self.levels, *(size for size in self.without_topology if "." in size)}

    def _named(self, selector: Selector) -> frozenset[str]:
        limits = []
        for key, operator, values in selector:
            families = frozenset(map(self.entry_for, values) if operator == "In" else ())
            if key in INSTANCE_TYPE_KEYS or key in FAMILY_KEYS:
                limits.append(frozenset(family for family in families if "$" not in family))
            elif all("." in value for value in values) and families <= self._known:
                limits.append(families)  # a team's own label, whose values are instance types
        return _intersection(limits)


def _intersection(limits: list[frozenset[str]]) -> frozenset[str]:
    known = [limit for limit in limits if limit]
    return known[0].intersection(*known[1:]) if known else frozenset()
