"""The queue and the room that is kept, as tables."""

from xml.etree.ElementTree import Element

from webhook.views import words
from webhook.views.pages.elements import (
    Addresses,
    add,
    add_section,
    add_table,
    findable,
    finding,
    make_link,
)
from webhook.views.pages.fleet import domain_paths, words_for
from webhook.views.reading import View


def add_queue(parent: Element, view: View, addresses: Addresses) -> None:
    queue, paths = view.capacity.queue, domain_paths(view)
    work = {each.standing.key: each for each in view.work if each.standing}
    section = add_section(parent, "Queue", words.queue_summary(queue))
    headings, *rows = words.queue_table(queue)
    bodies = add_table(add(section, "div", "listing"), "Queue", headings, rows)
    for body, gang in zip(bodies, view.queue, strict=True):
        title = str(gang.workload)
        findable(body, title, *(words_for(work[gang.key], paths) if gang.key in work else ()))
        make_link(body[0][0], addresses(gang.workload) or finding(title))
        add(add(body, "tr"), "td", "why", gang.message, colspan=str(len(headings)))


def add_kept_room(parent: Element, view: View) -> None:
    report, paths = view.capacity, domain_paths(view)
    users = {each.title: each.user for each in view.work}
    section = add_section(parent, "Kept room", words.kept_summary(report))
    headings, *rows = words.kept_table(report)
    bodies = add_table(add(section, "div", "listing"), "Kept room", headings, rows)
    for body, room in zip(bodies, report.kept_room, strict=True):
        title, domains = words.workload(room), (d for n in room.nodes for d in paths.get(n, ()))
        findable(body, title, users.get(title), *room.nodes, *domains)
        make_link(body[0][0], finding(title))
