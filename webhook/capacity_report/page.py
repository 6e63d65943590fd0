"""A report as one page that needs no network."""

from collections.abc import Iterator
from importlib.resources import files
from xml.etree.ElementTree import Element

from webhook.capacity_report import words
from webhook.capacity_report.elements import add, add_header, add_heading, document
from webhook.capacity_report.model import CapacityReport, Domain, Gang, Node, Pool, totals_of

_DENSE_FROM = 400  # nodes; tiles shrink, and the narrowest domains lose their captions
_COLOURS = 8  # the classes c0 to c7 in page.css
_KEY = {
    "free": "Free",
    "part": "Partly free",
    "c0": "Gang",
    "used": "Other pods",
    "cordoned": "Cordoned",
    "not-ready": "Not ready",
}


def render(report: CapacityReport) -> str:
    body = Element("body")
    body.set("class", "dense" if report.totals.nodes >= _DENSE_FROM else "roomy")
    add_header(body, "Capacity", _figures(report), _KEY)
    main = add(body, "main")
    for pool in report.pools:
        _pool(add(main, "section"), pool, report.gangs)
    if report.nodes_without_accelerators:
        _without_accelerators(add(main, "section"), report)
    if not report.totals.nodes:
        add(main, "section", text=words.NO_NODES)
    if report.gangs:
        _gangs(add(body, "aside"), report.gangs)
    script = files("webhook.capacity_report").joinpath("page.js").read_text("utf-8")
    return document("closeranks capacity", body, script=script)


def _figures(report: CapacityReport) -> Iterator[tuple[str, str, str]]:
    totals = report.totals
    for name, figure, whole in (
        (f"Free {words.unit(report)}", totals.free_accelerators, totals.accelerators),
        ("Free nodes", totals.free_nodes, sum(pool.tree.totals.nodes for pool in report.pools)),
        ("Out of service", totals.cordoned_nodes + totals.not_ready_nodes, 0),
        ("Gangs waiting", sum(bool(gang.waiting_pods) for gang in report.gangs), len(report.gangs)),
    ):
        yield name, f"{figure:,}", f" of {whole:,}" if whole else ""


def _pool(section: Element, pool: Pool, gangs: list[Gang]) -> None:
    add_heading(section, words.type_name(pool.instance_type), words.pool_summary(pool))
    if not pool.levels:
        add(section, "p", text=words.NO_TOPOLOGY)
        _tiles(section, pool.tree.nodes, gangs)
        return
    table = add(section, "table")
    for number, cells in enumerate(words.level_table(pool)):
        row = add(table, "tr")
        for cell in cells:
            add(row, "td" if number else "th", text=cell)
    _domains(section, pool.tree, gangs)


def _domains(parent: Element, outer: Domain, gangs: list[Gang]) -> None:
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
            _tiles(box, domain.nodes, gangs)
        else:
            add(caption, "em", text=domain.level)
            add(caption, "b", text=domain.name)
            add(caption, "span", text=free)
            _domains(box, domain, gangs)


def _without_accelerators(section: Element, report: CapacityReport) -> None:
    nodes = report.nodes_without_accelerators
    summary = (words.counted(len(nodes), "node"), words.out_of_service(totals_of(nodes)))
    add_heading(section, "No accelerators", ", ".join(filter(None, summary)))
    row = add(section, "div", "domains")
    for name, same in words.by_type(nodes):
        box = add(row, "div", "branch")
        add(add(box, "h3"), "b", text=name)
        _tiles(box, same, report.gangs)


def _tiles(parent: Element, nodes: list[Node], gangs: list[Gang]) -> None:
    """Like is drawn beside like, so that free room and each gang read as one block."""
    tiles = add(parent, "div", "tiles", style=f"--nodes:{len(nodes)}")
    for node in sorted(nodes, key=lambda n: (n.state != "ready", -n.free_accelerators, n.gangs)):
        facts = [node.name, _state(node), *(_name(gangs[number]) for number in node.gangs)]
        tile = add(tiles, "i", _look(node), title=" · ".join(facts))
        if node.gangs:
            tile.text = str(node.gangs[0] + 1)
            tile.set("data-gangs", " ".join(map(str, node.gangs)))
        if 0 < node.free_accelerators < node.accelerators:
            tile.set("style", f"--free:{node.free_accelerators / node.accelerators:.0%}")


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


def _colour(number: int) -> str:
    return f"c{number % _COLOURS}"
