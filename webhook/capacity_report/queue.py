"""The queue and the room that is kept, as the Gang objects show them."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

import msgspec

from webhook import keys
from webhook.capacity.layout import Layout
from webhook.capacity_report.gangs import locate
from webhook.capacity_report.model import KeptRoom, QueuedGang
from webhook.documents import Document
from webhook.errors import InputError
from webhook.scheduler import status
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.gang.record import key_of
from webhook.scheduler.moves.advice import Advice
from webhook.workloads.accelerators import Worths, requested_accelerators
from webhook.workloads.objects import dig, name_of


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


def queue_and_kept_room(
    gangs: Iterable[status.Gang], layout: Layout, worths: Worths, moves: Mapping[GangKey, Advice]
) -> tuple[list[QueuedGang], list[KeptRoom]]:
    """Both in the order of the queue."""
    queue: list[QueuedGang] = []
    kept: list[KeptRoom] = []
    for gang in sorted(gangs, key=_turn):
        first, workload, state = len(kept), gang.spec.workload, gang.status
        kept += _kept_room(gang, layout, worths)
        if state.waiting_pods:
            entry = QueuedGang(
                namespace=gang.namespace,
                kind=workload.kind,
                name=workload.name,
                position=state.position,
                pods=state.waiting_pods,
                priority=state.priority,
                waiting_since=state.waiting_since,
                expected_start=state.expected_start,
                message=state.message,
                kept_room=list(range(first, len(kept))),
                move=moves.get(key_of(gang)),
            )
            queue.append(entry)
    return queue, kept


def _turn(gang: status.Gang) -> tuple[float, int, float, str, str]:
    state = gang.status
    since = state.waiting_since.timestamp() if state.waiting_since else math.inf
    return state.position or math.inf, -state.priority, since, gang.namespace, gang.spec.label


def _kept_room(gang: status.Gang, layout: Layout, worths: Worths) -> Iterator[KeptRoom]:
    by_reason: dict[status.Reason, Counter[str]] = {}
    for room in gang.status.reservations:
        each = requested_accelerators(tuple(room.requests.items()), worths)
        each += room.claimed_accelerators
        for host in filter(layout.locate, room.hosts):
            by_reason.setdefault(room.reason, Counter())[host] += each
    workload = gang.spec.workload
    for reason, by_host in by_reason.items():
        level, domain, _ = locate(by_host, layout)
        nodes = dict(sorted(by_host.items()))
        yield KeptRoom(gang.namespace, workload.kind, workload.name, reason, level, domain, nodes)
