"""All that holds accelerators or waits for them: gangs, and other pods by their controllers."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from webhook.capacity.fleet import Fleet
from webhook.capacity.records import RESIDENT
from webhook.scheduler.moves.movable import maker_of
from webhook.views.gangs import GangPods, Members, gang_on
from webhook.views.model import Gang
from webhook.views.standings import Standing, WorkloadName


class Work(NamedTuple):
    workload: WorkloadName
    place: Gang  # its pods, and where they are
    is_gang: bool
    user: str
    accelerators: int  # that it holds
    start: float  # infinite until it has started
    end: float  # by its time limit, or infinite
    time_limit: float  # 0 for none
    standing: Standing | None = None

    @property
    def title(self) -> str:
        """A gang of bare pods is known by its label, unless its Gang names one of them."""
        is_named = self.standing or not (self.is_gang and self.workload.kind == "Pod")
        return str(self.workload) if is_named else f"{self.place.namespace}/{self.place.name}"


def all_work(fleet: Fleet, gang_pods: GangPods, gangs: Iterable[Standing]) -> list[Work]:
    """Those that wait come first, and then the largest."""
    by_key = {gang.key: gang for gang in gangs}
    found = [
        _gang(fleet, key.namespace, key.label, members, by_key.get(key))
        for key, members in gang_pods.members.items()
    ]
    found += _others(fleet)
    return sorted(found, key=lambda w: (not w.place.waiting_pods, -w.accelerators, w.workload))


def _gang(
    fleet: Fleet, namespace: str, label: str, members: Members, standing: Standing | None
) -> Work:
    rows = fleet.pods.rows_of(members.uids).tolist()
    named = workload_of(fleet, min(rows)) if rows else WorkloadName(namespace, "Pod", label)
    start, end = _times(fleet, rows)
    # Its pods have the limit that they were made with, and its Gang has today's.
    limit = (standing.time_limit if standing else 0) or members.time_limit
    return Work(
        standing.workload if standing else named,
        gang_on(namespace, label, members.hosts, fleet.layout()),
        not members.is_single,
        members.user,
        _accelerators(fleet, rows),
        start,
        min(end, start + (limit or math.inf)),
        limit,
        standing,
    )


def _others(fleet: Fleet) -> Iterator[Work]:
    pods, by_workload = fleet.pods, defaultdict[WorkloadName, list[int]](list)
    for row in pods.rows.values():
        traits = pods.traits(row)
        if (
            traits.footprint.accelerators
            and traits.footprint.priority < RESIDENT
            and not traits.gang
        ):
            by_workload[workload_of(fleet, row)].append(row)
    for name, rows in by_workload.items():
        place = gang_on(name.namespace, name.name, list(map(pods.node, rows)), fleet.layout())
        user, (start, end) = pods.traits(rows[0]).submitter, _times(fleet, rows)
        limit = end - start if end < math.inf else 0
        yield Work(name, place, False, user, _accelerators(fleet, rows), start, end, limit)


def workload_of(fleet: Fleet, row: int) -> WorkloadName:
    traits = fleet.pods.traits(row)
    namespace = traits.namespace or "default"
    if (owner := traits.owner) is None:
        return WorkloadName(namespace, "Pod", fleet.pod_names[fleet.pods.uids[row]])
    _, kind, name = maker_of(traits) or ("", owner.kind, owner.name)
    return WorkloadName(namespace, kind, name, owner.api_version.rpartition("/")[0])


def _accelerators(fleet: Fleet, rows: list[int]) -> int:
    return sum(fleet.pods.traits(row).footprint.accelerators for row in rows)


def _times(fleet: Fleet, rows: list[int]) -> tuple[float, float]:
    """When the first of these pods started, and when the last must have ended."""
    lives = fleet.pods.lifetimes[rows]
    ends = (lives["start"] + lives["limit"]).tolist()
    return min(lives["start"].tolist(), default=math.inf), max(ends, default=math.inf)
