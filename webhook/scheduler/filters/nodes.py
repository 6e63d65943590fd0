"""A gang is kept off the nodes that are unwell, or that a window takes away before it would end."""

import math
from collections.abc import Iterator

import numpy as np

from webhook.capacity.arrays import Counts, Ids
from webhook.capacity.windows import DAY, Occurrence, Work, reach
from webhook.scheduler.gang.info import GangInfo
from webhook.workloads.objects import labels
from webhook.workloads.shape import NO_LIMIT


def work_of(gang: GangInfo, *, has_started: bool = False) -> Work:
    namespace, pod = gang.key.namespace, next(iter(gang.examples.values()), None)
    return Work(
        namespace,
        labels(gang.cache.namespaces.get(namespace, {})),
        pod.labels if pod else {},
        gang.spec.time_limit,
        max(gang.wanted, 1),
        has_started,
    )


def unwell_nodes(gang: GangInfo) -> Iterator[tuple[str, Counts]]:
    """A single pod only takes them last: no other rank depends on it."""
    if len(slots := gang.cache.fleet.health.slots) and not gang.spec.single:
        yield "a health agent's report", _apart_from(gang, slots)


def windows(gang: GangInfo, now: float, *, has_started: bool) -> Iterator[tuple[str, Counts]]:
    """The gang is looked at again when one of them closes to it, or ends."""
    if not (known := gang.cache.fleet.windows):
        return
    work = work_of(gang, has_started=has_started)
    for each in known.upcoming(now):
        moments = np.concatenate([each.starts - reach(each.window, work), each.ends])
        gang.has_passed(moments.min(where=moments > now, initial=math.inf).item(), now)
    for each in known.closed_to(work, now):
        yield f"{each}{_why(each, work, now)}", _apart_from(gang, each.slots)


def would_enter_a_window(gang: GangInfo, now: float) -> bool:
    """Whether kube-scheduler, left to itself, has room for a pod of it on a node that is closed."""
    fleet = gang.cache.fleet
    for _, caps in windows(gang, now, has_started=bool(gang.placed)):
        if any(fleet.room(gang.shape(rank)).fits[caps == 0].any() for rank in gang.waiting):
            return True
    return False


def _why(closed: Occurrence, work: Work, now: float) -> str:
    schedule = closed.window.schedule
    if schedule and 0 < schedule.every_days * DAY - schedule.seconds <= work.limit:
        return ", which repeats too often for its time limit ever to fit,"
    if closed.starts.max() <= now:
        return ""
    return ", within its time limit," if work.limit else ", whose lead time has begun,"


def _apart_from(gang: GangInfo, slots: Ids) -> Counts:
    caps = np.full(gang.cache.fleet.table.capacity, NO_LIMIT)
    caps[slots] = 0
    return caps
