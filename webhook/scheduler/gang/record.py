"""A gang's state to its Gang object and back, so that a new leader guesses nothing."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import groupby

import msgspec

from webhook.capacity.records import Footprint
from webhook.capacity.resolving import resolve
from webhook.scheduler import config
from webhook.scheduler import status as stored
from webhook.scheduler.cache.cache import Cache
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.eviction.model import Eviction, Place, Victim
from webhook.scheduler.forecast.limits import borrowed_until
from webhook.scheduler.gang import lifecycle as life
from webhook.scheduler.gang.info import MOST_MISSING, GangInfo
from webhook.scheduler.gang.progress import has_never_been_whole
from webhook.scheduler.gang.state import Fit, NodeRequests, OpenRequest, PodHistory, Refusal, Turn
from webhook.scheduler.ledger import Reservation, Reservations
from webhook.scheduler.status import Gang, LifecycleState, Phase, Reason, Status, timestamp
from webhook.workloads.claims import DeviceNeeds
from webhook.workloads.reference import Reference


def to_status(gang: GangInfo, reserved: Reservations, first_since: float, phase: Phase) -> Status:
    """All that a new leader reads. The reporter adds what is only for people."""
    state, run = gang.state, gang.state.run
    current = state.lifecycle
    base = current.before if isinstance(current, life.Evicting) else current
    last_run = base if isinstance(base, life.Run) else None
    replacing = sorted(last_run.replacing.items()) if last_run else []
    gathering = base if isinstance(base, life.Gathering) else life.Gathering()
    is_waiting = gang.waiting or (run is None and current.queued_at < math.inf)
    turn, pods = state.turn, state.pods
    is_kept = any(each.reason is Reason.QUEUED for each in reserved.values())
    lifecycle = stored.StoredLifecycle(
        state=_name(current),
        before_eviction=None if base is current else _name(base),
        evicting=stored.EvictedPods(reason=current.reason, pods=tuple(sorted(current.pods)))
        if isinstance(current, life.Evicting)
        else None,
        queued_at=_time(current.queued_at),
        first_in_namespace_since=_time(first_since),
        recreate_until=_time(gathering.until),
        quota=gathering.quota,
        quota_until=_time(gathering.quota_until),
        start_time=_time(last_run.start_time) if last_run else None,
        replace_until=tuple(_exactly(until) for _, until in replacing),
        borrowed_until=_time(last_run.borrowed_until) if last_run else None,
        adopted=bool(last_run and last_run.is_adopted),
        evict_after=_time(state.evict_after),
        pod_lost_at=_time(pods.lost_at),
        most_pods=pods.most if pods.most > len(pods.ranks) else 0,
        unreachable_since=_time(pods.unreachable_since),
        unwanted_since=_time(pods.unwanted_since),
        fitted_pods=state.fit.pods if gang.waiting else 0,
        too_large_since=_time(state.fit.too_large_since),
        room_needed_at=_time(turn.needed_at) if is_kept else None,
        refusal=_stored_refusal(state.refusal) if state.refusal else None,
    )
    return Status(
        phase=phase,
        topology_key=last_run.topology_key if last_run else "",
        priority=gang.priority,
        waiting_pods=len(gang.waiting),
        waiting_since=timestamp(gang.queued_at) if is_waiting else None,
        start_time=timestamp(run.start_time) if run else None,
        hosts=_hosts_by_rank(gang),
        replacing=tuple(number for number, _ in replacing),
        reservations=tuple(_reserved_room(reserved)),
        requeues=state.requeues,
        preempting=turn.preempting,
        backfilled=bool(run and run.borrowed_until < math.inf),
        overran=state.overran,
        node_request=_nodes_requested(state.node_requests),
        lifecycle=lifecycle,
        eviction=_stored_eviction(state.eviction) if state.eviction else None,
    )


def key_of(gang: Gang) -> GangKey:
    return GangKey(gang.namespace, gang.spec.label, gang.spec.run, gang.spec.revision)


def from_gang(gang: Gang, cache: Cache, now: float) -> tuple[life.GangState, Reservations, float]:
    """Its state, its reservations, and since when it has been the first of its namespace."""
    key, status, workload = key_of(gang), gang.status, gang.spec.workload
    saved = status.lifecycle or _migrated(gang, cache, now)
    entries = _reservations(gang, cache, now)
    current: life.Lifecycle = _lifecycle(
        saved.before_eviction or saved.state, saved, status, entries
    )
    owner, pods = cache.owners.by_uid.get(workload.uid), cache.gangs.get(key, {}).values()
    if isinstance(current, life.Starting) and not (owner and owner.staged):
        # It may have become whole, and lost a pod, since the last write.
        has_run = any(pod.is_bound for pod in pods)
        if has_run and not has_never_been_whole(cache.fleet.pods, pods):
            current = _lifecycle(LifecycleState.RUNNING, saved, status, entries)
    if saved.evicting and not isinstance(current, life.Evicting):
        evicted = frozenset(saved.evicting.pods)
        current = life.Evicting(reason=saved.evicting.reason, pods=evicted, before=current)
    state = life.GangState(
        key,
        Reference(workload.api_version, workload.kind, workload.name, workload.uid),
        current,
        requeues=status.requeues,
        overran=status.overran,
        evict_after=_past(saved.evict_after),
        pods=PodHistory(
            lost_at=_past(saved.pod_lost_at),
            most=saved.most_pods,
            priority=status.priority,
            unreachable_since=_future(saved.unreachable_since),
            unwanted_since=_future(saved.unwanted_since),
        ),
        fit=Fit(saved.fitted_pods, _future(saved.too_large_since)),
        turn=Turn(_past(saved.room_needed_at), status.preempting),
        node_requests=_node_requests(status.node_request),
        refusal=_refusal(saved.refusal) if saved.refusal else None,
        eviction=_eviction(status.eviction, cache) if status.eviction else None,
    )
    return state, entries, _future(saved.first_in_namespace_since)


def _lifecycle(
    name: LifecycleState, saved: stored.StoredLifecycle, status: Status, entries: Reservations
) -> life.Gathering | life.Queued | life.Run:
    queued_at = _future(saved.queued_at)
    if saved.start_time:
        listed = zip(status.replacing, saved.replace_until, strict=False)
        kept = {n: each.until for n, each in entries.items() if each.reason is Reason.REPLACEMENT}
        return (life.Starting if name is LifecycleState.STARTING else life.Running)(
            queued_at=queued_at,
            start_time=saved.start_time.timestamp(),
            topology_key=status.topology_key,
            replacing=kept | {number: until.timestamp() for number, until in listed},
            borrowed_until=_future(saved.borrowed_until),
            is_adopted=saved.adopted,
        )
    if name is LifecycleState.QUEUED:
        return life.Queued(queued_at=queued_at)
    return life.Gathering(
        queued_at=queued_at,
        until=_past(saved.recreate_until),
        quota=saved.quota,
        quota_until=math.inf if saved.quota else _past(saved.quota_until),
    )


def _migrated(gang: Gang, cache: Cache, now: float) -> stored.StoredLifecycle:
    """closeranks 0.1.0 stored no lifecycle. Its other fields say as much as it knew itself."""
    status, owner = gang.status, cache.owners.by_uid.get(gang.spec.workload.uid)
    if status.start_time is None:
        return stored.StoredLifecycle(
            state=LifecycleState.GATHERING,
            queued_at=status.waiting_since,
            recreate_until=_time(now + config.RECREATE_SECONDS) if status.requeues else None,
        )
    limit = owner.spec.time_limit if owner and owner.spec and status.backfilled else 0
    is_job = owner and not (owner.kind.endless or owner.staged)
    may_be_starting = is_job and status.phase in (Phase.WAITING, Phase.STUCK)
    return stored.StoredLifecycle(
        state=LifecycleState.STARTING if may_be_starting else LifecycleState.RUNNING,
        queued_at=status.start_time,
        start_time=status.start_time,
        replace_until=(_exactly(now + config.REPLACEMENT_SECONDS),) * len(status.replacing),
        borrowed_until=_time(borrowed_until(status.start_time.timestamp(), limit or math.inf)),
    )


def _reservations(gang: Gang, cache: Cache, now: float) -> Reservations:
    """Every rank that had a host is taken to be lost, which the first sync corrects for those that
    have a pod. So a loss that the last leader never saw keeps its room too."""
    status, owner = gang.status, cache.owners.by_uid.get(gang.spec.workload.uid)

    def devices(rank: int) -> DeviceNeeds | None:
        if (role := owner.role_of(rank) if owner else None) is None:
            return None
        fleet, pods = cache.fleet, len(role.ranks)
        claims = role.device_claims
        return resolve(fleet.claims, fleet, gang.namespace, claims, role.shape, pods).needs

    entries = {}
    for number, host in enumerate(status.hosts):
        if host and owner and (role := owner.role_of(number)):
            shape = role.shape
            footprint = Footprint(
                shape.requests,
                shape.ports,
                status.priority,
                devices(number),
                worths=cache.fleet.worths,
            )
            until = now + config.REPLACEMENT_SECONDS
            entries[number] = Reservation(Reason.REPLACEMENT, host, footprint, until)
    for room in status.reservations:
        footprint = Footprint(
            tuple(sorted(room.requests.items())),
            room.ports,
            status.priority,
            worths=cache.fleet.worths,
        )
        until = room.until.timestamp() if room.until else now
        for number, host in zip(room.ranks, room.hosts, strict=False):
            own = msgspec.structs.replace(footprint, devices=devices(number))
            entries[number] = Reservation(room.reason, host, own, until)
    return entries


def _hosts_by_rank(gang: GangInfo) -> tuple[str, ...]:
    """A rank comes from a label and a size from the workload, so neither may size the list."""
    hosts = {rank.number: rank.host for rank in gang.placed}
    size = min(max(hosts, default=-1) + 1, 2 * len(hosts) + MOST_MISSING)
    return tuple(hosts.get(number, "") for number in range(size))


def _reserved_room(reserved: Reservations) -> Iterator[stored.ReservedRoom]:
    """A released pod names its own host."""
    saved = [(n, r) for n, r in sorted(reserved.items()) if r.reason is not Reason.RELEASED]
    for _, alike in groupby(saved, lambda entry: entry[1]._replace(host="")):
        ranks, entries = zip(*alike, strict=True)
        reason, _, footprint, until = entries[0]
        yield stored.ReservedRoom(
            reason=reason,
            ranks=ranks,
            hosts=tuple(each.host for each in entries),
            requests=dict(footprint.requests),
            ports=footprint.ports,
            claimed_accelerators=footprint.devices.accelerators if footprint.devices else 0,
            until=timestamp(until),
        )


def _nodes_requested(requests: NodeRequests) -> stored.NodesRequested | None:
    if not (requests.open or requests.failures):
        return None
    name, since, nodes, labels_due_at = requests.open or OpenRequest("", math.inf, 0)
    return stored.NodesRequested(
        name=name,
        nodes=nodes,
        since=_time(since),
        labels_due_at=_time(labels_due_at),
        failures=requests.failures,
        retry_at=None if requests.open else _time(requests.retry_at),
        obstacle=requests.obstacle,
    )


def _node_requests(saved: stored.NodesRequested | None) -> NodeRequests:
    if saved is None:
        return NodeRequests()
    since, due_at = _future(saved.since), _future(saved.labels_due_at)
    request = OpenRequest(saved.name, since, saved.nodes, due_at) if saved.since else None
    return NodeRequests(request, saved.failures, _past(saved.retry_at), saved.obstacle)


def _stored_refusal(refusal: Refusal) -> stored.RefusedStart:
    message, nodes, until, digest = refusal
    return stored.RefusedStart(
        message=message, nodes=tuple(sorted(nodes)), until=_exactly(until), digest=digest
    )


def _refusal(saved: stored.RefusedStart) -> Refusal:
    return Refusal(saved.message, frozenset(saved.nodes), saved.until.timestamp(), saved.digest)


def _stored_eviction(eviction: Eviction) -> stored.StoredEviction:
    return stored.StoredEviction(
        reason=eviction.reason,
        message=eviction.message,
        victims=tuple(map(_stored_victim, eviction.victims)),
        until=_exactly(eviction.until),
        keeps_suspended=eviction.keeps_suspended,
    )


def _stored_victim(victim: Victim) -> stored.StoredVictim:
    places = tuple(
        stored.StoredPlace(
            host=host, requests=dict(own.requests), ports=own.ports, priority=own.priority
        )
        for host, own in victim.places
    )
    return stored.StoredVictim(
        method=victim.method,
        workload=victim.workload,
        pods=victim.pods,
        places=places,
        controllers=victim.controllers,
        fellows=victim.fellows,
    )


def _eviction(saved: stored.StoredEviction, cache: Cache) -> Eviction:
    def place(each: stored.StoredPlace) -> Place:
        requests = tuple(sorted(each.requests.items()))
        return Place(
            each.host, Footprint(requests, each.ports, each.priority, worths=cache.fleet.worths)
        )

    victims = tuple(
        Victim(v.method, v.workload, v.pods, tuple(map(place, v.places)), v.controllers, v.fellows)
        for v in saved.victims
    )
    until = saved.until.timestamp()
    return Eviction(saved.reason, saved.message, victims, until, saved.keeps_suspended)


def _name(lifecycle: life.Lifecycle) -> LifecycleState:
    return LifecycleState(type(lifecycle).__name__)


def _exactly(seconds: float) -> datetime:
    """Gangs that came in one second keep their order."""
    return datetime.fromtimestamp(seconds, UTC)


def _time(seconds: float) -> datetime | None:
    return _exactly(seconds) if math.isfinite(seconds) else None


def _past(moment: datetime | None) -> float:
    return moment.timestamp() if moment else -math.inf


def _future(moment: datetime | None) -> float:
    return moment.timestamp() if moment else math.inf
