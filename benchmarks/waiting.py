"""What a long queue costs: for one change of capacity, and for a review that has to wait for us."""

import random
import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import fmean

import msgspec

from benchmarks import objects
from benchmarks.informers import Informers
from benchmarks.tables import Check, Report, at_most, beside
from benchmarks.timing import seconds_of
from benchmarks.world import World
from tests import builders
from tests.policy_sets import loaded
from webhook import keys
from webhook.admission.decide import decide
from webhook.admission.request import Request
from webhook.controllers.scheduling import time_slice
from webhook.controllers.workloads import WorkloadStore
from webhook.scheduler.config import RESERVE_AFTER_SECONDS, Options
from webhook.scheduler.operations import Event, PutGang
from webhook.scheduler.scheduler import Scheduler
from webhook.scheduler.status import Gang, Spec
from webhook.server.garbage import freeze_survivors
from webhook.workloads.kinds.batch import COMPLETION_INDEX, JOB

NODES = 5000
FEW, MANY = 100, 1000
SHARES = 100
_EVENTS = 100
_MINUTES = 7  # which passes the time at which room is first kept


class _FullCluster:
    """Every GPU is taken, and each gang that waits has its own shape and needs several nodes.

    With `shares`, half of the teams have borrowed. Two of those have pods that may be stopped.
    Nothing stops them here, so the other teams choose their victims again and again.
    """

    def __init__(self, gangs: int, shares: int = 0) -> None:
        self._informers = informers = Informers((world := World(NODES)).nodes())
        self._world = world
        self._gangs = gangs
        self._teams = shares or 20
        if shares:
            teams = (_share(f"team-{n}", NODES * 8 // shares) for n in range(shares))
            informers.context.policies = loaded(*teams)
        choose = random.Random(0)
        jobs = [self._admitted(number, choose) for number in range(gangs)]
        self._tenants = [
            _tenant(node, f"team-{slot % (shares // 2)}" if shares else "default")
            for node, slot in informers.fleet.table.slots.items()
        ]
        for pod in (*self._tenants, *(pod for job in jobs for pod in _gated_pods(job))):
            informers.pods.upsert(pod)
        workloads = WorkloadStore(
            JOB,
            informers.context,
            lambda old, new: informers.cache.change_owner(old and old.owner, new and new.owner),
        )
        for job in jobs:
            workloads.upsert(msgspec.json.encode(job))
        freeze_survivors()  # as `serve` does once it has synced
        self.longest_seconds = 0.0  # of one piece of work, for which a review would wait
        self.events = 0
        self._now = time.time()
        self._stored: dict[Spec, Gang] = {}
        self.hand_over()

    def hand_over(self) -> None:
        def lead() -> None:
            stored = self._stored.values()
            self._scheduler = Scheduler(self._informers.cache, Options(), stored, self._now)

        self._time(lead)
        self._settle()

    def wait(self, seconds: float) -> None:
        end = self._now + seconds
        while self._now < end:
            self._now = min(max(self._scheduler.next_step_at, self._now), end)
            self._settle()

    def live(self, seconds: int) -> None:
        """Each second a pod is replaced. Every five, a node is relabelled or replaced."""
        nodes = self._informers.nodes
        for second in range(seconds):
            self.seconds_an_event(second)
            raw = self._world.node(second * 7919 % NODES)
            if second % 10 == 0:
                label = b'"labels":{"example.com/seen":"%d",' % second
                self._time(partial(nodes.upsert, raw.replace(b'"labels":{', label, 1)))
            elif second % 10 == 5:
                for deliver in (nodes.delete, nodes.upsert):
                    self._time(partial(deliver, raw))
            self.wait(1)

    def seconds_an_event(self, number: int) -> float:
        """A node comes free, which is of use to no gang, and is taken again."""
        pod, store = self._tenants[number * 7919 % NODES], self._informers.pods

        def two_events() -> None:
            for deliver in (store.delete, store.upsert):
                deliver(pod)
                self._settle()

        return seconds_of(two_events) / 2

    def _settle(self) -> None:
        while self._scheduler.next_step_at <= self._now:
            self._time(self._step)
        if (waiting := len(self._scheduler.gangs.queue.gangs)) != self._gangs:
            raise AssertionError(f"{self._gangs} gangs should wait, not {waiting}")

    def _step(self) -> None:
        for operation in self._scheduler.step(self._now, time_slice):
            self.events += isinstance(operation, Event)
            if isinstance(operation, PutGang):
                self._stored[operation.gang.spec] = operation.gang

    def _time(self, work: Callable[[], None]) -> None:
        self.longest_seconds = max(self.longest_seconds, seconds_of(work))

    def _admitted(self, number: int, choose: random.Random) -> builders.Json:
        shape = objects.Shape.draw(choose)
        job = builders.job(
            f"train-{number}",
            choose.randint(9 if shape.gpus == 1 else 5 if shape.gpus == 2 else 3, 16),
            namespace=f"team-{number % self._teams}",
            settings={"level": "bottom"},
            containers=[{"name": "main", "resources": {"requests": shape.requests}}],
            nodeSelector={builders.INSTANCE_TYPE: shape.instance_type}
            if shape.instance_type
            else {},
            tolerations=[{"operator": "Exists"}],
        )
        job["metadata"]["uid"] = objects.uid(f"job-{number}")
        return decide(Request(job, job["metadata"]["namespace"]), self._informers.context).object


def _share(team: str, accelerators: int) -> builders.Json:
    return builders.policy(team, "Share", match={"namespaces": [team]}, accelerators=accelerators)


def _tenant(node: str, namespace: str) -> bytes:
    pod = builders.pod(f"on-{node}", namespace=namespace, on=node)
    pod["metadata"]["uid"] = objects.uid(node)
    if namespace in ("team-0", "team-1"):
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": namespace, "uid": namespace}
        pod["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    return msgspec.json.encode(pod)


def _gated_pods(job: builders.Json) -> Iterator[bytes]:
    own, template = job["metadata"], job["spec"]["template"]
    for rank in range(job["spec"]["parallelism"]):
        name = f"{own['name']}-{rank}"
        given = {JOB.run_label: own["uid"], COMPLETION_INDEX: str(rank)}
        metadata = {
            **template["metadata"],
            "name": name,
            "namespace": own["namespace"],
            "uid": objects.uid(name),
            "labels": template["metadata"]["labels"] | given,
        }
        spec = {**template["spec"], "schedulingGates": [{"name": keys.GANG}]}
        yield msgspec.json.encode({"metadata": metadata, "spec": spec})


def run() -> Report:
    clusters = _FullCluster(MANY), _FullCluster(FEW)
    checks = []
    for seconds, when in ((10, ""), (RESERVE_AFTER_SECONDS, ", all so long that domains are kept")):
        for cluster in clusters:
            cluster.wait(seconds)
        turns = [[cluster.seconds_an_event(n) for cluster in clusters] for n in range(_EVENTS)]
        many, few = map(fmean, zip(*turns, strict=True))
        measure = f"One capacity event with {MANY:,} gangs waiting beside {FEW}{when}"
        checks.append(at_most(measure, beside(many, few), many / few, 3))
    return Report([*checks, *_under_change(), _with_shares()])


def _under_change() -> Iterator[Check]:
    cluster = _FullCluster(MANY)
    cluster.live(_MINUTES * 60)
    cluster.events = 0
    cluster.hand_over()
    cluster.wait(2)
    measure = f"The longest that a review waits for us, with {MANY:,} gangs waiting"
    conditions = f"through {_MINUTES} minutes of timers and node changes, and a handover"
    yield at_most(measure, conditions, cluster.longest_seconds * 1000, 25, " ms")
    yield at_most(
        "Events that a new leader posts again", f"of {MANY:,}", cluster.events, MANY / 10, ""
    )


def _with_shares(seconds: int = 30) -> Check:
    cluster = _FullCluster(MANY, SHARES)
    cluster.wait(RESERVE_AFTER_SECONDS)
    cluster.live(seconds)
    cluster.hand_over()
    measure = f"The same, with {SHARES} shares"
    conditions = f"through {seconds} s of node changes once room is kept, and a handover"
    return at_most(measure, conditions, cluster.longest_seconds * 1000, 25, " ms")
