"""A report for the terminal."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from webhook.manifests.formats.text import printable
from webhook.views import words
from webhook.views.model import CapacityReport, Pool, totals_of
from webhook.views.tree import Tree

_MOST_TYPES = 8
_MOST_ROWS = 10


def render(report: CapacityReport, *, unfolded: bool = False) -> Group:
    blocks = [block for pool in report.pools for block in _pool(pool, unfolded)]
    if report.nodes_without_accelerators:
        blocks.append(_without_accelerators(report, unfolded))
    if report.gangs:
        blocks.append(_gangs(report))
    if report.queue:
        summary, rows = words.queue_summary(report.queue), words.queue_table(report.queue)
        blocks.append(_listing("Queue", summary, rows, unfolded))
    if any(gang.move for gang in report.queue):
        rows = words.moves_table(report.queue)
        blocks.append(_listing("Moves", words.MOVES_SUMMARY, rows, unfolded))
    if report.kept_room:
        summary, rows = words.kept_summary(report), words.kept_table(report)
        blocks.append(_listing("Kept room", summary, rows, unfolded))
    if notices := report.node_notices:
        summary, rows = words.notice_summary(notices), words.notice_table(notices)
        blocks.append(_listing(words.NOTICES, summary, rows, unfolded, of_text=True))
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
    yield _table(*words.level_table(pool))


def _table(headings: list[str], *rows: list[str], of_text: bool = False) -> Table:
    first, *others = headings
    columns = (
        Column(heading, overflow="fold")
        if of_text
        else Column(heading, justify="right", no_wrap=True, max_width=24)
        for heading in others
    )
    table = Table(
        Column(first, overflow="fold"), *columns, box=None, pad_edge=False, header_style="dim"
    )
    for cells in rows:
        table.add_row(*(Text(printable(cell)) for cell in cells))
    return table


def _listing(
    title: str, summary: str, table: list[list[str]], unfolded: bool, *, of_text: bool = False
) -> Group:
    shown = table if unfolded else table[: _MOST_ROWS + 1]
    rest = len(table) - len(shown)
    more = [Text(f"{rest:,} more, which --all shows", "dim")] if rest else []
    return Group(
        Text.assemble((title, "bold"), "  ", summary), _table(*shown, of_text=of_text), *more
    )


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
