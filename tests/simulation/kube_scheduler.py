"""A made-up kube-scheduler. It binds pods one by one, and knows of no gang."""

from collections import Counter
from typing import TYPE_CHECKING

from tests.simulation.model import Node, Pod
from webhook import keys

if TYPE_CHECKING:
    from tests.simulation.cluster import Cluster


class KubeScheduler:
    def __init__(self, cluster: "Cluster") -> None:
        self.away_until = 0.0
        self.preempted: list[Pod] = []
        self._cluster = cluster
        self._is_due = False

    def leave(self, seconds: float) -> None:
        self.away_until = max(self.away_until, self._cluster.now + seconds)
        self._cluster.after(seconds, self.wake)

    def wake(self) -> None:
        if not self._is_due and self.pending():
            self._is_due = True
            self._cluster.agenda.soon(self._schedule_all)

    def pending(self) -> list[Pod]:
        pods = self._cluster.pods.values()
        return [pod for pod in pods if not (pod.node or pod.gated or pod.held)]

    def _schedule_all(self) -> None:
        self._is_due = False
        if self._cluster.now >= self.away_until:
            for pod in sorted(self.pending(), key=lambda pod: -pod.priority):
                self._schedule(pod)

    def _schedule(self, pod: Pod) -> None:
        """The node that was cleared for it or its host, if that has room, or else any other."""
        cluster, workload = self._cluster, pod.workload
        if pod.uid not in cluster.pods or not (workload and workload.scheduled):
            return
        if workload.scheduler != keys.DEFAULT_SCHEDULER:
            return
        host = pod.assignment.host if pod.assignment else ""
        allowed = [node.name for node in cluster.nodes.values() if self._allows(node, pod)]
        allowed.sort(key=lambda name: (name != pod.nominated, name != host, name not in pod.places))
        kept = self._kept_from(pod)
        lacking = {
            name: pod.gpus + kept[name] + cluster.used[name] - cluster.nodes[name].gpus
            for name in allowed
        }
        if node := next((name for name in allowed if lacking[name] <= 0), None):
            if host and node != host:
                cluster.note(f"{pod.uid} is bound to another node than its host")
            cluster.bind(pod, node)
            return
        before = pod.unschedulable, pod.nominated
        pod.unschedulable = True
        if workload.preempts and not pod.has_claim:  # it doesn't preempt for devices
            pod.nominated = next((n for n in allowed if self._preempt(pod, n, lacking[n])), "")
        if before != (pod.unschedulable, pod.nominated):
            cluster.show(pod)

    def _allows(self, node: Node, pod: Pod) -> bool:
        assert pod.workload
        if node.refuses in (True, pod.workload.name):
            if pod.assignment and pod.assignment.host == node.name:
                self._cluster.note(f"{node.name} refuses {pod.uid}")
            return False
        required = pod.assignment.required if pod.assignment else ()
        return pod.workload.may_use(node) and all(r.accepts(node.label(r.key)) for r in required)

    def _kept_from(self, pod: Pod) -> Counter[str]:
        """A nomination keeps room from pods of no higher priority, but it keeps no device."""
        kept = Counter[str]()
        for rival in self._cluster.pods.values():
            if rival.nominated and not (rival.node or rival.has_claim) and rival is not pod:
                kept[rival.nominated] += rival.gpus * (rival.priority >= pod.priority)
        return kept

    def _preempt(self, pod: Pod, node: str, lacking: int) -> bool:
        """Returns whether the node will have room. No budget holds it back."""
        pods = self._cluster.pods.values()
        lower = [each for each in pods if each.node == node and each.priority < pod.priority]
        if sum(each.gpus for each in lower) < lacking:
            return False
        for victim in sorted(lower, key=lambda each: (not each.terminating, each.priority)):
            if lacking > 0:
                lacking -= victim.gpus
                self.preempted += [victim] * (not victim.terminating)
                self._cluster.delete(victim)
        return True
