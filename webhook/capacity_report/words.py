"""Phrases that the terminal and the page share."""

from itertools import groupby

from webhook.capacity_report.model import CapacityReport, Gang, Node, Pool, Totals

NO_NODES = "There are no nodes."
NO_TOPOLOGY = "No topology labels, so no domain can be picked among these nodes."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def unit(report: CapacityReport) -> str:
    return "GPUs" if {pool.unit for pool in report.pools} == {"GPUs"} else "accelerators"


def type_name(instance_type: str) -> str:
    return instance_type or "unknown instance type"


def pool_summary(pool: Pool) -> str:
    totals = pool.tree.totals
    free = f"{totals.free_accelerators:,} of {totals.accelerators:,} {pool.unit} free"
    return ", ".join(filter(None, (counted(totals.nodes, "node"), free, out_of_service(totals))))


def out_of_service(totals: Totals) -> str:
    counts = {"cordoned": totals.cordoned_nodes, "not ready": totals.not_ready_nodes}
    return ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)


def by_type(nodes: list[Node]) -> list[tuple[str, list[Node]]]:
    """The commonest instance type first."""
    groups = groupby(nodes, key=lambda node: type_name(node.instance_type))
    return sorted(((name, list(same)) for name, same in groups), key=lambda group: -len(group[1]))


def level_table(pool: Pool) -> list[list[str]]:
    """A heading, and a row for each level."""
    heading = ["Level", "Domains", "Largest gang now", "When idle", f"Most free {pool.unit}"]
    return [
        [*heading, "Fragmentation"],
        *(
            [
                level.name,
                f"{level.domains:,}",
                counted(level.largest_gang, "node"),
                f"{level.largest_gang_when_idle:,}",
                f"{level.most_free_accelerators:,}",
                f"{level.fragmentation:.0%}",
            ]
            for level in pool.levels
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
