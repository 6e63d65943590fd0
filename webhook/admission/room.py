"""The room that a new gang may take now, as the scheduler's filters of nodes will see it."""

from collections.abc import Sequence
from typing import NamedTuple

from webhook.admission.gangs import working_roles
from webhook.admission.subject import Subject
from webhook.admission.time_limit import time_limit
from webhook.capacity.arrays import Ids
from webhook.capacity.fleet import Fleet
from webhook.capacity.health import UNWELL
from webhook.capacity.windows import Work
from webhook.fit.avoiding import apart_from
from webhook.fit.diagnosis import shortfall
from webhook.fit.request import TopologyRequest
from webhook.fit.snapshot import Snapshot
from webhook.workloads.objects import labels


class OpenRoom(NamedTuple):
    snapshot: Snapshot
    closed: Sequence[tuple[str, Ids]]  # each cause, with its nodes

    def shortfall(self, request: TopologyRequest) -> str:
        return shortfall(self.snapshot, request) + self.causes(request)

    def causes(self, request: TopologyRequest) -> str:
        """To follow a clause that says what it lacks."""
        could = self.snapshot.fleet.ceiling(request.pod_sets[0].shape).could
        closed = (why for why, slots in self.closed if could[slots].any())
        return "".join(f"; {why} rules out some nodes" for why in closed)


def open_room(subject: Subject, fleet: Fleet) -> OpenRoom:
    room = Snapshot(fleet)
    closed = [(UNWELL, fleet.health.slots)] if len(fleet.health.slots) else []
    if fleet.windows:
        windows = fleet.windows.closed_to(work_of(subject), subject.context.clock())
        closed += [(str(each), each.slots) for each in windows]
    for _, slots in closed:
        room = apart_from(room, slots)
    return OpenRoom(room, closed)


def work_of(subject: Subject) -> Work:
    workload, policy = subject.workload, subject.policy
    roles = subject.gang or working_roles(workload) or workload.roles
    return Work(
        subject.namespace,
        labels(subject.namespace_object),
        roles[0].labels,
        time_limit(workload, roles, policy) if policy else 0,
        sum(role.count for role in roles),
    )
