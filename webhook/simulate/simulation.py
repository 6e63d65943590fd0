"""Moves the clock from each event to the next, and carries out the scheduler's operations."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, timedelta
from typing import assert_never

from webhook.admission.findings import Finding
from webhook.capacity.windows import Window
from webhook.fit.movable import NewHost
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.config import Options, QueueOrder
from webhook.scheduler.gang.record import key_of
from webhook.scheduler.operations import (
    Annotate,
    Attach,
    DeleteGang,
    Event,
    Evict,
    Fault,
    Nominate,
    Operation,
    PutGang,
    Release,
    RequestNodes,
    Resume,
    Started,
    WithdrawNodeRequest,
)
from webhook.scheduler.scheduler import Scheduler
from webhook.scheduler.status import Gang
from webhook.simulate.cluster import ActiveJob, Cluster
from webhook.simulate.faults import NodeFault
from webhook.simulate.history import Job
from webhook.simulate.nodes import Site
from webhook.simulate.outages import Outages
from webhook.simulate.progress import Costs
from webhook.simulate.runs import NeverRan, Replayed, Run
from webhook.simulate.submission import name_of

_EPOCH = 1_000_000_000  # the clock starts no sooner. A history may start at 0, and no clock does.
_IDLE_SECONDS = 86_400.0  # a job that an idle fleet leaves waiting so long will never start


def simulate(
    jobs: Sequence[Job],
    site: Site,
    queue_order: QueueOrder = "fair",
    on_job_done: Callable[[], object] = lambda: None,
    costs: Costs | None = None,
    faults: Sequence[NodeFault] = (),
    *,
    forecasts: bool = False,
) -> Replayed:
    """`jobs` are in order of submission. It uses up `site`."""
    return Simulation(
        jobs, site, queue_order, on_job_done, costs, faults, forecasts=forecasts
    ).run()


class Simulation:
    def __init__(
        self,
        jobs: Sequence[Job],
        site: Site,
        order: QueueOrder = "fair",
        on_job_done: Callable[[], object] = lambda: None,
        costs: Costs | None = None,
        faults: Sequence[NodeFault] = (),
        *,
        names: Sequence[str] = (),
        reports: bool = False,
        forecasts: bool = False,
    ) -> None:
        """With `reports`, `gangs` has the Gang objects that the scheduler would write. With
        `forecasts`, a gang's Run has its expected start, which plays the queue forward for each."""
        self._forecasts = forecasts
        self.gangs: dict[GangKey, Gang] = {}
        self._hardware = site.hardware
        self._context = site.context
        self._on_job_done = on_job_done
        self._offset = max(_EPOCH - math.floor(jobs[0].submitted), 0)
        self._to_come = [*zip(names or map(name_of, range(len(jobs))), jobs, strict=True)][::-1]
        self.cluster = cluster = Cluster(site, costs or Costs())
        cluster.now = math.floor(jobs[0].submitted) + self._offset
        site.context.clock, policies = lambda: cluster.now, site.context.policies
        site.fleet.follow(replace(policies, windows=tuple(map(self._shifted, policies.windows))))
        self._outages = Outages(faults, self._offset, site, cluster)
        options = Options(queue_order=order, reports=reports)
        self.scheduler = Scheduler(cluster.cache, options, (), cluster.now)
        site.context.kept_hosts = self.scheduler.gangs.ledger.kept_hosts
        self.results: dict[str, Run | NeverRan] = {}
        self._expected_starts: dict[str, float] = {}

    def run(self) -> Replayed:
        cluster, busy_at = self.cluster, self.cluster.now
        while self._to_come or cluster.active:
            next_event = self._next_event
            cluster.now = max(min(next_event, self.scheduler.next_step_at), cluster.now)
            if next_event < math.inf:
                busy_at = cluster.now
            elif (
                cluster.now
                > self._after_windows(busy_at) + _IDLE_SECONDS + self._longest_hold_out()
            ):
                break
            self._catch_up()
        for active in cluster.active.values():
            self._record(active.name, NeverRan(active.job, self._why_it_waits(active)))
        results = [result for _, result in sorted(self.results.items())]
        return Replayed(
            [each for each in results if isinstance(each, Run)],
            [each for each in results if isinstance(each, NeverRan)],
        )

    def advance(self, until: float) -> None:
        """In place of `run`, for a caller that looks on. The scheduler's timers wait for the next
        event or look, since nobody would see the reports between."""
        while self.cluster.now < until:
            self.cluster.now = max(min(self._next_event, until), self.cluster.now)
            self._catch_up()

    def _catch_up(self) -> None:
        cluster = self.cluster
        while cluster.next_ending <= cluster.now:
            self._finish(*cluster.finish_next())
        self._outages.catch_up()
        arrivals = []
        while self._next_arrival <= cluster.now:
            arrivals.append(self._to_come[-1][0])
            self._submit(*self._to_come.pop())
        self._settle()
        if self._forecasts:
            self._note_expected_starts(arrivals)

    @property
    def _next_event(self) -> float:
        return min(self._next_arrival, self.cluster.next_ending, self._outages.next_at)

    @property
    def _next_arrival(self) -> float:
        return self._to_come[-1][1].submitted + self._offset if self._to_come else math.inf

    def _shifted(self, window: Window) -> Window:
        """The history's times are Unix time."""
        if not (self._offset and (schedule := window.schedule)):
            return window
        start = schedule.start.astimezone(UTC) + timedelta(seconds=self._offset)
        return window._replace(schedule=schedule._replace(start=start))

    def _after_windows(self, moment: float) -> float:
        upcoming = self.cluster.cache.fleet.windows.upcoming(moment)
        return max((each.ends.max().item() for each in upcoming), default=moment)

    def _longest_hold_out(self) -> float:
        owners = self.cluster.cache.owners.by_uid.values()
        return max((owner.spec.widen_after for owner in owners if owner.spec), default=0)

    def _submit(self, name: str, job: Job) -> None:
        if job.gpus > self._hardware.gpus:
            reason = f"It needs more GPUs than the fleet's {self._hardware.gpus:,}."
            self._record(name, NeverRan(job, reason))
        elif isinstance(denial := self.cluster.submit(job, name), Finding):
            self._record(name, NeverRan(job, f"Denied by {denial.rule}: {denial.message}"))

    def _note_expected_starts(self, names: list[str]) -> None:
        """For gangs alone: a forecast for every small job would take most of the time."""
        scheduler, cluster = self.scheduler, self.cluster
        for name in names:
            for key in scheduler.gangs.of_workload(name):
                is_waiting = (
                    key in scheduler.gangs.queue.gangs and len(cluster.active[name].pods) > 1
                )
                if is_waiting and (start := scheduler.expected_start(key)) < math.inf:
                    self._expected_starts[name] = start

    def _finish(self, active: ActiveJob, nodes: list[str]) -> None:
        expected = self._expected_starts.pop(active.name, None)
        run = Run(
            active.job,
            self._in_history(active.started_at),
            self._in_history(self.cluster.now),
            nodes,
            [
                each._replace(start=self._in_history(each.start), end=self._in_history(each.end))
                for each in active.interrupted
            ],
            expected and self._in_history(expected),
            held=active.owner is not None,
        )
        self._record(active.name, run)

    def _record(self, name: str, result: Run | NeverRan) -> None:
        self.results[name] = result
        self._on_job_done()

    def _in_history(self, moment: float) -> float:
        return round(moment - self._offset, 3)

    def _settle(self) -> None:
        """kube-scheduler is first to any room, since the pods that it holds need no release."""
        cluster, scheduler = self.cluster, self.scheduler
        cluster.bind_pods()
        while scheduler.next_step_at <= cluster.now:
            operations = scheduler.step(cluster.now)
            self._context.new_hosts = self._new_hosts()
            for operation in operations:
                self._carry_out(operation)
            cluster.bind_pods()

    def _new_hosts(self) -> dict[str, list[NewHost]]:
        """As admission would read them from the Gang objects. Each victim is a whole Job."""
        victims = (each for move in self.scheduler.gangs.moves.values() for each in move.victims)
        return {
            digest: [NewHost(p.host, p.footprint.priority) for p in v.places]
            for v in victims
            for digest in v.controllers
        }

    def _carry_out(self, operation: Operation) -> None:
        cluster = self.cluster
        match operation:
            case Release(pod, assignment):
                if nomination := operation.nomination:
                    self._carry_out(nomination)
                cluster.release(pod.uid, assignment)
            case Nominate(pod, host):
                cluster.nominate(pod, host)
            case Evict():
                self._evict(operation)
            case Resume(owner):
                cluster.resume(owner)
            case Fault(error=error):
                raise error  # figures from a scheduler that has met a bug would mislead
            case Started() | Event() | Annotate():
                pass  # they only tell people what has happened
            case RequestNodes() | WithdrawNodeRequest():
                pass  # the fleet is fixed, so the request runs out of time as a failed one does
            case Attach():
                raise AssertionError("a history has no Deployment")
            case PutGang(gang):
                self.gangs[key_of(gang)] = gang
            case DeleteGang(namespace, spec):
                self.gangs.pop(GangKey(namespace, spec.label, spec.run, spec.revision), None)
            case _:
                assert_never(operation)

    def _evict(self, evict: Evict) -> None:
        cluster, is_wanted = self.cluster, self.scheduler.is_wanted(evict)
        for nomination in evict.nominations if is_wanted else ():
            self._carry_out(nomination)
        for stop in evict.stops if is_wanted else ():
            if stop.suspend:
                cluster.suspend(stop.suspend, evict.reason)
            for pod in stop.pods:
                cluster.evict(pod.reference.uid, evict.reason)
        self.scheduler.evicted(evict, None, cluster.now)

    def _why_it_waits(self, active: ActiveJob) -> str:
        warnings = self.cluster.admission.warnings(active.job, active.name)
        return " ".join(
            ["It never starts, even on the idle fleet.", *(w.message for w in warnings)]
        )
