"""A gang is kept off nodes that are unwell, that reject it, or that a window will take away."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from webhook.capacity.arrays import Counts, Ids
from webhook.capacity.health import UNWELL
from webhook.capacity.windows import DAY, Occurrence, Work, reach
from webhook.fit.avoiding import apart_from
from webhook.fit.request import PodSet
from webhook.fit.snapshot import Snapshot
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
        yield UNWELL, _caps_without(gang, slots)


def rejecting_nodes(
    gang: GangInfo, pod_sets: Sequence[PodSet], now: float
) -> Iterator[tuple[str, Counts]]:
    """A job whose level keeps it from the sound nodes that have room would spend all its retries on
    one that has rejected it. So it waits for that node's penalty to end, as for a full domain."""
    fleet, spec, owner = gang.cache.fleet, gang.spec, gang.owner
    has_retries = owner is not None and not owner.kind.endless
    if spec.level_is_default or spec.single or not (has_retries and gang.was_just_rejected(now)):
        return
    known = map(fleet.table.slots.get, fleet.failures.rejecting(now))
    caps = _caps_without(gang, np.array([slot for slot in known if slot is not None], np.intp))
    if all(fleet.room(shape).fits[caps > 0].sum() >= pods for shape, pods in pod_sets):
        yield "a kubelet's rejection of its pod", caps


def windows(gang: GangInfo, now: float, *, has_started: bool) -> Iterator[tuple[str, Counts]]:
    """The gang is looked at again when one of them closes to it, opens or ends."""
    if not (known := gang.cache.fleet.windows):
        return
    work = work_of(gang, has_started=has_started)
    if upcoming := known.upcoming(now):
        times = ((each.starts - reach(each.window, work), *each[2:]) for each in upcoming)
        moments = np.concatenate([array for arrays in times for array in arrays])
        gang.has_passed(moments.min(where=moments > now, initial=math.inf).item(), now)
    for each in known.closed_to(work, now):
        yield f"{each}{_why(each, work, now)}", _caps_without(gang, each.slots)


def closed_at(gang: GangInfo, moment: float) -> Ids:
    """The nodes on which it could not start then."""
    known = gang.cache.fleet.windows
    work = work_of(gang, has_started=bool(gang.placed)) if known and moment < math.inf else None
    closed = known.closed_to(work, moment) if work else []
    return np.concatenate([np.zeros(0, np.intp), *(each.slots for each in closed)])


def open_to_some(snapshot: Snapshot, now: float, *, are_gangs: bool) -> Snapshot:
    """Without the nodes that are closed to all, for which no waiting gang needs to be tried."""
    fleet = snapshot.fleet
    windows = (each for each in fleet.windows.upcoming(now) if not each.window.users)
    closed = [*(each.begun_by(now).slots for each in windows), *[fleet.health.slots] * are_gangs]
    return apart_from(snapshot, np.concatenate(closed)) if any(map(len, closed)) else snapshot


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
    if work.limit:
        return ", which begins before its time limit would end,"
    return ", which is too near for work with no time limit,"


def _caps_without(gang: GangInfo, slots: Ids) -> Counts:
    caps = np.full(gang.cache.fleet.table.capacity, NO_LIMIT)
    caps[slots] = 0
    return caps
