"""A gang's state to its Gang object and back, so that it outlives a leader."""

import math
from collections.abc import Iterator
from itertools import groupby

from webhook.capacity.records import Footprint
from webhook.capacity.resolving import resolve
from webhook.fit.search import common_domain
from webhook.scheduler.cache.cache import Cache
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.gang import GangInfo, hosts_of, pods_of
from webhook.scheduler.gathering import REPLACEMENT_SECONDS, whole
from webhook.scheduler.ledger import Reservation, Reservations
from webhook.scheduler.state import GangState, Ordered
from webhook.scheduler.status import Gang, NodesRequested, Reason, ReservedRoom, timestamp
from webhook.workloads.claims import DeviceNeeds
from webhook.workloads.reference import Reference


def hosts_by_rank(gang: GangInfo) -> tuple[str, ...]:
    hosts = {rank.number: rank.host for rank in gang.placed}
    size = min(
        max(hosts, default=-1) + 1, 2 * max(gang.wanted, len(hosts))
    )  # an index is any label
    return tuple(hosts.get(number, "") for number in range(size))


def reserved_room(reserved: Reservations) -> Iterator[ReservedRoom]:
    """A released pod names its own host."""
    saved = [
        (n, each) for n, each in sorted(reserved.items()) if each.reason is not Reason.RELEASED
    ]
    for _, alike in groupby(saved, lambda entry: entry[1]._replace(host="")):
        ranks, entries = zip(*alike, strict=True)
        first = entries[0]
        yield ReservedRoom(
            reason=first.reason,
            ranks=ranks,
            hosts=tuple(each.host for each in entries),
            requests=dict(first.footprint.requests),
            ports=first.footprint.ports,
            claimed_accelerators=first.footprint.devices.accelerators
            if first.footprint.devices
            else 0,
            until=timestamp(first.until),
        )


def nodes_requested(state: GangState) -> NodesRequested | None:
    if ordered := state.ordered:
        since = timestamp(ordered.since)
        return NodesRequested(
            name=ordered.name, nodes=ordered.nodes, since=since, failures=state.failed_orders
        )
    if state.failed_orders:
        return NodesRequested(failures=state.failed_orders, retry_at=timestamp(state.next_order))
    return None


def restore(stored: Gang, cache: Cache, now: float) -> tuple[GangState, Reservations]:
    """Every rank that had a host is taken to be lost, which the first sync corrects for those that
    have a pod. So a loss that the last leader never saw keeps its room too."""
    spec, status, workload = stored.spec, stored.status, stored.spec.workload
    state = GangState(
        GangKey(stored.namespace, spec.label, spec.run, spec.revision),
        Reference(workload.api_version, workload.kind, workload.name, workload.uid),
        recorded=stored,
        requeues=status.requeues,
        topology_key=status.topology_key,
        preempting=status.preempting,
        backfilled=status.backfilled,
        overran=status.overran,
    )
    if asked := status.node_request:
        state.failed_orders = asked.failures
        if asked.since:
            state.ordered = Ordered(asked.name, asked.since.timestamp(), asked.nodes)
        elif asked.retry_at:
            state.next_order, state.not_ordered = (
                asked.retry_at.timestamp(),
                "the last request failed",
            )
    entries = {}
    owner = cache.owners.by_uid.get(workload.uid)

    def devices(rank: int) -> DeviceNeeds | None:
        if (role := owner.role_of(rank) if owner else None) is None:
            return None
        fleet, pods = cache.fleet, len(role.ranks)
        return resolve(
            fleet.claims, fleet, stored.namespace, role.device_claims, role.shape, pods
        ).needs

    for number, host in enumerate(status.hosts):
        if host and owner and (role := owner.role_of(number)):
            shape = role.shape
            footprint = Footprint(shape.requests, shape.ports, status.priority, devices(number))
            until = now + REPLACEMENT_SECONDS
            entries[number] = Reservation(Reason.REPLACEMENT, host, footprint, until)
    for room in status.reservations:
        footprint = Footprint(tuple(sorted(room.requests.items())), room.ports, status.priority)
        until = room.until.timestamp() if room.until else now
        for number, host in zip(room.ranks, room.hosts, strict=False):
            own = footprint._replace(devices=devices(number))
            entries[number] = Reservation(room.reason, host, own, until)
    if status.start_time and not (owner and owner.requeued):
        state.start_time, state.knows_losses = status.start_time.timestamp(), True
        state.owed = dict.fromkeys(status.owed, now + REPLACEMENT_SECONDS)
        state.owed |= {n: e.until for n, e in entries.items() if e.reason is Reason.REPLACEMENT}
    elif status.waiting_since:
        state.queued_at = status.waiting_since.timestamp()
        state.lost_at = now if status.requeues else -math.inf
    return state, entries


def adopt(gang: GangInfo, now: float) -> None:
    """For a gang with pods out that has no record of a start: an earlier release started it, or
    its leader died meanwhile, or some pods got past the gate. It had room for all, at a guess."""
    state, fleet = gang.state, gang.cache.fleet
    pods = pods_of(gang.placed)
    starts = fleet.pods.lifetimes["start"][fleet.pods.rows_of(pod.uid for pod in pods)]
    state.start_time = float(starts.min(initial=now))
    state.owed = {rank.number: now + REPLACEMENT_SECONDS for rank in whole(gang)}
    stored = pods[0].spec
    domain = common_domain(fleet.layout(stored.level), hosts_of(gang.placed))
    if domain and (level := domain.up_to(domain.pool.depth_of(stored.level) or 0).level):
        state.topology_key = level.key
