"""What must hold in every history, judged by naive counts of the made-up cluster.

The invariants on stopping work are in harm.py.
"""

from collections import Counter, defaultdict
from collections.abc import Callable

from tests.builders import GPU, LAYER_3
from tests.simulation.cluster import Cluster
from tests.simulation.model import NODE_GPUS, Pod, Workload
from webhook.fit.assignment import PodAssignment
from webhook.keys import HOSTNAME
from webhook.scheduler.operations import Event, Evict, Operation, Release
from webhook.scheduler.status import EvictionReason, Reason

_TOLD_WITHIN_SECONDS = 12


class Invariants:
    """With `disturbed`, a host may be lost or taken between our look at it and its pod's binding.

    Nothing can then be said of room, so the invariants that count it are left out.
    """

    def __init__(self, cluster: Cluster, *, disturbed: bool) -> None:
        self.releases = 0
        self._cluster = cluster
        self._disturbed = disturbed
        self._scheduler = cluster.scheduler
        self._led_since = 0.0
        self._assigned: dict[str, PodAssignment | None] = {}
        self._first_pods: dict[Workload, list[Pod]] = {}
        self._owned: dict[Workload, tuple[object, Counter[str]]] = {}  # a run, and its GPUs

    def check_end(self) -> None:
        cluster = self._cluster
        unfinished = [workload.name for workload in cluster.workloads if not workload.finished]
        assert not unfinished, f"never finished: {unfinished}"
        assert cluster.scheduler
        gangs = cluster.scheduler.gangs
        assert not any(map(gangs.ledger.holders, Reason)), "room is still reserved"
        assert not (gangs.states or gangs.queue.gangs or cluster.gangs), "a gang is left behind"
        assert not any(each.requeued for each in cluster.workloads), "a Job is left suspended"

    def check_step(self, operations: list[Operation]) -> None:
        cluster = self._cluster
        if cluster.scheduler is not self._scheduler:
            self._scheduler, self._led_since = cluster.scheduler, cluster.now
            self._assigned = {u: pod.assignment for u, pod in cluster.pods.items() if not pod.gated}
        released: defaultdict[tuple[Workload, int], list[Pod]] = defaultdict(list)
        for operation in operations:
            if isinstance(operation, Event) and operation.message.startswith("Released"):
                self._check_placed_is_true(operation)
            elif isinstance(operation, Evict):
                self._check_eviction(operation)
            elif isinstance(operation, Release) and self._is_new(operation):
                self._assigned[operation.pod.uid] = operation.assignment
                self.releases += 1
                if (pod := cluster.pods.get(operation.pod.uid)) and pod.workload:
                    assert not self._is_held(pod.workload), f"{pod.uid} is released while on hold"
                    released[pod.workload, pod.revision].append(pod)
        self._owned = {w: room for w, room in self._owned.items() if self._still_owns(w, *room)}
        for (workload, revision), pods in released.items():
            self._check_all_or_none(workload, pods)
            self._check_together(workload, revision)
        if released and not self._disturbed:
            taken = self._taken() - self._left_to_kube_scheduler()
            assert max(taken.values(), default=0) <= NODE_GPUS, f"over capacity: {taken}"
            self._check_room_outlives_pods([pod for pods in released.values() for pod in pods])

    def _is_new(self, release: Release) -> bool:
        """A pod whose release was refused may be given another host."""
        if (uid := release.pod.uid) not in self._assigned:
            return True
        is_gated = uid in self._cluster.pods and self._cluster.pods[uid].gated
        return is_gated and self._assigned[uid] != release.assignment

    def _check_placed_is_true(self, event: Event) -> None:
        [workload] = (w for w in self._cluster.workloads if w.name == event.regarding.uid)
        pods = self._first_pods.pop(workload, [])
        is_early = any(pod.gated and pod.uid in self._cluster.pods for pod in pods)
        assert workload.revision or not is_early, f"{workload.name} is told before its release"

    def _check_eviction(self, eviction: Evict) -> None:
        """A victim is of a lower priority, and is taken whole."""
        named = {workload.name: workload for workload in self._cluster.workloads}
        for stop in eviction.stops:
            pod = self._cluster.pods.get(stop.pods[0].reference.uid)
            if (victim := pod and pod.workload) is None:
                continue
            self._owned.pop(victim, None)
            if eviction.reason is not EvictionReason.PREEMPTION:
                continue
            assert victim.priority < named[eviction.beneficiary.label].priority, (
                "a peer is preempted"
            )
            is_seen = self._cluster.replica.watched_until <= self._cluster.now
            bound = {pod.uid for pod in victim.pods.values() if pod.node}
            is_whole = bound <= {pod.reference.uid for pod in stop.pods}
            may_go_alone = victim.revision or not (victim.gated and is_seen)
            assert is_whole or may_go_alone, f"{victim.name} is preempted in part"

    def _check_all_or_none(self, workload: Workload, pods: list[Pod]) -> None:
        others = (pod for pod in workload.pods.values() if pod not in pods)
        if any(pod.uid in self._assigned for pod in others):
            return
        self._first_pods[workload] = pods
        # The scheduler can't know of a loss that its watch has yet to show.
        is_seen = self._cluster.replica.watched_until <= self._cluster.now
        if is_seen and not (workload.staged or workload.revision):
            spec = workload.gang_spec
            least = spec.min_partitions * spec.partition_size or workload.size
            assert len(pods) >= min(least, len(workload.pods)), f"{workload.name} starts in part"

    def _check_together(self, workload: Workload, revision: int) -> None:
        spec, nodes = workload.gang_spec, self._cluster.nodes
        hosts = {
            assignment: nodes[assignment.host]
            for pod in workload.pods.values()
            if pod.revision == revision
            and (assignment := self._assigned.get(pod.uid))
            and assignment.host in nodes
        }
        is_early = self._cluster.now < workload.created_at + spec.widen_after
        key = spec.level if is_early else spec.broadest_level
        largest = max(Counter(n.label(key) for n in nodes.values() if n.ready).values(), default=0)
        could_fit = largest * NODE_GPUS >= workload.size * workload.gpus
        is_split = len({node.label(key) for node in hosts.values()}) > 1
        assert not (is_split and could_fit), f"{workload.name} is split"
        homes = {(each.partition, node.leaf) for each, node in hosts.items()}
        assert not spec.partition_size or len(homes) == len(dict(homes)), "a partition is split"

    def _still_owns(self, workload: Workload, run: object, owned: Counter[str]) -> bool:
        """Not once a higher priority has taken some of that room, as it can't be whole there."""
        if workload.finished or run != workload.run:
            return False
        higher = self._taken(lambda pod: pod.priority > workload.priority)
        return all(higher[node] + gpus <= NODE_GPUS for node, gpus in owned.items())

    def _check_room_outlives_pods(self, released: list[Pod]) -> None:
        """No pod is sent to room that a running gang has lost a pod from, whoever leads."""
        for workload, (_, owned) in self._owned.items():
            others = self._taken(lambda pod, own=workload: pod.workload is not own)
            lacking = workload.size - sum(
                pod.uid in self._assigned for pod in workload.pods.values()
            )
            for pod in released if lacking else ():
                is_a_peer = pod.workload is not workload and pod.priority <= workload.priority
                if is_a_peer and (assignment := self._assigned[pod.uid]):
                    left = sum(min(NODE_GPUS - others[node], gpus) for node, gpus in owned.items())
                    assert assignment.host not in owned or left >= lacking * workload.gpus, (
                        f"{pod.uid} takes the room of {workload.name}"
                    )

    def check_rest(self) -> None:
        """No gang waits that would fit, and none waits without having been told why."""
        cluster, scheduler = self._cluster, self._cluster.scheduler
        self._check_index()
        self._note_owned_room()
        gangs = (workload for workload in cluster.workloads if workload.gated and workload.pods)
        unheld = (each for each in gangs if not self._is_held(each))
        waiting = [each for each in unheld if all(map(self._waits, each.pods.values()))]
        for workload in waiting:
            since = max(self._led_since, *(pod.created_at for pod in workload.pods.values()))
            is_told = cluster.now < since + _TOLD_WITHIN_SECONDS or cluster.told(workload)
            assert is_told, f"{workload.name} is not told"
        reasons = (Reason.QUEUED, Reason.REPLACEMENT)
        if self._disturbed or not scheduler or scheduler.gangs.moves:
            return
        if any(map(scheduler.gangs.ledger.holders, reasons)):
            return
        taken = self._taken()
        for workload in waiting:
            if (len(workload.pods) == workload.size or workload.staged) and not workload.revision:
                assert not self._fits(workload, taken), f"{workload.name} fits, but waits"

    def _is_held(self, workload: Workload) -> bool:
        """As far as the leader's watch has shown."""
        controls = self._cluster.replica.cache.controls.get(workload.namespace, {}).values()
        holds = (each.spec for each in controls if each.spec.action == "Hold")
        return any(each.workload.uid == workload.name for each in holds)

    def _check_index(self) -> None:
        cluster, table = self._cluster, self._cluster.replica.cache.fleet.table
        for name, node in cluster.nodes.items() if not cluster.dra else ():
            free = table.free[GPU][table.slots[name]]
            assert free == node.gpus - cluster.used[name], f"the index has {free} free on {name}"

    def _note_owned_room(self) -> None:
        """From when its Gang object names its hosts."""
        stored = {g.spec.workload.uid: sorted(g.status.hosts) for g in self._cluster.gangs.values()}
        for workload in self._cluster.workloads:
            hosts = sorted(pod.node for pod in workload.pods.values())
            if workload.is_whole:
                self._owned.pop(workload, None)
            if workload.is_whole and stored.get(workload.name) == hosts:
                self._owned[workload] = workload.run, Counter(hosts * workload.gpus)

    def _waits(self, pod: Pod) -> bool:
        return pod.uid not in self._assigned

    def _taken(self, by: Callable[[Pod], bool] = bool) -> Counter[str]:
        taken: Counter[str] = Counter()
        for pod in self._cluster.pods.values():
            assignment = self._assigned.get(pod.uid)
            host = pod.node or (assignment.host if assignment else "")
            if host and by(pod):
                taken[host] += pod.gpus
        return taken

    def _left_to_kube_scheduler(self) -> Counter[str]:
        """The pods that it may preempt for a pod that requires their node, or that pod waits for.

        A pod with a claim is released while its victims end, and they may have any priority.
        """
        pods, priorities = self._cluster.pods.values(), dict[str, int]()
        for pod in pods:
            assignment = None if pod.node else self._assigned.get(pod.uid)
            if assignment and any(each.key == HOSTNAME for each in assignment.required):
                priorities[assignment.host] = max(pod.priority, priorities.get(assignment.host, 0))
        there = (pod for pod in pods if pod.node in priorities)
        lower = (
            p for p in there if p.priority < priorities[p.node] or (p.has_claim and p.terminating)
        )
        return Counter(node for pod in lower for node in [pod.node] * pod.gpus)

    def _fits(self, workload: Workload, taken: Counter[str]) -> bool:
        spec = workload.gang_spec
        since = max(pod.created_at for pod in workload.pods.values())
        key = spec.broadest_level if self._cluster.now > since + spec.widen_after else spec.level
        leaves: Counter[tuple[str, str]] = Counter()
        for node in self._cluster.nodes.values():
            if workload.may_use(node) and node.name not in self._cluster.closed():
                room = (NODE_GPUS - taken[node.name]) // workload.gpus
                leaves[node.label(key), node.label(LAYER_3)] += room
        rooms: Counter[str] = Counter()
        for (domain, _), room in leaves.items():
            rooms[domain] += room - room % (spec.partition_size or 1)
        return max(rooms.values(), default=0) >= workload.size
