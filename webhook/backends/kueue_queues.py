"""Kueue's queues, as far as they tell who can place a gang: Kueue, or the closeranks gate."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from webhook.workloads.objects import Json, api_group, dig, mapping, name_of, sequence
from webhook.workloads.shape import PodShape

GROUP = "kueue.x-k8s.io"
VERSIONS = ("v1beta2", "v1beta1")  # what is read here is the same in both
Key = tuple[str, str]  # a namespace, or "" for what has none, and a name


_PREEMPTOR = re.compile("JobUID: ([0-9a-f-]{36})")


def preemptor_of(workload: Json) -> str | None:
    """The uid of the job for which Kueue has preempted this Workload. Only a message tells it."""
    for condition in sequence(workload, "status", "conditions"):
        is_preempted = (dig(condition, "type"), dig(condition, "status")) == ("Preempted", "True")
        if is_preempted and (found := _PREEMPTOR.search(str(dig(condition, "message")))):
            return found[1]
    return None


class Flavor(NamedTuple):
    topology: str = ""
    node_labels: Mapping[str, str] = {}

    def suits(self, shape: PodShape) -> bool:
        known = self.node_labels
        return all(each.accepts(known[each.key]) for each in shape.selector if each.key in known)


class ResourceGroup(NamedTuple):
    resources: frozenset[str]
    without_quota: Mapping[str, frozenset[str]]  # by flavor: the resources that it has none of


def _cluster_queue(obj: Json) -> tuple[ResourceGroup, ...]:
    def without_quota(flavor: Json) -> frozenset[str]:
        quotas = map(mapping, sequence(flavor, "resources"))
        return frozenset(str(q.get("name")) for q in quotas if str(q.get("nominalQuota")) == "0")

    return tuple(
        ResourceGroup(
            frozenset(map(str, sequence(group, "coveredResources"))),
            {str(dig(each, "name")): without_quota(each) for each in sequence(group, "flavors")},
        )
        for group in sequence(obj, "spec", "resourceGroups")
    )


def _flavor(obj: Json) -> Flavor:
    return Flavor(str(dig(obj, "spec", "topologyName") or ""), mapping(obj, "spec", "nodeLabels"))


def _levels(obj: Json) -> frozenset[str]:
    return frozenset(str(dig(level, "nodeLabel")) for level in sequence(obj, "spec", "levels"))


# By kind: its plural, and what is kept of one.
READERS: dict[str, tuple[str, Callable[[Json], Any]]] = {
    "LocalQueue": ("localqueues", lambda obj: str(dig(obj, "spec", "clusterQueue"))),
    "ClusterQueue": ("clusterqueues", _cluster_queue),
    "ResourceFlavor": ("resourceflavors", _flavor),
    "Topology": ("topologies", _levels),
}


@dataclass(slots=True)
class KueueQueues:
    kept: dict[str, Mapping[Key, Any]] = field(default_factory=dict)  # by kind

    @classmethod
    def among(cls, objects: Iterable[Json], namespace: str) -> "KueueQueues | None":
        """None if there is no ClusterQueue. `namespace` is for a LocalQueue that names none."""
        kept: dict[str, dict[Key, Any]] = {kind: {} for kind in READERS}
        for obj in objects:
            if api_group(obj) == GROUP and (kind := obj["kind"]) in READERS:
                own = dig(obj, "metadata", "namespace") or namespace if kind == "LocalQueue" else ""
                kept[kind][own, name_of(obj)] = READERS[kind][1](obj)
        return cls({**kept}) if kept["ClusterQueue"] else None

    def topology_levels(
        self, namespace: str, queue: str, shapes: Iterable[PodShape]
    ) -> frozenset[str] | None:
        """The keys at which Kueue can place these pods. None if it can admit them by quota alone.

        A pod that names a level is refused every flavor with no Topology, and one that names none
        is refused those that have one, unless the queue has no others.
        """
        cluster_queue = self._find("LocalQueue", queue, namespace)
        topologies: set[str] = set()
        for shape in shapes:
            for group in self._find("ClusterQueue", cluster_queue) or ():
                if all(names := [each.topology for each in self._flavors(group, shape)]):
                    topologies.update(names)
        levels = [self._find("Topology", name) or frozenset() for name in topologies]
        return frozenset().union(*levels) if topologies else None

    def _flavors(self, group: ResourceGroup, shape: PodShape) -> list[Flavor]:
        """Those that the pods would get. One with no quota counts only if all have to borrow."""
        wanted = group.resources.intersection(name for name, _ in shape.requests)
        flavors = {
            name: flavor
            for name in (group.without_quota if wanted else ())
            if (flavor := self._find("ResourceFlavor", name) or Flavor()).suits(shape)
        }
        own = [f for name, f in flavors.items() if wanted.isdisjoint(group.without_quota[name])]
        return own or list(flavors.values())

    def _find(self, kind: str, name: str | None, namespace: str = "") -> Any:
        return self.kept.get(kind, {}).get((namespace, name or ""))
