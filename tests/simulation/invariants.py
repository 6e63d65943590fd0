"""What must hold in every history, judged by naive counts of the made-up cluster."""

from collections import Counter, defaultdict

from tests.builders import LAYER_3
from tests.simulation.cluster import Cluster
from tests.simulation.model import NODE_GPUS, Pod, Workload
from webhook.placement.actions import Action, Pin, Release


class Invariants:
    """With `disturbed`, other pods may take a host between our look at it and our release."""

    def __init__(self, cluster: Cluster, *, disturbed: bool) -> None:
        self.releases = 0
        self._cluster = cluster
        self._disturbed = disturbed
        self._placer = cluster.placer
        self._promised: dict[str, Pin | None] = {}
        self._started: set[Workload] = set()
        cluster.on_step, cluster.on_rest = self._check_step, self._check_rest

    def check_end(self) -> None:
        cluster = self._cluster
        unfinished = [workload.name for workload in cluster.workloads if not workload.finished]
        assert not unfinished, f"never placed: {unfinished}"
        table = cluster.fleet.table
        leaked = [
            name for name, free in table.free.items() if (free != table.allocatable[name]).any()
        ]
        assert not leaked, f"room is still held: {leaked}"
        assert not cluster.placer.world.roster.gangs
        assert not cluster.placer.waiting

    def _check_step(self, actions: list[Action]) -> None:
        cluster = self._cluster
        if cluster.placer is not self._placer:
            self._placer = cluster.placer
            self._promised = {uid: pod.pin for uid, pod in cluster.pods.items() if not pod.gated}
        released: defaultdict[Workload, list[Pod]] = defaultdict(list)
        for action in actions:
            if isinstance(action, Release) and action.member.uid not in self._promised:
                self._promised[action.member.uid] = action.pin
                self.releases += 1
                if (pod := cluster.pods.get(action.member.uid)) and pod.workload:
                    released[pod.workload].append(pod)
        for workload, pods in released.items():
            self._check_all_or_none(workload, pods)
            self._check_together(workload)
        if released and not self._disturbed:
            taken = self._taken()
            assert max(taken.values()) <= NODE_GPUS, f"over capacity: {taken.most_common(1)}"

    def _check_all_or_none(self, workload: Workload, pods: list[Pod]) -> None:
        is_first = all(
            pod in pods or pod.uid not in self._promised for pod in workload.pods.values()
        )
        if is_first and not workload.staged and workload not in self._started:
            terms = workload.stated_terms
            least = terms.min_partitions * terms.partition_size or workload.size
            assert len(pods) >= min(least, len(workload.pods)), f"{workload.name} starts in part"
        if is_first:
            self._started.add(workload)

    def _check_together(self, workload: Workload) -> None:
        terms, nodes = workload.stated_terms, self._cluster.nodes
        hosts = {
            rank: nodes[pin.host]
            for rank, pod in workload.pods.items()
            if (pin := self._promised.get(pod.uid)) and pin.host in nodes
        }
        early = self._cluster.now < workload.created_at + terms.widen_after
        key = terms.level if early else terms.limit
        assert len({node.label(key) for node in hosts.values()}) <= 1, f"{workload.name} is split"
        if terms.partition_size:
            homes = {(rank // terms.partition_size, node.leaf) for rank, node in hosts.items()}
            assert len(homes) == len(dict(homes)), f"a partition of {workload.name} is split"

    def _check_rest(self) -> None:
        """No gang waits that would fit, and none waits without having been told why."""
        cluster, leader = self._cluster, self._cluster.placer.leader
        waiting = [
            w for w in cluster.workloads if w.pods and all(map(self._waits, w.pods.values()))
        ]
        for workload in waiting:
            since = max(pod.created_at for pod in workload.pods.values())
            assert cluster.now < since + 2 or cluster.told(workload), f"{workload.name} is not told"
        gangs = cluster.placer.world.roster.gangs.values()
        if self._disturbed or (leader and leader.reservations) or any(g.holds for g in gangs):
            return
        taken = self._taken()
        for workload in waiting:
            if len(workload.pods) == workload.size or workload.staged:
                assert not self._fits(workload, taken), f"{workload.name} fits, but waits"

    def _waits(self, pod: Pod) -> bool:
        return pod.uid not in self._promised

    def _taken(self) -> Counter[str]:
        taken = self._cluster.used.copy()
        for pod in self._cluster.pods.values():
            if not pod.node and (pin := self._promised.get(pod.uid)):
                taken[pin.host] += pod.gpus
        return taken

    def _fits(self, workload: Workload, taken: Counter[str]) -> bool:
        terms = workload.stated_terms
        key = (
            terms.limit
            if self._cluster.now > workload.created_at + terms.widen_after
            else terms.level
        )
        leaves: Counter[tuple[str, str]] = Counter()
        for node in self._cluster.nodes.values():
            if not node.cordoned:
                room = (NODE_GPUS - taken[node.name]) // workload.gpus
                leaves[node.label(key), node.label(LAYER_3)] += room
        rooms: Counter[str] = Counter()
        for (domain, _), room in leaves.items():
            rooms[domain] += room - room % (terms.partition_size or 1)
        return max(rooms.values(), default=0) >= workload.size
