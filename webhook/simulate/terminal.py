"""A summary for the terminal."""

from collections.abc import Iterable

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from webhook.manifests.formats.text import printable
from webhook.simulate import comparison, words
from webhook.simulate.summary import Summary

_MOST_ROWS = 12
_THE_REST = "--format json has them all"


def render(summary: Summary) -> Group:
    parts = [*_outcome(summary), *map(Text, words.left_out(summary))]
    if summary.all.jobs:
        parts += ["", _table(words.tables(summary), "Waits")]
    parts += [*_by_share(summary), *_never_ran(summary)]
    return Group(*parts, "", Text("Assumed", "bold"), _listed(summary.assumptions))


def render_comparison(*sides: comparison.Side) -> Group:
    parts: list[RenderableType] = []
    for side in sides:
        parts += [Text(printable(side.title), "bold"), *_outcome(side.summary)]
        parts += [*_by_share(side.summary), *_never_ran(side.summary), ""]
    parts += [_table(comparison.tables(*sides), comparison.TITLE), "", Text(comparison.KEY, "dim")]
    assumed = [*words.left_out(sides[0].summary), *comparison.assumptions(*sides)]
    return Group(*parts, "", Text("Assumed", "bold"), _listed(assumed))


def _outcome(summary: Summary) -> list[RenderableType]:
    ran, rest = words.headline(summary)
    return [Text.assemble((ran, "bold"), rest), *map(Text, words.remarks(summary))]


def _by_share(summary: Summary) -> list[RenderableType]:
    return ["", _table(words.by_share(summary), words.BY_SHARE)] if summary.by_share else []


def _never_ran(summary: Summary) -> list[RenderableType]:
    if not (reasons := words.never_ran(summary.never_ran)):
        return []
    lines = [f"{jobs}: {reason}" for jobs, reason in reasons[:_MOST_ROWS]]
    if more := len(reasons[_MOST_ROWS:]):
        lines.append(f"{words.many(more, 'more reason')}; {_THE_REST}.")
    heading = Text(f"{words.many(len(summary.never_ran), 'job')} never ran", "bold yellow")
    return ["", heading, _listed(lines)]


def _table(tables: words.Tables, heading: str) -> Table:
    figures = (Column(each, justify="right", no_wrap=True) for each in tables.headings)
    names = Column(Text(heading, "bold"), max_width=28, overflow="fold")
    table = Table(names, *figures, box=None, pad_edge=False)
    for number, (title, rows) in enumerate(tables.rows.items()):
        if number:
            table.add_row()
            table.add_row(Text(title, "bold"))
        for row in rows[:_MOST_ROWS]:
            table.add_row(*(Text(printable(cell)) for cell in row))
        if more := len(rows[_MOST_ROWS:]):
            table.add_row(Text(f"{more:,} more, in JSON and HTML", "dim"))
    return table


def _listed(lines: Iterable[str]) -> Table:
    table = Table.grid(Column(), Column(overflow="fold"), padding=(0, 1))
    for line in lines:
        table.add_row("-", Text(printable(line)))
    return table
