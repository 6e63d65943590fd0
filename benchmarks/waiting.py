"""What one change of capacity costs the placer, as its queue grows."""

import random
import time
from collections.abc import Iterator
from statistics import fmean

import msgspec

from benchmarks import objects
from benchmarks.informers import Informers
from benchmarks.tables import Report, at_most, beside
from benchmarks.timing import seconds_of
from benchmarks.world import World
from tests import builders
from webhook import keys
from webhook.admission.decide import decide
from webhook.admission.request import Request
from webhook.controllers.workloads import read_known
from webhook.placement.placer import RESERVE_AFTER_SECONDS
from webhook.workloads.kinds.batch import COMPLETION_INDEX, JOB

NODES = 5000
FEW, MANY = 100, 1000
_EVENTS = 100


class _FullCluster:
    """Every GPU is taken, and each gang that waits has its own shape and needs several nodes."""

    def __init__(self, gangs: int) -> None:
        self._informers = informers = Informers(World(NODES).nodes())
        self._gangs = gangs
        choose = random.Random(0)
        jobs = [self._admitted(number, choose) for number in range(gangs)]
        self._tenants = list(map(_tenant, informers.fleet.table.slots))
        for pod in (*self._tenants, *(pod for job in jobs for pod in _gated_pods(job))):
            informers.pods.upsert(pod)
        for known in filter(None, (read_known(JOB, job) for job in jobs)):
            informers.placer.change_owner(None, known.owner)
        self._now = time.time()
        informers.placer.lead(self._now)

    def wait(self, seconds: float) -> None:
        self._now += seconds
        self._settle()

    def seconds_an_event(self, number: int) -> float:
        """A node comes free, which is of use to no gang, and is taken again."""
        pod, store = self._tenants[number * 7919 % NODES], self._informers.pods

        def two_events() -> None:
            for deliver in (store.delete, store.upsert):
                deliver(pod)
                self._settle()

        return seconds_of(two_events) / 2

    def _settle(self) -> None:
        placer = self._informers.placer
        while placer.next_step_at <= self._now:
            placer.step(self._now)
        if len(placer.waiting) != self._gangs:
            raise AssertionError(f"{self._gangs} gangs should wait, not {len(placer.waiting)}")

    def _admitted(self, number: int, choose: random.Random) -> builders.Json:
        shape = objects.Shape.draw(choose)
        job = builders.job(
            f"train-{number}",
            choose.randint(9 if shape.gpus == 1 else 5 if shape.gpus == 2 else 3, 16),
            namespace=f"team-{number % 20}",
            containers=[{"name": "main", "resources": {"requests": shape.requests}}],
            nodeSelector={builders.INSTANCE_TYPE: shape.instance_type}
            if shape.instance_type
            else {},
            tolerations=[{"operator": "Exists"}],
        )
        job["metadata"]["uid"] = objects.uid(f"job-{number}")
        return decide(Request(job, job["metadata"]["namespace"]), self._informers.context).object


def _tenant(node: str) -> bytes:
    pod = builders.pod(f"on-{node}", on=node)
    pod["metadata"]["uid"] = objects.uid(node)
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
    return Report(checks)
