"""The made-up fleet with jobs coming and going, under the real scheduler in virtual time."""

import asyncio
import math
import random
import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from webhook import keys
from webhook.capacity.fleet import Fleet
from webhook.capacity.snapshot import add_object
from webhook.cluster.gangs import gang_name
from webhook.demo.fleet import snapshot
from webhook.errors import InputError
from webhook.explain.accounts import Evidence
from webhook.explain.model import Explanation
from webhook.policy.loading import load_policies
from webhook.runs.views import rfc3339
from webhook.simulate.cluster import ActiveJob
from webhook.simulate.history import Job
from webhook.simulate.nodes import load_sites
from webhook.simulate.runs import Run
from webhook.simulate.simulation import Simulation
from webhook.ui.source import explain_with_ranks
from webhook.views.gangs import GangPods
from webhook.views.pages.elements import clock
from webhook.views.reading import Reading
from webhook.views.series import Span
from webhook.views.shares import Shares
from webhook.wording import some_of
from webhook.workloads.kinds.batch import JOB
from webhook.workloads.objects import Json

_HOUR = 3600
_SPEED = 60
_PAST_SECONDS = 4 * _HOUR  # that have been run when the page first opens
_SECONDS = 30 * 24 * _HOUR
_LONGEST_STEP_SECONDS = 5  # of real time: the clock stands still while nobody looks
_UNWELL = "node-k08"
# A team, its share, its people, its jobs' names, their sizes in GPUs, their median minutes, and
# how many come in an hour.
_TEAMS = (
    ("research", "50%", ("ada", "grace"), ("pretrain", "ablation"), (32, 64, 64, 96), 100, 2.0),
    ("vision", "25%", ("kenji", "noor"), ("encoder", "detector"), (8, 16, 24, 32), 60, 5.0),
    ("speech", "15%", ("lena", "tomas"), ("distil", "eval"), (1, 2, 4, 8, 16), 40, 12.0),
)


class DemoSource:
    name = "A made-up fleet, where a minute passes each second"
    lost = ""

    def __init__(self) -> None:
        began = time.time() // 60 * 60
        self._nodes = [each for each in snapshot()["items"] if each["kind"] == "Node"]
        unwell = next(node for node in self._nodes if node["metadata"]["name"] == _UNWELL)
        unwell["status"]["conditions"].append({"type": "GpuMemWatch", "status": "True"})
        with TemporaryDirectory() as folder:
            (policies := Path(folder, "policies")).mkdir()
            for number, policy in enumerate(_policies(began)):
                (policies / f"{number}.yaml").write_bytes(msgspec.json.encode(policy))
            (nodes := Path(folder, "nodes.json")).write_bytes(
                msgspec.json.encode({"kind": "List", "items": self._nodes})
            )
            self._policies = load_policies(policies)
            [site] = load_sites(nodes, self._policies)
        jobs = sorted(_jobs(began - _PAST_SECONDS), key=lambda job: job.submitted)
        self._simulation = Simulation(jobs, site, names=[job.id for job in jobs], reports=True)
        self._simulation.advance(began)
        self._advanced_at = time.monotonic()

    @property
    def now(self) -> float:
        return self._simulation.cluster.now

    async def reading(self, *, with_moves: bool = False) -> Reading:
        await self._advance()
        fleet, gang_pods = Fleet.under(self._policies), GangPods(self._policies.kinds)
        active = self._simulation.cluster.active.values()
        for obj in (*self._nodes, *(pod for each in active for pod in _pods(each))):
            add_object(fleet, obj, gang_pods.see)
        gangs = list(self._simulation.gangs.values())
        reading = Reading(fleet, gang_pods, gangs, self.name, self.now, has_policies=True)
        return reading.with_moves() if with_moves else reading

    async def shares(self) -> Shares:
        await self._advance()
        simulation, held = self._simulation, defaultdict[str, list[Span]](list)
        runs = [each for each in simulation.results.values() if isinstance(each, Run)]
        jobs = [(run.job, run.interrupted, run.start, run.end) for run in runs]
        jobs += [
            (each.job, each.interrupted, min(each.started_at, self.now), self.now)
            for each in simulation.cluster.active.values()
        ]
        for job, earlier, start, end in jobs:
            held[job.team] += [
                (start, end, job.gpus),
                *((e.start, e.end, job.gpus) for e in earlier),
            ]
        return Shares(self.now, simulation.scheduler.shares() or [], held)

    async def explanation(self, namespace: str, kind: str, name: str) -> Explanation:
        reading = await self.reading()
        active = self._simulation.cluster.active.get(name)
        run = self._simulation.results.get(name)
        if isinstance(run, Run) and (namespace, kind) == (run.job.team, "job"):
            when = f"from {clock(run.start, self.now)} until {clock(run.end, self.now)} UTC"
            why = f"It ran {when}, on {some_of(sorted(set(run.nodes)))}."
            return Explanation(JOB.kind, namespace, name, "finished", [why])
        if active is None or (namespace, kind) != (active.admitted.namespace, "job"):
            raise InputError(f"there is no {kind} {name!r} in the namespace {namespace!r}")
        own = (gang for gang in reading.gangs if gang.spec.workload.uid == name)
        evidence = Evidence(
            JOB.read(JOB, active.admitted.stored),
            pods=list(_pods(active)),
            fleet=reading.fleet,
            gang_pods=reading.gang_pods,
            gangs={gang_name(gang.spec): gang for gang in own},
        )
        return explain_with_ranks(evidence, self._policies)

    async def _advance(self) -> None:
        passed = min(time.monotonic() - self._advanced_at, _LONGEST_STEP_SECONDS)
        self._advanced_at = time.monotonic()
        await asyncio.to_thread(self._simulation.advance, self.now + passed * _SPEED)


def _pods(active: ActiveJob) -> Iterator[Json]:
    """As the API server would have them."""
    for uid, pod in active.pods.items():
        notes = pod["metadata"].get("annotations", {}) | {keys.SUBMITTER: active.job.user}
        if active.owner and active.owner.spec:  # alike jobs share one pod, with the first's limit
            notes[keys.PLACEMENT] = active.owner.spec.encode()
        pod = pod | {"metadata": pod["metadata"] | {"annotations": notes}}
        if node := active.nodes.get(uid):
            started = rfc3339(active.started_at) if active.started_at < math.inf else None
            spec = pod["spec"] | {"nodeName": node, "schedulingGates": None}
            pod |= {"spec": spec, "status": {"phase": "Running", "startTime": started}}
        yield pod


def _jobs(first: float) -> Iterator[Job]:
    choose = random.Random(1)
    for team, _, people, names, sizes, minutes, per_hour in _TEAMS:
        at, number = first, 0
        while at < first + _SECONDS:
            seconds = round(minutes * 60 * choose.lognormvariate(0, 0.4))
            limit = math.ceil(seconds * choose.uniform(1.1, 1.6) / 900) * 900
            name, user = f"{choose.choice(names)}-{(number := number + 1)}", choose.choice(people)
            yield Job(name, round(at), seconds, choose.choice(sizes), team, limit=limit, user=user)
            at += choose.expovariate(per_hour / _HOUR)


def _policies(now: float) -> Iterator[Json]:
    def policy(kind: str, name: str, **spec: object) -> Json:
        version = f"{keys.PREFIX}v1alpha1"
        return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}

    for team, share, *_ in _TEAMS:
        yield policy("Share", team, match={"namespaces": [team]}, accelerators=share)
    yield policy(
        "MaintenanceWindow",
        "firmware",
        nodeSelector={"matchLabels": {"topology.k8s.aws/network-node-layer-3": "leaf-c"}},
        start=datetime.fromtimestamp((now // _HOUR + 3) * _HOUR, UTC).isoformat(),
        duration="1h",
        repeatEvery="1d",
    )
