"""The page that `capacity --html` saves."""

from xml.etree.ElementTree import Element

from webhook.views.pages import fleet
from webhook.views.pages.elements import add, add_header, add_notes, add_search, document, stamp
from webhook.views.pages.queue import add_kept_room, add_queue
from webhook.views.pages.timeline import add_timeline
from webhook.views.reading import Reading, view_of


def render(reading: Reading) -> str:
    body, view = Element("body"), view_of(reading)
    add_header(body, "Fleet", f"{reading.source} · drawn {stamp(view.now)}", fleet.figures(view))
    main = add(body, "main")
    add_notes(main, reading.notes)
    add_search(main)
    column = fleet.add_map(main, view, lambda _: None)
    if view.queue:
        add_queue(column, view, lambda _: None)
    if view.capacity.kept_room:
        add_kept_room(column, view)
    if view.work:
        add_timeline(column, view, lambda _: None)
    return document("Fleet", body)
