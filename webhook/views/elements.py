"""Pages are built as trees of elements, so a name can only ever be text or an attribute's value."""

from base64 import b64encode
from collections.abc import Iterable, Mapping
from hashlib import sha256
from importlib.resources import files
from xml.etree.ElementTree import Element, SubElement, tostring

from webhook.manifests.formats.text import printable


def add(parent: Element, tag: str, classes: str = "", text: str = "", **attributes: str) -> Element:
    named = {"class": classes, **{key.replace("_", "-"): v for key, v in attributes.items()}}
    element = SubElement(parent, tag, {key: printable(v) for key, v in named.items() if v})
    element.text = printable(text)
    return element


def add_header(
    body: Element, title: str, figures: Iterable[tuple[str, str, str]], key: Mapping[str, str]
) -> None:
    """Each figure has a name before it and small type after. `key` says what classes mean."""
    header = add(body, "header")
    add(add(header, "h1"), "small", text="closeranks").tail = title
    pairs = add(header, "dl")
    for name, figure, rest in figures:
        pair = add(pairs, "div")
        add(pair, "dt", text=name)
        add(add(pair, "dd", text=figure), "span", text=rest)
    meanings = add(header, "ul", "key")
    for classes, meaning in key.items():
        add(add(meanings, "li"), "i", classes).tail = meaning


def add_heading(section: Element, title: str, summary: str) -> None:
    add(add(section, "h2", text=title), "span", text=summary)


def document(title: str, body: Element, style: str = "", script: str = "") -> str:
    """`style` adds to page.css. The page may load nothing, and run nothing but `script`."""
    page, allowed = Element("html", lang="en"), "default-src 'none'; style-src 'unsafe-inline'"
    if script:
        allowed += f"; script-src 'sha256-{b64encode(sha256(script.encode()).digest()).decode()}'"
        SubElement(body, "script").text = script
    head = add(page, "head")
    SubElement(head, "meta", charset="utf-8")
    SubElement(head, "meta", {"http-equiv": "Content-Security-Policy", "content": allowed})
    SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    add(head, "title", text=title)
    base = files("webhook.views").joinpath("page.css").read_text("utf-8")
    SubElement(head, "style").text = base + style
    page.append(body)
    return f"<!doctype html>\n{tostring(page, 'unicode', method='html')}\n"
