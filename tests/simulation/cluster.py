"""An API server, controllers, kubelets and a kube-scheduler, made up, around the real scheduler."""

import heapq
import math
import random
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import count

from tests.simulation.controllers import reconciled
from tests.simulation.model import NODE_GPUS, Node, Pod, Workload
from tests.simulation.replica import Replica
from webhook import keys
from webhook.scheduler.config import Options
from webhook.scheduler.operations import (
    DeleteGang,
    Event,
    Evict,
    EvictionFailure,
    Fault,
    Nominate,
    Operation,
    PutGang,
    Release,
    Resume,
)
from webhook.scheduler.scheduler import Scheduler
from webhook.scheduler.status import Gang, Status

OUTAGE = "too many requests"  # any other refusal is the API server's verdict
_GANG_WRITE_SECONDS = 1  # of one that isn't urgent


def fleet_of(spines: Mapping[str, Mapping[str, int]]) -> list[Node]:
    return [
        Node(f"{leaf}-{index:02}", leaf, spine)
        for spine, leaves in spines.items()
        for leaf, size in leaves.items()
        for index in range(size)
    ]


class Cluster:
    """`lag` is the longest that a write, a watch event or a binding takes, and `grace` is how long
    a pod takes to end. With `yields`, the scheduler runs out of time at random."""

    def __init__(
        self,
        nodes: Iterable[Node],
        *,
        seed: int = 0,
        lag: float = 0,
        grace: float = 0,
        yields: bool = False,
        options: Options = Options(),  # noqa: B008 (frozen)
    ) -> None:
        self.now = 0.0
        self.nodes: dict[str, Node] = {}
        self.workloads: list[Workload] = []
        self.pods: dict[str, Pod] = {}
        self.used: Counter[str] = Counter()  # GPUs, by node
        self.events: list[tuple[float, Event]] = []
        self.gangs: dict[tuple[str, ...], Gang] = {}  # as stored
        self.gang_writes = 0
        self.evicted: list[Pod] = []
        self.refusal: Callable[[Release | Evict], str | None] = lambda operation: None
        self.on_step: Callable[[list[Operation]], None] = lambda operations: None
        self.on_rest: Callable[[], None] = lambda: None
        self.replica = Replica()
        self.scheduler: Scheduler | None = None
        self.grace = grace
        self._chance = random.Random(seed)
        self._lag = lag
        self._yields = yields
        self._options = options
        self._agenda: list[tuple[float, int, Callable[[], object]]] = []
        self._order = count()
        self._in_flight = 0
        self._unwritten: dict[tuple[str, ...], Gang | None] = {}
        self._whole_since: dict[Workload, float] = {}
        for node in nodes:
            self.nodes[node.name] = node
        self.fail_over()

    def after(self, seconds: float, event: Callable[[], object]) -> None:
        heapq.heappush(self._agenda, (self.now + seconds, next(self._order), event))

    def run(self, seconds: float, until: Callable[[], bool] = lambda: False) -> None:
        end, steps = self.now + seconds, 0
        while not until():
            next_event = self._agenda[0][0] if self._agenda else math.inf
            next_step = max(self.scheduler.next_step_at, self.now) if self.scheduler else math.inf
            if min(next_event, next_step) > end:
                self.now = end
                return
            steps = steps + 1 if min(next_event, next_step) == self.now else 0
            assert steps < 10_000, "time stands still"
            self.now = min(next_event, next_step)
            if next_event <= next_step:
                heapq.heappop(self._agenda)[2]()
            elif self.scheduler:
                self._step(self.scheduler)

    def told(self, workload: Workload) -> list[tuple[str, str]]:
        return [(e.reason, e.message) for _, e in self.events if e.regarding.uid == workload.name]

    def status(self, workload: Workload) -> Status:
        """Of its newest Gang."""
        own = (gang for gang in self.gangs.values() if gang.spec.workload.uid == workload.name)
        return max(own, key=lambda gang: gang.spec.revision).status

    def fail_over(self, after: float = 0) -> None:
        """The leader dies, and what it had not yet written is lost. A new one lists the cluster."""
        self.resign(math.inf)
        self.replica = replica = Replica()
        for node in self.nodes.values():
            replica.see_node(node.name, node.manifest())
        for workload in (each for each in self.workloads if not each.finished):
            replica.see_workload(workload.name, workload.manifest(), workload.gang_spec)
        for pod in self.pods.values():
            replica.see_pod(pod.manifest(), pod.created_at)
        self.resign(after)

    def resign(self, seconds: float) -> None:
        """It leads again after so long, once its watch has caught up with that moment."""
        if self.scheduler:
            self.scheduler.resign()
        self.scheduler, self._unwritten = None, {}
        if seconds == 0 and self.replica.watched_until <= self.now:
            self._lead(self.replica)
        elif seconds < math.inf:
            self.after(seconds, lambda: self._watch(self._lead))

    def put_node(self, node: Node) -> None:
        self.nodes[node.name] = node
        self._watch(partial(Replica.see_node, name=node.name, manifest=node.manifest()))
        for pod in [pod for pod in self.pods.values() if pod.node == node.name and pod.terminating]:
            self.after(self.grace, partial(self._terminated, pod))
        self._schedule_soon()

    def delete_node(self, name: str) -> None:
        self._watch(partial(Replica.see_node, name=name, manifest=None))
        for pod in [pod for pod in self.pods.values() if pod.node == name]:
            self.end(pod)
        del self.nodes[name]

    def submit(self, workload: Workload) -> Workload:
        workload.created_at = self.now
        self.workloads.append(workload)
        self.update(workload)
        return workload

    def update(self, workload: Workload) -> None:
        manifest, spec = None if workload.finished else workload.manifest(), workload.gang_spec
        self._watch(partial(Replica.see_workload, uid=workload.name, manifest=manifest, spec=spec))
        self.reconcile(workload)

    def roll(self, workload: Workload) -> None:
        workload.revision += 1
        self._whole_since.pop(workload, None)
        self.update(workload)

    def finish(self, workload: Workload) -> None:
        workload.finished = True
        for pod in list(workload.pods.values()):
            self.end(pod, succeeded=True)
        self.update(workload)

    def intrude(self, node: str, gpus: int = NODE_GPUS, *, restarts: bool = False) -> Pod:
        pod = Pod(f"other-{next(self._order)}", None, gpus=gpus, gated=False, restarts=restarts)
        self.pods[pod.uid] = pod
        self._bind(pod, node)
        return pod

    def delete(self, pod: Pod) -> None:
        """It keeps its room until its kubelet has ended it."""
        if pod.uid not in self.pods or pod.terminating:
            return
        if not (pod.node and (self.grace or not self.nodes[pod.node].ready)):
            self.end(pod)
            return
        pod.deleted_at = self.now + self.grace
        self._changed(pod)
        self._disown(pod)
        self.after(self.grace, partial(self._terminated, pod))

    def end(self, pod: Pod, *, succeeded: bool = False) -> None:
        if self.pods.pop(pod.uid, None) is None:
            return
        self.used[pod.node] -= pod.gpus if pod.node else 0
        self._watch(partial(Replica.see_end, uid=pod.uid, succeeded=succeeded))
        self._disown(pod, succeeded=succeeded)
        self._schedule_soon()

    def reconcile(self, workload: Workload) -> None:
        terminating = [p for p in self.pods.values() if p.workload is workload and p.terminating]
        delete, create = reconciled(workload, terminating)
        for pod in delete:
            if workload.pods.pop(pod.rank, None):
                self.delete(pod)
        for rank in create:
            uid = f"{workload.name}-{rank}-{next(self._order)}"
            pod = Pod(uid, workload, rank, workload.gpus, self.now, workload.revision)
            self.pods[uid] = workload.pods[rank] = pod
            self._changed(pod)
        if workload.is_at_work and workload not in self._whole_since:
            self._whole_since[workload] = self.now
            workload.whole_at = self.now if workload.whole_at is None else workload.whole_at
            if math.isfinite(workload.seconds):
                self.after(workload.seconds, partial(self._finish_if_whole, workload, self.now))

    def _finish_if_whole(self, workload: Workload, since: float) -> None:
        if self._whole_since.get(workload) == since:
            self.finish(workload)

    def _terminated(self, pod: Pod) -> None:
        if pod.node not in self.nodes or self.nodes[pod.node].ready:
            self.end(pod)

    def _disown(self, pod: Pod, *, succeeded: bool = False) -> None:
        if (workload := pod.workload) is None:
            return
        if workload.pods.get(pod.rank) is pod:
            self._whole_since.pop(workload, None)
            del workload.pods[pod.rank]
            workload.failures += not succeeded
            for other in (
                list(workload.pods.values()) if workload.restarts and not succeeded else ()
            ):
                if workload.pods.pop(other.rank, None):
                    self.delete(other)
        self.after(workload.replace_after, partial(self.reconcile, workload))

    def _lead(self, replica: Replica) -> None:
        if replica is self.replica and self.scheduler is None:
            self.scheduler = Scheduler(replica.cache, self._options, self.gangs.values(), self.now)

    def _step(self, scheduler: Scheduler) -> None:
        def out_of_time() -> bool:
            return self._yields and self._chance.random() < 0.3

        operations = scheduler.step(self.now, lambda: out_of_time)
        self.on_step(operations)
        for operation in operations:
            match operation:
                case Fault(_, error):
                    raise error
                case Event():
                    self.events.append((self.now, operation))
                case PutGang() | DeleteGang():
                    self._record(scheduler, operation)
                case Release() | Evict() | Resume() | Nominate():
                    self._soon(partial(self._write, scheduler, operation))
        if not self._in_flight and scheduler.next_step_at > self.now:
            self.on_rest()

    def _record(self, scheduler: Scheduler, operation: PutGang | DeleteGang) -> None:
        def write() -> None:
            if scheduler is self.scheduler and key in self._unwritten:
                self.gang_writes += 1
                self.gangs.pop(key, None)
                if gang := self._unwritten.pop(key):
                    self.gangs[key] = gang

        is_put = isinstance(operation, PutGang)
        about = operation.gang if isinstance(operation, PutGang) else operation
        key = (about.namespace, about.spec.label, about.spec.run, about.spec.revision)
        self._unwritten[key] = about if isinstance(about, Gang) else None
        is_urgent = is_put and operation.urgent  # type: ignore[union-attr]
        self.after(self._chance.uniform(0, self._lag) if is_urgent else _GANG_WRITE_SECONDS, write)

    def _write(self, scheduler: Scheduler, operation: Release | Evict | Resume | Nominate) -> None:
        if scheduler is not self.scheduler:
            return
        if isinstance(operation, Resume):
            self._set_requeued(operation.owner.reference.uid, False)
        elif isinstance(operation, Nominate):
            self._nominate(operation)
        elif isinstance(operation, Evict):
            scheduler.evicted(operation, self._evict(scheduler, operation), self.now)
        elif refusal := self.refusal(operation):
            scheduler.release_failed(operation, refusal, refusal != OUTAGE, self.now)
        elif (pod := self.pods.get(operation.pod.uid)) and pod.gated:
            pod.gated, pod.assignment = False, operation.assignment
            if not (pod.assignment and pod.assignment.host == pod.nominated):
                pod.nominated = ""
            self._changed(pod)
            self._soon(partial(self._schedule, pod))

    def _nominate(self, nomination: Nominate) -> None:
        if (pod := self.pods.get(nomination.pod.uid)) and not pod.node:
            pod.nominated = nomination.host
            self._changed(pod)
            self._schedule_soon()

    def _evict(self, scheduler: Scheduler, evict: Evict) -> EvictionFailure | None:
        if not (records := scheduler.records(evict)):
            return None
        for gang in records:
            key = (gang.namespace, gang.spec.label, gang.spec.run, gang.spec.revision)
            self._unwritten.pop(key, None)
            self.gangs[key] = gang
        if refusal := self.refusal(evict):
            return EvictionFailure(refusal, refusal != OUTAGE, evict.stops[0])
        for nomination in evict.nominations:
            self._nominate(nomination)
        for stop in evict.stops:
            victims = [(self.pods.get(each.reference.uid), each) for each in stop.pods]
            self.evicted += [pod for pod, _ in victims if pod]
            if stop.suspend:
                self._set_requeued(stop.suspend.reference.uid, True)
            for pod, each in () if stop.suspend else victims:
                if pod:
                    (self.end if each.is_unreachable else self.delete)(pod)
            self.events.append((self.now, stop.event))
        return None

    def _set_requeued(self, uid: str, requeued: bool) -> None:
        workload = next(each for each in self.workloads if each.name == uid)
        workload.suspended = workload.requeued = requeued
        self._whole_since.pop(workload, None)
        self.update(workload)

    def _schedule_soon(self) -> None:
        for pod in self.pods.values():
            if pod.unschedulable and not pod.node:
                self._soon(partial(self._schedule, pod))

    def _schedule(self, pod: Pod) -> None:
        """Its host if that has room, or else any node that its affinity allows."""
        if pod.node or pod.uid not in self.pods or not (pod.workload and pod.workload.scheduled):
            return
        if pod.workload.scheduler != keys.DEFAULT_SCHEDULER:
            return
        required = pod.assignment.required if pod.assignment else ()
        allowed = [
            node.name
            for node in self.nodes.values()
            if node.ready
            and not (node.cordoned or node.tainted or node.refuses in (True, pod.workload.name))
            and all(each.accepts(node.label(each.key)) for each in required)
        ]
        host = pod.assignment.host if pod.assignment else ""
        allowed.sort(key=lambda name: name != host)
        # Room that is being cleared for a pod is kept from those of a lower priority.
        rivals = [p for p in self.pods.values() if p.nominated and not p.node and p is not pod]
        kept = Counter[str]()
        for rival in rivals:
            kept[rival.nominated] += rival.gpus * (rival.priority >= pod.priority)
        if node := next((n for n in allowed if self._free(n) - kept[n] >= pod.gpus), None):
            self._bind(pod, node)
            return
        before = pod.unschedulable, pod.nominated
        pod.unschedulable = True
        if pod.workload.preempts:
            pod.nominated = next((name for name in allowed if self._preempt(pod, name)), "")
        if before != (pod.unschedulable, pod.nominated):
            self._changed(pod)

    def _free(self, node: str) -> int:
        return self.nodes[node].gpus - self.used[node]

    def _preempt(self, pod: Pod, node: str) -> bool:
        """As kube-scheduler does, pod by pod. Returns whether the node will have room."""
        lower = [p for p in self.pods.values() if p.node == node and p.priority < pod.priority]
        lacking = pod.gpus - self._free(node)
        if sum(each.gpus for each in lower) < lacking:
            return False
        for victim in sorted(lower, key=lambda each: (not each.terminating, each.priority)):
            if lacking > 0:
                lacking -= victim.gpus
                self.delete(victim)
        return True

    def _bind(self, pod: Pod, node: str) -> None:
        pod.node, pod.bound_at = node, self.now
        self.used[node] += pod.gpus
        self._changed(pod)
        if pod.workload and (pod.workload.kind != "Job" or pod.workload.is_whole):
            self.reconcile(pod.workload)

    def _changed(self, pod: Pod) -> None:
        self._watch(partial(Replica.see_pod, manifest=pod.manifest(), created_at=pod.created_at))

    def _watch(self, event: Callable[[Replica], None]) -> None:
        replica = self.replica
        delay = self._chance.uniform(0, self._lag) + replica.lag
        replica.watched_until = max(replica.watched_until, self.now + delay)
        self._soon(partial(event, replica), replica.watched_until)

    def _soon(self, event: Callable[[], None], at: float | None = None) -> None:
        def land() -> None:
            self._in_flight -= 1
            event()

        self._in_flight += 1
        at = self.now + self._chance.uniform(0, self._lag) if at is None else at
        heapq.heappush(self._agenda, (at, next(self._order), land))
