"""The replay as an SVG picture: a panel for each method, and a row for each Job."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchmarks.svg import GRID, MARGIN, MUTED, picture, text


class State(NamedTuple):
    label: str
    colour: str
    thickness: float


# The colours differ in lightness too, for readers who can't tell red from green.
WAITING = State("waiting, holding nothing", "#afb8c1", 1)
HALF_STARTED = State("half-started, holding GPUs", "#b3202c", 5)
SCATTERED = State("running across leaves", "#f0b040", 5)
TOGETHER = State("running in one leaf", "#2b7bd6", 5)
_STATES = (WAITING, HALF_STARTED, SCATTERED, TOGETHER)


class Bar(NamedTuple):
    state: State
    start: float
    stop: float | None  # None if it never ends


class Panel(NamedTuple):
    title: str
    facts: Sequence[str]
    rows: Sequence[Sequence[Bar]]


_GAP, _PANEL_WIDTH, _ROW_HEIGHT, _PLOT_TOP = 20, 205, 7, 118
_TICK_SECONDS = 20


def draw(title: str, panels: Sequence[Panel]) -> str:
    stops = (bar.stop or 0 for panel in panels for row in panel.rows for bar in row)
    seconds = math.ceil(max(stops) / 5) * 5
    width = 2 * MARGIN + len(panels) * (_PANEL_WIDTH + _GAP) - _GAP
    plot_bottom = _PLOT_TOP + len(panels[0].rows) * _ROW_HEIGHT
    height = plot_bottom + 62
    summary = " ".join(f"{panel.title}: {'; '.join(panel.facts)}." for panel in panels)
    parts = [text(width - MARGIN, 32, "one row a Job, in order of arrival", MUTED, anchor="end")]
    for index, panel in enumerate(panels):
        parts += _panel(panel, MARGIN + index * (_PANEL_WIDTH + _GAP), plot_bottom, seconds)
    for index, state in enumerate(_STATES):
        left, middle = MARGIN + index * (_PANEL_WIDTH + _GAP), height - 20
        parts.append(_strokes(state, f"M{left} {middle}h24"))
        parts.append(text(left + 32, middle + 4, state.label))
    return picture(title, summary, width, height, parts)


def _panel(panel: Panel, left: int, bottom: int, seconds: int) -> Iterator[str]:
    def x(moment: float | None) -> float:
        return left + _PANEL_WIDTH * (1 if moment is None else min(moment / seconds, 1))

    yield text(left, 68, panel.title, size=15, bold=True)
    for line, fact in enumerate(panel.facts):
        yield text(left, 88 + 17 * line, fact, MUTED)
    for tick in range(0, seconds, _TICK_SECONDS):
        yield f'<path d="M{x(tick):.1f} {_PLOT_TOP}V{bottom + 4}" stroke="{GRID}"/>'
        yield text(x(tick), bottom + 18, f"{tick} s", MUTED, size=11)
    for state in _STATES:
        path = "".join(
            f"M{x(bar.start):.1f} {_PLOT_TOP + (number + 0.5) * _ROW_HEIGHT:g}H{x(bar.stop):.1f}"
            for number, row in enumerate(panel.rows)
            for bar in row
            if bar.state is state
        )
        if path:
            yield _strokes(state, path)


def _strokes(state: State, path: str) -> str:
    return f'<path d="{path}" stroke="{state.colour}" stroke-width="{state.thickness:g}"/>'
