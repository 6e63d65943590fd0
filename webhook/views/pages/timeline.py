"""What runs and what is planned on each domain, as bars along one axis of time."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple
from xml.etree.ElementTree import Element

from webhook.views import words
from webhook.views.pages.elements import (
    Addresses,
    add,
    add_key,
    add_section,
    clock,
    findable,
    make_link,
)
from webhook.views.pages.work import colours, domain_paths, ending, words_for
from webhook.views.reading import View
from webhook.views.standings import WorkloadName
from webhook.views.work import Work

_HOUR = 3600
# The steps of the axis. It looks one step back, and four ahead.
_STEPS = tuple(hours * _HOUR for hours in (1, 2, 3, 6, 12, 24))
_MOST_SINGLES = 3  # in one domain. More are drawn as one bar.
_KEY = {
    "c0": "A gang, until its time limit",
    "used": "Other pods",
    "c0 endless": "No time limit",
    "planned": "Planned",
    "cordoned": "Window",
}
_Path = tuple[str, ...]


class _Bar(NamedTuple):
    title: str
    facts: str
    look: str
    start: float
    end: float
    words: Sequence[str]
    workload: WorkloadName | None = None


def add_timeline(parent: Element, view: View, addresses: Addresses) -> None:
    paths, lanes = domain_paths(view), defaultdict[_Path, list[_Bar]](list)
    for path, bar in (*_running(view, paths), *_planned(view, paths), *_windows(view, paths)):
        lanes[path].append(bar)
    section = add_section(parent, "Timeline", "by domain; times are in UTC")
    if not lanes:
        add(section, "p", text="Nothing runs, and nothing is planned.")
        return
    ends = (bar.end for bars in lanes.values() for bar in bars if bar.workload)
    last = max(filter(math.isfinite, ends), default=0) - view.now
    step = next((each for each in _STEPS if last <= 4 * each), _STEPS[-1])
    first, length = view.now - step, 5 * step

    def at(moment: float) -> str:
        return f"{min(max((moment - first) / length, 0), 1):.1%}"

    add_key(section, _KEY)
    chart = add(section, "div", "timeline", style=f"--now:{at(view.now)}")
    axis = add(add(chart, "div", "bar axis"), "div", "track")
    for tick in range(math.ceil(first / step) * step, int(first + length), step):
        form = "%H:%M" if tick % (24 * _HOUR) else "%b %d"
        add(
            axis,
            "span",
            text=f"{datetime.fromtimestamp(tick, UTC):{form}}",
            style=f"left:{at(tick)}",
        )
    for path, bars in sorted(lanes.items()):
        lane = add(chart, "div", "lane")
        add(add(lane, "h3"), "b", text=path[-1] if path else "No known domain")
        for bar in sorted(bars, key=lambda bar: (bar.start > view.now, bar.end, bar.title)):
            row = add(lane, "div", "bar")
            findable(row, *bar.words, *path)
            label = add(row, "div")
            make_link(add(label, "b", text=bar.title), bar.workload and addresses(bar.workload))
            add(label, "small", text=bar.facts)
            look = bar.look + " endless" * (bar.end == math.inf)
            place = f"--from:{at(bar.start)};--to:{at(bar.end)}"
            add(add(row, "div", "track"), "i", look, style=place)


def _by_domain(nodes: Iterable[str], paths: dict[str, _Path], work: Work) -> Counter[_Path]:
    """A reader who may not list nodes still has the domain that a Gang names."""
    told = (work.standing.domain,) if work.standing and work.standing.domain else ()
    return Counter(paths.get(name, told) for name in nodes)


def _running(view: View, paths: dict[str, _Path]) -> Iterator[tuple[_Path, _Bar]]:
    singles, looks = defaultdict[_Path, list[_Bar]](list), colours(view)
    for work in view.work:
        for path, nodes in _by_domain(work.place.nodes, paths, work).items():
            facts = f"{words.counted(nodes, 'node')}, {ending(work.end, view.now)}"
            found = [work.title, work.user]
            found += [name for name in work.place.nodes if paths.get(name, path) == path]
            start, end = min(work.start, view.now), max(work.end, view.now)
            bar = _Bar(work.title, facts, looks[work.title], start, end, found, work.workload)
            if work.is_gang:
                yield path, bar
            else:
                singles[path].append(bar)
    for path, bars in singles.items():
        if len(bars) > _MOST_SINGLES:
            start, end = min(bar.start for bar in bars), max(bar.end for bar in bars)
            title, found = f"{len(bars):,} other workloads", [w for b in bars for w in b.words]
            facts = "the last " + ending(end, view.now) if end < math.inf else "some have no limit"
            facts = facts if end > view.now else "all have passed their limits"
            bars = [_Bar(title, facts, "used", start, end, found)]
        yield from ((path, bar) for bar in bars)


def _planned(view: View, paths: dict[str, _Path]) -> Iterator[tuple[_Path, _Bar]]:
    """A gang has no domain until room is kept for it."""
    for work in view.work:
        if not ((gang := work.standing) and gang.waiting_pods):
            continue
        kept = _by_domain({name for room in gang.rooms for name in room.nodes}, paths, work)
        start, when = view.now, "its start can't be estimated"
        if gang.expected_start:
            start = gang.expected_start.timestamp()
            when = f"starts by {clock(start, view.now)}"
        end = start + (work.time_limit or math.inf) if gang.expected_start else math.inf
        found = list(words_for(work, paths))
        for path, nodes in kept.items() or ([((), 0)] if gang.expected_start else []):
            size = f"{words.counted(nodes, 'node')} kept" if nodes else "no room kept yet"
            yield (
                path,
                _Bar(work.title, f"{size}, {when}", "planned", start, end, found, work.workload),
            )


def _windows(view: View, paths: dict[str, _Path]) -> Iterator[tuple[_Path, _Bar]]:
    windows = defaultdict[tuple[_Path, str, float, float], list[str]](list)
    for node in view.capacity.node_notices:
        for each in node.notices:
            if each.state in ("in-window", "window-ahead") and each.since and node.name in paths:
                end = each.until.timestamp() if each.until else math.inf
                windows[paths[node.name], each.cause, each.since.timestamp(), end].append(node.name)
    for (path, name, start, end), nodes in windows.items():
        facts = f"{words.counted(len(nodes), 'node')}, from {clock(start, view.now)}"
        facts += f" until {clock(end, view.now)}" if end < math.inf else ""
        yield path, _Bar(f"Window {name}", facts, "cordoned", start, end, [name, *nodes])
