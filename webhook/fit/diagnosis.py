"""Why a gang doesn't fit, in words. No other tenant is ever named."""

from dataclasses import replace

import numpy as np

from webhook.capacity.arrays import Ids
from webhook.capacity.fleet import Fleet
from webhook.capacity.layout import Domain, Pool
from webhook.capacity.room import eligible_nodes
from webhook.fit.packing import pack
from webhook.fit.request import TopologyRequest
from webhook.fit.search import pools_for
from webhook.fit.snapshot import IdleSnapshot, Snapshot
from webhook.topology.levels import BOTTOM
from webhook.wording import counted
from webhook.workloads.shape import PodShape


def described(domain: Domain) -> str:
    if domain.level:
        return f"{domain.level.name} domain {domain.value}"
    return "several domains" if domain.pool.levels else "nodes that report no topology"


def shortfall(snapshot: Snapshot, request: TopologyRequest, within: Domain | None = None) -> str:
    """Such as: needs 16 x p5.48xlarge in one layer-3 domain; the emptiest has 12 free."""
    fleet = snapshot.fleet
    pools = pools_for(fleet, request)[1]
    options = [within] if within else []
    for pool in [] if within else pools:
        if allowed := pool.depths(request.span):
            options.append(_roomiest(snapshot, request, pool, allowed[-1]))
    if not options:
        return f"needs room for {counted(request.pods, 'pod')}, but {_why_no_node(fleet, request)}"

    def room(domain: Domain, pod_set: int = 0) -> int:
        return int(snapshot.by_node(request.pod_sets[pod_set].shape, domain.slots).sum())

    def large_enough(domain: Domain) -> bool:
        shape, pods = request.pod_sets[0]
        return int(fleet.room(shape).could[domain.slots].sum()) >= pods

    best = max(options, key=lambda domain: (large_enough(domain), room(domain)))
    lacking = [i for i, pod_set in enumerate(request.pod_sets) if room(best, i) < pod_set.pods]
    short = lacking[0] if lacking else 0
    shape, pods = request.pod_sets[short]
    could = fleet.room(shape).could[best.slots]
    where = described(best) if within else f"one {best.level.name} domain" if best.level else ""
    where = f" in {where}" if best.level else ""
    is_idle = isinstance(snapshot, IdleSnapshot)
    out_of_service = [] if is_idle else _out_of_service(fleet, best.slots[could > 0])
    if lacking and request.pods == 1 and not (within or best.level):
        needs = f"needs room for 1 pod, but no node that it may run on {_has_free(snapshot, shape)}"
        return "; ".join([needs, *out_of_service])
    subject = "it" if within else "the largest" if is_idle else "the emptiest"
    if not best.level:
        subject = "the fleet"
    elif not (within or is_idle) and _most_room(snapshot, request, options) > room(best):
        subject += " that is large enough"
    nodes = _nodes_with_room(snapshot, request, best)
    if (
        best.pool.instance_type
        and nodes is not None
        and (pods == request.pods or nodes < request.pods)
    ):
        needs = f"needs {request.pods} x {best.pool.instance_type}{where}"
        has = f"has {nodes}{'' if is_idle else ' free'}"
        lacking = lacking or [0] * (nodes < request.pods)
    else:
        if not best.level and len({each.pool.instance_type for each in options}) > 1:
            where, subject = " on one instance type", best.pool.instance_type or "the emptiest"
        needs = f"needs room for {counted(request.pods, 'pod')}{where}"
        if pods == request.pods:
            has = f"has room for {room(best, short)}"
        elif not lacking:
            has = "has room for each role alone"
        elif pods == 1:
            has = f"has no room for the pod that takes {_accelerators(shape)}"
        else:
            alike = f"the {pods} that take {_accelerators(shape)} each"
            has = f"has room for {room(best, short)} of {alike}"
    clauses = [needs, f"{subject} {has}"]
    if not (lacking or request.simple):
        clauses[-1] += f", but {_why_no_packing(snapshot, request, best)}"
    return "; ".join([*clauses, *out_of_service])


def _accelerators(shape: PodShape) -> str:
    return counted(shape.accelerators, "accelerator") if shape.accelerators else "no accelerator"


def _has_free(snapshot: Snapshot, shape: PodShape) -> str:
    """The resources that every node lacks, where there are such."""
    able = snapshot.limits(shape, slice(None)) > 0
    lacking = [
        resource
        for resource, needed in shape.requests
        if able.any() and snapshot.amounts[resource][able].max() < needed
    ]
    return f"has enough free {' or '.join(lacking)}" if lacking else "has room now"


def _nodes_with_room(snapshot: Snapshot, request: TopologyRequest, domain: Domain) -> int | None:
    """None unless each pod takes a node, as do a master and workers that differ only in passing."""
    shapes, slots = [pod_set.shape for pod_set in request.pod_sets], domain.slots
    if any(snapshot.fleet.room(shape).could[slots].max() != 1 for shape in shapes):
        return None
    if len({shape.accelerators for shape in shapes}) > 1:
        return None
    return int(np.any([snapshot.by_node(shape, slots) for shape in shapes], axis=0).sum())


def _roomiest(snapshot: Snapshot, request: TopologyRequest, pool: Pool, depth: int) -> Domain:
    """The freest of the domains that are large enough, or else of all."""
    layout = pools_for(snapshot.fleet, request)[0]
    shape, pods = request.pod_sets[0]
    total = snapshot.fleet.room(shape).tally(layout).total[pool.cells[depth]]
    free = snapshot.by_cell(shape, layout)[pool.cells[depth]]
    return Domain(pool, depth, int(np.lexsort((-total, -free, total < pods))[0]))


def _most_room(snapshot: Snapshot, request: TopologyRequest, options: list[Domain]) -> int:
    """In any domain at the depths of these, however small."""
    free = snapshot.by_cell(request.pod_sets[0].shape, pools_for(snapshot.fleet, request)[0])
    return max(int(free[each.pool.cells[each.depth]].max()) for each in options)


def _out_of_service(fleet: Fleet, slots: Ids) -> list[str]:
    cordoned = fleet.table.cordoned[slots]
    counts = {
        "cordoned": cordoned.sum(),
        "not ready": (~fleet.table.ready[slots] & ~cordoned).sum(),
    }
    return [
        f"{counted(int(nodes), 'node')} {'is' if nodes == 1 else 'are'} {state}"
        for state, nodes in counts.items()
        if nodes
    ]


def _why_no_packing(snapshot: Snapshot, request: TopologyRequest, domain: Domain) -> str:
    if request.partition_level and pack(snapshot, replace(request, partition_level=""), domain):
        size = max(sum(pod_set.pods for pod_set in group) for group in request.groups)
        level = snapshot.fleet.levels.name(request.partition_level)
        return f"not with each partition of {size} in one {level} domain"
    return "not for all of them together"


def _why_no_node(fleet: Fleet, request: TopologyRequest) -> str:
    table = fleet.table
    they, their = ("it", "its") if request.pods == 1 else ("they", "their")
    for shape, _ in request.pod_sets:
        if fleet.room(shape).could.any():
            continue
        eligible = eligible_nodes(table, shape)
        if not eligible.any():
            return f"no node matches {their} selectors, affinity, volumes and tolerations"
        for resource, needed in shape.requests:
            if (
                resource not in table.allocatable
                or table.allocatable[resource][eligible].max() < needed
            ):
                return f"no node that {they} may run on has enough {resource}"
        if shape.devices and not fleet.device_room(shape.devices).when_idle()[eligible].any():
            return f"no node that {they} may run on has the devices of {their} claims"
        return f"no node that {they} may run on is large enough"
    if not pools_for(fleet, request)[1]:
        return "its roles run on nodes with different network levels"
    if request.level == BOTTOM:
        return f"no node that {they} may run on has a network topology label"
    return f"no node that {they} may run on has the level {fleet.levels.name(request.level)}"
