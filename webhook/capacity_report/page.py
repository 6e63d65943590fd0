"""A report as one page that needs no network.

It is built as a tree of elements, so a name can only ever be text or an attribute's value.
"""

from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from xml.etree.ElementTree import Element, SubElement, tostring

from webhook.capacity_report import words
from webhook.capacity_report.model import CapacityReport, Domain, Gang, Node, Pool, totals_of
from webhook.manifests.formats.text import printable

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
    page = Element("html", lang="en")
    head, body = _add(page, "head"), _add(page, "body")
    style, script = (
        files("webhook.capacity_report").joinpath(name).read_text("utf-8")
        for name in ("page.css", "page.js")
    )
    digest = b64encode(sha256(script.encode()).digest()).decode()
    allowed = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    SubElement(head, "meta", charset="utf-8")
    SubElement(head, "meta", {"http-equiv": "Content-Security-Policy", "content": allowed})
    SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    _add(head, "title", text="closeranks capacity")
    SubElement(head, "style").text = style
    body.set("class", "dense" if report.totals.nodes >= _DENSE_FROM else "roomy")
    _header(_add(body, "header"), report)
    main = _add(body, "main")
    for pool in report.pools:
        _pool(_add(main, "section"), pool, report.gangs)
    if report.nodes_without_accelerators:
        _without_accelerators(_add(main, "section"), report)
    if not report.totals.nodes:
        _add(main, "section", text=words.NO_NODES)
    if report.gangs:
        _gangs(_add(body, "aside"), report.gangs)
    SubElement(body, "script").text = script
    return f"<!doctype html>\n{tostring(page, 'unicode', method='html')}\n"


def _add(
    parent: Element, tag: str, classes: str = "", text: str = "", **attributes: str
) -> Element:
    named = {"class": classes, **{key.replace("_", "-"): v for key, v in attributes.items()}}
    element = SubElement(parent, tag, {key: printable(v) for key, v in named.items() if v})
    element.text = printable(text)
    return element


def _header(header: Element, report: CapacityReport) -> None:
    title = _add(header, "h1")
    _add(title, "small", text="closeranks").tail = "Capacity"
    totals = report.totals
    figures = _add(header, "dl")
    for name, figure, whole in (
        (f"Free {words.unit(report)}", totals.free_accelerators, totals.accelerators),
        ("Free nodes", totals.free_nodes, sum(pool.tree.totals.nodes for pool in report.pools)),
        ("Out of service", totals.cordoned_nodes + totals.not_ready_nodes, 0),
        ("Gangs waiting", sum(bool(gang.waiting_pods) for gang in report.gangs), len(report.gangs)),
    ):
        pair = _add(figures, "div")
        _add(pair, "dt", text=name)
        _add(_add(pair, "dd", text=f"{figure:,}"), "span", text=f" of {whole:,}" if whole else "")
    key = _add(header, "ul", "key")
    for classes, meaning in _KEY.items():
        _add(_add(key, "li"), "i", classes).tail = meaning


def _heading(section: Element, title: str, summary: str) -> None:
    _add(_add(section, "h2", text=title), "span", text=summary)


def _pool(section: Element, pool: Pool, gangs: list[Gang]) -> None:
    _heading(section, words.type_name(pool.instance_type), words.pool_summary(pool))
    if not pool.levels:
        _add(section, "p", text=words.NO_TOPOLOGY)
        _tiles(section, pool.tree.nodes, gangs)
        return
    table = _add(section, "table")
    for number, cells in enumerate(words.level_table(pool)):
        row = _add(table, "tr")
        for cell in cells:
            _add(row, "td" if number else "th", text=cell)
    _domains(section, pool.tree, gangs)


def _domains(parent: Element, outer: Domain, gangs: list[Gang]) -> None:
    row = _add(parent, "div", "domains")
    for domain in sorted(outer.domains, key=lambda domain: -len(domain.nodes)):
        totals = domain.totals
        free = f"{totals.free_nodes:,} of {words.counted(totals.nodes, 'node')} free"
        holds_leaves = any(inner.nodes for inner in domain.domains)
        kind = "leaf" if domain.nodes else "branch" if holds_leaves else "trunk"
        box = _add(row, "div", kind, title=f"{domain.level} {domain.name}: {free}")
        caption = _add(box, "h3")
        if domain.nodes:
            _add(caption, "b", text=domain.name)
            _add(
                caption, "span", "room" if totals.free_nodes else "", f"{totals.free_nodes:,} free"
            )
            _tiles(box, domain.nodes, gangs)
        else:
            _add(caption, "em", text=domain.level)
            _add(caption, "b", text=domain.name)
            _add(caption, "span", text=free)
            _domains(box, domain, gangs)


def _without_accelerators(section: Element, report: CapacityReport) -> None:
    nodes = report.nodes_without_accelerators
    summary = (words.counted(len(nodes), "node"), words.out_of_service(totals_of(nodes)))
    _heading(section, "No accelerators", ", ".join(filter(None, summary)))
    row = _add(section, "div", "domains")
    for name, same in words.by_type(nodes):
        box = _add(row, "div", "branch")
        _add(_add(box, "h3"), "b", text=name)
        _tiles(box, same, report.gangs)


def _tiles(parent: Element, nodes: list[Node], gangs: list[Gang]) -> None:
    """Like is drawn beside like, so that free room and each gang read as one block."""
    tiles = _add(parent, "div", "tiles", style=f"--nodes:{len(nodes)}")
    for node in sorted(nodes, key=lambda n: (n.state != "ready", -n.free_accelerators, n.gangs)):
        facts = [node.name, _state(node), *(_name(gangs[number]) for number in node.gangs)]
        tile = _add(tiles, "i", _look(node), title=" · ".join(facts))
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
    _heading(aside, "Gangs", "Click one to find it")
    rows = _add(aside, "ol")
    for number, gang in sorted(enumerate(gangs), key=lambda each: not each[1].waiting_pods):
        row = _add(rows, "li", tabindex="0", data_gangs=str(number), title=_name(gang))
        _add(row, "i", _colour(number) if gang.nodes else "waiting", str(number + 1))
        _add(_add(row, "b", text=gang.name), "span", text=gang.namespace)
        troubled = gang.waiting_pods or gang.bottom_domains > 1
        _add(row, "small", "troubled" if troubled else "", words.whereabouts(gang))


def _name(gang: Gang) -> str:
    return f"{gang.namespace}/{gang.name}"


def _colour(number: int) -> str:
    return f"c{number % _COLOURS}"
