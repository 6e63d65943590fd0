"""One pool's domains as a tree with bars, folded to about a screenful."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from rich.console import Console, ConsoleOptions
from rich.text import Text

from webhook.manifests.formats.text import printable
from webhook.views.model import Domain, Pool, Totals

_MOST_ROWS = 48
_SHORTEST_BAR, _LONGEST_BAR = 8, 28
_GAP = "  "
# Each has a shape of its own, so that a bar reads the same without colour.
_MARKS = (
    ("■", "green", "free nodes"),
    ("□", "green", "free on busy nodes"),
    ("·", "bright_black", "in use"),
    ("x", "red", "out of service"),
)


class _Row(NamedTuple):
    label: Text
    totals: Totals | None = None
    depth: int = 0


@dataclass(frozen=True, slots=True)
class Tree:
    pool: Pool
    unfolded: bool

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Text]:
        return _lines(self.pool, options.max_width, self.unfolded)


def _lines(pool: Pool, width: int, unfolded: bool) -> Iterator[Text]:
    shown = [level.domains for level in pool.levels] if unfolded else _shown_children(pool)
    rows = list(_rows(pool.tree, shown, 0, ""))
    names = [printable(level.name) for level in pool.levels[: len(shown)]]
    title = Text.assemble((" > ".join(names), "dim"))
    heading, *figures = _figures(pool, [row.totals for row in rows])
    spare = width - len(heading) - 2 * len(_GAP)
    longest = max(row.label.cell_len for row in rows if row.totals)
    label_width = max(_SHORTEST_BAR, min(longest, spare - _SHORTEST_BAR))
    bar_width = max(_SHORTEST_BAR, min(_LONGEST_BAR, spare - label_width))
    largest = [
        max(d.totals.accelerators for d in pool.tree.below(n + 1)) for n in range(len(shown))
    ]

    def line(label: Text, bar: Text, numbers: Text) -> Text:
        label.truncate(label_width, overflow="ellipsis", pad=True)
        bar.truncate(bar_width, pad=True)
        return Text(_GAP).join((label, bar, numbers))

    title.truncate(label_width + len(_GAP) + bar_width, overflow="ellipsis", pad=True)
    yield Text(_GAP).join((title, heading))
    for (label, totals, depth), numbers in zip(rows, figures, strict=True):
        yield line(label, _bar(totals, largest[depth], bar_width), numbers) if totals else label
    yield Text(_GAP).join(
        Text.assemble((m, style), (f" {what}", "dim")) for m, style, what in _MARKS
    )
    if len(shown) < len(pool.levels):
        bottom = pool.levels[-1]
        best = max(pool.tree.below(len(pool.levels)), key=lambda domain: domain.totals.free_nodes)
        note = f"--all shows {bottom.name} too. Its roomiest domain is {best.name}."
        yield Text(printable(note), "dim")


def _shown_children(pool: Pool) -> list[int]:
    """For each level that there are rows left for, how many domains to show under a parent."""
    shown: list[int] = []
    rows, parents = 0, 1
    for level in pool.levels:
        if rows + level.domains > _MOST_ROWS:
            each = (_MOST_ROWS - rows) // parents - 1  # and a row for the rest
            return [*shown, each] if each > 1 else shown
        shown.append(level.domains)
        rows, parents = rows + level.domains, level.domains
    return shown


def _rows(parent: Domain, shown: list[int], depth: int, stem: str) -> Iterator[_Row]:
    """The roomiest first. `stem` draws the branches that pass on the left."""
    domains = sorted(parent.domains, key=lambda d: (-d.totals.free_accelerators, -d.totals.nodes))
    opens = depth + 1 < len(shown)
    for domain in domains[: shown[depth]]:
        twig, onward = ("└─ ", "   ") if domain is domains[-1] else ("├─ ", "│  ")
        branch = (stem + twig if depth else "", "dim")
        label = Text.assemble(branch, (printable(domain.name), "bold" if opens else ""))
        yield _Row(label, domain.totals, depth)
        if opens:
            yield from _rows(domain, shown, depth + 1, stem + onward if depth else "")
    if rest := len(domains[shown[depth] :]):
        yield _Row(Text(f"{stem}{'└─ ' if depth else ''}{rest:,} more, which --all shows", "dim"))


def _figures(pool: Pool, rows: list[Totals | None]) -> list[Text]:
    """The columns of numbers: a line of headings, then one for each row."""
    whole = pool.tree.totals
    digits = max(len(f"{totals.nodes:,}") for totals in rows if totals)

    def cells(totals: Totals) -> list[Text]:
        return [
            Text(f"{totals.free_accelerators:,}"),
            Text.assemble(f"{totals.free_nodes:,}", (f" of {totals.nodes:>{digits},}", "dim")),
            Text(f"{totals.kept_accelerators:,}" if totals.kept_accelerators else "", "cyan"),
            Text(f"{totals.cordoned_nodes or ''}", "yellow"),
            Text(f"{totals.not_ready_nodes or ''}", "red"),
            Text(f"{totals.unwell_nodes or ''}", "red"),
            Text(f"{totals.nodes_in_windows or ''}", "yellow"),
        ]

    names = (
        f"Free {pool.unit}",
        "Free nodes",
        f"Kept {pool.unit}",
        "Cordoned",
        "Not ready",
        "Unwell",
        "In window",
    )
    table = [[Text(name, "dim") for name in names], *(cells(row or whole) for row in rows)]
    wanted = (
        True,
        True,
        whole.kept_accelerators,
        whole.cordoned_nodes,
        whole.not_ready_nodes,
        whole.unwell_nodes,
        whole.nodes_in_windows,
    )
    columns = [
        column for column, keep in zip(zip(*table, strict=True), wanted, strict=True) if keep
    ]
    for column in columns:
        widest = max(map(len, column))
        for cell in column:
            cell.align("right", widest)
    return [Text(_GAP).join(line) for line in zip(*columns, strict=True)]


def _bar(totals: Totals, largest: int, width: int) -> Text:
    """As long as the domain is large, beside the largest of its level."""
    free, lost = totals.free_accelerators, totals.out_of_service_accelerators
    whole = min(free, totals.free_nodes * totals.accelerators // totals.nodes)
    amounts = (whole, free - whole, totals.accelerators - free - lost, lost)
    cells = [amount and max(1, round(amount * width / largest)) for amount in amounts]
    cells[cells.index(max(cells))] -= max(0, sum(cells) - width)
    marks = ((mark * count, style) for count, (mark, style, _) in zip(cells, _MARKS, strict=True))
    return Text.assemble(*marks)
