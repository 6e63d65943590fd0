"""The pods that a waiting gang waits for, as far as the reader may see them."""

import time

import msgspec

from webhook.admission.context import Context
from webhook.admission.current_spec import current_spec
from webhook.capacity.fleet import Fleet
from webhook.capacity.records import PodRecord, PodTraits
from webhook.explain.model import InTheWay, PodInTheWay
from webhook.fit.diagnosis import described
from webhook.scheduler.cache.cache import Cache
from webhook.scheduler.cache.owners import read_owner
from webhook.scheduler.cache.pods import read_pod
from webhook.scheduler.config import Options
from webhook.scheduler.eviction.choice import fewest_pods
from webhook.scheduler.gang.gangs import Gangs
from webhook.scheduler.gang.gathering import next_ranks
from webhook.scheduler.gang.info import GangInfo
from webhook.scheduler.placement import Placement
from webhook.scheduler.status import Gang, Reason
from webhook.workloads.objects import Json
from webhook.workloads.workload import Workload

Instance = tuple[str, str]  # a run and a revision


def fewest_in_the_way(
    workload: Workload, pods: list[Json], fleet: Fleet, context: Context
) -> dict[Instance, InTheWay]:
    """By the scheduler's own search, on a cache that holds this workload alone."""
    cache, now = Cache(fleet), time.time()
    cache.namespaces = context.namespaces
    spec = current_spec(workload, workload.object["metadata"]["namespace"], context)
    cache.change_owner(None, read_owner(workload, spec))
    for pod in pods:
        traits = msgspec.convert(pod, PodRecord).traits
        if info := read_pod(pod, traits, context.policies.kinds, now):
            cache.put_pod(info)
    gangs = Gangs(cache, Options(queue_order="age"))
    infos = [gang for key in cache.gangs if (gang := gangs.sync(key, (), now)) and gang.waiting]
    return {(g.key.run, g.key.revision): found for g in infos if (found := _fewest(gangs, g, now))}


def on_kept_room(gang: Gang, neighbours: list[Json]) -> InTheWay | None:
    """For a reader who sees one namespace: its accelerator pods on the nodes that are draining."""
    kept = (room.hosts for room in gang.status.reservations if room.reason is Reason.QUEUED)
    hosts = {host for each in kept for host in each}
    pods = [
        _described(pod.metadata.name, node, pod.traits)
        for pod in (msgspec.convert(each, PodRecord) for each in neighbours)
        if (node := pod.node or "") in hosts and pod.traits.footprint.accelerators
    ]
    return InTheWay(pods, domain="", is_complete=False) if pods else None


def _fewest(gangs: Gangs, gang: GangInfo, now: float) -> InTheWay | None:
    if not (ranks := next_ranks(gang, now)):
        return None
    placement = Placement(gang, ranks, gangs.ledger, now, beside=gang.placed)
    room, table = gangs.snapshot(gang), gang.cache.fleet.pods
    if placement.fits(room) or not (found := fewest_pods(placement, room)):
        return None
    assignment, rows = found
    names = gang.cache.fleet.pod_names
    pods = [_described(names[table.uids[row]], table.node(row), table.traits(row)) for row in rows]
    pods.sort(key=lambda pod: (pod.node, pod.namespace, pod.name))
    return InTheWay(pods, described(assignment.domain), is_complete=True)


def _described(name: str, node: str, traits: PodTraits) -> PodInTheWay:
    footprint = traits.footprint
    return PodInTheWay(traits.namespace, name, node, footprint.accelerators, footprint.priority)
