"""The fleet as a map: domains as boxes and nodes as tiles, beside the work that is on them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element
from zlib import crc32

from msgspec.structs import replace

from webhook.views import words
from webhook.views.model import Domain, Node, Pool, totals_of
from webhook.views.pages.elements import (
    Addresses,
    Figure,
    add,
    add_key,
    add_section,
    add_table,
    findable,
    finding,
    make_link,
)
from webhook.views.reading import View
from webhook.views.work import Work

_DENSE_FROM = 400  # nodes with accelerators; tiles shrink, and gangs share one colour
_COLOURS = 8  # the classes c0 to c7 in page.css
_KEY = {
    "free": "Free",
    "part": "Partly free",
    "free kept": "Kept for a gang",
    "c0": "Gang",
    "used": "Other pods",
    "used window-ahead": "Window ahead",
    "cordoned": "Cordoned, or in a window",
    "not-ready": "Not ready, or unwell",
}


def figures(view: View) -> Iterator[Figure]:
    """Room that is kept is not there for the taking, so no figure on the map counts it as free."""
    report, totals = view.capacity, view.capacity.totals
    down = totals.cordoned_nodes + totals.not_ready_nodes
    trees, unit = [pool.tree for pool in report.pools], words.unit(report)
    for name, figure, whole in (
        (f"Free {unit}", totals.free_accelerators - totals.kept_accelerators, totals.accelerators),
        (f"Kept {unit}", totals.kept_accelerators, 0),
        ("Free nodes", sum(map(_open_nodes, trees)), sum(tree.totals.nodes for tree in trees)),
        ("Out of service", down + totals.unwell_nodes + totals.nodes_in_windows, 0),
        ("Waiting", sum(bool(work.place.waiting_pods) for work in view.work), 0),
    ):
        yield name, f"{figure:,}", f" of {whole:,}" if whole else ""


def add_map(
    parent: Element, view: View, addresses: Addresses, *, knows_nodes: bool = True
) -> Element:
    """Returns the map's column, for what comes under it."""
    report, tiles = view.capacity, _Tiles(view)
    is_dense = sum(pool.tree.totals.nodes for pool in report.pools) >= _DENSE_FROM
    if not knows_nodes:
        _work(column := add(parent, "section"), view, addresses)
        return column
    columns = add(parent, "div", "map dense" if is_dense else "map")
    column = add(columns, "div", "column")
    add_key(column, _KEY)
    for pool in report.pools:
        _pool(column, pool, tiles)
    if nodes := report.nodes_without_accelerators:
        summary = (words.counted(len(nodes), "node"), words.out_of_service(totals_of(nodes)))
        section = add_section(column, "No accelerators", ", ".join(filter(None, summary)))
        row = add(section, "div", "domains dense")
        for name, same in words.by_type(nodes):
            box = add(row, "div", "branch")
            add(add(box, "h3"), "b", text=name)
            tiles.add(box, same, ())
    if not report.totals.nodes:
        add(column, "section", text=words.NO_NODES)
    if report.node_notices:
        section = add_section(column, words.NOTICES, words.notice_summary(report.node_notices))
        headings, *rows = words.notice_table(report.node_notices)
        bodies = add_table(add(section, "div", "listing"), words.NOTICES, headings, rows)
        for body, (name, *_) in zip(bodies, rows, strict=True):
            findable(body, name, *tiles.words[name])
            make_link(body[0][0], finding(name))
    aside = add(columns, "aside")
    add(aside, "div", id="nodes", data_keep="1")
    _work(aside, view, addresses)
    return column


class _Tiles:
    def __init__(self, view: View) -> None:
        self.words = defaultdict[str, list[str]](list)  # by node: what finds it
        self._colours = colours(view)
        self._kept = view.capacity.kept_room
        self._notices = {node.name: node.notices for node in view.capacity.node_notices}
        self._work = defaultdict[str, list[Work]](list)
        for work in view.work:
            for name in work.place.nodes:
                self._work[name].append(work)

    def add(self, parent: Element, nodes: list[Node], path: tuple[str, ...]) -> None:
        """Like is drawn beside like, so that free room and each gang read as one block."""
        tiles = add(parent, "div", "tiles", style=f"--nodes:{len(nodes)}")
        for node in sorted(nodes, key=self._likeness):
            work, notices = self._work[node.name], self._notices.get(node.name, [])
            kept = [words.workload(self._kept[number]) for number in node.kept_room]
            facts = [node.name, _state(node), *(each.title for each in work)]
            facts += [*(f"kept for {each}" for each in kept), *map(words.notice, notices)]
            tenant = next((self._colours[each.title] for each in work if each.is_gang), "used")
            look = _look(node, tenant) + " kept" * bool(kept)
            look += " window-ahead" * any(each.state == "window-ahead" for each in notices)
            tile = add(tiles, "i", look, title=" · ".join(facts), data_in=" > ".join(path))
            own = self.words[node.name] = [*path, node.instance_type, *kept]
            own += [word for each in work for word in (each.title, each.user)]
            own += [word for each in notices for word in (each.state, each.cause)]
            findable(tile, node.name, *own, node.state if node.state != "ready" else "")
            if 0 < node.free_accelerators < node.accelerators:
                tile.set("style", f"--free:{node.free_accelerators / node.accelerators:.0%}")

    def _likeness(self, node: Node) -> tuple[bool, list[int], int, list[int]]:
        return node.state != "ready", node.kept_room, -node.free_accelerators, node.gangs


def _pool(parent: Element, pool: Pool, tiles: _Tiles) -> None:
    section = add_section(parent, words.type_name(pool.instance_type), words.pool_summary(pool))
    if not pool.levels:
        add(section, "p", "note", words.NO_TOPOLOGY)
        tiles.add(section, pool.tree.nodes, ())
        return
    _domains(section, pool.tree, tiles, ())
    levels = [
        replace(
            level,
            largest_gang=max(map(_open_nodes, pool.tree.below(depth))),
            most_free_accelerators=max(
                each.totals.free_accelerators - each.totals.kept_accelerators
                for each in pool.tree.below(depth)
            ),
        )
        for depth, level in enumerate(pool.levels, 1)
    ]
    headings, *rows = words.level_table(replace(pool, levels=levels))
    add_table(section, f"Levels of {pool.instance_type}", headings, rows)


def _domains(parent: Element, outer: Domain, tiles: _Tiles, path: tuple[str, ...]) -> None:
    row = add(parent, "div", "domains")
    for domain in sorted(outer.domains, key=lambda domain: -len(domain.nodes)):
        holds_leaves = any(inner.nodes for inner in domain.domains)
        box = add(row, "div", "leaf" if domain.nodes else "branch" if holds_leaves else "trunk")
        caption, free = add(box, "h3"), _open_nodes(domain)
        if not domain.nodes:
            add(caption, "em", text=domain.level)
        add(caption, "a", text=domain.name, href=finding(domain.name))
        whole = "" if domain.nodes else f" of {words.counted(domain.totals.nodes, 'node')}"
        add(caption, "span", "room" if free else "", f"{free:,}{whole} free")
        if kept := domain.totals.free_nodes - free:
            add(caption, "span", "held", f"{kept:,} kept")
        if domain.nodes:
            tiles.add(box, domain.nodes, (*path, domain.name))
        else:
            _domains(box, domain, tiles, (*path, domain.name))


def _open_nodes(domain: Domain) -> int:
    own = sum(node.is_free and not node.kept_accelerators for node in domain.nodes)
    return own + sum(map(_open_nodes, domain.domains))


def _look(node: Node, tenant: str) -> str:
    if node.state != "ready":
        return node.state
    if node.is_free:
        return "free"
    return f"{tenant} part" if node.free_accelerators else tenant


def _state(node: Node) -> str:
    if node.state != "ready":
        return node.state.replace("-", " ")
    return f"{node.free_accelerators} of {node.accelerators} free" if node.accelerators else "ready"


def _work(aside: Element, view: View, addresses: Addresses) -> None:
    add(add(aside, "h2", text="Work"), "span", text=words.counted(len(view.work), "workload"))
    rows, unit, paths = add(aside, "ol", "work"), words.unit(view.capacity), domain_paths(view)
    looks = colours(view)
    for work in view.work:
        row, place = add(rows, "li"), work.place
        findable(row, *words_for(work, paths))
        add(row, "i", looks[work.title] if place.nodes else "waiting")
        add(row, "a", "name", work.title, href=finding(work.title))
        held = f"{work.accelerators:,} {unit[:-1] if work.accelerators == 1 else unit}"
        facts = words.whereabouts(place), held if work.accelerators else "", work.user
        troubled = place.waiting_pods or (work.is_gang and place.bottom_domains > 1)
        small = add(row, "small", "troubled" if troubled else "", " · ".join(filter(None, facts)))
        if address := addresses(work.workload):
            add(small, "a", "explain", "Explain", href=address)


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
