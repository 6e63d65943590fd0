"""A made-up cluster around the real scheduler: its objects, its kubelets, and who leads."""

import math
import random
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import count
from typing import NamedTuple

from tests import devices
from tests.builders import Json
from tests.policy_sets import loaded
from tests.simulation import claims, limits
from tests.simulation.agenda import Agenda
from tests.simulation.controllers import reconciled
from tests.simulation.kube_scheduler import KubeScheduler
from tests.simulation.model import NODE_GPUS, Node, Pod, Workload
from tests.simulation.replica import Key, Replica
from tests.simulation.writer import OUTAGE, Stopped, Write, Writer
from webhook.cluster.controls import from_object
from webhook.fit.movable import controller_digest
from webhook.fit.request import NodeRequest
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.config import Options
from webhook.scheduler.operations import Event, Evict, Operation, Release, Started
from webhook.scheduler.scheduler import Scheduler
from webhook.scheduler.status import Gang, Status, timestamp

__all__ = ["OUTAGE", "Cluster", "fleet_of"]


def fleet_of(spines: Mapping[str, Mapping[str, int]]) -> list[Node]:
    return [
        Node(f"{leaf}-{index:02}", leaf, spine)
        for spine, leaves in spines.items()
        for leaf, size in leaves.items()
        for index in range(size)
    ]


class Trouble(NamedTuple):
    """Something that the scheduler could not have foreseen."""

    at: float
    what: str
    workload: Workload | None  # if it concerns no other


class Cluster:
    """`lag` is the longest that a write, a watch event or a binding takes, and `grace` is how long
    a pod takes to end. With `yields`, the scheduler runs out of time at random. With `dra`, a
    driver publishes the GPUs, and pods claim them. `quotas` are in GPUs, by namespace."""

    def __init__(
        self,
        nodes: Iterable[Node],
        *,
        seed: int = 0,
        lag: float = 0,
        grace: float = 0,
        yields: bool = False,
        dra: bool = False,
        quotas: Mapping[str, int] | None = None,
        options: Options = Options(),  # noqa: B008 (frozen)
    ) -> None:
        self.nodes: dict[str, Node] = {}
        self.workloads: list[Workload] = []
        self.pods: dict[str, Pod] = {}
        self.unwell: set[str] = set()  # the nodes that a health agent has marked
        self.used: Counter[str] = Counter()  # GPUs, by node
        self.gangs: dict[GangKey, Gang] = {}  # as stored
        self.node_requests: dict[str, NodeRequest] = {}
        self.grace, self.dra, self.quotas = grace, dra, quotas or {}

        # What has happened
        self.events: list[tuple[float, Event]] = []
        self.starts: list[Started] = []
        self.gang_writes = 0
        self.evicted: list[Pod] = []
        self.troubles: list[Trouble] = []

        # For tests to set. The first is asked once for an operation, and the second for each write.
        self.refusal: Callable[[Release | Evict], str | None] = lambda operation: None
        self.refused_write: Callable[[Write], str | None] = lambda write: None
        self.on_step: Callable[[list[Operation]], None] = lambda operations: None
        self.on_stop: Callable[[Stopped], None] = lambda stopped: None
        self.on_bind: Callable[[Pod], None] = lambda pod: None
        self.on_rest: Callable[[], None] = lambda: None
        self.closed: Callable[[], set[str]] = set  # nodes that some gangs may not start on now

        self._chance = random.Random(seed)
        self.agenda = Agenda(self._chance, lag)
        self.after = self.agenda.after
        self.kube_scheduler = KubeScheduler(self)
        self.replica = Replica()
        self._writer: Writer | None = None
        self._yields = yields
        self._options = options
        self._serials = count()
        self._objects: dict[tuple[str, Key], Json] = {}  # of all other kinds
        self._whole_since: dict[Workload, float] = {}
        for manifest in devices.classes() if dra else ():
            self._objects[_key(manifest)] = manifest
        for node in nodes:
            self.nodes[node.name] = node
            if dra:
                own = devices.gpu_slice(node.name, node.gpus)
                self._objects[_key(own)] = own
        self.fail_over()

    @property
    def now(self) -> float:
        return self.agenda.now

    @property
    def scheduler(self) -> Scheduler | None:
        return self._writer.scheduler if self._writer else None

    def run(self, seconds: float, until: Callable[[], bool] = lambda: False) -> None:
        agenda, end, steps = self.agenda, self.now + seconds, 0
        while not until():
            next_event = agenda.next_at
            next_step = max(self.scheduler.next_step_at, self.now) if self.scheduler else math.inf
            if min(next_event, next_step) > end:
                agenda.now = end
                return
            steps = steps + 1 if min(next_event, next_step) == self.now else 0
            assert steps < 10_000, "time stands still"
            agenda.now = min(next_event, next_step)
            if next_event <= next_step:
                agenda.run_next()
            elif self._writer:
                self._step(self._writer)

    def named(self, name: str) -> Workload:
        return next(each for each in self.workloads if each.name == name)

    def told(self, workload: Workload) -> list[tuple[str, str]]:
        return [(e.reason, e.message) for _, e in self.events if e.regarding.uid == workload.name]

    def status(self, workload: Workload) -> Status:
        """Of its newest Gang."""
        own = (gang for gang in self.gangs.values() if gang.spec.workload.uid == workload.name)
        return max(own, key=lambda gang: gang.spec.revision).status

    def note(self, what: str, workload: Workload | None = None) -> None:
        self.troubles.append(Trouble(self.now, what, workload))

    def note_stop(self, stopped: Stopped) -> None:
        self.evicted += stopped.pods
        self.on_stop(stopped)

    def define(self, *policies: Json) -> None:
        """These take the place of those that there are."""
        self.replica.follow(loaded(*policies))

    # The leader

    def fail_over(self, after: float = 0) -> None:
        """The leader dies, and what it had not yet written is lost. A new one lists the cluster."""
        self.resign(math.inf)
        earlier, replica = self.replica, Replica()
        self.replica = replica
        replica.follow(earlier.context.policies)
        for node in self.nodes.values():
            replica.see_node(node.name, self._manifest(node))
        for (kind, key), manifest in self._objects.items():
            replica.see_object(kind, key, manifest)
        for workload in (each for each in self.workloads if not each.finished):
            replica.see_workload(workload.name, workload.manifest(), workload.gang_spec)
        for pod in self.pods.values():
            replica.see_pod(pod.manifest(), pod.created_at)
        self.resign(after)

    def resign(self, seconds: float) -> None:
        """It leads again after so long, once its watch has caught up with that moment."""
        if self.scheduler:
            self.scheduler.resign()
        self._writer = None
        if seconds == 0 and not self.replica.unseen:
            self._lead(self.replica)
        elif seconds < math.inf:
            self.after(seconds, lambda: self._watch(self._lead))

    def _lead(self, replica: Replica) -> None:
        if replica is self.replica and self._writer is None:
            scheduler = Scheduler(replica.cache, self._options, self.gangs.values(), self.now)
            self._writer = Writer(self, scheduler)

    def _step(self, writer: Writer) -> None:
        def out_of_time() -> bool:
            return self._yields and self._chance.random() < 0.3

        operations = writer.scheduler.step(self.now, lambda: out_of_time)
        self.on_step(operations)
        for operation in operations:
            writer.put(operation)
        if not self.agenda.in_flight and writer.scheduler.next_step_at > self.now:
            self.on_rest()

    # Nodes

    def put_node(self, node: Node) -> None:
        self.nodes[node.name] = node
        self.note(f"{node.name} changes")
        self._watch(partial(Replica.see_node, name=node.name, manifest=self._manifest(node)))
        if self.dra:
            self._put(devices.gpu_slice(node.name, node.gpus))
        for pod in [pod for pod in self.pods.values() if pod.node == node.name and pod.terminating]:
            self.after(self.grace, partial(self._terminated, pod))
        self.kube_scheduler.wake()

    def _manifest(self, node: Node) -> Json:
        manifest = node.manifest(self.dra)
        if node.name in self.unwell:
            manifest["status"]["conditions"].append({"type": "KernelReady", "status": "False"})
        return manifest

    def delete_node(self, name: str) -> None:
        self.note(f"{name} is deleted")
        self._watch(partial(Replica.see_node, name=name, manifest=None))
        for pod in [pod for pod in self.pods.values() if pod.node == name]:
            self.end(pod)
        del self.nodes[name]

    # Workloads

    def submit(self, workload: Workload) -> Workload:
        workload.created_at, workload.has_claims = self.now, self.dra
        self.workloads.append(workload)
        for manifest in claims.manifests_of(workload):
            self._put(manifest)
        self.update(workload)
        return workload

    def update(self, workload: Workload) -> None:
        self.show_workload(workload)
        self.reconcile(workload)

    def roll(self, workload: Workload) -> None:
        workload.revision += 1
        self._whole_since.pop(workload, None)
        self.update(workload)

    def set_suspended(self, workload: Workload, suspended: bool, *, by_us: bool = False) -> None:
        """Admission drops our annotation when the owner writes the field."""
        workload.suspended, workload.requeued = suspended, by_us
        workload.suspensions += suspended
        self._whole_since.pop(workload, None)
        self.update(workload)

    def control(self, workload: Workload, action: str, **fields: object) -> Json:
        """An administrator's, unless the fields say otherwise."""
        named = {"apiVersion": "", "kind": workload.kind, "name": workload.name}
        spec = {"workload": named | {"uid": workload.name}, "action": action, "user": "sam"}
        metadata = {
            "name": f"control-{next(self._serials)}",
            "namespace": workload.namespace,
            "creationTimestamp": timestamp(self.now).isoformat(),
        }
        spec |= {"administrator": True, **fields}
        self._put(manifest := {"kind": "Control", "metadata": metadata, "spec": spec})
        return manifest

    def requeue(self, workload: Workload, **fields: object) -> str | None:
        """As the leader does when it finds the Control. Returns why not."""
        self.lift(asked := self.control(workload, "Requeue", **fields))
        control, scheduler = from_object(asked), self.scheduler
        if not (control and scheduler and scheduler.has_taken_over):
            return "nobody leads"
        gangs = [scheduler.gangs.infos.get(k) for k in scheduler.gangs.of_workload(workload.name)]
        return scheduler.requeue(list(filter(None, gangs)), control, self.now)

    def lift(self, control: Json) -> None:
        kind, key = _key(control)
        del self._objects[kind, key]
        self._watch(partial(Replica.see_object, kind=kind, key=key, obj=None))

    def finish(self, workload: Workload) -> None:
        workload.finished, workload.finished_at = True, self.now
        for pod in list(workload.pods.values()):
            self.end(pod, succeeded=True)
        self.update(workload)

    def reconcile(self, workload: Workload) -> None:
        terminating = [p for p in self.pods.values() if p.workload is workload and p.terminating]
        delete, create = reconciled(workload, terminating)
        for pod in delete:
            if workload.pods.pop(pod.rank, None):
                self.delete(pod)
        for rank in create:
            self._create(workload, rank)
        if workload.is_whole and workload not in self._whole_since:
            self._whole_since[workload] = self.now
            workload.whole_at = self.now if workload.whole_at is None else workload.whole_at
            if math.isfinite(workload.seconds) and not workload.is_a_sweep:
                self.after(workload.seconds, partial(self._finish_if_whole, workload, self.now))

    def _finish_if_whole(self, workload: Workload, since: float) -> None:
        if self._whole_since.get(workload) == since and workload.is_whole:
            self.finish(workload)
        elif self._whole_since.get(workload) == since:
            del self._whole_since[workload]  # it has been scaled

    # Pods

    def intrude(self, node: str, gpus: int = NODE_GPUS, *, restarts: bool = False) -> Pod:
        pod = Pod(f"other-{next(self._serials)}", None, gpus=gpus, gated=False, restarts=restarts)
        pod.has_claim = self.dra
        self.pods[pod.uid] = pod
        self.note(f"a pod is put on {node}")
        self.bind(pod, node)
        return pod

    def bind(self, pod: Pod, node: str) -> None:
        if pod.has_claim:
            held = {n for each in self.pods.values() if each.node == node for n in each.devices}
            pod.devices = [n for n in range(self.nodes[node].gpus) if n not in held][: pod.gpus]
        pod.node, pod.bound_at = node, self.now
        self.used[node] += pod.gpus
        self.show(pod)
        self.on_bind(pod)
        if (workload := pod.workload) is None:
            return
        if workload.is_a_sweep and math.isfinite(workload.seconds):
            self.after(workload.seconds, partial(self._succeed, workload, pod))
        if workload.kind != "Job" or workload.is_whole:
            self.reconcile(workload)

    def delete(self, pod: Pod) -> None:
        """It keeps its room until its kubelet has ended it."""
        if pod.uid not in self.pods or pod.terminating:
            return
        if not (pod.node and (self.grace or not self.nodes[pod.node].ready)):
            self.end(pod)
            return
        pod.deleted_at = self.now + self.grace
        self._disown(pod)
        self.show(pod)
        self.after(self.grace, partial(self._terminated, pod))

    def end(self, pod: Pod, *, succeeded: bool = False) -> None:
        if self.pods.pop(pod.uid, None) is None:
            return
        self.used[pod.node] -= pod.gpus if pod.node else 0
        self._watch(partial(Replica.see_end, uid=pod.uid, succeeded=succeeded))
        if pod.has_claim:
            kind, key = _key(claims.claim_of(pod))
            del self._objects[kind, key]
            self._watch(partial(Replica.see_object, kind=kind, key=key, obj=None))
        self._disown(pod, succeeded=succeeded)
        self._show_limits(pod.workload)
        for other in self.workloads if pod.namespace in self.quotas else ():
            if other.namespace == pod.namespace and not other.finished:
                self.after(other.replace_after, partial(self.reconcile, other))
        self.kube_scheduler.wake()

    def _create(self, workload: Workload, rank: int) -> None:
        if (quota := self.quotas.get(workload.namespace)) is not None:
            used = limits.quota_used(workload.namespace, self.pods.values())
            if used + workload.gpus > quota:
                return
        uid = f"{workload.name}-{rank}-{next(self._serials)}"
        pod = Pod(uid, workload, rank, workload.gpus, self.now, workload.revision, workload.gated)
        pod.has_claim = workload.has_claims
        own = controller_digest(workload.namespace, pod.controller(workload)["uid"])
        evictions = filter(None, (gang.status.eviction for gang in self.gangs.values()))
        victims = (each for one in evictions for each in one.victims if own in each.controllers)
        pod.places = [place.host for victim in victims for place in victim.places]
        pod.held = not pod.gated and self._races_a_preemptor(pod)
        self.pods[uid] = workload.pods[rank] = pod
        self.show(pod)
        if not pod.gated:
            self.kube_scheduler.wake()

    def _races_a_preemptor(self, pod: Pod) -> bool:
        ahead = (g.status for g in self.gangs.values() if g.status.priority >= pod.priority)
        return pod.has_claim and any(s.eviction and s.eviction.keeps_suspended for s in ahead)

    def let_through(self) -> None:
        """Such pods really take turns in the queue, which is more than this does for a gang."""
        for pod in self.pods.values():
            if pod.held and not self._races_a_preemptor(pod):
                pod.held = False
                self.kube_scheduler.wake()

    def _succeed(self, workload: Workload, pod: Pod) -> None:
        if workload.pods.get(pod.rank) is pod:
            workload.succeeded.add(pod.rank)
            self.end(pod, succeeded=True)
            if len(workload.succeeded) >= workload.size:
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

    # The watch

    def show(self, pod: Pod) -> None:
        if pod.has_claim:
            self._put(claims.claim_of(pod))
        self._watch(partial(Replica.see_pod, manifest=pod.manifest(), created_at=pod.created_at))
        self._show_limits(pod.workload)

    def show_workload(self, workload: Workload) -> None:
        manifest, spec = None if workload.finished else workload.manifest(), workload.gang_spec
        self._watch(partial(Replica.see_workload, uid=workload.name, manifest=manifest, spec=spec))

    def _show_limits(self, workload: Workload | None) -> None:
        for manifest in limits.budget_manifests(workload) if workload else ():
            self._put(manifest)
        if workload and (gpus := self.quotas.get(workload.namespace)) is not None:
            self._put(limits.quota_manifest(workload.namespace, gpus, self.pods.values()))

    def _put(self, manifest: Json) -> None:
        kind, key = _key(manifest)
        if self._objects.get((kind, key)) != manifest:
            self._objects[kind, key] = manifest
            self._watch(partial(Replica.see_object, kind=kind, key=key, obj=manifest))

    def _watch(self, event: Callable[[Replica], None]) -> None:
        def arrive() -> None:
            replica.unseen.popleft()
            event(replica)

        replica = self.replica
        delay = self.agenda.delay() + replica.lag
        replica.watched_until = max(replica.watched_until, self.now + delay)
        replica.unseen.append(self.now)
        self.agenda.soon(arrive, replica.watched_until)


def _key(manifest: Json) -> tuple[str, Key]:
    metadata = manifest["metadata"]
    return manifest["kind"], (metadata.get("namespace", ""), metadata["name"])
