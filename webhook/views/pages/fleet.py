"""The fleet as a map: domains as boxes and nodes as tiles, beside the work that is on them."""

from collections import defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from msgspec.structs import astuple, replace

from webhook.views import words
from webhook.views.model import Domain, Node, NodeNotices, Pool, totals_of
from webhook.views.pages.elements import (
    Addresses,
    Figure,
    add,
    add_key,
    add_listing,
    add_section,
    add_table,
    findable,
    finding,
    make_link,
)
from webhook.views.pages.work import add_work, colours
from webhook.views.reading import View
from webhook.views.work import Work

_DENSE_FROM = 400  # nodes with accelerators; tiles shrink, and gangs share one colour
_KEY = {
    "free": "Free",
    "part": "Partly free",
    "free kept": "Kept for a gang",
    "used kept": "Kept, still in use",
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
        ("Free nodes", sum(t.open_nodes for t in trees), sum(t.totals.nodes for t in trees)),
        ("Out of service", down + totals.unwell_nodes + totals.nodes_in_windows, 0),
        ("Waiting", sum(bool(work.place.waiting_pods) for work in view.work), 0),
    ):
        yield name, f"{figure:,}", f" of {whole:,}" if whole else ""


def add_map(parent: Element, view: View, addresses: Addresses) -> Element:
    """Returns the map's column, for what comes under it."""
    report, tiles = view.capacity, _Tiles(view)
    is_dense = sum(pool.tree.totals.nodes for pool in report.pools) >= _DENSE_FROM
    add_key(parent, _KEY)
    columns = add(parent, "div", "map dense" if is_dense else "map")
    column = add(columns, "div", "column")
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
        _notices(column, report.node_notices, tiles)
    aside = add(columns, "aside")
    add(aside, "div", id="nodes", data_keep="1")
    add_work(aside, view, addresses)
    return column


class _Tiles:
    def __init__(self, view: View) -> None:
        self.words = defaultdict[str, list[str]](list)  # by node: what finds it
        self._colours = colours(view)
        self._users = {work.title: work.user for work in view.work}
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
            state = [_state(node)] * all(each.state != node.state for each in notices)
            facts = [node.name, *state, *(each.title for each in work)]
            facts += [*(f"kept for {each}" for each in kept), *map(words.notice, notices)]
            tenant = next((self._colours[each.title] for each in work if each.is_gang), "used")
            look = _look(node, tenant) + " kept" * bool(kept)
            look += " window-ahead" * any(each.state == "window-ahead" for each in notices)
            tile = add(tiles, "i", look, title=" · ".join(facts), data_in=" > ".join(path))
            own = self.words[node.name] = [*path, node.instance_type, *kept]
            own += [word for each in work for word in (each.title, each.user)]
            own += [self._users.get(each, "") for each in kept]
            own += [word for each in notices for word in (each.state, each.cause)]
            findable(tile, node.name, *own, node.state if node.state != "ready" else "")
            if 0 < node.free_accelerators < node.accelerators:
                tile.set("style", f"--free:{node.free_accelerators / node.accelerators:.0%}")

    def _likeness(self, node: Node) -> tuple[bool, list[int], int, list[int]]:
        return node.state != "ready", node.kept_room, -node.free_accelerators, node.gangs


def _notices(parent: Element, nodes: list[NodeNotices], tiles: _Tiles) -> None:
    """A window has one row, however many nodes it takes."""
    groups = defaultdict[tuple[object, ...], list[NodeNotices]](list)
    for node in nodes:
        for notice in node.notices:
            own = node.name * (notice.state not in ("in-window", "window-ahead"))
            groups[own, *astuple(notice)].append(replace(node, notices=[notice]))
    table = words.notice_table(list(map(_as_one, groups.values())))
    bodies = add_listing(parent, words.NOTICES, words.notice_summary(nodes), table)
    for body, (first, *others) in zip(bodies, groups.values(), strict=True):
        findable(body, *(w for n in (first, *others) for w in (n.name, *tiles.words[n.name])))
        make_link(body[0][0], finding(first.notices[0].cause if others else first.name))


def _as_one(nodes: list[NodeNotices]) -> NodeNotices:
    name = words.counted(len(nodes), "node") if nodes[1:] else nodes[0].name
    running = {(t.namespace, t.kind, t.name): t for node in nodes for t in node.running}
    return NodeNotices(name, nodes[0].notices, list(running.values()))


def _pool(parent: Element, pool: Pool, tiles: _Tiles) -> None:
    section = add_section(parent, words.type_name(pool.instance_type), words.pool_summary(pool))
    if not pool.levels:
        add(section, "p", "note", words.NO_TOPOLOGY)
        tiles.add(section, pool.tree.nodes, ())
        return
    _domains(section, pool.tree, tiles, ())
    headings, *rows = words.level_table(pool)
    add_table(section, f"Levels of {pool.instance_type}", headings, rows)


def _domains(parent: Element, outer: Domain, tiles: _Tiles, path: tuple[str, ...]) -> None:
    row = add(parent, "div", "domains")
    for domain in sorted(outer.domains, key=lambda domain: -len(domain.nodes)):
        holds_leaves = any(inner.nodes for inner in domain.domains)
        box = add(row, "div", "leaf" if domain.nodes else "branch" if holds_leaves else "trunk")
        caption, free = add(box, "h3"), domain.open_nodes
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
