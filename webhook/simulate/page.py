"""A simulation as one page that needs no network and runs no script."""

import math
from collections.abc import Callable, Sequence
from importlib.resources import files
from xml.etree.ElementTree import Element

import numpy as np

from webhook.simulate import comparison, words
from webhook.simulate.runs import Run
from webhook.simulate.summary import Summary
from webhook.simulate.timeline import Series, timeline
from webhook.views.elements import add, add_header, add_heading, document

_STEPS = 240
_UNITS = (("days", 86_400), ("hours", 3600), ("minutes", 60), ("seconds", 1))
_KEY = {"gangs": "Gangs", "singles": "Single pods"}


def render(summary: Summary, runs: Sequence[Run], sides: Sequence[comparison.Side] = ()) -> str:
    """A comparison comes first, and the rest of the page is about its first side."""
    body = Element("body")
    figures = (
        ("Jobs that ran", f"{summary.all.jobs:,}", f" of {summary.jobs:,}"),
        ("Use", f"{summary.use:.0%}", f" of {words.many(summary.gpus, 'GPU')}"),
        ("Gangs' mean wait", words.span(summary.gangs.mean_seconds), ""),
        ("Mean wait, by GPUs", words.span(summary.all.weighted_seconds), ""),
    )
    add_header(body, "Simulation", figures, _KEY)
    main = add(body, "main")
    if sides:
        _compare(main, *sides)
    if remarks := [*words.remarks(summary), *words.left_out(summary)]:
        add(main, "p", "remarks", " ".join(remarks))
    if runs:
        _charts(add(main, "section"), summary, runs)
    if summary.never_ran:
        lines = [f"{jobs}: {reason}" for jobs, reason in words.never_ran(summary.never_ran)]
        _list(add(main, "section"), f"{words.many(len(summary.never_ran), 'job')} never ran", lines)
    _tables(main, words.tables(summary))
    _tables(main, words.by_share(summary))
    _list(add(main, "section"), "Assumed", summary.assumptions)
    style = files("webhook.simulate").joinpath("page.css").read_text("utf-8")
    return document("closeranks simulate", body, style)


def _compare(main: Element, *sides: comparison.Side) -> None:
    outcomes = [
        " ".join(
            [f"{side.title}.", "".join(words.headline(side.summary)), *words.remarks(side.summary)]
        )
        for side in sides
    ]
    _list(add(main, "section"), "A beside B", [*outcomes, comparison.KEY])
    _tables(main, comparison.tables(*sides))
    add(main, "h2", text=sides[0].title)


def _charts(section: Element, summary: Summary, runs: Sequence[Run]) -> None:
    line = timeline(runs, _STEPS)

    def chart(title: str, note: str, series: dict[str, Series], top: float = 0) -> None:
        add_heading(section, title, note)
        _chart(add(section, "figure", role="img", aria_label=title), series, line.seconds, top)

    in_use = {"singles": line.gang_gpus + line.single_gpus, "gangs": line.gang_gpus}
    chart("GPUs in use", f"of {summary.gpus:,}, stacked", in_use, summary.gpus)
    gangs, singles = line.waiting_gang_gpus, line.waiting_single_gpus
    chart("GPUs waited for", "stacked", {"singles": gangs + singles, "gangs": gangs})
    unit, size = _unit(max(line.gang_waits.max(), line.single_waits.max()))
    waits = {"gangs": line.gang_waits / size, "singles over": line.single_waits / size}
    chart("Mean wait", f"in {unit}, by when a job was submitted", waits)


def _chart(figure: Element, series: dict[str, Series], seconds: float, top: float) -> None:
    """The drawing stretches with the page. Labels are HTML, so that they don't."""
    top = top or max(1, *(float(values.max()) * 1.05 for values in series.values()))
    _ticks(figure, "y", "bottom", top, 4, "{:,g}".format)
    unit, size = _unit(seconds)
    _ticks(figure, "x", "left", seconds / size, 8, lambda at: f"{at:,g}" if at else f"0 {unit}")
    drawing = add(figure, "svg", viewBox=f"0 0 {_STEPS} 1000", preserveAspectRatio="none")
    for classes, values in series.items():
        heights = np.rint(1000 * (1 - values / top)).astype(int)
        outline = "".join(f"V{height}h1" for height in heights)
        add(drawing, "path", classes, d=f"M0 1000{outline}V1000z")


def _ticks(
    figure: Element, axis: str, side: str, end: float, most: int, label: Callable[[float], str]
) -> None:
    power = 10 ** math.floor(math.log10(end / most))
    step = next(power * each for each in (1, 2, 5, 10) if end / (power * each) <= most)
    for number in range(int(end / step) + 1):
        at = number * step
        add(figure, "span", axis, label(at), style=f"{side}:{at / end:.2%}")


def _unit(seconds: float) -> tuple[str, int]:
    return next((unit for unit in _UNITS if seconds >= 3 * unit[1]), _UNITS[-1])


def _tables(main: Element, tables: words.Tables) -> None:
    for title, rows in tables.rows.items():
        section = add(main, "section")
        add(section, "h2", text=title)
        table = add(section, "table")
        for number, cells in enumerate([["", *tables.headings], *rows]):
            row = add(table, "tr")
            for cell in cells:
                add(row, "td" if number else "th", text=cell)


def _list(section: Element, title: str, lines: Sequence[str]) -> None:
    add(section, "h2", text=title)
    items = add(section, "ul", "notes")
    for line in lines:
        add(items, "li", text=line)
