"""The shares as a table, and each one's use over time."""

from xml.etree.ElementTree import Element

import numpy as np

from webhook.scheduler.shares.usage import ShareUsage
from webhook.views.pages.charts import Axis, Line, add_chart
from webhook.views.pages.elements import add, add_key, add_section, add_table
from webhook.views.series import mean_held
from webhook.views.shares import PAST_SECONDS, Shares

_STEPS = 120
_STEP_SECONDS = (5, 60, 300, 900, 3600, 7200)  # round ones, so that a chart holds still
_HEADINGS = "Share", "Owned", "Used", "Borrowed", "Waiting", "Limit"
_NO_SHARE = "(no share)"
_KEY = {"owned": "Owned", "c0": "Used", "borrowed": "Borrowed", "waiting": "Waiting"}


def add_shares(parent: Element, shares: Shares) -> None:
    shown = [each for each in shares.usage if each.name or each.used or each.waiting]
    if shown:
        rows = (
            [
                each.name or _NO_SHARE,
                *(f"{n:,}" for n in (each.owned, each.used, each.borrowed, each.waiting)),
                "-" if each.limit is None else f"{each.limit:,}",
            ]
            for each in shown
        )
        add_key(section := add_section(parent, "Now", "in accelerators"), _KEY)
        most = max(max(each.owned, each.used + each.waiting, 1) for each in shown)
        for body, each in zip(add_table(section, "Shares", _HEADINGS, rows), shown, strict=True):
            _meter(add(add(body, "tr"), "td", "why", colspan=str(len(_HEADINGS))), each, most)
    if not shares.held:
        return
    first = min(start for spans in shares.held.values() for start, _, _ in spans)
    past = min(shares.now - first, PAST_SECONDS)
    step = next(each for each in _STEP_SECONDS if each * _STEPS >= past)
    edges = shares.now // step * step - step * np.arange(max(past // step, 2), -1, -1.0)
    owned, charts = {each.name: each.owned for each in shown}, add(parent, "div", "charts")
    for name in sorted(shares.held.keys() | owned.keys(), key=lambda name: (not name, name)):
        lines = [Line("Used", mean_held(shares.held.get(name, ()), edges), "blue", is_filled=True)]
        if owned.get(name):
            now = np.full(len(edges) - 1, float(owned[name]))
            lines.append(Line("Owned now", now, "faint", is_dashed=True))
        section = add_section(charts, name or _NO_SHARE, "accelerators; times are in UTC")
        add_chart(section, f"The use of {name or _NO_SHARE}", Axis(edges[:-1]), lines)


def _meter(parent: Element, share: ShareUsage, most: int) -> None:
    """All shares have one scale."""
    meter = add(parent, "div", "meter", aria_hidden="true")
    for look, start, amount in (
        ("owned", 0, share.owned),
        ("c0", 0, share.used - share.borrowed),
        ("borrowed", share.used - share.borrowed, share.borrowed),
        ("waiting", share.used, share.waiting),
    ):
        if amount:
            add(meter, "i", look, style=f"left:{start / most:.1%};width:{amount / most:.1%}")
