"""The page that `capacity --html` saves."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element

from webhook.views.pages import fleet
from webhook.views.pages.elements import add, add_header, add_notes, add_search, document, stamp
from webhook.views.pages.queue import add_waits
from webhook.views.pages.timeline import add_timeline
from webhook.views.reading import View


def render(view: View, source: str, notes: Iterable[str]) -> str:
    body = Element("body")
    add_header(body, "Fleet", f"{source} · drawn {stamp(view.now)}", fleet.figures(view))
    main = add(body, "main")
    add_notes(main, notes)
    add_search(main)
    column = fleet.add_map(main, view, lambda _: None)
    add_waits(column, view, lambda _: None)
    if view.work:
        add_timeline(column, view, lambda _: None)
    return document("Fleet", body)
