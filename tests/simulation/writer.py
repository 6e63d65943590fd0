"""Carries out one leader's operations write by write, as webhook/controllers/writer.py does.

Any write may be refused, and the leader may die between any two.
"""

from collections.abc import Generator, Iterator
from functools import partial
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeVar, assert_never

from tests.simulation.limits import disruptions_allowed, why_not_evicted
from tests.simulation.model import Pod, Workload
from webhook.scheduler import operations as op
from webhook.scheduler.cache.owners import why_not_suspended
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.gang.record import key_of
from webhook.scheduler.scheduler import Scheduler
from webhook.scheduler.status import Gang

if TYPE_CHECKING:
    from tests.simulation.cluster import Cluster

OUTAGE = "too many requests"  # any other refusal is the API server's verdict
_GANG_WRITE_SECONDS = 1  # of one that isn't urgent, or that has failed
_NO_DETACHING = "the made-up cluster has no ReplicaSet to detach a replica from"

Verb = Literal["release", "nominate", "suspend", "resume", "evict", "annotate", "record"]
_T = TypeVar("_T")
_Writes = Generator[None, None, _T]  # yields before each


class Write(NamedTuple):
    verb: Verb
    workload: str  # the name of the one that it concerns
    dry_run: bool = False


class Stopped(NamedTuple):
    at: float
    evict: op.Evict
    pods: list[Pod]


class _RefusedError(Exception):
    pass


class Writer:
    def __init__(self, cluster: "Cluster", scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self._cluster = cluster
        self._unwritten: dict[GangKey, Gang | None] = {}

    def put(self, operation: op.Operation) -> None:
        cluster = self._cluster
        match operation:
            case op.Release():
                self._begin(self._release(operation))
            case op.Evict():
                self._begin(self._evict(operation))
            case op.Nominate():
                self._begin(self._nominate(operation))
            case op.Resume():
                self._begin(self._resume(operation))
            case op.Annotate():
                self._begin(self._annotate(operation))
            case op.PutGang(gang, urgent):
                self._record(key_of(gang), gang, urgent=urgent)
            case op.DeleteGang(namespace, spec):
                self._record(GangKey(namespace, spec.label, spec.run, spec.revision), None)
            case op.Event():
                cluster.events.append((cluster.now, operation))
            case op.Started():
                cluster.starts.append(operation)
            case op.RequestNodes(request):
                cluster.node_requests[request.name] = request  # which no autoscaler answers
            case op.WithdrawNodeRequest(name):
                cluster.node_requests.pop(name, None)
            case op.Attach():
                raise NotImplementedError(_NO_DETACHING)
            case op.Fault(_, error):
                raise error
            case _:
                assert_never(operation)

    @property
    def _leads(self) -> bool:
        return self._cluster.scheduler is self.scheduler

    def _begin(self, writes: Iterator[None]) -> None:
        def go_on() -> None:
            try:
                if self._leads and next(writes, self) is not self:
                    self._cluster.agenda.soon(go_on)
            except _RefusedError:
                pass  # the scheduler asks again until the watch shows it

        go_on()

    def _send(self, write: Write) -> _Writes[None]:
        yield
        if refusal := self._cluster.refused_write(write):
            raise _RefusedError(refusal)

    def _release(self, release: op.Release) -> _Writes[None]:
        cluster = self._cluster
        try:
            yield from self._send(Write("release", release.pod.gang.label))
            if refusal := cluster.refusal(release):
                raise _RefusedError(refusal)
        except _RefusedError as error:
            self.scheduler.release_failed(release, str(error), str(error) != OUTAGE, cluster.now)
            return
        if (pod := cluster.pods.get(release.pod.uid)) and pod.gated:
            pod.gated, pod.assignment = False, release.assignment
            host = release.assignment.host if release.assignment else ""
            pod.nominated = host if release.nominates or host == pod.nominated else ""
            cluster.show(pod)
            cluster.kube_scheduler.wake()

    def _nominate(self, nomination: op.Nominate) -> _Writes[None]:
        yield from self._send(Write("nominate", nomination.pod.gang.label))
        if (pod := self._cluster.pods.get(nomination.pod.uid)) and not pod.node:
            pod.nominated = nomination.host
            self._cluster.show(pod)
            self._cluster.kube_scheduler.wake()

    def _resume(self, resume: op.Resume) -> _Writes[None]:
        yield from self._send(Write("resume", resume.owner.reference.name))
        if (workload := self._cluster.named(resume.owner.reference.uid)).requeued:
            self._cluster.set_suspended(workload, False)

    def _annotate(self, annotate: op.Annotate) -> _Writes[None]:
        yield from self._send(Write("annotate", annotate.owner.reference.name))
        workload = self._cluster.named(annotate.owner.reference.uid)
        workload.annotations.update(annotate.annotations)
        self._cluster.show_workload(workload)

    def _evict(self, evict: op.Evict) -> _Writes[None]:
        failure = yield from self._evict_in_steps(evict)
        self.scheduler.evicted(evict, failure, self._cluster.now)

    def _evict_in_steps(self, evict: op.Evict) -> _Writes[op.EvictionFailure | None]:
        scheduler, stop, has_begun = self.scheduler, None, False
        yield
        try:
            if not (records := scheduler.records(evict)):
                return None
            for record in records:
                self._unwritten[key_of(record)] = record
            for record in records:
                yield
                if (refusal := self._store(key_of(record))) and record is records[0]:
                    raise _RefusedError(refusal)
            if refusal := self._cluster.refusal(evict):
                return op.EvictionFailure(refusal, refusal != OUTAGE, evict.stops[0])
            if over := self._over_budget(evict):
                return op.EvictionFailure("a disruption budget allows too few", True, over)
            for release in evict.releases:
                yield from self._send(Write("release", release.pod.gang.label, dry_run=True))
            for stop in (*evict.stops, *evict.later):
                yield from self._stop(evict, stop, dry_run=True)
            stop = None
            if evict.devices:
                yield from self._make_again(evict.devices)
            if not scheduler.is_wanted(evict):
                return None
            for nomination in evict.nominations:
                yield from self._nominate(nomination)
            has_begun, event = True, None
            for stop in evict.stops:
                if (yield from self._stop(evict, stop, dry_run=False)):
                    self.put(stop.event)
                    event = evict.event
            if event:
                self.put(event)
        except _RefusedError as error:
            return op.EvictionFailure(str(error), str(error) != OUTAGE, stop, has_begun)
        return None

    def _make_again(self, devices: op.Devices) -> _Writes[None]:
        cluster = self._cluster
        for pod in cluster.kube_scheduler.pending():
            if pod.workload and not pod.workload.gated and pod.priority <= devices.priority:
                try:
                    yield from self._send(Write("evict", pod.workload.name))
                except _RefusedError as error:
                    if str(error) == OUTAGE:
                        raise
                    cluster.note(f"{pod.uid} can't be kept from the devices")
                else:
                    cluster.delete(pod)

    def _over_budget(self, evict: op.Evict) -> op.Stop | None:
        covered: dict[Workload, list[op.Stop]] = {}
        for stop in evict.later or evict.stops:
            for each in stop.pods:
                pod = self._cluster.pods.get(each.reference.uid)
                if pod and pod.workload and each.is_bound and not each.is_unreachable:
                    covered.setdefault(pod.workload, []).append(stop)
        for workload, stops in covered.items():
            for most in workload.budgets:
                if len(stops) > (allowed := disruptions_allowed(workload, most)):
                    return stops[allowed]
        return None

    def _stop(self, evict: op.Evict, stop: op.Stop, *, dry_run: bool) -> _Writes[bool]:
        """Returns whether anything was left to stop."""
        cluster, has_stopped = self._cluster, False
        if stop.detach_from:
            raise NotImplementedError(_NO_DETACHING)
        if owner := stop.suspend:
            yield from self._send(Write("suspend", owner.reference.name, dry_run))
            workload = cluster.named(owner.reference.uid)
            if workload.finished or workload.suspended:
                return False
            if why := why_not_suspended(workload.read(), is_a_gang=bool(owner.roles)):
                raise _RefusedError(why)
            if not dry_run:
                cluster.note_stop(Stopped(cluster.now, evict, list(workload.pods.values())))
                cluster.set_suspended(workload, True, by_us=True)
            return True
        for each in stop.pods:
            pod = cluster.pods.get(each.reference.uid)
            name = pod.workload.name if pod and pod.workload else ""
            yield from self._send(Write("evict", name, dry_run))
            if pod is None or pod.uid not in cluster.pods:
                continue
            if not each.is_unreachable and (why := why_not_evicted(pod)):
                raise _RefusedError(why)
            has_stopped = True
            if not dry_run:
                cluster.note_stop(Stopped(cluster.now, evict, [pod]))
                (cluster.end if each.is_unreachable else cluster.delete)(pod)
        return has_stopped

    def _record(self, key: GangKey, gang: Gang | None, *, urgent: bool = False) -> None:
        self._unwritten[key] = gang
        seconds = self._cluster.agenda.delay() if urgent else _GANG_WRITE_SECONDS
        self._cluster.after(seconds, partial(self._store, key))

    def _store(self, key: GangKey) -> str | None:
        """The Gang as it was last described. Returns a refusal, after which it is tried again."""
        cluster = self._cluster
        if not (self._leads and key in self._unwritten):
            return None
        if refusal := cluster.refused_write(Write("record", key.label)):
            cluster.after(_GANG_WRITE_SECONDS, partial(self._store, key))
            return refusal
        cluster.gang_writes += 1
        cluster.gangs.pop(key, None)
        if gang := self._unwritten.pop(key):
            cluster.gangs[key] = gang
        cluster.let_through()
        return None
