"""The Job controller, the kubelets and kube-scheduler, as the scheduler's cache sees them.

Nothing here takes time: a pod is bound as it is released, and is gone as it is evicted.
"""

import heapq
import math
from bisect import insort
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from webhook import keys
from webhook.admission.findings import Finding
from webhook.admission.moves import as_a_replacement
from webhook.capacity.records import pod_record
from webhook.fit.assignment import PodAssignment
from webhook.policy.shares import Attribution
from webhook.scheduler.cache.cache import Cache
from webhook.scheduler.cache.owners import Owner
from webhook.scheduler.cache.pods import PodInfo, read_pod
from webhook.scheduler.status import EvictionReason
from webhook.simulate.history import Job
from webhook.simulate.kube_scheduler import KubeScheduler
from webhook.simulate.nodes import Site
from webhook.simulate.progress import Costs, Interruption, Progress
from webhook.simulate.submission import Admission, Admitted, shares_of_job
from webhook.workloads.kinds.batch import COMPLETION_INDEX, JOB
from webhook.workloads.objects import Json
from webhook.workloads.shape import PodShape, shape_of


@dataclass(slots=True, eq=False)
class ActiveJob:
    name: str  # also its uid. Names sort in order of submission.
    job: Job
    admitted: Admitted
    owner: Owner | None  # None unless it is gated
    whose: Attribution
    suspended: Owner | None = None  # as the cache has it meanwhile
    pods: dict[str, Json] = field(default_factory=dict)  # by uid, in rank order
    nodes: dict[str, str] = field(default_factory=dict)  # by uid
    started_at: float = math.inf
    attempts: int = 0
    interrupted: list[Interruption] = field(default_factory=list)

    @property
    def nodes_by_rank(self) -> list[str]:
        return [self.nodes[uid] for uid in self.pods]


class Cluster:
    def __init__(self, site: Site, costs: Costs) -> None:
        self.cache = Cache(site.fleet)
        self.cache.namespaces = site.context.namespaces
        site.context.has_rival = self.cache.has_rival
        self.cache.shares = lambda: site.context.policies.shares
        self.cache.attribute = lambda pod, _: self._by_pod[pod["metadata"]["name"]].whose
        self.now = 0.0
        self.active: dict[str, ActiveJob] = {}  # by name
        self.admission = Admission(site)
        self._site = site
        self._progress = Progress(costs, site)
        self._kube_scheduler = KubeScheduler(site.fleet, site.hardware.resource)
        self._by_pod: dict[str, ActiveJob] = {}
        self._endings: list[tuple[float, str, int]] = []  # a heap, with each job's attempt
        # Jobs that only kube-scheduler holds up. If one of a kind has no room, none has.
        self._pending: dict[tuple[int, PodShape, int], list[str]] = {}
        self._released: dict[str, PodAssignment | None] = {}  # and not bound
        self._tried_at = -1  # the node table's cursor

    @property
    def next_ending(self) -> float:
        while self._endings:
            at, name, attempt = self._endings[0]
            if name in self.active and self.active[name].attempts == attempt:
                return at
            heapq.heappop(self._endings)
        return math.inf

    def submit(self, job: Job, name: str) -> ActiveJob | Finding:
        admitted = self.admission.admit(job, name)
        if isinstance(admitted, Finding):
            return admitted
        whose = Attribution(shares_of_job(job, name, self._site.context), job.user)
        active = self.active[name] = ActiveJob(name, job, admitted, admitted.owner, whose)
        self.cache.change_owner(None, active.owner)
        self.cache.put_movable((admitted.namespace, JOB.kind, name), admitted.movable)
        self._create_pods(active)
        return active

    def finish_next(self) -> tuple[ActiveJob, list[str]]:
        """With the node of each of its pods."""
        active = self.active.pop(heapq.heappop(self._endings)[1])
        nodes = active.nodes_by_rank
        self._delete_pods(active, succeeded=True)
        self.cache.change_owner(active.owner, None)
        self.cache.put_movable((active.admitted.namespace, JOB.kind, active.name), None)
        return active, nodes

    def release(self, uid: str, assignment: PodAssignment | None) -> None:
        if uid in self._by_pod and uid not in self._by_pod[uid].nodes:
            self._released[uid], self._tried_at = assignment, -1

    def nominate(self, pod: PodInfo, host: str) -> None:
        if (active := self._by_pod.get(pod.uid)) and pod.uid not in active.nodes:
            self._kube_scheduler.nominate(pod.uid, host, pod.footprint)
            self._tried_at = -1
            self._observe(active, {**active.pods[pod.uid], "status": {"nominatedNodeName": host}})

    def evict(self, uid: str, reason: EvictionReason) -> None:
        """A job that loses one pod is restarted whole."""
        if (active := self._by_pod.get(uid)) is not None:
            self._stop(active, reason)
            self._create_pods(active)

    def fail_jobs_on(self, node: str) -> None:
        for active in [each for each in self.active.values() if node in each.nodes.values()]:
            self._stop(active, "Fault")
            self._create_pods(active)

    def suspend(self, owner: Owner, reason: EvictionReason) -> None:
        active = self.active.get(owner.reference.uid)
        if active and not active.suspended:
            active.suspended = replace(owner, requeued=True)
            self.cache.change_owner(active.owner, active.suspended)
            self._stop(active, reason)

    def resume(self, owner: Owner) -> None:
        active = self.active.get(owner.reference.uid)
        if active and active.suspended:
            self.cache.change_owner(active.suspended, active.owner)
            active.suspended = None
            self._create_pods(active)

    def bind_pods(self) -> None:
        """All that kube-scheduler can place now."""
        table = self._site.fleet.table
        while (self._released or self._pending) and self._tried_at != table.cursor:
            self._tried_at = table.cursor
            for uid, assignment in list(self._released.items()):
                if uid in self._released:
                    self._bind_released(uid, assignment)
            kinds = [(kind[0], names[0], kind) for kind, names in self._pending.items()]
            heapq.heapify(kinds)
            while kinds:
                *_, kind = heapq.heappop(kinds)
                names = self._pending[kind]
                if self._bind_whole(self.active[names[0]], kind[1]):
                    del names[0]
                    if names:
                        heapq.heappush(kinds, (kind[0], names[0], kind))
                    else:
                        del self._pending[kind]

    def _create_pods(self, active: ActiveJob) -> None:
        admitted, name = active.admitted, active.name
        own, pods = admitted.pod["metadata"], admitted.stored["spec"]["parallelism"]
        controller = {"apiVersion": "batch/v1", "kind": JOB.kind, "name": name, "uid": name}
        for rank in range(pods):
            uid = f"{name}-{rank}-{active.attempts}"
            metadata = {
                **own,
                "name": uid,
                "namespace": admitted.namespace,
                "uid": uid,
                "labels": {
                    **own.get("labels", {}),
                    JOB.run_label: name,
                    COMPLETION_INDEX: str(rank),
                },
                "ownerReferences": [{**controller, "controller": True}],
            }
            pod = {**admitted.pod, "metadata": metadata}
            self._by_pod[uid] = active
            if active.owner:
                pod = active.pods[uid] = as_a_replacement(
                    pod, admitted.namespace, self._site.context
                )
                self._observe(active, pod)
            else:
                pod = active.pods[uid] = self.admission.create_pod(pod, admitted.stored)
        if active.owner:
            return
        if pods == 1 and pod["spec"].get("schedulingGates"):  # it takes a turn
            self._observe(active, pod)
        else:
            kind = -active.job.priority, shape_of(pod), pods
            insort(self._pending.setdefault(kind, []), name)
            self._tried_at = -1

    def _stop(self, active: ActiveJob, reason: str) -> None:
        if active.started_at < math.inf:
            nodes = active.nodes_by_rank
            stopped = self._progress.interrupt(active.started_at, self.now, nodes, reason)
            active.interrupted.append(stopped)
        self._delete_pods(active, succeeded=False)
        active.started_at, active.attempts = math.inf, active.attempts + 1

    def _delete_pods(self, active: ActiveJob, *, succeeded: bool) -> None:
        for uid in active.pods:
            del self._by_pod[uid]
            self._released.pop(uid, None)
            self._kube_scheduler.nominate(uid, "")
            self._site.fleet.pods.remove(uid)
            self.cache.remove_pod(uid, succeeded=succeeded)
        active.pods, active.nodes = {}, {}

    def _bind_released(self, uid: str, assignment: PodAssignment | None) -> None:
        active, constraints = self._by_pod[uid], self.cache.pods[uid].constraints
        assert constraints
        shape = constraints.shape
        if assignment and self._kube_scheduler.has_room(shape, assignment.host):
            node: str | None = assignment.host
        else:
            shape = shape.requiring(*assignment.required) if assignment else shape
            node = self._make_room(active, uid, shape, [assignment.host] if assignment else [])
        if node:
            del self._released[uid]
            self._bind(active, uid, node)

    def _bind_whole(self, active: ActiveJob, shape: PodShape) -> bool:
        if len(active.pods) > 1 and self._kube_scheduler.room_for(shape) < len(active.pods):
            return False
        for uid in active.pods:
            if (node := self._make_room(active, uid, shape, [])) is None:
                return False
            self._bind(active, uid, node)
        return True

    def _make_room(
        self, active: ActiveJob, uid: str, shape: PodShape, preferred: list[str]
    ) -> str | None:
        if node := self._kube_scheduler.best_node(active.pods[uid], shape):
            return node
        victims = self._kube_scheduler.victims(shape, active.job.priority, preferred)
        if not victims:
            return None
        node = self._by_pod[victims[0]].nodes[victims[0]]
        for victim in victims:
            self.evict(victim, EvictionReason.PREEMPTION)
        return node

    def _bind(self, active: ActiveJob, uid: str, node: str) -> None:
        pod, started = active.pods[uid], datetime.fromtimestamp(self.now, UTC).isoformat()
        spec = {**pod["spec"], "nodeName": node, "schedulingGates": None}
        status = {"phase": "Running", "startTime": started}
        self._observe(active, {**pod, "spec": spec, "status": status})
        self._kube_scheduler.nominate(uid, "")
        active.nodes[uid] = node
        if len(active.nodes) == len(active.pods):
            active.started_at = self.now
            left = self._progress.seconds_left(
                active.job.seconds, active.interrupted, active.nodes_by_rank
            )
            heapq.heappush(self._endings, (self.now + left, active.name, active.attempts))

    def _observe(self, active: ActiveJob, pod: Json) -> None:
        record = pod_record(pod)
        self._site.fleet.pods.put(record)
        if keys.GANG in pod["metadata"]["labels"] and (
            info := read_pod(pod, record.traits, self._site.context.policies.kinds, self.now)
        ):
            self.cache.put_pod(info)
