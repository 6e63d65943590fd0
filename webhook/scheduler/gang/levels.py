"""The levels that a gang may take, settled from its real pods and the nodes as they are now."""

import math
from dataclasses import replace

import msgspec

from webhook.capacity.fleet import Fleet
from webhook.capacity.layout import Pool
from webhook.capacity.room import eligible_nodes
from webhook.fit.cliques import in_one_clique
from webhook.fit.gang_spec import ANYWHERE, GangSpec
from webhook.fit.request import TopologyRequest
from webhook.fit.search import find, pools_for
from webhook.fit.snapshot import IdleSnapshot
from webhook.scheduler import config
from webhook.scheduler.gang.gathering import obstacle
from webhook.scheduler.gang.info import GangInfo, in_rank_order, pods_of
from webhook.scheduler.gang.native import native_groups
from webhook.scheduler.gang.state import Fit
from webhook.topology.levels import BOTTOM, Levels
from webhook.workloads.selectors import matches

_with = msgspec.structs.replace


def settled(gang: GangInfo, now: float) -> tuple[GangInfo, Fit]:
    """A gang that no domain of its level could hold gets the narrowest level that could."""
    fleet, state, spec = gang.cache.fleet, gang.state, gang.spec
    required = required_level(gang)
    if not (ranks := in_rank_order(gang.placed, gang.waiting, gang.missing)):
        return gang, state.fit
    if (spec.provisioning or spec.level_is_default) and gang.placed and state.run:
        spec = _as_started(spec, state.run.topology_key, fleet.levels)
    spec = in_one_clique(fleet, spec, lambda: gang.request(ranks, -math.inf))
    spec = _no_broader(spec, required, fleet.levels)
    request = (gang if spec is gang.spec else replace(gang, spec=spec)).request(ranks, -math.inf)
    if spec.spread_level or spec.partition_level:
        spec = _with_keys(spec, fleet, pools_for(fleet, request)[1])
        request = replace(gang, spec=spec).request(ranks, -math.inf)

    idle = IdleSnapshot(fleet)
    if _could_fit(idle, request):
        # Until its claims are known, it only seems to fit.
        fit = Fit(0 if obstacle(gang) else len(ranks))
        return gang if spec == gang.spec else replace(gang, spec=spec), fit
    fit = Fit(state.fit.pods, min(state.fit.too_large_since, now))
    # New nodes come one by one, and get their labels later, so the level is left open for now.
    home = None if state.node_requests.open else find(idle, replace(request, broadest=required))
    # A start at a broader level can't be taken back, so a node that has just gone is waited for.
    has_shrunk = len(ranks) <= fit.pods or _has_lost_devices(gang, request)
    returns_by = fit.too_large_since + config.NODE_RETURN_SECONDS
    if home and (not has_shrunk or gang.has_passed(returns_by, now)):
        level = home.level.key if home.level else ANYWHERE
        widens = spec.widen_to is not None and _contains(fleet.levels, spec.widen_to, level)
        spec = _with(spec, level=level, widen_to=spec.widen_to if widens else None)
    return replace(gang, spec=spec, fits_nowhere=home is None), fit


def _could_fit(idle: IdleSnapshot, request: TopologyRequest) -> bool:
    """At its own level. A single pod needs no search, and is synced twice at each start."""
    if request.pods == 1 and request.simple and request.level == ANYWHERE:
        return bool(pools_for(idle.fleet, request)[1])
    return find(idle, replace(request, broadest=request.level)) is not None


def _has_lost_devices(gang: GangInfo, request: TopologyRequest) -> bool:
    """Some node that it could use has, and it has chosen no room yet."""
    if gang.placed or gang.state.turn.preempting:
        return False
    table = gang.cache.fleet.table
    for shape, _ in request.pod_sets:
        bare = table.reporting_none_of(name for name, _ in shape.requests)
        if bare.any() and eligible_nodes(table, shape)[bare].any():
            return True
    return False


def required_level(gang: GangInfo) -> str:
    """The narrowest that its pods' required affinity to each other, and their PodGroups, allow.

    The affinity is its owner's own, or ours on a pod that was gated by an earlier release.
    """
    levels, found = gang.cache.fleet.levels, ANYWHERE
    for group in native_groups(gang):
        if group.key in levels.known and _contains(levels, found, group.key):
            found = group.key
    for pod, constraints in zip(pods_of(gang.waiting), gang.constraints, strict=True):
        for term in constraints.affinity:
            is_narrower = term.key != found and _contains(levels, found, term.key)
            if term.key in levels.known and is_narrower and matches(term.selector, pod.labels):
                found = term.key
    return found


def _as_started(spec: GangSpec, key: str, levels: Levels) -> GangSpec:
    """It may have started at a broader level than it asks for, and its new pods keep to that."""
    is_broader = key != spec.broadest_level and _contains(levels, key, spec.broadest_level)
    return _with(spec, level=key, widen_to=None) if is_broader else spec


def _no_broader(spec: GangSpec, required: str, levels: Levels) -> GangSpec:
    if not _contains(levels, required, spec.level):
        return _with(spec, level=required, widen_to=None)
    return (
        spec if _contains(levels, required, spec.broadest_level) else _with(spec, widen_to=required)
    )


def _contains(levels: Levels, outer: str, inner: str) -> bool:
    if outer == ANYWHERE or inner == ANYWHERE:
        return outer == ANYWHERE
    return outer == inner or (outer != BOTTOM and levels.may_contain(outer, inner))


def _with_keys(spec: GangSpec, fleet: Fleet, pools: list[Pool]) -> GangSpec:
    """Spreading needs a label key, and partitions a level that the nodes have."""
    if level := spec.spread_level:
        own = (pool.levels[depth - 1] for pool in pools if (depth := pool.depth_of(level)))
        others = (each for h in fleet.levels.hierarchies for each in h.levels if each.name == level)
        keys = (each.key for each in (*own, *others) if fleet.has_label(each.key))
        spec = _with(spec, spread_level=next(keys, level))
    if spec.partition_level and not any(pool.depth_of(spec.partition_level) for pool in pools):
        spec = _with(spec, partition_size=0, partition_level="", min_partitions=0)
    return spec
