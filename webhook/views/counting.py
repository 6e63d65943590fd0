"""From the index to a report."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from webhook.capacity import layout
from webhook.capacity.arrays import Mask
from webhook.capacity.fleet import Fleet
from webhook.capacity.summary import LevelSummary, accelerator_resources, accelerators, by_pool
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.moves.advice import Advice
from webhook.views.gangs import GangPods
from webhook.views.model import (
    CapacityReport,
    Domain,
    Gang,
    KeptRoom,
    Level,
    Node,
    Pool,
    State,
    totals_of,
)
from webhook.views.notices import node_notices
from webhook.views.queue import queue_and_kept_room
from webhook.views.standings import Standing
from webhook.workloads.claims import serves_accelerators


def capacity_report(
    fleet: Fleet,
    gang_pods: GangPods,
    standings: Sequence[Standing],
    now: float,
    moves: Mapping[GangKey, Advice] | None = None,
) -> CapacityReport:
    gangs = gang_pods.gangs(fleet.layout())
    queue, kept = queue_and_kept_room(standings, fleet.layout(), moves or {})
    in_service = fleet.in_service(now)
    nodes = _nodes(fleet, gangs, in_service)
    everywhere = [node for each in nodes.values() for node in each]
    _mark_kept({node.name: node for node in everywhere}, kept)
    pools, plain = [], []
    for pool, summaries in by_pool(fleet, fleet.layout(), in_service).items():
        if any(node.accelerators for node in nodes[pool]):
            pools.append(_pool(pool, nodes[pool], summaries, _unit(fleet, pool)))
        else:
            plain += nodes[pool]
    pools.sort(key=lambda pool: (not pool.levels, -pool.tree.totals.accelerators))
    plain.sort(key=lambda node: (node.instance_type, node.name))
    notices = node_notices(fleet, now)
    return CapacityReport(totals_of(everywhere), pools, plain, gangs, queue, kept, notices)


def _mark_kept(nodes: dict[str, Node], kept: list[KeptRoom]) -> None:
    """A free accelerator counts once, for the first gang that it is kept for."""
    for number, room in enumerate(kept):
        for name, wanted in room.nodes.items():
            node = nodes[name]
            free = min(wanted, node.free_accelerators - node.kept_accelerators)
            node.kept_accelerators += free
            node.kept_room.append(number)
            room.free_accelerators += free


def _nodes(fleet: Fleet, gangs: list[Gang], in_service: Mask) -> dict[layout.Pool, list[Node]]:
    table = fleet.table
    total, free = (counts.tolist() for counts in accelerators(fleet))
    tenants = defaultdict(list)
    for number, gang in enumerate(gangs):
        for name in gang.nodes:
            tenants[name].append(number)

    def node(slot: int, instance_type: str) -> Node:
        name = table.names[slot]
        state: State = "ready" if in_service[slot] else _why_not_in_service(fleet, slot)
        offered = free[slot] if state == "ready" else 0
        return Node(name, instance_type, state, total[slot], offered, tenants[name], 0, [])

    return {
        pool: [node(slot, pool.instance_type) for slot in pool.slots.tolist()]
        for pool in fleet.layout().pools
    }


def _why_not_in_service(fleet: Fleet, slot: int) -> State:
    if not fleet.table.usable[slot]:
        return "cordoned" if fleet.table.cordoned[slot] else "not-ready"
    return "unwell" if fleet.health.unwell[slot] else "in-window"


def _pool(pool: layout.Pool, nodes: list[Node], summaries: list[LevelSummary], unit: str) -> Pool:
    tree = _tree(layout.Domain(pool, 0, 0), nodes)
    levels = []
    for depth, (level, summary) in enumerate(zip(pool.levels, summaries, strict=True), 1):
        totals = [domain.totals for domain in tree.below(depth)]
        levels.append(
            Level(
                name=level.name,
                key=level.key,
                domains=len(totals),
                largest_gang=max(each.free_nodes for each in totals),
                largest_gang_when_idle=max(each.nodes for each in totals),
                most_free_accelerators=summary.largest,
                fragmentation=round(summary.fragmentation, 3),
            )
        )
    return Pool(pool.instance_type, unit, levels, tree)


def _tree(domain: layout.Domain, nodes: list[Node]) -> Domain:
    pool, depth = domain.pool, domain.depth + 1
    own = nodes[domain.start : domain.stop]
    numbers = domain.below(depth) if depth <= len(pool.levels) else ()
    inner = [_tree(layout.Domain(pool, depth, number), nodes) for number in numbers]
    level = domain.level.name if domain.level else ""
    return Domain(level, domain.value, totals_of(own), inner, [] if inner else own)


def _unit(fleet: Fleet, pool: layout.Pool) -> str:
    has = fleet.table.allocatable
    offered = (name for name in accelerator_resources(fleet) if has[name][pool.slots].any())
    are_gpus = all(name.endswith("/gpu") for name in offered)
    drivers = {s.devices.driver for slot in pool.slots for s in fleet.devices.slices_at(slot)}
    are_gpus &= all(name.startswith("gpu.") for name in filter(serves_accelerators, drivers))
    return "GPUs" if are_gpus else "accelerators"
