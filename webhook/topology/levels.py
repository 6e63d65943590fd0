"""Network levels, and which of them a node has."""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from webhook import keys
from webhook.workloads.selectors import Selector, matches

BOTTOM = "bottom"

# Spreading over these is for resilience, even where a Topology also counts them as levels.
FAILURE_DOMAIN_KEYS = frozenset(
    {
        keys.HOSTNAME,
        keys.ZONE,
        keys.REGION,
        "topology.k8s.aws/zone-id",
        "failure-domain.beta.kubernetes.io/zone",
        "failure-domain.beta.kubernetes.io/region",
    }
)


@dataclass(frozen=True, slots=True)
class Level:
    name: str
    key: str
    optional: bool = False  # a node may lack it and still belong to the hierarchy
    on_request: bool = False  # never taken for `bottom`


@dataclass(frozen=True, slots=True)
class Hierarchy:
    """Levels from broad to narrow.

    A `claimed` hierarchy owns the nodes that it selects. An `automatic` one serves unclaimed nodes
    that carry its labels. An `onRequest` one serves only workloads that name one of its levels.
    """

    name: str
    levels: tuple[Level, ...]
    use: Literal["claimed", "automatic", "onRequest"] = "claimed"
    selector: Selector = ()

    def levels_on(self, labels: Mapping[str, str]) -> tuple[Level, ...]:
        """The levels that a node has, or none if it lacks one that it must have."""
        present = tuple(level for level in self.levels if labels.get(level.key))
        complete = all(level.optional or level in present for level in self.levels)
        return present if complete and matches(self.selector, labels) else ()


class Levels:
    """Every hierarchy in force, in order of preference."""

    def __init__(self, hierarchies: Iterable[Hierarchy]) -> None:
        order = ("claimed", "automatic", "onRequest")
        self.hierarchies = tuple(sorted(hierarchies, key=lambda h: order.index(h.use)))
        levels = [level for hierarchy in self.hierarchies for level in hierarchy.levels]
        self._names = {level.key: level.name for level in reversed(levels)}
        self.known = {BOTTOM, *self._names, *(level.name for level in levels)}
        selecting = (each.key for hierarchy in self.hierarchies for each in hierarchy.selector)
        self.read_keys = frozenset((*self._names, *selecting))  # all that `of_node` looks at
        self.network_keys = frozenset(
            key
            for key, name in self._names.items()
            if key not in FAILURE_DOMAIN_KEYS and name not in ("zone", "region")
        )

    def name(self, key: str) -> str:
        return self._names.get(key, key)

    def unknown(self, level: str) -> str | None:
        """Why `level` can't be used, or None if it is `bottom`, a level's name or its key."""
        if level in self.known:
            return None
        close = difflib.get_close_matches(level[:317], self.known, n=1)
        if close:
            return f"{level!r} is not a level; did you mean {close[0]!r}?"
        return f"{level!r} is not a level, such as 'bottom', 'layer-2', 'zone' or a Topology's key."

    def may_contain(self, outer: str, inner: str) -> bool:
        """Whether some hierarchy has `outer` at or above `inner`."""
        if inner == BOTTOM or self.is_site(outer):
            return True
        depths = ((depth_of(outer, h.levels), depth_of(inner, h.levels)) for h in self.hierarchies)
        return any(a is not None and b is not None and a <= b for a, b in depths)

    def of_node(self, labels: Mapping[str, str], level: str = BOTTOM) -> tuple[Level, ...]:
        """The levels by which a node is placed when a workload asks for `level`.

        A node that two Topologies claim belongs to neither, nor to an automatic one.
        """
        claims = [h for h in self.hierarchies if h.use == "claimed" and matches(h.selector, labels)]
        for hierarchy in self.hierarchies:
            if hierarchy.use == "claimed":
                usable = claims == [hierarchy]
            elif hierarchy.use == "automatic":
                usable = len(claims) < 2
            else:
                usable = level != BOTTOM
            found = hierarchy.levels_on(labels) if usable else ()
            if depth_of(level, found) is None:
                continue
            if hierarchy.use == "onRequest" and found[-1].key != keys.HOSTNAME:
                # Inside a zone, a gang should still gather in the network.
                found += tuple(each for each in self.of_node(labels) if each not in found)
            return found
        return ()

    def is_site(self, level: str) -> bool:
        return any(
            level in (each.name, each.key) and each.key != keys.HOSTNAME
            for hierarchy in self.hierarchies
            if hierarchy.use == "onRequest"
            for each in hierarchy.levels
        )


def depth_of(level: str, levels: tuple[Level, ...]) -> int | None:
    """Where `level` stands among `levels`, the broadest being 0."""
    for depth in reversed(range(len(levels))):
        found = levels[depth]
        if level in (found.name, found.key) or (level == BOTTOM and not found.on_request):
            return depth
    return None
