"""The queue and the room that is kept, set on the fleet."""

from collections.abc import Iterable, Iterator, Mapping

from webhook.capacity.layout import Layout
from webhook.scheduler.cache.pods import GangKey
from webhook.scheduler.moves.advice import Advice
from webhook.views.gangs import locate
from webhook.views.model import KeptRoom, QueuedGang
from webhook.views.standings import Standing


def queue_and_kept_room(
    gangs: Iterable[Standing], layout: Layout, moves: Mapping[GangKey, Advice]
) -> tuple[list[QueuedGang], list[KeptRoom]]:
    queue: list[QueuedGang] = []
    kept: list[KeptRoom] = []
    for gang in gangs:
        first = len(kept)
        kept += _kept_room(gang, layout)
        if gang.waiting_pods:
            entry = QueuedGang(
                namespace=gang.workload.namespace,
                kind=gang.workload.kind,
                name=gang.workload.name,
                position=gang.position,
                pods=gang.waiting_pods,
                priority=gang.priority,
                waiting_since=gang.waiting_since,
                expected_start=gang.expected_start,
                message=gang.message,
                kept_room=list(range(first, len(kept))),
                move=moves.get(gang.key),
            )
            queue.append(entry)
    return queue, kept


def _kept_room(gang: Standing, layout: Layout) -> Iterator[KeptRoom]:
    namespace, kind, name, _ = gang.workload
    for room in gang.rooms:
        if nodes := {host: count for host, count in room.nodes.items() if layout.locate(host)}:
            level, domain, _ = locate(nodes, layout)
            yield KeptRoom(namespace, kind, name, room.reason, level, domain, nodes)
