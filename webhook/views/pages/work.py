"""All that runs or waits, as a list, and the colour and search words that each has everywhere."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element
from zlib import crc32

from webhook.scheduler.cache.controls import Action
from webhook.views import words
from webhook.views.model import Domain
from webhook.views.pages.elements import Addresses, Figure, add, clock, findable, finding
from webhook.views.reading import View
from webhook.views.standings import workload_name
from webhook.views.work import Work

_COLOURS = 8  # the classes c0 to c7 in page.css


def work_figures(view: View) -> Iterator[Figure]:
    held = sum(work.accelerators for work in view.work)
    yield "Accelerators in use", f"{held:,}", ""
    yield "Running", f"{sum(bool(work.place.nodes) for work in view.work):,}", ""
    yield "Waiting", f"{sum(bool(work.place.waiting_pods) for work in view.work):,}", ""


def add_work(parent: Element, view: View, addresses: Addresses) -> None:
    summary = f"{words.counted(len(view.work), 'workload')}; times are in UTC"
    add(add(parent, "h2", text="Work"), "span", text=summary)
    rows, unit, paths = add(parent, "ol", "work"), words.unit(view.capacity), domain_paths(view)
    holds = (each for each in view.controls if each.spec.action is Action.HOLD)
    looks, on_hold = colours(view), {workload_name(h.namespace, h.spec.workload) for h in holds}
    for work in view.work:
        row, place, hold = add(rows, "li"), work.place, "on hold" * (work.workload in on_hold)
        findable(row, *words_for(work, paths), hold, "waiting" * bool(place.waiting_pods))
        add(row, "i", looks[work.title] if place.nodes else "waiting")
        add(row, "a", "name", work.title, href=finding(work.title))
        if address := addresses(work.workload):
            add(row, "a", "explain", "Explain", href=address, aria_label=f"Explain {work.title}")
        held = f"{work.accelerators:,} {unit[:-1] if work.accelerators == 1 else unit}"
        facts = words.whereabouts(place), hold, held * bool(work.accelerators), work.user
        troubled = hold or place.waiting_pods or (work.is_gang and place.bottom_domains > 1)
        told = " · ".join(filter(None, (*facts, _next_change(work, view.now))))
        add(row, "small", "troubled" if troubled else "", told)


def _next_change(work: Work, now: float) -> str:
    if work.standing and work.standing.expected_start:
        return f"starts by {clock(work.standing.expected_start.timestamp(), now)}"
    return ending(work.end, now) if work.end < math.inf else ""


def ending(end: float, now: float) -> str:
    if end == math.inf:
        return "no time limit"
    return f"ends by {clock(end, now)}" if end > now else f"passed its limit at {clock(end, now)}"


def domain_paths(view: View) -> dict[str, tuple[str, ...]]:
    """The domains around each node, from broad to narrow."""

    def walk(domain: Domain, path: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
        yield from ((node.name, path) for node in domain.nodes)
        for inner in domain.domains:
            yield from walk(inner, (*path, inner.name))

    return {name: path for pool in view.capacity.pools for name, path in walk(pool.tree, ())}


def words_for(work: Work, paths: dict[str, tuple[str, ...]]) -> Iterable[str]:
    """What finds it: its names, and the nodes and domains that it has or that are kept for it."""
    rooms = work.standing.rooms if work.standing else ()
    nodes = [*work.place.nodes, *(name for room in rooms for name in room.nodes)]
    return work.title, work.user, *nodes, *(d for name in nodes for d in paths.get(name, ()))


def colours(view: View) -> dict[str, str]:
    """By title. A gang keeps its own while others come and go, unless an older neighbour has it."""
    found, taken, paths = {}, defaultdict[tuple[str, ...], set[int]](set), domain_paths(view)
    for work in sorted(view.work, key=lambda work: (work.start, work.title)):
        found[work.title] = "used"
        if work.is_gang:
            beside = taken[paths.get(min(work.place.nodes, default=""), ())]
            own = crc32(ascii(work.title).encode())
            choices = [(own + step) % _COLOURS for step in range(_COLOURS)]
            beside.add(number := min(choices, key=beside.__contains__))
            found[work.title] = f"c{number}"
    return found
