"""Pages are built as trees of elements, so a name can only ever be text or an attribute's value."""

import re
from base64 import b64encode
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from hashlib import sha256
from importlib.resources import files
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, tostring

from webhook.manifests.formats.text import printable
from webhook.views.standings import WorkloadName

Figure = tuple[str, str, str]  # a name, the figure, and small type after it
Addresses = Callable[[WorkloadName], str | None]  # of each workload's own page

_AMOUNT = re.compile(r"-|-?\d[\d,.]*([ x%].*)?")
_LONGEST_UNBROKEN = 20  # characters of a cell


def add(parent: Element, tag: str, classes: str = "", text: str = "", **attributes: str) -> Element:
    named = {"class": classes, **{key.replace("_", "-"): v for key, v in attributes.items()}}
    element = SubElement(parent, tag, {key: printable(v) for key, v in named.items() if v})
    element.text = printable(text)
    return element


def add_header(body: Element, title: str, source: str, figures: Iterable[Figure] = ()) -> None:
    """`source` says what the page shows, and of when."""
    header = add(body, "header")
    heading = add(header, "div")
    add(heading, "h1", text=title)
    add(heading, "p", "source", source)
    pairs = add(header, "dl", "figures")
    for name, figure, rest in figures:
        pair = add(pairs, "div")
        add(pair, "dt", text=name)
        add(add(pair, "dd", text=figure), "span", text=rest)


def add_notes(parent: Element, notes: Iterable[str]) -> None:
    """What the reader must know to trust the page."""
    for note in notes:
        add_prose(parent, "note", note)


def add_prose(parent: Element, classes: str, text: str) -> None:
    """What is between backticks is set as code."""
    first, *others = re.split("`([^`]+)`", text)
    paragraph = add(parent, "p", classes, first)
    for code, after in zip(others[::2], others[1::2], strict=True):
        add(paragraph, "code", text=code).tail = printable(after)


def add_key(parent: Element, key: Mapping[str, str]) -> None:
    """Says what classes mean."""
    meanings = add(parent, "ul", "key")
    for classes, meaning in key.items():
        add(add(meanings, "li"), "i", classes).tail = meaning


def add_section(parent: Element, title: str, summary: str = "") -> Element:
    section = add(parent, "section")
    add(add(section, "h2", text=title), "span", text=summary)
    return section


def add_table(
    parent: Element, name: str, headings: Sequence[str], rows: Iterable[Sequence[str]]
) -> list[Element]:
    """Returns a body for each row. A phone shows a row as a card, each cell under its heading."""
    table = add(parent, "table", aria_label=name)
    top, rows = add(add(table, "thead"), "tr"), list(rows)
    looks = [_column_look([cells[at] for cells in rows]) for at in range(len(headings))]
    for heading, look in zip(headings, looks, strict=True):
        add(add(top, "th", look, scope="col"), "button", text=heading, title="Sort")
    bodies = []
    for cells in rows:
        bodies.append(body := add(table, "tbody"))
        row = add(body, "tr")
        for heading, look, cell in zip(headings, looks, cells, strict=True):
            add(row, "td", look, cell, data_label=heading)
    return bodies


def _column_look(cells: Sequence[str]) -> str:
    if all(map(_AMOUNT.fullmatch, cells)):
        return ""
    return "text" + " short" * (max(map(len, cells)) <= _LONGEST_UNBROKEN)


def add_listing(
    parent: Element, title: str, summary: str, table: Sequence[Sequence[str]]
) -> list[Element]:
    """A section with a table that may be long. Its first row has the headings."""
    listing = add(add_section(parent, title, summary), "div", "listing")
    return add_table(listing, title, table[0], table[1:])


def make_link(element: Element, address: str | None) -> None:
    """Of its text."""
    if address:
        add(element, "a", text=element.text or "", href=address)
        element.text = ""


def add_search(parent: Element) -> None:
    form = add(parent, "form", "search", role="search")
    hint = "Find a node, gang, user or domain"
    add(
        form,
        "input",
        id="find",
        type="search",
        placeholder=hint,
        aria_label=hint,
        autocomplete="off",
    )
    add(form, "output", id="found", data_keep="1")


def findable(element: Element, *words: str | None) -> None:
    element.set("data-find", printable(" ".join(dict.fromkeys(filter(None, words)))))


def finding(word: str) -> str:
    """The address that searches this page for it."""
    return f"#find={quote(printable(word))}"


def stamp(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M} UTC"


def clock(moment: float, now: float) -> str:
    time, today = (datetime.fromtimestamp(each, UTC) for each in (moment, now))
    return f"{time:%H:%M}" if time.date() == today.date() else f"{time:%b %d %H:%M}"


def document(title: str, body: Element, *, charts: bool = False, script: str = "") -> str:
    """The page runs nothing but its own script, and loads nothing. With a `script` it may ask
    its own server."""
    style, code = _asset("page.css"), _asset("page.js") + script
    if charts:
        style = _asset("uplot/uPlot.min.css") + style
        library = f"/* {_asset('uplot/LICENSE')} */\n{_asset('uplot/uPlot.iife.min.js')}"
        code = library + code + _asset("charts.js")
    allowed = (
        "default-src 'none'; base-uri 'none'; form-action 'none'; style-src 'unsafe-inline'; "
        f"script-src 'sha256-{b64encode(sha256(code.encode()).digest()).decode()}'"
    ) + "; connect-src 'self'" * bool(script)
    page = Element("html", lang="en")
    head = add(page, "head")
    SubElement(head, "meta", charset="utf-8")
    SubElement(head, "meta", {"http-equiv": "Content-Security-Policy", "content": allowed})
    SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    add(head, "title", text=f"{title} · closeranks")
    SubElement(head, "style").text = style
    SubElement(head, "script", type="module").text = code
    page.append(body)
    return f"<!doctype html>\n{tostring(page, 'unicode', method='html')}\n"


@cache
def _asset(name: str) -> str:
    return files("webhook.views.pages").joinpath(name).read_text("utf-8")
