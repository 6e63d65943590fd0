"""A node that work is being taken off. It stands in for a gang with no pods, so that its Eviction
is stored in a Gang object, in our own namespace, and is carried out as any other."""

import hashlib

from webhook.fit.gang_spec import ANYWHERE, GangSpec
from webhook.scheduler.cache.cache import Cache
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.gang.assumed import AssumedPods
from webhook.scheduler.gang.info import GangInfo
from webhook.scheduler.gang.lifecycle import GangState
from webhook.scheduler.timers import Timers

NODE = "Node"
_SPEC = GangSpec(kind="nodes", role="", level=ANYWHERE)


def node_key(cache: Cache, node: str) -> GangKey:
    return GangKey(cache.own_namespace, f"node-{hashlib.sha256(node.encode()).hexdigest()[:16]}")


def is_a_node(state: GangState, cache: Cache) -> bool:
    """A static pod's owner is a Node too."""
    return bool(state.workload and state.workload.kind == NODE) and state.key not in cache.gangs


def as_a_gang(state: GangState, cache: Cache, timers: Timers) -> GangInfo:
    assert state.workload
    return GangInfo(
        cache=cache,
        timers=timers,
        state=state,
        assumed=AssumedPods(),
        workload=state.workload,
        owner=None,
        spec=_SPEC,
        is_unmanaged=False,
        wanted=0,
        waiting=[],
        placed=[],
        leaving=[],
        revisions=[],
    )
