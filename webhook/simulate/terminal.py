"""A summary for the terminal."""

from collections.abc import Iterable

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from webhook.manifests.formats.text import printable
from webhook.simulate import words
from webhook.simulate.summary import Summary

_MOST_ROWS = 12
_THE_REST = "--format json has them all"


def render(summary: Summary) -> Group:
    title = Text.assemble(
        (f"{summary.all.jobs:,} of {words.many(summary.jobs, 'job')} ran", "bold"),
        f" in {words.span(summary.seconds)}, and used {summary.use:.0%} of "
        f"{words.many(summary.gpus, 'GPU')} on {words.many(summary.nodes, 'node')}.",
    )
    parts: list[RenderableType] = [title, *map(Text, words.remarks(summary))]
    if summary.all.jobs:
        parts += ["", _waits(summary)]
    if reasons := words.never_ran(summary.never_ran):
        lines = [f"{jobs}: {reason}" for jobs, reason in reasons[:_MOST_ROWS]]
        if more := len(reasons[_MOST_ROWS:]):
            lines.append(f"{words.many(more, 'more reason')}; {_THE_REST}.")
        heading = Text(f"{words.many(len(summary.never_ran), 'job')} never ran", "bold yellow")
        parts += ["", heading, _listed(lines)]
    return Group(*parts, "", Text("Assumed", "bold"), _listed(summary.assumptions))


def _waits(summary: Summary) -> Table:
    figures = (Column(heading, justify="right", no_wrap=True) for heading in words.HEADINGS)
    names = Column(Text("Waits", "bold"), max_width=28, overflow="fold")
    table = Table(names, *figures, box=None, pad_edge=False)
    for number, (title, rows) in enumerate(words.tables(summary).items()):
        if number:
            table.add_row()
            table.add_row(Text(title, "bold"))
        for row in rows[:_MOST_ROWS]:
            table.add_row(*(Text(printable(cell)) for cell in words.cells(row)))
        if more := len(rows[_MOST_ROWS:]):
            table.add_row(Text(f"{more:,} more, in JSON and HTML", "dim"))
    return table


def _listed(lines: Iterable[str]) -> Table:
    table = Table.grid(Column(), Column(overflow="fold"), padding=(0, 1))
    for line in lines:
        table.add_row("-", Text(printable(line)))
    return table
