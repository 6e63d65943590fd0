"""New places for these pods, off these nodes, or none.

Each victim is placed as the gang that it will be once its pods have been made again. So its
selectors, volumes, devices and affinity count as they do for any gang that waits.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from webhook.capacity.arrays import Ids, Mask
from webhook.fit.assignment import Assignment
from webhook.fit.gang_spec import ANYWHERE, GangSpec
from webhook.fit.movable import Movable, controller_digest
from webhook.fit.search import common_domain
from webhook.fit.snapshot import Snapshot
from webhook.scheduler import config
from webhook.scheduler.cache.cache import Cache
from webhook.scheduler.cache.owners import lone_job
from webhook.scheduler.cache.pods import GangKey, PodClaim, PodInfo, State, read_constraints
from webhook.scheduler.eviction.model import Place, Victim
from webhook.scheduler.eviction.victims import whole_gang
from webhook.scheduler.gang.assumed import AssumedPods
from webhook.scheduler.gang.gangs import Gangs
from webhook.scheduler.gang.gathering import obstacle
from webhook.scheduler.gang.info import GangInfo, Rank, hosts_of, pods_of
from webhook.scheduler.gang.levels import settled
from webhook.scheduler.gang.lifecycle import GangState, Run
from webhook.scheduler.placement import Placement
from webhook.scheduler.quotas import has_room
from webhook.scheduler.status import Method
from webhook.scheduler.timers import Timers
from webhook.workloads.claims import pod_resource_claims
from webhook.workloads.kinds.apps import DEPLOYMENT
from webhook.workloads.kinds.pods import POD
from webhook.workloads.objects import Json

_SINGLE = GangSpec(kind=POD.resource, role="", level=ANYWHERE, size=1, single=True)
_SHARED_MODES = frozenset({"ReadWriteMany", "ReadOnlyMany"})


class Moves(NamedTuple):
    victims: tuple[Victim, ...]  # each with its places, for an Eviction
    seconds: float  # until the last has left, at the most


class NoPlace(NamedTuple):
    rows: Ids  # of the first victim that has nowhere to go
    placed: Ids  # of those before it
    room: Snapshot  # that those left


def find_places(
    gangs: Gangs, rows: Ids, room: Snapshot, off: Mask, now: float, *, may_stay: bool = False
) -> Moves | NoPlace:
    """For the victims that these rows of the index belong to, the largest first. A place is free
    now, so that no victim waits for another to end. With `may_stay`, a gang that has no such places
    may have its own room again. Priorities and budgets are the caller's."""
    pods, room = gangs.cache.fleet.pods, room.only(~off)
    victims, placed, seconds = list[Victim](), np.zeros(0, np.intp), 0.0
    for own in _by_victim(gangs, rows):
        movable = gangs.movable.workload_of(own.item(0))
        victim = movable and _moved(gangs, own, movable, room, victims, now)
        if movable and may_stay and not victim and len(own) > 1:
            victim = _moved(gangs, own, movable, room.without(own), victims, now)
        if not (movable and victim):
            return NoPlace(own, placed, room)
        victims.append(victim)
        placed, room = np.append(placed, own), room.taking(gangs.ledger.usage_of(victim.places))
        replacing = config.REPLACE_FIRST_SECONDS * (victim.method is Method.REPLACE)
        seconds = max(seconds, replacing + movable.grace_seconds)
    moved = {pods.uids[row] for row in placed.tolist()}
    return Moves(tuple(_with_fellows(gangs.cache, victims, moved)), seconds)


def _by_victim(gangs: Gangs, rows: Ids) -> list[Ids]:
    pods, found = gangs.cache.fleet.pods, dict[object, Ids]()
    for row in rows.tolist():
        if gang := _gang_of(gangs, row):
            found[gang.key] = pods.rows_of(gangs.cache.gangs[gang.key])
        else:
            found[row] = np.array([row])
    return sorted(found.values(), key=lambda own: -pods.usage(own).accelerators.sum())


def _gang_of(gangs: Gangs, row: int) -> GangInfo | None:
    pod = gangs.cache.pods.get(gangs.cache.fleet.pods.uids[row])
    gang = gangs.infos.get(pod.gang) if pod else None
    return gang if gang and gang.owner else None


def _moved(
    gangs: Gangs, rows: Ids, movable: Movable, room: Snapshot, earlier: list[Victim], now: float
) -> Victim | None:
    cache, row = gangs.cache, rows.item(0)
    if gang := _gang_of(gangs, row):
        is_whole = not (gang.waiting or gang.unbound or gang.leaving or gang.state.replacing)
        if not (is_whole and isinstance(gang.state.lifecycle, Run)) or gang.revisions:
            return None
        victim, again = whole_gang(gang), _gang_again(gang, movable, now)
    else:
        again = _pod_again(cache, row, movable)
        victim = Victim(_method(again, row, movable), again.workload.uid, (again.key.label,))
        # The filters don't see the places of its fellows.
        keeps_apart = any(each.anti_affinity or each.spreads for each in again.constraints)
        if keeps_apart and any(each.workload == victim.workload for each in earlier):
            return None
    gone = () if victim.method is Method.REPLACE else victim.pods
    placement = Placement(again, again.waiting, gangs.ledger, now, gone=gone)
    found = None if obstacle(again) else placement.on(room)
    if found is None or placement.avoided_hosts(found) or (gang and _is_wider(gang, found)):
        return None
    controllers = {pod.controller.uid for pod in pods_of(again.waiting) if pod.controller}
    return victim._replace(
        places=tuple(map(Place, found.hosts, map(again.footprint, again.waiting))),
        controllers=tuple(sorted(controller_digest(again.key.namespace, c) for c in controllers)),
    )


def _is_wider(gang: GangInfo, found: Assignment) -> bool:
    """Than its own level, and than the domain that it has."""
    request, domain, _ = found
    present = common_domain(gang.cache.fleet.layout(request.tree), hosts_of(gang.placed))
    return domain.depth < min(
        domain.pool.depth_of(request.level) or 0, present.depth if present else 0
    )


def _method(again: GangInfo, row: int, movable: Movable) -> Method:
    cache, [rank] = again.cache, again.waiting
    traits = cache.fleet.pods.traits(row)
    if movable.pods == 1 and lone_job(traits):
        return Method.SUSPEND
    quotas, requests = cache.quotas.get(traits.namespace, {}), dict(traits.footprint.requests)
    has_room_for_both = all(has_room(quota, requests) for quota in quotas.values()) and all(
        not _SHARED_MODES.isdisjoint(claim.spec.access_modes) for claim in again.claims(rank)
    )
    is_serving = movable.reference.kind == DEPLOYMENT.kind and cache.fleet.pods.is_ready(row)
    return Method.REPLACE if is_serving and has_room_for_both else Method.EVICT


def _gang_again(gang: GangInfo, movable: Movable, now: float) -> GangInfo:
    specs, pods = msgspec.json.decode(movable.templates), gang.cache.fleet.pods
    ranks = [
        Rank(number, role, _gated(gang.cache, pod, pods.rows[pod.uid], specs.get(role, {})))
        for number, role, pod, _ in gang.placed
        if pod
    ]
    again = replace(gang, timers=Timers(), state=GangState(gang.key), waiting=ranks, placed=[])
    return settled(again, now)[0]


def _pod_again(cache: Cache, row: int, movable: Movable) -> GangInfo:
    """As a gang of one, whose label is its uid."""
    pods, [spec] = cache.fleet.pods, msgspec.json.decode(movable.templates).values()
    uid, name, traits = pods.uids[row], pods.name(row), pods.traits(row)
    key = GangKey(traits.namespace, uid)
    pod = PodInfo(
        *(uid, name, key, _SINGLE, State.BOUND, traits.footprint, 0),
        controller=traits.owner,
        claims=tuple(map(PodClaim, cache.volumes.used_by(uid))),
        device_claims=pod_resource_claims({"spec": spec}),
        shared_labels=dict(traits.labels),
    )
    return GangInfo(
        cache=cache,
        timers=Timers(),
        state=GangState(key),
        assumed=AssumedPods(),
        workload=traits.owner or pod.reference,
        owner=None,
        spec=_SINGLE,
        is_unmanaged=False,
        wanted=1,
        waiting=[Rank(0, "", _gated(cache, pod, row, spec))],
        placed=[],
        leaving=[],
        revisions=[],
    )


def _gated(cache: Cache, pod: PodInfo, row: int, template: Json) -> PodInfo:
    """A bound pod shows what other webhooks add to a template, but its affinity has our pins."""
    traits = cache.fleet.pods.traits(row)
    spec = template | msgspec.json.decode(traits.node_choice)
    constraints = read_constraints({"metadata": {"labels": pod.labels}, "spec": spec}, traits)
    footprint, shape = traits.footprint, constraints.shape
    per_node = 1 if footprint.ports else shape.per_node
    shape = shape._replace(requests=footprint.requests, ports=footprint.ports, per_node=per_node)
    return replace(pod, state=State.GATED, node="", constraints=replace(constraints, shape=shape))


def _with_fellows(cache: Cache, victims: list[Victim], moved: set[str]) -> Iterator[Victim]:
    pods = cache.fleet.pods
    by_controller = pods.staying({victim.workload for victim in victims})
    for victim in victims:
        rows = by_controller.get(victim.workload, ())
        yield victim._replace(fellows=sum(pods.uids[row] not in moved for row in rows))
