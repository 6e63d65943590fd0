"""A ComputeDomain spans the nodes that share NVLink, which need not be those under one switch."""

from collections.abc import Callable
from dataclasses import replace

import msgspec

from webhook.capacity.fleet import Fleet
from webhook.fit.gang_spec import ANYWHERE, GangSpec
from webhook.fit.request import TopologyRequest
from webhook.fit.search import find
from webhook.fit.snapshot import IdleSnapshot
from webhook.topology.levels import BOTTOM
from webhook.workloads.claims import CHANNEL_CLASS

CLIQUE = "nvidia.com/gpu.clique"


def in_one_clique(
    fleet: Fleet, spec: GangSpec, request_of: Callable[[], TopologyRequest]
) -> GangSpec:
    """For a gang that claims a channel, `bottom` is the clique, if one could hold it."""
    if spec.level != BOTTOM or spec.partition_size or not fleet.has_label(CLIQUE):
        return spec
    request = request_of()
    needs = (shape.devices for shape, _ in request.pod_sets if shape.devices)
    if not any(each.device_class == CHANNEL_CLASS for own in needs for each in own.requests):
        return spec
    if not find(IdleSnapshot(fleet), replace(request, level=CLIQUE, broadest=CLIQUE, tree=CLIQUE)):
        return spec
    widen_to = ANYWHERE if spec.widen_to == ANYWHERE else None  # no level lies above a clique
    return msgspec.structs.replace(spec, level=CLIQUE, widen_to=widen_to)
