"""The fleet's free accelerators, added up for people, metrics and policies."""

from typing import NamedTuple

import numpy as np

from webhook.capacity.arrays import Counts, Ids, Mask
from webhook.capacity.fleet import Fleet
from webhook.capacity.layout import Layout, Pool
from webhook.capacity.records import RESIDENT
from webhook.topology.levels import BOTTOM
from webhook.workloads.accelerators import NEURON, ROUNDING_ERROR, is_accelerator, worth
from webhook.workloads.claims import CLASS_RESOURCE_PREFIX


class LevelSummary(NamedTuple):
    free: int
    largest: int  # free in any one domain
    size: int = 0  # in service in any one domain, free or not

    @property
    def fragmentation(self) -> float:
        """How far the roomiest domain falls short of what gathering the free room would give.

        An idle fleet is not fragmented, however many domains it has.
        """
        gathered = min(self.free, self.size)
        return 1 - self.largest / gathered if gathered else 0.0


def accelerator_resources(fleet: Fleet) -> list[str]:
    """That its nodes offer, less the second name that each DeviceClass gives to its devices."""
    offered = (r for r in fleet.table.allocatable if not r.startswith(CLASS_RESOURCE_PREFIX))
    return [resource for resource in offered if is_accelerator(resource, fleet.worths)]


def accelerators(fleet: Fleet) -> tuple[Counts, Counts]:
    """By slot: how many each node has, and how many of those no pod holds any part of."""
    table, resources = fleet.table, accelerator_resources(fleet)
    sums = np.zeros((2, table.capacity))
    for resource in resources:
        has, each = table.allocatable[resource], worth(resource, fleet.worths)
        offered, held = has * each, np.minimum(has - table.free[resource], has) * each
        # A Neuron node offers the same chips under several names, whole and by the core.
        if resource.startswith(NEURON) and resource != NEURON and NEURON in resources:
            chips = table.allocatable[NEURON] * worth(NEURON, fleet.worths)
            held = np.where(chips, held * chips / np.maximum(offered, each), held)
            offered = np.where(chips, 0, offered)
        sums[0] += offered
        sums[1] += held
    total, taken = np.ceil(sums - ROUNDING_ERROR).astype(np.int64)
    if fleet.devices.nodes:
        # A DeviceClass may serve the same ones as an extended resource.
        in_slices, allocated = fleet.devices.accelerators()
        total, taken = np.maximum(total, in_slices), np.maximum(taken, allocated)
    return total, np.maximum(total - taken, 0)


def free_accelerators(fleet: Fleet, layout: Layout) -> Counts:
    """By cell, on nodes that are ready, well and not cordoned."""
    return layout.sums(accelerators(fleet)[1] * (fleet.table.usable & ~fleet.health.unwell))


def by_pool(fleet: Fleet, layout: Layout, in_service: Mask) -> dict[Pool, list[LevelSummary]]:
    """Each pool's levels, from broad to narrow."""
    size, free = (layout.sums(each * in_service) for each in accelerators(fleet))
    return {
        pool: [
            LevelSummary(int(free[cells].sum()), int(free[cells].max()), int(size[cells].max()))
            for cells in pool.cells[1:]
        ]
        for pool in layout.pools
    }


def by_level(fleet: Fleet, now: float = 0) -> dict[str, LevelSummary]:
    summaries: dict[str, LevelSummary] = {}
    for pool, levels in by_pool(fleet, fleet.layout(), fleet.in_service(now)).items():
        for level, own in zip(pool.levels, levels, strict=True):
            free, largest, size = summaries.get(level.name, LevelSummary(0, 0))
            summaries[level.name] = LevelSummary(
                free + own.free, max(largest, own.largest), max(size, own.size)
            )
    return summaries


def nodes_by_state(fleet: Fleet, now: float) -> dict[str, int]:
    """A node may be in several states."""
    open_windows = (each.begun_by(now).slots.tolist() for each in fleet.windows.upcoming(now))
    return {
        "unwell": len(fleet.health.slots),
        "ignored": int(fleet.health.ignored.sum()),
        "probation": len(fleet.probation.slots(now)),
        "in-window": len(set[int]().union(*open_windows)),
    }


def pods_in_windows(fleet: Fleet, now: float) -> int:
    """Those with accelerators that still run on nodes whose window is open. A booking is none."""
    nodes, pods = np.zeros(fleet.table.capacity, bool), fleet.pods
    for each in fleet.windows.upcoming(now):
        nodes[each.begun_by(now).slots] |= each.window.users is None
    rows = pods.on(nodes)
    return int(np.count_nonzero(pods.usage(rows[pods.priorities[rows] < RESIDENT]).accelerators))


def bottom_domains(fleet: Fleet) -> Ids:
    """By slot: the cell of its bottom domain in the fleet's layout, or -1 if it has none."""
    layout, cells = fleet.layout(), np.full(fleet.table.capacity, -1)
    for pool in layout.pools:
        if depth := pool.depth_of(BOTTOM):
            cells[pool.slots] = layout.cells_of[pool.slots, depth]
    return cells


def scattered_controllers(fleet: Fleet) -> int:
    """Those whose accelerator pods are in more than one bottom domain."""
    pods, domains = fleet.pods, bottom_domains(fleet)
    rows, controllers = pods.by_controller(lambda traits: traits.footprint.accelerators > 0)
    placed = domains[pods.slots[rows]]
    pairs = np.unique(controllers[placed >= 0] << 32 | placed[placed >= 0])
    return int((np.bincount(pairs >> 32) > 1).sum())
