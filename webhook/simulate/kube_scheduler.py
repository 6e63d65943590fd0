"""Where kube-scheduler would put a pod, with its default profile."""

from collections.abc import Collection

import numpy as np

from webhook.capacity.arrays import Counts, Ids
from webhook.capacity.fleet import Fleet
from webhook.capacity.records import Footprint
from webhook.fit.snapshot import Snapshot
from webhook.workloads.affinity import NODE_PREFERENCES, PREFERRED
from webhook.workloads.objects import Json, sequence
from webhook.workloads.selectors import label_selector, matches, node_term
from webhook.workloads.shape import PodShape

_AFFINITY_WEIGHT = 2  # of NodeAffinity and of InterPodAffinity, where NodeResourcesFit has 1


class KubeScheduler:
    def __init__(self, fleet: Fleet, resource: str) -> None:
        self._fleet = fleet
        self._resource = resource
        self._nominated: dict[str, tuple[int, Footprint]] = {}  # by uid, with the node's slot

    def nominate(self, uid: str, node: str, footprint: Footprint | None = None) -> None:
        self._nominated.pop(uid, None)
        if node and footprint:
            self._nominated[uid] = self._fleet.table.slots[node], footprint

    def room_for(self, shape: PodShape) -> int:
        return int(self._fleet.room(shape).fits.sum())

    def has_room(self, shape: PodShape, node: str) -> bool:
        table, slot = self._fleet.table, self._fleet.table.slots[node]
        return (
            table.usable.item(slot) and table.free[self._resource].item(slot) >= shape.accelerators
        )

    def best_node(self, pod: Json, shape: PodShape) -> str | None:
        """A pod's processors and memory are taken to be its share of the node's GPUs. Of nodes
        that score the same, kube-scheduler takes any, and this takes the first."""
        table = self._fleet.table
        feasible = np.flatnonzero(self._fleet.room(shape).fits)
        if len(feasible) and self._nominated:
            left = table.free[self._resource] - self._nominated_ahead_of(pod)
            feasible = feasible[left[feasible] >= shape.accelerators]
        if not len(feasible):
            return None
        free = table.free[self._resource][feasible] - shape.accelerators
        score = free / table.allocatable[self._resource][feasible]
        if len(feasible) > 1:
            by_node, by_pods = self._node_affinity(pod)[feasible], self._pod_affinity(pod)[feasible]
            by_pods -= by_pods.min()
            score += _AFFINITY_WEIGHT * (by_node / max(by_node.max(), 1))
            score += _AFFINITY_WEIGHT * (by_pods / max(by_pods.max(), 1))
        return table.names[feasible.item(score.argmax())]

    def victims(self, shape: PodShape, priority: int, among: Collection[str] = ()) -> list[str]:
        """The pods of one node whose leaving makes room: the lowest priority, then the fewest."""
        fleet, pods = self._fleet, self._fleet.pods
        if not len(lower := pods.below(priority)):
            return []
        kept = {slot for slot, each in self._nominated.values() if each.priority >= priority}
        slots = np.flatnonzero(Snapshot(fleet).without(lower).by_node(shape)).tolist()
        slots = [slot for slot in slots if slot not in kept or fleet.table.names[slot] in among]
        slots = [s for name in among if (s := fleet.table.slots[name]) in slots] or slots
        choices = (self._fewest(lower[pods.slots[lower] == slot], shape) for slot in slots)
        rows = min(choices, key=lambda rows: (pods.priorities[rows].max(), len(rows)), default=[])
        return [pods.uids[row] for row in rows]

    def _nominated_ahead_of(self, pod: Json) -> Counts:
        """Accelerators, by node."""
        taken = np.zeros(self._fleet.table.capacity, np.int64)
        for uid, (slot, footprint) in self._nominated.items():
            if uid != pod["metadata"]["uid"] and footprint.priority >= pod["spec"]["priority"]:
                taken[slot] += footprint.accelerators
        return taken

    def _fewest(self, rows: Ids, shape: PodShape) -> list[int]:
        pods = self._fleet.pods
        free, taken = self._fleet.table.free[self._resource].item(pods.slots[rows[0]]), []
        for row in rows[np.argsort(pods.priorities[rows], kind="stable")].tolist():
            taken.append(row)
            if (free := free + pods.traits(row).footprint.accelerators) >= shape.accelerators:
                break
        return taken

    def _node_affinity(self, pod: Json) -> Counts:
        table = self._fleet.table
        score = np.zeros(table.capacity, np.int64)
        for term in sequence(pod, *NODE_PREFERENCES):
            score += term["weight"] * table.labels.selecting(node_term(term["preference"]))
        return score

    def _pod_affinity(self, pod: Json) -> Counts:
        """Each pod that a term selects adds its weight to the nodes of that pod's domain."""
        table, pods = self._fleet.table, self._fleet.pods
        score = np.zeros(table.capacity, np.int64)
        for relation, sign in (("podAffinity", 1), ("podAntiAffinity", -1)):
            for weighted in sequence(pod, "spec", "affinity", relation, PREFERRED):
                term = weighted["podAffinityTerm"]
                if column := table.labels.columns.get(term["topologyKey"]):
                    rows = self._selected(term, pod["metadata"]["namespace"])
                    counts = np.bincount(column.ids[pods.slots[rows]], minlength=len(column.values))
                    counts[0] = 0  # nodes without the label
                    score += sign * weighted["weight"] * counts[column.ids]
        return score

    def _selected(self, term: Json, namespace: str) -> Ids:
        """Admission's terms look in the pod's own namespace, or in all."""
        selector = label_selector(term["labelSelector"])
        return self._fleet.pods.matching(
            lambda name: "namespaceSelector" in term or name == namespace,
            lambda traits: matches(selector, dict(traits.labels)),
        )
