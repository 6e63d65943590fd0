"""Unwell nodes and windows in a history, and what must hold beside them."""

import random
from collections import Counter
from functools import partial
from typing import NamedTuple

from tests.simulation.cluster import Cluster
from tests.simulation.model import Node
from tests.simulation.writer import Stopped
from tests.troubled_nodes import window
from webhook import keys
from webhook.scheduler.operations import Operation, Release
from webhook.scheduler.status import EvictionReason


class _Window(NamedTuple):
    leaf: str
    start: int
    end: int
    lead: int
    drains: bool


class Upkeep:
    """One node at a time is unwell, since closeranks ignores marks on most of a pool."""

    def __init__(self, cluster: Cluster, chance: random.Random) -> None:
        self.stops: Counter[str] = Counter()  # of bound pods that were taken off a node, by reason
        self._cluster = cluster
        self._released: set[str] = set()
        nodes, at = list(cluster.nodes.values()), chance.uniform(0, 40)
        for node in chance.choices(nodes, k=chance.randint(1, 2)):
            cluster.after(at, partial(self._mark, node, True))
            cluster.after(
                at := at + chance.choice([20, 300, 300]), partial(self._mark, node, False)
            )
        start, lead = chance.randint(20, 200), chance.choice([0, 0, 60])
        end = start + chance.choice([60, 400])
        self._window = w = _Window(
            chance.choice(nodes).leaf, start, end, lead, chance.random() < 0.5
        )
        cluster.define(
            window(w.leaf, start, f"{end - start}s", leadTime=f"{lead}s", drain=w.drains)
        )
        for moment in (start - lead, start):
            cluster.after(max(moment, 0), partial(cluster.note, "a window closes"))
        self._others, cluster.on_stop, cluster.closed = cluster.on_stop, self._check, self._closed

    def check_step(self, operations: list[Operation]) -> None:
        """No gang is sent to a node that is unwell, or that a window takes before it would end."""
        cluster, w = self._cluster, self._window
        for release in (each for each in operations if isinstance(each, Release)):
            pod, is_new = cluster.pods.get(release.pod.uid), release.pod.uid not in self._released
            self._released.add(release.pod.uid)
            node = cluster.nodes.get(release.assignment.host) if release.assignment else None
            if not (is_new and pod and pod.workload and node) or cluster.replica.unseen:
                continue
            assert node.name not in cluster.unwell, f"{pod.uid} is sent to an unwell node"
            joins = any(each.node or not each.gated for each in pod.workload.pods.values())
            reach = 0 if joins else pod.workload.gang_spec.time_limit or w.lead
            is_closed = node.leaf == w.leaf and w.start - reach <= cluster.now < w.end
            assert not is_closed, f"{pod.uid} is sent into a window"

    def _mark(self, node: Node, is_unwell: bool) -> None:
        cluster = self._cluster
        (cluster.unwell.add if is_unwell else cluster.unwell.discard)(node.name)
        if node.name in cluster.nodes:
            cluster.put_node(node)

    def _closed(self) -> set[str]:
        cluster, w = self._cluster, self._window
        until_end = (n.name for n in cluster.nodes.values() if n.leaf == w.leaf)
        return cluster.unwell | set(until_end if cluster.now <= w.end else ())

    def _check(self, stopped: Stopped) -> None:
        """Only movable work is moved, and nothing else is stopped unless the window says so."""
        (now, evict, pods), w = stopped, self._window
        if evict.beneficiary.namespace != self._cluster.replica.cache.own_namespace:
            self._others(stopped)
            return
        self._cluster.note("work is taken off a node")
        self.stops[f"{evict.reason} off a node"] += sum(bool(pod.node) for pod in pods)
        for pod in pods:
            assert pod.workload
            if evict.reason is EvictionReason.MAINTENANCE:
                assert w.drains and now >= w.start, f"{pod.uid} is drained unasked"
            else:
                assert keys.MOVABLE in pod.workload.annotations, f"{pod.uid} is not movable"
