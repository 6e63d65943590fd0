"""The work that a waiting gang waits for, as far as the reader may see them."""

import math
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from webhook.admission.context import Context
from webhook.admission.current_spec import current_spec
from webhook.capacity.fleet import Fleet
from webhook.capacity.records import RESIDENT, pod_record
from webhook.capacity.snapshot import add_object
from webhook.explain.model import InTheWay, PodInTheWay, WorkloadInTheWay
from webhook.fit.diagnosis import described
from webhook.fit.snapshot import Snapshot
from webhook.policy.policy_set import PolicySet
from webhook.scheduler.cache.cache import Cache
from webhook.scheduler.cache.owners import read_owner
from webhook.scheduler.cache.pods import read_pod
from webhook.scheduler.config import Options
from webhook.scheduler.eviction.choice import fewest_pods, of_others
from webhook.scheduler.gang.gangs import Gangs
from webhook.scheduler.gang.gathering import next_ranks
from webhook.scheduler.placement import Placement
from webhook.scheduler.status import Gang, Reason, timestamp
from webhook.views.gangs import GangPods
from webhook.views.standings import WorkloadName
from webhook.views.work import workload_of
from webhook.workloads.objects import Json
from webhook.workloads.workload import Workload

Instance = tuple[str, str]  # a run and a revision


def in_the_fleet(
    workload: Workload,
    pods: list[Json],
    stored: Iterable[Gang],
    fleet: Fleet,
    limits: Mapping[str, float],
    context: Context,
) -> dict[Instance, InTheWay]:
    """By the scheduler's own search, on a cache that holds this workload alone."""
    cache, now = Cache(fleet), time.time()
    cache.namespaces = context.namespaces
    spec = current_spec(workload, workload.object["metadata"]["namespace"], context)
    cache.change_owner(None, read_owner(workload, spec))
    for pod in pods:
        traits = pod_record(pod).traits
        if info := read_pod(pod, traits, context.policies.kinds, now):
            cache.put_pod(info)
    gangs, kept, found = Gangs(cache, Options(queue_order="age")), _kept_hosts(stored), {}
    for key in cache.gangs:
        gang, instance = gangs.sync(key, (), now), (key.run, key.revision)
        if not (gang and gang.waiting and (ranks := next_ranks(gang, now))):
            continue
        placement = Placement(gang, ranks, gangs.ledger, now, beside=gang.placed)
        if behind := _search(placement, gangs.snapshot(gang), kept.get(instance, set()), limits):
            found[instance] = behind
    return found


def in_the_namespace(
    stored: Iterable[Gang], neighbours: list[Json], policies: PolicySet
) -> dict[Instance, InTheWay]:
    """For a reader who sees one namespace: its accelerator pods on the nodes that are draining."""
    fleet, seen, found = Fleet(policies.levels), GangPods(policies.kinds), {}
    for pod in neighbours:
        add_object(fleet, {"kind": "Pod", **pod}, seen.see)
    pods, limits = fleet.pods, seen.time_limits()
    for instance, hosts in _kept_hosts(stored).items():
        there = (row for row in pods.rows.values() if pods.node(row) in hosts)
        if rows := [row for row in there if pods.traits(row).footprint.accelerators]:
            found[instance] = _described(fleet, rows, limits, "", is_kept=True)
    return found


def _kept_hosts(gangs: Iterable[Gang]) -> dict[Instance, set[str]]:
    return {
        (gang.spec.run, gang.spec.revision): {
            host
            for room in gang.status.reservations
            if room.reason is Reason.QUEUED
            for host in room.hosts
        }
        for gang in gangs
    }


def _search(
    placement: Placement, room: Snapshot, kept: set[str], limits: Mapping[str, float]
) -> InTheWay | None:
    fleet = room.fleet
    others, found = of_others(placement.gang, fleet.pods.below(RESIDENT)), None
    if kept:
        slots = [fleet.table.slots[host] for host in kept if host in fleet.table.slots]
        on_kept = room.only(np.isin(np.arange(len(room.usable)), slots))
        there = (row for row in others.tolist() if fleet.pods.node(row) in kept)
        # Of a node's pods, it waits for those that end first.
        rows = np.array(sorted(there, key=lambda row: _end(fleet, row, limits)), np.intp)
        needed = bisect_left(
            range(len(rows)), True, key=lambda count: placement.fits(on_kept.without(rows[:count]))
        )
        if needed:
            found = fewest_pods(placement, on_kept, np.sort(rows[:needed]))
    elif not placement.fits(room):
        found = fewest_pods(placement, room, others)
    if not (found and found[1]):
        return None
    return _described(fleet, found[1], limits, described(found[0].domain), is_kept=bool(kept))


def _end(fleet: Fleet, row: int, limits: Mapping[str, float]) -> float:
    life = fleet.pods.lifetimes[row]
    limit = min(life["limit"], limits.get(fleet.pods.uids[row], math.inf))
    return float(min(life["start"] + limit, life["deletion"]))


def _described(
    fleet: Fleet, rows: list[int], limits: Mapping[str, float], domain: str, *, is_kept: bool
) -> InTheWay:
    table, by_workload = fleet.pods, defaultdict[WorkloadName, dict[int, PodInTheWay]](dict)
    for row in rows:
        traits, name = table.traits(row), fleet.pod_names[table.uids[row]]
        needs = traits.footprint
        by_workload[workload_of(fleet, row)][row] = PodInTheWay(
            traits.namespace, name, table.node(row), needs.accelerators, needs.priority
        )
    ends = {name: max(_end(fleet, row, limits) for row in own) for name, own in by_workload.items()}
    workloads = [
        WorkloadInTheWay(
            name.namespace,
            name.kind,
            name.name,
            pods=len(own),
            accelerators=sum(pod.accelerators for pod in own.values()),
            priority=max(pod.priority for pod in own.values()),
            ends_by=timestamp(ends[name]) if ends[name] < math.inf else None,
        )
        for name, own in sorted(by_workload.items(), key=lambda each: (-ends[each[0]], each[0]))
    ]
    pods = [pod for own in by_workload.values() for pod in own.values()]
    pods.sort(key=lambda pod: (pod.node, pod.namespace, pod.name))
    return InTheWay(pods, domain, bool(domain), is_kept, workloads)
