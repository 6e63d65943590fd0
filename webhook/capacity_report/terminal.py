"""A report for the terminal."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from webhook.capacity_report import words
from webhook.capacity_report.model import CapacityReport, Pool, totals_of
from webhook.capacity_report.tree import Tree
from webhook.manifests.formats.text import printable

_MOST_TYPES = 8


def render(report: CapacityReport, *, unfolded: bool = False) -> Group:
    blocks = [block for pool in report.pools for block in _pool(pool, unfolded)]
    if report.nodes_without_accelerators:
        blocks.append(_without_accelerators(report, unfolded))
    if report.gangs:
        blocks.append(_gangs(report))
    spaced = [part for block in blocks or [Text(words.NO_NODES)] for part in ("", block)]
    return Group(*spaced[1:])


def _pool(pool: Pool, unfolded: bool) -> Iterator[RenderableType]:
    name = printable(words.type_name(pool.instance_type))
    title = Text.assemble((name, "bold"), "  ", words.pool_summary(pool))
    if not pool.levels:
        yield Group(title, Text(words.NO_TOPOLOGY, "yellow"))
        return
    yield title
    yield Tree(pool, unfolded)
    (first, *others), *rows = words.level_table(pool)
    columns = (Column(first), *(Column(heading, justify="right") for heading in others))
    levels = Table(*columns, box=None, pad_edge=False, header_style="dim")
    for cells in rows:
        levels.add_row(*(Text(printable(cell)) for cell in cells))
    yield levels


def _without_accelerators(report: CapacityReport, unfolded: bool) -> Text:
    nodes = report.nodes_without_accelerators
    types = [f"{len(same):,} x {printable(name)}" for name, same in words.by_type(nodes)]
    if not unfolded and len(types) > _MOST_TYPES:
        types[_MOST_TYPES:] = [words.counted(len(types) - _MOST_TYPES, "other type")]
    lost = words.out_of_service(totals_of(nodes))
    return Text.assemble(("No accelerators", "bold"), "  ", ", ".join(types), lost and f"; {lost}")


def _gangs(report: CapacityReport) -> Text:
    counts = {
        "together": sum(g.bottom_domains == 1 and bool(g.domain) for g in report.gangs),
        "split across domains": sum(gang.bottom_domains > 1 for gang in report.gangs),
        "waiting": sum(not gang.nodes for gang in report.gangs),
    }
    counts["on nodes without topology"] = len(report.gangs) - sum(counts.values())
    told = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    return Text.assemble((words.counted(len(report.gangs), "gang"), "bold"), "  ", told)
