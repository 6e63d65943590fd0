"""From an open Eviction to its writes, and from their outcome back. Any leader can go on with one:
what is left to do is read from the victims' pods."""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace

from webhook.fit.assignment import PodAssignment
from webhook.keys import HOSTNAME
from webhook.scheduler import config, events
from webhook.scheduler.cache.owners import lone_job
from webhook.scheduler.cache.pods import GangKey, PodInfo, State
from webhook.scheduler.eviction.model import Eviction, Victim
from webhook.scheduler.gang.gangs import Gangs
from webhook.scheduler.gang.info import GangInfo
from webhook.scheduler.gang.lifecycle import EvictionClosed
from webhook.scheduler.gang.state import Refusal
from webhook.scheduler.moves.replacing import Replacements, is_to_be_detached, to_attach
from webhook.scheduler.operations import (
    Attach,
    Devices,
    Event,
    Evict,
    EvictionFailure,
    Nominate,
    Operation,
    Release,
    Resume,
    Stop,
    VictimPod,
)
from webhook.scheduler.status import EvictionReason, Method, Reason
from webhook.wording import counted
from webhook.workloads.reference import Reference
from webhook.workloads.selectors import Requirement

_EVENT_REASONS = {
    EvictionReason.PREEMPTION: events.PREEMPTED,
    EvictionReason.RECLAIM: events.RECLAIMED,
    EvictionReason.REGROUP: events.REGROUPING,
    EvictionReason.MOVE: events.MOVED,
}


class Evictions:
    def __init__(self, gangs: Gangs) -> None:
        self._gangs = gangs
        self._cache = gangs.cache
        self._in_flight: set[GangKey] = set()
        self._resend_at: dict[GangKey, float] = {}
        self._nominated: dict[GangKey, dict[str, tuple[str, float]]] = {}  # a host, and when
        self._resumed_at: dict[str, float] = {}  # by workload
        self._denied: dict[str, float] = {}  # pods whose eviction was denied, and until when
        self._not_replaced: dict[str, float] = {}  # likewise, replicas whose move was given up

    def open(self, gang: GangInfo, eviction: Eviction) -> None:
        """Victims of an earlier choice for this gang stay its victims while they are ending, or
        kept suspended. Two sets of them would else take turns in its room."""
        if (earlier := gang.state.eviction) and earlier.reason is eviction.reason:
            suspended = self._cache.owners.requeued if earlier.keeps_suspended else ()
            staying = (
                each
                for each in earlier.victims
                if each.workload in suspended or any(map(self._exists, each.pods))
            )
            eviction = eviction._replace(victims=(*staying, *eviction.victims))
        self._resend_at.pop(gang.key, None)
        self._gangs.apply(gang, eviction)

    def gangs_of(self, eviction: Eviction | None) -> list[GangKey]:
        pods = filter(None, map(self._cache.pods.get, eviction.pods if eviction else ()))
        return list(dict.fromkeys(pod.gang for pod in pods))

    def denied(self, now: float) -> dict[str, float]:
        self._denied = {uid: until for uid, until in self._denied.items() if now < until}
        return self._denied

    def unmovable(self, now: float) -> set[str]:
        self._not_replaced = {uid: at for uid, at in self._not_replaced.items() if now < at}
        return self._not_replaced.keys() | self.denied(now).keys()

    def is_wanted(self, evict: Evict) -> bool:
        eviction = self._gangs.evictions.get(evict.beneficiary)
        named = set(eviction.pods) if eviction else ()
        return all(pod.reference.uid in named for stop in evict.stops for pod in stop.pods)

    def follow(self, gang: GangInfo, now: float) -> Iterator[Operation]:
        """After each sync of a gang."""
        eviction = gang.state.eviction
        if eviction and eviction.reason is EvictionReason.MOVE:
            yield from self._follow_move(gang, eviction, now)
            return
        if eviction and self._is_over(gang, eviction, now):
            self._gangs.apply(gang, EvictionClosed())
        elif eviction and self._is_called_off(gang, eviction, now):
            self._spare(gang, eviction)
        eviction = gang.state.eviction
        yield from self._send(gang, eviction and self._writes(gang, eviction), now)

    def _writes(self, gang: GangInfo, eviction: Eviction) -> Evict:
        stops = tuple(self._stops(gang, eviction))
        later = tuple(self._stops(gang, eviction._replace(victims=eviction.in_all)))
        hosts = [host for pod, host in self._kept_hosts(gang) if host and pod.device_claims]
        devices = Devices(frozenset(hosts), gang.priority) if hosts else None
        return Evict(gang.key, eviction.reason, stops, later=later, devices=devices)

    def _follow_move(self, gang: GangInfo, move: Eviction, now: float) -> Iterator[Operation]:
        """Nothing is stopped until every replica that is replaced first has its successor ready."""
        pods, key = self._cache.fleet.pods, gang.key
        new = Replacements(pods, move)
        victims = [v.arrived() if v.places and new.are_bound(v) else v for v in move.victims]
        left = {v: stop for v in victims if (stop := self._move_stop(gang, move, v, new))}
        awaited = [v for v in left if v.method is Method.REPLACE and not new.are_ready(v)]
        if gang.has_passed(move.until, now):
            self._not_replaced |= {v.pods[0]: now + config.MOVE_AGAIN_SECONDS for v in awaited}
        ends = pods.lifetimes["deletion"][pods.rows_of(move.pods)]  # whatever the template said
        last_end = ends[ends < math.inf].max(initial=-math.inf).item() + config.OVERDUE_SECONDS
        changed = move._replace(victims=tuple(victims), until=max(move.until, last_end))
        if changed != move:
            self._gangs.apply(gang, move := changed)
        if left and not self._goes_on(gang, move, left, has_to_wait=bool(awaited), now=now):
            # Those that have been stopped keep their places.
            stopped = tuple(each for each in victims if each not in left)
            self._gangs.apply(gang, move := move._replace(victims=stopped))
            self._gangs.give_back_kept_room(key)
            left = {}
        if not left:
            if not move.places or now >= move.until:
                self._gangs.apply(gang, EvictionClosed())
            yield from self._send(gang, None, now)
        elif awaited:
            gang.has_passed(now + config.MOMENT_SECONDS, now)  # no event tells of readiness
            first = (
                _detaching(left[v], move.message) for v in awaited if is_to_be_detached(pods, v)
            )
            evict = Evict(key, move.reason, tuple(first), later=tuple(left.values()))
            yield from self._send(gang, evict, now)
        else:
            message = f"Moved {counted(len(move.pods), 'pod')} elsewhere, to make room for it."
            told = events.event(gang, events.MAKING_ROOM, message) if gang.waiting else None
            evict = Evict(key, move.reason, tuple(left.values()), event=told)
            yield from self._send(gang, evict, now)

    def _goes_on(
        self,
        gang: GangInfo,
        move: Eviction,
        left: Collection[Victim],
        *,
        has_to_wait: bool,
        now: float,
    ) -> bool:
        """With the victims that are `left`. Half a move gains nothing, so it is seen through."""
        pods = self._cache.fleet.pods
        rows = pods.rows_of(each.pods[0] for each in left).tolist()
        attached = (row for row in rows if pods.traits(row) not in pods.detached)
        if not (gang.state.turn.preempting and now < move.until):
            return False
        if not all(map(self._gangs.movable.workload_of, attached)):
            return False  # its owner has thought better of it
        return len(left) < len(move.victims) or has_to_wait or self._are_free(move)

    def _are_free(self, move: Eviction) -> bool:
        """A pod that closeranks doesn't hold may have taken a place since the plan."""
        fleet, slots = self._cache.fleet, self._cache.fleet.table.slots
        room = self._gangs.ledger.snapshot().without(fleet.pods.rows_of(move.pods))
        return all(
            host in slots
            and room.usable[slots[host]]
            and all(room.amounts[r][slots[host]] >= 0 for r, _ in own.requests if r in room.amounts)
            for host, own in move.places
        )

    def _move_stop(
        self, beneficiary: GangInfo, move: Eviction, victim: Victim, new: Replacements
    ) -> Stop | None:
        """Its Event is on its workload, since its pod is about to go."""
        if (stop := next(self._stops(beneficiary, move._replace(victims=(victim,))), None)) is None:
            return None
        rows = self._cache.fleet.pods.rows.get(victim.pods[0]), new.one_of(victim)
        workloads = (self._gangs.movable.workload_of(row) for row in rows if row is not None)
        regarding = next((each.reference for each in workloads if each), stop.event.regarding)
        outcome = "It is restarted in a place that is reserved for it, and no failure is counted."
        if victim.method is Method.REPLACE:
            outcome = f"Pod {stop.pods[0].reference.name} was stopped once another was ready."
        message = f"{move.message} {outcome}"
        return replace(stop, event=Event(stop.namespace, regarding, events.MOVED, message))

    def _send(self, gang: GangInfo, evict: Evict | None, now: float) -> Iterator[Operation]:
        if (key := gang.key) in self._in_flight:
            return
        nominations = self._nominations(gang, now)
        if not (evict and evict.stops):
            self._resend_at.pop(key, None)
            yield from nominations
        elif gang.has_passed(self._resend_at.get(key, now), now):
            self._in_flight.add(key)
            releases = tuple(_releases(self._kept_hosts(gang)))
            yield replace(evict, releases=releases, nominations=tuple(nominations))

    def forget(self, key: GangKey) -> None:
        self._resend_at.pop(key, None)
        self._nominated.pop(key, None)

    def finish(self, evict: Evict, failure: EvictionFailure | None, now: float) -> None:
        """Once a write has gone out the rest are sent again, as half an eviction gains nothing."""
        key, gangs = evict.beneficiary, self._gangs
        self._in_flight.discard(key)
        gang, eviction = gangs.infos.get(key), gangs.evictions.get(key)
        if not (gang and eviction and self.is_wanted(evict)):
            return
        is_half_done = failure and not failure.is_denied and self._stopped(eviction)
        if failure is None or failure.has_begun or is_half_done:
            pause = config.MOMENT_SECONDS if failure else config.RESEND_SECONDS
            self._resend_at[key] = now + pause
            return
        retry_at = now + config.REFUSED_EVICTION_SECONDS
        if eviction.is_of_own_pods:
            gangs.apply(gang, EvictionClosed(retry_at))
            if eviction.reason is EvictionReason.REGROUP:
                gangs.ledger.drop(key, Reason.REPLACEMENT)
            return
        if failure.is_denied and failure.stop:
            self._denied |= {pod.reference.uid: retry_at for pod in failure.stop.pods}
        elif failure.is_denied:
            why = f"the API server would refuse its release: {failure.error}"
            gangs.apply(gang, Refusal(why, frozenset(), retry_at))
        self._spare(gang, eviction)
        gangs.give_back_kept_room(key)
        self._nominated.pop(key, None)

    def _stopped(self, eviction: Eviction) -> tuple[Victim, ...]:
        """The victims of which some pod has been told to end."""
        return tuple(
            each
            for each in eviction.victims
            if len(self._remaining(eviction, each)) < len(each.pods)
            or each.workload in self._cache.owners.requeued
        )

    def _spare(self, gang: GangInfo, eviction: Eviction) -> None:
        if not (stopped := self._stopped(eviction)):
            self._gangs.apply(gang, EvictionClosed())
        elif stopped != eviction.victims:
            self._gangs.apply(gang, eviction._replace(victims=stopped))

    def resume(self, now: float) -> Iterator[Resume | Attach]:
        """The workloads that we have suspended, once their controllers have deleted the pods.

        Their annotation is the only record that this needs, so any leader finishes what one began.
        """
        requeued = self._cache.owners.requeued
        held = {
            victim.workload
            for eviction in (self._gangs.evictions.values() if requeued else ())
            for victim in eviction.victims
            if eviction.keeps_suspended or self._remaining(eviction, victim)
        }
        before, self._resumed_at = self._resumed_at, {}
        undoing: dict[str, Resume | Attach] = {
            each.pod.uid: each for each in to_attach(self._cache, self._gangs.evicted)
        }
        undoing |= {uid: Resume(requeued[uid]) for uid in requeued.keys() - held}
        for uid, operation in undoing.items():
            at = self._resumed_at[uid] = before.get(uid, -math.inf)
            if now >= at + config.RESEND_SECONDS:
                self._resumed_at[uid] = now
                yield operation

    @property
    def resume_at(self) -> float:
        """When a resume that may have been lost is sent again."""
        return min(self._resumed_at.values(), default=math.inf) + config.RESEND_SECONDS

    def _is_over(self, gang: GangInfo, eviction: Eviction, now: float) -> bool:
        if eviction.is_of_own_pods or eviction.reason is EvictionReason.MAINTENANCE:
            remaining = any(self._remaining(eviction, each) for each in eviction.victims)
            return not remaining or gang.has_passed(eviction.until, now)
        lacks_quota = eviction.reason is EvictionReason.QUOTA and gang.missing
        has_started = not (gang.waiting or gang.unbound or lacks_quota)
        has_no_use_for_it = gang.hold or has_started or (gang.owner and not gang.wanted)
        table = self._cache.fleet.pods
        ends = table.lifetimes["deletion"][table.rows_of(eviction.pods)]
        last_end = ends[ends < math.inf].max(initial=-math.inf).item() + config.OVERDUE_SECONDS
        return bool(has_no_use_for_it) or gang.has_passed(max(eviction.until, last_end), now)

    def _is_called_off(self, gang: GangInfo, eviction: Eviction, now: float) -> bool:
        """The gang has found other room, or can't have this. The watch first gets time to show
        what has been sent."""
        if gang.state.turn.preempting or not eviction.is_for_room:
            return False
        return gang.has_passed(self._resend_at.get(gang.key, now), now)

    def _exists(self, uid: str) -> bool:
        return uid in self._cache.pods or uid in self._cache.fleet.pods.rows

    def _remaining(self, eviction: Eviction, victim: Victim) -> list[VictimPod]:
        """Its pods that have yet to be told to end."""
        table, found = self._cache.fleet.pods, []
        for uid in victim.pods:
            unready = table.is_unready(uid)
            if pod := self._cache.pods.get(uid):
                is_dead = pod.is_bound and not self._cache.is_ready(pod.node)
                removes = is_dead and eviction.reason is EvictionReason.REGROUP
                if removes or pod.state is not State.TERMINATING:
                    found.append(
                        VictimPod(pod.reference, pod.labels, pod.is_bound, removes, unready)
                    )
            elif (row := table.rows.get(uid)) is not None and not table.is_ending(row):
                reference = Reference("v1", "Pod", table.name(row), uid)
                found.append(
                    VictimPod(reference, dict(table.traits(row).labels), is_unready=unready)
                )
        return found

    def _stops(self, beneficiary: GangInfo, eviction: Eviction) -> Iterator[Stop]:
        cache, reason = self._cache, _EVENT_REASONS.get(eviction.reason, events.REQUEUED)
        for victim in eviction.victims:
            pods = tuple(self._remaining(eviction, victim))
            if not pods or victim.workload in cache.owners.requeued:
                continue
            first, suspends = pods[0].reference, victim.method is Method.SUSPEND
            gang = (
                self._gangs.infos.get(cache.pods[first.uid].gang)
                if first.uid in cache.pods
                else None
            )
            if gang and gang.owner:
                outcome = "" if gang is beneficiary else " It goes back in the queue."
                event = events.event(gang, reason, eviction.message + outcome)
                yield Stop(gang.key.namespace, pods, gang.owner if suspends else None, event)
            elif (row := cache.fleet.pods.rows.get(first.uid)) is not None:
                traits = cache.fleet.pods.traits(row)
                job = lone_job(traits) if suspends else None
                is_a_jobs = traits.owner is not None and traits.owner[:2] == ("batch/v1", "Job")
                outcome = " Its pod is recreated, and no failure is counted." * is_a_jobs
                message = eviction.message + outcome
                event = Event(
                    traits.namespace, job.reference if job else first, reason, message, True
                )
                yield Stop(traits.namespace, pods, job, event, is_of_a_sweep=is_a_jobs and not job)

    def _kept_hosts(self, gang: GangInfo) -> Iterator[tuple[PodInfo, str]]:
        """For each pod at the gate, the host that is being cleared for it, or an empty name."""
        kept = self._gangs.ledger.of(gang.key) if gang.state.turn.preempting else {}
        for rank in gang.waiting:
            entry = kept.get(rank.number)
            if rank.pod:
                yield rank.pod, entry.host if entry and entry.reason is Reason.QUEUED else ""

    def _nominations(self, gang: GangInfo, now: float) -> Iterator[Nominate]:
        """They keep the room from the pods that closeranks doesn't hold."""
        before, sent = self._nominated.pop(gang.key, {}), {}
        for pod, host in self._kept_hosts(gang):
            seen = pod.constraints.nominated if pod.constraints else host
            last_host, at = before.get(pod.uid, (seen, -math.inf))
            if seen == last_host == host:  # or else one that we have sent may yet replace it
                continue
            sent[pod.uid] = last_host, at
            if last_host != host or gang.has_passed(at + config.RESEND_SECONDS, now):
                sent[pod.uid] = host, now
                gang.has_passed(now + config.RESEND_SECONDS, now)
                yield Nominate(pod, host)
        if sent:
            self._nominated[gang.key] = sent


def _detaching(stop: Stop, why: str) -> Stop:
    message = f"Pod {stop.pods[0].reference.name} is being replaced. {why}"
    told = replace(stop.event, reason=events.MOVING, message=message)
    return replace(stop, event=told, detach_from=told.regarding)


def _releases(hosts: Iterator[tuple[PodInfo, str]]) -> Iterator[Release]:
    """One for each role stands for the rest."""
    for pod, host in {pod.spec.role: (pod, host) for pod, host in hosts if host}.values():
        preferred = Requirement(HOSTNAME, "In", (host,))
        yield Release(pod, PodAssignment(host, (preferred,), preferred))
