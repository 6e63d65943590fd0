"""Running work is stopped only for a gain that really happens.

Each invariant counts the made-up cluster's own pods. Of the scheduler it takes only the plan that
is being judged.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from tests.builders import LAYER_1, LAYER_2, LAYER_3
from tests.simulation.cluster import Cluster
from tests.simulation.model import Pod, Workload
from tests.simulation.writer import Stopped
from webhook.scheduler import config
from webhook.scheduler.operations import Evict, Operation
from webhook.scheduler.status import EvictionReason, Reason

_FOR_ROOM = (EvictionReason.PREEMPTION, EvictionReason.OVERRUN, EvictionReason.RECLAIM)
_START_SECONDS = 60  # from the end of the victims, and of all that holds up every pod
_LOOK_SECONDS = 5


@dataclass(eq=False)
class _Promise:
    """Work has been stopped, so that its beneficiary starts."""

    since: float  # the leader knew all that happened before then
    reason: EvictionReason
    joins: bool  # the beneficiary has pods running, and one more is a gain
    victims: list[Pod] = field(default_factory=list)


class Harm:
    """`is_held_up` says whether something that will pass keeps all pods from starting."""

    def __init__(self, cluster: Cluster, is_held_up: Callable[[], bool]) -> None:
        self.stops: Counter[str] = Counter()  # of bound pods, by reason
        self._cluster = cluster
        self._is_held_up = is_held_up
        self._decided_at: dict[str, float] = {}  # by the victim's pod: what the leader knew then
        self._promises: dict[Workload, _Promise] = {}
        self._serving_since: dict[Pod, float] = {}
        self._last_bound: dict[int, float] = {}  # by priority
        self._last_stopped: dict[Workload | None, float] = {}

    def check_step(self, operations: list[Operation]) -> None:
        cluster = self._cluster
        for evict in (each for each in operations if isinstance(each, Evict)):
            uids = [pod.reference.uid for stop in evict.stops for pod in stop.pods]
            is_new = self._decided_at.keys().isdisjoint(uids)
            for uid in uids:
                self._decided_at.setdefault(uid, min(cluster.replica.blind_since, cluster.now))
            if is_new and evict.reason in _FOR_ROOM and not cluster.replica.unseen:
                self._check_none_could_be_spared(evict)

    def check_stop(self, stopped: Stopped) -> None:
        cluster, (now, evict, pods) = self._cluster, stopped
        since = min((self._decided_at.get(pod.uid, now) for pod in pods), default=now)
        running = [pod for pod in pods if pod.node]
        self.stops[evict.reason] += len(running)
        if evict.reason is EvictionReason.FAILED_START:
            for pod in running:
                self._check_has_not_served(pod, since)
            return
        if evict.reason is EvictionReason.REQUEUE:
            return
        gainer = cluster.named(evict.beneficiary.label)
        for pod in (pod for pod in pods if pod.workload is not gainer):
            self._last_stopped[pod.workload] = now
        if gainer not in self._promises and not gainer.is_whole:
            joins = any(pod.node for pod in gainer.pods.values())
            self._promises[gainer] = promise = _Promise(since, evict.reason, joins)
            self._watch_over(gainer, promise, _START_SECONDS + 2 * cluster.grace)
        if (open_one := self._promises.get(gainer)) and evict.reason in _FOR_ROOM:
            first = min((pod.deleted_at or now for pod in open_one.victims), default=now)
            newcomers = [pod.uid for pod in running if pod.bound_at > max(first, open_one.since)]
            is_in_vain = open_one.victims and newcomers and not self._has_a_cause(gainer, open_one)
            assert not is_in_vain, (
                f"{newcomers} started in the room of {gainer.name}, to be stopped"
            )
            open_one.victims += running

    def note_binding(self, pod: Pod) -> None:
        now, workload = self._cluster.now, pod.workload
        self._last_bound[pod.priority] = now
        if workload is None:
            return
        if (promise := self._promises.get(workload)) and (promise.joins or workload.is_whole):
            del self._promises[workload]
        elif promise and workload.staged:
            # No room can be kept for a pod that doesn't exist yet, so each preempts for itself.
            self._promises[workload] = promise = _Promise(promise.since, promise.reason, False)
            self._watch_over(workload, promise, _START_SECONDS + 2 * self._cluster.grace)
        # A pod that joins serving ones serves too.
        pods = workload.pods.values()
        has_served = any(self._serving_since.get(each, now + 1) <= now for each in pods)
        for each in pods if workload.is_whole or has_served else ():
            if each.node:
                self._serving_since[each] = min(self._serving_since.get(each, now), now)
        if workload.kind != "Job":
            self._serving_since.setdefault(pod, now + config.SERVING_SECONDS + 1)

    def note_outranked(self, workload: Workload) -> None:
        """By something other than priority."""
        self._last_stopped[workload] = self._cluster.now

    def _check_has_not_served(self, pod: Pod, known_until: float) -> None:
        has_served = self._serving_since.get(pod, known_until) < known_until
        assert not has_served, f"{pod.uid} has served, and is evicted as a failed start"

    def _watch_over(self, gainer: Workload, promise: _Promise, seconds_left: float) -> None:
        if self._promises.get(gainer) is not promise:
            return
        has_its_pods = promise.reason is EvictionReason.QUOTA and len(gainer.pods) >= gainer.size
        if has_its_pods or gainer.finished or self._has_a_cause(gainer, promise):
            del self._promises[gainer]
            return
        assert seconds_left > 0, f"work was stopped for {gainer.name}, which has not started"
        seconds_left -= 0 if self._is_held_up() else _LOOK_SECONDS
        self._cluster.after(_LOOK_SECONDS, partial(self._watch_over, gainer, promise, seconds_left))

    def _has_a_cause(self, gainer: Workload, promise: _Promise) -> bool:
        """One that arose after the decision. A change of leader is none."""
        times = [each.at for each in self._cluster.troubles if each.workload in (None, gainer)]
        times += [at for priority, at in self._last_bound.items() if priority > gainer.priority]
        times += [self._last_stopped.get(gainer, -1)]
        higher = (w for w in self._cluster.workloads if w.priority > gainer.priority)
        times += [pod.created_at for w in higher for pod in w.pods.values()]
        return max(times) >= promise.since

    def _check_none_could_be_spared(self, evict: Evict) -> None:
        """In the domain that was chosen, and with no room that is reserved for another gang."""
        cluster, gainer = self._cluster, self._cluster.named(evict.beneficiary.label)
        assert cluster.scheduler
        gangs, running = cluster.scheduler.gangs, [p for p in gainer.pods.values() if not p.gated]
        kept = gangs.ledger.of(evict.beneficiary).values()
        planned = [each.host for each in kept if each.reason is Reason.QUEUED]
        partition = gainer.gang_spec.partition_size or 1
        if not cluster.scheduler.is_wanted(evict):
            return  # it was called off in the same step
        if gainer.revision or (running and partition > 1):
            return  # only some of the domain's leaves are of use to it
        hosts = [cluster.nodes[name] for name in (*planned, *(p.node for p in running if p.node))]
        level = next(k for k in (LAYER_3, LAYER_2, LAYER_1) if len({n.label(k) for n in hosts}) < 2)
        others = {key for why in Reason for key in gangs.ledger.holders(why)} - {evict.beneficiary}
        barred = {each.host for key in others for each in gangs.ledger.of(key).values()}
        barred |= cluster.closed()
        if refusal := gangs.states[evict.beneficiary].refusal:
            barred |= refusal.nodes
        nodes = [
            node
            for node in cluster.nodes.values()
            if node.label(level) == hosts[0].label(level)
            and gainer.may_use(node)
            and node.name not in barred
        ]

        def fits(gone: set[str]) -> bool:
            taken, leaves = Counter[str](), Counter[str]()
            for pod in cluster.pods.values():
                is_due = pod.deleted_at and cluster.now < pod.deleted_at + config.OVERDUE_SECONDS
                is_going = is_due and pod.workload is not gainer
                taken[pod.node] += 0 if is_going or pod.uid in gone else pod.gpus
            for each in (each for each in kept if each.reason is Reason.RELEASED):
                taken[each.host] += gainer.gpus
            for node in nodes:
                leaves[node.leaf] += max(node.gpus - taken[node.name], 0) // gainer.gpus
            return sum(room - room % partition for room in leaves.values()) >= len(planned)

        pods = [cluster.pods[each.reference.uid] for stop in evict.stops for each in stop.pods]
        if gangs.teams and any(pod.namespace == gainer.namespace for pod in pods):
            return  # its team's own work may have to go for the sake of its share
        victims: dict[object, set[str]] = {}  # a whole gang, or one pod of anything else
        for pod in (pod for pod in pods if pod.node):
            is_of_a_gang = pod.workload and pod.workload.gated
            victims.setdefault(pod.workload if is_of_a_gang else pod, set()).add(pod.uid)
        for spared in victims.values():
            rest = {pod.uid for pod in pods} - spared
            assert not fits(rest), f"{sorted(spared)} could be spared for {gainer.name}"
