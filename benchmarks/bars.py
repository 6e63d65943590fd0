"""Ratios as an SVG picture: a panel for each measure, and a bar for each method."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchmarks.svg import MARGIN, MUTED, picture, text

OURS, THEIRS, IDEAL = "#2b7bd6", "#8c959f", "#d0d7de"


class Row(NamedTuple):
    label: str
    colour: str
    ratios: Sequence[float]  # one for each measure


_WIDTH, _LABEL_WIDTH, _FIGURE_WIDTH, _ROW_HEIGHT, _PLOT_TOP = 920, 250, 70, 26, 98


def draw(title: str, note: str, measures: Sequence[str], rows: Sequence[Row]) -> str:
    parts = [text(MARGIN, 53, note, MUTED)]
    for number, row in enumerate(rows):
        parts.append(text(MARGIN, _top(number) + 14, row.label, bold=row.colour == OURS))
    panel = (_WIDTH - 2 * MARGIN - _LABEL_WIDTH) / len(measures)
    unit = (panel - _FIGURE_WIDTH) / max(ratio for row in rows for ratio in row.ratios)
    for index, measure in enumerate(measures):
        left = MARGIN + _LABEL_WIDTH + index * panel
        parts += [text(left, _PLOT_TOP - 12, measure, bold=True), *_bars(rows, index, left, unit)]
    summary = " ".join(
        f"{measure}: {'; '.join(f'{row.label} {row.ratios[index]:.2f}x' for row in rows)}."
        for index, measure in enumerate(measures)
    )
    return picture(title, f"{note} {summary}", _WIDTH, _top(len(rows)) + 12, parts)


def _bars(rows: Sequence[Row], index: int, left: float, unit: float) -> Iterator[str]:
    for number, row in enumerate(rows):
        ratio, top = row.ratios[index], _top(number)
        place = f'x="{left:.1f}" y="{top}" width="{ratio * unit:.1f}" height="18"'
        yield f'<rect {place} rx="2" fill="{row.colour}"/>'
        yield text(left + ratio * unit + 6, top + 14, f"{ratio:.2f}x", bold=row.colour == OURS)


def _top(row: int) -> int:
    return _PLOT_TOP + row * _ROW_HEIGHT
