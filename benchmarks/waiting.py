"""What a long queue costs: for one change of capacity, and for a review that has to wait for us."""

import random
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from statistics import fmean
from typing import NamedTuple

import msgspec

from benchmarks import objects
from benchmarks.histories import fleet
from benchmarks.informers import Informers
from benchmarks.methods import site_of
from benchmarks.tables import Check, Report, at_most, beside
from benchmarks.timing import seconds_of
from benchmarks.world import World
from tests import builders
from tests.policy_sets import loaded
from webhook import keys
from webhook.admission.decide import decide
from webhook.admission.request import Request
from webhook.controllers.scheduling import YoungObjects, time_slice
from webhook.controllers.workloads import WorkloadStore
from webhook.scheduler.config import RESERVE_AFTER_SECONDS, Options
from webhook.scheduler.operations import Event, PutGang
from webhook.scheduler.scheduler import Scheduler
from webhook.scheduler.status import Gang, Spec
from webhook.server.garbage import freeze_survivors
from webhook.simulate.history import Job
from webhook.simulate.simulation import simulate
from webhook.workloads.kinds.batch import COMPLETION_INDEX, JOB

NODES = 5000
FEW, MANY = 100, 1000
_EVENTS = 30
_LIVE_SECONDS = 4
_SIMULATED_JOBS, _SIMULATED_NODES = 1000, 16


class _Teams(NamedTuple):
    number: int = 20
    have_shares: bool = False  # and then half of them have borrowed all that the others own
    reclaim: bool = False  # or else the borrowers' pods are bare, and can't be stopped

    def __str__(self) -> str:
        teams = f"{self.number} {'shares' if self.have_shares else 'namespaces and no share'}"
        return teams + ", half of which reclaim at once" * self.reclaim


_CASES = _Teams(), _Teams(500), _Teams(100, True, True), _Teams(500, True)


class _FullCluster:
    """Every GPU is taken, and each gang that waits has its own shape and needs several nodes.

    No victim ever ends here, so a gang that reclaims stays in the queue, with its room kept.
    """

    def __init__(self, gangs: int, teams: _Teams = _CASES[0]) -> None:
        self._informers = informers = Informers((world := World(NODES)).nodes())
        self._world = world
        self._gangs = gangs
        self._teams = teams
        if teams.have_shares:
            informers.context.policies = loaded(*_shares(teams.number, NODES))
        choose = random.Random(0)
        jobs = [self._admitted(number, choose) for number in range(gangs)]
        self._tenants = [_tenant(*each, teams) for each in informers.fleet.table.slots.items()]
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
        self._young = YoungObjects()
        self._now = time.time()
        self._stored: dict[Spec, Gang] = {}
        self.hand_over()

    @property
    def evictions(self) -> int:
        return len(self._scheduler.gangs.evictions)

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

    def skip(self, seconds: float) -> None:
        """Every timer in between is then due at once."""
        self._now += seconds
        self.wait(1)

    def live(self, seconds: int) -> None:
        """Each second a pod is replaced, and a node is relabelled or replaced."""
        nodes = self._informers.nodes
        for second in range(seconds):
            self.seconds_an_event(second)
            raw = self._world.node(second * 7919 % NODES)
            if second % 2:
                for deliver in (nodes.delete, nodes.upsert):
                    self._time(partial(deliver, raw))
            else:
                label = b'"labels":{"example.com/seen":"%d",' % second
                self._time(partial(nodes.upsert, raw.replace(b'"labels":{', label, 1)))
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
            self._time(partial(self._young.collect_after, self._time(self._step)))
        if (waiting := len(self._scheduler.gangs.queue.gangs)) != self._gangs:
            raise AssertionError(f"{self._gangs} gangs should wait, not {waiting}")

    def _step(self) -> None:
        for operation in self._scheduler.step(self._now, partial(time_slice, time.thread_time)):
            self.events += isinstance(operation, Event)
            if isinstance(operation, PutGang):
                self._stored[operation.gang.spec] = operation.gang

    def _time(self, work: Callable[[], None]) -> float:
        self.longest_seconds = max(self.longest_seconds, seconds := seconds_of(work))
        return seconds

    def _admitted(self, number: int, choose: random.Random) -> builders.Json:
        shape = objects.Shape.draw(choose)
        job = builders.job(
            f"train-{number}",
            choose.randint(9 if shape.gpus == 1 else 5 if shape.gpus == 2 else 3, 16),
            namespace=f"team-{number % self._teams.number}",
            settings={"level": "bottom"},
            containers=[{"name": "main", "resources": {"requests": shape.requests}}],
            nodeSelector={builders.INSTANCE_TYPE: shape.instance_type}
            if shape.instance_type
            else {},
            tolerations=[{"operator": "Exists"}],
        )
        job["metadata"]["uid"] = objects.uid(f"job-{number}")
        return decide(Request(job, job["metadata"]["namespace"]), self._informers.context).object


def _shares(teams: int, nodes: int) -> Iterator[builders.Json]:
    for name in (f"team-{number}" for number in range(teams)):
        owned = nodes * 8 // teams
        yield builders.policy(name, "Share", match={"namespaces": [name]}, accelerators=owned)


def _tenant(node: str, slot: int, teams: _Teams) -> bytes:
    team = f"team-{slot % (teams.number // 2)}"
    pod = builders.pod(f"on-{node}", namespace=team, on=node)
    pod["metadata"]["uid"] = objects.uid(node)
    if teams.reclaim:
        owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": team, "uid": team}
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
    return Report([*_events(), *chain(*map(_under_change, _CASES)), *_simulated()])


def _events() -> Iterator[Check]:
    clusters = _FullCluster(MANY), _FullCluster(FEW)
    for seconds, when in ((10, ""), (RESERVE_AFTER_SECONDS, ", all so long that domains are kept")):
        for cluster in clusters:
            cluster.skip(seconds)
        turns = [[cluster.seconds_an_event(n) for cluster in clusters] for n in range(_EVENTS)]
        many, few = map(fmean, zip(*turns, strict=True))
        measure = f"One capacity event with {MANY:,} gangs waiting beside {FEW}{when}"
        yield at_most(measure, beside(many, few), many / few, 3)


def _under_change(teams: _Teams) -> Iterator[Check]:
    cluster = _FullCluster(MANY, teams)
    if teams.reclaim and cluster.evictions < MANY / 4:
        raise AssertionError(f"only {cluster.evictions} gangs reclaim")
    if not teams.reclaim:
        cluster.skip(RESERVE_AFTER_SECONDS)
    cluster.live(1 if teams.reclaim else _LIVE_SECONDS)
    cluster.events = 0
    cluster.hand_over()
    cluster.wait(2)
    measure = f"The longest that a review waits for us, with {MANY:,} gangs waiting"
    yield at_most(measure, str(teams), cluster.longest_seconds * 1000, 25, " ms")
    if teams == _CASES[0]:
        measure = "Events that a new leader posts again"
        yield at_most(measure, f"of {MANY:,}", cluster.events, MANY / 10, "")


def _simulated() -> Iterator[Check]:
    for have_shares in (False, True):
        many, few = (_seconds_to_simulate(_Teams(count, have_shares)) for count in (500, 5))
        measure = f"Simulating {_SIMULATED_JOBS:,} jobs of {_Teams(500, have_shares)}, beside 5"
        yield at_most(measure, beside(many, few), many / few, 3)


def _seconds_to_simulate(teams: _Teams) -> float:
    """The jobs come twice as fast as the fleet can run them, so most teams have some waiting."""
    choose = random.Random(0)
    jobs = [
        Job(str(n), 60 * n, choose.randint(60, 2400), gpus, f"team-{n % teams.number}")
        for n, gpus in enumerate(choose.choices((4, 8, 8, 16, 32), k=_SIMULATED_JOBS))
    ]
    shares = _shares(teams.number, _SIMULATED_NODES) if teams.have_shares else ()
    return seconds_of(partial(simulate, jobs, site_of(fleet(_SIMULATED_NODES), *shares)))
