"""Phrases that the terminal and the page share."""

from datetime import UTC, datetime
from itertools import groupby

from msgspec.structs import astuple

from webhook import keys
from webhook.views.model import (
    CapacityReport,
    Gang,
    KeptRoom,
    Node,
    NodeNotices,
    Notice,
    Pool,
    QueuedGang,
    Totals,
)
from webhook.wording import some_of

NOTICES = "Health and windows"
IGNORED = (
    "Marks on most nodes of an instance type are ignored, and gangs still go there. "
    "Check the health agent, and cordon the nodes if it is right."
)
NO_NODES = "There are no nodes."
NO_TOPOLOGY = "No topology labels, so no domain can be picked among these nodes."
_REASONS = {"Queued": "its turn", "Replacement": "lost pods", "Released": "pods on their way"}


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def unit(report: CapacityReport) -> str:
    return "GPUs" if {pool.unit for pool in report.pools} == {"GPUs"} else "accelerators"


def type_name(instance_type: str) -> str:
    return instance_type or "unknown instance type"


def pool_summary(pool: Pool) -> str:
    totals = pool.tree.totals
    free = f"{totals.free_accelerators:,} of {totals.accelerators:,} {pool.unit} free"
    free += f" ({totals.kept_accelerators:,} of them kept)" if totals.kept_accelerators else ""
    return ", ".join(filter(None, (counted(totals.nodes, "node"), free, out_of_service(totals))))


def out_of_service(totals: Totals) -> str:
    counts = {"cordoned": totals.cordoned_nodes, "not ready": totals.not_ready_nodes}
    counts |= {"unwell": totals.unwell_nodes, "in a window": totals.nodes_in_windows}
    return ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)


def by_type(nodes: list[Node]) -> list[tuple[str, list[Node]]]:
    """The commonest instance type first."""
    groups = groupby(nodes, key=lambda node: type_name(node.instance_type))
    return sorted(((name, list(same)) for name, same in groups), key=lambda group: -len(group[1]))


def level_table(pool: Pool) -> list[list[str]]:
    """A heading, and a row for each level."""
    has_kept = bool(pool.tree.totals.kept_accelerators)
    gangs = ["Largest gang now", *["With kept room"] * has_kept, "When idle"]
    return [
        ["Level", "Domains", *gangs, f"Most free {pool.unit}", "Fragmentation"],
        *(
            [
                level.name,
                f"{level.domains:,}",
                counted(max(each.open_nodes for each in pool.tree.below(depth)), "node"),
                *[f"{level.largest_gang:,}"] * has_kept,
                f"{level.largest_gang_when_idle:,}",
                f"{level.most_free_accelerators:,}",
                f"{level.fragmentation:.0%}",
            ]
            for depth, level in enumerate(pool.levels, 1)
        ),
    ]


def whereabouts(gang: Gang) -> str:
    pods = counted(gang.pods, "pod")
    if not gang.nodes:
        return f"{pods}, waiting"
    if gang.waiting_pods:
        pods += f" ({gang.waiting_pods:,} waiting)"
    if gang.bottom_domains > 1:
        inside = f" of one {gang.level}" if gang.level else ""
        return f"{pods} across {gang.bottom_domains:,} domains{inside}"
    return (
        f"{pods} in {gang.domain}"
        if gang.domain
        else f"{pods} on {counted(len(gang.nodes), 'node')}"
    )


def workload(gang: QueuedGang | KeptRoom) -> str:
    return f"{gang.namespace}/{gang.kind}/{gang.name}"


def queue_table(queue: list[QueuedGang]) -> list[list[str]]:
    """A heading, and a row for each gang."""
    return [
        ["Workload", "Position", "Pods", "Priority", "Waiting since", "Starts by"],
        *(
            [
                workload(gang),
                str(gang.position or "-"),
                f"{gang.pods:,}",
                str(gang.priority),
                _time(gang.waiting_since),
                _time(gang.expected_start),
            ]
            for gang in queue
        ),
    ]


def queue_summary(queue: list[QueuedGang]) -> str:
    pods = counted(sum(gang.pods for gang in queue), "pod")
    return f"{counted(len(queue), 'gang')} with {pods}; times are in UTC"


MOVES_SUMMARY = f'each gang could start now, if the work in its way had {keys.MOVABLE}: "true"'


def moves_table(queue: list[QueuedGang]) -> list[list[str]]:
    """A heading, and a row for each gang and each workload in its way."""
    rows = (
        [each.title, f"{each.pods:,}", workload(gang), gang.move.domain]
        for gang in queue
        if gang.move
        for each in gang.move.workloads
    )
    return [["To move", "Pods", "For", "In"], *rows]


def kept_table(report: CapacityReport) -> list[list[str]]:
    """A heading, and a row for each gang and reason."""
    return [
        ["Workload", "Kept for", "Domain", "Nodes", f"Free {unit(report)} so far"],
        *(
            [
                workload(room),
                _REASONS.get(room.reason, room.reason),
                room.domain or "-",
                f"{len(room.nodes):,}",
                f"{room.free_accelerators:,} of {sum(room.nodes.values()):,}",
            ]
            for room in report.kept_room
        ),
    ]


def kept_summary(report: CapacityReport) -> str:
    nodes = counted(len({node for room in report.kept_room for node in room.nodes}), "node")
    return f"{nodes}, with {report.totals.kept_accelerators:,} free {unit(report)}"


def notice_table(nodes: list[NodeNotices]) -> list[list[str]]:
    """A heading, and a row for each node and cause."""

    def running(node: NodeNotices) -> str:
        return some_of([f"{each.namespace}/{each.kind}/{each.name}" for each in node.running])

    return [
        ["Node", "State", "Cause", "Since", "Until", "Running"],
        *(
            [node.name, state, cause, _time(since), _time(until), running(node) or "-"]
            for node in nodes
            for state, cause, since, until in map(astuple, node.notices)
        ),
    ]


def notice(told: Notice) -> str:
    since = f", from {_time(told.since)}" if told.since else ""
    until = f" until {_time(told.until)} UTC" if told.until else " UTC" * bool(since)
    return f"{told.state.replace('-', ' ')}: {told.cause}{since}{until}"


def notice_summary(nodes: list[NodeNotices]) -> str:
    return f"{counted(len(nodes), 'node')}; times are in UTC"


def _time(moment: datetime | None) -> str:
    """Not an age, since a snapshot or a page may be read days later."""
    return f"{moment.astimezone(UTC):%b %d %H:%M}" if moment else "-"
