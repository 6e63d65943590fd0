"""A simulation as one page that needs no network."""

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from webhook.simulate import comparison, words
from webhook.simulate.runs import Run
from webhook.simulate.summary import Summary
from webhook.simulate.timeline import Timeline, edges_of, node_spans, timeline
from webhook.views.pages.charts import Axis, Line, add_chart
from webhook.views.pages.elements import (
    add,
    add_header,
    add_notes,
    add_section,
    add_table,
    document,
    stamp,
)
from webhook.views.series import Series

_STEPS = 240
_COLOURS = "blue", "orange"  # of A and B
_UNITS = (("days", 86_400), ("hours", 3600), ("minutes", 60), ("seconds", 1))
_DATES = range(10**9, 10**10)  # other times count from the history's own start
# A page has room for what a terminal's headings leave out.
_WAITS = {
    "Mean": "Mean wait",
    "By GPUs": "Mean wait, by GPUs",
    "Median": "Median wait",
    "95th": "95th percentile wait",
    "Longest": "Longest wait",
    "Delay": "Mean delay",
}
_RATIOS = {"A / B": "Delay A / B", "By GPUs": "Delay A / B, by GPUs"}
_MEASURES = (
    "GPU time used is the run time of the jobs that finished, times the GPUs that they asked for. "
    "A node is held while any job is on it, and no gang of whole nodes can start there."
)


class Result(NamedTuple):
    """Of one set of policies."""

    policies: str
    summary: Summary
    runs: Sequence[Run]
    warnings: Sequence[str]


def render(files: str, results: Sequence[Result]) -> str:
    """Two results are called A and B."""
    body, letters = Element("body", {"class": "narrow"}), ["A: ", "B: "] if results[1:] else [""]
    sides = [
        comparison.Side(f"{x}{r.policies}", r.summary)
        for x, r in zip(letters, results, strict=True)
    ]
    source = [files, *[sides[0].title] * (not results[1:]), f"simulated {stamp(time.time())}"]
    figures = [_figures(each) for each in results]
    alone = () if results[1:] else ((name, *told) for name, told in figures[0].items())
    add_header(body, "Simulation", " · ".join(source), alone)
    main = add(body, "main")
    add_notes(main, (warning for each in results for warning in each.warnings))
    if results[1:]:
        _beside(add(main, "section"), sides, figures)
    said = [
        " ".join([letter + "".join(words.headline(each.summary)), *words.remarks(each.summary)])
        for letter, each in zip(letters, results, strict=True)
    ]
    _list(main, "Outcome", [*said, *words.left_out(results[0].summary), _MEASURES])
    if any(each.runs for each in results):
        _charts(add(main, "section"), results)
    if results[1:]:
        _tables(main, comparison.tables(*sides), "A beside B: ", _RATIOS)
        add(main, "p", "source", comparison.KEY)
    for letter, (policies, summary, _, _) in zip(letters, results, strict=True):
        if summary.never_ran:
            lines = [f"{jobs}: {reason}" for jobs, reason in words.never_ran(summary.never_ran)]
            _list(main, f"{letter}{words.many(len(summary.never_ran), 'job')} never ran", lines)
        own = add(main, "details") if letter else main
        if letter:
            add(own, "summary", text=f"More figures of {letter}{policies}")
        _tables(own, words.tables(summary), letter, _WAITS)
        _tables(own, words.by_share(summary), letter, {})
    assumed = comparison.assumptions(*sides) if results[1:] else results[0].summary.assumptions
    _list(main, "Assumed", assumed)
    return document("Simulation", body, charts=True)


def _figures(result: Result) -> dict[str, tuple[str, str]]:
    """Each with the small type that follows it."""
    summary, held = result.summary, sum(end - start for start, end, _ in node_spans(result.runs))
    return {
        "Jobs that ran": (f"{summary.all.jobs:,}", f" of {summary.jobs:,}"),
        "GPU time used": (f"{summary.use:.0%}", ""),
        "Node time held": (f"{held / (summary.nodes * summary.seconds or 1):.0%}", ""),
        "Gangs' mean wait": (words.span(summary.gangs.mean_seconds), ""),
        "Mean wait, by GPUs": (words.span(summary.all.weighted_seconds), ""),
    }


def _beside(
    section: Element,
    sides: Sequence[comparison.Side],
    figures: Sequence[Mapping[str, tuple[str, str]]],
) -> None:
    """It is also the key to the charts' colours."""
    rows = ([s.title, *map("".join, own.values())] for s, own in zip(sides, figures, strict=True))
    bodies = add_table(section, "Both", ["Policies", *figures[0]], rows)
    for body, colour in zip(bodies, _COLOURS, strict=True):
        body[0][0].attrib |= {"class": "side", "style": f"--side:var(--{colour})"}


def _charts(section: Element, results: Sequence[Result]) -> None:
    """Every chart has the same time axis, and each holds both results."""
    edges = edges_of([run for each in results for run in each.runs], _STEPS)
    lines, summary = [timeline(each.runs, edges) for each in results], results[0].summary
    axis = Axis(edges[:-1])
    if int(edges[0]) not in _DATES:
        unit, size = _unit(edges[-1] - edges[0])
        axis = Axis((edges[:-1] - edges[0]) / size, unit)

    def chart(
        title: str, note: str, each: Sequence[Series], *more: Line, as_points: bool = False
    ) -> None:
        own = [Line("All jobs", each[0], _COLOURS[0], is_filled=True, is_wide=as_points)]
        if each[1:]:
            own = [Line("A", each[0], _COLOURS[0], is_wide=True), Line("B", each[1], _COLOURS[1])]
        add(add(section, "h2", text=title), "span", text=note)
        add_chart(section, title, axis, [*own, *more], as_points=as_points)

    def whole(count: int) -> Line:
        return Line("The fleet", np.full(_STEPS, float(count)), "faint", is_dashed=True)

    def of_gangs(part: Series) -> list[Line]:
        return [] if results[1:] else [Line("Gangs", part, "orange")]

    in_use, waiting = [each.gpus for each in lines], [each.waiting_gpus for each in lines]
    chart("GPUs in use", "", in_use, *of_gangs(lines[0].gang_gpus), whole(summary.gpus))
    chart("Nodes held", "by any job", [each.nodes for each in lines], whole(summary.nodes))
    chart("GPUs waited for", "", waiting, *of_gangs(lines[0].waiting_gang_gpus))
    unit, size = _unit(_longest_wait(lines))
    note = f"in {unit}, by when a job was submitted"
    gangs = [each.gang_waits / size for each in lines]
    waits = [each.waits / size for each in lines]
    chart("Mean wait", note, waits, *of_gangs(gangs[0]), as_points=True)
    if results[1:]:
        chart("Gangs' mean wait", note, gangs, as_points=True)


def _longest_wait(lines: Sequence[Timeline]) -> float:
    return float(np.nan_to_num([(each.waits, each.gang_waits) for each in lines]).max())


def _unit(seconds: float) -> tuple[str, int]:
    return next((unit for unit in _UNITS if seconds >= 3 * unit[1]), _UNITS[-1])


def _tables(main: Element, tables: words.Tables, prefix: str, longer: Mapping[str, str]) -> None:
    headings = ["Name", *(longer.get(each, each) for each in tables.headings)]
    for title, rows in tables.rows.items():
        add_table(add_section(main, prefix + title), prefix + title, headings, rows)


def _list(main: Element, title: str, lines: Sequence[str]) -> None:
    items = add(add_section(main, title), "ul", "notes")
    for line in lines:
        add(items, "li", text=line)
