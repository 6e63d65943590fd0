"""The live pages, from the parts that the saved ones have too."""

import asyncio
from collections.abc import Iterable
from importlib.resources import files
from urllib.parse import quote
from xml.etree.ElementTree import Element

from webhook.explain import text
from webhook.ui.source import Source
from webhook.views.pages import fleet
from webhook.views.pages.elements import (
    Figure,
    add,
    add_header,
    add_notes,
    add_search,
    add_table,
    document,
    stamp,
)
from webhook.views.pages.queue import add_kept_room, add_queue
from webhook.views.pages.shares import add_shares
from webhook.views.pages.timeline import add_timeline
from webhook.views.reading import Reading, view_of
from webhook.views.standings import WorkloadName

_TABS = {"/": "Fleet", "/queue": "Queue and timeline", "/shares": "Shares"}
_SCRIPT = files("webhook.ui").joinpath("updates.js").read_text("utf-8")


def address_of(workload: WorkloadName) -> str:
    """With the kind as kubectl takes it, since two APIs have a Job."""
    kind = f"{workload.kind.lower()}.{workload.group}".removesuffix(".batch").rstrip(".")
    steps = (quote(step, safe="") for step in (workload.namespace, kind, workload.name))
    return f"/workloads/{'/'.join(steps)}"


async def fleet_page(source: Source) -> Element:
    return await asyncio.to_thread(_fleet, source, await source.reading())


async def queue_page(source: Source) -> Element:
    return await asyncio.to_thread(_queue, source, await source.reading())


async def shares_page(source: Source) -> Element:
    shares = await source.shares()
    content, main = _content(source, "Shares", (), shares.notes)
    await asyncio.to_thread(add_shares, main, shares)
    return content


async def workload_page(source: Source, namespace: str, kind: str, name: str) -> Element:
    account = await source.explanation(namespace, kind, name)
    subject, state = text.heading(account)
    content, main = _content(source, subject, [("State", state, "")])
    pairs = add(add(main, "section"), "dl", "account")
    for label, paragraph in text.paragraphs(account, source.now):
        add(pairs, "dt", text=label)
        lines = add(pairs, "dd")
        for part in paragraph:
            if isinstance(part, str):
                add(lines, "p", text=part)
            else:
                add_table(lines, label, part.headings, part.rows)
    command = f"closeranks explain {kind}/{name} -n {namespace}"
    sharing = "This address works for anyone who runs closeranks ui on the same cluster."
    add(main, "p", "source", f"{sharing} In a terminal: {command}")
    return content


def complaint(source: Source, cause: str) -> Element:
    return _content(source, "Nothing to show", (), [cause[:1].upper() + cause[1:]])[0]


def whole(path: str, content: Element, lost: str) -> str:
    body = Element("body")
    nav = add(body, "nav")
    add(nav, "b", text="closeranks")
    for address, name in _TABS.items():
        add(nav, "a", text=name, href=address, aria_current="page" * (address == path))
    add(body, "div", text=lost, id="lost", role="alert")
    body.append(content)
    title = content.findtext(".//h1") or ""
    return document(title, body, charts=path == "/shares", script=_SCRIPT)


def _fleet(source: Source, reading: Reading) -> Element:
    view = view_of(reading)
    figures = fleet.figures(view) if view.capacity.totals.nodes else ()
    content, main = _content(source, "Fleet", figures, reading.notes)
    add_search(main)
    fleet.add_map(main, view, address_of, knows_nodes=reading.has_nodes)
    return content


def _queue(source: Source, reading: Reading) -> Element:
    view = view_of(reading)
    content, main = _content(source, "Queue and timeline", (), reading.notes)
    add_search(main)
    if view.queue:
        add_queue(main, view, address_of)
    else:
        add(main, "section", text="No gang waits.")
    if view.capacity.kept_room:
        add_kept_room(main, view)
    add_timeline(main, view, address_of)
    return content


def _content(
    source: Source, title: str, figures: Iterable[Figure], notes: Iterable[str] = ()
) -> tuple[Element, Element]:
    """All that an update replaces, and its main part."""
    content = Element("div", id="content")
    add_header(content, title, f"{source.name} · {stamp(source.now)}", figures)
    add_notes(add(content, "div", "remarks"), notes)
    return content, add(content, "main")
