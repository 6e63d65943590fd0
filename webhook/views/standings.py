"""Where each gang stands. This is the one reading of a Gang object behind every view."""

import math
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

import msgspec

from webhook import keys
from webhook.documents import Document
from webhook.errors import InputError
from webhook.policy.durations import parse_duration
from webhook.scheduler import status
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.gang.record import key_of
from webhook.workloads.accelerators import Worths, requested_accelerators
from webhook.workloads.objects import dig, name_of
from webhook.workloads.workload import LONGEST_LIMIT_SECONDS


class WorkloadName(NamedTuple):
    namespace: str
    kind: str
    name: str
    group: str = ""  # of its API

    def __str__(self) -> str:
        return f"{self.namespace}/{self.kind}/{self.name}"


class Room(NamedTuple):
    """What is kept for a gang for one reason."""

    reason: str
    pods: int
    nodes: dict[str, int]  # by name, with the accelerators that the gang is to have there
    until: datetime | None


class Standing(NamedTuple):
    key: GangKey
    workload: WorkloadName
    phase: str
    message: str
    position: int | None
    priority: int
    waiting_pods: int
    waiting_since: datetime | None
    expected_start: datetime | None
    domain: str
    topology_key: str
    rooms: list[Room]
    time_limit: float  # in seconds; 0 if it names none

    def waited_seconds(self, now: float) -> int:
        return max(int(now - self.waiting_since.timestamp()), 0) if self.waiting_since else 0


def workload_name(namespace: str, workload: status.WorkloadReference) -> WorkloadName:
    group = workload.api_version.rpartition("/")[0]
    return WorkloadName(namespace, workload.kind, workload.name, group)


def standing_of(gang: status.Gang, worths: Worths = ()) -> Standing:
    state = gang.status
    reasons = dict.fromkeys(room.reason for room in state.reservations)
    return Standing(
        key=key_of(gang),
        workload=workload_name(gang.namespace, gang.spec.workload),
        phase=state.phase.value,
        message=state.message,
        position=state.position,
        priority=state.priority,
        waiting_pods=state.waiting_pods,
        waiting_since=state.waiting_since,
        expected_start=state.expected_start,
        domain=state.domain,
        topology_key=state.topology_key,
        rooms=[_room(reason, state.reservations, worths) for reason in reasons],
        time_limit=_seconds(state.time_limit),
    )


def standings(gangs: Iterable[status.Gang], worths: Worths = ()) -> list[Standing]:
    """In the order of the queue."""
    return sorted((standing_of(gang, worths) for gang in gangs), key=_turn)


def read_gang(document: Document, source: str) -> status.Gang | None:
    """None for any other object of a snapshot. Raises InputError."""
    obj = document.value
    if dig(obj, "kind") != "Gang" or not str(obj.get("apiVersion")).startswith(keys.PREFIX):
        return None
    namespace = dig(obj, "metadata", "namespace") or "default"
    try:
        return msgspec.convert(obj | {"namespace": namespace}, status.Gang)
    except msgspec.ValidationError as error:
        message = f"Gang {name_of(obj)!r}: {error}"
        raise InputError(message, source=source, line=document.line) from None


def _seconds(limit: str) -> float:
    try:
        return min(parse_duration(limit), LONGEST_LIMIT_SECONDS)
    except ValueError:
        return 0


def _turn(gang: Standing) -> tuple[float, int, float, GangKey]:
    since = gang.waiting_since.timestamp() if gang.waiting_since else math.inf
    return gang.position or math.inf, -gang.priority, since, gang.key


def _room(
    reason: status.Reason, reservations: Iterable[status.ReservedRoom], worths: Worths
) -> Room:
    own, nodes = [each for each in reservations if each.reason is reason], Counter[str]()
    for room in own:
        each = requested_accelerators(tuple(room.requests.items()), worths)
        for host in room.hosts:
            nodes[host] += each + room.claimed_accelerators
    until = min((room.until for room in own if room.until), default=None)
    return Room(reason.value, sum(len(r.hosts) for r in own), dict(sorted(nodes.items())), until)
