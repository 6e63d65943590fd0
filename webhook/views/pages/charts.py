"""A chart is written as its figures, and charts.js draws it."""

import math
from collections.abc import Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element

import msgspec

from webhook.manifests.formats.text import printable
from webhook.views.pages.elements import add
from webhook.views.series import Series


class Line(NamedTuple):
    name: str
    values: Series  # NaN for a step that has none
    colour: str  # a variable of page.css
    is_filled: bool = False
    is_dashed: bool = False
    is_wide: bool = False  # so that it shows from under the next, where the two are equal


class Axis(NamedTuple):
    starts: Series  # of the steps
    unit: str = ""  # empty for Unix time


def add_chart(
    parent: Element, title: str, axis: Axis, lines: Sequence[Line], *, as_points: bool = False
) -> None:
    chart = {
        "unit": axis.unit,
        "points": as_points,
        "x": axis.starts.round(4).tolist(),
        "lines": [
            {
                "name": printable(line.name),
                "values": [None if math.isnan(v) else v for v in line.values.round(2).tolist()],
                "colour": line.colour,
                "filled": line.is_filled,
                "dashed": line.is_dashed,
                "wide": line.is_wide,
            }
            for line in lines
        ],
    }
    label = f"{title}. The arrow keys give its values."
    figures = msgspec.json.encode(chart).decode()
    add(parent, "figure", tabindex="0", aria_label=label, data_keep="1", data_chart=figures)
