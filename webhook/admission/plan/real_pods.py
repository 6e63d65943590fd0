"""Whether a gang that seems to fit nowhere may fit after all, once its pods exist.

A template keeps its decision for life. So where it can't tell, the pods are gated, and the
scheduler decides from them.
"""

import numpy as np

from webhook.capacity.arrays import Mask
from webhook.capacity.fleet import Fleet
from webhook.capacity.room import eligible_nodes
from webhook.capacity.summary import bottom_domains
from webhook.fit.request import PodSet, TopologyRequest
from webhook.workloads.selectors import Toleration
from webhook.workloads.shape import PodShape

_EVERY_TAINT = Toleration.read({"operator": "Exists"})


def real_pods_may_fit(fleet: Fleet, request: TopologyRequest) -> bool:
    """Another webhook may give them a toleration, and a device plugin may be restarting."""
    in_a_domain = bottom_domains(fleet) >= 0
    counts = [(*_room(fleet, each, in_a_domain), each.pods) for each in request.pod_sets]
    has_more = any(at_best > now for now, at_best, _ in counts)
    return has_more and all(at_best >= pods for _, at_best, pods in counts)


def _room(fleet: Fleet, pod_set: PodSet, nodes: Mask) -> tuple[int, int]:
    """For so many of its pods, were the nodes idle: as things are, and at best."""
    tolerant = pod_set.shape.tolerating(_EVERY_TAINT)
    ceiling = fleet.ceiling(tolerant)
    silent = nodes & eligible_nodes(fleet.table, tolerant) & _report_no_devices(fleet, tolerant)
    at_best = np.where(silent, np.int64(ceiling.most_per_node or pod_set.pods), ceiling.could)
    return int(fleet.ceiling(pod_set.shape).could[nodes].sum()), int(at_best[nodes].sum())


def _report_no_devices(fleet: Fleet, shape: PodShape) -> Mask:
    silent = fleet.table.reporting_none_of({name for name, _ in shape.requests if "/" in name})
    if shape.devices:  # a driver's slices leave no trace when they go
        silent |= fleet.device_room(shape.devices).when_idle() == 0
    return silent
