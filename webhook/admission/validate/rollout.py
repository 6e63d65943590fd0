"""A rolling update that needs more room than the gang's level leaves it.

The scheduler rolls a Deployment in place if an old pod may go first, or its domain has room for
one more pod. Otherwise it moves the new revision to another domain that holds all of it. Each extra
group of a LeaderWorkerSet needs a domain. A StatefulSet always deletes a pod first.
"""

import math
import re
from dataclasses import replace

import numpy as np

from webhook import keys
from webhook.admission.findings import Finding, warning
from webhook.admission.plan.model import Colocation
from webhook.admission.room import open_room
from webhook.admission.subject import Subject
from webhook.capacity.fleet import Fleet
from webhook.fit.request import PodSet, TopologyRequest
from webhook.fit.search import pools_for
from webhook.fit.snapshot import IdleSnapshot, Snapshot
from webhook.wording import counted
from webhook.workloads.kinds.apps import DEPLOYMENT
from webhook.workloads.kinds.lws import LEADER_WORKER_SET
from webhook.workloads.objects import annotations, dig
from webhook.workloads.selectors import Requirement
from webhook.workloads.workload import count_of

_DEPLOYMENT = ("spec", "strategy", "rollingUpdate")
_LEADER_WORKER_SET = ("spec", "rolloutStrategy", "rollingUpdateConfiguration")


def blocked_rollout(subject: Subject, colocation: Colocation) -> Finding | None:
    fleet, request, kind = subject.context.fleet, colocation.topology_request, subject.workload.kind
    if not (fleet and request and colocation.required_key):
        return None
    if kind is DEPLOYMENT:
        return _of_deployment(subject, fleet, request, colocation.required_key)
    if kind is LEADER_WORKER_SET:
        return _of_leader_worker_set(subject, fleet, request, colocation.required_key)
    return None


def _of_deployment(
    subject: Subject, fleet: Fleet, request: TopologyRequest, key: str
) -> Finding | None:
    obj, pods = subject.workload.object, subject.workload.roles[0].count
    if not pods or dig(obj, "spec", "strategy", "type") == "Recreate":
        return None
    surge = math.ceil(_scaled(dig(obj, *_DEPLOYMENT, "maxSurge"), "25%", pods))
    # Where both come to zero, the controller lets one pod go.
    if not surge or _scaled(dig(obj, *_DEPLOYMENT, "maxUnavailable"), "25%", pods) >= 1:
        return None
    shape, level = request.pod_sets[0].shape, subject.policies.levels.name(key)
    idle, now = IdleSnapshot(fleet), open_room(subject, fleet)
    with_one_more = replace(request, groups=((PodSet(shape, pods + 1),),))
    if _copies(idle, request, key) < 2 and not _copies(idle, with_one_more, key):
        why = f"can't finish on this fleet: no {level} domain holds {pods + 1} of its pods"
        why += f", and no second one holds {pods}"
    elif (home := _home(subject, key)) and not _copies(now.snapshot, request, key):
        if now.snapshot.by_node(shape.requiring(home)).any():
            return None
        why = f"has to wait: its {level} domain has no room for one more pod"
        why += f", and no other has room for {pods}{now.causes(request)}"
    else:
        return None
    message = f"With maxUnavailable at 0, a rolling update {why}."
    remedy = "Set maxUnavailable to 1 or more, or use the strategy Recreate."
    return warning("blocked-rollout", message, (*_DEPLOYMENT, "maxUnavailable"), remedy)


def _of_leader_worker_set(
    subject: Subject, fleet: Fleet, request: TopologyRequest, key: str
) -> Finding | None:
    groups, path = subject.workload.gangs, (*_LEADER_WORKER_SET, "maxSurge")
    surge = min(math.ceil(_scaled(dig(subject.workload.object, *path), "0", groups)), groups)
    if not surge:
        return None
    level, now = subject.policies.levels.name(key), open_room(subject, fleet)
    if (most := _copies(IdleSnapshot(fleet), request, key)) < groups + surge:
        why = (
            f"needs room for {groups + surge} groups, and this fleet's {level} domains hold {most}"
        )
    elif subject.request.old_object and (free := _copies(now.snapshot, request, key)) < surge:
        why = f"has to wait: the {level} domains have room for {counted(free, 'more group')}"
        why += now.causes(request)
    else:
        return None
    message = f"With maxSurge at {surge}, a rolling update {why}."
    return warning("blocked-rollout", message, path, "Set maxSurge to 0, and maxUnavailable to 1.")


def _home(subject: Subject, key: str) -> Requirement | None:
    """The domain that the pods which an update replaces are in."""
    notes = annotations(subject.request.old_object or {})
    domain = notes.get(keys.DOMAIN) if notes.get(keys.TOPOLOGY_KEY) == key else None
    return Requirement(key, "In", (domain,)) if isinstance(domain, str) else None


def _scaled(value: object, default: str, total: int) -> float:
    """A count, or a percentage of `total`."""
    value = default if value is None else value
    percent = re.fullmatch(r"([0-9]{1,9})%", str(value))
    return int(percent[1]) * total / 100 if percent else count_of(value)


def _copies(snapshot: Snapshot, request: TopologyRequest, key: str) -> int:
    """At most how many such gangs the domains of one level hold, in all."""
    layout, pools = pools_for(snapshot.fleet, request)
    each = [snapshot.by_cell(shape, layout) // pods for shape, pods in request.pod_sets]
    by_cell = np.minimum.reduce(each)
    depths = ((pool, pool.depth_of(key)) for pool in pools)
    return sum(int(by_cell[pool.cells[depth]].sum()) for pool, depth in depths if depth is not None)
