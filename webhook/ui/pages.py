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
    add_prose,
    add_search,
    add_table,
    document,
    finding,
    stamp,
)
from webhook.views.pages.queue import add_waits
from webhook.views.pages.shares import add_shares
from webhook.views.pages.timeline import add_timeline
from webhook.views.pages.work import add_work, work_figures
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
    return await asyncio.to_thread(_queue, source, await source.reading(with_moves=True))


async def shares_page(source: Source) -> Element:
    shares = await source.shares()
    content, main = _content(source, "Shares", (), shares.notes)
    await asyncio.to_thread(add_shares, main, shares)
    return content


async def workload_page(source: Source, namespace: str, kind: str, name: str) -> Element:
    account = await source.explanation(namespace, kind, name)
    subject, state = text.heading(account)
    content, main = _content(source, subject, [("State", state, "")])
    content.set("data-state", state)
    links, own = add(main, "p", "links"), WorkloadName(namespace, account.kind, account.name)
    for address, words in (("/", "Find it in the fleet"), ("/queue", "Find it on the timeline")):
        add(links, "a", text=words, href=address + finding(str(own)))
    pairs = add(add(main, "section"), "dl", "account")
    for label, paragraph in text.paragraphs(account, source.now):
        add(pairs, "dt", text=label)
        lines = add(pairs, "dd")
        for part in paragraph:
            if isinstance(part, str):
                add(lines, "p", text=part)
            else:
                add_table(add(lines, "div", "listing"), label, part.headings, part.rows)
    command = f"closeranks explain {kind}/{name} -n {namespace}"
    sharing = "This address works for anyone who runs `closeranks ui` on the same cluster."
    add_prose(main, "source", f"{sharing} In a terminal: `{command}`")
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
    if not reading.has_nodes:
        content, main = _content(source, "Your work", work_figures(view), reading.notes)
        add_search(main)
        add_work(add(main, "section"), view, address_of)
        add_waits(main, view, address_of)
        return content
    figures = fleet.figures(view) if view.capacity.totals.nodes else ()
    content, main = _content(source, "Fleet", figures, reading.notes)
    add_search(main)
    fleet.add_map(main, view, address_of)
    return content


def _queue(source: Source, reading: Reading) -> Element:
    view = view_of(reading)
    content, main = _content(source, "Queue and timeline", (), reading.notes)
    add_search(main)
    if not view.queue:
        add(main, "section", text="No gang waits.")
    add_waits(main, view, address_of)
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
