"""A report as one page that needs no network."""

from collections.abc import Iterator
from importlib.resources import files
from xml.etree.ElementTree import Element

from webhook.views import words
from webhook.views.elements import add, add_header, add_heading, document
from webhook.views.model import (
    CapacityReport,
    Domain,
    Gang,
    Node,
    Pool,
    QueuedGang,
    totals_of,
)

_DENSE_FROM = 400  # nodes; tiles shrink, and the narrowest domains lose their captions
_COLOURS = 8  # the classes c0 to c7 in page.css
_KEY = {
    "free": "Free",
    "part": "Partly free",
    "free kept": "Kept for a gang",
    "c0": "Gang",
    "used": "Other pods",
    "cordoned": "Cordoned, or in a window",
    "not-ready": "Not ready, or unwell",
}


def render(report: CapacityReport) -> str:
    body = Element("body")
    body.set("class", "dense" if report.totals.nodes >= _DENSE_FROM else "roomy")
    add_header(body, "Capacity", _figures(report), _KEY)
    main = add(body, "main")
    if report.queue:
        _queue(add(main, "section"), report.queue)
    if report.kept_room:
        _kept_room(add(main, "section"), report)
    if report.node_notices:
        _notices(add(main, "section"), report)
    for pool in report.pools:
        _pool(add(main, "section"), pool, report)
    if report.nodes_without_accelerators:
        _without_accelerators(add(main, "section"), report)
    if not report.totals.nodes:
        add(main, "section", text=words.NO_NODES)
    if report.gangs:
        _gangs(add(body, "aside"), report.gangs)
    script = files("webhook.views").joinpath("page.js").read_text("utf-8")
    return document("closeranks capacity", body, script=script)


def _figures(report: CapacityReport) -> Iterator[tuple[str, str, str]]:
    totals = report.totals
    down = totals.cordoned_nodes + totals.not_ready_nodes
    for name, figure, whole in (
        (f"Free {words.unit(report)}", totals.free_accelerators, totals.accelerators),
        ("Free nodes", totals.free_nodes, sum(pool.tree.totals.nodes for pool in report.pools)),
        ("Out of service", down + totals.unwell_nodes + totals.nodes_in_windows, 0),
        ("Gangs waiting", sum(bool(gang.waiting_pods) for gang in report.gangs), len(report.gangs)),
    ):
        yield name, f"{figure:,}", f" of {whole:,}" if whole else ""


def _pool(section: Element, pool: Pool, report: CapacityReport) -> None:
    add_heading(section, words.type_name(pool.instance_type), words.pool_summary(pool))
    if not pool.levels:
        add(section, "p", text=words.NO_TOPOLOGY)
        _tiles(section, pool.tree.nodes, report)
        return
    _table(add(section, "table", "levels"), *words.level_table(pool))
    _domains(section, pool.tree, report)


def _table(table: Element, headings: list[str], *rows: list[str]) -> list[Element]:
    """Returns a body for each row."""
    top = add(add(table, "thead"), "tr")
    for heading in headings:
        add(top, "th", text=heading)
    bodies = [add(table, "tbody") for _ in rows]
    for body, cells in zip(bodies, rows, strict=True):
        row = add(body, "tr")
        for cell in cells:
            add(row, "td", text=cell)
    return bodies


def _queue(section: Element, queue: list[QueuedGang]) -> None:
    add_heading(section, "Queue", words.queue_summary(queue))
    headings, *rows = words.queue_table(queue)
    bodies = _table(add(add(section, "div", "listing"), "table"), headings, *rows)
    for body, gang in zip(bodies, queue, strict=True):
        add(add(body, "tr"), "td", "why", gang.message, colspan=str(len(headings)))
        if gang.kept_room:
            body.attrib |= {"tabindex": "0", "data-gangs": _kept_id(gang.kept_room[0])}


def _kept_room(section: Element, report: CapacityReport) -> None:
    add_heading(section, "Kept room", words.kept_summary(report))
    bodies = _table(add(add(section, "div", "listing"), "table"), *words.kept_table(report))
    for number, body in enumerate(bodies):
        body.attrib |= {"tabindex": "0", "data-gangs": _kept_id(number)}


def _notices(section: Element, report: CapacityReport) -> None:
    add_heading(section, words.NOTICES, words.notice_summary(report.node_notices))
    _table(add(add(section, "div", "listing"), "table"), *words.notice_table(report.node_notices))


def _domains(parent: Element, outer: Domain, report: CapacityReport) -> None:
    row = add(parent, "div", "domains")
    for domain in sorted(outer.domains, key=lambda domain: -len(domain.nodes)):
        totals = domain.totals
        free = f"{totals.free_nodes:,} of {words.counted(totals.nodes, 'node')} free"
        holds_leaves = any(inner.nodes for inner in domain.domains)
        kind = "leaf" if domain.nodes else "branch" if holds_leaves else "trunk"
        box = add(row, "div", kind, title=f"{domain.level} {domain.name}: {free}")
        caption = add(box, "h3")
        if domain.nodes:
            add(caption, "b", text=domain.name)
            add(caption, "span", "room" if totals.free_nodes else "", f"{totals.free_nodes:,} free")
            _tiles(box, domain.nodes, report)
        else:
            add(caption, "em", text=domain.level)
            add(caption, "b", text=domain.name)
            add(caption, "span", text=free)
            _domains(box, domain, report)


def _without_accelerators(section: Element, report: CapacityReport) -> None:
    nodes = report.nodes_without_accelerators
    summary = (words.counted(len(nodes), "node"), words.out_of_service(totals_of(nodes)))
    add_heading(section, "No accelerators", ", ".join(filter(None, summary)))
    row = add(section, "div", "domains")
    for name, same in words.by_type(nodes):
        box = add(row, "div", "branch")
        add(add(box, "h3"), "b", text=name)
        _tiles(box, same, report)


def _tiles(parent: Element, nodes: list[Node], report: CapacityReport) -> None:
    """Like is drawn beside like, so that free room and each gang read as one block."""
    tiles = add(parent, "div", "tiles", style=f"--nodes:{len(nodes)}")
    for node in sorted(nodes, key=_likeness):
        facts = [node.name, _state(node), *(_name(report.gangs[n]) for n in node.gangs)]
        facts += [f"kept for {words.workload(report.kept_room[n])}" for n in node.kept_room]
        look = _look(node) + (" kept" if node.kept_room else "")
        tile = add(tiles, "i", look, title=" · ".join(facts))
        if node.gangs:
            tile.text = str(node.gangs[0] + 1)
        if ids := [*map(str, node.gangs), *map(_kept_id, node.kept_room)]:
            tile.set("data-gangs", " ".join(ids))
        if 0 < node.free_accelerators < node.accelerators:
            tile.set("style", f"--free:{node.free_accelerators / node.accelerators:.0%}")


def _likeness(node: Node) -> tuple[bool, list[int], int, list[int]]:
    return node.state != "ready", node.kept_room, -node.free_accelerators, node.gangs


def _look(node: Node) -> str:
    if node.state != "ready":
        return node.state
    if node.is_free:
        return "free"
    tenant = _colour(node.gangs[0]) if node.gangs else "used"
    return f"{tenant} part" if node.free_accelerators else tenant


def _state(node: Node) -> str:
    if node.state != "ready":
        return node.state.replace("-", " ")
    return f"{node.free_accelerators} of {node.accelerators} free" if node.accelerators else "ready"


def _gangs(aside: Element, gangs: list[Gang]) -> None:
    add_heading(aside, "Gangs", "Click one to find it")
    rows = add(aside, "ol")
    for number, gang in sorted(enumerate(gangs), key=lambda each: not each[1].waiting_pods):
        row = add(rows, "li", tabindex="0", data_gangs=str(number), title=_name(gang))
        add(row, "i", _colour(number) if gang.nodes else "waiting", str(number + 1))
        add(add(row, "b", text=gang.name), "span", text=gang.namespace)
        troubled = gang.waiting_pods or gang.bottom_domains > 1
        add(row, "small", "troubled" if troubled else "", words.whereabouts(gang))


def _name(gang: Gang) -> str:
    return f"{gang.namespace}/{gang.name}"


def _kept_id(number: int) -> str:
    return f"kept-{number}"


def _colour(number: int) -> str:
    return f"c{number % _COLOURS}"
